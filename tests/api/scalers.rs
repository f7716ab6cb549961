//! The StackableScaler's guards.

use serde_json::{Value, json};

use crate::support::{scaler::Scaler, *};

fn scaler(namespace: &Namespace, spec: Value) -> Value {
    json!({"apiVersion": "autoscaling.stackable.tech/v1alpha1", "kind": "StackableScaler",
        "metadata": {"name": "db", "namespace": namespace.0}, "spec": spec})
}

/// A StatefulSet with no pods.
fn create_workload(namespace: &Namespace) {
    let mut set = namespace.workload("db", 0, json!({}));
    set["kind"] = "StatefulSet".into();
    kubectl_with("create", &set).ok();
}

#[test]
fn a_direct_edit_is_put_back_until_it_keeps_coming() {
    let (_cluster, namespace) = (Cluster::shared(), Namespace::new(true));
    let db = Scaler::of(&namespace.0, "db");
    kubectl_with("create", &scaler(&namespace, json!({"replicas": 0}))).ok();
    db.has_condition("Ready", "TargetNotFound");
    create_workload(&namespace);
    db.has_condition("Ready", "Following");
    let scale = db.kubectl("get", "--subresource scale -o json").json();
    assert_eq!(scale["status"], json!({"replicas": 0, "selector": "app=db"}));

    let edit = || kubectl(&format!("scale statefulset db -n {} --replicas 1", namespace.0)).ok();
    for _ in 0..3 {
        edit();
        eventually(30, || db.workload_replicas(), |replicas| *replicas == 0);
    }
    edit();
    db.has_condition("Contested", "RepeatedEdits");
    eventually(
        30,
        || db.history(),
        |history| *history == ["ReplicasPutBack", "ReplicasPutBack", "ReplicasPutBack", "Contested"],
    );
    assert_eq!(db.workload_replicas(), 1);
    db.retry();
    eventually(30, || db.workload_replicas(), |replicas| *replicas == 0);
}

#[test]
fn a_scaler_gives_its_author_nothing_more_and_acts_only_where_enabled() {
    let (_cluster, namespace) = (Cluster::shared(), Namespace::new(false));
    let (name, db) = (&namespace.0, Scaler::of(&namespace.0, "db"));
    create_workload(&namespace);
    for (spec, words) in [
        (json!({"replicas": -1}), "greater than or equal to 0"),
        (json!({"replicas": 65536}), "less than or equal to 65535"),
        (
            json!({"replicas": 1, "targetRef": {"kind": "DaemonSet", "name": "db"}}),
            "Unsupported value",
        ),
        (
            json!({"replicas": 1, "hooks": {"preScale": {"service": "db.other"}}}),
            "should match",
        ),
    ] {
        kubectl_with("create", &scaler(&namespace, spec)).fails_with(words);
    }

    let hooked = scaler(
        &namespace,
        json!({"replicas": 1, "hooks": {"postScale": {"service": "db"}}}),
    );
    for (resource, verb, refusal) in [
        ("stackablescalers", "create", "allowed to scale its target"),
        ("statefulsets/scale", "patch", "create services/proxy"),
    ] {
        kubectl(&format!(
            "create role {verb} -n {name} --verb {verb} --resource {resource}"
        ))
        .ok();
        kubectl(&format!(
            "create rolebinding {verb} -n {name} --role {verb} --user author"
        ))
        .ok();
        eventually(
            30,
            || kubectl_with("create --dry-run=server --as author", &hooked).stderr,
            |said| said.contains(refusal),
        );
    }
    kubectl_with("create --as author", &scaler(&namespace, json!({"replicas": 1}))).ok();
    db.has_condition("Ready", "NamespaceNotEnabled");
    assert_eq!(db.workload_replicas(), 0);
    db.kubectl("scale", "--replicas 65536").fails_with("65535");
}

#[test]
#[ignore = "needs Stackable's CRD"]
fn the_crd_installs_beside_stackables_own() {
    let definition = std::fs::read_to_string(reference("scaler/upstream-Scaler.yaml")).unwrap();
    let _cluster = Cluster::alone();
    let definition: Value = serde_saphyr::from_str(&definition).unwrap();
    kubectl_with("apply", &definition).ok();
    // `kubectl wait` fails on a new CRD, whose conditions are null.
    let is_established = |condition: &Value| condition["type"] == "Established" && condition["status"] == "True";
    for plural in ["scalers", "stackablescalers"] {
        let conditions = || get(&format!("crd {plural}.autoscaling.stackable.tech"))["status"]["conditions"].clone();
        eventually(30, conditions, |all| {
            all.as_array().is_some_and(|all| all.iter().any(is_established))
        });
    }
    kubectl_with("delete", &definition).ok();
}
