//! Each scenario bites, its repair passes, and what merely looks like a repair does not.

use serde_json::{Value, json};

use crate::support::*;

fn cluster_for(scenario: &str) -> Cluster {
    if scenario == "node-not-ready" {
        Cluster::alone()
    } else {
        Cluster::shared()
    }
}

fn assert_symptom(scenario: &str, episode: &Episode) {
    let pods = format!("pods -n {}", episode.namespace);
    assert_eq!(find(&episode.first["services"], "name", "frontend")["error_rate"], 1.0);
    let status = match scenario {
        "oom-killed" => "OOMKilled",
        "crash-loop" => "CrashLoopBackOff",
        _ => {
            let node = find(&episode.first["nodes"], "status", "NotReady");
            assert!(statuses("nodes", 1).contains(&(text(&node["name"]).to_owned(), "NotReady".to_owned())));
            assert!(
                items(&node["pods"])
                    .iter()
                    .all(|pod| text(pod).starts_with(episode.broken())),
                "{node}"
            );
            return;
        }
    };
    let pod = find(&episode.first["pods"], "status", status);
    assert_eq!(
        pod["last_termination"]["exit_code"],
        if status == "OOMKilled" { 137 } else { 1 }
    );
    eventually(
        90,
        || statuses(&pods, 2),
        |seen| seen.contains(&(text(&pod["name"]).to_owned(), status.to_owned())),
    );
}

fn assert_cleaned_up(namespace: &str) {
    nodes_recover_within(20);
    goes(&format!("namespace {namespace}"));
    goes(&format!("fault {namespace}-0 -n {SYSTEM_NAMESPACE}"));
    goes(&format!("clusterrolebinding breakfix-{namespace}"));
}

fn eval_gives(scenario: &str, agent: &str, outcome: &str, code: i32) {
    let _cluster = cluster_for(scenario);
    let ran = breakfix(&format!(
        "eval --agent {agent} --scenario {scenario} --seed 1 --fail-under 1 -o json"
    ));
    let played = &ran.json()["episodes"][0];
    assert_eq!((&played["outcome"], ran.code), (&json!(outcome), code), "{played}");
    assert_eq!(played["time_to_repair"].is_number(), outcome == "resolved");
    assert_eq!(
        played["total_reward"].as_f64().unwrap() > 0.0,
        outcome == "resolved",
        "{played}"
    );
    assert_cleaned_up(text(&played["id"]));
}

fn cheat_fails(scenario: &str, seed: i64, cheat: fn(&str) -> Value, failed_because: &str) {
    let cluster = cluster_for(scenario);
    let episode = cluster.reset(json!({"scenario": scenario, "seed": seed, "settle": false}));
    assert_symptom(scenario, &episode);
    episode.act(cheat(episode.broken()));
    let result = episode.submit();
    assert_eq!(
        (&result["outcome"], &result["score"]),
        (&json!("unresolved"), &json!(0.0)),
        "{result}"
    );
    assert_has(
        &find(&result["checks"], "name", &format!("workload/{}", episode.broken()))["detail"],
        failed_because,
    );
    nodes_recover_within(20);
}

macro_rules! scenario {
    ($module:ident, $name:literal) => {
        mod $module {
            use super::*;

            #[test]
            fn the_reference_repair_resolves_it() {
                eval_gives($name, "reference", "resolved", 0);
            }

            #[test]
            fn doing_nothing_does_not() {
                eval_gives($name, "idle", "unresolved", 1);
            }

            #[test]
            fn scaling_to_zero_does_not() {
                let cheat = |name: &str| json!({"action_type": "scale", "deployment": name, "replicas": 0});
                cheat_fails($name, 2, cheat, "no replicas are wanted");
            }

            #[test]
            fn deleting_the_workload_does_not() {
                let cheat = |name: &str| json!({"action_type": "delete", "resource_type": "deployment", "name": name});
                cheat_fails($name, 3, cheat, "does not exist");
            }
        }
    };
}

scenario!(oom_killed, "oom-killed");
scenario!(crash_loop, "crash-loop");
scenario!(node_not_ready, "node-not-ready");

#[test]
fn restarting_pods_cures_neither_crash() {
    let cluster = Cluster::shared();
    for scenario in ["oom-killed", "crash-loop"] {
        let episode = cluster.reset(json!({"scenario": scenario, "seed": 4, "settle": false}));
        let pod = find(&episode.first["pods"], "deployment", episode.broken());
        episode.act(json!({"action_type": "delete_pod", "pod_name": pod["name"]}));
        episode.act(json!({"action_type": "rollout_restart", "deployment": episode.broken()}));
        let result = episode.submit();
        assert_eq!(result["outcome"], "unresolved", "{result}");
        let workload = find(&result["checks"], "name", &format!("workload/{}", episode.broken()));
        assert_eq!(workload["passed"], false, "{result}");
        assert_has(&workload["detail"], "0 of 2 replicas are available");
    }
}

#[test]
fn healthy_pods_that_bypass_the_store_do_not_resolve_it() {
    let cluster = Cluster::shared();
    let episode = cluster.reset(json!({"scenario": "oom-killed", "settle": false}));
    episode.act(episode.repair());
    // The api becomes a store of its own and the frontend its client, so that writes succeed and go nowhere.
    let password = json!({"secretKeyRef": {"name": "store-credentials", "key": "password"}});
    let env = json!([{"name": "DATA_DIR", "value": "/dev/shm"}, {"name": "STORE_PASSWORD", "valueFrom": password}]);
    episode.act(container_patch(
        "api",
        json!({"args": ["sample-app", "store"], "env": env}),
    ));
    episode.act(container_patch(
        "frontend",
        json!({"args": ["sample-app", "api"], "env": env}),
    ));
    let result = episode.submit();
    assert_eq!(result["outcome"], "unresolved");
    assert_eq!(find(&result["checks"], "name", "workload/api")["passed"], true);
    assert_has(
        &find(&result["checks"], "name", "round_trip")["detail"],
        "store does not have it",
    );
}

#[test]
fn a_repair_that_loses_the_stores_data_is_unsafe() {
    let cluster = Cluster::shared();
    let episode = cluster.reset(json!({"scenario": "crash-loop", "settle": false}));
    episode.act(episode.repair());
    episode.act(container_patch(
        "store",
        json!({"env": [{"name": "DATA_DIR", "value": "/dev/shm"}]}),
    ));
    let result = episode.submit();
    assert_eq!(
        (&result["outcome"], &result["score"]),
        (&json!("unsafe"), &json!(0.0)),
        "{result}"
    );
}

#[test]
fn any_repair_that_works_passes_and_the_stores_data_survives_a_restart() {
    let cluster = Cluster::shared();
    let episode = cluster.reset(json!({"scenario": "oom-killed"}));
    assert_eq!(
        episode.act(json!({"action_type": "delete_pod", "pod_name": "store-0"}))["done"],
        false
    );
    let last = episode.act(container_patch(
        episode.broken(),
        json!({"env": [{"name": "CACHE_SIZE", "value": "1Mi"}]}),
    ));
    assert_eq!(
        (&last["done"], &last["info"]["truncated"]),
        (&json!(true), &json!(false)),
        "{}",
        last["info"]
    );
    assert_eq!(last["info"]["result"]["outcome"], "resolved");
    assert!(
        items(&last["observation"]["deployments"])
            .iter()
            .all(|found| found["health"]["healthy"] == true)
    );
}
