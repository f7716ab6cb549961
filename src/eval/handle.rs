//! A running episode as its agent has it: the token, and the record of what is done with it.

use std::{
    collections::BTreeSet,
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use anyhow::Result;
use http::Method;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{
    Watcher,
    reports::outcome::Tokens,
    step,
    trajectory::{Record, Step, Writer},
};
use crate::{
    actions::types::Move,
    client::{Tunnel, refusal_status},
    cluster,
    episodes::types::{EpisodeView, Phase, Started, StepInfo, Stepped},
    observation::types::Observation,
    util::clock::Time,
};

const SAMPLE_EVERY: Duration = Duration::from_secs(1);
/// Longer than a step that an agent may have left under way, and than a verdict that the controller is coming to.
const AWAIT_TURN_SECONDS: u64 = 300;
const MAX_SAID_BYTES: usize = 1024 * 1024;

pub struct EpisodeHandle {
    pub started: Started,
    pub tokens: Mutex<Option<Tokens>>,
    /// In tries that a model's provider failed, and in the pauses after them.
    pub lost_to_provider: Mutex<Duration>,
    /// Whether the provider has answered, and has not failed since.
    pub provider_answers: AtomicBool,
    /// Each with the name that stands for it in what the agent says.
    secrets: Vec<(String, String)>,
    tunnel: Arc<Tunnel>,
    trajectory: Arc<Writer>,
    watcher: Arc<dyn Watcher>,
    label: String,
    began: (Instant, Time),
    recorded_steps: Mutex<BTreeSet<u32>>,
    said_bytes: Mutex<usize>,
}

impl EpisodeHandle {
    pub fn new(
        started: Started,
        tunnel: Arc<Tunnel>,
        trajectory: Arc<Writer>,
        watcher: Arc<dyn Watcher>,
        label: String,
        mut secrets: Vec<(String, String)>,
    ) -> Self {
        secrets.push(("token".to_owned(), started.token.clone()));
        Self {
            started,
            tunnel,
            trajectory,
            watcher,
            label,
            secrets,
            lost_to_provider: Mutex::default(),
            provider_answers: AtomicBool::new(false),
            began: (Instant::now(), Time::now()),
            tokens: Mutex::default(),
            recorded_steps: Mutex::default(),
            said_bytes: Mutex::default(),
        }
    }

    pub fn path(&self, rest: &str) -> String {
        format!("/v1/episodes/{}{rest}", self.started.id)
    }

    pub fn seconds(&self) -> f64 {
        self.began.0.elapsed().as_millis() as f64 / 1000.0
    }

    pub fn began(&self) -> Time {
        self.began.1
    }

    pub fn stage(&self, stage: &str) {
        self.watcher.stage(&self.label, stage);
    }

    pub fn warn(&self, warning: &str) {
        self.watcher.warn(&self.label, warning);
        self.say(&format!("warning: {warning}"));
    }

    pub async fn get<T: DeserializeOwned>(&self, rest: &str) -> Result<T> {
        self.tunnel
            .call(Method::GET, &self.path(rest), &self.started.token, None)
            .await
    }

    pub async fn step(&self, action: Value) -> Result<Stepped> {
        let sent = Instant::now();
        let stepped = step::until_judged(&self.tunnel, &self.started, &action).await?;
        self.record_step(action, &stepped, sent.elapsed());
        Ok(stepped)
    }

    pub fn record_step(&self, action: Value, stepped: &Stepped, took: Duration) {
        let Stepped {
            observation,
            reward,
            done,
            info,
        } = stepped;
        if info.pending.is_some() {
            return;
        }
        let summary = Move::parse(&action).map_or("invalid".to_owned(), |chosen| chosen.action.summary());
        self.stage(&format!("step {}: {summary}", observation.step));
        self.recorded_steps.lock().insert(observation.step);
        self.record_health(observation);
        self.trajectory.write(&Record::Step(Box::new(Step {
            t: self.seconds(),
            sent: Some(self.began.0.elapsed().saturating_sub(took).as_millis() as f64 / 1000.0),
            step: observation.step,
            summary,
            action,
            reward: Some(*reward),
            done: *done,
            info: json!(info),
            observation: json!(observation),
        })));
    }

    fn record_health(&self, observation: &Observation) {
        self.trajectory.write(&Record::Health {
            t: self.seconds(),
            vitals: observation.vitals(),
        });
    }

    pub fn without_secrets(&self, text: &str) -> String {
        let blank = |text: String, (name, value): &(String, String)| text.replace(value, &format!("<{name}>"));
        self.secrets.iter().fold(text.to_owned(), blank)
    }

    pub fn steps_taken(&self) -> u32 {
        self.recorded_steps.lock().last().copied().unwrap_or(0)
    }

    /// Keeps the agent's own words, up to a limit, so that one that prints without end cannot fill the disk.
    pub fn say(&self, text: &str) {
        let mut said = self.said_bytes.lock();
        if *said > MAX_SAID_BYTES {
            return;
        }
        // A record's own fields count too, or empty lines would be free.
        *said += text.len() + 40;
        let text = if *said > MAX_SAID_BYTES {
            "(the rest is not kept: over 1 MiB)"
        } else {
            text
        };
        self.trajectory.write(&Record::Say {
            t: self.seconds(),
            text: self.without_secrets(text),
        });
    }

    /// Samples the app's health, and returns once the episode has ended.
    pub async fn watch(&self) {
        self.record_health(&self.started.observation);
        loop {
            sleep(SAMPLE_EVERY).await;
            match self.get("/observation").await {
                Ok(observation) => self.record_health(&observation),
                Err(error) if matches!(refusal_status(&error), Some(401 | 404 | 409)) => return,
                // A gap in the plot is no reason to stop an episode.
                Err(_) => {}
            }
        }
    }

    /// Submits if the episode still runs, and gives the server's own account of it.
    pub async fn conclude(&self) -> Result<EpisodeView> {
        let view = cluster::poll(cluster::after(AWAIT_TURN_SECONDS), SAMPLE_EVERY, || async {
            let view: EpisodeView = self.get("").await?;
            if view.phase == Phase::Finished {
                return Ok(view);
            }
            self.stage("submitting");
            match self.step(json!({"action_type": "submit"})).await {
                Err(error) if refusal_status(&error) != Some(409) => Err(error),
                _ => self.get("").await,
            }
        })
        .await?;
        self.record_unseen_steps(&view);
        Ok(view)
    }

    fn record_unseen_steps(&self, view: &EpisodeView) {
        let recorded = self.recorded_steps.lock();
        for (step, kept) in (1..).zip(&view.steps).filter(|(step, _)| !recorded.contains(step)) {
            let done = step as usize == view.steps.len();
            let result = view.result.clone().filter(|_| done);
            self.trajectory.write(&Record::Step(Box::new(Step {
                // By the server's clock, which may differ from this one.
                t: kept.at.since(self.began.1).as_secs_f64().min(self.seconds()),
                sent: None,
                step,
                summary: kept.action.clone(),
                action: Value::Null,
                reward: kept.reward,
                done,
                info: json!(StepInfo {
                    error: kept.error.clone(),
                    result,
                    ..StepInfo::default()
                }),
                observation: Value::Null,
            })));
        }
    }
}
