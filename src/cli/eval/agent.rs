//! Who plays, and the flags that only some agents take.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use clap::{Args, value_parser};
use serde_json::Value;

use crate::{
    cli::{self, BadInput},
    eval::{Agent, Api, Container, Endpoint, Model, Tooling},
    util::tools::{self, Engine},
};

const OPENAI: &str = "https://api.openai.com/v1";
const ANTHROPIC: &str = "https://api.anthropic.com";

#[derive(Args)]
#[command(next_help_heading = "For some agents")]
pub struct AgentFlags {
    /// Give container:IMAGE this variable, as NAME or NAME=VALUE; repeatable
    #[arg(long, value_name = "NAME", value_parser = variable)]
    agent_env: Vec<String>,
    /// Where the model is served; anthropic: falls back on ANTHROPIC_BASE_URL and Anthropic's own, and openai: on
    /// [env: OPENAI_BASE_URL] [default: https://api.openai.com/v1]
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// The API of openai:MODEL [default: responses at OpenAI's own address, else chat]
    #[arg(long, value_enum)]
    api: Option<Api>,
    /// Add this field to each request to the model, as JSON or text; null takes one out; repeatable
    #[arg(long, value_name = "NAME=VALUE", value_parser = request_field)]
    request_field: Vec<(String, Value)>,
    /// Give the model this file's text in place of breakfix's instructions
    #[arg(long, value_name = "FILE")]
    system_prompt: Option<PathBuf>,
    /// Shorten the chat to about this many tokens [default: only when the endpoint refuses it]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    context_tokens: Option<u64>,
    /// Stop the model once an episode has used this many tokens, and submit
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    episode_tokens: Option<u64>,
    /// Start no further episode once the model has used this many tokens
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    run_tokens: Option<u64>,
}

fn variable(text: &str) -> Result<String, String> {
    let name = text.split('=').next().unwrap_or_default();
    match name {
        // podman reads a `*` as a pattern.
        _ if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') => {
            Err("a name has only letters, digits and '_'".to_owned())
        }
        "KUBECONFIG" | "BREAKFIX_URL" | "BREAKFIX_EPISODE" | "BREAKFIX_TOKEN" | "BREAKFIX_OBJECTIVE" => {
            Err(format!("{name} is the episode's own"))
        }
        _ if name == text && env::var_os(name).is_none() => Err(format!("{name} is not set")),
        _ => Ok(text.to_owned()),
    }
}

fn request_field(text: &str) -> Result<(String, Value), String> {
    let (name, value) = (text.split_once('=').filter(|(name, _)| !name.is_empty()))
        .ok_or("give a name and a value, as in temperature=0")?;
    if Api::OWN_FIELDS.contains(&name) {
        return Err(format!("{name} is set by breakfix"));
    }
    match serde_json::from_str(value) {
        Ok(value) => Ok((name.to_owned(), value)),
        Err(error) if value.trim_start().starts_with(['{', '[']) => Err(format!("the value is not JSON: {error}")),
        Err(_) => Ok((name.to_owned(), value.into())),
    }
}

fn set(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.trim().is_empty())
}

impl AgentFlags {
    pub async fn tooling(&self, agent: &Agent) -> Result<Tooling> {
        self.check(agent)?;
        Ok(match agent {
            Agent::Exec(_) => Tooling::Programs(
                tools::find("kubectl")
                    .ok()
                    .and_then(|it| it.parent().map(Path::to_owned)),
            ),
            Agent::Container(image) => {
                Tooling::Container(Container::new(Engine::find().await?, image, self.agent_env.clone()).await?)
            }
            Agent::OpenAi(_) | Agent::Anthropic(_) => Tooling::Model(Box::new(self.model(agent)?)),
            Agent::Reference | Agent::Idle | Agent::Undo | Agent::Rules => Tooling::None,
        })
    }

    fn check(&self, agent: &Agent) -> Result<()> {
        let is_model = matches!(agent, Agent::OpenAi(_) | Agent::Anthropic(_));
        for (flag, is_given, applies) in [
            (
                "--agent-env",
                !self.agent_env.is_empty(),
                matches!(agent, Agent::Container(_)),
            ),
            ("--api", self.api.is_some(), matches!(agent, Agent::OpenAi(_))),
            ("--request-field", !self.request_field.is_empty(), is_model),
            ("--system-prompt", self.system_prompt.is_some(), is_model),
            ("--context-tokens", self.context_tokens.is_some(), is_model),
            ("--episode-tokens", self.episode_tokens.is_some(), is_model),
            ("--run-tokens", self.run_tokens.is_some(), is_model),
        ] {
            ensure!(
                applies || !is_given,
                BadInput(format!("{flag} has no effect on --agent {agent}"))
            );
        }
        Ok(())
    }

    fn model(&self, agent: &Agent) -> Result<Model, BadInput> {
        let is_anthropic = matches!(agent, Agent::Anthropic(_));
        let (provider, own_url) = if is_anthropic {
            ("ANTHROPIC", ANTHROPIC)
        } else {
            ("OPENAI", OPENAI)
        };
        let url = self.base_url.clone().or_else(|| set(&format!("{provider}_BASE_URL")));
        let url = url.as_deref().unwrap_or(own_url);
        let api = match self.api {
            Some(api) => api,
            None if is_anthropic => Api::Anthropic,
            None if url.trim_end_matches('/') == OPENAI => Api::Responses,
            None => Api::Chat,
        };
        let endpoint = Endpoint::new(api, url, set(&format!("{provider}_API_KEY")));
        Ok(Model {
            fields: self.request_field.iter().cloned().collect(),
            system_prompt: self.system_prompt.as_deref().map(cli::read_text).transpose()?,
            context_tokens: self.context_tokens,
            episode_budget: self.episode_tokens,
            run_budget: self.run_tokens,
            ..Model::at(endpoint.map_err(|error| BadInput(error.to_string()))?)
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_field_is_json_or_text_and_broken_json_is_not_taken_for_text() {
        let value = |text| request_field(text).map(|(_, value)| value);
        assert_eq!(value("temperature=0"), Ok(json!(0)));
        assert_eq!(value("reasoning_effort=none"), Ok(json!("none")));
        assert_eq!(value(r#"reasoning={"effort": "a=b"}"#), Ok(json!({"effort": "a=b"})));
        for wrong in [
            "reasoning={effort: high}",
            "temperature",
            "=1",
            "messages=[]",
            "stream=true",
        ] {
            assert!(value(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn a_variable_is_named_whole_and_exists() {
        assert!(["PATH", "A=", "A=b=c"].iter().all(|text| variable(text).is_ok()));
        for wrong in ["", "=a", "*", "A*", "NOT_SET_ANYWHERE", "KUBECONFIG=/a"] {
            assert!(variable(wrong).is_err(), "{wrong}");
        }
    }
}
