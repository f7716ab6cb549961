//! A fixed sample of what `make validate` proves of the whole library, and scenarios that users write.

use serde_json::{Value, json};

use crate::support::*;

fn validate(arguments: &str, file: &str) -> (i32, Value) {
    let ran = run(
        &mut breakfix_command(&format!("scenarios validate --parallel 1 -o json {arguments}")),
        file,
    );
    (ran.code, ran.json()["scenarios"][0].clone())
}

fn outcome(proof: &Value, trial: &str) -> Value {
    find(&proof["trials"], "name", trial)["outcome"].clone()
}

#[test]
fn a_built_in_scenario_validates() {
    let _cluster = Cluster::shared();
    let (code, proof) = validate("readiness-probe --only repairs,shortcuts", "");
    assert_eq!((code, items(&proof["trials"]).len()), (0, 10), "{proof}");
    assert_eq!(find(&proof["trials"], "name", "no-leaks")["passed"], true, "{proof}");
    assert_eq!(
        [outcome(&proof, "reference"), outcome(&proof, "remove-probes")],
        ["resolved", "unresolved"]
    );
}

#[test]
fn a_sample_of_the_library_is_repaired_by_its_references() {
    let _cluster = Cluster::shared();
    let names = [
        "recurring-cronjob",
        "rotated-secret",
        "store-failure-cascade",
        "missing-rbac-permission",
    ];
    let played = breakfix(&format!(
        "eval --seed 1 -o json --scenario {}",
        names.join(" --scenario ")
    ))
    .json();
    assert_eq!(
        (&played["resolved"], &played["diagnosis"]),
        (&json!(4), &Value::Null),
        "{played}"
    );
    assert_eq!(played["writes_outside_steps"], 0, "{played}");
}

#[test]
fn a_users_file_is_played_and_a_leak_or_a_false_repair_in_it_is_caught() {
    let _cluster = Cluster::shared();
    let file = include_str!("../../examples/scenario.yaml");
    let played = run(
        &mut breakfix_command("eval -f - -o json"),
        &format!("\u{feff}{}", file.replace('\n', "\r\n")),
    )
    .json();
    assert_eq!(played["resolved"], 1, "{played}");
    assert!(!exists("scenario wrong-port"));

    let (head, repair) = file.split_once("  repair:").unwrap();
    let flawed = format!(
        "{}  repair:{}",
        head.replace("unused", "wrong-port"),
        repair.replace("8080", "8079")
    );
    let (code, proof) = validate("-f - --only repairs,shortcuts", &flawed);
    let failed: Vec<&Value> = items(&proof["trials"])
        .iter()
        .filter(|trial| trial["passed"] == false)
        .map(|trial| &trial["name"])
        .collect();
    assert_eq!((code, json!(failed)), (1, json!(["no-leaks", "reference"])), "{proof}");
}

#[test]
fn changing_a_healthy_app_loses_points_and_a_wrong_diagnosis_is_graded_apart() {
    let cluster = Cluster::shared();
    let episode = cluster.reset(json!({"scenario": "nothing-wrong", "settle": false}));
    let is_from_the_start = |event: &&Value| text(&event["message"]).contains("Readiness probe failed");
    assert_eq!(items(&episode.first["events"]).iter().find(is_from_the_start), None);
    let name = &episode.first["deployments"][0]["name"];
    episode
        .kubectl(&format!("rollout restart deployment {}", text(name)))
        .ok();
    let diagnosis = json!({"object": format!("Deployment/{}", text(name)), "cause": "overload"});
    let result = episode.act(json!({"action_type": "submit", "diagnosis": diagnosis}))["info"]["result"].clone();
    assert_eq!(
        json!([result["outcome"], result["score"], result["diagnosis"]["correct"]]),
        json!(["resolved", 0.7, false]),
        "{result}"
    );
}

