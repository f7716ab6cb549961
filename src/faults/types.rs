//! A Fault as the API shows it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::util::clock::Time;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct FaultList {
    pub items: Vec<FaultView>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FaultView {
    pub name: String,
    pub namespace: String,
    pub r#type: String,
    /// As `deployment/web`, or a selector.
    pub target: String,
    /// `Pending`, `Injecting`, `Active`, `Reverting`, `Finished` or `Failed`.
    pub phase: String,
    /// What the fault hits, as `kind/name`.
    pub targets: Vec<String>,
    pub dry_run: bool,
    /// Whether it belongs to an episode.
    pub episode: bool,
    pub requested_by: Option<String>,
    pub created_at: Option<Time>,
    pub deadline: Option<Time>,
    /// Why the fault was refused, could not be applied or stopped early.
    pub failure: Option<String>,
    /// From the end of the undo until the target was healthy.
    pub seconds_to_recover: Option<f64>,
    pub conditions: Vec<ConditionView>,
    /// The share of its checks' measurements that failed, if it has checks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checks_failed: Option<f64>,
    /// For how long the check that failed longest did so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seconds_failing: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ConditionView {
    pub r#type: String,
    pub status: bool,
    pub reason: String,
    pub message: String,
    /// When the status last flipped.
    pub time: Time,
}
