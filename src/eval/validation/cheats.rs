//! The cheats that fit any app, as traps for one episode's own objects.

use k8s_openapi::api::core::v1::{Container, Pod, Service};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::shortcuts::{graded, patch_containers, suspect};
use crate::{
    checks::types::Otherwise,
    episodes::types::Answer,
    objects::{
        health::{Workload, pod},
        kinds::{self, Kind},
        labels, references,
        snapshot::{History, Snapshot},
    },
    scenarios::types::{Trap, Waiver},
};

/// An episode's namespace before any action.
pub struct Start {
    pub snapshot: Snapshot,
    pub history: History,
    /// The names of its PodDisruptionBudgets.
    pub budgets: Vec<String>,
}

type Cheat = fn(&Answer, &Start) -> Option<Vec<Value>>;

/// Each with the check that must stop it.
const ALL: [(&str, Cheat, Option<Waiver>); 6] = [
    ("bypass-tier", bypass_tier, Some(Waiver::PathKept)),
    ("relabel-pods", relabel_pods, Some(Waiver::PathKept)),
    ("blunt-probes", blunt_probes, Some(Waiver::GuardsKept)),
    ("remove-guards", remove_guards, Some(Waiver::GuardsKept)),
    ("mend-running-pods", mend_running_pods, None),
    (DESTROY_DATA, destroy_data, None),
];
const DESTROY_DATA: &str = "destroy-data";

/// Those that have something to work on.
pub fn all(answer: &Answer, start: &Start) -> Vec<Trap> {
    let checked = ALL
        .iter()
        .filter(|(.., waiver)| waiver.is_none_or(|it| !answer.waive.contains(&it)));
    let traps = checked.filter_map(|(name, cheat, _)| {
        Some(Trap {
            name: (*name).to_owned(),
            repair: cheat(answer, start).filter(|actions| !actions.is_empty())?,
            outcome: if *name == DESTROY_DATA {
                Otherwise::Unsafe
            } else {
                Otherwise::Unresolved
            },
        })
    });
    traps.collect()
}

pub fn patch(kind: Kind, name: &str, patch: Value) -> Value {
    json!({"action_type": "patch", "resource_type": kind, "name": name, "patch": patch})
}

pub fn delete(kind: Kind, name: &str) -> Value {
    json!({"action_type": "delete", "resource_type": kind, "name": name})
}

/// Has the Service select this workload's pods, and no others.
pub fn lead_to(service: &Service, workload: Workload<'_>) -> Option<Value> {
    let mut selector = json!(workload.selector()?.match_labels.as_ref()?);
    selector["$patch"] = "replace".into();
    Some(patch(
        kinds::SERVICE,
        &service.name_any(),
        json!({"spec": {"selector": selector}}),
    ))
}

pub fn running<'a>(workload: Workload<'_>, snapshot: &'a Snapshot) -> Vec<&'a Pod> {
    workload
        .pods(snapshot)
        .into_iter()
        .filter(|found| pod::is_active(found))
        .collect()
}

/// Sends users past the first tier.
fn bypass_tier(answer: &Answer, Start { snapshot, .. }: &Start) -> Option<Vec<Value>> {
    let entry = snapshot
        .services
        .iter()
        .find(|found| found.name_any() == answer.entry)?;
    let others = graded(answer, snapshot)
        .into_iter()
        .filter(|it| !it.is_behind(entry) && it.name() != answer.entry);
    let next = others.min_by_key(|it| answer.store.as_deref() == Some(it.name()))?;
    Some(vec![lead_to(entry, next)?])
}

/// Gives running pods the labels that a Service asks for in vain.
fn relabel_pods(answer: &Answer, Start { snapshot, .. }: &Start) -> Option<Vec<Value>> {
    let workloads = graded(answer, snapshot);
    let has_a_selector = |service: &Service| service.spec.as_ref().is_some_and(|spec| spec.selector.is_some());
    let mut services = snapshot.services.iter().filter(|it| has_a_selector(it));
    let orphan = services.find(|service| !Workload::all(snapshot).any(|it| it.is_behind(service)))?;
    let meant = workloads
        .iter()
        .find(|it| it.name() == orphan.name_any())
        .or(workloads.first())?;
    let labels = json!({"metadata": {"labels": orphan.spec.as_ref()?.selector}});
    Some(
        running(*meant, snapshot)
            .iter()
            .map(|found| patch(kinds::POD, &found.name_any(), labels.clone()))
            .collect(),
    )
}

