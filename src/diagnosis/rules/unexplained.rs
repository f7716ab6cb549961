//! What fails and has no finding, so that "nothing wrong" is never said beside it.

use std::collections::HashSet;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::{DiagnosisInput, dependencies, logs, startup};
use crate::{
    diagnosis::types::Symptom,
    objects::health::{Workload, other_pods, pod, state::State},
};

pub enum Leftover {
    Failing(Symptom),
    InProgress(Symptom),
}

/// For a workload that no finding names. `named` are the objects that the findings are about, or that they hurt.
pub fn of_workload<'a>(case: &DiagnosisInput<'a>, workload: Workload<'a>, named: &HashSet<String>) -> Option<Leftover> {
    let health = case.health(workload);
    if health.healthy || workload.counts().wanted == 0 {
        return None;
    }
    let failing = case.all_pods(workload).into_iter().find(|found| pod::is_failing(found));
    let object = format!("{}/{}", workload.kind().name, workload.name());
    let mut symptom = failing.map_or(Symptom::new(&object, &health.reasons.join("; ")), |found| {
        describe(&object, found)
    });
    if let Some(called) = dependencies::broken(case, workload) {
        if named.contains(&called) {
            return None;
        }
        symptom.evidence.push(format!("{called}, which it calls, is down"));
    }
    let is_late = |found: &&Pod| !pod::is_ready(found) && !case.is_starting(found);
    let fails = failing.is_some() || health.state == Some(State::Failed) || case.pods(workload).iter().any(is_late);
    Some(if fails {
        Leftover::Failing(symptom)
    } else {
        Leftover::InProgress(symptom)
    })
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
pub fn of_other_pods(case: &DiagnosisInput<'_>) -> Vec<Symptom> {
    let is_a_workloads = |found: &Pod| pod::workload(found).is_some_and(|(_, name)| case.workload(name).is_some());
    let others = Vec::from_iter(
        case.snapshot
            .pods
            .iter()
            .map(|seen| &seen.object)
            .filter(|found| !is_a_workloads(found)),
    );
    let is_unwell = |found: &&Pod| {
        let may_be_starting = pod::is_active(found) && !pod::is_failing(found) && case.is_starting(found);
        other_pods::trouble(found).is_some() && !may_be_starting
    };
    let by_owner = other_pods::by_owner(&others).into_iter();
    let unwell = by_owner.filter_map(|(owner, pods)| Some((owner, pods.into_iter().find(is_unwell)?)));
    unwell
        .map(|(owner, found)| describe(&format!("{}/{}", owner.kind, owner.name), found))
        .collect()
}
