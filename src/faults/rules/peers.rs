//! The addresses of a network fault's other side.
//!
//! Inside the victim's network namespace a Service's address has not been translated yet, so the addresses of the peers'
//! Services count too.

use std::net::{IpAddr, SocketAddr};

use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::LabelSelector};
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use super::victims;
use crate::{
    faults::crd::{Target, Victim},
    objects::{health::pod, labels, snapshot::Snapshot},
    util::error::Refusal,
};

/// They must fit one netlink message.
const MAX_ADDRESSES: usize = 1000;
const MAX_PROBES: usize = 3;
/// For a peer that declares none. A refusal shows a path as well as an answer does.
pub const DISCARD_PORT: u16 = 9;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Peers {
    pub addresses: Vec<IpAddr>,
    /// Where a connection shows whether a cut works.
    pub probes: Vec<SocketAddr>,
}

pub fn shares_the_nodes_network(found: &Pod) -> bool {
    found.spec.as_ref().is_some_and(|spec| spec.host_network == Some(true))
}

pub fn addresses(found: &Pod) -> impl Iterator<Item = IpAddr> {
    found
        .status
        .iter()
        .flat_map(|status| status.pod_ips.iter().flatten())
        .filter_map(|found| found.ip.parse().ok())
}

/// A pod that both sides select is on the victims' side. A node's address is spared, since probes come from there.
pub fn of(peer: &Target, hit: &[Victim], snapshot: &Snapshot) -> Result<Peers, Refusal> {
    let mut others = victims::pods_of(peer, snapshot).unwrap_or_default();
    others.retain(|found| {
        !shares_the_nodes_network(found) && hit.iter().all(|victim| found.uid().as_ref() != Some(&victim.uid))
    });
    let services = snapshot
        .services
        .iter()
        .filter_map(|service| service.spec.as_ref())
        .filter(|spec| {
            let selector = LabelSelector {
                match_labels: spec.selector.clone(),
                match_expressions: None,
            };
            spec.selector.is_some() && others.iter().any(|found| labels::selects(&selector, &found.metadata))
        });
    let virtual_addresses = services
        .flat_map(|spec| spec.cluster_ips.iter().flatten())
        .filter_map(|ip| ip.parse().ok());
    let all: Vec<IpAddr> = others
        .iter()
        .flat_map(|found| addresses(found))
        .chain(virtual_addresses)
        .collect();
    if all.len() > MAX_ADDRESSES {
        return Err(Refusal(format!(
            "the peers have {} addresses, and a fault takes at most {MAX_ADDRESSES}",
            all.len()
        )));
    }
    let probe = |found: &&Pod| {
        let mut ports = found
            .spec
            .iter()
            .flat_map(pod::long_running)
            .flat_map(|own| own.ports.iter().flatten());
        let port = ports
            .find_map(|port| port.container_port.try_into().ok())
            .unwrap_or(DISCARD_PORT);
        Some(SocketAddr::new(
            addresses(found).next().filter(|_| pod::phase(found) == "Running")?,
            port,
        ))
    };
    Ok(Peers {
        addresses: all,
        probes: others.iter().filter_map(probe).take(MAX_PROBES).collect(),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{objects::snapshot::Cached, testing::object};

    #[test]
    fn the_peers_are_the_other_sides_pods_and_services_but_never_a_node() {
        let pod = |name: &str, ip: &str, host: bool| {
            Cached::share(object(
                json!({"metadata": {"name": name, "uid": name, "labels": {"app": "db"}},
                "spec": {"containers": [], "hostNetwork": host}, "status": {"phase": "Running", "podIPs": [{"ip": ip}]}}),
            ))
        };
        let service = |selector: Value, ip: &str| {
            Cached::share(object(
                json!({"metadata": {}, "spec": {"selector": selector, "clusterIPs": [ip]}}),
            ))
        };
        let snapshot = Snapshot {
            pods: vec![
                pod("db-0", "10.0.0.1", false),
                pod("db-1", "fd00::2", false),
                pod("db-2", "172.18.0.2", true),
            ],
            services: vec![
                service(json!({"app": "db"}), "10.96.0.5"),
                service(json!({"app": "db"}), "None"),
                service(json!({"app": "web"}), "10.96.0.6"),
                service(Value::Null, "10.96.0.1"),
            ],
            ..Snapshot::default()
        };
        let hit = [object(json!({"name": "db-0", "uid": "db-0", "owner": ""}))];
        let found = of(&object(json!({"kind": "Pod", "selector": "app=db"})), &hit, &snapshot).unwrap();
        assert_eq!(
            json!(found),
            json!({"addresses": ["fd00::2", "10.96.0.5"], "probes": ["[fd00::2]:9"]})
        );
    }
}
