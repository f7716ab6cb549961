//! OpenAI's Responses API, the only one on which its recent models both reason and call tools.

use serde_json::{Value, json};

use super::{ActionTool, Chat, NoReply, Reply, Tokens, count};

pub fn request(model: &str, chat: &Chat, tools: &[ActionTool]) -> Value {
    let mut input = vec![json!({"role": "user", "content": chat.first_message()})];
    for turn in &chat.turns {
        input.extend(turn.items.iter().cloned());
        let results = turn.results.iter();
        input.extend(
            results.map(|it| json!({"type": "function_call_output", "call_id": it.call_id, "output": it.text})),
        );
        input.extend(
            turn.reminder
                .iter()
                .map(|text| json!({"role": "user", "content": text})),
        );
    }
    // Tools are strict here by default, and a strict tool has no optional field and no free-form patch.
    let tool = |tool: &ActionTool| {
        json!({"type": "function", "name": tool.name, "description": tool.description, "parameters": tool.parameters,
            "strict": false})
    };
    json!({"model": model, "instructions": chat.system, "input": input, "tools": Vec::from_iter(tools.iter().map(tool))})
}

pub fn reply(body: &Value) -> Result<Reply, NoReply> {
    if body["status"] == "failed" {
        return Err(NoReply::Failed(Value::Null));
    }
    if body["incomplete_details"]["reason"] == "content_filter" {
        return Err(NoReply::Filtered);
    }
    let mut items = body["output"].as_array().ok_or(NoReply::Lacks("output"))?.clone();
    // Reasoning is refused without the item that it led to.
    while items.pop_if(|item| item["type"] == "reasoning").is_some() {}
    let mut reply = Reply {
        tokens: Tokens {
            input: count(&body["usage"], "input_tokens"),
            output: count(&body["usage"], "output_tokens"),
        },
        ending: body["incomplete_details"]
            .get("reason")
            .unwrap_or(&body["status"])
            .clone(),
        ..Reply::default()
    };
    for item in &mut items {
        match item["type"].as_str() {
            Some("function_call") => reply.call(item["call_id"].clone(), item),
            Some("message") => (item["content"].as_array().into_iter().flatten())
                .for_each(|it| reply.say(it.get("refusal").unwrap_or(&it["text"]))),
            _ => {}
        }
    }
    Ok(Reply { items, ..reply })
}
