//! Builders for the unit tests of pure rules.

mod extremes;
pub mod released;

use std::path::{Path, PathBuf};

use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{Node, Pod},
};
use proptest::test_runner::{Config, RngSeed};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub fn seeded() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    }
}

/// Other projects' fixtures, which are not in the repository. A test that reads them is `#[ignore]`d.
pub fn reference(folder: &str) -> PathBuf {
    let beside = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/reference");
    let path = std::env::var_os("BREAKFIX_REFERENCE")
        .map_or_else(beside, PathBuf::from)
        .join(folder);
    assert!(
        path.exists(),
        "no reference data at {}: set BREAKFIX_REFERENCE",
        path.display()
    );
    path
}

pub fn object<K: DeserializeOwned>(value: Value) -> K {
    serde_json::from_value(value).unwrap()
}

/// A finished rollout of `wanted` replicas, of which `available` are.
pub fn deployment(name: &str, wanted: i32, available: i32) -> Deployment {
    object(json!({
        "metadata": {"name": name, "generation": 1},
        "spec": {"replicas": wanted, "selector": {"matchLabels": {"app": name}}, "template": {}},
        "status": {"observedGeneration": 1, "replicas": wanted, "updatedReplicas": wanted,
            "availableReplicas": available, "conditions": [
                {"type": "Available", "status": "True"},
                {"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"}]},
    }))
}

/// A running pod of the workload `app`, with the given fields in its one container's status.
pub fn pod(app: &str, mut container: Value) -> Pod {
    let defaults = json!({"name": "main", "image": "", "imageID": "", "ready": false, "restartCount": 0});
    for (key, value) in defaults.as_object().unwrap() {
        container.as_object_mut().unwrap().entry(key).or_insert(value.clone());
    }
    object(json!({
        "metadata": {"name": format!("{app}-0"), "uid": format!("{app}-0"), "labels": {"app": app}},
        "spec": {"containers": [{"name": "main"}]},
        "status": {"phase": "Running", "containerStatuses": [container]},
    }))
}

pub fn node(name: &str, labels: &[&str], ready: bool) -> Node {
    let labels: serde_json::Map<String, Value> = labels.iter().map(|key| ((*key).to_owned(), "true".into())).collect();
    object(json!({
        "metadata": {"name": name, "labels": labels},
        "spec": {},
        "status": {"conditions": [{"type": "Ready", "status": if ready { "True" } else { "Unknown" }}]},
    }))
}
