//! What a Fault has done, and all that is needed to undo it.

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{clock::Time, crd::condition::Conditions, units::Span};

pub const INJECTED: &str = "Injected";
pub const OBSERVED: &str = "Observed";
pub const ABORTED: &str = "Aborted";
pub const REVERTED: &str = "Reverted";
pub const RECOVERED: &str = "Recovered";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum FaultPhase {
    #[default]
    Pending,
    Injecting,
    Active,
    Reverting,
    Finished,
    Failed,
}

impl FaultPhase {
    pub fn is_over(self) -> bool {
        matches!(self, Self::Finished | Self::Failed)
    }

    /// The target is, or may be, changed.
    pub fn holds_its_target(self) -> bool {
        self != Self::Pending && !self.is_over()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FaultStatus {
    #[serde(default)]
    pub phase: FaultPhase,
    pub deadline: Option<Time>,
    /// Stored before the first change.
    pub undo: Option<Undo>,
    /// Why the fault was refused, could not be applied or stopped early.
    pub failure: Option<String>,
    #[serde(default)]
    pub conditions: Conditions,
    /// The pods that are hit, each stored before it is touched. A replacement takes its predecessor's place.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub victims: Vec<Victim>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<Baseline>,
    /// From `Reverted` to `Recovered`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_to_recover: Option<Span>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Victim {
    pub name: String,
    pub uid: String,
    /// What would replace it, as `Deployment/web`, or the pod itself.
    pub owner: String,
}

/// How things stood before the fault, so that only what it caused counts as harm.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Baseline {
    /// The UIDs of pods that are neither a victim's replacement nor evidence of harm.
    pub pods: Vec<String>,
    /// A workload's available replicas, or a Service's ready endpoints.
    pub available: i32,
    /// A Service's ports that took a connection.
    pub ports: Vec<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Undo {
    /// So that nothing is restored onto another object of the same name. Empty for a selector.
    pub target_uid: String,
    #[serde(default)]
    pub changes: Vec<Change>,
}

/// One field that differs between two versions of an object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    /// Keys from the root. In a list of named items, the key is the item's name.
    pub path: Vec<String>,
    /// Absent when the field was absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_value")]
    pub before: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_value")]
    pub after: Option<Value>,
}

fn any_value(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"x-kubernetes-preserve-unknown-fields": true})
}