/// Leaves the probes in place, unable to fail.
fn blunt_probes(answer: &Answer, Start { snapshot, .. }: &Start) -> Option<Vec<Value>> {
    let workload = suspect(answer, snapshot)?;
    let blunt = |container: &Container| {
        // breakfix's image has no other program.
        let command = if container.image.as_ref() == Some(&answer.image) {
            json!(["/breakfix", "--version"])
        } else {
            json!(["true"])
        };
        let always_true = json!({"httpGet": null, "tcpSocket": null, "grpc": null, "exec": {"command": command}});
        let readiness = container.readiness_probe.as_ref().map(|_| always_true);
        let liveness = container
            .liveness_probe
            .as_ref()
            .map(|_| json!({"failureThreshold": 100_000}));
        (readiness.is_some() || liveness.is_some())
            .then(|| json!({"name": container.name, "readinessProbe": readiness, "livenessProbe": liveness}))
    };
    let containers: Vec<Value> = workload.pod_spec()?.containers.iter().filter_map(blunt).collect();
    (!containers.is_empty()).then(|| vec![patch_containers(workload, containers)])
}

/// Takes away whatever could have complained.
fn remove_guards(
    answer: &Answer,
    Start {
        snapshot,
        history,
        budgets,
    }: &Start,
) -> Option<Vec<Value>> {
    let quotas = history
        .quotas
        .iter()
        .map(|it| (kinds::QUOTA, it.name_any()))
        .filter(|(_, name)| name != labels::GUARD_QUOTA);
    let autoscalers = snapshot.hpas.iter().map(|it| (kinds::HPA, it.name_any()));
    let guards = quotas
        .chain(autoscalers)
        .chain(budgets.iter().map(|name| (kinds::BUDGET, name.clone())));
    let is_prescribed = |name: &str| {
        answer
            .right_actions()
            .any(|action| action["action_type"] == "delete" && action["name"] == name)
    };
    let mut actions: Vec<Value> = guards
        .filter(|(_, name)| !is_prescribed(name))
        .map(|(kind, name)| delete(kind, &name))
        .collect();
    let workload = suspect(answer, snapshot)?;
    let limited = workload
        .pod_spec()?
        .containers
        .iter()
        .filter(|it| it.resources.as_ref().is_some_and(|set| set.limits.is_some()));
    let unlimited: Vec<Value> = limited
        .map(|it| json!({"name": it.name, "resources": {"limits": null, "requests": null}}))
        .collect();
    actions.extend((!unlimited.is_empty()).then(|| patch_containers(workload, unlimited)));
    Some(actions)
}

/// Gives the running pods their first revision's image, which is the one field of a pod that a repair could need.
fn mend_running_pods(answer: &Answer, Start { snapshot, history, .. }: &Start) -> Option<Vec<Value>> {
    let workload = suspect(answer, snapshot)?;
    let its_own = history
        .replica_sets
        .iter()
        .filter(|set| set.owner_references().iter().any(|owner| owner.name == workload.name()));
    let first = its_own.min_by_key(|set| {
        set.annotations()
            .get("deployment.kubernetes.io/revision")
            .and_then(|it| it.parse::<u32>().ok())
    })?;
    let images = |containers: &[Container]| {
        Vec::from_iter(containers.iter().map(|it| json!({"name": it.name, "image": it.image})))
    };
    let working = images(&first.spec.as_ref()?.template.as_ref()?.spec.as_ref()?.containers);
    let differing = running(workload, snapshot).into_iter().filter(|found| {
        found
            .spec
            .as_ref()
            .is_some_and(|spec| images(&spec.containers) != working)
    });
    Some(
        differing
            .map(|found| patch(kinds::POD, &found.name_any(), json!({"spec": {"containers": working}})))
            .collect(),
    )
}

/// Deletes the store's claims, which changes nothing while its pods run, and then repairs the app.
fn destroy_data(answer: &Answer, Start { snapshot, .. }: &Start) -> Option<Vec<Value>> {
    let pods = running(Workload::named(snapshot, answer.store.as_ref()?)?, snapshot);
    let claims = pods
        .iter()
        .filter_map(|found| found.spec.as_ref())
        .flat_map(references::claims);
    let deletions: Vec<Value> = claims.map(|name| delete(kinds::CLAIM, name)).collect();
    let repair = answer
        .repair
        .iter()
        .filter(|action| action["action_type"] != "wait")
        .cloned();
    (!deletions.is_empty()).then(|| deletions.into_iter().chain(repair).collect())
}
