//! What goes wrong around a fault: haste, writes that the cluster refuses, and targets that go.

use serde_json::{Value, json};

use super::shop::*;
use crate::support::{obstacle::Obstacle, *};

/// Keeps each Fault in the phase that its annotation `hold` names, by refusing its status.
fn hold_faults(shop: &Shop) -> Obstacle {
    let is_held = "object.metadata.?annotations.?hold.orValue('') == oldObject.?status.?phase.orValue('Pending')";
    Obstacle::new(
        &shop.name,
        "faults/status",
        &format!("request.namespace == '{}' && {is_held}", shop.name),
    )
}

fn inject_held(shop: &Shop, name: &str, spec: Value, phase: &str) {
    let mut fault = shop.fault(name, spec);
    fault["metadata"]["annotations"] = json!({"hold": phase});
    shop.write("POST", "faults", &fault);
}

#[test]
fn a_hundred_faults_deleted_at_once_leave_nothing() {
    let shop = Shop::open(Cluster::shared());
    shop.deploy("web", 1);
    shop.deploy("db", 1);
    shop.add_settings("settings", "sound");
    let (template, via) = (shop.get("deployments/db")["spec"]["template"].clone(), shop.via("db"));
    let specs = [
        Shop::settings_fault("settings"),
        json!({"type": "bad-image", "target": deployment("db")}),
        json!({"type": "partition", "target": deployment("web"), "peer": deployment("db")}),
    ];
    for round in 0..100 {
        let name = format!("f{round}");
        shop.inject(&name, specs[round % 3].clone());
        // Now and then the server gets a head start, so that a deletion also meets a fault that is under way.
        if round % 10 == 0 {
            eventually(PATIENCE, || shop.status(&name), |status| !status.is_null());
        }
        shop.delete(&format!("faults/{name}"));
    }
    eventually(
        PATIENCE,
        || shop.get("faults")["items"].clone(),
        |left| items(left).is_empty(),
    );
    assert_eq!((shop.setting("settings"), shop.helpers()), (json!("sound"), Vec::new()));
    assert_eq!(shop.get("deployments/db")["spec"]["template"], template);
    shop.serves("web", &via);
}

#[test]
fn without_its_undo_record_a_fault_touches_nothing() {
    let shop = Shop::open(Cluster::shared());
    shop.deploy("web", 1);
    let _obstacle = hold_faults(&shop);
    let world = || (version(&shop.get("deployments/web")), shop.lives("web"), shop.helpers());
    let (before, types) = (world(), ["bad-image", "pod-kill", "oom-kill"]);
    for name in types {
        inject_held(
            &shop,
            name,
            json!({"type": name, "target": deployment("web")}),
            "Pending",
        );
    }
    let fewest_attempts = || {
        let log = kubectl(&format!("logs deployment/breakfix -n {SYSTEM_NAMESPACE} --since 5m")).ok();
        let refused = || {
            log.lines()
                .filter(|line| line.contains(&format!("obstacle in {}", shop.name)))
        };
        types
            .map(|name| refused().filter(|line| line.contains(name)).count())
            .into_iter()
            .min()
    };
    eventually(PATIENCE, fewest_attempts, |attempts| *attempts >= Some(3));
    assert_eq!(world(), before);
    for name in types {
        shop.delete(&format!("faults/{name}"));
        shop.loses(&format!("faults/{name}"), 30);
    }
    assert_eq!(world(), before);
}

#[test]
fn a_target_that_goes_in_any_phase_ends_the_fault_and_a_namesake_is_left_alone() {
    let shop = Shop::open(Cluster::shared());
    let _obstacle = hold_faults(&shop);
    for (phase, is_replaced) in ["Pending", "Injecting", "Active", "Reverting"]
        .map(|it| [(it, false), (it, true)])
        .concat()
    {
        let name = format!("{}-{is_replaced}", phase.to_lowercase());
        let (fault, target) = (format!("faults/{name}"), format!("configmaps/{name}"));
        let annotate = |annotations| shop.write("PATCH", &fault, &json!({"metadata": {"annotations": annotations}}));
        shop.add_settings(&name, "sound");
        inject_held(&shop, &name, Shop::settings_fault(&name), phase);
        if phase == "Reverting" {
            shop.sees(&name, "Injected");
            annotate(json!({"breakfix.dev/abort": "true"}));
        }
        if phase != "Pending" {
            eventually(PATIENCE, || shop.status(&name)["phase"].clone(), |now| now == phase);
        }
        shop.delete(&target);
        // It holds the fault's own value, which a careless undo would take for its own doing.
        let newcomer = is_replaced.then(|| shop.add_settings(&name, "broken"));
        annotate(json!({"hold": null}));
        let status = shop.ends(&name);
        match phase {
            "Pending" => assert_eq!(condition(&status, "Injected")["reason"], "Refused", "{name}: {status}"),
            _ => assert_eq!(
                condition(&status, "Reverted")["reason"],
                "TargetGone",
                "{name}: {status}"
            ),
        }
        let now = shop.send("GET", &target, &Value::Null);
        assert_eq!((now.status == 200).then_some(now.body), newcomer, "{name}");
        shop.delete(&fault);
        shop.loses(&fault, 30);
    }
}

