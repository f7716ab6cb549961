//! A fault that is asked for wrongly is refused by the CLI, by REST and by admission, and touches no pod.

use serde_json::{Value, json};

use crate::support::{shop::*, *};

#[test]
fn wrong_names_selectors_shares_and_shell_characters_are_refused() {
    let shop = Shop::open(Cluster::shared());
    shop.start("web", 2);
    let lives = shop.lives("web");
    for (line, words) in [
        ("pod-kill deployment/wbe", "there are: web"),
        ("oom-kill deployment/web -c mian", "there are: main"),
        ("pod-kill --selector=", "selector"),
        ("pod-kill -l app=none", "no running pod"),
        ("pod-kill deployment/web --percent 0", "1..=100"),
        ("pod-kill deployment/web --percent 101", "1..=100"),
        ("pod-kill deployment/web --percent 100", "over the cap of 50%"),
        ("pod-kill deployment/web --for 3h", "from 1s to 2h"),
        ("pod-kill deployment/web;id", "lower-case letters"),
        ("oom-kill deployment/web -c $(id)", "container"),
    ] {
        let ran = shop.breakfix(&format!("inject {line}"));
        assert!(
            ran.code == 2 && ran.stderr.contains(words),
            "{line}: {} {}",
            ran.code,
            ran.stderr
        );
    }
    for (field, value) in [
        ("target", json!({"kind": "Pod", "selector": ""})),
        ("target", json!({"kind": "Pod", "selector": "app=web|id"})),
        ("target", json!({"kind": "Pod"})),
        ("target", deployment("web`id`")),
        ("container", json!("main;id")),
        ("percent", json!(0)),
        ("percent", json!(101)),
        ("count", json!(0)),
    ] {
        let mut spec = json!({"type": "crash-loop", "target": deployment("web")});
        spec[field] = value;
        let by_rest = shop.cluster.forward.call(
            "POST",
            &format!("/v1/namespaces/{}/faults", shop.name),
            None,
            &spec.to_string(),
        );
        assert!(
            by_rest.status == 422 && text(&by_rest.body["field"]).starts_with(field),
            "{spec}: {}",
            by_rest.body
        );
        assert_eq!(shop.send("POST", "faults", &shop.fault("f", spec)).status, 422);
    }
    eventually(
        30,
        || shop.get("faults")["items"].clone(),
        |left| items(left).is_empty(),
    );
    assert_eq!((shop.lives("web"), shop.helpers()), (lives, Vec::<Value>::new()));
}

#[test]
fn the_cap_binds_a_patch_by_what_it_would_stop() {
    let shop = Shop::open(Cluster::shared());
    shop.add_settings("settings", "sound");
    shop.start_with("web", 2, |workload| {
        workload["spec"]["strategy"] = json!({"type": "Recreate"});
        workload["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
            json!([{"configMapRef": {"name": "settings"}}]);
    });
    let dry_run = |target: &str, patch: &Value| shop.breakfix(&format!("inject patch {target} --dry-run -p {patch}"));
    let over_the_cap = [
        ("deployment/web", json!({"spec": {"replicas": 0}})),
        (
            "deployment/web",
            json!({"spec": {"template": {"spec": {"containers": [{"name": "main", "image": "localhost/none"}]}}}}),
        ),
        ("service/web", json!({"spec": {"selector": {"app": "none"}}})),
        ("configmap/settings", json!({"data": {"a": "broken"}})),
    ];
    for (target, patch) in &over_the_cap {
        dry_run(target, patch).fails_with("over the cap of 50%");
    }
    dry_run("deployment/web", &json!({"spec": {"replicas": 1}})).ok();
    shop.set_cap(100);
    for (target, patch) in &over_the_cap {
        eventually(30, || dry_run(target, patch).code, |code| *code == 0);
    }
    dry_run(
        "deployment/web",
        &json!({"spec": {"template": {"spec": {"hostPID": true}}}}),
    )
    .fails_with("use of its host");
    for (target, patch) in [
        ("configmap/settings", json!({"immutable": true})),
        ("service/web", json!({"spec": {"type": "NodePort"}})),
        ("deployment/web", json!({"spec": {"revisionHistoryLimit": 0}})),
    ] {
        dry_run(target, &patch).fails_with("could not be undone");
    }
}

#[test]
fn a_pod_that_nothing_would_replace_is_not_killed() {
    let shop = Shop::open(Cluster::shared());
    shop.start("web", 1);
    let spec = shop.get("deployments/web")["spec"]["template"]["spec"].clone();
    let bare = shop.write(
        "POST",
        "pods",
        &json!({"metadata": {"name": "bare", "labels": {"app": "bare"}}, "spec": spec}),
    );
    eventually(
        PATIENCE,
        || shop.get("pods/bare"),
        |pod| container(pod)["ready"] == true,
    );
    shop.breakfix("inject pod-kill pod/bare")
        .fails_with("has no controller");
    shop.breakfix("inject pod-kill -l app=bare")
        .fails_with("has no controller");
    let targets = shop
        .breakfix("inject pod-kill -l app --percent 100 --dry-run -o json")
        .ok();
    assert!(targets.contains("web-") && !targets.contains("bare"), "{targets}");
    assert_eq!(shop.get("pods/bare")["metadata"]["uid"], bare["metadata"]["uid"]);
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
