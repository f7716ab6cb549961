//! `Episode`: one attempt at a scenario. Its status holds all that a restarted server needs to go on.

#![expect(
    clippy::duplicated_attributes,
    reason = "two printer columns may well have the same type"
)]

use std::collections::BTreeMap;

use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::checks::Baselines;
use super::types::{EpisodeResult, IdempotencyRecord, InvalidActions, Phase, StatusSet, StepRecord};
use crate::{
    checks::ledger::Ledger,
    objects::{
        condition::Conditions,
        schema::any_objects,
        undo::record::{Edit, Restored},
    },
    scenarios::{rules::resolved::Rules, types::MAX_STEPS},
    util::{clock::Time, units::HumanDuration},
};

pub const READY: &str = "Ready";
pub const CLEANED_UP: &str = "CleanedUp";
/// The reasons of results that say nothing of the scenario: another try at the same episode may well begin.
pub const INTERRUPTED: &str = "the preparation was interrupted";
pub const ENDED_EARLY: &str = "the episode was ended before it began";

/// On an Episode that a reset has made: `BY_KEY` or `BY_CONNECTION`.
pub const AWAITED: &str = "breakfix.dev/awaited-by";
/// The reset can be sent again after a restart of the server.
pub const BY_KEY: &str = "key";
/// Only the server that took the reset knows whom to answer.
pub const BY_CONNECTION: &str = "connection";

