//! The requests and replies of a live namespace's routes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    actions::types::Move, episodes::types::StepInfo, objects::health::state::Health, observation::types::Observation,
};

#[derive(Debug, Serialize, JsonSchema)]
pub struct LiveObservation {
    #[serde(flatten)]
    pub observation: Observation,
    /// The resources that the caller may not list. What they would have shown is left empty.
    pub withheld: Vec<String>,
}

#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct PauseState {
    pub paused: bool,
    pub paused_by: Option<String>,
    /// Whether the caller may pause and resume.
    pub may_change: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct NamespaceHealth {
    pub namespace: String,
    /// Whether there are workloads, and all are healthy.
    pub healthy: bool,
    /// The mean of the workloads' scores, and 0 without any.
    pub score: f64,
    pub workloads: Vec<WorkloadHealth>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct WorkloadHealth {
    pub kind: String,
    pub name: String,
    #[serde(flatten)]
    pub health: Health,
}

impl NamespaceHealth {
    pub fn of(namespace: &str, workloads: Vec<WorkloadHealth>) -> Self {
        let total = workloads
            .iter()
            .fold(0.0, |total, workload| total + workload.health.score);
        Self {
            namespace: namespace.to_owned(),
            healthy: !workloads.is_empty() && workloads.iter().all(|workload| workload.health.healthy),
            score: total / workloads.len().max(1) as f64,
            workloads,
        }
    }
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ActionRequest {
    /// Any action but `wait` and `submit`.
    pub action: Move,
    /// Has the cluster check the action, and store nothing.
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ActionOutcome {
    pub dry_run: bool,
    /// The objects that were written, or that a dry run would write, as `kind/name`.
    pub changed: Vec<String>,
    /// The output, or why the cluster or a guard refused.
    pub info: StepInfo,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespace_without_workloads_is_not_healthy() {
        let verdict = |scores: &[f64]| {
            let workload = |score: &f64| WorkloadHealth {
                kind: String::new(),
                name: String::new(),
                health: Health {
                    healthy: *score == 1.0,
                    score: *score,
                    ..Health::default()
                },
            };
            let health = NamespaceHealth::of("shop", scores.iter().map(workload).collect());
            (health.healthy, health.score)
        };
        assert_eq!(
            [verdict(&[]), verdict(&[1.0, 0.5]), verdict(&[1.0])],
            [(false, 0.0), (false, 0.75), (true, 1.0)]
        );
    }
}
