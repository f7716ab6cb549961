//! `Scenario`: an app, its faults, the objective, the checks and a reference repair.
//!
//! The parts that may hold `${variables}` have no fixed schema. They get their types once a seed has filled them in.

#![expect(
    clippy::duplicated_attributes,
    reason = "two printer columns may well have the same type"
)]

use std::collections::BTreeMap;

use kube::{CustomResource, KubeSchema};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::types::{Alternative, Difficulty, MAX_STEPS, ScenarioSummary, Shortcut, Split, Trap, Waiver};
use crate::{
    objects::{
        condition::Conditions,
        schema::{any_object, any_objects},
    },
    util::{hash, units::HumanDuration},
};

pub const VALID: &str = "Valid";
pub const MAX_HOLD: HumanDuration = HumanDuration::seconds(15);

/// An app, what breaks it and what mends it.
#[derive(Clone, Debug, PartialEq, CustomResource, Serialize, Deserialize, KubeSchema)]
#[kube(
    group = "breakfix.dev",
    version = "v1alpha1",
    kind = "Scenario",
    status = "ScenarioStatus",
    category = "breakfix",
    doc = "A failure that episodes can play.",
    printcolumn(name = "Difficulty", type_ = "string", json_path = ".spec.difficulty"),
    printcolumn(
        name = "Valid",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Valid')].status"
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[x_kube(
    validation = Rule::new("duration(self.timeLimit) >= duration('1s') && duration(self.timeLimit) <= duration('90m')")
        .message("timeLimit must be from 1s to 90m"),
    validation = Rule::new("duration(self.hold) >= duration('1s') && duration(self.hold) <= duration('15s')")
        .message("hold must be from 1s to 15s")
)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ScenarioSpec {
    pub difficulty: Difficulty,
    /// For people who choose a scenario. No episode shows it.
    #[serde(default)]
    pub description: String,
    /// A few lines for people on why this happens in real systems. No episode shows them.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub background: String,
    /// Words to filter by.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// The two built-in scenarios that it is made of. In a file, this stands in for `app`, `faults` and the repairs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub compose: Vec<String>,
    #[serde(default)]
    pub split: Split,
    /// Whether the seven core actions are enough to repair it.
    #[serde(default)]
    pub core_actions: bool,
    /// What the agent is told. Scenarios that share the default cannot be told apart by it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub objective: Option<String>,
    #[serde(default = "default_max_steps")]
    #[schemars(range(min = 1, max = MAX_STEPS))]
    pub max_steps: i32,
    #[serde(default = "default_time_limit")]
    pub time_limit: HumanDuration,
    /// How long a repair must hold.
    #[serde(default = "default_hold")]
    pub hold: HumanDuration,
    /// What the cluster must have for the reference repair to work.
    #[serde(default)]
    pub needs: Vec<Need>,
    /// For each name, the values among which the seed chooses.
    #[serde(default)]
    #[schemars(schema_with = "choices")]
    pub variables: BTreeMap<String, Vec<Value>>,
    /// `builtin`, which is `sample`, `orders` or `kinto`; or `traffic` with `servers`, `manifests` or an existing `namespace`.
    #[schemars(schema_with = "any_object")]
    pub app: Value,
    /// The Deployment that gets the worker `${node}` to itself. By default the seed picks one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub isolate: Option<String>,
    /// In order: Fault specs without a duration or a namespace, and plain changes. A control has none.
    #[serde(default)]
    #[schemars(schema_with = "any_objects")]
    pub faults: Vec<Value>,
    /// The first fault is a `do: patch` of a Deployment, which then never starts the pods that the patch would replace.
    #[serde(default)]
    pub start_broken: bool,
    /// What must be seen before the episode starts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub symptom: Option<Value>,
    /// The CronJob that brings the fault back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recurring: Option<String>,
    /// A repair may not stop that CronJob, and its runs must succeed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub recurring_must_run: bool,
    /// What sets the failure off, after the faults: `exec`, `replace` or `spike`. The grader repeats it after a repair.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "any_objects")]
    pub trigger: Vec<Value>,
    /// What a right diagnosis names: each an `object` and a `cause`.
    #[serde(default)]
    #[schemars(schema_with = "any_objects")]
    pub causes: Vec<Value>,
    /// The reference repair's actions.
    #[schemars(schema_with = "any_objects")]
    pub repair: Vec<Value>,
    /// Other repairs that must pass.
    #[serde(default)]
    pub alternatives: Vec<Alternative>,
    /// The shortcuts that are real repairs here. The others must not pass.
    #[serde(default)]
    pub cures: Vec<Shortcut>,
    /// Plausible wrong repairs, each with the outcome that it must get.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub traps: Vec<Trap>,
    /// The scenario's own assertions, by http, sql, redis, prometheus or setting. One may be a variable.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "any_items")]
    pub checks: Vec<Value>,
    /// The general checks that do not apply. The objective leaves their rules out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waive: Vec<Waiver>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Need {
    MetricsApi,
    Prometheus,
    /// The agent may change expendable workers, so the episode takes the cluster alone.
    Nodes,
}

fn default_max_steps() -> i32 {
    20
}

fn default_time_limit() -> HumanDuration {
    HumanDuration::seconds(30 * 60)
}

fn default_hold() -> HumanDuration {
    HumanDuration::seconds(5)
}

fn any_items(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "array", "items": {"x-kubernetes-preserve-unknown-fields": true}})
}

