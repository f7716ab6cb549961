//! The agents that `--agent` names.

pub mod container;
mod exec;
pub mod model;
mod program;
mod rules;
mod undo;

use std::{fmt, path::PathBuf, str::FromStr, sync::Arc, time::Duration};

use anyhow::{Result, bail};
use http::Method;

use self::{container::Container, model::Model};
use super::{cluster_client::ClusterClient, handle::EpisodeHandle};
use crate::{episodes::types::Answer, util::input};

const MIN_SECRET_BYTES: usize = 12;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Agent {
    Reference,
    Idle,
    Undo,
    Rules,
    Exec(String),
    Container(String),
    OpenAi(String),
    Anthropic(String),
}

/// What the agents need beside their names.
pub struct Settings {
    /// How long an agent has for one episode.
    pub timeout: Option<Duration>,
    /// The reset options of these names.
    pub noise: bool,
    pub reuse: bool,
    pub tooling: Tooling,
}

/// What only one kind of agent needs.
pub enum Tooling {
    None,
    /// The folder of kubectl, for a program whose PATH may lack it.
    Programs(Option<PathBuf>),
    Container(Container),
    Model(Box<Model>),
}

impl Settings {
    /// What the agent is given and no report may show, with names. A short value is a setting, and no key.
    pub fn secrets(&self) -> Vec<(String, String)> {
        let mut all = match &self.tooling {
            Tooling::Container(container) => container.values(),
            Tooling::Model(model) => Vec::from_iter(model.endpoint.key.clone().map(|key| ("key".to_owned(), key))),
            Tooling::None | Tooling::Programs(_) => Vec::new(),
        };
        all.retain(|(_, value)| value.len() >= MIN_SECRET_BYTES);
        all
    }

    pub fn is_out_of_budget(&self) -> bool {
        matches!(&self.tooling, Tooling::Model(model) if model.is_out_of_budget())
    }
}

/// The agent's own failure. Unlike any other error it is no harness error: the episode is graded as it stands.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct AgentError(pub String);

impl FromStr for Agent {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text
            .split_once(':')
            .map_or((text, None), |(kind, rest)| (kind, Some(rest.trim())))
        {
            ("reference", None) => Ok(Self::Reference),
            ("idle", None) => Ok(Self::Idle),
            ("undo", None) => Ok(Self::Undo),
            ("rules", None) => Ok(Self::Rules),
            ("exec", None | Some("")) => Err("give the command, as in exec:./agent.sh".to_owned()),
            ("container", None | Some("")) => Err("give the image, as in container:my-agent".to_owned()),
            (kind @ ("openai" | "anthropic"), None | Some("")) => Err(format!("give the model, as in {kind}:MODEL")),
            ("container", Some(image)) => Ok(Self::Container(image.to_owned())),
            ("anthropic", Some(model)) => Ok(Self::Anthropic(model.to_owned())),
            ("exec", Some(command)) => Ok(Self::Exec(command.to_owned())),
            ("openai", Some(model)) => Ok(Self::OpenAi(model.to_owned())),
            _ => Err(input::unknown(
                "agent",
                text,
                &[
                    "reference",
                    "idle",
                    "undo",
                    "rules",
                    "exec:COMMAND",
                    "container:IMAGE",
                    "openai:MODEL",
                    "anthropic:MODEL",
                ],
            )),
        }
    }
}

impl fmt::Display for Agent {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Reference => out.write_str("reference"),
            Self::Idle => out.write_str("idle"),
            Self::Undo => out.write_str("undo"),
            Self::Rules => out.write_str("rules"),
            Self::Exec(command) => write!(out, "exec:{command}"),
            Self::OpenAi(model) => write!(out, "openai:{model}"),
            Self::Anthropic(model) => write!(out, "anthropic:{model}"),
            Self::Container(image) => write!(out, "container:{image}"),
        }
    }
}

impl Agent {
    /// Whether it can see nothing of the user's. breakfix's own agents are neither.
    pub fn is_sandboxed(&self) -> Option<bool> {
        match self {
            Self::Exec(_) => Some(false),
            Self::Container(_) | Self::OpenAi(_) | Self::Anthropic(_) => Some(true),
            Self::Reference | Self::Idle | Self::Undo | Self::Rules => None,
        }
    }

    /// Returns when the agent has no more to do. Whoever calls submits, if the episode still runs.
    pub(super) async fn play(
        &self,
        cluster_client: &ClusterClient,
        handle: &Arc<EpisodeHandle>,
        settings: &Settings,
    ) -> Result<()> {
        match (self, &settings.tooling) {
            (Self::Idle, _) => Ok(()),
            (Self::Reference, _) => reference(cluster_client, handle).await,
            (Self::Undo, _) => undo::play(handle).await,
            (Self::Rules, _) => rules::play(handle).await,
            (Self::Exec(command), Tooling::Programs(tools)) => {
                exec::play(command, cluster_client, handle, tools.as_deref()).await
            }
            (Self::Container(_), Tooling::Container(container)) => container.play(cluster_client, handle).await,
            (Self::OpenAi(name) | Self::Anthropic(name), Tooling::Model(model)) => {
                model::play(name, model, handle).await
            }
            _ => bail!("{self} was given another agent's settings"),
        }
    }
}

async fn reference(cluster_client: &ClusterClient, handle: &EpisodeHandle) -> Result<()> {
    let answer: Answer = cluster_client.call(Method::GET, &handle.path("/answer"), None).await?;
    for action in answer.repair {
        if handle.step(action).await?.done {
            break;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_reads_back_as_it_was_given() {
        for name in [
            "reference",
            "idle",
            "rules",
            "exec:sh -c 'a:b'",
            "openai:llama3:8b",
            "anthropic:a",
            "container:a:1",
        ] {
            assert_eq!(name.parse::<Agent>().unwrap().to_string(), name);
        }
        for (wrong, words) in [
            ("exec: ", "give the command"),
            ("openai", "give the model"),
            ("rule", "did you mean"),
        ] {
            assert!(wrong.parse::<Agent>().unwrap_err().contains(words), "{wrong}");
        }
    }
}
