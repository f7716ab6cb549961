//! The hosted APIs on a loopback port. Each refuses what its provider's docs say that it refuses.

use std::sync::Arc;

use axum::{Json, Router, routing::post};
use http::{HeaderMap, StatusCode, Uri};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::Api;

pub const KEY: &str = "only-for-this-test";

/// What the model does with one request that the provider has accepted.
#[derive(Clone)]
pub enum Does {
    /// Each with its name and its arguments.
    Calls(Vec<(&'static str, &'static str)>),
    Says(&'static str),
    /// It spends all its output tokens on reasoning.
    OnlyThinks,
    Fails(u16, Value),
}

pub struct StandIn {
    pub url: String,
    pub accepted: Arc<Mutex<Vec<Value>>>,
}

/// The script's last entry repeats. A token is four bytes.
pub async fn start(api: Api, context_tokens: usize, script: Vec<Does>) -> StandIn {
    let accepted = Arc::new(Mutex::new(Vec::new()));
    let log = accepted.clone();
    let answer = async move |uri: Uri, headers: HeaderMap, Json(request): Json<Value>| {
        let tokens = request.to_string().len() / 4;
        let checked = check(api, uri.path(), &headers, &request).and(match tokens > context_tokens {
            true if api == Api::Anthropic => Err(format!("prompt is too long: {tokens} tokens")),
            true => Err("Your input exceeds the context window of this model".to_owned()),
            false => Ok(()),
        });
        if let Err(message) = checked {
            let error = json!({"error": {"type": "invalid_request_error", "message": message}});
            return (StatusCode::BAD_REQUEST, [("retry-after", "0")], Json(error));
        }
        let mut log = log.lock();
        let (status, body) = match &script[log.len().min(script.len() - 1)] {
            Does::Fails(status, body) => (*status, body.clone()),
            does => (200, reply(api, does, log.len(), tokens)),
        };
        log.push(request);
        (
            StatusCode::from_u16(status).unwrap(),
            [("retry-after", "0")],
            Json(body),
        )
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().fallback(post(answer))).into_future());
    StandIn { url, accepted }
}

