//! No object that the API server accepts, and no gap in a watch, stops the server.

use serde_json::{Value, json};

use crate::support::*;

const LAST_DAY: &str = "9999-12-31T23:59:59Z";
/// The API server stores these in UTC, and so with the years 10000 and -1.
const LATER: &str = "9999-12-31T23:59:59-23:00";
const EARLIER: &str = "0000-01-01T00:00:00+23:00";

/// A Deployment with no pods, a Service, a ConfigMap and an Event, each as odd as the API server allows.
fn create_odd_objects(namespace: &Namespace) {
    let mut deployment = namespace.workload("odd", 0, json!({}));
    let template = &mut deployment["spec"]["template"];
    template["metadata"]["creationTimestamp"] = LAST_DAY.into();
    template["spec"]["containers"][0]["resources"]["limits"] = json!({"cpu": "1e30", "memory": "1e400"});
    let metadata = json!({"name": "odd", "namespace": namespace.0});
    let items = json!([
        deployment,
        {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"ports": [{"port": 80}]}},
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"time": LAST_DAY}},
        {"apiVersion": "v1", "kind": "Event", "metadata": metadata, "reason": "Odd", "count": i32::MAX,
            "involvedObject": metadata, "firstTimestamp": EARLIER, "lastTimestamp": LATER},
    ]);
    kubectl_with("create", &json!({"apiVersion": "v1", "kind": "List", "items": items})).ok();

    let patch = |what: &str, patch: Value| {
        kubectl(&format!("patch {what} -n {} --type merge --patch {patch}", namespace.0)).ok();
    };
    let condition = json!({"type": "Odd", "status": "True", "reason": "Odd", "message": ""});
    patch(
        "service odd --subresource status",
        json!({"status": {"conditions": [condition]}}),
    );
    let deep = (0..140).fold(json!({}), |inner, _| json!({"f:a": inner}));
    let write = json!({"manager": "odd", "operation": "Update", "apiVersion": "v1", "time": LAST_DAY,
        "fieldsType": "FieldsV1", "fieldsV1": deep});
    patch("configmap odd", json!({"metadata": {"managedFields": [write]}}));
}

#[test]
fn odd_objects_are_shown_in_a_namespace_that_is_not_enabled() {
    let cluster = Cluster::shared();
    let namespace = Namespace::new(false);
    create_odd_objects(&namespace);
    let (name, secret) = (&namespace.0, Some(cluster.forward.secret()));
    let observe = || {
        cluster
            .forward
            .call("GET", &format!("/v1/namespaces/{name}/observation"), secret, "")
            .ok()
    };
    let seen = eventually(30, observe, |seen| items(&seen["services"]).len() == 1);
    assert_eq!(find(&seen["deployments"], "name", "odd")["desired_replicas"], 0);
    assert_eq!(find(&seen["configmaps"], "name", "odd")["data"]["time"], LAST_DAY);
    assert_eq!(
        find(&seen["events"], "reason", "Odd")["timestamp"],
        "9999-12-30T22:00:00Z"
    );

    let describe = json!({"action": {"action_type": "describe", "resource_type": "deployment", "name": "odd"}});
    let described = cluster.forward.call(
        "POST",
        &format!("/v1/namespaces/{name}/actions"),
        secret,
        &describe.to_string(),
    );
    assert_has(&described.ok()["info"]["output"], LAST_DAY);
    cluster
        .forward
        .call("GET", &format!("/v1/namespaces/{name}/diagnosis"), secret, "")
        .ok();

    assert_eq!(
        breakfix(&format!("diagnose -n {name} -o json")).json()["namespace"],
        *name
    );
    assert_eq!(breakfix(&format!("health -n {name} -o json")).json()[0]["name"], "odd");
    let file = kubectl(&format!("get deployments -n {name} -o yaml")).ok();
    assert_eq!(
        run(&mut breakfix_command("health -f - -o json"), &file).json()[0]["name"],
        "odd"
    );
}
