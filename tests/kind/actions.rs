//! Every action that stays inside the namespace.

use serde_json::json;

use crate::support::*;

#[test]
fn reads_show_the_cause_and_undo_follows_kubectl() {
    let cluster = Cluster::shared();
    let episode = cluster.reset(json!({"scenario": "crash-loop", "seed": 1, "max_steps": 300}));
    let name = episode.broken();
    let pod = &find(&episode.first["pods"], "status", "CrashLoopBackOff")["name"];
    for previous in [false, true] {
        let read =
            || episode.step(json!({"action_type": "logs", "pod_name": pod, "previous": previous}))["info"].clone();
        eventually(30, read, |info| {
            info["output"].as_str().is_some_and(|log| log.contains("is invalid"))
        });
    }
    assert_eq!(
        text(&episode.output(json!({"action_type": "logs", "pod_name": "store-0", "tail": 1})))
            .lines()
            .count(),
        1
    );
    // The core actions alone must be enough to find the cause.
    assert_has(
        &episode.output(json!({"action_type": "describe", "resource_type": "po", "name": pod})),
        "cannot start",
    );
    let described = episode.output(json!({"action_type": "describe", "resource_type": "Deployment", "name": name}));
    assert_has(&described, "2: differs from 1 in");
    assert_has(&described, r#"spec.containers.main.env.RELEASE.value: "1.4.2" -> "#);
    assert_has(&described, "ScalingReplicaSet");
    assert_has(
        &episode.output(json!({"action_type": "list", "resource_type": "svc"})),
        "CLUSTER-IP",
    );
    assert_eq!(
        episode.output(json!({"action_type": "list", "resource_type": "cronjobs"})),
        "no cronjobs"
    );

    // After a restart the previous revision is the broken one.
    episode.act(json!({"action_type": "rollout_restart", "deployment": name}));
    let undone = episode.act(json!({"action_type": "rollout_undo", "deployment": name}));
    assert_has(&undone["info"]["output"], "rolled back to revision 2");
    assert_eq!(undone["done"], false);
    episode.is_refused(
        json!({"action_type": "rollout_undo", "deployment": name, "revision": 9}),
        "there are: 1, 3, 4",
    );
    let last = episode.act(json!({"action_type": "rollout_undo", "deployment": name, "revision": 1}));
    assert_eq!(last["info"]["result"]["outcome"], "resolved", "{}", last["info"]);
}

#[test]
fn each_write_is_in_the_observation_that_answers_it() {
    let cluster = Cluster::shared();
    let episode = cluster.reset(json!({"scenario": "oom-killed", "settle": false, "max_steps": 300}));
    let after = |action| episode.act(action)["observation"].clone();

    let seen = after(json!({"action_type": "scale", "deployment": "api", "replicas": 1}));
    assert_eq!(
        (
            &find(&seen["deployments"], "name", "api")["desired_replicas"],
            &seen["step"]
        ),
        (&json!(1), &json!(1))
    );
    let seen = after(
        json!({"action_type": "patch", "resource_type": "cm", "name": "settings", "patch": {"data": {"a": "b"}}}),
    );
    assert_eq!(seen["configmaps"][0]["data"]["a"], "b");
    for max in [3, 4] {
        let seen = after(
            json!({"action_type": "set_hpa", "deployment": "store", "min_replicas": 1, "max_replicas": max,
            "cpu_target_percent": 60}),
        );
        let hpa = &seen["statefulsets"][0]["hpa"];
        assert_eq!(
            json!([
                hpa["max_replicas"],
                hpa["cpu_target_percent"],
                items(&seen["hpa"]).len()
            ]),
            json!([max, 60, 1])
        );
    }
    let manifest =
        "apiVersion: v1\r\nkind: ConfigMap\r\nmetadata: {name: a}\r\n---\r\nkind: ConfigMap\r\nmetadata: {name: b}\r\n";
    assert_eq!(
        items(&after(json!({"action_type": "apply", "manifest": manifest}))["configmaps"]).len(),
        3
    );
    assert_eq!(
        items(&after(json!({"action_type": "delete", "resource_type": "configmaps", "name": "a"}))["configmaps"]).len(),
        2
    );
    let pod = &find(&seen["pods"], "deployment", "frontend")["name"];
    let seen = after(json!({"action_type": "delete_pod", "pod_name": pod}));
    assert!(
        items(&seen["pods"])
            .iter()
            .all(|found| found["name"] != *pod || found["status"] == "Terminating")
    );

    episode.act(container_patch(
        "store",
        json!({"env": [{"name": "RELEASE", "value": "9"}]}),
    ));
    let history = || episode.output(json!({"action_type": "describe", "resource_type": "sts", "name": "store"}));
    eventually(30, history, |described| text(described).contains("2: differs from 1"));
    let seen = after(json!({"action_type": "rollout_undo", "deployment": "store"}));
    assert_eq!(
        find(&seen["statefulsets"][0]["env_vars"], "name", "RELEASE")["value"],
        "1.4.2"
    );

    episode.act(
        json!({"action_type": "patch", "resource_type": "deploy", "name": "api", "patch": {"spec": {"paused": true}}}),
    );
    episode.is_refused(
        json!({"action_type": "rollout_restart", "deployment": "api"}),
        "is paused",
    );
    episode.act(
        json!({"action_type": "wait", "seconds": 0.1, "diagnosis": {"object": "Deployment/api", "cause": "memory"}}),
    );
    let view = episode.view();
    assert_eq!(view["steps"][0]["action"], "scale api 1");
    assert_eq!(items(&view["steps"]).last().unwrap()["diagnosis"]["cause"], "memory");
}

#[test]
fn a_refused_action_costs_a_step_says_why_and_changes_nothing() {
    let cluster = Cluster::shared();
    let episode = cluster.reset(json!({"scenario": "oom-killed", "settle": false}));
    let generations = || {
        kubectl(&format!(
            "get deploy,sts,cm -n {} -o custom-columns=:.metadata.name,:.metadata.generation",
            episode.namespace
        ))
        .ok()
    };
    let before = generations();
    let half_good = json!({"kind": "List", "items": [{"kind": "ConfigMap", "metadata": {"name": "good"}},
        {"kind": "ConfigMap", "metadata": {"name": "bad"}, "misspelt": 1}]});
    let refusals = [
        (
            json!({"action_type": "scale", "deployment": "apii", "replicas": 1}),
            "there are: api, frontend, store",
        ),
        (json!({"action_type": "delete_pod", "pod_name": ""}), "store-0"),
        (
            json!({"action_type": "describe", "resource_type": "svc", "name": "../../default/services/kubernetes"}),
            "no service",
        ),
        (
            json!({"action_type": "logs", "pod_name": "store-0", "container": "app"}),
            "there are: main",
        ),
        (json!({"action_type": "drain_node", "node_name": "node-9"}), "-worker2"),
        (
            json!({"action_type": "rollout_undo", "deployment": "store"}),
            "no earlier revision",
        ),
        (container_patch("api", json!({"resourcez": {}})), "unknown field"),
        (
            container_patch("api", json!({"resources": {"limits": {"memory": "lots"}}})),
            "limits.memory is not a quantity",
        ),
        (json!({"action_type": "apply", "manifest": half_good}), "misspelt"),
    ];
    for (action, words) in &refusals {
        episode.is_refused(action.clone(), words);
    }
    assert_eq!(episode.observe()["step"], refusals.len());
    assert_eq!(generations(), before);
}
