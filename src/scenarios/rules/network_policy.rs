//! The NetworkPolicy `guard`, which keeps an episode's pods within their namespace.

use std::net::SocketAddr;

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use serde_json::{Value, json};

use super::{Plan, Step, names};
use crate::objects::{kinds, labels};

/// Where the server answers pods' PromQL.
pub const POD_METRICS_PORT: u16 = 9090;

/// `pod_ranges` are the nodes' podCIDRs, which not every network plugin uses.
pub fn guard(plan: &Plan, system_namespace: &str, api_servers: &[SocketAddr], pod_ranges: &[IpNet]) -> Value {
    let own_pods = json!({"podSelector": {}});
    let block = |address: &SocketAddr| json!({"ipBlock": {"cidr": IpNet::from(address.ip()).to_string()}});
    let server = json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": system_namespace}},
        "podSelector": {"matchLabels": {labels::COMPONENT: labels::SERVER}}});
    let mut egress = vec![
        json!({"to": [own_pods]}),
        // To any address, since a node may have a DNS cache of its own.
        json!({"ports": [{"port": 53, "protocol": "UDP"}, {"port": 53, "protocol": "TCP"}]}),
        json!({"to": [server], "ports": [{"port": POD_METRICS_PORT}]}),
    ];
    egress.extend(
        (api_servers.iter()).map(|address| json!({"to": [block(address)], "ports": [{"port": address.port()}]})),
    );
    let mut spec = json!({"podSelector": {}, "policyTypes": ["Egress"], "egress": egress});
    // Policies only add up, so a rule for ingress here would undo each of the scenario's own.
    if !has_policies(plan) {
        let no_episode =
            json!({"namespaceSelector": {"matchExpressions": [{"key": labels::EPISODE, "operator": "DoesNotExist"}]}});
        let mut senders = vec![own_pods, no_episode];
        senders.extend(api_servers.iter().map(block));
        senders.extend(all_but(pod_ranges));
        (spec["policyTypes"], spec["ingress"]) = (json!(["Ingress", "Egress"]), json!([{"from": senders}]));
    }
    json!({"metadata": {"name": labels::GUARD_POLICY}, "spec": spec})
}

/// What the API server proxies to a pod may come from another address than its own, as behind podman's masquerading.
fn all_but(pod_ranges: &[IpNet]) -> impl Iterator<Item = Value> {
    let families = [IpNet::from(Ipv4Net::default()), IpNet::from(Ipv6Net::default())];
    families.into_iter().filter_map(|all| {
        let of_pods = IpNet::aggregate(&pod_ranges.iter().copied().filter(|it| all.contains(it)).collect());
        let except = Vec::from_iter(of_pods.iter().map(IpNet::to_string));
        (!except.is_empty()).then(|| json!({"ipBlock": {"cidr": all.to_string(), "except": except}}))
    })
}

pub fn has_policies(plan: &Plan) -> bool {
    let created = plan.steps.iter().filter_map(|step| match step {
        Step::Create(manifest) => Some(manifest),
        _ => None,
    });
    let applied = names::created_by(plan.rules.right_actions());
    (plan.objects.iter().chain(created).chain(&applied)).any(|manifest| manifest.kind == kinds::NETWORK_POLICY)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn senders_that_are_no_pods_are_let_in_only_where_the_pods_addresses_are_known() {
        let ranges = ["10.244.0.0/24", "10.244.1.0/24"].map(|range| range.parse().unwrap());
        let others = json!({"ipBlock": {"cidr": "0.0.0.0/0", "except": ["10.244.0.0/23"]}});
        assert_eq!(Vec::from_iter(all_but(&ranges)), [others]);
        assert_eq!(all_but(&[]).count(), 0);
    }
}
