//! Episodes with `reuse`. Each test has the cluster alone, since any reset may take a spare app.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::*;

const NOTE: &str = "note-for-the-next";

fn start<'a>(cluster: &'a Cluster, scenario: &str) -> Episode<'a> {
    cluster.reset(json!({"scenario": scenario, "seed": 1, "reuse": true, "settle": false, "max_steps": 200}))
}

fn status(episode: &Episode) -> Value {
    get(&format!("episode {} -n {SYSTEM_NAMESPACE}", episode.id))["status"].clone()
}

/// The names of the frontend, the api and the store.
fn tiers(episode: &Episode) -> [String; 3] {
    let variables = &status(episode)["rules"]["variables"];
    ["frontend", "api", "store"].map(|tier| text(&variables[tier]).to_owned())
}

/// Their UIDs, by name.
fn pods_of(episode: &Episode, workload: &str) -> BTreeMap<String, String> {
    let listed = get(&format!(
        "pods -n {} -l app.k8s.io/component={workload}",
        episode.namespace
    ));
    let named = |pod: &Value| {
        ["name", "uid"]
            .map(|field| text(&pod["metadata"][field]).to_owned())
            .into()
    };
    items(&listed["items"]).iter().map(named).collect()
}

fn request(episode: &Episode, pod: &str, method: &str, path: &str, body: &str) -> Reply {
    PortForward::forward(&episode.namespace, &format!("pod/{pod}"), 8080).call(method, path, None, body)
}

fn end(episode: &Episode) {
    episode.call("DELETE", "", "").ok();
}

fn annotate(kind: &str, name: &str) -> Value {
    json!({"action_type": "patch", "resource_type": kind, "name": name, "patch": {"metadata": {"annotations": {NOTE: "1"}}}})
}

/// All that the agent can read.
fn everything(episode: &Episode) -> String {
    let objects = episode.call("GET", "/objects", "").ok();
    let mut actions = Vec::new();
    for kind in [
        "pods",
        "deploy",
        "rs",
        "sts",
        "svc",
        "cm",
        "secrets",
        "sa",
        "pvc",
        "hpa",
        "ep",
        "endpointslices",
    ] {
        actions.push(json!({"action_type": "list", "resource_type": kind}));
        for found in items(&get(&format!("{kind} -n {}", episode.namespace))["items"]) {
            let name = &found["metadata"]["name"];
            actions.push(json!({"action_type": "describe", "resource_type": kind, "name": name}));
            actions.extend((kind == "pods").then(|| json!({"action_type": "logs", "pod_name": name, "tail": 2000})));
        }
    }
    actions.push(json!({"action_type": "list", "resource_type": "events"}));
    let outputs = actions.into_iter().map(|action| episode.output(action));
    json!([objects, episode.observe(), Value::from_iter(outputs)]).to_string()
}

/// To the second.
fn times(text: &str) -> impl Iterator<Item = &str> {
    let candidates = text
        .match_indices("20")
        .filter_map(|(start, _)| text.get(start..start + 19));
    candidates.filter(|time| time.as_bytes()[10] == b'T' && time.matches(['-', ':']).count() == 4)
}

