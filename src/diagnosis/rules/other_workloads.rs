//! The pods of DaemonSets, Jobs, other controllers and nobody. They get the causes of any pod, and no action.

use k8s_openapi::api::core::v1::{Pod, PodSpec};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{DiagnosisInput, case::limit, creation, dependencies, jobs, memory, patches, scheduling, startup};
use crate::{
    diagnosis::types::Finding,
    objects::{
        cause::Cause,
        health::{other_pods, pod},
        kinds,
    },
    util::units,
};

/// Those in trouble, by their controller as `Kind/name`.
pub fn troubled<'a>(case: &DiagnosisInput<'a>) -> Vec<(String, Vec<&'a Pod>)> {
    let is_a_workloads = |found: &Pod| pod::workload(found).is_some_and(|(_, name)| case.workload(name).is_some());
    let others = Vec::from_iter(
        case.snapshot
            .pods
            .iter()
            .map(|seen| &seen.object)
            .filter(|it| !is_a_workloads(it)),
    );
    let made_up_for = jobs::made_up_for(case);
    let owners = other_pods::by_owner(&others).into_iter();
    let owners = owners.filter(|(owner, _)| owner.kind != kinds::JOB.name || !made_up_for.contains(owner.name));
    let with_trouble = owners.map(|(owner, mut pods)| {
        // A queue such as Kueue holds a pod by a gate.
        let is_queued = |found: &Pod| {
            found
                .spec
                .as_ref()
                .is_some_and(|spec| spec.scheduling_gates.iter().flatten().next().is_some())
        };
        pods.retain(|found| other_pods::trouble(found).is_some() && !is_queued(found));
        (format!("{}/{}", owner.kind, owner.name), pods)
    });
    with_trouble.collect()
}

pub fn find(case: &DiagnosisInput<'_>) -> Vec<Finding> {
    let of_owner = |(_, pods): (String, Vec<&Pod>)| {
        let findings = pods
            .into_iter()
            .filter_map(|found| Some(unless_mended(case, found, check(case, found)?)));
        findings.max_by_key(|finding| (finding.certain, !finding.is_starting))
    };
    let daemon_sets = case.history.other_kinds.daemonsets.iter().filter_map(|set| {
        let status = set.status.as_ref()?;
        let is_short = status.current_number_scheduled < status.desired_number_scheduled
            || status.observed_generation < set.metadata.generation;
        let refusal = creation::latest_refusal(case, kinds::DAEMON_SET, &set.name_any()).filter(|_| is_short)?;
        Some(creation::explain(format!("DaemonSet/{}", set.name_any()), &refusal))
    });
    daemon_sets
        .chain(troubled(case).into_iter().filter_map(of_owner))
        .collect()
}

/// A CronJob's failed run stays until the next one, which may be a day after the mend.
fn unless_mended(case: &DiagnosisInput<'_>, found: &Pod, finding: Finding) -> Finding {
    let is_outdated = || {
        let job = case.index.jobs.get(&*pod::controller(found)?.name)?.spec.as_ref()?;
        let name = finding.object.strip_prefix("CronJob/")?;
        let cron_job = case
            .history
            .other_kinds
            .cronjobs
            .iter()
            .find(|it| it.name_any() == name)?;
        Some(cron_job.spec.as_ref()?.job_template.spec.as_ref()?.template.spec != job.template.spec)
    };
    match is_outdated() {
        Some(true) => finding
            .seeing("its template has changed since that run")
            .certain_if(false),
        _ => finding,
    }
}

fn check<'a>(case: &DiagnosisInput<'a>, found: &'a Pod) -> Option<Finding> {
    let owner = case.owner(found);
    if let Some(words) = pod::unschedulable(found) {
        let (evidence, known) = (scheduling::evidence(found, words), scheduling::cause(words));
        // Batch work waits for room as a matter of course, and so does the pod that replaces a DaemonSet's.
        let may_pass = matches!(known?, Cause::ResourceRequest | Cause::HostPort | Cause::PodAffinity)
            || scheduling::awaits_own_claim(found, words);
        let finding = Finding::about(owner, known?, evidence).certain_if(!may_pass);
        return Some(finding.starting_if(may_pass && case.is_starting(found)));
    }
    if let Some((container, evidence)) = memory::killed(found, case.now) {
        let finding = Finding::about(owner, Cause::MemoryLimit, evidence);
        let Some((_, limit)) = found.spec.as_ref().and_then(|spec| memory_limit(spec, container)) else {
            return Some(finding.certain_if(false));
        };
        let patch = more_memory(case, &finding.object, container, limit);
        return Some(Finding {
            patch,
            ..finding.seeing(format!("its limit is {}Mi", units::mebibytes(limit)))
        });
    }
    let finding = startup::of_pod(case, owner, found)?;
    // A plain exit code of batch work says nothing of its cause.
    let is_a_guess = finding.cause == Cause::StuckRollout || !finding.object.starts_with("DaemonSet/");
    (finding.certain || !is_a_guess && dependencies::broken_for_pod(case, found).is_none()).then_some(finding)
}

/// With the field of the list that has the container.
fn memory_limit(spec: &PodSpec, container: &str) -> Option<(&'static str, f64)> {
    let main = spec.containers.iter().map(|it| ("containers", it));
    let mut all = main.chain(spec.init_containers.iter().flatten().map(|it| ("initContainers", it)));
    let (list, found) = all.find(|(_, it)| it.name == container)?;
    Some((list, limit(found, "memory")?))
}

/// A Job's own template cannot be changed.
fn more_memory(case: &DiagnosisInput<'_>, owner: &str, container: &str, too_little: f64) -> Option<Value> {
    let others = &case.history.other_kinds;
    let (kind, name, template) = match owner.split_once('/')? {
        ("DaemonSet", name) => {
            let set = others.daemonsets.iter().find(|it| it.name_any() == name)?;
            (kinds::DAEMON_SET, name, &set.spec.as_ref()?.template)
        }
        ("CronJob", name) => {
            let cron_job = others.cronjobs.iter().find(|it| it.name_any() == name)?;
            (
                kinds::CRON_JOB,
                name,
                &cron_job.spec.as_ref()?.job_template.spec.as_ref()?.template,
            )
        }
        _ => return None,
    };
    let (list, now) = memory_limit(template.spec.as_ref()?, container)?;
    let raised =
        Some((2.0 * too_little).min(case.ceilings.memory_bytes)).filter(|raised| *raised > now && now <= too_little)?;
    let resources = json!({"limits": {"memory": format!("{}Mi", units::mebibytes(raised))}});
    let patch = json!({"spec": {"template": {"spec": {list: [{"name": container, "resources": resources}]}}}});
    let patch = if kind == kinds::CRON_JOB {
        json!({"spec": {"jobTemplate": patch}})
    } else {
        patch
    };
    patches::document(kind, name, patch)
}
