//! Anthropic's Messages API.

use serde_json::{Value, json};

use super::{ActionTool, Call, Chat, NoReply, Reply, Tokens, arguments, count, make_name_acceptable};

/// The API requires a limit.
const MAX_TOKENS: u32 = 16_000;

pub fn request(model: &str, chat: &Chat, tools: &[ActionTool]) -> Value {
    let mut messages = vec![json!({"role": "user", "content": chat.first_message()})];
    for turn in &chat.turns {
        // An empty message is refused. Two of the user's in a row count as one.
        messages.extend((!turn.items.is_empty()).then(|| json!({"role": "assistant", "content": turn.items})));
        let results = turn.results.iter();
        let results = results.map(|it| json!({"type": "tool_result", "tool_use_id": it.call_id, "content": it.text}));
        let reminder = turn.reminder.iter().map(|text| json!({"type": "text", "text": text}));
        messages.push(json!({"role": "user", "content": Vec::from_iter(results.chain(reminder))}));
    }
    let tool = |tool: &ActionTool| json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters});
    json!({"model": model, "max_tokens": MAX_TOKENS, "system": chat.system, "messages": messages,
        "tools": Vec::from_iter(tools.iter().map(tool))})
}

pub fn reply(body: &Value) -> Result<Reply, NoReply> {
    if body["stop_reason"] == "refusal" {
        return Err(NoReply::Filtered);
    }
    let mut items = body["content"].as_array().ok_or(NoReply::Lacks("content"))?.clone();
    items.retain(|block| block["text"].as_str().is_none_or(|text| !text.trim().is_empty()));
    let inputs = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];
    let mut reply = Reply {
        tokens: Tokens {
            input: (inputs.iter().map(|field| count(&body["usage"], field))).fold(0, u64::saturating_add),
            output: count(&body["usage"], "output_tokens"),
        },
        ending: body["stop_reason"].clone(),
        ..Reply::default()
    };
    for (index, block) in items.iter().enumerate() {
        reply.say(&block["text"]);
        if block["type"] == "tool_use" {
            let is_cut = body["stop_reason"] == "max_tokens" && index + 1 == items.len();
            reply.calls.push(Call {
                id: block["id"].clone(),
                name: block["name"].clone(),
                arguments: match is_cut {
                    true => Err("the reply reached max_tokens before the call was whole".to_owned()),
                    false => arguments(&block["input"]),
                },
            });
        }
    }
    items
        .iter_mut()
        .filter(|block| block["type"] == "tool_use")
        .for_each(make_name_acceptable);
    Ok(Reply { items, ..reply })
}
