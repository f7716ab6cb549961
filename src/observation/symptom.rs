//! Whether an observation shows what an episode waits for, and what it shows instead.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    events,
    types::{ContainerView, EventView, Observation, PodView},
};
use crate::{
    objects::{
        health::{
            pod,
            state::{NodeStatus, PodStatus},
        },
        snapshot::{FAILURES_TO_CONFIRM, Probes},
    },
    util::input,
};

/// The first part of the symptom that is not seen, if any. `graded` has the app's own workloads.
pub fn missing_symptom(
    symptom: &Symptom,
    graded: &BTreeMap<String, i32>,
    seen: &Observation,
    probes: &Probes,
) -> Option<String> {
    let workload = |name: &str| {
        seen.deployments
            .iter()
            .chain(&seen.statefulsets)
            .find(|found| found.identity.name == name)
    };
    let pods = |name| {
        seen.pods
            .iter()
            .filter(move |pod| pod.deployment.as_ref() == Some(name))
    };
    let failed = || probes.round_trips.iter().rev().map(|probe| probe.failure.is_some());
    if let Some(wanted) = &symptom.pod
        && !pods(&wanted.workload).any(|pod| shows(pod, wanted.status, &seen.events))
    {
        Some(format!(
            "no pod of {} has the status {}",
            wanted.workload,
            serde_json::json!(wanted.status)
        ))
    } else if let Some(wanted) = &symptom.node
        && !seen
            .nodes
            .iter()
            .any(|node| node.name == wanted.name && node.status == wanted.status)
    {
        Some(format!("node {} is not {:?}", wanted.name, wanted.status))
    } else if let Some(name) = &symptom.down
        && workload(name).is_none_or(|found| found.available_replicas > 0)
    {
        Some(format!("{name} is not down"))
    } else if let Some(words) = &symptom.event
        && !seen.events.iter().any(|event| events::says(event, words))
    {
        Some(format!("no event says {words:?}"))
    } else if let Some(name) = &symptom.failed_scaler
        && !seen
            .scalers
            .iter()
            .any(|scaler| scaler.identity.name == *name && scaler.state == "failed")
    {
        Some(format!("scaler {name} has not failed"))
    } else if let Some(name) = graded.keys().filter(|_| symptom.healthy).find(|name| {
        workload(name).is_none_or(|found| !found.health.healthy)
            || pods(name).any(|pod| pod.status == PodStatus::Terminating && pod.ready)
    }) {
        Some(format!("{name} is not healthy"))
    } else if symptom.requests_fail && failed().take_while(|failed| *failed).count() < FAILURES_TO_CONFIRM {
        Some("requests do not keep failing".to_owned())
    } else if symptom.some_requests_fail && failed().filter(|failed| *failed).count() < FAILURES_TO_CONFIRM {
        Some("too few requests fail".to_owned())
    } else {
        None
    }
}

fn shows(seen: &PodView, wanted: PodStatus, events: &[EventView]) -> bool {
    seen.status == wanted || wanted == PodStatus::OomKilled && may_be_out_of_memory(seen, events)
}

/// On cgroup v2 containerd sometimes reports an OOM kill as a plain `Error`. The kubelet's own kill leaves an event.
fn may_be_out_of_memory(seen: &PodView, events: &[EventView]) -> bool {
    let was_killed = |container: &ContainerView| {
        let exit_code = container.last_termination.as_ref().map(|end| end.exit_code);
        !container.ready && container.consumption.mem_limit.is_some() && exit_code == Some(pod::SIGKILL_EXIT_CODE)
    };
    let by_a_probe = |event: &EventView| {
        event.involved_object.strip_prefix("Pod/") == Some(&seen.identity.name)
            && pod::PROBE_KILLS.iter().any(|words| events::says(event, words))
    };
    seen.containers.iter().any(was_killed) && !events.iter().any(by_a_probe)
}

/// Why pods are not up. The namespace goes with a failed episode, so its result is the only place left to read this.
pub fn hindrances(seen: &Observation) -> Vec<String> {
    let unready = seen.pods.iter().filter(|pod| !pod.ready).take(3).map(|pod| {
        format!(
            "pod {} is {} on {}",
            pod.identity.name,
            pod.reason,
            pod.node.as_deref().unwrap_or("no node")
        )
    });
    // What blocks a pod is reported again and again, and often of another object, such as its claim.
    let latest = seen.events.last().map(|event| {
        format!(
            "the last event, of {}, is {}: {}",
            event.involved_object,
            event.reason,
            input::clip(&event.message, 300)
        )
    });
    unready.chain(latest).collect()
}

/// Every part that is given must be in the observation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Symptom {
    pub pod: Option<PodSymptom>,
    pub node: Option<NodeSymptom>,
    /// The round trip through the app keeps failing.
    #[serde(default)]
    pub requests_fail: bool,
    /// Some round trips fail, and others may not.
    #[serde(default)]
    pub some_requests_fail: bool,
    /// Every graded workload is healthy, with no pod on its way out.
    #[serde(default)]
    pub healthy: bool,
    /// This workload has no available replica.
    pub down: Option<String>,
    /// An event's reason and message, as `Reason: message`, contain this text.
    pub event: Option<String>,
    /// This scaler is in state failed.
    pub failed_scaler: Option<String>,
    /// This check of the scenario does not hold. No observation shows that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_check: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PodSymptom {
    pub workload: String,
    pub status: PodStatus,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NodeSymptom {
    pub name: String,
    pub status: NodeStatus,
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{
        objects::snapshot::{Cached, Snapshot, UsageSamples},
        observation::build,
        testing::{self, object},
        util::clock::Time,
    };

    #[test]
    fn exit_137_is_an_oom_kill_only_under_a_limit_and_without_a_probes_kill() {
        let is_oom_killed = |limits: Value, probed_pod: &str| {
            let killed = json!({"name": "main", "state": {"terminated": {"exitCode": 137, "reason": "Error"}}});
            let mut pod = json!(testing::pod("web", killed));
            pod["spec"]["containers"] = json!([{"name": "main", "resources": {"limits": limits}}]);
            let event = json!({"metadata": {}, "reason": "Killing", "involvedObject": {"kind": "Pod", "name": probed_pod},
                "message": "Container main failed liveness probe, will be restarted"});
            let snapshot = Snapshot {
                pods: vec![Cached::share(object(pod))],
                events: vec![Cached::share(object(event))],
                ..Snapshot::default()
            };
            let seen = build(&snapshot, &UsageSamples::default(), &Probes::default(), Time::default());
            shows(&seen.pods[0], PodStatus::OomKilled, &seen.events)
        };
        assert!(is_oom_killed(json!({"memory": "32Mi"}), "other-0"));
        assert!(!is_oom_killed(json!({"memory": "32Mi"}), "web-0"));
        assert!(!is_oom_killed(json!({"cpu": "1"}), "other-0"));
    }
}
