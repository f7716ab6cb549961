//! Finds out whether the cluster enforces NetworkPolicies, with the chart's probe pod.
//!
//! A policy lets only `OPEN_PORT` of that pod be reached, and lets the pod reach nothing. The server tries the closed
//! port, and has the pod try the server's.

use std::{
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use anyhow::Result;
use axum::{
    Router,
    extract::{ConnectInfo, Path},
    routing::get,
};
use http::Request;
use parking_lot::Mutex;
use tokio::{
    net::{TcpListener, TcpStream},
    time::{Instant, sleep, timeout},
};

use super::Cluster;
use crate::{
    objects::{health::pod, labels},
    util::web,
};

const COMPONENT: &str = "isolation-probe";
const OPEN_PORT: u16 = 8080;
const CLOSED_PORT: u16 = 8081;
const CONNECT_LIMIT: Duration = Duration::from_millis(300);
const BLOCKED: &str = "blocked";
/// The probe starts beside the server, and a network plugin takes a moment to act on a new policy.
const PATIENCE: Duration = Duration::from_secs(20);
const PROBE_EVERY: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Finding {
    #[default]
    Awaited,
    Enforced,
    NotEnforced,
    NoAnswer,
}

#[derive(Default)]
pub struct Isolation(Mutex<Finding>);

impl Cluster {
    /// Whether the first finding is still to come.
    pub fn awaits_isolation(&self) -> bool {
        !self.settings.incidents.allow_unisolated && *self.isolation.0.lock() == Finding::Awaited
    }

    /// Why an episode may not have a namespace of its own here, if it may not.
    pub fn lack_of_isolation(&self) -> Option<String> {
        let seen = match *self.isolation.0.lock() {
            _ if self.settings.incidents.allow_unisolated => return None,
            Finding::Enforced => return None,
            Finding::NotEnforced => "nothing in this cluster enforces NetworkPolicies",
            Finding::Awaited | Finding::NoAnswer => "the pod breakfix-isolation-probe does not answer",
        };
        Some(format!(
            "{seen}, so an agent's shell could reach other namespaces: the chart value episodes.allowUnisolated \
             accepts that"
        ))
    }
}

/// Runs for ever. `port` is the server's own.
pub async fn follow(cluster: &Cluster, port: u16) {
    let began = Instant::now();
    loop {
        let now = probe(cluster, port).await;
        let finding = settle(*cluster.isolation.0.lock(), now, began.elapsed());
        *cluster.isolation.0.lock() = finding;
        let pause = match now {
            Finding::Enforced => PROBE_EVERY,
            _ if finding == Finding::Awaited => Duration::from_millis(100),
            _ => Duration::from_secs(2),
        };
        sleep(pause).await;
    }
}

/// A probe that is being replaced takes nothing back.
fn settle(earlier: Finding, now: Finding, uptime: Duration) -> Finding {
    match (earlier, now) {
        (_, Finding::Enforced) => now,
        (Finding::Awaited, _) if uptime < PATIENCE => earlier,
        (Finding::Enforced | Finding::NotEnforced, Finding::NoAnswer) => earlier,
        _ => now,
    }
}

async fn probe(cluster: &Cluster, port: u16) -> Finding {
    let pods = cluster.caches.pods.list(&cluster.settings.namespace).into_iter();
    let mut probes =
        pods.filter(|it| labels::label(&it.metadata, labels::COMPONENT) == Some(COMPONENT) && pod::is_active(it));
    let Some(ip) = probes.find_map(|it| it.status.as_ref()?.pod_ip.as_ref()?.parse::<IpAddr>().ok()) else {
        return Finding::NoAnswer;
    };
    let url = format!("http://{}/{port}", SocketAddr::new(ip, OPEN_PORT));
    let egress = web::send(Request::get(url), "", Duration::from_secs(2));
    match tokio::join!(egress, can_connect(SocketAddr::new(ip, CLOSED_PORT))) {
        (Ok((_, answer)), false) if answer == BLOCKED => Finding::Enforced,
        (Ok(_), _) => Finding::NotEnforced,
        (Err(_), _) => Finding::NoAnswer,
    }
}

async fn can_connect(address: SocketAddr) -> bool {
    matches!(timeout(CONNECT_LIMIT, TcpStream::connect(address)).await, Ok(Ok(_)))
}

/// The probe pod's program. It calls back only whoever has called it.
pub async fn serve_as_the_probe(ip: IpAddr) -> Result<()> {
    let call_back = async |ConnectInfo(caller): ConnectInfo<SocketAddr>, Path(port): Path<u16>| {
        if can_connect(SocketAddr::new(caller.ip(), port)).await {
            "open"
        } else {
            BLOCKED
        }
    };
    let routes = Router::new().route("/{port}", get(call_back));
    let (closed, open) = (
        TcpListener::bind((ip, CLOSED_PORT)).await?,
        TcpListener::bind((ip, OPEN_PORT)).await?,
    );
    tokio::try_join!(
        axum::serve(closed, Router::new()),
        axum::serve(open, routes.into_make_service_with_connect_info::<SocketAddr>())
    )?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::{Finding::*, *};

    #[test]
    fn only_a_probe_that_was_blocked_gives_isolation_and_one_that_gets_through_takes_it_away() {
        let (early, late) = (Duration::ZERO, PATIENCE);
        for (earlier, now, uptime, expected) in [
            (Awaited, Enforced, early, Enforced),
            (Awaited, NotEnforced, early, Awaited),
            (Awaited, NotEnforced, late, NotEnforced),
            (Awaited, NoAnswer, late, NoAnswer),
            (Enforced, NoAnswer, late, Enforced),
            (Enforced, NotEnforced, early, NotEnforced),
            (NotEnforced, Enforced, late, Enforced),
        ] {
            assert_eq!(settle(earlier, now, uptime), expected);
        }
    }
}
