//! `MachineGroup`: the machines that are wanted of one group of breakfix-autoscaler, and those that there are.
//!
//! ```text
//! NodePool ───────────┐
//!                     ├─▶ spec.machines ─▶ breakfix-autoscaler ─▶ status.machines
//! cluster-autoscaler ─┘
//! ```
//!
//! Both are maps by the Node's name, so that a merge patch changes one machine and no other.

#![expect(
    clippy::duplicated_attributes,
    reason = "two printer columns may well have the same type"
)]

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::util::clock::Time;

/// The machines that are wanted.
#[derive(Clone, Debug, Default, PartialEq, CustomResource, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "breakfix.dev",
    version = "v1alpha1",
    kind = "MachineGroup",
    status = "GroupStatus",
    category = "breakfix",
    doc = "The machines of one group in breakfix-autoscaler's configuration.",
    printcolumn(name = "Workers", type_ = "integer", json_path = ".spec.workers"),
    printcolumn(name = "Control-planes", type_ = "integer", json_path = ".spec.controlPlanes"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase", default)]
pub struct MachineGroupSpec {
    /// Those that a NodePool or cluster-autoscaler has asked for, by their Nodes' names.
    #[schemars(extend("maxProperties" = 1000))]
    pub machines: BTreeMap<String, Wanted>,
    /// How many further workers are kept, which nothing scales.
    #[schemars(range(min = 0, max = 100))]
    pub workers: i32,
    /// The same for control-plane nodes.
    #[schemars(range(min = 0, max = 9))]
    pub control_planes: i32,
    /// How many names cluster-autoscaler's machines have used.
    pub named: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Wanted {
    /// The NodePool that asked. Its nodes are labelled expendable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pool: Option<String>,
    /// The configuration's default type by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_pods: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct GroupStatus {
    /// A machine is stored here before it is launched, and stays until it is gone.
    pub machines: BTreeMap<String, Machine>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum MachinePhase {
    #[default]
    Launching,
    Joining,
    Running,
    Removing,
    /// The machine is gone. The record stays for a while, to tell the caller why.
    Failed,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Machine {
    pub phase: MachinePhase,
    /// When it was asked for or, once it has failed, when that was. It is part of the launch's client token.
    pub since: Time,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub control_plane: bool,
    /// How many subnets have had no capacity.
    #[serde(skip_serializing_if = "is_zero")]
    pub attempt: u16,
    /// An instance's id, or a host's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
}

fn is_zero(number: &u16) -> bool {
    *number == 0
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{code:?}: {message}")]
pub struct Failure {
    pub code: FailureCode,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum FailureCode {
    NoCapacity,
    Throttled,
    /// The request or the configuration is wrong.
    Refused,
    NeverJoined,
    /// Something else took the machine away.
    Lost,
}
