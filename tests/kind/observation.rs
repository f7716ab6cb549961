//! The observation is whole, measured, and gives nothing away.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::*;

fn names(list: &Value) -> Vec<&str> {
    items(list).iter().map(|item| text(&item["name"])).collect()
}

#[test]
fn it_agrees_with_kubectl_and_holds_measurements() {
    let cluster = Cluster::shared();
    let episode = cluster.reset(json!({"scenario": "oom-killed", "seed": 1}));
    let namespace = &episode.namespace;
    let working = if episode.broken() == "api" { "frontend" } else { "api" };
    // The app's cache alone is 40 MiB.
    let measured = |seen: &Value| {
        find(&seen["pods"], "deployment", working)["mem_usage"]
            .as_u64()
            .unwrap()
            >= 40
            && items(&seen["pods"]).len() == 5
            && find(&seen["services"], "name", episode.broken())["error_rate"] == 1.0
            && find(&seen["services"], "name", "store")["error_rate"] == 0.0
            && items(&seen["nodes"])
                .iter()
                .all(|node| node["cpu_usage"].as_f64().unwrap() > 0.0)
    };
    let seen = eventually(90, || episode.observe(), measured);

    for kind in ["nodes", "pods", "deployments", "statefulsets", "services"] {
        let listed: Vec<String> = statuses(&format!("{kind} -n {namespace}"), 0)
            .into_iter()
            .map(|row| row.0)
            .collect();
        assert_eq!(names(&seen[kind]), listed);
        assert!(
            items(&seen[kind])
                .iter()
                .all(|object| text(&object["last_updated"]).starts_with("20"))
        );
    }
    let reasons = || {
        let pods = episode.observe()["pods"].clone();
        let ours: Vec<_> = items(&pods)
            .iter()
            .map(|pod| (text(&pod["name"]).to_owned(), text(&pod["reason"]).to_owned()))
            .collect();
        (ours, statuses(&format!("pods -n {namespace}"), 2))
    };
    eventually(30, reasons, |(ours, kubectls)| ours == kubectls);

    let pod = find(&seen["pods"], "deployment", working);
    let fields = [
        "ready",
        "restarts",
        "cpu_request",
        "cpu_limit",
        "mem_request",
        "mem_limit",
        "last_termination",
    ];
    assert_eq!(
        json!(fields.map(|field| &pod[field])),
        json!([true, 0, 20, 1000, 48, 128, null])
    );
    assert_eq!(pod["env_vars"]["LOG_LEVEL"], "<configmap settings key log-level>");
    assert!(items(&find(&seen["nodes"], "name", text(&pod["node"]))["pods"]).contains(&pod["name"]));
    assert_eq!(
        items(&seen["nodes"])
            .iter()
            .map(|node| items(&node["pods"]).len())
            .sum::<usize>(),
        5
    );

    let (store, broken) = (
        find(&seen["services"], "name", "store"),
        find(&seen["services"], "name", episode.broken()),
    );
    assert_eq!(store["ready_endpoints"], 1);
    assert!(store["latency_p95"].as_f64().unwrap() > 0.0 && store["requests_sampled"].as_u64().unwrap() > 0);
    assert_eq!(
        (&broken["error_rate"], &broken["ready_endpoints"]),
        (&json!(1.0), &json!(0))
    );
    assert_eq!(
        find(&seen["configmaps"], "name", "settings")["data"]["log-level"],
        "info"
    );
    assert_has(&find(&seen["events"], "reason", "Scheduled")["involved_object"], "Pod/");
    assert_eq!(
        (&seen["step"], &seen["hpa"], names(&seen["scalers"])),
        (&json!(0), &json!([]), vec!["api", "store"])
    );
}

#[test]
fn nothing_readable_with_the_token_tells_the_scenario_or_a_secret() {
    let cluster = Cluster::shared();
    let episode = cluster.reset(json!({"scenario": "crash-loop", "seed": 987_654_321, "settle": false}));
    let secret = json!({"resource_type": "secret", "name": "store-credentials"});
    let with = |mut action: Value, more: Value| {
        action
            .as_object_mut()
            .unwrap()
            .extend(more.as_object().unwrap().clone());
        episode.step(action)
    };
    let through_the_api = json!([
        episode.first,
        with(secret.clone(), json!({"action_type": "describe"})),
        with(
            secret.clone(),
            json!({"action_type": "patch", "patch": {"misspelt": 1}})
        ),
        with(
            secret,
            json!({"action_type": "patch", "patch": {"data": {"password": 1}}})
        ),
        episode.step(json!({"action_type": "list", "resource_type": "secrets"})),
        episode.view(),
    ])
    .to_string();
    let password = kubectl(&format!(
        "get secret store-credentials -n {} -o jsonpath={{.data.password}}",
        episode.namespace
    ));
    let length = BASE64_STANDARD.decode(password.ok().trim()).unwrap().len();
    assert!(
        through_the_api.contains(&format!("<{length} bytes>")),
        "{through_the_api}"
    );
    for value in ["sample-only", "c2FtcGxlLW9ubHk"] {
        assert!(!through_the_api.contains(value), "{through_the_api}");
    }

    let everything = episode
        .kubectl("get all,configmaps,events,nodes --show-managed-fields -o json")
        .ok();
    for mark in ["crash-loop", "987654321", "\"Fault\"", "breakfix.dev/fault"] {
        assert!(!everything.contains(mark) && !through_the_api.contains(mark), "{mark}");
    }
    let managers = |name: &str| {
        let found = episode
            .kubectl(&format!("get deployment {name} --show-managed-fields -o json"))
            .json();
        json!(
            items(&found["metadata"]["managedFields"])
                .iter()
                .map(|write| [&write["manager"], &write["operation"]])
                .collect::<Vec<_>>()
        )
    };
    assert_eq!(managers("api"), managers("frontend"));
    for hidden in [
        "scenarios",
        "episodes -n breakfix-system",
        "faults -A",
        "pods -n breakfix-helpers",
    ] {
        episode.kubectl(&format!("get {hidden}")).fails_with("Forbidden");
    }
    episode
        .call("GET", "/answer", "")
        .is_problem(403, "may not get episodes");
}

#[test]
fn the_same_seed_gives_the_same_episode_and_status_set_folds_statuses() {
    let cluster = Cluster::shared();
    let plain = cluster.reset(json!({"scenario": "oom-killed", "seed": 7}));
    let folded = cluster.reset(json!({"scenario": "oom-killed", "seed": 7, "status_set": "phases"}));
    assert_ne!(plain.namespace, folded.namespace);
    let specs = |episode: &Episode| {
        json!(
            items(&episode.first["deployments"])
                .iter()
                .map(|found| [&found["resources"], &found["env_vars"]])
                .collect::<Vec<_>>()
        )
    };
    assert_eq!(specs(&plain), specs(&folded));
    assert!(
        items(&folded.first["pods"])
            .iter()
            .all(|pod| pod["status"] != "OOMKilled")
    );
    let was_killed =
        |pod: &Value| pod["status"] == "CrashLoopBackOff" && pod["last_termination"]["reason"] == "OOMKilled";
    assert!(items(&folded.first["pods"]).iter().any(was_killed));
}
