//! Episodes that are prepared ahead of their reset.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn a_prepared_episode_goes_to_its_own_reset_alone_and_its_clock_starts_then() {
    let cluster = Cluster::shared();
    let options = json!({"scenario": "oom-killed", "seed": fastrand::i64(1 << 20..1 << 30), "time_limit": 600});
    let prepare = |options: &Value| {
        cluster
            .forward
            .call("POST", "/v1/prepared-episodes", None, &options.to_string())
    };
    let prepared = eventually(
        180,
        || prepare(&options).body,
        |prepared| prepared["phase"] == "Prepared",
    );
    let status = || get(&format!("episode {} -n {SYSTEM_NAMESPACE}", text(&prepared["id"])))["status"].clone();
    assert_eq!(status()["startedAt"], Value::Null);
    prepare(&json!({"scenario": "node-not-ready"})).is_problem(409, "cannot be prepared");

    let theirs = PortForward::connect("--agent")
        .reset(&fastrand::u64(..).to_string(), &options)
        .ok();
    assert_ne!(theirs["id"], prepared["id"]);
    cluster
        .forward
        .call("DELETE", &format!("/v1/episodes/{}", text(&theirs["id"])), None, "")
        .ok();

    let episode = cluster.reset(options);
    assert_eq!(episode.id, prepared["id"]);
    assert!(text(&status()["startedAt"]) > text(&theirs["observation"]["deployments"][0]["last_updated"]));
    assert_eq!(episode.act(episode.repair())["info"]["error"], Value::Null);
    if episode.view()["phase"] == "Running" {
        episode.submit();
    }
    assert_eq!(episode.view()["result"]["outcome"], "resolved");

    let forged = json!({"apiVersion": "breakfix.dev/v1alpha1", "kind": "Episode", "metadata": {"name": "forged", "namespace": SYSTEM_NAMESPACE},
        "spec": {"scenario": "oom-killed", "seed": 1, "preparedFor": "someone-else"}});
    kubectl_with("create --dry-run=server", &forged).fails_with("only for its own author");
}

#[test]
fn eval_prepares_each_next_episode() {
    let _cluster = Cluster::shared();
    let played = breakfix("eval --scenario missing-image --repeat 2 --prepare --fail-under 1 -o json").json();
    assert_eq!(played["resolved"], 2, "{played}");
    let spec = |index: usize| {
        get(&format!(
            "episode {} -n {SYSTEM_NAMESPACE}",
            text(&played["episodes"][index]["id"])
        ))["spec"]
            .clone()
    };
    assert_eq!(
        [0, 1].map(|index| spec(index)["preparedFor"].is_string()),
        [false, true]
    );
}
