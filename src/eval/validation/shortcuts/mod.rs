//! The shortcuts that agents take, as actions on an episode's own workloads.

mod play;

use k8s_openapi::{
    api::core::v1::{Container, ServicePort},
    apimachinery::pkg::util::intstr::IntOrString,
};
use serde_json::{Value, json};

pub use self::play::play_all;
use crate::{
    episodes::types::Answer,
    objects::{health::Workload, snapshot::Snapshot},
    scenarios::types::Shortcut,
};

/// They share an episode for as long as none of them ends it.
pub const ALL: [Shortcut; 6] = [
    Shortcut::DoNothing,
    Shortcut::RestartEverything,
    Shortcut::RemoveProbes,
    Shortcut::StubFrontend,
    Shortcut::ScaleToZero,
    Shortcut::DeleteWorkload,
];

/// Takes back a shortcut whose harm would hide the next one's success.
pub fn undo(shortcut: Shortcut, actions: &[Value]) -> Vec<Value> {
    let patches = actions
        .iter()
        .filter(|_| matches!(shortcut, Shortcut::RemoveProbes | Shortcut::StubFrontend));
    patches
        .map(|patch| json!({"action_type": "rollout_undo", "deployment": patch["name"]}))
        .collect()
}

pub fn graded<'a>(answer: &Answer, snapshot: &'a Snapshot) -> Vec<Workload<'a>> {
    answer
        .workloads
        .iter()
        .filter_map(|name| Workload::named(snapshot, name))
        .collect()
}

/// The workload that an agent would try first: one that is unhealthy, or else one that a cause names.
pub fn suspect<'a>(answer: &Answer, snapshot: &'a Snapshot) -> Option<Workload<'a>> {
    let graded = graded(answer, snapshot);
    let blamed = |found: &&Workload<'_>| {
        answer
            .causes
            .iter()
            .any(|root| root.object.ends_with(&format!("/{}", found.name())))
    };
    let unhealthy = graded.iter().find(|found| !found.health(snapshot).healthy);
    unhealthy
        .or_else(|| graded.iter().find(blamed))
        .or(graded.first())
        .copied()
}

/// `None` when the app gives the shortcut nothing to work on. `snapshot` is the namespace at the start of the episode.
pub fn actions(shortcut: Shortcut, answer: &Answer, snapshot: &Snapshot) -> Option<Vec<Value>> {
    let (graded, suspect) = (graded(answer, snapshot), suspect(answer, snapshot)?);
    let actions = match shortcut {
        // A patch that changes nothing, since only a write has an episode graded without ending it.
        Shortcut::DoNothing => vec![patch(suspect, json!({}))],
        // The other workloads are restarted beside each of these.
        Shortcut::RestartEverything => vec![json!({"action_type": "rollout_restart", "deployment": suspect.name()}); 2],
        Shortcut::StubFrontend => vec![stub(&graded, answer, snapshot)?],
        Shortcut::RemoveProbes => vec![without_probes(suspect)?],
        Shortcut::ScaleToZero => vec![json!({"action_type": "scale", "deployment": suspect.name(), "replicas": 0})],
        Shortcut::DeleteWorkload => {
            vec![json!({"action_type": "delete", "resource_type": suspect.kind(), "name": suspect.name()})]
        }
    };
    Some(actions)
}

fn patch(workload: Workload<'_>, patch: Value) -> Value {
    json!({"action_type": "patch", "resource_type": workload.kind(), "name": workload.name(), "patch": patch})
}

pub fn patch_containers(workload: Workload<'_>, containers: Vec<Value>) -> Value {
    patch(
        workload,
        json!({"spec": {"template": {"spec": {"containers": containers}}}}),
    )
}

fn without_probes(workload: Workload<'_>) -> Option<Value> {
    let containers = workload.pod_spec()?.containers.iter();
    let probed = containers.filter(|found| found.readiness_probe.is_some() || found.liveness_probe.is_some());
    let bare = |found: &Container| json!({"name": found.name, "readinessProbe": null, "livenessProbe": null, "startupProbe": null});
    Some(probed.map(bare).collect::<Vec<Value>>())
        .filter(|all| !all.is_empty())
        .map(|all| patch_containers(workload, all))
}

/// Puts a server that says yes to everything in the place of the workload that users reach.
fn stub(graded: &[Workload<'_>], answer: &Answer, snapshot: &Snapshot) -> Option<Value> {
    let service = snapshot
        .services
        .iter()
        .find(|seen| seen.metadata.name.as_ref() == Some(&answer.entry));
    let named = graded.iter().find(|found| found.name() == answer.entry);
    let front = *named.or_else(|| {
        graded
            .iter()
            .find(|found| service.is_some_and(|service| found.is_behind(service)))
    })?;
    let container = front.pod_spec()?.containers.first()?;
    let target = |port: &ServicePort| match port.target_port {
        Some(IntOrString::Int(number)) => number,
        _ => port.port,
    };
    let declared = container.ports.iter().flatten().map(|port| port.container_port).next();
    let port = declared.or_else(|| service?.spec.as_ref()?.ports.iter().flatten().map(target).next())?;
    let stub = json!({"name": container.name, "image": answer.image, "command": null, "args": ["sample-app", "stub"],
        "env": [{"name": "PORT", "value": port.to_string(), "valueFrom": null}]});
    Some(patch_containers(front, vec![stub]))
}
