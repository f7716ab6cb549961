//! A Fault of one's own, outside any episode.

use serde_json::json;

use crate::support::*;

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
