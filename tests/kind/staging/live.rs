//! The live API, with its callers' own rights.

use serde_json::{Value, json};

use super::shop::*;
use crate::support::*;

/// An account of the shop's namespace, with a role there and nowhere else.
struct Member<'a> {
    forward: &'a PortForward,
    user: String,
    token: String,
}

impl<'a> Member<'a> {
    fn new(shop: &'a Shop, name: &str, role: &str) -> Self {
        let namespace = &shop.name;
        kubectl(&format!("create serviceaccount {name} -n {namespace}")).ok();
        kubectl(&format!(
            "create rolebinding {name} -n {namespace} {role} --serviceaccount {namespace}:{name}"
        ))
        .ok();
        let token = kubectl(&format!("create token {name} -n {namespace}"))
            .ok()
            .trim()
            .to_owned();
        Self {
            forward: &shop.cluster.forward,
            user: format!("system:serviceaccount:{namespace}:{name}"),
            token,
        }
    }

    fn call(&self, method: &str, namespace: &str, rest: &str, body: &Value) -> Reply {
        let body = if body.is_null() {
            String::new()
        } else {
            body.to_string()
        };
        self.forward.call(
            method,
            &format!("/v1/namespaces/{namespace}/{rest}"),
            Some(&self.token),
            &body,
        )
    }
}

fn scale(replicas: u8) -> Value {
    json!({"action": {"action_type": "scale", "deployment": "web", "replicas": replicas}})
}

fn pod_kill() -> Value {
    json!({"type": "pod-kill", "target": deployment("web")})
}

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

#[test]
fn a_token_does_only_what_its_owner_could_do_by_hand() {
    let (ours, theirs) = (Shop::open(Cluster::shared()), Shop::open(Cluster::shared()));
    theirs.deploy("web", 1);
    let world = || {
        (
            version(&theirs.get("deployments/web")),
            theirs.lives("web"),
            theirs.get("faults")["items"].clone(),
        )
    };
    let (before, none) = (world(), Value::Null);

    let neighbour = Member::new(&ours, "neighbour", "--clusterrole breakfix-operator");
    neighbour.call("GET", &ours.name, "observation", &none).ok();
    for rest in ["observation", "health", "faults"] {
        neighbour
            .call("GET", &theirs.name, rest, &none)
            .is_problem(403, "may not");
    }
    for (method, rest, body) in [
        ("POST", "actions", scale(0)),
        ("POST", "faults", pod_kill()),
        ("DELETE", "faults", none),
    ] {
        neighbour
            .call(method, &theirs.name, rest, &body)
            .is_problem(403, "may not");
    }
    let mut across = pod_kill();
    across["target"]["namespace"] = json!(theirs.name);
    neighbour
        .call("POST", &ours.name, "faults", &across)
        .is_problem(403, "another namespace");

    let viewer = Member::new(&theirs, "viewer", "--clusterrole breakfix-viewer");
    assert_has(
        &viewer.call("POST", &theirs.name, "actions", &scale(0)).ok()["info"]["error"],
        "forbidden",
    );
    let agent = Member::new(&theirs, "agent", "--clusterrole breakfix-agent");
    agent
        .call("POST", &theirs.name, "faults", &pod_kill())
        .is_problem(403, "may not create faults");

    kubectl(&format!(
        "create role faults -n {} --verb create --resource faults",
        theirs.name
    ))
    .ok();
    let author = Member::new(&theirs, "author", "--role faults");
    for fault_type in ["pod-kill", "oom-kill", "bad-image"] {
        let spec = json!({"type": fault_type, "target": deployment("web")});
        author
            .call("POST", &theirs.name, "faults", &spec)
            .is_problem(403, "must be allowed to");
        kubectl_with(&format!("create --as {}", author.user), &theirs.fault("f", spec))
            .fails_with("must be allowed to");
    }

    // The label is the owner's offer. Without it even an operator only reads.
    kubectl(&format!("label namespace {} breakfix.dev/enabled-", theirs.name)).ok();
    let operator = Member::new(&theirs, "operator", "--clusterrole breakfix-operator");
    operator
        .call("POST", &theirs.name, "actions", &scale(0))
        .is_problem(403, "is not labelled");
    operator
        .call("POST", &theirs.name, "faults", &pod_kill())
        .is_problem(403, "is not labelled");
    assert_eq!(world(), before);
}

#[test]
fn without_a_token_only_the_health_and_schema_routes_answer() {
    let (_cluster, forward) = (Cluster::shared(), PortForward::direct());
    let openapi = forward.call("GET", "/openapi.json", None, "").ok();
    let mut open = Vec::new();
    for (path, operations) in openapi["paths"].as_object().unwrap() {
        for method in operations.as_object().unwrap().keys() {
            let body = if method == "post" { "{}" } else { "" };
            if forward
                .call(&method.to_uppercase(), &path.replace(['{', '}'], ""), None, body)
                .status
                != 401
            {
                open.push(path.as_str());
            }
        }
    }
    open.sort_unstable();
    assert_eq!(open, ["/health", "/metadata", "/readyz", "/schema"]);
    assert_eq!(forward.call("GET", "/metrics", None, "").status, 401);
}
