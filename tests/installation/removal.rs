//! Removals that run no hook, with faults in force.

use serde_json::{Value, json};

use crate::{CHART, SERVERS, helm, kill::*, release::*, shop::*, support::*};

const ACCOUNT: &str = "clusterrole,clusterrolebinding breakfix-wind-down";

/// A patch, and an episode, which holds finalizers in breakfix's own namespace. Returns the episode's namespace.
fn hold_things(shop: &Shop) -> String {
    shop.add_settings("settings", "sound");
    let mut spec = Shop::settings_fault("settings");
    spec["duration"] = "30m".into();
    shop.inject("settings", spec);
    shop.sees("settings", "Injected");
    text(
        &shop
            .cluster
            .forward
            .reset(&shop.name, &json!({"scenario": "crash-loop"}))
            .ok()["namespace"],
    )
    .to_owned()
}

#[track_caller]
fn nothing_is_left(shop: &Shop, episodes_namespace: &str) {
    eventually(PATIENCE, || shop.setting("settings"), |setting| setting == "sound");
    goes(ACCOUNT);
    goes(&format!("namespace {episodes_namespace}"));
    eventually(
        PATIENCE,
        || shop.get(SERVERS)["items"].clone(),
        |pods| items(pods).is_empty(),
    );
}

/// It deletes the server's account, its rights and the CRDs before the server.
#[test]
fn kubectl_deleting_the_manifests_undoes_everything() {
    let (shop, _restore) = (Shop::open(Cluster::alone()), Restore);
    let episodes_namespace = hold_things(&shop);
    let manifests = helm("get manifest breakfix").ok();
    kubectl_on("delete --timeout 5m", &manifests).ok();
    nothing_is_left(&shop, &episodes_namespace);
    assert!(!exists("crd faults.breakfix.dev episodes.breakfix.dev"));
    kubectl(&format!("delete secret -n {SYSTEM_NAMESPACE} -l owner=helm")).ok();
}

#[test]
fn deleting_the_namespace_of_two_replicas_undoes_everything() {
    let (shop, _restore) = (Shop::open(Cluster::alone()), Restore);
    helm(&format!(
        "upgrade breakfix {CHART} --reuse-values --set replicas=2 --wait"
    ))
    .ok();
    let episodes_namespace = hold_things(&shop);
    kubectl(&format!("delete namespace {SYSTEM_NAMESPACE} --timeout 5m")).ok();
    nothing_is_left(&shop, &episodes_namespace);
    was_wound_down(&shop, "settings");
}

/// The cordon keeps a successor from starting.
fn with_the_server_dead(shop: &Shop, remove: impl FnOnce()) {
    let _no_server = Cordon::on(format!("{}-control-plane", cluster_name()));
    kill_server(&staying_pod(&shop.get(SERVERS)));
    remove();
}

/// The policies outlive the namespace, and let only the server write a Fault's status.
#[test]
fn after_a_dead_servers_namespace_is_deleted_one_command_undoes_everything() {
    let (shop, _restore) = (Shop::open(Cluster::alone()), Restore);
    let episodes_namespace = hold_things(&shop);
    with_the_server_dead(&shop, || {
        kubectl(&format!("delete namespace {SYSTEM_NAMESPACE} --wait=false")).ok();
        goes(&format!("deployment,lease,role breakfix -n {SYSTEM_NAMESPACE}"));
    });
    assert_eq!(shop.setting("settings"), "broken");
    breakfix("wind-down").ok();
    nothing_is_left(&shop, &episodes_namespace);
    was_wound_down(&shop, "settings");
    goes(&format!("namespace {SYSTEM_NAMESPACE}"));
}

/// Such a pod loses its token at once, as it does in a removal.
#[test]
fn a_pod_that_is_deleted_by_force_leaves_the_faults_to_its_successor() {
    let shop = Shop::open(Cluster::alone());
    shop.add_settings("settings", "sound");
    shop.inject("settings", Shop::settings_fault("settings"));
    shop.sees("settings", "Injected");
    let old = servers(&shop, 1);
    kubectl(&format!(
        "delete pod {} -n {SYSTEM_NAMESPACE} --force --grace-period 0",
        old[0]
    ))
    .ok();
    eventually(PATIENCE, || servers(&shop, 1), |new| *new != old);
    assert_eq!(*condition(&shop.status("settings"), "Aborted"), Value::Null);
}
