//! Whether an observation shows a scenario's symptom.

use crate::{crd::scenario::Symptom, model::observation::Observation, snapshot::Probes};

/// Failed round trips in a row that tell an outage from a blip.
pub const FAILURES_TO_CONFIRM: usize = 4;

/// The first part of the symptom that is not seen, if any.
pub fn missing_symptom(symptom: &Symptom, observation: &Observation, probes: &Probes) -> Option<String> {
    if let Some(wanted) = &symptom.pod
        && !(observation.pods.iter())
            .any(|pod| pod.deployment.as_ref() == Some(&wanted.workload) && pod.status == wanted.status)
    {
        return Some(format!("no pod of {} is {:?}", wanted.workload, wanted.status));
    }
    if let Some(wanted) = &symptom.node
        && !observation.nodes.iter().any(|node| node.name == wanted.name && node.status == wanted.status)
    {
        return Some(format!("node {} is not {:?}", wanted.name, wanted.status));
    }
    let failures = probes.round_trips.iter().rev().take_while(|probe| probe.failure.is_some()).count();
    (symptom.requests_fail && failures < FAILURES_TO_CONFIRM).then(|| "requests do not keep failing".to_owned())
}
