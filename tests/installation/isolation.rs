//! What a cluster gets in which NetworkPolicies do nothing.

use serde_json::json;

use crate::support::*;

#[test]
fn scenarios_are_unavailable_while_the_probe_is_not_confined() {
    let cluster = Cluster::alone();
    let reason = || {
        let listed = cluster.forward.call("GET", "/v1/scenarios", None, "").ok();
        find(&listed["items"], "name", "oom-killed")["unavailable"].clone()
    };
    assert!(reason().is_null());
    // To the probe this is the same as a network plugin that ignores its policy.
    let open = json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy",
        "metadata": {"name": "open", "namespace": SYSTEM_NAMESPACE},
        "spec": {"podSelector": {"matchLabels": {"app.kubernetes.io/name": "breakfix-isolation-probe"}},
            "policyTypes": ["Egress"], "egress": [{}]}});
    kubectl_with("apply", &open).ok();
    let why = eventually(90, reason, |why| why.is_string());
    let refused = cluster.forward.reset("isolation", &json!({"scenario": "oom-killed"}));
    kubectl_with("delete", &open).ok();
    assert_has(&why, "episodes.allowUnisolated");
    refused.is_problem(409, "nothing in this cluster enforces NetworkPolicies");
    eventually(90, reason, |why| why.is_null());
}
