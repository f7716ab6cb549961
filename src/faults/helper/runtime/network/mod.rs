//! The faults inside a pod's network namespace, and the cut of a node.

pub mod cut;
pub mod dns;
pub mod http;
mod packet;
mod queue;
pub mod shaping;

use std::{
    convert::Infallible,
    fs::File,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket},
    os::{fd::AsFd, unix::fs::MetadataExt},
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use socket2::{Domain, SockRef, Socket, Type};
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    time::sleep,
};

use super::{
    cgroups::PodGroup,
    helper_pod::HelperPod,
    nftables::{Chain, Set, Table, octets},
};
use crate::{
    faults::{
        helper::{APPLIED, PEERS},
        rules::peers::{DISCARD_PORT, Peers},
    },
    util::clock::Time,
};

/// How long a rule outlives a helper that hangs.
const ELEMENT_LIFE: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_millis(500);

/// Never past the deadline, and never zero, which the kernel takes to mean for ever.
fn life(helper_pod: &HelperPod) -> Duration {
    helper_pod
        .deadline
        .since(Time::now())
        .clamp(Duration::from_millis(20), ELEMENT_LIFE)
}

fn peers(helper_pod: &HelperPod) -> Result<Peers> {
    let written = helper_pod.hear(PEERS).map(|text| serde_json::from_str(&text));
    Ok(written.transpose().context("reading the peers")?.unwrap_or_default())
}

fn renew(helper_pod: &HelperPod, table: &mut Table) -> Result<()> {
    let keys = Vec::from_iter(peers(helper_pod)?.addresses.iter().map(octets));
    table
        .renew(&keys, life(helper_pod))
        .context("renewing the nftables rules")?;
    helper_pod.say(APPLIED, "true");
    Ok(())
}

async fn keep_renewing(helper_pod: &HelperPod, mut table: Table) -> Result<Infallible> {
    loop {
        renew(helper_pod, &mut table)?;
        sleep(RENEW_EVERY).await;
    }
}

/// `chains` is told whether to queue by xtables.
fn install_with_a_queue(name: &str, sets: &[Set], chains: impl Fn(bool) -> Vec<Chain>) -> Result<Table> {
    let installed = Table::install(name, sets, &chains(false)).or_else(|_| Table::install(name, sets, &chains(true)));
    installed.context("installing the nftables rules, which need NFQUEUE in the node's kernel")
}

/// A network namespace.
pub struct Namespace(File);

impl Namespace {
    fn open(path: &Path) -> Option<Self> {
        File::open(path).ok().map(Self)
    }

    fn identity(&self) -> Option<u64> {
        self.0.metadata().ok().map(|found| found.ino())
    }

    /// On a thread of its own, which stays in the namespace. So does any socket that it opens, whoever then uses it.
    fn enter<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let entered = || {
            move_into_link_name_space(self.0.as_fd(), Some(LinkNameSpaceType::Network))
                .context("entering a network")?;
            work()
        };
        std::thread::scope(|scope| scope.spawn(entered).join()).map_err(|_| anyhow!("the work in a network failed"))?
    }

    /// On a free port of every address, of both families where the kernel has them.
    fn listen(&self) -> Result<TcpListener> {
        let bind = |any: IpAddr| {
            let address = SocketAddr::new(any, 0);
            let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
            if any.is_ipv6() {
                socket.set_only_v6(false)?;
            }
            socket.bind(&address.into())?;
            socket.listen(1024).map(|()| std::net::TcpListener::from(socket))
        };
        let bound =
            self.enter(|| Ok(bind(Ipv6Addr::UNSPECIFIED.into()).or_else(|_| bind(Ipv4Addr::UNSPECIFIED.into()))?))?;
        Ok(TcpListener::from_std(bound)?)
    }

    /// Connects to where a redirected connection was meant to go. One that was not redirected is refused.
    async fn connect_onwards(&self, redirected: &TcpStream, mark: u32) -> Result<TcpStream> {
        let (local, socket) = (redirected.local_addr()?, SockRef::from(redirected));
        let meant = if local.ip().to_canonical().is_ipv4() {
            socket.original_dst_v4()
        } else {
            socket.original_dst_v6()
        };
        let meant = meant?.as_socket().filter(|meant| meant.port() != local.port());
        let meant = meant.context("the connection was not redirected")?;
        let onwards = self.enter(|| {
            Ok(Socket::new(
                Domain::for_address(meant),
                Type::STREAM.nonblocking(),
                None,
            )?)
        })?;
        onwards.set_mark(mark)?;
        onwards.set_tcp_nodelay(true)?;
        Ok(TcpSocket::from_std_stream(onwards.into()).connect(meant).await?)
    }
}

/// The addresses that the node's own programs, and so the kubelet's probes, come from.
fn node_addresses(pod_addresses: &[IpAddr]) -> Result<Vec<IpAddr>> {
    let node = Namespace::open(Path::new("/proc/1/ns/net")).context("opening the node's network")?;
    let source = |pod: &IpAddr| Ok(udp_towards(SocketAddr::new(*pod, DISCARD_PORT))?.local_addr()?.ip());
    node.enter(|| pod_addresses.iter().map(source).collect())
        .context("finding the node's route to the pod")
}

fn udp_towards(destination: SocketAddr) -> Result<UdpSocket> {
    let socket = Socket::new(Domain::for_address(destination), Type::DGRAM.nonblocking(), None)?;
    socket.connect(&destination.into())?;
    Ok(socket.into())
}

/// A container's restart keeps the pod's network namespace. A new sandbox has another, where the work begins anew.
pub async fn in_the_pod(pod: &PodGroup, work: impl AsyncFn(&Namespace) -> Result<Infallible>) -> Result<Infallible> {
    let current = || Namespace::open(&pod.network()?);
    loop {
        let Some(namespace) = current() else {
            sleep(RENEW_EVERY).await;
            continue;
        };
        let replaced = async {
            while current().is_none_or(|now| now.identity() == namespace.identity()) {
                sleep(RENEW_EVERY).await;
            }
        };
        tokio::select! {
            failed = work(&namespace) => return failed,
            () = replaced => {}
        }
    }
}
