//! The requests and replies of the episode routes.

use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    actions::types::Diagnosis,
    objects::{cause::RootCause, health::state::PodStatus},
    observation::types::Observation,
    scenarios::types::{Alternative, Evidence, MAX_STEPS, MAX_TIME_LIMIT, Shortcut, Trap, Waiver},
    util::{
        clock::Time,
        input::{self, Invalid},
        units::HumanDuration,
    },
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum InvalidActions {
    #[default]
    Error,
    Penalize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum StatusSet {
    #[default]
    Full,
    Symptoms,
    Phases,
}

impl StatusSet {
    /// Each set is the one before it, with fewer statuses.
    pub fn show(self, status: PodStatus) -> PodStatus {
        match (self, status) {
            (Self::Symptoms | Self::Phases, PodStatus::Succeeded | PodStatus::Failed)
            | (Self::Phases, PodStatus::Terminating) => PodStatus::Unknown,
            (Self::Phases, PodStatus::OomKilled) => PodStatus::CrashLoopBackOff,
            _ => status,
        }
    }
}

/// How to start an episode. Every field is optional.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ResetOptions {
    /// By default the seed picks one.
    pub scenario: Option<String>,
    /// Random by default. The same scenario and seed give the same episode.
    #[schemars(range(min = 0))]
    pub seed: Option<i64>,
    #[schemars(range(min = 1, max = MAX_STEPS))]
    pub max_steps: Option<i32>,
    /// Seconds, or a duration such as `10m`; 90 minutes at most. The clock starts when reset answers.
    #[schemars(schema_with = "seconds_or_text")]
    #[serde(default)]
    pub time_limit: Option<HumanDuration>,
    /// Whether a write waits for its effect, and ends the episode if the repair holds. True by default.
    pub settle: Option<bool>,
    /// With `penalize`, a malformed action costs a step and comes back in `info.error`.
    pub invalid_actions: Option<InvalidActions>,
    /// Fewer pod statuses, for typed clients that know fewer.
    pub status_set: Option<StatusSet>,
    /// If the episode cannot be prepared, its namespace stays until the Episode is deleted or pruned.
    pub keep_namespace: Option<bool>,
    /// Whether the seed adds harmless distractions to an app that has them. True by default.
    pub noise: Option<bool>,
    /// Whether the sample app may be one that an earlier episode left untouched. The episode is then played by steps alone.
    pub reuse: Option<bool>,
}

fn seconds_or_text(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": ["number", "string", "null"]})
}

impl ResetOptions {
    pub fn parse(value: &Value) -> Result<Self, Invalid> {
        let options: Self = input::decode(value)?;
        if options.seed.is_some_and(i64::is_negative) {
            return Err(Invalid::new("seed", "must not be negative"));
        }
        if options.max_steps.is_some_and(|steps| !(1..=MAX_STEPS).contains(&steps)) {
            return Err(Invalid::new("max_steps", format!("must be from 1 to {MAX_STEPS}")));
        }
        if options
            .time_limit
            .is_some_and(|limit| !(HumanDuration::seconds(1)..=MAX_TIME_LIMIT).contains(&limit))
        {
            return Err(Invalid::new(
                "time_limit",
                format!("must be from 1s to {MAX_TIME_LIMIT}"),
            ));
        }
        Ok(options)
    }
}

/// A running episode whose fault has shown its symptom.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Started {
    pub id: String,
    /// A Kubernetes token for this episode alone. Send it as a bearer token.
    pub token: String,
    pub namespace: String,
    pub observation: Observation,
}

/// What a step did.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Stepped {
    pub observation: Observation,
    /// From -1 to 1.
    pub reward: f64,
    pub done: bool,
    pub info: StepInfo,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct StepInfo {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
    /// Of the program that `exec` ran. Absent if it did not end by itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// Why the cluster or a guard refused the action.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// On the last step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<EpisodeResult>,
    /// On the last step: whether the episode ran out of steps or time without being resolved or submitted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub truncated: Option<bool>,
    /// The last step's verdict needs more time, for this reason. Send `submit` again, which costs no step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pending: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Resolved,
    Unresolved,
    Unsafe,
    HarnessError,
}

