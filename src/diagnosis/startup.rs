//! A pod that has a node, and does not come up or stay up.

use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use kube::ResourceExt;
use serde_json::Value;

use super::{Case, rollback, settings};
use crate::{
    health::{Workload, pod},
    model::{cause::Cause, finding::Finding},
};

/// The cause, the evidence, and whether waiting is sure not to help.
type Sign = (Cause, String, bool);

pub fn find(case: &Case<'_>) -> Vec<Finding> {
    case.workloads().filter_map(|workload| check(case, workload)).collect()
}

fn check<'a>(case: &Case<'a>, workload: Workload<'a>) -> Option<Finding> {
    if let Some(stuck) = workload.stuck_pods(case.snapshot).first() {
        let evidence = format!("pod {} of an earlier revision is not ready, and so is not replaced", stuck.name_any());
        let mut then = case.free_stuck_pods(workload);
        let finding = Finding::of(workload, Cause::StuckRollout, evidence).certain_if(pod::is_failing(stuck));
        return Some(Finding { action: then.pop(), then, ..finding });
    }
    let signs = case.pods(workload).into_iter().filter_map(|found| {
        let (cause, evidence, is_lasting) =
            cannot_start(case, found).or_else(|| falls(case, found)).or_else(|| waits(case, found))?;
        Some((cause, format!("pod {}: {evidence}", found.name_any()), is_lasting || case.is_overdue(workload, found)))
    });
    let (mut cause, evidence, certain) = signs.max_by_key(|(_, _, certain)| *certain)?;
    if matches!(cause, Cause::BadSetting | Cause::ReadinessProbe | Cause::InitContainer)
        && has_dead_upstream(case, workload)
    {
        return None;
    }
    if cause == Cause::BadSetting && has_lost_a_setting(case, workload) {
        cause = Cause::MissingSetting;
    }
    let finding = Finding::of(workload, cause, evidence).certain_if(certain);
    // New pods of any revision would read the same settings.
    if let Some(changed) = settings::changed_under(case, workload).filter(|_| cause == Cause::BadSetting) {
        return Some(finding.hindered(format!("{changed} was changed after this release began")));
    }
    Some(rollback::propose(case, workload, finding))
}

/// Two that call each other would otherwise excuse each other.
fn has_dead_upstream<'a>(case: &Case<'a>, workload: Workload<'a>) -> bool {
    let calls_back = |upstream| case.upstreams(upstream).iter().any(|other| other.name() == workload.name());
    let is_dead = |upstream: &Workload<'_>| upstream.counts().available == 0;
    case.upstreams(workload).into_iter().any(|upstream| is_dead(&upstream) && !calls_back(upstream))
}

fn has_lost_a_setting(case: &Case<'_>, workload: Workload<'_>) -> bool {
    let names = |template: &Value| -> Vec<Value> {
        let containers = template["spec"]["containers"].as_array().into_iter().flatten();
        containers.flat_map(|one| one["env"].as_array().into_iter().flatten()).map(|env| env["name"].clone()).collect()
    };
    let now = names(&serde_json::json!(workload.template()));
    rollback::target(case, workload)
        .is_ok_and(|earlier| names(&earlier.template).iter().any(|name| !now.contains(name)))
}

fn cannot_start(case: &Case<'_>, found: &Pod) -> Option<Sign> {
    let missing = |words: &str| match words.to_lowercase() {
        lower if lower.contains("configmap ") => Cause::MissingConfigMap,
        lower if lower.contains("secret ") => Cause::MissingSecret,
        _ => Cause::BadSetting,
    };
    pod::container_statuses(found).find_map(|container| {
        let waiting = container.state.as_ref()?.waiting.as_ref()?;
        let (reason, words) = (waiting.reason.as_deref()?, waiting.message.as_deref().unwrap_or_default());
        let cause = match reason {
            "ErrImagePull" | "ImagePullBackOff" | "InvalidImageName" | "ErrImageNeverPull" => Cause::BadImage,
            "CreateContainerConfigError" | "CreateContainerError" => missing(words),
            "ContainerCreating" | "PodInitializing" => {
                let mount = case.pod_event(found, "\" not found").filter(|event| event.reason == "FailedMount")?;
                return Some((missing(&mount.message), mount.message, true));
            }
            _ => return None,
        };
        Some((cause, format!("{reason}: {words}"), true))
    })
}

/// For a container that is down, or has been again and again and is up only for the moment.
fn falls(case: &Case<'_>, found: &Pod) -> Option<Sign> {
    let is_falling = |container: &&ContainerStatus| {
        let end = pod::last_termination(container);
        let has_just_fallen =
            end.and_then(|end| end.finished_at.as_ref()).is_some_and(|at| case.now.since(at.into()).as_secs() < 30);
        let has_failed = end.is_some_and(|end| end.exit_code != 0) || container.restart_count > 1;
        container.restart_count > 0
            && has_failed
            && (has_just_fallen && !container.ready || pod::backs_off(found) && !pod::is_running(container))
    };
    let by_probe = case.pod_event(found, "probe, will be restarted");
    if let Some(kill) = by_probe.filter(|kill| case.now.since(kill.timestamp).as_secs() < 60 || pod::backs_off(found)) {
        let failure =
            case.pod_event(found, "Liveness probe failed").or_else(|| case.pod_event(found, "Startup probe failed"));
        let words = failure.map(|event| event.message).unwrap_or_default();
        let is_lasting = pod::restarts(found) > 1 || is_misaimed(&words);
        return Some((Cause::LivenessProbe, format!("{}. {words}", kill.message), is_lasting));
    }
    let container = pod::container_statuses(found).find(is_falling)?;
    let end = pod::last_termination(container)?;
    let last_words = end.message.as_deref().and_then(|log| log.lines().next_back()).unwrap_or_default();
    let evidence = format!(
        "container {} exits with {}, after {} restarts. {last_words}",
        container.name, end.exit_code, container.restart_count
    );
    let is_main = found.spec.iter().flat_map(|spec| &spec.containers).any(|main| main.name == container.name);
    Some((
        if is_main { Cause::BadSetting } else { Cause::InitContainer },
        evidence,
        !pod::is_running(container) || container.restart_count > 1,
    ))
}

/// The app answers, and does not have the path.
fn is_misaimed(probe_failure: &str) -> bool {
    probe_failure.ends_with("statuscode: 404")
}

/// A slow start looks the same, so only its deadline makes most of these certain.
fn waits(case: &Case<'_>, found: &Pod) -> Option<Sign> {
    if pod::is_ready(found) || pod::node_name(found).is_none() {
        return None;
    }
    let reason = pod::reason(found);
    if reason.starts_with("Init:") {
        return Some((Cause::InitContainer, format!("it is at {reason}"), false));
    }
    if pod::phase(found) == "Running" && pod::container_statuses(found).all(|container| container.ready) {
        let gate = found.spec.as_ref()?.readiness_gates.as_ref()?.first()?;
        return Some((Cause::StuckRollout, format!("it waits for the readiness gate {}", gate.condition_type), false));
    }
    match case.pod_event(found, "Readiness probe failed") {
        Some(failure) => Some((Cause::ReadinessProbe, failure.message.clone(), is_misaimed(&failure.message))),
        None => Some((Cause::StuckRollout, format!("it is {reason}, and not ready"), false)),
    }
}
