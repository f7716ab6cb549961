//! `chat/completions`, as OpenAI, llama.cpp, Ollama, vLLM and most gateways offer it.

use serde_json::{Value, json};

use super::{ActionTool, Chat, NoReply, Reply, Tokens, count};

pub fn request(model: &str, chat: &Chat, tools: &[ActionTool]) -> Value {
    let mut messages = vec![
        json!({"role": "system", "content": chat.system}),
        json!({"role": "user", "content": chat.first_message()}),
    ];
    for turn in &chat.turns {
        messages.extend(turn.items.iter().cloned());
        let results = turn.results.iter();
        messages.extend(results.map(|it| json!({"role": "tool", "tool_call_id": it.call_id, "content": it.text})));
        messages.extend(
            turn.reminder
                .iter()
                .map(|text| json!({"role": "user", "content": text})),
        );
    }
    let tools = Vec::from_iter(tools.iter().map(|tool| json!({"type": "function", "function": tool})));
    json!({"model": model, "messages": messages, "tools": tools})
}

pub fn reply(body: &Value) -> Result<Reply, NoReply> {
    let choice = &body["choices"][0];
    match choice["finish_reason"].as_str() {
        Some("error") => return Err(NoReply::Failed(choice["error"].clone())),
        Some("content_filter") => return Err(NoReply::Filtered),
        _ => {}
    }
    let mut message = choice["message"]
        .as_object()
        .ok_or(NoReply::Lacks("choices[0].message"))?
        .clone();
    let mut reply = Reply {
        tokens: Tokens {
            input: count(&body["usage"], "prompt_tokens"),
            output: count(&body["usage"], "completion_tokens"),
        },
        ending: choice["finish_reason"].clone(),
        ..Reply::default()
    };
    reply.say(&choice["message"]["content"]);
    for call in message
        .get_mut("tool_calls")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
    {
        reply.call(call["id"].clone(), call.get_mut("function").unwrap_or(&mut Value::Null));
    }
    // A model that says nothing still has a reason to stop.
    if reply.said.is_empty() && reply.calls.is_empty() && reply.ending.is_null() {
        return Err(NoReply::Failed(Value::Null));
    }
    reply.items.push(match reply.calls.is_empty() {
        // Servers refuse an empty list of calls, and some an empty message.
        true => json!({"role": "assistant", "content": reply.said.first().map_or("…", String::as_str)}),
        false => message.into(),
    });
    Ok(reply)
}