#[test]
fn a_workload_that_takes_the_targets_name_inherits_no_fault() {
    let shop = Shop::open(Cluster::shared());
    shop.deploy("web", 1);
    shop.inject("web", json!({"type": "crash-loop", "target": deployment("web")}));
    shop.sees("web", "Observed");
    shop.delete("deployments/web");
    shop.workload("web", 1, |_| ());
    assert_eq!(condition(&shop.ends("web"), "Reverted")["reason"], "TargetGone");
    let pods = eventually(
        PATIENCE,
        || shop.pods("web"),
        |pods| pods.len() == 1 && container(&pods[0])["ready"] == true,
    );
    assert_eq!(
        (&container(&pods[0])["restartCount"], shop.helpers()),
        (&json!(0), Vec::new())
    );
}

#[test]
fn a_fault_that_cannot_take_hold_fails_with_the_reason_and_deletes_promptly() {
    let shop = Shop::open(Cluster::shared());
    shop.deploy("web", 1);
    shop.deploy("db", 1);
    let world = || (version(&shop.get("deployments/web")), shop.lives("web"));
    let before = world();
    let fails = |name: &str, spec: Value, words: &str| {
        shop.inject(name, spec);
        let status = eventually(90, || shop.status(name), is_over);
        assert_has(&status["failure"], words);
        assert_eq!(condition(&status, "Injected")["status"], "False");
        shop.delete(&format!("faults/{name}"));
        shop.loses(&format!("faults/{name}"), 20);
    };
    let is_ours = |what: &str| {
        format!(
            "object.metadata.?annotations[?'breakfix.dev/fault'].orValue('') == '{}/{what}'",
            shop.name
        )
    };

    let _no_helper = Obstacle::new(&shop.name, "pods", &is_ours("unborn"));
    fails(
        "unborn",
        json!({"type": "oom-kill", "target": deployment("web")}),
        "the helper cannot start",
    );
    // This one's pod is made, but is never heard from.
    let is_a_report = "request.userInfo.username.endsWith(':helper')";
    let _no_report = Obstacle::new(&shop.name, "pods", &format!("{} && {is_a_report}", is_ours("mute")));
    fails(
        "mute",
        json!({"type": "partition", "target": deployment("web"), "peer": deployment("db")}),
        "the helper",
    );

    let patch = |patch: Value| json!({"type": "patch", "target": deployment("web"), "patch": patch});
    fails(
        "invalid",
        patch(json!({"spec": {"replicas": -1}})),
        "greater than or equal to 0",
    );
    let _no_write = Obstacle::new(
        &shop.name,
        "deployments",
        &format!("request.namespace == '{}' && !request.dryRun", shop.name),
    );
    fails("denied", patch(json!({"spec": {"replicas": 0}})), "obstacle in");
    assert_eq!((world(), shop.helpers()), (before, Vec::new()));
}

#[test]
fn an_overload_needs_its_service_to_answer_before_the_load_and_after_it() {
    let shop = Shop::open(Cluster::shared());
    shop.deploy("web", 1);
    // The shop answers this path with 502.
    let refused = shop.breakfix("inject overload service/web --rate 5 --path /via/nowhere");
    assert!(
        refused.code == 2 && refused.stderr.contains("even without load"),
        "{}",
        refused.stderr
    );

    let lead_to = |port: u16| {
        shop.write(
            "PATCH",
            "services/web",
            &json!({"spec": {"ports": [{"port": 80, "targetPort": port}]}}),
        )
    };
    shop.breakfix("inject overload service/web --rate 20 --name web").ok();
    lead_to(9090);
    shop.sees("web", "Observed");
    shop.breakfix("abort web").ok();
    let verdict = eventually(
        PATIENCE,
        || condition(&shop.status("web"), "Recovered").clone(),
        |found| !found.is_null(),
    );
    assert_eq!(verdict["reason"], "Unhealthy", "{verdict}");
    lead_to(8080);
    shop.sees("web", "Recovered");
}
