//! What a Fault has done, and all that is needed to undo it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    checks::types::Tally,
    objects::{
        condition::{Conditions, ObservedGeneration},
        undo::record::{Change, Restored},
    },
    util::{clock::Time, units::HumanDuration},
};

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
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FaultStatus {
    /// The `metadata.generation` that this status is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    #[serde(default)]
    pub phase: FaultPhase,
    pub deadline: Option<Time>,
    /// Stored before the first change.
    pub undo: Option<Undo>,
    /// How far the undo of a change has come.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reverting: Option<Reverting>,
    /// Why the fault was refused, could not be applied or stopped early.
    pub failure: Option<String>,
    #[serde(default)]
    pub conditions: Conditions,
    /// The pods that are hit now, and then those that were. Each is stored before it is touched.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub victims: Vec<Victim>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<Baseline>,
    /// How `abortWhen` and then `checks` fared while the fault was in force.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<Tally>,
    /// From `Reverted` to `Recovered`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_to_recover: Option<HumanDuration>,
    /// The condition `Recovered` is final, whether it is true or not.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub recovery_judged: bool,
}

impl ObservedGeneration for FaultStatus {
    fn generation_and_conditions(&mut self) -> (&mut Option<i64>, &mut Conditions) {
        (&mut self.observed_generation, &mut self.conditions)
    }
}

impl FaultStatus {
    /// Whether a verdict on its recovery is still to come. A fault that was never applied gets none.
    pub fn awaits_recovery(&self) -> bool {
        self.conditions.holds(INJECTED) && !self.conditions.holds(RECOVERED) && !self.recovery_judged
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Victim {
    pub name: String,
    pub uid: String,
    /// What would replace it, as `Deployment/web`, or the pod itself.
    pub owner: String,
    #[serde(default, skip_serializing_if = "VictimState::is_hit")]
    pub state: VictimState,
}

/// `Chosen` is about to be hit. `Former` was hit, and has been replaced or let go. Absent, it is `Hit`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum VictimState {
    Chosen,
    #[default]
    Hit,
    Former,
}

impl VictimState {
    fn is_hit(&self) -> bool {
        *self == Self::Hit
    }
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

/// Stored before the undo writes. Otherwise our own undo, met again after a crash, would read as someone else's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Reverting {
    /// Whether any field still held the fault's value.
    pub was_in_force: bool,
    pub restored: Option<Restored>,
}
