//! What a scaler tells a hook, and what a hook or a node provider answers.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

use crate::util::input;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum HookName {
    PreScale,
    PostScale,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Direction {
    Up,
    Down,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HookCall {
    pub hook: HookName,
    pub namespace: String,
    pub scaler: String,
    pub target: String,
    pub old_replicas: i32,
    pub new_replicas: i32,
    pub direction: Direction,
    /// Of the pods that come or go. A Deployment's pods have none.
    pub ordinals: Vec<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Reply {
    Done,
    InProgress,
    Error,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HookAnswer {
    pub status: Reply,
    #[serde(default)]
    pub message: String,
}

impl HookAnswer {
    pub fn new(status: Reply, message: impl Display) -> Self {
        Self {
            status,
            message: input::clip(message.to_string().trim(), 500),
        }
    }

    /// A body that can't be understood is an error. Taking it for done would let pods go undrained.
    pub fn read(http_status: u16, body: &[u8]) -> Self {
        let text = String::from_utf8_lossy(body);
        match (http_status, serde_json::from_slice::<Self>(body)) {
            (
                202,
                Ok(Self {
                    status: Reply::Done,
                    message,
                }),
            ) => Self::new(Reply::InProgress, message),
            (200..=299, Ok(answer)) => Self::new(answer.status, answer.message),
            (202, Err(_)) => Self::new(Reply::InProgress, text),
            (200..=299, Err(_)) if text.trim().is_empty() => Self::new(Reply::Done, ""),
            (200..=299, Err(error)) => Self::new(Reply::Error, format!("the answer cannot be read: {error}")),
            (status, answer) => Self::new(
                Reply::Error,
                format!(
                    "HTTP {status}: {}",
                    answer.map_or(text.into_owned(), |answer| answer.message)
                ),
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_clear_yes_is_done() {
        for (http_status, body, expected) in [
            (200, r#"{"status": "done", "more": 1}"#, Reply::Done),
            (204, "", Reply::Done),
            (200, r#"{"status": "inProgress"}"#, Reply::InProgress),
            (202, "", Reply::InProgress),
            (200, r#"{"status": "error", "message": "full"}"#, Reply::Error),
            (200, "<html>Welcome</html>", Reply::Error),
            (302, "", Reply::Error),
            (500, r#"{"status": "done"}"#, Reply::Error),
        ] {
            assert_eq!(
                HookAnswer::read(http_status, body.as_bytes()).status,
                expected,
                "{http_status} {body}"
            );
        }
    }
}
