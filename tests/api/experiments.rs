//! Nobody does by an Experiment or a Schedule what they may not do by hand.

use serde_json::{Value, json};

use crate::support::{shop::*, *};

const OURS: &str = "faults.breakfix.dev,experiments.breakfix.dev,schedules.breakfix.dev";

fn grant(shop: &Shop, user: &str, verb: &str, resource: &str) {
    let (role, namespace) = (format!("role-{}", fastrand::u32(..)), &shop.name);
    kubectl(&format!(
        "create role {role} -n {namespace} --verb {verb} --resource {resource}"
    ))
    .ok();
    kubectl(&format!(
        "create rolebinding {role} -n {namespace} --role {role} --user {user}"
    ))
    .ok();
}

fn object(kind: &str, spec: &Value) -> Value {
    json!({"apiVersion": "breakfix.dev/v1alpha1", "kind": kind, "metadata": {"name": "x"}, "spec": spec})
}

/// The same fault in each place where one can stand.
fn wrappings(fault: &Value) -> Vec<(&'static str, Value)> {
    let nested = json!({"steps": [{"wait": "1s"}, {"parallel": [{"fault": fault}]}]});
    vec![
        ("Fault", fault.clone()),
        ("Experiment", json!({"steps": [{"fault": fault}]})),
        ("Schedule", json!({"cron": "@daily", "suspend": true, "fault": fault})),
        ("Schedule", json!({"cron": "@daily", "experiment": nested})),
    ]
}

fn try_as(shop: &Shop, user: &str, kind: &str, spec: &Value) -> Reply {
    shop.send_as(
        Some(user),
        "POST",
        &format!("{}s?dryRun=All", kind.to_lowercase()),
        &object(kind, spec),
    )
}

#[test]
fn each_right_is_asked_of_the_author_wherever_the_fault_or_the_check_stands() {
    let shop = Shop::open(Cluster::shared());
    let checked = |field: &str, check: Value| json!({"type": "freeze", "target": deployment("web"), field: [check]});
    let redis = json!({"service": "r", "command": ["PING"], "passwordSecret": {"name": "r", "key": "p"}});
    // Each takes the rights of those before it, and one more.
    let ladder = [
        (json!({"type": "freeze", "target": deployment("web")}), "delete", "pods"),
        (
            json!({"type": "bad-image", "target": deployment("web")}),
            "patch",
            "deployments",
        ),
        (checked("abortWhen", json!({"workload": "web"})), "list", "pods"),
        (
            checked("checks", json!({"tcp": {"service": "web", "port": 80}})),
            "get",
            "services/proxy",
        ),
        (
            checked("abortWhen", json!({"http": {"service": "web", "method": "DELETE"}})),
            "create",
            "pods/portforward",
        ),
        (
            checked("checks", json!({"redis": redis, "equals": "PONG"})),
            "get",
            "secrets",
        ),
    ];
    grant(&shop, "ann", "create", OURS);
    for (fault, verb, resource) in ladder {
        let mut specs = wrappings(&fault);
        let own_check = json!({"recoveryChecks": fault["checks"], "steps": [{"wait": "1s"}]});
        specs.extend(fault["checks"].is_array().then_some(("Experiment", own_check)));
        for (kind, spec) in &specs {
            let refused = eventually(
                30,
                || try_as(&shop, "ann", kind, spec),
                |reply| !reply.body.to_string().contains("cannot create resource"),
            );
            assert!(
                refused.status == 403 && refused.body.to_string().contains("must be allowed"),
                "{kind} {spec}: {}",
                refused.body
            );
        }
        grant(&shop, "ann", verb, resource);
        for (kind, spec) in &specs {
            eventually(30, || try_as(&shop, "ann", kind, spec), |reply| reply.status == 201);
        }
    }
    let node = json!({"type": "node-drain", "target": {"kind": "Node", "name": "a"}});
    let elsewhere = json!({"type": "freeze", "target": {"kind": "Pod", "name": "a", "namespace": "default"}});
    let mut outside = [wrappings(&node), wrappings(&elsewhere)].concat();
    outside.push((
        "Experiment",
        json!({"checkNamespace": "default", "steps": [{"wait": "1s"}]}),
    ));
    for (kind, spec) in outside {
        assert_has(
            &try_as(&shop, "ann", kind, &spec).body["message"],
            "may name a node or another namespace",
        );
    }
}

#[test]
fn whoever_may_patch_a_schedule_may_suspend_it_and_nothing_else() {
    let shop = Shop::open(Cluster::shared());
    let spec = json!({"cron": "0 0 1 1 *", "fault": {"type": "pod-kill", "target": deployment("web")}});
    shop.write("POST", "schedules", &object("Schedule", &spec));
    grant(
        &shop,
        "bob",
        "patch",
        "schedules.breakfix.dev,schedules.breakfix.dev/status",
    );
    let patch = |part: &str, body: Value| shop.send_as(Some("bob"), "PATCH", &format!("schedules/x{part}"), &body);
    eventually(
        30,
        || patch("", json!({"spec": {"suspend": true}})),
        |reply| reply.status == 200,
    );
    for change in [
        json!({"suspend": false}),
        json!({"cron": "* * * * *"}),
        json!({"fault": {"count": 2}}),
    ] {
        assert_has(&patch("", json!({"spec": change})).body["message"], "must be allowed");
    }
    assert_has(
        &patch("/status", json!({"status": {"lastRun": "a"}})).body["message"],
        "only breakfix writes",
    );
}

#[test]
fn the_api_server_refuses_a_spec_that_could_not_run() {
    let shop = Shop::open(Cluster::shared());
    for (fields, words) in [
        (json!({"type": "latency"}), "latency needs this"),
        (
            json!({"type": "latency", "latency": {"delay": "10ms", "jitter": "1s"}}),
            "jitter must be no longer",
        ),
        (json!({"type": "bandwidth", "bandwidth": {"rate": "fast"}}), "rate"),
        (json!({"type": "bandwidth", "bandwidth": {"rate": 0}}), "rate"),
        (
            json!({"type": "dns", "dns": {"names": ["a"], "answer": "refused"}}),
            "or an IP address",
        ),
        (
            json!({"type": "http", "http": {"port": 80}}),
            "give status, delay or abort",
        ),
        (json!({"type": "http", "http": {"port": 70000, "abort": true}}), "port"),
        (
            json!({"type": "disk-fill", "disk": {"path": "/a", "iops": 5}}),
            "disk-fill needs a disk with percent",
        ),
        (json!({"type": "freeze", "ports": [80]}), "this is only for: latency"),
        (
            json!({"type": "freeze", "abortWhen": [{"workload": "a", "tcp": {"service": "a", "port": 1}}]}),
            "give one of",
        ),
    ] {
        let mut fault = fields.clone();
        fault["target"] = deployment("web");
        for (kind, spec) in wrappings(&fault) {
            let reply = shop.send("POST", &format!("{}s", kind.to_lowercase()), &object(kind, &spec));
            assert!(
                reply.status == 422 && reply.body.to_string().contains(words),
                "{kind} {fields}: {}",
                reply.body
            );
        }
    }
}
