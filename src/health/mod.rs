//! The condition mapper, and the stricter `healthy` on top of it.

mod mapper;
pub mod node;
pub mod pod;
mod pod_index;
pub mod revisions;
#[cfg(test)]
mod tests;
mod workload;

use k8s_openapi::api::{apps::v1::Deployment, core::v1::Pod};
pub use pod_index::PodIndex;
use serde_json::Value;
pub use workload::Workload;

use crate::{
    clock::Time,
    model::{
        health::{Health, State},
        labels,
    },
};

pub const VERSION_ANNOTATION: &str = "app.kubernetes.io/version";

/// The health of one workload, given its own pods.
pub fn assess(workload: Workload<'_>, pods: &[&Pod], version_annotation: &str) -> Health {
    let (state, errors) = mapper::map(workload, pods);
    let reasons = shortfalls(workload, state, pods);
    let metadata = workload.metadata();
    Health {
        state: Some(state),
        healthy: reasons.is_empty(),
        score: if reasons.is_empty() { 1.0 } else { available_share(&[workload]) * discount(state) },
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
        [] => Health { reasons: vec!["there is no Deployment".to_owned()], ..Health::default() },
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

fn shortfalls(workload: Workload<'_>, state: State, pods: &[&Pod]) -> Vec<String> {
    let counts = workload.counts();
    let mut reasons = Vec::new();
    if state != State::Running {
        reasons.push(format!("the state is {state:?}"));
    }
    if !workload.generation_observed() {
        reasons.push("the latest generation has not been observed".to_owned());
    }
    if counts.wanted < 1 {
        reasons.push("no replicas are wanted".to_owned());
    }
    if counts.updated < counts.wanted {
        reasons.push(format!("{} of {} replicas are updated", counts.updated, counts.wanted));
    }
    if counts.available < counts.wanted {
        reasons.push(format!("{} of {} replicas are available", counts.available, counts.wanted));
    }
    if counts.existing > counts.updated {
        reasons.push(format!("{} old replicas are left", counts.existing - counts.updated));
    }
    if let Some(message) = workload.replica_failure() {
        reasons.push(format!("replicas cannot be created: {message}"));
    }
    for crashing in pods.iter().filter(|pod| pod::is_crashing(pod)) {
        reasons.push(format!("pod {} is crashing", crashing.metadata.name.as_deref().unwrap_or_default()));
    }
    reasons
}

fn available_share(workloads: &[Workload<'_>]) -> f64 {
    let counts = || workloads.iter().map(|workload| workload.counts());
    let wanted: f64 = counts().map(|counts| f64::from(counts.wanted)).sum();
    let available: f64 = counts().map(|counts| f64::from(counts.available.min(counts.wanted))).sum();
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
    let numbered = annotation.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit());
    if numbered && !annotation.contains(char::is_whitespace) {
        return Some(annotation.into());
    }
    serde_json::from_str(annotation).ok().filter(|value: &Value| !value.is_null())
}