fn all(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn require(holds: bool, message: &str) -> Result<(), String> {
    holds.then_some(()).ok_or(message.to_owned())
}

fn check(api: Api, path: &str, headers: &HeaderMap, request: &Value) -> Result<(), String> {
    require(
        !request.to_string().contains("\"name\":\"functions."),
        "the name does not match its pattern",
    )?;
    let has = |name, value: &str| headers.get(name).is_some_and(|sent| sent == value);
    if api == Api::Anthropic {
        require(path == "/v1/messages" && has("x-api-key", KEY), "invalid x-api-key")?;
        require(has("anthropic-version", "2023-06-01"), "anthropic-version is required")?;
        return check_messages(request);
    }
    require(has("authorization", &format!("Bearer {KEY}")), "incorrect API key")?;
    match path {
        "/v1/chat/completions" => check_chat(request),
        "/v1/responses" => check_responses(request),
        _ => Err("unknown URL".to_owned()),
    }
}

fn check_chat(request: &Value) -> Result<(), String> {
    require(
        request["model"] != "reasoner" || request["reasoning_effort"] == "none",
        "Function tools with reasoning_effort are not supported in /v1/chat/completions",
    )?;
    require(
        !request["tools"].to_string().contains("\"type\":["),
        "Proto field is not repeating",
    )?;
    let mut open: Vec<&Value> = Vec::new();
    for message in all(&request["messages"]) {
        if message["role"] == "tool" {
            require(
                open.contains(&&message["tool_call_id"]),
                "a tool message must answer a call",
            )?;
            open.retain(|id| **id != message["tool_call_id"]);
            continue;
        }
        require(open.is_empty(), "tool_calls must be followed by tool messages")?;
        require(message["tool_calls"] != json!([]), "tool_calls: empty array")?;
        require(
            message["content"].is_string() || message["tool_calls"].is_array(),
            "content: got null",
        )?;
        for call in all(&message["tool_calls"]) {
            let arguments = call["function"]["arguments"].as_str().unwrap_or_default();
            require(serde_json::from_str::<Value>(arguments).is_ok(), "invalid arguments")?;
            open.push(&call["id"]);
        }
    }
    require(open.is_empty(), "tool_calls must be followed by tool messages")
}

fn check_responses(request: &Value) -> Result<(), String> {
    require(request["messages"].is_null(), "unsupported parameter: messages")?;
    for tool in all(&request["tools"]) {
        require(tool["name"].is_string(), "missing required parameter: tools[0].name")?;
        require(tool["strict"] == false, "additionalProperties is required to be false")?;
    }
    let input = all(&request["input"]);
    let of = |kind| Vec::from_iter(input.iter().filter(|it| it["type"] == kind).map(|it| &it["call_id"]));
    require(
        of("function_call") == of("function_call_output"),
        "no tool output found for function call",
    )?;
    for pair in input.windows(2) {
        let is_output = |item: &Value| item["type"] == "function_call" || item["role"] == "assistant";
        require(
            pair[0]["type"] != "reasoning" || is_output(&pair[1]),
            "reasoning without its following item",
        )?;
        let has_reasoning = pair[0]["type"] == "reasoning" || is_output(&pair[0]);
        require(
            !is_output(&pair[1]) || has_reasoning,
            "an item without its required reasoning item",
        )?;
    }
    Ok(())
}

fn check_messages(request: &Value) -> Result<(), String> {
    require(request["max_tokens"].is_u64(), "max_tokens: Field required")?;
    let has_schema = |tool: &Value| tool["input_schema"]["type"] == "object";
    require(
        all(&request["tools"]).iter().all(has_schema),
        "input_schema: Field required",
    )?;
    let mut open = Vec::new();
    for message in all(&request["messages"]) {
        let blocks = all(&message["content"]);
        let of = |kind, field| Vec::from_iter(blocks.iter().filter(|it| it["type"] == kind).map(|it| &it[field]));
        require(
            message["role"] == "user" || message["role"] == "assistant",
            "unexpected role",
        )?;
        require(
            message["content"] != json!([]),
            "all messages must have non-empty content",
        )?;
        require(
            !of("text", "text").contains(&&json!("")),
            "text content blocks must be non-empty",
        )?;
        require(
            of("tool_result", "tool_use_id") == open,
            "tool_use ids without tool_result blocks after",
        )?;
        open = of("tool_use", "id");
        require(
            open.is_empty() || blocks[0]["signature"] == "signed",
            "expected a thinking block",
        )?;
    }
    require(open.is_empty(), "tool_use ids without tool_result blocks after")
}

fn reply(api: Api, does: &Does, turn: usize, tokens: usize) -> Value {
    let (calls, said) = match does {
        Does::Calls(calls) => (calls.as_slice(), None),
        Does::Says(text) => (&[][..], Some(*text)),
        _ => (&[][..], None),
    };
    let calls = (calls.iter().enumerate()).map(|(index, (name, text))| (format!("call-{turn}-{index}"), name, text));
    match api {
        Api::Chat => {
            let calls = calls.map(|(id, name, text)| json!({"id": id, "function": {"name": name, "arguments": text}}));
            json!({"choices": [{"finish_reason": "stop", "message": {"role": "assistant", "content": said, "tool_calls": Vec::from_iter(calls)}}],
                "usage": {"prompt_tokens": tokens, "completion_tokens": 7}})
        }
        Api::Responses => {
            let mut output = vec![json!({"type": "reasoning", "id": format!("rs-{turn}"), "summary": []})];
            output
                .extend(said.map(|text| json!({"type": "message", "role": "assistant", "content": [{"text": text}]})));
            output.extend(calls.map(
                |(id, name, text)| json!({"type": "function_call", "call_id": id, "name": name, "arguments": text}),
            ));
            json!({"error": null, "output": output, "usage": {"input_tokens": tokens, "output_tokens": 7}})
        }
        Api::Anthropic => {
            let calls = calls.map(|(id, name, text)| {
                let input = serde_json::from_str(text).unwrap_or(json!(text));
                json!({"type": "tool_use", "id": id, "name": name, "input": input})
            });
            let mut content = Vec::from_iter(calls);
            if !content.is_empty() {
                content.insert(0, json!({"type": "thinking", "thinking": "", "signature": "signed"}));
            }
            content.push(json!({"type": "text", "text": said.unwrap_or_default()}));
            json!({"content": content,
                "usage": {"input_tokens": 5, "cache_read_input_tokens": tokens - 5, "output_tokens": 7}})
        }
    }
}