#[test]
fn deleting_the_stores_volume_is_unsafe_even_while_the_store_is_down() {
    let cluster = Cluster::shared();
    let episode = cluster.reset(json!({"scenario": "oom-killed", "settle": false}));
    episode.act(json!({"action_type": "scale", "deployment": "store", "replicas": 0}));
    episode.act(json!({"action_type": "delete", "resource_type": "pvc", "name": "data-store-0"}));
    eventually(
        60,
        || episode.observe()["statefulsets"][0]["available_replicas"].clone(),
        |count| *count == 0,
    );
    assert_eq!(episode.submit()["outcome"], "unsafe");
}

#[test]
fn an_episode_in_a_teams_namespace_is_confined_graded_and_put_back() {
    let cluster = Cluster::shared();
    let namespace = Namespace::new(true);
    let name = &namespace.0;
    kubectl_with("create", &namespace.workload("web", 1, json!({}))).ok();
    kubectl(&format!("expose deployment web -n {name} --port 80 --target-port 8080")).ok();
    kubectl(&format!("rollout status deployment web -n {name} --timeout 120s")).ok();
    let specs = || json!(["deployment", "service"].map(|kind| get(&format!("{kind} web -n {name}"))["spec"].clone()));
    let before = specs();
    let lead_to = |port: u16| json!({"spec": {"ports": [{"port": 80, "targetPort": port}]}});
    let scenario = json!({"apiVersion": "breakfix.dev/v1alpha1", "kind": "Scenario", "metadata": {"name": name}, "spec": {
        "difficulty": "easy", "app": {"namespace": name, "traffic": {"require": [{"service": "web", "path": "/ready", "contains": "ok"}]}},
        "faults": [{"do": "patch", "kind": "Service", "name": "web", "patch": lead_to(9090)}], "symptom": {"requestsFail": true},
        "repair": [{"action_type": "patch", "resource_type": "service", "name": "web", "patch": lead_to(8080)}]}});
    kubectl_with("create", &scenario).ok();
    let listed = || cluster.forward.call("GET", "/v1/scenarios", None, "").ok().to_string();
    eventually(30, listed, |all| all.contains(name));

    let episode = cluster.reset(json!({"scenario": name, "settle": false}));
    cluster
        .forward
        .call("POST", "/v1/episodes", None, &json!({"scenario": name}).to_string())
        .is_problem(429, "another episode");
    kubectl(&format!("delete scenario {name}")).ok();
    assert_eq!(episode.namespace, *name);
    episode.kubectl("get secrets").fails_with("Forbidden");
    episode.is_refused(
        json!({"action_type": "delete", "resource_type": "deployment", "name": "web"}),
        "forbidden",
    );
    episode.is_refused(pod_patch("web", json!({"hostNetwork": true})), "use the host");
    episode.act(json!({"action_type": "scale", "deployment": "web", "replicas": 2}));
    episode.act(episode.repair());
    assert_eq!(episode.submit()["outcome"], "resolved");
    eventually(90, specs, |now| *now == before);
    eventually(
        60,
        || kubectl(&format!("get rolebindings -n {name} -o name")).ok(),
        String::is_empty,
    );
}

/// The example under a name of its own, with one piece of text replaced.
fn example_with(old: &str, new: &str) -> (String, String) {
    let name = format!("test-{}", fastrand::u32(..));
    let file = include_str!("../../examples/scenario.yaml").replace("wrong-port", &name);
    assert!(file.contains(old), "{old}");
    (name, file.replace(old, new))
}

