//! The shop: nginx (`front`), `redis`, PostgreSQL (`db`) and a client of it (`orders`).

use serde_json::{Value, json};

pub use crate::support::real_apps::{IMAGE, apply};
use crate::{
    shop::{PATIENCE, Shop, condition},
    support::*,
};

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
