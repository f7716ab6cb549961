//! A fault's undo is whole.

use serde_json::{Value, json};

use super::shop::*;
use crate::support::*;

#[test]
fn taking_the_label_away_ends_and_undoes_every_fault() {
    let shop = Shop::open(Cluster::shared());
    shop.deploy("web", 1);
    shop.deploy("db", 1);
    shop.add_settings("settings", "sound");
    let template = || shop.get("deployments/web")["spec"]["template"].clone();
    let before = template();
    let load = json!({"port": 80, "requestsPerSecond": 1});
    let faults = [
        ("image", json!({"type": "bad-image", "target": deployment("web")})),
        ("settings", Shop::settings_fault("settings")),
        (
            "load",
            json!({"type": "overload", "target": {"kind": "Service", "name": "db"}, "load": load}),
        ),
    ];
    for (name, mut spec) in faults.clone() {
        spec["duration"] = "30m".into();
        shop.inject(name, spec);
        shop.sees(name, "Injected");
    }
    shop.enable(false);
    for (name, _) in faults {
        let status = shop.ends(name);
        assert_has(&status["failure"], "breakfix.dev/enabled");
        assert_eq!(condition(&status, "Reverted")["reason"], "Restored", "{name}: {status}");
    }
    assert_eq!((template(), shop.setting("settings")), (before, json!("sound")));
    eventually(
        30,
        || shop.get("rolebindings")["items"].clone(),
        |left| items(left).is_empty(),
    );
}

#[test]
fn the_undo_of_a_setting_replaces_the_pod_that_read_it_and_no_other() {
    let shop = Shop::open(Cluster::shared());
    shop.set_cap(100);
    shop.add_settings("web", "sound");
    shop.deploy_with("web", 2, |workload| {
        workload["spec"]["template"]["spec"]["containers"][0]["envFrom"] = json!([{"configMapRef": {"name": "web"}}]);
    });
    let names = || {
        Vec::from_iter(
            shop.pods("web")
                .iter()
                .map(|pod| text(&pod["metadata"]["name"]).to_owned()),
        )
    };
    let first = names();
    // A pod's times have whole seconds, and one that started in the fault's own second counts as a reader.
    let seconds = || std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let began = seconds();
    eventually(30, seconds, |now| *now > began + 1);
    shop.inject("web", Shop::settings_fault("web"));
    shop.sees("web", "Injected");
    shop.delete(&format!("pods/{}", first[0]));
    let are_ready = |pods: &Vec<Value>| pods.len() == 2 && pods.iter().all(|pod| container(pod)["ready"] == true);
    eventually(PATIENCE, || shop.pods("web"), are_ready);
    let reader = names().into_iter().find(|name| !first.contains(name)).unwrap();

    shop.recovers_from("web");
    assert!(
        names().contains(&first[1]) && !names().contains(&reader),
        "{:?}",
        names()
    );
}
