//! One episode of a proof, played through the public API.

use std::time::Duration;

use anyhow::{Context, Result};
use http::Method;
use kube::{Client, ResourceExt, api::ListParams};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Validator, cheats::Start};
use crate::{
    cluster::{self, KubeContext},
    diagnosis::evidence,
    episodes::types::{Answer, EpisodeResult, Started, Stepped},
    eval::step,
    objects::kinds,
    scenarios::types::MAX_STEPS,
    server::problem::Problem,
    util::input,
};

/// How long to wait for a place while other episodes have the cluster.
const AWAIT_PLACE_SECONDS: u64 = 900;

pub struct ValidationRun<'a> {
    validator: &'a Validator,
    pub started: Started,
    pub answer: Answer,
    /// With nothing but the episode's token.
    pub client: Client,
    pub result: Option<EpisodeResult>,
    /// Of each action that `play` has taken.
    pub outputs: Vec<String>,
    /// What each program said that ended badly.
    pub failed_programs: Vec<String>,
}

impl<'a> ValidationRun<'a> {
    pub async fn start(validator: &'a Validator, scenario: &str, seed: i64) -> Result<Self> {
        Self::reset(
            validator,
            json!({"scenario": scenario, "seed": seed, "max_steps": MAX_STEPS}),
        )
        .await
    }

    /// For a wrong repair, which may pass through a state that is right.
    pub async fn start_unsettled(validator: &'a Validator, scenario: &str, seed: i64) -> Result<Self> {
        Self::reset(
            validator,
            json!({"scenario": scenario, "seed": seed, "max_steps": MAX_STEPS, "settle": false}),
        )
        .await
    }

    async fn reset(validator: &'a Validator, options: Value) -> Result<Self> {
        let started: Started = cluster::poll(cluster::after(AWAIT_PLACE_SECONDS), Duration::from_secs(2), || async {
            let reset = async {
                validator
                    .tunnel
                    .post_once("/v1/episodes", &validator.credentials.token().await?, options.clone())
                    .await
            };
            match reset.await {
                Err(error)
                    if error
                        .downcast_ref::<Problem>()
                        .is_some_and(|problem| problem.status == 429) =>
                {
                    Err(error)
                }
                outcome => Ok(outcome),
            }
        })
        .await??;
        validator.open.lock().insert(started.id.clone());
        let answer = validator
            .call(Method::GET, &format!("/v1/episodes/{}/answer", started.id), None)
            .await?;
        Ok(Self {
            validator,
            client: validator.callers.with_token(&started.token)?,
            started,
            answer,
            result: None,
            outputs: Vec::new(),
            failed_programs: Vec::new(),
        })
    }

    pub async fn get<T: DeserializeOwned>(&self, rest: &str) -> Result<T> {
        self.validator
            .tunnel
            .call(
                Method::GET,
                &format!("/v1/episodes/{}{rest}", self.started.id),
                &self.started.token,
                None,
            )
            .await
    }

    /// The namespace as it is now, which is its start if no action has been taken.
    pub async fn read_start(&self) -> Result<Start> {
        let namespace = &self.started.namespace;
        let (snapshot, history) = evidence::objects(&self.client, namespace)
            .await
            .doing("reading the app")?
            .split();
        let budgets = cluster::dynamic(&self.client, kinds::BUDGET, namespace)
            .list_metadata(&ListParams::default())
            .await;
        let budgets = budgets
            .doing("reading the app")?
            .iter()
            .map(ResourceExt::name_any)
            .collect();
        Ok(Start {
            snapshot,
            history,
            budgets,
        })
    }

    pub async fn step(&mut self, action: &Value) -> Result<Stepped> {
        let stepped = step::until_judged(&self.validator.tunnel, &self.started, action).await?;
        self.result.clone_from(&stepped.info.result);
        Ok(stepped)
    }

    /// Stops when the episode ends. Returns what the cluster refused.
    pub async fn play(&mut self, actions: &[Value]) -> Result<Vec<String>> {
        let mut refusals = Vec::new();
        for action in actions {
            if self.result.is_none() {
                let info = self.step(action).await?.info;
                let output = info.output.unwrap_or_default();
                if let Some(code @ 1..) = info.exit_code {
                    let said = input::clip(&output, 300);
                    self.failed_programs
                        .push(format!("a program ended with {code}: {said:?}"));
                }
                self.outputs.push(output);
                refusals.extend(info.error);
            }
        }
        Ok(refusals)
    }

    pub async fn submit(&mut self) -> Result<EpisodeResult> {
        self.play(&[json!({"action_type": "submit"})]).await?;
        self.result.clone().context("the episode gave no result")
    }

    /// For after an error too, so that a failed trial holds no place.
    pub async fn end(self) {
        if self.result.is_none() {
            self.validator.end(&self.started.id).await;
        }
        self.validator.open.lock().remove(&self.started.id);
    }
}
