//! The shop: nginx (`front`), `redis`, PostgreSQL (`db`) and a client of it (`orders`).

use std::{process::Command, sync::LazyLock};

use serde_json::{Value, json};

use crate::{
    shop::{PATIENCE, Shop, condition},
    support::*,
};

/// Its name. The first use builds it if need be, and loads it into the nodes.
pub static IMAGE: LazyLock<String> = LazyLock::new(|| {
    run(Command::new("hack/shop-image/load").arg(cluster_name()), "")
        .ok()
        .trim()
        .to_owned()
});

/// Manifests call the image `localhost/realapps:1`.
#[track_caller]
pub fn apply(shop: &Shop, yaml: &str) {
    let yaml = yaml.replace("localhost/realapps:1", &IMAGE);
    run(
        Command::new("kubectl").args(["--context", &context(), "apply", "-n", &shop.name, "-f", "-"]),
        &yaml,
    )
    .ok();
}

/// In a new enabled namespace, once it has rolled out.
pub fn open() -> Shop {
    let shop = Shop::open(Cluster::shared());
    apply(&shop, include_str!("../fixtures/shop/shop.yaml"));
    for workload in [
        "statefulset/db",
        "deployment/front",
        "deployment/redis",
        "deployment/orders",
    ] {
        kubectl(&format!(
            "rollout status {workload} -n {} --timeout {PATIENCE}s",
            shop.name
        ))
        .ok();
    }
    shop
}

/// The policy `care`, in mode `Auto` with short times. Returns once it is in force.
pub fn add_policy(shop: &Shop) {
    let care = json!({"apiVersion": "breakfix.dev/v1alpha1", "kind": "RemediationPolicy", "metadata": {"name": "care"},
        "spec": {"mode": "Auto", "after": "5s", "verifyFor": "20s", "cooldown": "5s", "maxActionsPerHour": 30}});
    shop.write("POST", &policies(shop), &care);
    eventually(
        PATIENCE,
        || policy(shop),
        |status| condition(status, "Ready")["status"] == "True",
    );
}

/// The status of `care`.
pub fn policy(shop: &Shop) -> Value {
    shop.get(&format!("{}/care", policies(shop)))["status"].clone()
}

fn policies(shop: &Shop) -> String {
    format!(
        "/apis/breakfix.dev/v1alpha1/namespaces/{}/remediationpolicies",
        shop.name
    )
}
