//! A node's fault, and the promise that faults end on time while breakfix is dead.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::{SERVERS, kill::*, shop::*, support::*};

fn node(suffix: &str) -> String {
    format!("{}-{suffix}", cluster_name())
}

fn readiness(shop: &Shop, node: &str) -> Value {
    find(
        &shop.get(&format!("/api/v1/nodes/{node}"))["status"]["conditions"],
        "type",
        "Ready",
    )["status"]
        .clone()
}

/// The path of a node's fault, which takes the shop's name.
fn at_home(shop: &Shop) -> String {
    format!(
        "/apis/breakfix.dev/v1alpha1/namespaces/{SYSTEM_NAMESPACE}/faults/{}",
        shop.name
    )
}

#[test]
fn a_node_comes_back_when_aborted_and_keeps_the_cordon_that_it_had() {
    let (shop, target) = (Shop::open(Cluster::alone()), node("worker"));
    shop.deploy_with("web", 1, |workload| {
        workload["spec"]["template"]["spec"]["nodeName"] = json!(target)
    });
    let _cordon = Cordon::on(target.clone());
    breakfix(&format!("inject node-not-ready node/{}", node("worker2"))).fails_with("the last Ready worker");
    breakfix(&format!("inject node-not-ready node/{target} --name {}", shop.name)).ok();
    shop.sees(&at_home(&shop), "Observed");
    assert_eq!(readiness(&shop, &target), "Unknown");
    shop.fails("web", "");

    breakfix(&format!("abort {}", shop.name)).ok();
    shop.sees(&at_home(&shop), "Recovered");
    assert_eq!(readiness(&shop, &target), "True");
    assert_eq!(get(&format!("node {target}"))["spec"]["unschedulable"], true);
    shop.serves("web", "");
    shop.delete(&at_home(&shop));
}

#[test]
fn with_the_server_and_helpers_killed_cuts_end_by_the_deadline_and_changes_when_it_returns() {
    const DURATION: u64 = 60;
    /// For a kubelet to report again.
    const SLACK: u64 = 15;
    let (shop, target) = (Shop::open(Cluster::alone()), node("worker"));
    for name in ["db", "orphaned", "bereft", "stressed"] {
        shop.deploy_with(name, 1, |workload| {
            workload["spec"]["template"]["spec"]["nodeName"] = json!(node("worker2"));
            workload["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"] = json!({"cpu": "100m"});
        });
    }
    shop.add_settings("settings", "sound");
    let (via, duration) = (shop.via("db"), format!("{DURATION}s"));
    let partition = |name| json!({"type": "partition", "target": deployment(name), "peer": deployment("db")});
    for (name, mut spec) in [
        ("settings", Shop::settings_fault("settings")),
        ("orphaned", partition("orphaned")),
        ("bereft", partition("bereft")),
        (
            "stressed",
            json!({"type": "cpu-stress", "target": deployment("stressed")}),
        ),
    ] {
        spec["duration"] = json!(duration);
        shop.inject(name, spec);
    }
    breakfix(&format!(
        "inject node-not-ready node/{target} --for {duration} --name {}",
        shop.name
    ))
    .ok();
    let latest = Instant::now() + Duration::from_secs(DURATION + SLACK);
    let faults = ["orphaned", "bereft", "stressed", &at_home(&shop)];
    for fault in faults {
        shop.sees(fault, "Observed");
    }

    // The cordon keeps a successor from starting.
    let no_server = Cordon::on(node("control-plane"));
    let server = staying_pod(&shop.get(SERVERS));
    kill_server(&server);
    let is_spared =
        |helper: &Value| text(&helper["metadata"]["annotations"]["breakfix.dev/fault"]).ends_with("/orphaned");
    shop.helpers()
        .iter()
        .filter(|helper| !is_spared(helper))
        .for_each(sigkill);
    assert_eq!(shop.ask("orphaned", &via).status, 502);

    let state = || {
        let loads = on_node(&node("worker2"), "pgrep -cf helper-load").stdout;
        json!([
            readiness(&shop, &target),
            shop.ask("bereft", &via).status,
            shop.ask("orphaned", &via).status,
            loads.trim()
        ])
    };
    eventually(
        latest.saturating_duration_since(Instant::now()).as_secs(),
        state,
        |now| *now == json!(["True", 200, 200, "0"]),
    );
    assert_eq!(
        (shop.setting("settings"), &shop.status("orphaned")["phase"]),
        (json!("broken"), &json!("Active"))
    );

    drop(no_server);
    for fault in faults.into_iter().chain(["settings"]) {
        assert_eq!(condition(&shop.ends(fault), "Reverted")["status"], "True");
    }
    assert_eq!((shop.setting("settings"), shop.helpers()), (json!("sound"), Vec::new()));
    shop.delete(&at_home(&shop));
}
