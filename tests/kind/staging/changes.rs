//! The faults that change an object, and their undo.

use serde_json::{Value, json};

use super::shop::*;
use crate::support::*;

#[test]
fn the_shorthands_bite_side_by_side_and_each_is_undone_alone() {
    let shop = Shop::open(Cluster::shared());
    let cases = [
        ("bad-image", "deployment"),
        ("memory-limit", "deployment"),
        ("bad-command", "statefulset"),
    ];
    let template = |name: &str, kind: &str| shop.get(&format!("{kind}s/{name}"))["spec"]["template"].clone();
    let before = cases.map(|(name, kind)| {
        // A rolling update would leave the old pod serving.
        shop.deploy_with(name, 1, |workload| match kind {
            "deployment" => workload["spec"]["strategy"] = json!({"type": "Recreate"}),
            _ => workload["kind"] = "StatefulSet".into(),
        });
        let before = template(name, kind);
        shop.breakfix(&format!("inject {name} {kind}/{name} --for 10m --name {name}"))
            .ok();
        before
    });
    for second in [
        "pod-kill deployment/bad-image",
        "bad-command deployment/bad-image",
        "crash-loop pod/bad-command-0",
    ] {
        let ran = shop.breakfix(&format!("inject {second}"));
        // The StatefulSet's pod may be between two lives.
        assert!(
            ran.code == 2 && (ran.stderr.contains("one fault on a target") || ran.stderr.contains("no pod")),
            "{}",
            ran.stderr
        );
    }
    for (done, ((name, kind), before)) in cases.into_iter().zip(before).enumerate() {
        for (other, _) in &cases[done..] {
            assert_eq!(shop.sees(other, "Observed")["phase"], "Active");
            shop.fails(other, "");
        }
        shop.recovers_from(name);
        assert_eq!(template(name, kind), before);
    }
}

#[test]
fn a_patch_of_a_service_bites_and_an_outside_revert_is_reported_as_one() {
    let shop = Shop::open(Cluster::shared());
    shop.deploy("web", 1);
    let selector = |app: &str| json!({"spec": {"selector": {"app": app}}});
    shop.breakfix(&format!("inject patch service/web --name web -p {}", selector("none")))
        .ok();
    shop.sees("web", "Observed");
    shop.fails("web", "");
    shop.recovers_from("web");

    shop.breakfix(&format!(
        "inject patch service/web --name again -p {}",
        selector("none")
    ))
    .ok();
    let reverted = shop.write("PATCH", "services/web", &selector("web"));
    assert_eq!(condition(&shop.ends("again"), "Reverted")["reason"], "RevertedOutside");
    assert_eq!(shop.get("services/web"), reverted);

    shop.breakfix(&format!(
        "inject patch service/web --name third -p {}",
        selector("none")
    ))
    .ok();
    let changed = shop.write("PATCH", "services/web", &selector("theirs"));
    let ending = condition(&shop.ends("third"), "Reverted").clone();
    assert_eq!(ending["reason"], "ChangedOutside");
    assert_has(&ending["message"], "spec.selector.app was left");
    assert_eq!(shop.get("services/web"), changed);
}

#[test]
fn of_faults_that_race_for_one_target_only_one_gets_it() {
    let shop = Shop::open(Cluster::shared());
    shop.add_settings("settings", "sound");
    let names = ["a", "b", "c", "d"];
    std::thread::scope(|scope| {
        for name in names {
            let mut spec = Shop::settings_fault("settings");
            spec["patch"]["data"]["a"] = name.into();
            let shop = &shop;
            scope.spawn(move || shop.inject(name, spec));
        }
    });
    let has_settled = |status: &Value| status["phase"] == "Active" || is_over(status);
    let statuses = names.map(|name| (name, eventually(PATIENCE, || shop.status(name), has_settled)));
    let (winners, losers): (Vec<_>, Vec<_>) = statuses
        .into_iter()
        .partition(|(_, status)| status["phase"] == "Active");
    assert_eq!((winners.len(), shop.setting("settings")), (1, json!(winners[0].0)));
    for (_, status) in losers {
        assert_has(&status["failure"], "one fault on a target at a time");
    }
    shop.breakfix("abort --all").ok();
    assert_eq!(shop.setting("settings"), "sound");
}

#[test]
fn wait_says_why_a_change_proved_nothing() {
    let shop = Shop::open(Cluster::shared());
    shop.add_settings("settings", "sound");
    let inject = |flags: &str| {
        shop.breakfix(&format!(
            "inject patch configmap/settings --wait {flags} -p {}",
            json!({"data": {"a": "b"}})
        ))
    };
    let unread = inject("--for 8s");
    unread.fails_with("no harm was seen: no pod reads the ConfigMap");
    unread.fails_with("not known to have recovered: no workload stands behind");

    let lost = std::thread::scope(|scope| {
        let waiting = scope.spawn(|| inject("--for 3m --name lost"));
        eventually(
            PATIENCE,
            || shop.send("GET", "faults/lost", &Value::Null),
            |reply| reply.status == 200,
        );
        shop.sees("lost", "Injected");
        shop.delete("configmaps/settings");
        waiting.join().unwrap()
    });
    lost.fails_with("did not last to its deadline: its target has gone");
    assert_eq!((unread.code, lost.code), (1, 1));
}