#[test]
fn the_next_agent_gets_the_untouched_pods_and_no_trace_of_the_last() {
    let cluster = Cluster::alone();
    let first = start(&cluster, "nothing-wrong");
    let [frontend, api, store] = &tiers(&first);
    let [frontends, apis, stores] = [frontend, api, store].map(|tier| pods_of(&first, tier));
    let (a_frontend, a_store) = (frontends.keys().next().unwrap(), &format!("{store}-0"));
    // Into a frontend's cache, the store's volume and a log.
    let record = &format!("/records/{NOTE}");
    assert_eq!(request(&first, a_frontend, "PUT", record, "1").status, 204);
    assert_eq!(request(&first, a_store, "PUT", record, "1").status, 401);
    let settings = text(&status(&first)["rules"]["variables"]["settings"]).to_owned();
    for (kind, name) in [
        ("pod", &**apis.keys().next().unwrap()),
        ("service", frontend),
        ("configmap", &settings),
        ("configmap", "kube-root-ca.crt"),
        ("serviceaccount", "default"),
    ] {
        first.act(annotate(kind, name));
    }
    first.act(
        json!({"action_type": "set_hpa", "deployment": frontend, "min_replicas": 2, "max_replicas": 2,
        "cpu_target_percent": 90}),
    );
    assert!(everything(&first).matches(NOTE).count() >= 6);
    let mut stuck = annotate("configmap", &settings);
    stuck["patch"] = json!({"metadata": {"finalizers": ["kubernetes.io/pvc-protection"]}});
    first.is_refused(stuck, "may not add finalizers");
    first.kubectl("get pods").fails_with("forbidden");
    end(&first);

    let second = start(&cluster, "nothing-wrong");
    assert_eq!(second.namespace, first.namespace);
    assert_eq!(
        [frontend, store].map(|tier| pods_of(&second, tier)),
        [frontends.clone(), stores]
    );
    assert!(
        pods_of(&second, api)
            .values()
            .all(|uid| !apis.values().any(|old| old == uid))
    );
    assert_eq!(request(&second, a_frontend, "GET", record, "").status, 404);
    assert_eq!(second.first["hpa"], json!([]));
    let tail = kubectl(&format!("logs {a_store} -n {} --tail 80", second.namespace)).ok();
    assert_eq!(
        tail.matches("starting").count(),
        1,
        "a crash would put this into the pod's status: {tail}"
    );
    let seen = everything(&second);
    let ready_at = &text(&status(&second)["reuse"]["readyAt"])[..19].to_owned();
    assert!(
        !seen.contains(NOTE) && !seen.contains("resourceVersion") && !seen.contains("AGE "),
        "{seen}"
    );
    assert!(times(&seen).count() > 50);
    let older = Vec::from_iter(times(&seen).filter(|time| *time < ready_at.as_str()));
    assert!(older.is_empty(), "{older:?} in {seen}");

    first.call("GET", "/observation", "").is_problem(409, "has ended");
    cluster
        .forward
        .call("GET", &second.path("/observation"), Some(&first.token), "")
        .is_problem(403, "token");
    first.kubectl("get pods").fails_with("forbidden");
    assert_eq!(second.submit()["outcome"], "resolved");

    let namespace = format!("namespace {}", second.namespace);
    drop(first);
    assert_eq!(get(&namespace)["status"]["phase"], "Active");
    drop(second);
    goes(&namespace);
}

#[test]
fn a_store_that_was_touched_is_replaced_with_its_volume() {
    let cluster = Cluster::alone();
    let first = start(&cluster, "crash-loop");
    let [.., store] = &tiers(&first);
    let claim = |episode: &Episode| get(&format!("pvc data-{store}-0 -n {}", episode.namespace))["metadata"].clone();
    let before = claim(&first);
    first.act(annotate("pvc", text(&before["name"])));
    end(&first);
    let second = start(&cluster, "oom-killed");
    assert_eq!(second.namespace, first.namespace);
    assert_ne!(claim(&second)["uid"], before["uid"]);
    second.act(second.repair());
    assert_eq!(second.submit()["outcome"], "resolved");
}

#[test]
fn an_app_is_thrown_away_after_a_program_a_new_object_a_slow_pod_or_a_deleted_service() {
    let cluster = Cluster::alone();
    for doubt in ["exec", "apply", "patch", "delete"] {
        let episode = start(&cluster, "nothing-wrong");
        let [frontend, _, store] = tiers(&episode);
        episode.act(match doubt {
            "exec" => json!({"action_type": doubt, "pod_name": format!("{store}-0"), "command": ["/breakfix", "--version"]}),
            "apply" => json!({"action_type": doubt, "manifest": {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}}),
            "patch" => pod_patch(&frontend, json!({"terminationGracePeriodSeconds": 11})),
            _ => json!({"action_type": doubt, "resource_type": "service", "name": frontend}),
        });
        end(&episode);
        let gone = || !exists(&format!("namespace {}", episode.namespace));
        eventually(60, gone, |is_gone| *is_gone);
    }
}

#[test]
fn eval_plays_one_app_again_and_again_and_a_node_episode_clears_it_away() {
    let _cluster = Cluster::alone();
    let line = "eval --reuse --fail-under 1 -o json --scenario";
    let played = breakfix(&format!("{line} service-selector --scenario missing-image --repeat 2")).json();
    let namespace = |episode: &Value| {
        let stored = get(&format!("episode {} -n {SYSTEM_NAMESPACE}", text(&episode["id"])));
        text(&stored["status"]["namespace"]).to_owned()
    };
    let namespaces = Vec::from_iter(items(&played["episodes"]).iter().map(namespace));
    assert_eq!(namespaces, [&*namespaces[0]; 4]);
    breakfix(&format!("{line} cordoned-node")).ok();
    let is_active = || {
        kubectl(&format!("get namespace {}", namespaces[0]))
            .stdout
            .contains("Active")
    };
    assert!(!is_active());
}
