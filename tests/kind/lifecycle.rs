//! The reset options, the ways in which an episode ends, and the death of the server.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn penalize_makes_nonsense_cost_a_step_and_running_out_of_steps_submits() {
    let cluster = Cluster::shared();
    let episode = cluster.reset(json!({"scenario": "crash-loop", "max_steps": 2, "invalid_actions": "penalize"}));
    let first = episode.step(json!({"action_type": "reboot"}));
    assert_has(&first["info"]["error"], "action.action_type");
    assert!(
        first["done"] == false && first["reward"].as_f64().unwrap() < 0.0,
        "{}",
        first["reward"]
    );
    let last = episode.call("POST", "/step", "not JSON").ok();
    let info = &last["info"];
    assert_eq!(
        json!([
            last["done"],
            info["truncated"],
            info["result"]["outcome"],
            info["result"]["steps"]
        ]),
        json!([true, true, "unresolved", 2])
    );
}

#[test]
fn without_settle_only_a_submit_ends_a_repaired_episode() {
    let cluster = Cluster::shared();
    let episode = cluster.reset(json!({"scenario": "oom-killed", "settle": false}));
    assert_eq!(episode.act(episode.repair())["done"], false);
    eventually(
        60,
        || episode.observe()["services"].clone(),
        |services| find(services, "name", "frontend")["error_rate"] == 0.0,
    );
    let waited = episode.act(json!({"action_type": "wait", "seconds": 6}));
    assert!(
        waited["done"] == false && waited["reward"].as_f64().unwrap() > 0.0,
        "{}",
        waited["reward"]
    );
    assert_eq!(episode.submit()["outcome"], "resolved");
}

#[test]
fn a_fault_that_ends_early_is_a_harness_error_and_no_repair() {
    let cluster = Cluster::shared();
    let episode = cluster.reset(json!({"scenario": "crash-loop"}));
    kubectl(&format!("delete fault {}-0 -n {SYSTEM_NAMESPACE}", episode.namespace)).ok();
    assert_eq!(episode.await_result()["outcome"], "harness_error");
}

