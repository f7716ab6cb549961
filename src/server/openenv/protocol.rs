//! OpenEnv's messages, which are the same over HTTP and over the WebSocket.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::{
    episodes::types::{EpisodeResult, EpisodeView, ResetOptions, Started, StepInfo, Stepped},
    observation::{text, types::Observation},
    server::agents::take_key,
    util::input::Invalid,
};

const MAX_ALIAS_CHARS: usize = 255;

/// A reset, as breakfix's own options and the client's name for the episode.
#[derive(Debug, PartialEq)]
pub struct Reset {
    pub options: Value,
    pub alias: Option<String>,
    pub key: Option<String>,
}

impl Reset {
    pub fn parse(mut data: Value) -> Result<Self, Invalid> {
        let alias = take_alias(&mut data)?;
        let key = take_key(&mut data)?;
        let task = data
            .as_object_mut()
            .and_then(|fields| fields.remove("task"))
            .filter(|task| !task.is_null());
        if let Some(task) = task {
            if !task.is_string() || !data["scenario"].is_null() && data["scenario"] != task {
                return Err(Invalid::new(
                    "task",
                    "is a scenario's name, and the same as `scenario` if both are given",
                ));
            }
            data["scenario"] = task;
        }
        // Before the last episode is ended for it.
        ResetOptions::parse(&data)?;
        Ok(Self {
            options: data,
            alias,
            key,
        })
    }
}

/// Removes `episode_id` from a request.
pub fn take_alias(data: &mut Value) -> Result<Option<String>, Invalid> {
    match data.as_object_mut().and_then(|fields| fields.remove("episode_id")) {
        None | Some(Value::Null) => Ok(None),
        Some(Value::String(alias)) if alias.chars().count() <= MAX_ALIAS_CHARS => Ok(Some(alias)),
        Some(_) => Err(Invalid::new(
            "episode_id",
            format!("must be text of at most {MAX_ALIAS_CHARS} characters"),
        )),
    }
}

/// What a reset or a step came to.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Turn")]
pub struct StepResponse {
    observation: Observation,
    /// Null after a reset.
    reward: Option<f64>,
    done: bool,
    metadata: StepMetadata,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "TurnMetadata")]
struct StepMetadata {
    /// The episode's id in the REST API.
    id: String,
    /// After a reset: the episode's own token.
    #[serde(skip_serializing_if = "Option::is_none")]
    token: Option<String>,
    /// The observation as compact text.
    text: String,
    #[serde(flatten)]
    info: StepInfo,
}

impl StepResponse {
    pub fn first(id: String, token: Option<String>, observation: Observation) -> Self {
        let metadata = StepMetadata {
            id,
            token,
            text: text::render(&observation),
            info: StepInfo::default(),
        };
        Self {
            observation,
            reward: None,
            done: false,
            metadata,
        }
    }

    pub fn started(
        Started {
            id, token, observation, ..
        }: Started,
    ) -> Self {
        Self::first(id, Some(token), observation)
    }

    pub fn stepped(
        id: String,
        Stepped {
            observation,
            reward,
            done,
            info,
        }: Stepped,
    ) -> Self {
        let metadata = StepMetadata {
            id,
            token: None,
            text: text::render(&observation),
            info,
        };
        Self {
            observation,
            reward: Some(reward),
            done,
            metadata,
        }
    }
}

/// An episode's progress. It never tells the scenario or the seed.
#[derive(Default, Serialize, JsonSchema)]
pub struct EpisodeState {
    /// The client's own name for the episode, else its id. Null before the first reset.
    episode_id: Option<String>,
    step_count: usize,
    result: Option<EpisodeResult>,
}

impl EpisodeState {
    pub fn of(view: EpisodeView, alias: Option<String>) -> Self {
        Self {
            episode_id: alias.or(Some(view.id)),
            step_count: view.steps.len(),
            result: view.result,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn task_is_a_synonym_and_episode_id_is_the_clients_own() {
        let [alias, key] = ["mine", "k"].map(|text| Some(text.to_owned()));
        let expected = Reset {
            options: json!({"scenario": "a", "seed": null}),
            alias,
            key,
        };
        let sent = json!({"task": "a", "seed": null, "episode_id": "mine", "idempotency_key": "k"});
        assert_eq!(Reset::parse(sent), Ok(expected));
        assert!(Reset::parse(json!({"task": "a", "scenario": "a"})).is_ok());
        for (data, field) in [
            (json!({"task": "a", "scenario": "b"}), "task"),
            (json!({"task": 1}), "task"),
            (json!({"episode_id": 1}), "episode_id"),
            (json!({"episode_id": "x".repeat(256)}), "episode_id"),
            (json!({"idempotency_key": ""}), "idempotency_key"),
            (json!({"sed": 1}), "sed"),
            (json!([]), ""),
        ] {
            assert_eq!(Reset::parse(data).unwrap_err().field, field);
        }
    }
}
