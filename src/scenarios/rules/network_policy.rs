//! The NetworkPolicy `guard`, which keeps an episode's pods within their namespace.

use std::net::SocketAddr;

use ipnet::IpNet;
use serde_json::{Value, json};

use super::{Plan, Step, names};
use crate::objects::{kinds, labels};

/// Where the server answers pods' PromQL.
pub const POD_METRICS_PORT: u16 = 9090;

pub fn guard(plan: &Plan, system_namespace: &str, api_servers: &[SocketAddr]) -> Value {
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
        let senders = Vec::from_iter([own_pods, no_episode].into_iter().chain(api_servers.iter().map(block)));
        (spec["policyTypes"], spec["ingress"]) = (json!(["Ingress", "Egress"]), json!([{"from": senders}]));
    }
    json!({"metadata": {"name": labels::GUARD_POLICY}, "spec": spec})
}

fn has_policies(plan: &Plan) -> bool {
    let created = plan.steps.iter().filter_map(|step| match step {
        Step::Create(manifest) => Some(manifest),
        _ => None,
    });
    let applied = names::created_by(plan.rules.right_actions());
    (plan.objects.iter().chain(created).chain(&applied)).any(|manifest| manifest.kind == kinds::NETWORK_POLICY)
}
