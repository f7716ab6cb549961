//! What a diagnosis finds.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{action::Action, cause::Cause};

/// The kinds of repair that a policy can allow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Repair {
    RaiseMemory,
    RollBack,
    MovePods,
    AddReplicas,
    Restart,
    MendService,
}

/// One root cause.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Finding {
    /// As `Kind/name`.
    pub object: String,
    pub cause: Cause,
    pub evidence: Vec<String>,
    /// False where the same evidence could be a slow start, or someone's intent. No policy acts on such a finding.
    pub certain: bool,
    /// The Deployments and StatefulSets that suffer from it, by name.
    pub workloads: Vec<String>,
    /// Null when no repair is known.
    pub action: Option<Action>,
    /// What must follow the action.
    pub then: Vec<Action>,
    /// What takes the action back.
    pub undo: Option<Action>,
    /// Null for an action that no policy takes.
    pub repair: Option<Repair>,
    /// Why there is no action, where there would usually be one.
    pub obstacle: Option<String>,
}

/// A namespace's findings, the most pressing first.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Findings {
    pub namespace: String,
    pub findings: Vec<Finding>,
    /// The resources that the caller may not read. Causes that only they would show are not found.
    pub withheld: Vec<String>,
}
