//! An experiment outlives its server, and a pause stops everything.

use serde_json::{Value, json};

use crate::{SERVERS, kill::*, shop::*, support::*};

fn step(fault_type: &str, duration: &str) -> Value {
    json!({"fault": {"type": fault_type, "target": deployment("worker"), "duration": duration}})
}

fn create(shop: &Shop, kind: &str, spec: Value) {
    let object =
        json!({"apiVersion": "breakfix.dev/v1alpha1", "kind": kind, "metadata": {"name": "day"}, "spec": spec});
    let plural = format!("{}s", kind.to_lowercase()).replace("ys", "ies");
    shop.write("POST", &plural, &object);
}

#[track_caller]
fn reaches(shop: &Shop, holds: impl Fn(&Value) -> bool) -> Value {
    eventually(PATIENCE, || shop.get("experiments/day")["status"].clone(), holds)
}

fn steps(status: &Value) -> usize {
    status["steps"].as_array().map_or(0, Vec::len)
}

#[test]
fn each_step_runs_once_though_the_server_is_killed_in_every_phase() {
    let shop = Shop::open(Cluster::alone());
    ["web", "worker"].into_iter().for_each(|name| shop.deploy(name, 1));
    shop.is_routed("web", 80);
    let parallel = json!({"parallel": [step("cpu-stress", "60s"), step("freeze", "60s")]});
    create(
        &shop,
        "Experiment",
        json!({"checks": [{"http": {"service": "web"}}], "recoverWithin": "3m",
        "steps": [step("freeze", "60s"), {"wait": "10s"}, parallel]}),
    );
    let phases: [&dyn Fn(&Value) -> bool; 5] = [
        &|status| !status.is_null(),
        &|status| steps(status) >= 1,
        &|status| steps(status) >= 2,
        &|status| !status["steps"][2]["faults"][1]["observed"].is_null(),
        &|status| !status["stepsEndedAt"].is_null(),
    ];
    for has_come in phases {
        reaches(&shop, has_come);
        let server = eventually(
            PATIENCE,
            || staying_pod(&shop.get(SERVERS)),
            |pod| container(pod)["state"]["running"].is_object(),
        );
        sigkill(&server);
    }
    let status = reaches(&shop, |status| status["phase"] == "Finished");
    assert_eq!(
        (&status["verdict"], steps(&status)),
        (&json!("Passed"), 3),
        "{status:#}"
    );
    let faults = shop.get("faults");
    assert_eq!(items(&faults["items"]).len(), 3);
    let began = kubectl(&format!(
        "get events -n {} --field-selector reason=Injected -o name",
        shop.name
    ))
    .ok();
    assert!(began.lines().count() <= 3, "{began}");
}

#[test]
fn a_pause_aborts_faults_refuses_new_ones_and_holds_the_rest_until_it_is_lifted() {
    struct Resume;
    impl Drop for Resume {
        fn drop(&mut self) {
            breakfix("resume");
        }
    }
    let (shop, resume) = (Shop::open(Cluster::alone()), Resume);
    shop.deploy("worker", 1);
    create(
        &shop,
        "Experiment",
        json!({"steps": [step("freeze", "1h"), step("freeze", "15s")]}),
    );
    create(
        &shop,
        "Schedule",
        json!({"cron": "0 0 1 1 *", "fault": step("freeze", "5s")["fault"]}),
    );
    create(&shop, "RemediationPolicy", json!({}));
    reaches(&shop, |status| !status["steps"][0]["faults"][0]["observed"].is_null());

    assert!(breakfix("pause").ok().contains("faults undone: 1"));
    assert_eq!(shop.ask("worker", "").status, 200);
    shop.breakfix("inject pod-kill deployment/worker")
        .fails_with("breakfix was paused by");
    for held in ["schedules/day", "remediationpolicies/day"] {
        eventually(
            PATIENCE,
            || shop.get(held),
            |found| condition(&found["status"], "Ready")["reason"] == "Paused",
        );
    }
    assert_eq!(
        steps(&reaches(&shop, |status| !status["steps"][0]["finishedAt"].is_null())),
        1
    );

    drop(resume);
    let status = reaches(&shop, |status| status["phase"] == "Finished");
    assert_eq!(
        (&status["verdict"], steps(&status)),
        (&json!("Inconclusive"), 2),
        "{status:#}"
    );
    assert_has(&status["steps"][1]["faults"][0]["observed"], "are stopped");
}