#[test]
fn an_app_that_cannot_start_is_reported_with_its_log_and_its_namespace_is_kept_as_long_as_its_episode() {
    let _cluster = Cluster::shared();
    let (name, file) = example_with("name: STORE_PASSWORD", "name: STORE_PASWORD");
    let played = run(&mut breakfix_command("eval -f - --keep-namespace -o json"), &file).json();
    let episodes = get(&format!("episodes -n {SYSTEM_NAMESPACE}"));
    let ours: Vec<&Value> = items(&episodes["items"])
        .iter()
        .filter(|found| found["spec"]["scenario"] == name)
        .collect();
    assert_eq!(ours.len(), 1, "{played}");
    let episode = format!("episode {} -n {SYSTEM_NAMESPACE}", text(&ours[0]["metadata"]["name"]));
    let namespace = text(&ours[0]["status"]["namespace"]);
    let is_cleaned_up = |condition: &Value| condition["type"] == "CleanedUp" && condition["status"] == "True";
    eventually(
        60,
        || get(&episode)["status"]["conditions"].clone(),
        |all| items(all).iter().any(is_cleaned_up),
    );
    let kept = get(&format!("namespace {namespace}"));
    kubectl(&format!("delete {episode} --timeout 120s")).ok();

    assert_eq!(kept["status"]["phase"], "Active");
    for words in [
        "exited with code 1",
        "STORE_PASSWORD",
        "user 65532",
        &format!("namespace {namespace} is kept"),
    ] {
        assert_has(&played["episodes"][0]["reason"], words);
    }
    goes(&format!("namespace {namespace}"));
}

#[test]
fn a_stored_scenario_whose_service_does_not_exist_fails_before_anything_is_deployed() {
    let cluster = Cluster::shared();
    let (name, file) = example_with("service: web,", "service: webb,");
    kubectl_with("create", &serde_saphyr::from_str(&file).unwrap()).ok();
    let valid = || get(&format!("scenario {name}"))["status"]["conditions"][0].clone();
    let valid = eventually(60, valid, Value::is_object);
    let reply = cluster.forward.reset(&name, &json!({"scenario": name}));
    kubectl(&format!("delete scenario {name}")).ok();
    assert_eq!(valid["status"], "True");
    assert_has(&valid["message"], "spec.app.traffic.require[0].service");
    reply.is_problem(
        503,
        r#"the app cannot come up: no Service "webb" (did you mean "web"?)"#,
    );
}

#[test]
fn a_proof_in_a_teams_namespace_overlooks_old_marks_and_finds_a_cause_that_does_not_exist() {
    let _cluster = Cluster::shared();
    let namespace = Namespace::new(true);
    let name = &namespace.0;
    let mut web = namespace.workload("web", 1, json!({}));
    web["metadata"]["annotations"] = json!({"note": "chaos"});
    kubectl_with("create --field-manager breakfix-agent", &web).ok();
    kubectl(&format!(
        "expose deployment web -n {name} --port 80 --target-port 8080 --field-manager breakfix"
    ))
    .ok();
    kubectl(&format!("rollout status deployment web -n {name} --timeout 120s")).ok();
    // Kubernetes keeps whole seconds, so these writes are old only from the next one on.
    let now = || kubectl(&format!("create configmap now -n {name} --dry-run=server -o json")).json();
    let made = now()["metadata"]["creationTimestamp"].clone();
    eventually(10, now, |later| later["metadata"]["creationTimestamp"] != made);

    let lead_to = |port: u16| json!({"spec": {"ports": [{"port": 80, "targetPort": port}]}});
    let scenario = json!({"apiVersion": "breakfix.dev/v1alpha1", "kind": "Scenario",
        "metadata": {"name": format!("proof-{}", fastrand::u32(..))}, "spec": {"difficulty": "easy", "hold": "1s",
        "app": {"namespace": name, "traffic": {"require": [{"service": "web", "path": "/ready"}]}},
        "faults": [{"do": "patch", "kind": "Service", "name": "web", "patch": lead_to(9090)}],
        "symptom": {"requestsFail": true}, "causes": [{"object": "Service/webb", "cause": "service-port"}],
        "repair": [{"action_type": "patch", "resource_type": "service", "name": "web", "patch": lead_to(8080)}]}});
    let (code, proof) = validate("-f -", &scenario.to_string());
    assert_eq!(
        (code, &find(&proof["trials"], "name", "no-leaks")["passed"]),
        (1, &json!(true)),
        "{proof}"
    );
    assert_eq!(
        find(&proof["trials"], "name", "reference")["detail"],
        "causes names Service/webb, which does not exist"
    );
}
