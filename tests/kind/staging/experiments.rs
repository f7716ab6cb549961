//! `breakfix run`, schedules, and faults side by side on one pod.

use serde_json::{Value, json};

use super::shop::*;
use crate::support::*;

/// Returns once the server's node can reach it by the Service's address, as a check does.
fn deploy_web(shop: &Shop) {
    shop.deploy("web", 1);
    shop.is_routed("web", 80);
}

fn run_file(shop: &Shop, flags: &str, file: &Value) -> Ran {
    run(
        &mut breakfix_command(&format!("run -f - -n {} {flags}", shop.name)),
        &file.to_string(),
    )
}

fn experiment(path: &str, faults: &[Value]) -> Value {
    let branch = |fault: &Value| {
        let mut fault = fault.clone();
        (fault["target"], fault["duration"]) = (deployment("web"), json!("20s"));
        json!({"fault": fault})
    };
    json!({"apiVersion": "breakfix.dev/v1alpha1", "kind": "Experiment", "metadata": {"name": "day"}, "spec": {
        "checks": [{"name": "home", "http": {"service": "web", "path": path, "within": "10s"}, "atLeast": 0.9}],
        "steps": [{"parallel": Vec::from_iter(faults.iter().map(branch))}]}})
}

fn refusing(path: &str) -> Value {
    json!({"type": "http", "http": {"port": 8080, "path": path, "status": 503}})
}

#[test]
fn a_run_passes_or_fails_by_its_check_with_three_families_on_one_pod() {
    let (shop, out) = (Shop::open(Cluster::shared()), tempfile::tempdir().unwrap());
    deploy_web(&shop);
    let latency = json!({"type": "latency", "latency": {"delay": "100ms"}});
    let dns = json!({"type": "dns", "dns": {"names": ["db"], "answer": "servfail"}});
    let passed = run_file(&shop, "", &experiment("/", &[latency, dns, refusing("/other")]));
    assert_eq!(passed.code, 0, "{}", passed.stderr);
    for words in [
        "late at the median",
        "was answered with servfail",
        "was answered with 503",
    ] {
        assert!(passed.stderr.contains(words), "{}", passed.stderr);
    }

    let failed = run_file(
        &shop,
        &format!("--out {}", out.path().display()),
        &experiment("/", &[refusing("/")]),
    );
    assert!(
        failed.code == 1 && failed.stdout.contains("check home failed in step 1"),
        "{}",
        failed.stderr
    );
    let read = |name: &str| std::fs::read_to_string(out.path().join(name)).unwrap();
    assert!(read("junit.xml").contains("failures=\"1\"") && read("report.html").contains("<circle class=bad"));
}

#[test]
fn a_delay_that_outlasts_its_fault_is_observed_and_loses_no_request() {
    let shop = Shop::open(Cluster::shared());
    deploy_web(&shop);
    shop.breakfix("inject http deployment/web --name f --port 8080 --delay 50s --for 25s")
        .ok();
    assert_has(
        &condition(&shop.sees("f", "Observed"), "Observed")["message"],
        "still held",
    );
    let proxy = format!("get --raw /api/v1/namespaces/{}/services/web:80/proxy/", shop.name);
    kubectl(&proxy).ok();
    assert_eq!(condition(&shop.ends("f"), "Reverted")["status"], "True");
}

#[test]
fn a_check_that_fails_beforehand_or_a_refused_fault_is_inconclusive() {
    let shop = Shop::open(Cluster::shared());
    deploy_web(&shop);
    let unwell = run_file(&shop, "", &experiment("/via/127.0.0.1/1", &[refusing("/")]));
    assert!(
        unwell.code == 3 && unwell.stdout.contains("failed beforehand"),
        "{}",
        unwell.stderr
    );
    assert_eq!(shop.get("faults")["items"], json!([]));
    let refused = run_file(
        &shop,
        "",
        &experiment(
            "/",
            &[json!({"type": "memory-stress", "memoryStress": {"percent": 50}})],
        ),
    );
    assert!(
        refused.code == 3 && refused.stdout.contains("has no memory limit"),
        "{}",
        refused.stderr
    );
}

#[test]
fn a_file_of_chaos_mesh_kills_once() {
    let shop = Shop::open(Cluster::shared());
    deploy_web(&shop);
    let chaos = json!({"apiVersion": "chaos-mesh.org/v1alpha1", "kind": "PodChaos", "metadata": {"name": "kill"}, "spec": {
        "action": "container-kill", "containerNames": ["main"], "mode": "one", "selector": {"labelSelectors": {"app": "web"}}}});
    run_file(&shop, "", &chaos).ok();
    assert_eq!(shop.lives("web")[0][1], 1);
}

#[test]
fn a_fault_says_how_its_checks_fared() {
    let shop = Shop::open(Cluster::shared());
    deploy_web(&shop);
    let mut spec = refusing("/");
    (spec["target"], spec["duration"]) = (deployment("web"), json!("20s"));
    (spec["checks"], spec["abortWhen"]) = (
        json!([{"http": {"service": "web"}}]),
        json!([{"tcp": {"service": "web", "port": 80}}]),
    );
    shop.inject("web", spec);
    let checks = shop.ends("web")["checks"].clone();
    assert!(
        checks[0]["failures"] == 0 && checks[1]["failures"].as_u64() > Some(0),
        "{checks}"
    );
    let listed = &shop.breakfix("faults -o json").json()[0];
    assert!(
        listed["checks_failed"].as_f64() > Some(0.0) && listed["seconds_failing"].as_f64() > Some(0.0),
        "{listed}"
    );
}

#[test]
fn a_schedule_stops_after_a_failed_run_until_that_is_deleted() {
    let shop = Shop::open(Cluster::shared());
    deploy_web(&shop);
    let spec = json!({"cron": "* * * * *", "timeZone": "Asia/Kathmandu", "experiment": experiment("/", &[refusing("/")])["spec"]});
    shop.write("POST", "schedules", &json!({"apiVersion": "breakfix.dev/v1alpha1", "kind": "Schedule", "metadata": {"name": "often"}, "spec": spec}));
    let status = || shop.get("schedules/often")["status"].clone();
    let stopped = eventually(PATIENCE * 2, status, |status| {
        status["lastSkipped"].to_string().contains("failed")
    });
    assert_eq!(items(&shop.get("experiments")["items"]).len(), 1);
    shop.delete(&format!("experiments/{}", text(&stopped["lastRun"])));
    eventually(PATIENCE, status, |status| status["lastRun"] != stopped["lastRun"]);
}