#[test]
fn a_users_scenario_plays_and_a_broken_one_says_where() {
    let cluster = Cluster::shared();
    let mut scenario = json!({"apiVersion": "breakfix.dev/v1alpha1", "kind": "Scenario", "metadata": {"name": "users-own"},
        "spec": {"difficulty": "medium", "app": {"builtin": "sample"}, "symptom": {"requestFail": true},
            "faults": [{"type": "patch", "target": {"kind": "Service", "name": "${api}"},
                "patch": {"spec": {"ports": [{"port": 80, "targetPort": 8081}]}}}],
            "repair": [{"action_type": "patch", "resource_type": "service", "name": "${api}",
                "patch": {"spec": {"ports": [{"port": 80, "targetPort": 8080}]}}}]}});
    let unavailable = || {
        let listed = cluster.forward.call("GET", "/v1/scenarios", None, "").ok();
        items(&listed["items"])
            .iter()
            .find(|found| found["name"] == "users-own")
            .map(|found| found["unavailable"].clone())
    };
    kubectl_with("apply", &scenario).ok();
    eventually(30, unavailable, |why| why.as_ref().is_some_and(Value::is_string));
    cluster
        .forward
        .call("POST", "/v1/episodes", None, r#"{"scenario": "users-own"}"#)
        .is_problem(409, "spec.symptom.requestFail");

    scenario["spec"]["symptom"] = json!({"requestsFail": true});
    kubectl_with("apply", &scenario).ok();
    eventually(30, unavailable, |why| *why == Some(Value::Null));
    let episode = cluster.reset(json!({"scenario": "users-own"}));
    kubectl("delete scenario users-own").ok();
    assert_eq!(episode.act(episode.repair())["info"]["result"]["outcome"], "resolved");
}

#[test]
fn killing_the_server_in_mid_episode_loses_nothing() {
    let cluster = Cluster::alone();
    let episode = cluster.reset(json!({"scenario": "oom-killed"}));
    let servers = format!("pods -n {SYSTEM_NAMESPACE} -l app.kubernetes.io/component=server");
    let list = json!({"action_type": "list", "resource_type": "pods"});
    let restart = json!({"action": {"action_type": "rollout_restart", "deployment": episode.broken()}}).to_string();
    let restart_once = || {
        let stepped = cluster
            .forward
            .send("POST", &episode.path("/step"), &[("idempotency-key", "one")], &restart)
            .ok();
        let restarted = get(&format!("deployment {} -n {}", episode.broken(), episode.namespace));
        json!([
            stepped["observation"]["step"],
            stepped["reward"],
            restarted["metadata"]["generation"]
        ])
    };
    let first = restart_once();

    // Each next step is sent once, while no server is there to take it.
    kubectl(&format!("delete {servers}")).ok();
    assert_eq!(episode.act(list)["observation"]["step"], 2);
    assert_eq!(restart_once(), first);

    on_node(
        &format!("{}-control-plane", cluster_name()),
        "pkill -KILL -f ^/breakfix.serve",
    )
    .ok();
    kubectl(&format!("delete {servers} --force --grace-period 0")).ok();
    let result = episode.act(episode.repair())["info"]["result"].clone();
    assert_eq!(
        (&result["outcome"], &result["steps"]),
        (&json!("resolved"), &json!(3)),
        "{result}"
    );
    goes(&format!("namespace {}", episode.namespace));
}

#[test]
fn an_odd_date_in_the_graders_cronjob_does_not_void_the_episode() {
    let cluster = Cluster::shared();
    let episode = cluster.reset(json!({"scenario": "recurring-cronjob", "seed": 1, "settle": false}));
    let patch = json!({"spec": {"jobTemplate": {"metadata": {"creationTimestamp": "9999-12-31T23:59:59Z"}}}});
    episode.act(json!({"action_type": "patch", "resource_type": "cronjob", "name": "config-sync", "patch": patch}));
    assert_eq!(episode.submit()["outcome"], "unresolved");
}

#[test]
fn a_server_that_is_killed_twice_during_a_preparation_goes_on_with_the_same_episode() {
    let cluster = Cluster::alone();
    let name = "slow-to-prepare";
    // Each pod takes a while to start, so that the stages last long enough to be interrupted.
    let slow = json!({"spec": {"minReadySeconds": 8}});
    let scenario = json!({"apiVersion": "breakfix.dev/v1alpha1", "kind": "Scenario", "metadata": {"name": name},
        "spec": {"difficulty": "easy", "symptom": {"requestsFail": true},
            "app": {"builtin": "sample", "startTime": "1m", "quota": {"pods": 40},
                "patches": [{"kind": "Deployment", "name": "${api}", "patch": slow}]},
            "faults": [
                {"do": "restart", "kind": "Deployment", "name": "${api}"},
                {"do": "await", "until": {"healthy": true}},
                {"type": "patch", "target": {"kind": "Service", "name": "${api}"},
                    "patch": {"spec": {"ports": [{"port": 80, "targetPort": 8081}]}}}],
            "repair": [{"action_type": "patch", "resource_type": "service", "name": "${api}",
                "patch": {"spec": {"ports": [{"port": 80, "targetPort": 8080}]}}}]}});
    kubectl_with("apply", &scenario).ok();
    kubectl(&format!("wait scenario/{name} --for condition=Valid --timeout 60s")).ok();
    let stored = || {
        let all = get(&format!("episodes -n {SYSTEM_NAMESPACE}"));
        let its = items(&all["items"])
            .iter()
            .filter(|found| found["spec"]["scenario"] == name);
        its.filter(|found| found["status"]["phase"] != "Finished")
            .cloned()
            .collect::<Vec<Value>>()
    };
    let kill_in = |stage: &str| {
        let is_there = |all: &Vec<Value>| all.iter().any(|found| found["status"]["preparation"]["stage"] == stage);
        let id = eventually(120, stored, is_there)[0]["metadata"]["name"].clone();
        on_node(
            &format!("{}-control-plane", cluster_name()),
            "pkill -KILL -f ^/breakfix.serve",
        )
        .ok();
        kubectl(&format!(
            "delete pods -n {SYSTEM_NAMESPACE} -l app.kubernetes.io/component=server --force --grace-period 0"
        ))
        .ok();
        id
    };

    let (key, options) = (fastrand::u64(..).to_string(), json!({"scenario": name}));
    let (started, interrupted) = std::thread::scope(|scope| {
        let send = || cluster.forward.reset(&key, &options);
        // `connect` answers 502 when the server dies under a request.
        let reset = scope.spawn(move || eventually(300, send, |reply| reply.status != 502).ok());
        let interrupted = ["AwaitingApp", "Injecting"].map(kill_in);
        (reset.join().unwrap(), interrupted)
    });
    let episode = cluster.adopt(&started);
    kubectl(&format!("delete scenario {name}")).ok();
    assert_eq!(interrupted, [json!(episode.id), json!(episode.id)]);
    assert_eq!(stored()[0]["status"]["awaitsResetUntil"], Value::Null);
    assert_eq!(
        get(&format!("quota guard -n {}", episode.namespace))["spec"]["hard"]["pods"],
        "40"
    );
    assert_eq!(episode.act(episode.repair())["info"]["result"]["outcome"], "resolved");
}