/// The scenario, the seed and the reset options.
#[derive(Clone, Debug, PartialEq, CustomResource, Serialize, Deserialize, KubeSchema)]
#[kube(
    group = "breakfix.dev",
    version = "v1alpha1",
    kind = "Episode",
    namespaced,
    status = "EpisodeStatus",
    category = "breakfix",
    doc = "One attempt at a scenario, in a namespace of its own.",
    printcolumn(name = "Scenario", type_ = "string", json_path = ".spec.scenario"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Outcome", type_ = "string", json_path = ".status.result.outcome"),
    printcolumn(name = "Score", type_ = "number", json_path = ".status.result.score"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[x_kube(
    validation = Rule::new("self == oldSelf").message("an Episode's spec is immutable"),
    validation = Rule::new("!has(self.timeLimit) || (duration(self.timeLimit) >= duration('1s') && duration(self.timeLimit) <= duration('90m'))")
        .message("timeLimit must be from 1s to 90m")
)]
#[serde(rename_all = "camelCase")]
pub struct EpisodeSpec {
    #[schemars(length(max = 253))]
    pub scenario: String,
    #[schemars(range(min = 0))]
    pub seed: i64,
    /// The scenario's by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = MAX_STEPS))]
    pub max_steps: Option<i32>,
    /// The scenario's by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_limit: Option<HumanDuration>,
    #[serde(default = "yes")]
    pub settle: bool,
    #[serde(default)]
    pub invalid_actions: InvalidActions,
    #[serde(default)]
    pub status_set: StatusSet,
    /// The reset left the scenario open, so the seed draws the app's names even if the scenario has `stableNames`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub draw_names: bool,
    /// If the episode cannot be prepared, its own namespace stays until the Episode is deleted or pruned.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keep_namespace: bool,
    /// The reset turned the app's noise off.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub without_noise: bool,
    /// The sample app may be that of an earlier episode, and may serve a later one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reuse: bool,
    /// The user whose reset it waits for, with its clock stopped.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1000))]
    pub prepared_for: Option<String>,
    /// Of the reset that made it, if that had an `Idempotency-Key`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<IdempotencyRecord>,
}

fn yes() -> bool {
    true
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct EpisodeStatus {
    pub phase: Phase,
    /// How far the phase `Preparing` has come.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preparation: Option<Preparation>,
    /// Its reset has not been answered. Unless it is by this time, the episode ends and frees its place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub awaits_reset_until: Option<Time>,
    pub namespace: Option<String>,
    /// The preparation failed, and the namespace stays as long as the Episode.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub namespace_kept: bool,
    /// With `spec.reuse`, on the sample app.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reuse: Option<Reuse>,
    /// The episode's ServiceAccount.
    pub account: Option<String>,
    pub rules: Option<Rules>,
    /// The UID and generation of the Scenario that the rules are from.
    pub scenario_version: Option<String>,
    /// How the nodes that the scenario names were before it.
    pub nodes: Vec<NodeRecord>,
    /// In an existing namespace: each write of the scenario and of a step, until it has been taken back.
    pub edits: Vec<Edit>,
    /// Where kubectl may write too: how the objects in the scope were, until the differences have become edits.
    #[schemars(schema_with = "any_objects")]
    pub objects: Vec<Value>,
    /// Once the edited objects are back.
    pub restored: Option<Restored>,
    /// What each of the grader's checks noted before the fault.
    #[serde(flatten)]
    pub baselines: Baselines,
    /// The checks that the faults alone fail.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failing_at_start: Vec<String>,
    /// Where a Fault is in force: a digest of each workload's template and each Service, to tell what the agent changed.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub specs_at_start: BTreeMap<String, String>,
    /// For the observation, each as `Kind/name`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub other_objects: Vec<String>,
    /// The prober's, as of the last step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ledger: Option<Ledger>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restart_test: Option<RestartTest>,
    /// A check turned the repair down, and no step has written since.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub rejected: bool,
    /// The last step has been taken, and its verdict needed more time. It stays once the episode has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub awaits_verdict: Option<AwaitedVerdict>,
    /// Of the reset that claimed a prepared episode, if that had an `Idempotency-Key`.
    pub request: Option<IdempotencyRecord>,
    pub started_at: Option<Time>,
    pub deadline: Option<Time>,
    /// Health score times the share of probes that succeed, at the start.
    pub first_potential: f64,
    /// The same after the last step.
    pub potential: f64,
    /// Whether any action has changed something.
    pub written: bool,
    /// Whether anyone has read the answer before the end.
    pub answer_read: bool,
    pub steps: Vec<StepRecord>,
    pub result: Option<EpisodeResult>,
    pub finished_at: Option<Time>,
    pub conditions: Conditions,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Preparation {
    pub stage: Stage,
    /// How many entries of the scenario's `faults` have been carried out.
    pub faults_done: i32,
    /// When the stage, or its present entry, began.
    pub since: Time,
    pub deadline: Time,
    /// No restart of the server moves the deadline past this.
    pub latest_deadline: Time,
    /// Those that the seed chose among, so that a restarted server makes the same plan.
    pub workers: Vec<String>,
}

/// An app that serves one episode after another.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Reuse {
    /// The app's names and passwords follow from it.
    pub secret: String,
    /// How many episodes it has served before this one.
    pub earlier_episodes: i32,
    /// By `Kind/name`: the objects that may be kept, as they were when the app last worked before a fault.
    pub baseline: BTreeMap<String, Digests>,
    /// When the app was ready for this episode. The agent is shown nothing older.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_at: Option<Time>,
    /// The episode has ended, and another may take the app until then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spare_until: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Digests {
    /// Of what the scenario asked for.
    pub manifest: String,
    /// Of the resource versions of the object and of all that it owns.
    pub versions: String,
}

/// What the grader has done to a repaired app, to see whether the repair lasts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct RestartTest {
    /// Of the templates and settings that are being tested.
    pub digest: String,
    /// How often pods have been replaced.
    pub attempts: i32,
    /// When it last did something.
    pub since: Time,
    pub replaced: Vec<String>,
    /// Until the ledger has been read again.
    pub replaced_a_changed_store: bool,
    /// Those that have been run.
    pub cron_jobs: Vec<String>,
    /// The last one's Job, until that has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
    /// Once the scenario's trigger has been repeated: when that is over.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub triggered_until: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AwaitedVerdict {
    pub since: Time,
    pub submitted: bool,
    /// If no step has asked for it by then, the controller comes to it alone.
    pub asked_for_until: Time,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Stage {
    #[default]
    Deploying,
    AwaitingApp,
    Injecting,
    AwaitingSymptom,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NodeRecord {
    pub name: String,
    pub unschedulable: bool,
    pub labels: BTreeMap<String, String>,
    #[schemars(schema_with = "any_objects")]
    pub taints: Vec<Value>,
}

impl Episode {
    pub fn phase(&self) -> Phase {
        self.status.as_ref().map(|status| status.phase).unwrap_or_default()
    }

    /// The name of its ServiceAccount, once it has one.
    pub fn account(&self) -> Option<&str> {
        self.status.as_ref()?.account.as_deref()
    }

    /// Whether it was prepared ahead, and no reset has claimed it.
    pub fn is_prepared(&self) -> bool {
        self.spec.prepared_for.is_some() && self.status.as_ref().is_none_or(|status| status.started_at.is_none())
    }

    /// Why it ended without having begun, if it did.
    pub fn never_began(&self) -> Option<&str> {
        let status = self.status.as_ref().filter(|status| status.started_at.is_none())?;
        Some(&status.result.as_ref()?.reason)
    }

    pub fn request(&self) -> Option<&IdempotencyRecord> {
        self.spec
            .request
            .as_ref()
            .or_else(|| self.status.as_ref()?.request.as_ref())
    }

    pub fn reuse(&self) -> Option<&Reuse> {
        self.status.as_ref()?.reuse.as_ref()
    }

    pub fn keeps_namespace(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.namespace_kept)
    }

    pub fn is_cleaned_up(&self) -> bool {
        self.status
            .as_ref()
            .is_some_and(|status| status.conditions.holds(CLEANED_UP))
    }
}

impl EpisodeSpec {
    /// With every option at its default.
    pub fn new(scenario: &str, seed: i64) -> Self {
        Self {
            scenario: scenario.to_owned(),
            seed,
            max_steps: None,
            time_limit: None,
            settle: yes(),
            invalid_actions: InvalidActions::default(),
            status_set: StatusSet::default(),
            draw_names: false,
            keep_namespace: false,
            without_noise: false,
            reuse: false,
            prepared_for: None,
            request: None,
        }
    }
}
