//! A Fault of one's own, outside any episode.

use serde_json::{Value, json};

use crate::support::*;

impl Namespace {
    fn with_settings(enabled: bool) -> Self {
        let namespace = Self::new(enabled);
        kubectl(&format!(
            "create configmap settings -n {} --from-literal a=1 --from-literal b=1",
            namespace.0
        ))
        .ok();
        namespace
    }

    fn settings(&self) -> Value {
        get(&format!("configmap settings -n {}", self.0))["data"].clone()
    }

    fn fault(&self, duration: &str) -> Value {
        json!({"apiVersion": "breakfix.dev/v1alpha1", "kind": "Fault", "metadata": {"name": "f", "namespace": self.0},
            "spec": {"type": "patch", "duration": duration, "target": {"kind": "ConfigMap", "name": "settings"},
                "patch": {"data": {"a": "2", "b": "2", "c": "2"}}}})
    }

    fn reaches(&self, phase: &str) -> Value {
        eventually(
            60,
            || get(&format!("fault f -n {}", self.0))["status"].clone(),
            |status| status["phase"] == phase,
        )
    }
}

#[test]
fn a_patch_is_undone_at_its_deadline_and_is_not_injected_again() {
    let (_cluster, namespace) = (Cluster::shared(), Namespace::with_settings(true));
    kubectl_with("apply", &namespace.fault("10s")).ok();
    let status = eventually(
        30,
        || namespace.reaches("Finished"),
        |status| status["recoveryJudged"] == true,
    );
    assert_eq!(
        find(&status["conditions"], "type", "Recovered")["reason"],
        "NothingToJudge"
    );
    assert_eq!(find(&status["conditions"], "type", "Injected")["status"], "True");
    assert_eq!(find(&status["conditions"], "type", "Reverted")["reason"], "Restored");
    kubectl_with("apply", &namespace.fault("10s")).ok();
    kubectl_with("apply", &namespace.fault("11s")).fails_with("immutable");
    assert_eq!(
        (namespace.settings(), namespace.reaches("Finished")),
        (json!({"a": "1", "b": "1"}), status)
    );
}

#[test]
fn deleting_a_fault_restores_only_what_still_holds_its_value() {
    let (_cluster, namespace) = (Cluster::shared(), Namespace::with_settings(true));
    kubectl_with("create", &namespace.fault("10m")).ok();
    namespace.reaches("Active");
    assert_eq!(namespace.settings(), json!({"a": "2", "b": "2", "c": "2"}));
    kubectl(&format!(
        r#"patch configmap settings -n {} -p {{"data":{{"b":"3"}}}}"#,
        namespace.0
    ))
    .ok();
    kubectl(&format!("delete fault f -n {} --timeout 60s", namespace.0)).ok();
    assert_eq!(namespace.settings(), json!({"a": "1", "b": "3"}));
}

#[test]
fn a_fault_touches_nothing_that_was_not_offered() {
    let (_cluster, namespace) = (Cluster::shared(), Namespace::with_settings(false));
    let name = &namespace.0;
    let mut elsewhere = namespace.fault("1m");
    elsewhere["spec"]["target"]["namespace"] = "default".into();
    kubectl_with("create", &elsewhere).fails_with("may name a node or another namespace");
    kubectl_with("create", &namespace.fault("3h")).fails_with("from 1s to 2h");

    kubectl(&format!("create role faults -n {name} --verb create --resource faults")).ok();
    kubectl(&format!(
        "create rolebinding faults -n {name} --role faults --user only-faults"
    ))
    .ok();
    let as_limited_user = || kubectl_with("create --as only-faults", &namespace.fault("1m")).stderr;
    eventually(30, as_limited_user, |refusal| {
        refusal.contains("must be allowed to patch its target")
    });

    kubectl_with("create", &namespace.fault("1m")).ok();
    assert_has(
        &namespace.reaches("Failed")["failure"],
        "is not labelled breakfix.dev/enabled=true",
    );
    assert_eq!(namespace.settings(), json!({"a": "1", "b": "1"}));

    let on_control_plane = json!({"apiVersion": "breakfix.dev/v1alpha1", "kind": "Fault", "metadata": {"name": name, "namespace": SYSTEM_NAMESPACE},
        "spec": {"type": "node-not-ready", "target": {"kind": "Node", "name": format!("{}-control-plane", cluster_name())}}});
    kubectl_with("create", &on_control_plane).ok();
    let status = eventually(
        60,
        || get(&format!("fault {name} -n {SYSTEM_NAMESPACE}"))["status"].clone(),
        |status| status["phase"] == "Failed",
    );
    assert_has(&status["failure"], "is a control-plane node");
    kubectl_with("delete --timeout 60s", &on_control_plane).ok();
}
