//! A scenario as one seed resolved it. An episode stores this.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    checks::types::Traffic,
    objects::{cause::RootCause, schema::any_objects},
    observation::symptom::Symptom,
    scenarios::types::{Alternative, Shortcut},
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
    pub recurring: Option<String>,
    #[serde(default)]
    pub causes: Vec<RootCause>,
    #[serde(default)]
    pub alternatives: Vec<Alternative>,
    #[serde(default)]
    pub cures: Vec<Shortcut>,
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
}
