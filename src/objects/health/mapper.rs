//! From a workload's conditions to a state. The first rule that fits decides.

use k8s_openapi::api::{
    apps::v1::{Deployment, DeploymentCondition, DeploymentStatus},
    core::v1::Pod,
};

use super::{Workload, pod, state::State, stateful_set};

/// The state, and the messages behind a failure.
pub fn map(workload: Workload<'_>, pods: &[&Pod]) -> (State, Vec<String>) {
    let backs_off = pods.iter().any(|pod| pod::is_active(pod) && pod::backs_off(pod));
    let unfinished = if backs_off {
        State::Restarting
    } else {
        State::DuringDeploy
    };
    match workload {
        Workload::Deployment(deployment) => map_deployment(deployment, unfinished),
        Workload::StatefulSet(set) => {
            let counts = workload.counts();
            let done = workload.generation_observed()
                && counts.is_updated()
                && counts.ready >= counts.wanted
                && stateful_set::hidden_shortfall(set, pods).is_none();
            (if done { State::Running } else { unfinished }, Vec::new())
        }
    }
}

fn map_deployment(deployment: &Deployment, unfinished: State) -> (State, Vec<String>) {
    // The API server writes a missing status as `{}`.
    if deployment
        .status
        .as_ref()
        .is_none_or(|status| *status == DeploymentStatus::default())
    {
        return (State::DuringDeploy, Vec::new());
    }
    let workload = Workload::Deployment(deployment);
    let is_true = |condition: &DeploymentCondition| condition.status == "True";
    let (available, progressing) = (workload.condition("Available"), workload.condition("Progressing"));
    // Kubernetes stops judging progress during a pause, and says Unknown until just after it.
    let is_suspended = progressing.is_some_and(|condition| condition.status == "Unknown");
    let has_no_deadline = deployment.spec.as_ref().and_then(|spec| spec.progress_deadline_seconds) == Some(i32::MAX);
    let rolled_out = if workload.is_paused() || is_suspended {
        let counts = workload.counts();
        counts.is_updated() && counts.existing <= counts.updated && counts.available >= counts.wanted
    } else {
        progressing.is_none_or(|found| is_true(found) && found.reason.as_deref() == Some("NewReplicaSetAvailable"))
    };
    if available.is_some_and(is_true) && rolled_out {
        (State::Running, Vec::new())
    } else if progressing.is_some_and(is_true) {
        (unfinished, Vec::new())
    } else if let Some(message) = workload.replica_failure() {
        (State::Failed, vec![message.to_owned()])
    } else if is_suspended || has_no_deadline {
        (unfinished, Vec::new())
    } else {
        (
            State::Failed,
            [available, progressing]
                .into_iter()
                .filter_map(|found| found?.message.clone())
                .collect(),
        )
    }
}
