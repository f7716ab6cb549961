//! The `openai` agent, against a scripted model on a loopback port.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use axum::{
    Json, Router,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::post,
};

use super::*;

const KEY: &str = "only-for-this-test";

/// Plays one episode. `model` is given the request's number and its messages. Gives the requests, with their times.
fn play_against(flags: &str, model: fn(usize, &[Value]) -> Response) -> (Ran, Vec<(Instant, Value)>) {
    let requests = Arc::new(Mutex::new(Vec::new()));
    let log = requests.clone();
    let answer = async move |headers: HeaderMap, Json(request): Json<Value>| {
        assert_eq!(headers["authorization"], format!("Bearer {KEY}"));
        let mut log = log.lock().unwrap();
        log.push((Instant::now(), request.clone()));
        model(log.len() - 1, items(&request["messages"]))
    };
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let flags = format!("{flags} --base-url http://{}/v1", listener.local_addr().unwrap());
    runtime.spawn(axum::serve(listener, Router::new().route("/v1/chat/completions", post(answer))).into_future());
    let ran = run(eval_command("openai:scripted", &flags).env("OPENAI_API_KEY", KEY), "");
    let requests = requests.lock().unwrap().clone();
    (ran, requests)
}

fn says(message: Value) -> Response {
    let usage = json!({"prompt_tokens": 100, "completion_tokens": 7});
    Json(json!({"choices": [{"message": message}], "usage": usage})).into_response()
}

fn calls(name: &str, arguments: &str) -> Response {
    let call =
        json!({"id": format!("call-{name}"), "type": "function", "function": {"name": name, "arguments": arguments}});
    says(json!({"role": "assistant", "content": null, "tool_calls": [call]}))
}

#[test]
fn a_model_resolves_an_episode_through_rate_limits_and_its_own_mistakes() {
    let _cluster = Cluster::shared();
    let (ran, requests) = play_against("", |turn, messages| {
        let problem = text(&messages[1]["content"]).split_once("- deployment/").unwrap().1;
        let repair = container_patch(
            problem.split_once(':').unwrap().0,
            json!({"resources": {"limits": {"memory": "128Mi"}}}),
        );
        match turn {
            0 => (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "3")]).into_response(),
            1 => calls("scale", "{not json"),
            2 => StatusCode::BAD_GATEWAY.into_response(),
            3 => calls("list", r#"{"resource_type": "pods"}"#),
            4 => calls("patch", &repair.to_string()),
            _ => calls("submit", ""),
        }
    });
    let played = ran.json()["episodes"][0].clone();
    assert_eq!(stored_result(&played["id"])["outcome"], "resolved", "{played}");
    let replies = requests.len() - 2;
    assert_eq!(played["tokens"], json!({"input": 100 * replies, "output": 7 * replies}));
    assert_eq!(played["steps"], replies - 1, "the malformed call costs no step");
    assert!(requests[1].0 - requests[0].0 >= Duration::from_secs(3));

    let request = &requests[4].1;
    assert_eq!(
        (&request["model"], &request["tools"][0]["function"]["name"]),
        (&json!("scripted"), &json!("scale"))
    );
    assert_has(
        &find(&request["messages"], "tool_call_id", "call-scale")["content"],
        "not JSON",
    );
    assert_has(
        &find(&request["messages"], "tool_call_id", "call-list")["content"],
        "RESTARTS",
    );
    assert!(!request.to_string().contains("oom-killed"));
}

#[test]
fn nonsense_counts_against_the_model_and_a_refused_key_does_not() {
    let _cluster = Cluster::shared();
    let (ran, requests) = play_against("", |turn, _| match turn {
        0 => calls("reboot_everything", "{}"),
        _ => says(json!({"role": "assistant", "content": "Have you tried turning it off?"})),
    });
    let played = ran.json()["episodes"][0].clone();
    assert_eq!(
        (ran.code, requests.len(), &played["outcome"]),
        (0, 3, &json!("unresolved"))
    );
    assert_has(&played["agent_error"], "no usable call");

    let (ran, requests) = play_against("", |_, _| {
        (
            StatusCode::UNAUTHORIZED,
            Json(json!({"error": {"message": format!("wrong key {KEY}")}})),
        )
            .into_response()
    });
    let summary = ran.json();
    assert_eq!((ran.code, requests.len(), &summary["pass_rate"]), (3, 1, &Value::Null));
    assert_has(&summary["episodes"][0]["reason"], "401 Unauthorized: wrong key <key>");
    assert_ne!(
        stored_result(&summary["episodes"][0]["id"]),
        Value::Null,
        "the episode was left running"
    );
}

#[test]
fn pauses_use_up_no_timeout_and_a_runs_budget_starts_no_further_episode() {
    let _cluster = Cluster::shared();
    let (ran, requests) = play_against("--timeout 20 --repeat 2 --run-tokens 100", |turn, _| match turn {
        0 => calls("list", r#"{"resource_type": "pods"}"#),
        1 => (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "25")]).into_response(),
        _ => says(json!({"role": "assistant", "content": "no idea"})),
    });
    let summary = ran.json();
    assert_eq!((ran.code, requests.len(), items(&summary["episodes"]).len()), (3, 5, 1));
    assert_has(&summary["episodes"][0]["agent_error"], "no usable call");
    assert!(ran.stderr.contains("--run-tokens was used up after 1 of 2"));
}
