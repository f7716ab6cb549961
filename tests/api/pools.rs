//! What admission asks of a NodePool and of its author.

use serde_json::json;

use crate::support::{pool::pool, *};

#[test]
fn a_bad_pool_is_refused() {
    let _cluster = Cluster::shared();
    let two = json!([{"name": "a", "cpu": 1, "memory": "1Gi"}, {"name": "b", "cpu": 1, "memory": "1Gi"}]);
    for (more, words) in [
        (json!({"minNodes": 2}), "minNodes must not be above maxNodes"),
        (json!({"minNodes": -1}), "greater than or equal to 0"),
        (json!({"maxNodes": 100_000}), "less than or equal to 1000"),
        (json!({"nodeSelector": {}}), "at least 1 properties"),
        (json!({"provider": "webhook"}), "needs spec.webhook"),
        (json!({"machineTypes": two}), "exactly one machine type"),
        (json!({"totals": {"cpu": {"max": "lots"}}}), "should match"),
    ] {
        kubectl_with("create --dry-run=server", &pool(more)).fails_with(words);
    }
    kubectl("create clusterrole only-pools --verb create --resource nodepools");
    kubectl("create clusterrolebinding only-pools --clusterrole only-pools --user only-pools");
    let as_limited_user = || kubectl_with("create --dry-run=server --as only-pools", &pool(json!({}))).stderr;
    eventually(30, as_limited_user, |said| {
        said.contains("must be allowed to patch nodes")
    });
    kubectl("delete clusterrolebinding,clusterrole only-pools").ok();
}
