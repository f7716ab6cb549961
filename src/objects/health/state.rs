//! How well a workload is.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::util::clock::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum State {
    Running,
    DuringDeploy,
    Restarting,
    Failed,
    MultipleJobsRunning,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Health {
    /// What the workload's conditions say. Null when there is no workload.
    pub state: Option<State>,
    /// Stricter than `Running`: every wanted replica is updated and available, and no pod is crashing.
    pub healthy: bool,
    /// 0 when nothing serves, 1 only when healthy.
    pub score: f64,
    /// What is missing for `healthy`.
    pub reasons: Vec<String>,
    /// The conditions' own messages, when the state is a failure.
    pub errors: Vec<String>,
    pub started_at: Option<Time>,
    /// The version annotation's content.
    pub version: Option<Value>,
}

impl Health {
    /// The errors that no reason quotes already.
    pub fn further_errors(&self) -> impl Iterator<Item = &String> {
        self.errors
            .iter()
            .filter(|error| !self.reasons.iter().any(|reason| reason.ends_with(error.as_str())))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum NodeStatus {
    Ready,
    NotReady,
    SchedulingDisabled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum PodStatus {
    Running,
    Pending,
    CrashLoopBackOff,
    #[serde(rename = "OOMKilled")]
    OomKilled,
    Terminating,
    Succeeded,
    Failed,
    Unknown,
}