fn choices(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "additionalProperties": {
        "type": "array", "minItems": 1, "items": {"x-kubernetes-preserve-unknown-fields": true}}})
}

impl Scenario {
    /// As if every cluster could play it.
    pub fn summary(&self) -> ScenarioSummary {
        ScenarioSummary {
            name: self.metadata.name.clone().unwrap_or_default(),
            difficulty: self.spec.difficulty,
            description: self.spec.description.clone(),
            max_steps: self.spec.max_steps,
            time_limit: self.spec.time_limit,
            exclusive: self.spec.is_exclusive(),
            core_actions: self.spec.core_actions,
            split: self.spec.split,
            existing_namespace: self.spec.existing_namespace().map(str::to_owned),
            traps: self.spec.traps.len(),
            tags: self.spec.tags.clone(),
            compose: self.spec.compose.clone(),
            digest: Some(self.spec.digest()),
            unavailable: None,
        }
    }
}

impl ScenarioSpec {
    /// Tags and background change no episode, so runs that differ only in them compare as equal.
    fn digest(&self) -> String {
        let played = Self {
            tags: Vec::new(),
            background: String::new(),
            ..self.clone()
        };
        hash::sha256(serde_json::json!(played).to_string().as_bytes())
    }

    /// An episode that touches a node takes the cluster alone.
    pub fn is_exclusive(&self) -> bool {
        let names_a_node = |fault: &Value| fault["target"]["kind"] == "Node" || fault["kind"] == "Node";
        self.needs.contains(&Need::Nodes) || self.faults.iter().any(names_a_node)
    }

    /// Whether an episode may be prepared ahead. One that waited must keep nobody else waiting, and no app broken.
    pub fn can_wait(&self) -> bool {
        !self.is_exclusive() && self.existing_namespace().is_none()
    }

    pub fn is_a_control(&self) -> bool {
        self.faults.is_empty() && self.trigger.is_empty()
    }

    /// Whether it deploys the image that has the real stores and the toolbox.
    pub fn needs_apps_image(&self) -> bool {
        let is_a_real_app = self.app["builtin"].as_str().is_some_and(|name| name != "sample");
        let names_it = |part: &Value| part.to_string().contains("${appsImage}");
        is_a_real_app || self.app["toolbox"] == true || self.faults.iter().chain([&self.app]).any(names_it)
    }

    pub fn existing_namespace(&self) -> Option<&str> {
        self.app["namespace"].as_str()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScenarioStatus {
    pub observed_generation: Option<i64>,
    #[serde(default)]
    pub conditions: Conditions,
}
