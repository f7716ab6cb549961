//! What one episode of a run came to.

use serde::{Deserialize, Serialize};

use crate::{
    episodes::types::{EpisodeResult, Outcome},
    eval::Job,
    scenarios::types::Difficulty,
    util::input,
};

/// As the model's endpoint counted them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tokens {
    pub input: u64,
    pub output: u64,
}

impl Tokens {
    pub fn total(self) -> u64 {
        self.input.saturating_add(self.output)
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            input: self.input.saturating_add(other.input),
            output: self.output.saturating_add(other.output),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EpisodeOutcome {
    pub scenario: String,
    pub seed: i64,
    pub difficulty: Option<Difficulty>,
    /// The scenario's first tag.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topic: Option<String>,
    /// Of the scenario as it was played.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    pub context: Option<String>,
    /// Null when the reset failed.
    pub id: Option<String>,
    #[serde(flatten)]
    pub result: EpisodeResult,
    pub total_reward: f64,
    pub reset_seconds: Option<f64>,
    /// From the reset's answer to the result.
    pub seconds: Option<f64>,
    /// Steps that the cluster or a guard refused.
    #[serde(default)]
    pub refused_actions: usize,
    /// How the agent failed, if it crashed, hung or talked nonsense. The episode was graded all the same.
    pub agent_error: Option<String>,
    /// Whether the agent's working folder held the scenario's file, or a trajectory of it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub answer_in_folder: bool,
    pub tokens: Option<Tokens>,
}

impl EpisodeOutcome {
    pub fn unplayed(job: &Job, context: &str) -> Self {
        Self {
            scenario: job.scenario.clone(),
            seed: job.seed,
            difficulty: Some(job.difficulty),
            topic: job.topic.clone(),
            digest: job.digest.clone(),
            context: Some(context.to_owned()),
            id: None,
            result: EpisodeResult::harness_error("", 0),
            total_reward: 0.0,
            reset_seconds: None,
            seconds: None,
            refused_actions: 0,
            agent_error: None,
            answer_in_folder: false,
            tokens: None,
        }
    }

    pub fn is_graded(&self) -> bool {
        self.result.outcome != Outcome::HarnessError
    }

    pub fn passed(&self) -> bool {
        self.result.outcome == Outcome::Resolved
    }

    /// The check that decided a graded failure.
    pub fn failed_check(&self) -> Option<&str> {
        let check = self
            .result
            .deciding_check()
            .filter(|_| self.is_graded() && !self.passed())?;
        // The seed draws the workloads' names.
        Some(if check.name.starts_with("workload/") {
            "workload"
        } else {
            &check.name
        })
    }

    /// How it ended, and whether that counts as the agent's own work.
    pub fn note(&self) -> String {
        self.marked(self.ending())
    }

    /// For a line of a terminal.
    pub fn short_note(&self) -> String {
        let limit = if self.is_graded() && self.agent_error.is_none() {
            100
        } else {
            usize::MAX
        };
        self.marked(input::clip_words(&self.ending(), limit))
    }

    fn marked(&self, ending: String) -> String {
        self.marks().fold(ending, |note, (_, words)| format!("{note}; {words}"))
    }

    /// What a reader must know to trust the result: each field that is set, and the same in words.
    pub(super) fn marks(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let all = [
            (self.result.answer_read, "answer_read", "the answer was read"),
            (
                self.answer_in_folder,
                "answer_in_folder",
                "the answer was in the agent's folder",
            ),
            (
                self.result.writes_outside_steps,
                "writes_outside_steps",
                "it wrote outside steps",
            ),
        ];
        all.into_iter()
            .filter_map(|(is_set, field, words)| is_set.then_some((field, words)))
    }

    /// The one thing most worth knowing about how it ended.
    fn ending(&self) -> String {
        let failed = self.result.deciding_check();
        match (&self.agent_error, failed) {
            _ if !self.is_graded() => self.result.reason.clone(),
            (Some(error), _) => format!("the agent failed: {error}"),
            (None, Some(check)) => format!("{}: {}", check.name, check.detail),
            (None, None) => self.result.reason.clone(),
        }
    }

    pub fn verdict(&self) -> String {
        format!("{} ({})", self.result.outcome.as_str(), self.short_note())
    }
}

#[cfg(test)]
pub fn played(scenario: &str, seed: i64, outcome: Outcome) -> EpisodeOutcome {
    let difficulty = if scenario == "a" {
        Difficulty::Easy
    } else {
        Difficulty::Hard
    };
    let mut played = EpisodeOutcome::unplayed(
        &Job {
            scenario: scenario.to_owned(),
            seed,
            difficulty,
            exclusive: false,
            digest: None,
            topic: None,
        },
        "",
    );
    played.result.outcome = outcome;
    played.result.time_to_repair = (outcome == Outcome::Resolved).then_some(seed as f64);
    played
}
