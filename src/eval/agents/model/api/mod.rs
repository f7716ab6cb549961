//! The providers' APIs. Each turns a `Chat` into a request, and a reply into a `Reply`.

mod chat_completions;
mod messages;
mod responses;

use serde_json::{Map, Value, json};

use super::chat::Chat;
use crate::{actions::tools::ActionTool, eval::reports::outcome::Tokens, util::input};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Api {
    /// chat/completions, which most servers offer
    Chat,
    /// OpenAI's Responses API
    Responses,
    #[value(skip)]
    Anthropic,
}

#[derive(Default)]
pub struct Reply {
    /// What goes back into the chat.
    pub items: Vec<Value>,
    pub said: Vec<String>,
    pub calls: Vec<Call>,
    pub tokens: Tokens,
    /// Why it ended, in the provider's words.
    pub ending: Value,
}

pub struct Call {
    pub id: Value,
    pub name: Value,
    /// Or why they cannot be used.
    pub arguments: Result<Map<String, Value>, String>,
}

/// A reply that has a successful status, and no answer of the model.
#[derive(Debug, PartialEq)]
pub enum NoReply {
    /// The provider says that it failed, in an object like that of a refusal.
    Failed(Value),
    Filtered,
    /// The field that this API's replies always have.
    Lacks(&'static str),
}

impl Api {
    pub fn route(self) -> &'static str {
        match self {
            Self::Chat => "/chat/completions",
            Self::Responses => "/responses",
            Self::Anthropic => "/v1/messages",
        }
    }

    /// The fields that make the chat, which a user's own may not replace.
    pub const OWN_FIELDS: [&str; 7] = [
        "model",
        "messages",
        "input",
        "instructions",
        "system",
        "tools",
        "stream",
    ];

    pub fn request(self, model: &str, chat: &Chat, tools: &[ActionTool]) -> Value {
        match self {
            Self::Chat => chat_completions::request(model, chat, tools),
            Self::Responses => responses::request(model, chat, tools),
            Self::Anthropic => messages::request(model, chat, tools),
        }
    }

    pub fn reply(self, body: &Value) -> Result<Reply, NoReply> {
        if !body["error"].is_null() {
            return Err(NoReply::Failed(body["error"].clone()));
        }
        match self {
            Self::Chat => chat_completions::reply(body),
            Self::Responses => responses::reply(body),
            Self::Anthropic => messages::reply(body),
        }
    }
}

impl Reply {
    fn say(&mut self, text: &Value) {
        self.said
            .extend(text.as_str().filter(|it| !it.is_empty()).map(str::to_owned));
    }

    /// Takes in a call whose `arguments` are JSON text. Some servers refuse a chat that holds broken ones, so those
    /// are replaced.
    fn call(&mut self, id: Value, function: &mut Value) {
        let arguments = arguments(&function["arguments"]);
        let is_json = function["arguments"]
            .as_str()
            .is_some_and(|text| !text.trim().is_empty());
        if let Some(function) = function.as_object_mut().filter(|_| !is_json || arguments.is_err()) {
            let usable = json!(arguments.clone().unwrap_or_default());
            function.insert("arguments".to_owned(), usable.to_string().into());
        }
        self.calls.push(Call {
            id,
            name: function["name"].clone(),
            arguments,
        });
        make_name_acceptable(function);
    }
}

/// A provider refuses a chat in which the model has called `functions.wait`, and that must stay the model's mistake.
fn make_name_acceptable(call: &mut Value) {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    let is_acceptable = |name: &str| (1..=64).contains(&name.len()) && name.chars().all(is_allowed);
    if !call["name"].as_str().is_some_and(is_acceptable)
        && let Some(fields) = call.as_object_mut()
    {
        fields.insert("name".to_owned(), "unknown_tool".into());
    }
}

/// Some servers send the object itself, or nothing when there are no arguments.
fn arguments(sent: &Value) -> Result<Map<String, Value>, String> {
    let quoted = |text: &str| input::clip(text, 500);
    let value = match sent {
        Value::Null => json!({}),
        Value::String(text) if text.trim().is_empty() => json!({}),
        Value::String(text) => serde_json::from_str(text)
            .map_err(|error| format!("the arguments are not JSON ({error}): {}", quoted(text)))?,
        other => other.clone(),
    };
    match value {
        Value::Object(fields) => Ok(fields),
        other => Err(format!(
            "the arguments are not an object: {}",
            quoted(&other.to_string())
        )),
    }
}

fn count(usage: &Value, field: &str) -> u64 {
    usage[field].as_f64().unwrap_or(0.0) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_come_as_text_as_an_object_or_not_at_all_and_go_back_as_json() {
        for (sent, is_usable, kept) in [
            (json!("{\"a\": 1}"), true, "{\"a\": 1}"),
            (json!({"a": 1}), true, "{\"a\":1}"),
            (json!(null), true, "{}"),
            (json!(" "), true, "{}"),
            (json!("{"), false, "{}"),
            (json!("[]"), false, "{}"),
            (json!(3), false, "{}"),
        ] {
            let (mut reply, mut function) = (Reply::default(), json!({"name": "wait", "arguments": sent}));
            reply.call(Value::Null, &mut function);
            assert_eq!(
                (reply.calls[0].arguments.is_ok(), &function["arguments"]),
                (is_usable, &json!(kept))
            );
        }
        assert!(arguments(&json!("{oops")).unwrap_err().ends_with(": {oops"));
    }

    #[test]
    fn a_providers_failure_is_no_reply_even_with_a_successful_status() {
        let choice = |reason| json!({"choices": [{"finish_reason": reason, "message": {"content": ""}}]});
        let failed = |api: Api, body: Value| api.reply(&body).err();
        assert!(matches!(failed(Api::Chat, choice("error")), Some(NoReply::Failed(_))));
        assert_eq!(failed(Api::Chat, choice("content_filter")), Some(NoReply::Filtered));
        assert_eq!(failed(Api::Chat, choice("length")), None);
        let blank = json!({"choices": [{"finish_reason": null, "message": {}}]});
        assert_eq!(failed(Api::Chat, blank), Some(NoReply::Failed(Value::Null)));
        let stopped = |reason| json!({"status": "incomplete", "incomplete_details": {"reason": reason}, "output": []});
        assert_eq!(
            failed(Api::Responses, stopped("content_filter")),
            Some(NoReply::Filtered)
        );
        assert_eq!(failed(Api::Responses, stopped("max_output_tokens")), None);
        for api in [Api::Chat, Api::Responses, Api::Anthropic] {
            assert_eq!(
                failed(api, json!({"error": "down"})),
                Some(NoReply::Failed(json!("down")))
            );
            assert!(matches!(failed(api, json!("<html>")), Some(NoReply::Lacks(_))));
        }
    }

    #[test]
    fn a_reply_of_the_wrong_shape_is_read_without_a_panic() {
        for odd in [
            json!(1),
            json!("a"),
            json!([1]),
            json!({"type": "function_call", "function": 1}),
        ] {
            let body = json!({"choices": [{"message": {"tool_calls": [odd]}}], "output": [odd], "content": [odd]});
            for api in [Api::Chat, Api::Responses, Api::Anthropic] {
                assert!(api.reply(&body).unwrap().calls.iter().all(|call| call.name.is_null()));
            }
        }
    }
}
