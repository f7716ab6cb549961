//! Whose failure an error of the provider is. Only one that names the model's own doing counts against the model.

use http::StatusCode;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Blame {
    /// The chat is longer than the model's context.
    FullContext,
    /// The provider could not parse the tool call that the model wrote.
    MalformedCall,
    /// The provider's, and it may pass.
    Outage,
    /// The provider's or the set-up's, such as a wrong key or an account without credit.
    Refusal,
}

/// As OpenAI, Anthropic, Gemini, Bedrock, vLLM and llama.cpp put it.
const FULL_CONTEXT: [&str; 9] = [
    "context_length_exceeded",
    "context length",
    "context window",
    "context size",
    "context limit",
    "prompt is too long",
    "input is too long",
    "maximum model length",
    "exceeds the maximum number of tokens",
];
/// As Groq, Ollama and llama.cpp put it.
const MALFORMED_CALL: [&str; 4] = [
    "tool_use_failed",
    "error parsing tool call",
    "failed to parse tool call",
    "failed to parse input at pos",
];

/// `error` is the reply's whole error, as text. A successful status goes with an error in the body.
pub fn of(status: StatusCode, error: &str) -> Blame {
    let error = error.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| error.contains(phrase));
    match status.as_u16() {
        429 if says(&["insufficient_quota"]) => Blame::Refusal,
        408 | 409 | 429 => Blame::Outage,
        200 | 400 | 413 | 422 | 500 if says(&MALFORMED_CALL) => Blame::MalformedCall,
        200 | 400 | 413 | 422 | 500 if says(&FULL_CONTEXT) => Blame::FullContext,
        200..300 | 500.. => Blame::Outage,
        _ => Blame::Refusal,
    }
}

#[cfg(test)]
mod tests {
    use super::{Blame::*, *};

    #[test]
    fn only_an_error_that_names_the_models_doing_is_the_models() {
        for (status, error, expected) in [
            (400, r#"{"code":"context_length_exceeded"}"#, FullContext),
            (400, "prompt is too long: 215400 tokens > 200000 maximum", FullContext),
            (
                400,
                "request (5000 tokens) exceeds the available context size",
                FullContext,
            ),
            (400, r#"{"code":"tool_use_failed"}"#, MalformedCall),
            (500, "error parsing tool call: raw='{'", MalformedCall),
            (400, "Your credit balance is too low", Refusal),
            (400, "Function tools with reasoning_effort are not supported", Refusal),
            (413, "Request too large for model on tokens per minute", Refusal),
            (422, "", Refusal),
            (429, r#"{"code":"insufficient_quota"}"#, Refusal),
            (429, "rate limit for this context window", Outage),
            (529, "Overloaded", Outage),
            (200, "null", Outage),
        ] {
            assert_eq!(of(StatusCode::from_u16(status).unwrap(), error), expected, "{error}");
        }
    }
}
