//! The condition mapper, and the stricter `healthy` on top of it.

mod mapper;
pub mod node;
pub mod other_pods;
pub mod pod;
mod pod_index;
pub mod report;
pub mod revisions;
pub mod state;
mod stateful_set;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod unusual_tests;
mod workload;

use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{Event, Pod},
};
pub use pod_index::PodIndex;
use serde_json::Value;
pub use workload::{Workload, restart_patch};

use self::state::{Health, State};
use super::labels;
use crate::util::clock::Time;

pub const VERSION_ANNOTATION: &str = "app.kubernetes.io/version";
const NO_REPLICAS: &str = "no replicas are wanted";

/// The health of one workload, given its own pods.
pub fn assess(workload: Workload<'_>, pods: &[&Pod], version_annotation: &str) -> Health {
    assess_with_events(workload, pods, std::iter::empty(), version_annotation)
}

/// The same verdict. Events add only the reason why a StatefulSet's pod cannot be made.
fn assess_with_events<'a>(
    workload: Workload<'a>,
    pods: &[&Pod],
    events: impl Iterator<Item = &'a Event>,
    version_annotation: &str,
) -> Health {
    let (state, errors) = mapper::map(workload, pods);
    let creation_failure = match workload {
        Workload::Deployment(_) => workload.replica_failure(),
        Workload::StatefulSet(set) => stateful_set::creation_failure(set, pods, events),
    };
    let reasons = shortfalls(workload, state, pods, creation_failure);
    let metadata = workload.metadata();
    Health {
        state: Some(state),
        healthy: reasons.is_empty(),
        score: if reasons.is_empty() {
            1.0
        } else {
            available_share(&[workload]) * discount(state)
        },
        reasons,
        errors,
        started_at: metadata.creation_timestamp.as_ref().map(Time::from),
        version: labels::annotation(metadata, version_annotation).and_then(version),
    }
}

/// The health of whatever Deployments share one identity. There should be exactly one.
pub fn assess_group(deployments: &[&Deployment], pods: &[&Pod], version_annotation: &str) -> Health {
    let workloads: Vec<Workload<'_>> = deployments.iter().copied().map(Workload::Deployment).collect();
    match workloads[..] {
        [] => Health {
            reasons: vec!["there is no Deployment".to_owned()],
            ..Health::default()
        },
        [only] => assess(only, pods, version_annotation),
        _ => {
            let names: Vec<&str> = workloads.iter().map(|workload| workload.name()).collect();
            Health {
                state: Some(State::MultipleJobsRunning),
                score: available_share(&workloads) * discount(State::MultipleJobsRunning),
                reasons: vec![format!("{} Deployments share one identity", names.len())],
                errors: vec![format!("Expected one deployment, instead: {}", names.join(", "))],
                ..Health::default()
            }
        }
    }
}

fn shortfalls(workload: Workload<'_>, state: State, pods: &[&Pod], creation_failure: Option<&str>) -> Vec<String> {
    let mut reasons = Vec::new();
    if state != State::Running {
        reasons.push(format!("the state is {state:?}"));
    }
    if !workload.generation_observed() {
        reasons.push("the latest generation has not been observed".to_owned());
    }
    reasons.extend(replica_shortfalls(workload, pods));
    if let Some(message) = creation_failure {
        reasons.push(format!("replicas cannot be created: {message}"));
    }
    for crashing in pods.iter().filter(|pod| pod::is_crashing(pod)) {
        reasons.push(format!(
            "pod {} is crashing",
            crashing.metadata.name.as_deref().unwrap_or_default()
        ));
    }
    reasons
}

fn replica_shortfalls(workload: Workload<'_>, pods: &[&Pod]) -> Vec<String> {
    let counts = workload.counts();
    let (leaving, hidden) = match workload {
        Workload::Deployment(_) => (0, None),
        Workload::StatefulSet(set) => (
            stateful_set::leaving(set, pods),
            stateful_set::hidden_shortfall(set, pods),
        ),
    };
    let old = (counts.existing - counts.updated - counts.held).saturating_sub(leaving);
    let mut reasons = Vec::new();
    if counts.wanted < 1 {
        reasons.push(NO_REPLICAS.to_owned());
    }
    if !counts.is_updated() {
        reasons.push(format!(
            "{} of {} replicas are updated",
            counts.updated,
            counts.wanted - counts.held
        ));
    }
    if counts.available < counts.wanted {
        reasons.push(format!(
            "{} of {} replicas are available",
            counts.available, counts.wanted
        ));
    }
    if old > 0 {
        reasons.push(format!("{old} old replicas are left"));
    }
    if workload.is_paused() && (old > 0 || !counts.is_updated()) {
        reasons.push("the rollout is paused".to_owned());
    }
    if reasons.is_empty() {
        reasons.extend(hidden);
    }
    reasons
}

fn available_share(workloads: &[Workload<'_>]) -> f64 {
    let counts = || workloads.iter().map(|workload| workload.counts());
    let wanted: f64 = counts().map(|counts| f64::from(counts.wanted)).sum();
    let available: f64 = counts()
        .map(|counts| f64::from(counts.available.min(counts.wanted)))
        .sum();
    if wanted > 0.0 { available / wanted } else { 0.0 }
}

/// Below 1 for every state, so that only a healthy workload scores 1.
fn discount(state: State) -> f64 {
    match state {
        State::Running => 0.9,
        State::DuringDeploy => 0.8,
        State::Restarting => 0.5,
        State::Failed | State::MultipleJobsRunning => 0.25,
    }
}

/// A version such as `v1.10` stays text. Anything else must be JSON.
fn version(annotation: &str) -> Option<Value> {
    let numbered = annotation
        .trim_start_matches('v')
        .starts_with(|c: char| c.is_ascii_digit());
    if numbered && !annotation.contains(char::is_whitespace) {
        return Some(annotation.into());
    }
    serde_json::from_str(annotation)
        .ok()
        .filter(|value: &Value| !value.is_null())
}