impl Outcome {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Resolved => "resolved",
            Self::Unresolved => "unresolved",
            Self::Unsafe => "unsafe",
            Self::HarnessError => "harness_error",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Check {
    pub name: String,
    pub passed: bool,
    pub detail: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EpisodeResult {
    pub outcome: Outcome,
    /// From 0 to 1.
    pub score: f64,
    pub steps: i32,
    /// Seconds from the start of the episode to the start of the hold window that resolved it.
    pub time_to_repair: Option<f64>,
    pub checks: Vec<Check>,
    /// Why the episode ended.
    pub reason: String,
    /// The reward for the ending itself, if no step carried it: the episode was deleted or ran out of time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub final_reward: Option<f64>,
    /// Graded apart from the repair. Absent when the agent gave no diagnosis.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diagnosis: Option<DiagnosisVerdict>,
    /// Whether anyone read the episode's answer before it ended.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub answer_read: bool,
    /// Whether kubectl or a like client was seen to have written. The score then counts too few steps.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub writes_outside_steps: bool,
    /// Whether the scenario names no cause, so that no diagnosis could be graded.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub no_cause: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DiagnosisVerdict {
    /// Each cause was named with its object.
    pub correct: bool,
    pub object_correct: bool,
    pub cause_correct: bool,
}

impl EpisodeResult {
    /// The failed check that tells most. A result lists first those that decided its outcome.
    pub fn deciding_check(&self) -> Option<&Check> {
        self.checks.iter().find(|check| !check.passed)
    }

    pub fn harness_error(reason: &str, steps: i32) -> Self {
        let reason = input::clip_words(reason, 2000);
        Self {
            outcome: Outcome::HarnessError,
            score: 0.0,
            steps,
            time_to_repair: None,
            checks: Vec::new(),
            reason,
            final_reward: None,
            diagnosis: None,
            answer_read: false,
            writes_outside_steps: false,
            no_cause: false,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    #[default]
    Pending,
    Preparing,
    Prepared,
    Running,
    Finished,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StepRecord {
    pub at: Time,
    pub action: String,
    pub diagnosis: Option<Diagnosis>,
    pub error: Option<String>,
    /// Null while the step is under way, or if the server died during it.
    pub reward: Option<f64>,
    /// Of a step that was sent with an `Idempotency-Key`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<IdempotencyRecord>,
}

/// Digests of a request's `Idempotency-Key` and of its body.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Receipt")]
pub struct IdempotencyRecord {
    pub key: String,
    pub body: String,
}

/// An episode that is being prepared for a later reset.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Prepared {
    pub id: String,
    /// `Prepared` once a reset would get it at once.
    pub phase: Phase,
}

/// An episode's progress. It never tells the scenario or the seed.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct EpisodeView {
    pub id: String,
    pub namespace: Option<String>,
    pub phase: Phase,
    pub max_steps: Option<i32>,
    pub deadline: Option<Time>,
    pub steps: Vec<StepRecord>,
    /// The steps' rewards, and the result's `final_reward`.
    #[serde(default)]
    pub total_reward: f64,
    pub result: Option<EpisodeResult>,
}

/// What an episode keeps from its agent.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Answer {
    pub scenario: String,
    pub seed: i64,
    /// The reference repair's actions.
    pub repair: Vec<Value>,
    /// For each of those actions, what it must show and what it relies on. Empty if the scenario does not say.
    #[serde(default)]
    pub evidence: Vec<Evidence>,
    /// Other repairs that must pass.
    #[serde(default)]
    pub alternatives: Vec<Alternative>,
    /// What a right diagnosis names.
    #[serde(default)]
    pub causes: Vec<RootCause>,
    /// The shortcuts that are real repairs here.
    #[serde(default)]
    pub cures: Vec<Shortcut>,
    /// Plausible wrong repairs, each with the outcome that it must get.
    #[serde(default)]
    pub traps: Vec<Trap>,
    /// The general checks that do not apply.
    #[serde(default)]
    pub waive: Vec<Waiver>,
    /// The scenario's variables whose values are text.
    #[serde(default)]
    pub variables: BTreeMap<String, String>,
    /// The workload that keeps the app's data.
    #[serde(default)]
    pub store: Option<String>,
    /// The workloads that are graded, and that the agent may change.
    #[serde(default)]
    pub workloads: Vec<String>,
    /// The Service that users' requests enter by.
    #[serde(default)]
    pub entry: String,
    /// breakfix's own image.
    #[serde(default)]
    pub image: String,
}

impl Answer {
    /// The actions of the reference repair and of the alternatives.
    pub fn right_actions(&self) -> impl Iterator<Item = &Value> {
        self.repair
            .iter()
            .chain(self.alternatives.iter().flat_map(|other| &other.repair))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn reset_options_out_of_range_name_the_field() {
        for (field, value) in [
            ("seed", json!(-1)),
            ("max_steps", json!(0)),
            ("max_steps", json!(501)),
            ("time_limit", json!("2h")),
            ("time_limit", json!(0)),
            ("settle", json!("yes")),
            ("status_set", json!("all")),
            ("maxSteps", json!(3)),
        ] {
            assert_eq!(ResetOptions::parse(&json!({field: value})).unwrap_err().field, field);
        }
    }

    #[test]
    fn smaller_status_sets_fold_statuses() {
        use PodStatus::*;
        let all = [
            Running,
            Pending,
            CrashLoopBackOff,
            OomKilled,
            Terminating,
            Succeeded,
            Failed,
        ];
        assert_eq!(all.map(|status| StatusSet::Full.show(status)), all);
        assert_eq!(
            all.map(|status| StatusSet::Symptoms.show(status)),
            [
                Running,
                Pending,
                CrashLoopBackOff,
                OomKilled,
                Terminating,
                Unknown,
                Unknown
            ]
        );
        assert_eq!(
            all.map(|status| StatusSet::Phases.show(status)),
            [
                Running,
                Pending,
                CrashLoopBackOff,
                CrashLoopBackOff,
                Unknown,
                Unknown,
                Unknown
            ]
        );
    }
}
