//! Who may write a RemediationPolicy, and where it rests.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn a_policy_gives_its_author_nothing_more_and_rests_outside_enabled_namespaces() {
    let _cluster = Cluster::shared();
    let namespace = Namespace::new(false);
    let in_namespace = |line: &str| kubectl(&format!("{line} -n {}", namespace.0));
    let policy = |spec: Value| {
        json!({"apiVersion": "breakfix.dev/v1alpha1", "kind": "RemediationPolicy",
            "metadata": {"name": "care", "namespace": namespace.0}, "spec": spec})
    };
    in_namespace("create role author --verb create --resource remediationpolicies").ok();
    in_namespace("create rolebinding author --role author --user author").ok();
    let create = |spec| kubectl_with("create --dry-run=server --as author", &policy(spec));
    eventually(
        30,
        || create(json!({})).stderr,
        |said| said.contains("must be allowed to list pods"),
    );
    in_namespace("create rolebinding viewer --clusterrole breakfix-viewer --user author").ok();
    eventually(30, || create(json!({})).code, |code| *code == 0);
    create(json!({"mode": "Auto"})).fails_with("must be allowed to patch deployments");
    create(json!({"mode": "Auto", "repairs": ["mend-service"]})).fails_with("must be allowed to patch services");

    kubectl_with("create", &policy(json!({"mode": "Auto"}))).ok();
    eventually(
        180,
        || in_namespace("get remediationpolicy care -o json").json()["status"].clone(),
        |status| status["conditions"][0]["reason"] == "NamespaceNotEnabled",
    );
    let forge = r#"patch remediationpolicy care --subresource status --type merge -p {"status":{"repairs":[]}}"#;
    in_namespace(forge).fails_with("only breakfix writes");
}
