//! A request that can't be understood, or isn't allowed, gets a problem document and costs nothing.

use serde_json::json;

use crate::{scenario::SmallScenario, support::*};

#[test]
fn a_bad_reset_names_the_field_and_starts_nothing() {
    let cluster = Cluster::shared();
    let reset = |body: &str| cluster.forward.call("POST", "/v1/episodes", None, body);
    for (body, field, words) in [
        (
            json!({"scenario": "oom-kiled", "seed": 4242}),
            "scenario",
            "did you mean \"oom-killed\"",
        ),
        (
            json!({"scenaro": "oom-killed", "seed": 4242}),
            "scenaro",
            "did you mean \"scenario\"",
        ),
        (json!({"max_steps": "many", "seed": 4242}), "max_steps", "invalid type"),
        (
            json!({"time_limit": "soon", "seed": 4242}),
            "time_limit",
            "not a duration",
        ),
    ] {
        let reply = reset(&body.to_string());
        reply.is_problem(422, words);
        assert_eq!(reply.body["field"], field);
    }
    reset("{\"seed\": 4242").is_problem(400, "not JSON");
    reset(&"[".repeat(10_000)).is_problem(400, "not JSON");
    reset("[]").is_problem(400, "expected an object");
    assert!(
        items(&get(&format!("episodes -n {SYSTEM_NAMESPACE}"))["items"])
            .iter()
            .all(|found| found["spec"]["seed"] != 4242)
    );
    cluster
        .forward
        .call("GET", "/v1/episodes/nope", None, "")
        .is_problem(404, "no episode");
    cluster.forward.call("GET", "/v2", None, "").is_problem(404, "no route");
    cluster
        .forward
        .call("PUT", "/v1/episodes", None, "")
        .is_problem(405, "another method");
}

#[test]
fn a_bad_step_costs_nothing_and_none_follows_the_end() {
    let cluster = Cluster::shared();
    let scenario = SmallScenario::install(&cluster, &[]);
    let episode = cluster.reset(json!({"scenario": scenario.0}));
    for (action, field) in [
        (json!({"action_type": "reboot"}), "action.action_type"),
        (
            json!({"action_type": "scale", "deployment": "api", "replicas": "two"}),
            "action.replicas",
        ),
        (
            json!({"action_type": "scale", "deployment": "api", "replicas": 0, "namespace": "default"}),
            "action.namespace",
        ),
        (
            json!({"action_type": "delete", "resource_type": "namespace", "name": "default"}),
            "action.resource_type",
        ),
    ] {
        let reply = episode.try_step(&action);
        reply.is_problem(422, field);
        assert_eq!(reply.body["field"], field);
    }
    episode
        .call("POST", "/step", "")
        .is_problem(422, "action: this field is required");
    let huge = json!({"action": {"action_type": "delete_pod", "pod_name": "x".repeat(1 << 20)}}).to_string();
    for forward in [&cluster.forward, &PortForward::direct()] {
        forward
            .call("POST", &episode.path("/step"), Some(&episode.token), &huge)
            .is_problem(413, "1 MiB");
    }
    assert_eq!(episode.view()["steps"], json!([]));

    let ended = episode.call("DELETE", "", "").ok();
    assert_eq!(
        (&ended["phase"], &ended["result"]["outcome"]),
        (&json!("Finished"), &json!("unresolved"))
    );
    episode
        .try_step(&json!({"action_type": "submit"}))
        .is_problem(409, "has ended");
    goes(&format!("namespace {}", episode.namespace));
    assert_eq!(
        (episode.view(), episode.call("DELETE", "", "").ok()),
        (ended.clone(), ended)
    );
}

#[test]
fn only_an_episodes_own_token_or_an_operators_opens_it() {
    let cluster = Cluster::shared();
    let scenario = SmallScenario::install(&cluster, &[]);
    let (ours, theirs) = (
        cluster.reset(json!({"scenario": scenario.0})),
        cluster.reset(json!({"scenario": scenario.0})),
    );
    let (direct, for_agents) = (PortForward::direct(), PortForward::connect("--agent"));
    let wait = json!({"action": {"action_type": "wait", "seconds": 0}}).to_string();
    for (method, rest, body) in [
        ("GET", "", ""),
        ("GET", "/observation", ""),
        ("POST", "/step", &wait),
        ("DELETE", "", ""),
    ] {
        let path = ours.path(rest);
        direct
            .call(method, &path, None, body)
            .is_problem(401, "Authorization: Bearer");
        direct
            .call(method, &path, Some("made-up"), body)
            .is_problem(401, "does not accept");
        direct
            .call(method, &path, Some(&theirs.token), body)
            .is_problem(403, "is not episode");
        for_agents
            .call(method, &path, None, body)
            .is_problem(403, "is not episode");
    }
    for_agents
        .call("GET", &ours.path("/answer"), None, "")
        .is_problem(403, "may not get episodes");
    direct
        .call("POST", "/v1/episodes", Some(&ours.token), "{}")
        .is_problem(403, "may not create episodes");
    direct
        .call("GET", "/v1/scenarios", None, "")
        .is_problem(401, "Authorization: Bearer");
    assert_eq!(ours.view()["steps"], json!([]));

    assert_eq!(
        cluster.forward.call("POST", &ours.path("/step"), None, &wait).ok()["observation"]["step"],
        1
    );
    assert_eq!(direct.call("GET", "/health", None, "").ok()["status"], "healthy");
    let published: serde_json::Value = serde_json::from_str(include_str!("../../docs/openapi.json")).unwrap();
    assert_eq!(direct.call("GET", "/openapi.json", None, "").ok(), published);
    assert_eq!(
        find(
            &for_agents.call("GET", "/v1/scenarios", None, "").ok()["items"],
            "name",
            "crash-loop"
        )["difficulty"],
        "easy"
    );
}

#[test]
fn connect_lends_its_token_to_no_web_page() {
    let cluster = Cluster::shared();
    let ask = |header| cluster.forward.send("GET", "/v1/scenarios", &[header], "");
    ask(("host", "rebound.example")).is_problem(403, "Host");
    ask(("origin", "https://site.example")).is_problem(403, "other origins");
    ask(("origin", &format!("http://{}", cluster.forward.address))).ok();
}

#[test]
fn no_other_site_can_frame_the_dashboard_or_open_a_socket_through_connect() {
    let cluster = Cluster::shared();
    let policy = cluster.forward.call("GET", "/", None, "").headers["content-security-policy"].clone();
    assert!(policy.to_str().unwrap().contains("frame-ancestors 'none'"));
    for (header, words) in [
        (("origin", "https://site.example"), "other origins"),
        (("host", "rebound.example"), "Host"),
    ] {
        let headers = [("connection", "upgrade"), ("upgrade", "websocket"), header];
        cluster.forward.send("GET", "/ws", &headers, "").is_problem(403, words);
        cluster
            .forward
            .send("POST", "/mcp", &[header], "{}")
            .is_problem(403, words);
    }
}
