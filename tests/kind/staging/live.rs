//! The live API, with its callers' own rights.

use serde_json::{Value, json};

use super::shop::*;
use crate::support::{live::*, *};

#[test]
fn an_operator_observes_breaks_and_repairs_and_each_change_names_them() {
    let shop = Shop::open(Cluster::shared());
    shop.deploy("web", 1);
    let member = Member::new(&shop, "ada", "--clusterrole breakfix-operator");
    let call = |method: &str, rest: &str, body: Value| member.call(method, &shop.name, rest, &body).ok();
    let health = || call("GET", "health", Value::Null)["healthy"].clone();
    eventually(PATIENCE, health, |healthy| healthy == true);
    let seen = call("GET", "observation", Value::Null);
    assert_eq!(
        (&seen["pods"][0]["name"], &seen["withheld"]),
        (&shop.pods("web")[0]["metadata"]["name"], &json!(["nodes"]))
    );

    let mut rehearsal = scale(2);
    rehearsal["dry_run"] = true.into();
    assert_eq!(call("POST", "actions", rehearsal)["changed"], json!(["deployment/web"]));
    let mut fault = json!({"name": "f", "type": "bad-image", "target": deployment("web"), "dry_run": true});
    assert_eq!(
        call("POST", "faults", fault.clone())["targets"],
        json!(["deployment/web"])
    );
    assert_eq!(
        (
            &shop.get("deployments/web")["metadata"]["generation"],
            &shop.get("faults")["items"]
        ),
        (&json!(1), &json!([]))
    );

    fault["dry_run"] = false.into();
    assert_eq!(call("POST", "faults", fault)["requested_by"], member.user);
    member
        .call("POST", &shop.name, "faults", &pod_kill())
        .is_problem(409, "one fault on a target at a time");
    shop.sees("f", "Observed");
    assert_eq!(
        (health(), &call("GET", "faults", Value::Null)["items"][0]["name"]),
        (json!(false), &json!("f"))
    );
    call("POST", "faults/f/abort", Value::Null);
    shop.sees("f", "Recovered");
    call("DELETE", "faults", Value::Null);
    shop.loses("faults/f", 30);
    assert_eq!(call("POST", "actions", scale(2))["info"]["error"], Value::Null);
    assert_eq!(shop.get("deployments/web")["spec"]["replicas"], 2);

    let (events, log) = (
        shop.get("events"),
        kubectl(&format!("logs deployment/breakfix -n {SYSTEM_NAMESPACE} --since 10m")).ok(),
    );
    let lines: Value = log
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .collect();
    for reason in ["Requested", "AbortRequested", "DeletionRequested", "Action"] {
        let names_them = |told: &Value| told["reason"] == reason && text(&told["message"]).contains(&member.user);
        assert!(items(&events["items"]).iter().any(names_them), "no Event {reason}");
        assert!(items(&lines).iter().any(names_them), "no log line {reason}");
    }
    let metrics = shop
        .cluster
        .forward
        .call("GET", "/metrics", Some(shop.cluster.forward.secret()), "")
        .ok();
    assert_has(&metrics, r#"breakfix_fault_recovery_seconds_count{type="bad-image"}"#);
}
