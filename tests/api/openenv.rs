//! The OpenEnv routes over plain HTTP.

use serde_json::{Value, json};

use crate::{
    scenario::SmallScenario,
    support::{clients::stored_result, *},
};

#[test]
fn the_http_routes_keep_each_callers_episode_between_calls() {
    let (cluster, forward) = (Cluster::alone(), PortForward::connect("--agent"));
    let scenario = SmallScenario::install(&cluster, &[]);
    let name = format!("run-{}", fastrand::u32(..));
    let post = |path, body: Value| forward.call("POST", path, None, &body.to_string());
    let reset = || post("/reset", json!({"task": scenario.0, "episode_id": name})).ok()["metadata"].clone();
    let state = |forward: &PortForward| forward.call("GET", &format!("/state?episode_id={name}"), None, "");
    let list = json!({"action_type": "list", "resource_type": "pods", "metadata": {}});
    post("/step", json!({"action": list, "episode_id": name})).is_problem(409, "reset first");

    let first = reset();
    post("/step", json!({"action": list})).is_problem(409, "episode_id");
    assert_eq!(
        post("/step", json!({"action": list, "episode_id": name, "timeout_s": 30})).ok()["observation"]["step"],
        1
    );
    assert_has(
        &post("/step", json!({"action": list, "episode_id": name})).ok()["metadata"]["output"],
        "web-",
    );
    post("/step", json!({"action": {"action_type": "scale"}, "episode_id": name})).is_problem(422, "action.deployment");
    // Another connection, and so another token of the same account.
    assert_eq!(
        state(&PortForward::connect("--agent")).ok(),
        json!({"episode_id": name, "step_count": 2, "result": null})
    );
    state(&cluster.forward).is_problem(409, "reset first");
    let joined = forward.call("POST", "/reset", Some(text(&first["token"])), "").ok();
    assert_eq!(
        (&joined["metadata"]["id"], &joined["observation"]["step"]),
        (&first["id"], &json!(2))
    );

    let second = reset();
    assert_eq!(stored_result(&first["id"])["outcome"], "unresolved");
    assert_eq!(state(&forward).ok()["step_count"], 0);
    forward
        .call(
            "DELETE",
            &format!("/v1/episodes/{}", text(&second["id"])),
            Some(text(&second["token"])),
            "",
        )
        .ok();
}

#[test]
fn without_a_token_only_schemas_and_static_files_answer() {
    let (_cluster, direct) = (Cluster::shared(), PortForward::direct());
    for route in [
        "GET /ws",
        "POST /reset",
        "POST /step",
        "GET /state",
        "POST /mcp",
        "GET /v1/overview",
    ] {
        let (method, path) = route.split_once(' ').unwrap();
        direct
            .call(method, path, None, "")
            .is_problem(401, "Authorization: Bearer");
    }
    for path in ["/schema", "/metadata", "/", "/static/app.js"] {
        direct.call("GET", path, None, "").ok();
    }
}
