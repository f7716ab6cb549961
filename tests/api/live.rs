//! The live API gives its callers no more than their own rights.

use serde_json::{Value, json};

use crate::support::{live::*, shop::*, *};

#[test]
fn a_token_does_only_what_its_owner_could_do_by_hand() {
    let (ours, theirs) = (Shop::open(Cluster::shared()), Shop::open(Cluster::shared()));
    theirs.start("web", 1);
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
