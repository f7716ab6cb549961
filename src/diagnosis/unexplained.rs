//! What fails and has no finding, so that "nothing wrong" is never said beside it.

use std::collections::{BTreeMap, HashSet};

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::{Case, case::created_at, dependencies, logs, startup};
use crate::{
    health::{Workload, pod},
    model::{finding::Symptom, health::State},
};

pub enum Leftover {
    Failing(Symptom),
    InProgress(Symptom),
}

/// For a workload that no finding names. `named` are the objects that the findings are about, or that they hurt.
pub fn of_workload<'a>(case: &Case<'a>, workload: Workload<'a>, named: &HashSet<String>) -> Option<Leftover> {
    let health = case.health(workload);
    if health.healthy || workload.counts().wanted == 0 {
        return None;
    }
    let failing = case.all_pods(workload).into_iter().find(|found| pod::is_failing(found));
    let object = format!("{}/{}", workload.kind().name, workload.name());
    let mut symptom =
        failing.map_or(Symptom::new(&object, &health.reasons.join("; ")), |found| describe(&object, found));
    if let Some(called) = dependencies::broken(case, workload) {
        if named.contains(&called) {
            return None;
        }
        symptom.evidence.push(format!("{called}, which it calls, is down"));
    }
    let is_late = |found: &&Pod| !pod::is_ready(found) && !case.is_starting(found);
    let fails = failing.is_some() || health.state == Some(State::Failed) || case.pods(workload).iter().any(is_late);
    Some(if fails { Leftover::Failing(symptom) } else { Leftover::InProgress(symptom) })
}

fn describe(object: &str, found: &Pod) -> Symptom {
    let mut symptom = Symptom::new(object, &format!("pod {} is {}", found.name_any(), pod::reason(found)));
    let has_failed = |it: &&_| !pod::is_running(it) && pod::last_termination(it).is_some_and(|end| end.exit_code != 0);
    if let Some(container) = pod::container_statuses(found).find(has_failed) {
        symptom.evidence.extend(startup::exit(container));
        symptom.log = Some(logs::of(found, container));
    }
    symptom.evidence.extend(pod::unschedulable(found).map(str::to_owned));
    symptom
}

/// The pods of DaemonSets, Jobs, other controllers and no controller, for which there are no rules.
pub fn of_other_pods(case: &Case<'_>) -> Vec<Symptom> {
    let is_a_workloads = |found: &Pod| pod::workload(found).is_some_and(|(_, name)| case.workload(name).is_some());
    let mut by_owner: BTreeMap<(&str, &str), Vec<&Pod>> = BTreeMap::new();
    for found in case.snapshot.pods.iter().filter(|it| !is_a_workloads(it) && !pod::is_terminating(it)) {
        let (kind, name) = owner(found);
        by_owner.entry((kind, if kind == "Job" { schedule(name) } else { name })).or_default().push(found);
    }
    let check = |pods: &Vec<&Pod>| {
        // A pod that failed is history once its owner has made another.
        let latest = pods.iter().max_by_key(|found| (created_at(found), pod::phase(found) != "Failed"));
        let latest = latest.filter(|found| pod::phase(found) == "Failed");
        let found = pods.iter().find(|found| is_unwell(case, found)).or(latest)?;
        let (kind, name) = owner(found);
        Some(describe(&format!("{kind}/{name}"), found))
    };
    by_owner.values().filter_map(check).collect()
}

fn owner(found: &Pod) -> (&str, &str) {
    let controller = found.owner_references().iter().find(|owner| owner.controller == Some(true));
    controller.map_or(("Pod", super::index::name(&found.metadata)), |owner| (&owner.kind, &owner.name))
}

/// A CronJob names each Job after itself and the minute for which it is scheduled.
fn schedule(job: &str) -> &str {
    let timed = job.rsplit_once('-').filter(|(_, minute)| minute.len() >= 8 && minute.parse::<u64>().is_ok());
    timed.map_or(job, |(name, _)| name)
}

fn is_unwell(case: &Case<'_>, found: &Pod) -> bool {
    // Such a pod is not ready once its first container is done, and its sidecars are then stopped with any exit code.
    let is_ending =
        found.spec.as_ref().is_some_and(|spec| spec.restart_policy.as_deref().is_some_and(|it| it != "Always"))
            && pod::container_statuses(found).filter_map(pod::terminated).any(|end| end.exit_code == 0)
            && pod::phase(found) == "Running"
            && !pod::backs_off(found);
    let is_late = !pod::is_ready(found) && !case.is_starting(found);
    pod::is_active(found) && !is_ending && (pod::is_failing(found) || is_late)
}
