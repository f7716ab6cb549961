//! The agents that `--agent` names.

mod exec;
pub mod openai;
mod rules;
mod undo;

use std::{fmt, path::PathBuf, str::FromStr, sync::Arc, time::Duration};

use anyhow::Result;
use http::Method;

use super::{Endpoint, cluster_client::ClusterClient, handle::EpisodeHandle};
use crate::{episodes::types::Answer, util::input};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Agent {
    Reference,
    Idle,
    Undo,
    Rules,
    Exec(String),
    OpenAi(String),
}

/// What the agents need beside their names.
pub struct Settings {
    /// How long an agent has for one episode.
    pub timeout: Option<Duration>,
    /// The reset option of that name.
    pub noise: bool,
    pub endpoint: Endpoint,
    /// The folder of kubectl, for a program whose PATH may lack it.
    pub tools: Option<PathBuf>,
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
            ("openai", None | Some("")) => Err("give the model, as in openai:MODEL".to_owned()),
            ("exec", Some(command)) => Ok(Self::Exec(command.to_owned())),
            ("openai", Some(model)) => Ok(Self::OpenAi(model.to_owned())),
            _ => Err(input::unknown(
                "agent",
                text,
                &["reference", "idle", "undo", "rules", "exec:COMMAND", "openai:MODEL"],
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
        }
    }
}

impl Agent {
    /// Returns when the agent has no more to do. Whoever calls submits, if the episode still runs.
    pub(super) async fn play(
        &self,
        cluster_client: &ClusterClient,
        handle: &Arc<EpisodeHandle>,
        settings: &Settings,
    ) -> Result<()> {
        match self {
            Self::Idle => Ok(()),
            Self::Reference => reference(cluster_client, handle).await,
            Self::Undo => undo::play(handle).await,
            Self::Rules => rules::play(handle).await,
            Self::Exec(command) => exec::play(command, cluster_client, handle, settings.tools.as_deref()).await,
            Self::OpenAi(model) => openai::play(model, &settings.endpoint, handle).await,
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
        for name in ["reference", "idle", "rules", "exec:sh -c 'a:b'", "openai:llama3:8b"] {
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
