//! Keeps a node or a pod cut off, by renewing rules that the kernel would otherwise expire.

use std::{
    collections::BTreeSet,
    convert::Infallible,
    fs::File,
    io::ErrorKind,
    net::{SocketAddr, TcpStream},
    os::{fd::AsFd, unix::fs::MetadataExt},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use futures::future::join_all;
use parking_lot::Mutex;
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use tokio::{
    net::lookup_host,
    time::{sleep, timeout},
};

use super::{cgroups::PodGroup, helper_pod::HelperPod, nftables::Cut};
use crate::{
    faults::helper::{APPLIED, EVIDENCE, PEERS, Peers},
    util::clock::Time,
};

/// How long a cut outlives a helper that hangs.
const ELEMENT_LIFE: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_millis(500);
const RESOLVE_EVERY: Duration = Duration::from_secs(5);
const RESOLVE_LIMIT: Duration = Duration::from_secs(5);
const PROBE_LIMIT: Duration = Duration::from_millis(500);

/// Never past the deadline, and never zero, which the kernel takes to mean for ever.
fn life(helper_pod: &HelperPod) -> Duration {
    helper_pod
        .deadline
        .since(Time::now())
        .clamp(Duration::from_millis(20), ELEMENT_LIFE)
}

/// `api_servers` are `HOST:PORT`. Names are resolved here, where they mean what they mean to the kubelet.
pub async fn cut_node(helper_pod: &HelperPod, api_servers: &[String], kubelet_port: u16) -> Result<Infallible> {
    let addresses = resolve(api_servers).await;
    ensure!(
        !addresses.is_empty(),
        "no address of the API server was found among {}",
        api_servers.join(", ")
    );
    let addresses = Mutex::new(addresses);
    let mut cut = Cut::of_node().context("installing the nftables rules")?;
    let renewing = async {
        loop {
            let known: Vec<SocketAddr> = addresses.lock().iter().copied().collect();
            cut.renew_node(&known, kubelet_port, life(helper_pod))
                .context("renewing the cut")?;
            helper_pod.say(APPLIED, "true");
            sleep(RENEW_EVERY).await;
        }
    };
    // A load balancer's addresses change. The earlier ones stay cut, since the kubelet may be connected to one.
    let following = async {
        loop {
            sleep(RESOLVE_EVERY).await;
            let latest = resolve(api_servers).await;
            addresses.lock().extend(latest);
        }
    };
    tokio::select! { failed = renewing => failed, never = following => never }
}

/// A name that does not resolve on this node is not the kubelet's way to the API server.
async fn resolve(hosts: &[String]) -> BTreeSet<SocketAddr> {
    let answers = join_all(
        hosts
            .iter()
            .map(|host| timeout(RESOLVE_LIMIT, lookup_host(host.as_str()))),
    )
    .await;
    answers
        .into_iter()
        .filter_map(|answer| answer.ok()?.ok())
        .flatten()
        .collect()
}

/// A container's restart keeps the pod's network namespace. A new sandbox has another, and is cut anew.
pub async fn cut_pod(helper_pod: &HelperPod, pod: &PodGroup) -> Result<Infallible> {
    let mut held: Option<(u64, Cut)> = None;
    loop {
        let peers: Peers =
            serde_json::from_str(&helper_pod.hear(PEERS).unwrap_or_default()).context("reading the peers")?;
        let found = pod.network().and_then(|path| File::open(path).ok());
        if let Some(namespace) = found {
            let identity = namespace.metadata()?.ino();
            match held.as_mut().filter(|(known, _)| *known == identity) {
                Some((_, cut)) => cut
                    .renew_addresses(&peers.addresses, life(helper_pod))
                    .context("renewing the cut")?,
                None => held = Some((identity, inside(&namespace, || cut_and_probe(helper_pod, &peers))?)),
            }
        }
        sleep(RENEW_EVERY).await;
    }
}

/// A path that was closed already, as by a NetworkPolicy, proves nothing.
fn cut_and_probe(helper_pod: &HelperPod, peers: &Peers) -> Result<Cut> {
    let reached = peers.probes.iter().find(|peer| answers(peer));
    let mut cut = Cut::of_pod(&helper_pod.name).context("installing the nftables rules")?;
    cut.renew_addresses(&peers.addresses, life(helper_pod))
        .context("making the cut")?;
    helper_pod.say(APPLIED, "true");
    if let Some(peer) = reached.filter(|peer| !answers(peer)) {
        helper_pod.say(EVIDENCE, &format!("{peer} answered before the cut, and does not now"));
    }
    Ok(cut)
}

fn answers(peer: &SocketAddr) -> bool {
    TcpStream::connect_timeout(peer, PROBE_LIMIT)
        .err()
        .is_none_or(|error| error.kind() == ErrorKind::ConnectionRefused)
}

/// On a thread of its own, which stays in the namespace. So does any socket that it opens, whoever then uses it.
fn inside<T: Send>(namespace: &File, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let entered = || {
        move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network))
            .context("entering the pod's network")?;
        work()
    };
    std::thread::scope(|scope| scope.spawn(entered).join())
        .map_err(|_| anyhow!("the work in the pod's network failed"))?
}
