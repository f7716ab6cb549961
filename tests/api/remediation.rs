//! Who may write a RemediationPolicy or a Notifier, who may decide on a repair, and where a policy rests.

use serde_json::{Value, json};

use crate::support::{shop::*, *};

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

fn resource(kind: &str, spec: Value) -> Value {
    json!({"apiVersion": "breakfix.dev/v1alpha1", "kind": kind, "metadata": {"name": "care"}, "spec": spec})
}

#[track_caller]
fn is_refused(shop: &Shop, user: &str, method: &str, what: &str, body: &Value, words: &str) {
    eventually(
        30,
        || shop.send_as(Some(user), method, what, body).body.to_string(),
        |said| said.contains(words),
    );
}

fn grant(shop: &Shop, user: &str, name: &str, rule: &str) {
    kubectl(&format!("create role {name} {rule} -n {}", shop.name)).ok();
    kubectl(&format!(
        "create rolebinding {name} --role {name} --user {user} -n {}",
        shop.name
    ))
    .ok();
}

#[test]
fn only_one_who_could_make_a_repair_decides_on_it_and_only_in_their_own_name() {
    let shop = Shop::open(Cluster::shared());
    shop.workload("web", 1, |_| {});
    let rule = json!({"name": "spare", "when": "workload.spec.replicas < 2", "action": {"action_type": "scale", "replicas": 2}});
    shop.write(
        "POST",
        "remediationpolicies",
        &resource(
            "RemediationPolicy",
            json!({"mode": "Approve", "after": "1s", "rules": [rule]}),
        ),
    );
    let path = format!("/v1/namespaces/{}/repairs", shop.name);
    let rest = |method: &str, rest: &str| shop.cluster.forward.call(method, &format!("{path}{rest}"), None, "");
    let repair = eventually(
        PATIENCE,
        || rest("GET", "").ok()["items"][0].clone(),
        |it| it["phase"] == "Proposed",
    );
    assert_eq!(
        repair["diff"],
        json!([{"object": "Deployment/web", "field": "spec.replicas", "before": 1, "after": 2}])
    );

    let (name, policy) = (text(&repair["name"]), "remediationpolicies/care");
    let decision =
        |words: &str| json!({"metadata": {"annotations": {"breakfix.dev/decision": words.replace("IT", name)}}});
    // Without a viewer's rights two policies would refuse a new spec, and the API server names either.
    for role in ["approver", "viewer"] {
        let binding = format!("create rolebinding {role} --clusterrole breakfix-{role} --user ann");
        kubectl(&format!("{binding} -n {}", shop.name)).ok();
    }
    grant(
        &shop,
        "ann",
        "other",
        "--verb patch --resource deployments --resource-name other",
    );
    is_refused(
        &shop,
        "ann",
        "PATCH",
        policy,
        &decision("approve IT ann"),
        "must be allowed to patch deployments web",
    );
    for change in [
        json!({"spec": {"mode": "Suggest"}}),
        json!({"metadata": {"finalizers": ["a.b/c"]}}),
        json!({"metadata": {"annotations": {"a": "b"}}}),
    ] {
        is_refused(&shop, "ann", "PATCH", policy, &change, "nor an approver changes");
    }
    grant(
        &shop,
        "ann",
        "web",
        "--verb patch --resource deployments --resource-name web",
    );
    for words in ["approve IT bob", "approve IT", "approve absent ann", "force IT ann", ""] {
        is_refused(&shop, "ann", "PATCH", policy, &decision(words), "its writer's own name");
    }
    rest("POST", &format!("/{name}/undo")).is_problem(409, "is Proposed");
    rest("POST", "/absent/approve").is_problem(404, name);
    assert_eq!(shop.get("deployments/web")["spec"]["replicas"], 1);

    eventually(
        30,
        || {
            shop.send_as(Some("ann"), "PATCH", policy, &decision("approve IT ann"))
                .status
        },
        |status| *status == 200,
    );
    let made = eventually(
        PATIENCE,
        || rest("GET", "").ok()["items"][0].clone(),
        |it| it["undoable"] == true,
    );
    assert_eq!(
        [
            &made["decisions"][0]["by"],
            &shop.get("deployments/web")["spec"]["replicas"]
        ],
        [&json!("ann"), &json!(2)]
    );
    assert_eq!(rest("POST", &format!("/{name}/undo")).ok()["phase"], "Undone");
    assert_eq!(shop.get("deployments/web")["spec"]["replicas"], 1);
}

#[test]
fn rules_checks_nodes_and_notifiers_take_their_authors_own_rights() {
    let shop = Shop::open(Cluster::shared());
    kubectl(&format!(
        "create rolebinding viewer --clusterrole breakfix-viewer --user bob -n {}",
        shop.name
    ))
    .ok();
    grant(
        &shop,
        "bob",
        "author",
        "--verb create --resource remediationpolicies,notifiers",
    );
    let rule = json!({"name": "a", "when": "true", "action": {"action_type": "rollout_restart"}});
    for (spec, words) in [
        (
            json!({"mode": "Auto", "repairs": [], "rules": [rule]}),
            "must be allowed to patch deployments",
        ),
        (
            json!({"verify": [{"http": {"service": "web"}}]}),
            "the rights that its checks take",
        ),
        (json!({"nodes": {}}), "may have nodes"),
    ] {
        is_refused(
            &shop,
            "bob",
            "POST",
            "remediationpolicies?dryRun=All",
            &resource("RemediationPolicy", spec),
            words,
        );
    }
    let notifier = resource("Notifier", json!({"format": "CloudEvents", "secretName": "hook"}));
    is_refused(
        &shop,
        "bob",
        "POST",
        "notifiers?dryRun=All",
        &notifier,
        "must be allowed to get its Secret",
    );

    shop.write(
        "POST",
        "secrets",
        &json!({"metadata": {"name": "hook"}, "stringData": {"url": "http://127.0.0.1:10/private-path"}}),
    );
    shop.write("POST", "notifiers", &notifier);
    let says = |what: &str, words: &str| {
        let status = eventually(
            PATIENCE,
            || shop.get(what)["status"].to_string(),
            |status| status.contains(words),
        );
        assert!(!status.contains("private-path"), "{status}");
    };
    says("notifiers/care", "breakfix may not get Secret hook");
    grant(
        &shop,
        &format!("system:serviceaccount:{SYSTEM_NAMESPACE}:breakfix"),
        "hook",
        "--verb get --resource secrets --resource-name hook",
    );
    says("notifiers/care", "allowedHosts does not have http://127.0.0.1:10");

    let slip = json!({"name": "a", "when": "pod.size() > 1", "action": {"action_type": "rollout_restart"}});
    shop.write(
        "POST",
        "remediationpolicies",
        &resource("RemediationPolicy", json!({"rules": [slip]})),
    );
    says("remediationpolicies/care", "spec.rules[0].when");
}
