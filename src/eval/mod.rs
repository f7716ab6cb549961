//! Plays episodes through the public API, as any agent would, and collects their results.

mod rules;

use std::time::Duration;

use anyhow::{Context, Result};
use http::Method;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::{
    api::problem::Problem,
    client::{Credentials, Tunnel},
    cluster,
    model::episode::{Answer, EpisodeResult, EpisodeView, Outcome, ScenarioList, Started, Stepped},
    signals,
};

/// How long to wait for a place while other episodes have the cluster.
const AWAIT_PLACE_SECONDS: u64 = 300;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Agent {
    /// Plays the scenario's own repair
    Reference,
    /// Submits without doing anything
    Idle,
}

#[derive(Debug, Serialize)]
pub struct Played {
    pub scenario: String,
    pub seed: i64,
    /// Null when the reset failed.
    pub id: Option<String>,
    #[serde(flatten)]
    pub result: EpisodeResult,
    pub total_reward: f64,
    pub reset_seconds: Option<f64>,
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub agent: Agent,
    pub resolved: usize,
    pub harness_errors: usize,
    /// Resolved episodes over those that had no harness error.
    pub pass_rate: Option<f64>,
    pub episodes: Vec<Played>,
}

impl Report {
    pub fn new(agent: Agent, episodes: Vec<Played>) -> Self {
        let count = |outcome| episodes.iter().filter(|played| played.result.outcome == outcome).count();
        let (resolved, harness_errors) = (count(Outcome::Resolved), count(Outcome::HarnessError));
        let graded = episodes.len() - harness_errors;
        Self {
            agent,
            resolved,
            harness_errors,
            pass_rate: (graded > 0).then(|| resolved as f64 / graded as f64),
            episodes,
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

pub struct Runner {
    pub tunnel: Tunnel,
    pub credentials: Credentials,
    pub agent: Agent,
}

impl Runner {
    pub async fn scenarios(&self) -> Result<ScenarioList> {
        self.tunnel.call(Method::GET, "/v1/scenarios", &self.credentials.token().await?, None).await
    }

    /// Whatever goes wrong costs only this episode. It is ended on the way out, also after Ctrl-C.
    pub async fn play(&self, scenario: &str, seed: i64, say: &dyn Fn(&str)) -> Result<Played, Interrupted> {
        let mut played = Played {
            scenario: scenario.to_owned(),
            seed,
            id: None,
            result: EpisodeResult::harness_error("", 0),
            total_reward: 0.0,
            reset_seconds: None,
        };
        let outcome = tokio::select! {
            outcome = self.reset_and_act(&mut played, say) => Ok(outcome),
            _ = signals::stop() => Err(Interrupted),
        };
        if let Some(id) = played.id.as_ref().filter(|_| !matches!(outcome, Ok(Ok(_))))
            && let Err(error) = self.end(id).await
        {
            say(&format!("could not end episode {id}, which will expire by itself: {error:#}"));
        }
        played.result = outcome?.unwrap_or_else(|error| EpisodeResult::harness_error(&format!("{error:#}"), 0));
        Ok(played)
    }

    async fn end(&self, id: &str) -> Result<EpisodeView> {
        self.tunnel.call(Method::DELETE, &format!("/v1/episodes/{id}"), &self.credentials.token().await?, None).await
    }

    async fn reset_and_act(&self, played: &mut Played, say: &dyn Fn(&str)) -> Result<EpisodeResult> {
        say("deploying the app and breaking it");
        let options = json!({"scenario": played.scenario, "seed": played.seed});
        let (started, took) = cluster::poll(cluster::after(AWAIT_PLACE_SECONDS), Duration::from_secs(2), || async {
            match self.reset(&options).await {
                Err(error) if error.downcast_ref::<Problem>().is_some_and(|problem| problem.status == 429) => {
                    say(&format!("waiting: {error}"));
                    Err(error)
                }
                outcome => Ok(outcome),
            }
        })
        .await??;
        let path = format!("/v1/episodes/{}", started.id);
        (played.id, played.reset_seconds) = (Some(started.id), Some(took.as_secs_f64()));

        let mut actions = match self.agent {
            Agent::Idle => Vec::new(),
            Agent::Reference => {
                let token = self.credentials.token().await?;
                self.tunnel.call::<Answer>(Method::GET, &format!("{path}/answer"), &token, None).await?.repair
            }
        };
        actions.push(json!({"action_type": "submit"}));
        let mut result = None;
        for (index, action) in actions.into_iter().enumerate() {
            say(&format!("step {}: {}", index + 1, action["action_type"].as_str().unwrap_or_default()));
            let body = Some(json!({"action": action}));
            let stepped: Stepped =
                self.tunnel.call(Method::POST, &format!("{path}/step"), &started.token, body).await?;
            played.total_reward += stepped.reward;
            result = stepped.info.result;
            if stepped.done {
                break;
            }
        }
        result.context("the episode gave no result")
    }

    async fn reset(&self, options: &Value) -> Result<(Started, Duration)> {
        let (token, began) = (self.credentials.token().await?, Instant::now());
        Ok((self.tunnel.call(Method::POST, "/v1/episodes", &token, Some(options.clone())).await?, began.elapsed()))
    }
}
