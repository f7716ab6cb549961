//! From a workload's conditions to a state. The first rule that fits decides.

use k8s_openapi::api::{
    apps::v1::{DeploymentCondition, DeploymentStatus},
    core::v1::Pod,
};

use super::{Workload, pod};
use crate::model::health::State;

/// The state, and the messages behind a failure.
pub fn map(workload: Workload<'_>, pods: &[&Pod]) -> (State, Vec<String>) {
    let unfinished = if pods.iter().any(|pod| pod::backs_off(pod)) { State::Restarting } else { State::DuringDeploy };
    let Workload::Deployment(deployment) = workload else {
        let counts = workload.counts();
        let done = workload.generation_observed() && counts.updated >= counts.wanted && counts.ready >= counts.wanted;
        return (if done { State::Running } else { unfinished }, Vec::new());
    };
    // The API server writes a missing status as `{}`.
    if deployment.status.as_ref().is_none_or(|status| *status == DeploymentStatus::default()) {
        return (State::DuringDeploy, Vec::new());
    }
    let is_true = |condition: &DeploymentCondition| condition.status == "True";
    let (available, progressing) = (workload.condition("Available"), workload.condition("Progressing"));
    let rolled_out = progressing
        .is_none_or(|condition| is_true(condition) && condition.reason.as_deref() == Some("NewReplicaSetAvailable"));
    if available.is_some_and(is_true) && rolled_out {
        (State::Running, Vec::new())
    } else if progressing.is_some_and(is_true) {
        (unfinished, Vec::new())
    } else if let Some(message) = workload.replica_failure() {
        (State::Failed, vec![message.to_owned()])
    } else {
        (State::Failed, [available, progressing].into_iter().filter_map(|found| found?.message.clone()).collect())
    }
}
