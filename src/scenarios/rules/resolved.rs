//! A scenario as one seed resolved it. An episode stores this.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use k8s_openapi::api::core::v1::PodSpec;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::operations::Operation;
use crate::{
    checks::types::{Assertion, Load, Traffic},
    objects::{cause::RootCause, kinds::Kind, schema::any_objects},
    observation::symptom::Symptom,
    scenarios::types::{Alternative, Evidence, Shortcut, Trap, Waiver},
    util::units::HumanDuration,
};

/// How long a prepared episode waits for its reset.
pub const PREPARED_LIFETIME: Duration = Duration::from_secs(10 * 60);

/// The longest that a preparation lasts beyond its app's `startTime`, however often the server restarts.
pub const MAX_PREPARATION: Duration = Duration::from_secs(4 * 60);

/// The scenario as the seed resolved it, so that editing the Scenario changes no episode under way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rules {
    pub objective: String,
    pub max_steps: i32,
    pub time_limit: HumanDuration,
    pub hold: HumanDuration,
    pub exclusive: bool,
    /// It plays in an existing namespace.
    #[serde(default, rename = "guest")]
    pub in_existing_namespace: bool,
    /// What the agent may change there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope: Option<Scope>,
    /// Nothing is wrong.
    #[serde(default)]
    pub control: bool,
    /// Each workload's size before the fault.
    pub workloads: BTreeMap<String, i32>,
    pub traffic: Traffic,
    pub symptom: Symptom,
    pub faults: i32,
    #[schemars(schema_with = "any_objects")]
    pub repair: Vec<Value>,
    /// For each action of `repair`, if any of them says what it `shows`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub evidence: Vec<Evidence>,
    pub recurring: Option<String>,
    #[serde(default)]
    pub causes: Vec<RootCause>,
    #[serde(default)]
    pub alternatives: Vec<Alternative>,
    #[serde(default)]
    pub cures: Vec<Shortcut>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub traps: Vec<Trap>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "any_objects")]
    pub checks: Vec<Assertion>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waive: Vec<Waiver>,
    /// A fault overloads the app, so a queue may fill slowly.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub under_load: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub load: Vec<Load>,
    /// What set the failure off, which the grader repeats.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "any_objects")]
    pub trigger: Vec<Operation>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub recurring_must_run: bool,
    /// How much longer than usual a new pod may take.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start_time: Option<HumanDuration>,
    /// The variables whose values are text.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub variables: BTreeMap<String, String>,
}

impl Rules {
    /// The actions of the reference repair and of the alternatives.
    pub fn right_actions(&self) -> impl Iterator<Item = &Value> {
        self.repair
            .iter()
            .chain(self.alternatives.iter().flat_map(|other| &other.repair))
    }

    /// `object` is `Kind/name`.
    pub fn a_repair_deletes(&self, object: &str) -> bool {
        self.right_actions()
            .filter(|action| action["action_type"] == "delete")
            .any(|action| {
                let kind = action["resource_type"]
                    .as_str()
                    .and_then(|kind| kind.parse::<Kind>().ok());
                kind.zip(action["name"].as_str())
                    .is_some_and(|(kind, name)| format!("{}/{name}", kind.name) == object)
            })
    }

    pub fn start_time(&self) -> Duration {
        self.start_time.map_or(Duration::ZERO, |time| time.0)
    }

    /// Whether a program that the agent ran could have changed the pod. breakfix's own image has no shell or tool.
    pub fn may_have_a_shell(&self, spec: &PodSpec) -> bool {
        let own = self.variables.get("image").filter(|_| !self.in_existing_namespace);
        own.is_some_and(|own| {
            spec.containers
                .iter()
                .any(|container| container.image.as_ref() != Some(own))
        })
    }

    pub fn is_the_store(&self, workload: &str) -> bool {
        self.traffic
            .read
            .as_ref()
            .is_some_and(|store| store.workload == workload)
    }

    /// Whether the grader may replace pods.
    pub fn allows_restart(&self) -> bool {
        !self.in_existing_namespace
            || self
                .scope
                .as_ref()
                .is_some_and(|scope| scope.allow.contains(&Allowance::Restart))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Scope {
    /// Each as `Kind/name`.
    #[schemars(with = "Vec<String>")]
    pub objects: BTreeSet<String>,
    /// The Secrets that each workload referred to before the fault, as `deployments/NAME/SECRET`.
    #[schemars(with = "Vec<String>")]
    pub secrets: BTreeSet<String>,
    pub allow: Vec<Allowance>,
}

/// What an agent may do in an existing namespace only if the scenario says so.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Allowance {
    /// Write with kubectl. Every change to an object in the scope is then put back, whoever made it.
    Kubectl,
    /// Change what a workload that holds Secrets runs, and so read them.
    SecretHolders,
    /// Not the agent but the grader: replace one pod of each workload, to see that a repair lasts.
    Restart,
}
