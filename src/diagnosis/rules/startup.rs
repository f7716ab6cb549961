//! A pod that has a node, and does not come up or stay up.

use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{DiagnosisInput, dependencies, logs, rollback, settings};
use crate::{
    diagnosis::types::{Finding, LogQuote},
    objects::{
        cause::Cause,
        health::{Workload, pod},
        kinds,
    },
};

/// How much a pod's state says, from least to most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Proof {
    /// Every pod looks so while it starts.
    Starting,
    /// It could be a slow start.
    Slow,
    /// It fails, and the cause could be inside the release or outside it.
    Symptom,
    /// Kubernetes itself names the cause.
    Named,
}

struct Sign {
    cause: Cause,
    evidence: String,
    proof: Proof,
    log: Option<LogQuote>,
}

impl Sign {
    fn new(cause: Cause, evidence: impl Into<String>, proof: Proof) -> Self {
        Self {
            cause,
            evidence: evidence.into(),
            proof,
            log: None,
        }
    }
}

pub fn find(case: &DiagnosisInput<'_>) -> Vec<Finding> {
    case.workloads()
        .filter_map(|workload| stuck(case, workload).or_else(|| check(case, workload)))
        .collect()
}

fn stuck<'a>(case: &DiagnosisInput<'a>, workload: Workload<'a>) -> Option<Finding> {
    let stuck = case
        .all_pods(workload)
        .into_iter()
        .find(|found| workload.is_stuck(found))?;
    let evidence = format!(
        "pod {} of an earlier revision is not ready, and so is not replaced",
        stuck.name_any()
    );
    let mut then = case.free_stuck_pods(workload);
    let finding = Finding::of(workload, Cause::StuckRollout, evidence).certain_if(pod::is_failing(stuck));
    let is_starting = !pod::is_failing(stuck) && case.is_starting(stuck);
    Some(Finding {
        action: then.pop(),
        then,
        is_starting,
        ..finding
    })
}

fn sign(case: &DiagnosisInput<'_>, found: &Pod) -> Option<Sign> {
    let sign = cannot_start(case, found)
        .or_else(|| falls(case, found))
        .or_else(|| waits(case, found))?;
    Some(Sign {
        evidence: format!("pod {}: {}", found.name_any(), sign.evidence),
        ..sign
    })
}

/// For a pod whose `owner` has no releases to compare. It is certain only of what Kubernetes itself names.
pub fn of_pod(case: &DiagnosisInput<'_>, owner: String, found: &Pod) -> Option<Finding> {
    let Sign {
        cause,
        evidence,
        proof,
        log,
    } = sign(case, found)?;
    let finding = Finding::about(owner, cause, evidence).certain_if(proof == Proof::Named);
    Some(Finding {
        log,
        ..finding.starting_if(proof == Proof::Starting)
    })
}

fn check<'a>(case: &DiagnosisInput<'a>, workload: Workload<'a>) -> Option<Finding> {
    let signs = case.pods(workload).into_iter().filter_map(|found| {
        let mut sign = sign(case, found)?;
        if sign.proof <= Proof::Slow && case.is_overdue(workload, found) {
            sign.proof = Proof::Symptom;
        }
        Some(sign)
    });
    let Sign {
        mut cause,
        evidence,
        proof,
        log,
    } = signs.max_by_key(|sign| sign.proof)?;
    if proof != Proof::Named && proof != Proof::Starting && dependencies::broken(case, workload).is_some() {
        return None;
    }
    if cause == Cause::BadSetting && has_lost_a_setting(case, workload) {
        cause = Cause::MissingSetting;
    }
    let finding = Finding {
        log,
        is_starting: proof == Proof::Starting,
        ..Finding::of(workload, cause, evidence)
    };
    let finding = match proof {
        Proof::Named => finding,
        Proof::Starting | Proof::Slow => finding.certain_if(false),
        Proof::Symptom => match settings::changed_under(case, workload)[..] {
            [] => weigh(case, workload, finding),
            ref changed => return Some(blame_settings(finding, changed)),
        },
    };
    Some(rollback::propose(case, workload, finding))
}

/// A symptom is the release's fault for certain only if nothing else can explain it.
fn weigh<'a>(case: &DiagnosisInput<'a>, workload: Workload<'a>, finding: Finding) -> Finding {
    let doubt = if let Some(other) = case.another_that_is_down(workload) {
        format!("{} is down too", other.name())
    } else if let Some(source) = settings::untried_by_the_last_release(case, workload).first() {
        format!("{source} has been written since the release before started")
    } else if case.revisions(workload).len() < 2 {
        "there is no earlier release to compare it with".to_owned()
    } else if rollback::has_worked(case, workload) {
        "the same release has worked".to_owned()
    } else {
        return finding;
    };
    finding.seeing(doubt).certain_if(false)
}

/// New pods of any revision would read the same settings, so no rollback is proposed.
fn blame_settings(finding: Finding, changed: &[String]) -> Finding {
    let finding = finding.seeing(format!(
        "{} was written after this release began",
        changed.join(" and ")
    ));
    let finding = finding
        .certain_if(false)
        .hindered("its earlier settings are not known".to_owned());
    match changed {
        [only] if finding.cause == Cause::BadSetting && only.starts_with(kinds::CONFIG_MAP.name) => Finding {
            object: only.clone(),
            ..finding
        },
        _ => finding,
    }
}

fn has_lost_a_setting<'a>(case: &DiagnosisInput<'a>, workload: Workload<'a>) -> bool {
    let names = |template: &Value| -> Vec<Value> {
        let containers = template["spec"]["containers"].as_array().into_iter().flatten();
        containers
            .flat_map(|one| one["env"].as_array().into_iter().flatten())
            .map(|env| env["name"].clone())
            .collect()
    };
    let now = names(&json!(workload.template()));
    rollback::target(case, workload)
        .is_ok_and(|earlier| names(&earlier.template).iter().any(|name| !now.contains(name)))
}

fn cannot_start(case: &DiagnosisInput<'_>, found: &Pod) -> Option<Sign> {
    let missing = |words: &str| match words.to_lowercase() {
        lower if lower.contains("container has runasnonroot") || lower.contains("non-root policy") => {
            Cause::SecurityContext
        }
        lower if lower.contains("configmap ") => Cause::MissingConfigMap,
        lower if lower.contains("secret ") => Cause::MissingSecret,
        _ => Cause::BadSetting,
    };
    pod::container_statuses(found).find_map(|container| {
        let never_ran = pod::last_termination(container).filter(|end| end.reason.as_deref() == Some("StartError"));
        if let Some(end) = never_ran.filter(|_| !pod::is_running(container)) {
            let words = format!("StartError: {}", end.message.as_deref().unwrap_or_default());
            return Some(Sign::new(Cause::BadSetting, words, Proof::Named));
        }
        let waiting = container.state.as_ref()?.waiting.as_ref()?;
        let (reason, words) = (
            waiting.reason.as_deref()?,
            waiting.message.as_deref().unwrap_or_default(),
        );
        let cause = match reason {
            "ErrImagePull" | "ImagePullBackOff" | "InvalidImageName" | "ErrImageNeverPull" => Cause::BadImage,
            "CreateContainerConfigError" if pod::is_kubelet_lag(words) => return None,
            "CreateContainerConfigError" | "CreateContainerError" => missing(words),
            "ContainerCreating" | "PodInitializing" => {
                let mount = ["\" not found", "non-existent", "hostPath type check failed"]
                    .iter()
                    .find_map(|words| case.pod_event(found, words));
                let mount = mount.filter(|event| event.reason == "FailedMount" && !pod::has_sandbox(found))?;
                let cause = Some(missing(&mount.message)).filter(|cause| *cause != Cause::BadSetting);
                return Some(Sign::new(
                    cause.unwrap_or(Cause::VolumeMount),
                    mount.message,
                    Proof::Named,
                ));
            }
            _ => return None,
        };
        Some(Sign::new(cause, format!("{reason}: {words}"), Proof::Named))
    })
}

/// For a container that is down, or has been again and again and is up only for the moment.
fn falls(case: &DiagnosisInput<'_>, found: &Pod) -> Option<Sign> {
    let is_falling = |container: &&ContainerStatus| {
        let end = pod::last_termination(container);
        let has_just_fallen = end
            .and_then(|end| end.finished_at.as_ref())
            .is_some_and(|at| case.now.since(at.into()).as_secs() < 30);
        let has_failed = end.is_some_and(|end| end.exit_code != 0) || container.restart_count > 1;
        container.restart_count > 0
            && has_failed
            && (has_just_fallen && !container.ready || pod::backs_off(found) && !pod::is_running(container))
    };
    let by_probe = case.probe_kill(found);
    if let Some(kill) = by_probe.filter(|kill| case.now.since(kill.timestamp).as_secs() < 60 || pod::backs_off(found)) {
        let failure = case
            .pod_event(found, "Liveness probe failed")
            .or_else(|| case.pod_event(found, "Startup probe failed"));
        let words = failure.map(|event| event.message).unwrap_or_default();
        let proof = match pod::restarts(found) {
            _ if is_misaimed(&words) => Proof::Named,
            0 | 1 => Proof::Slow,
            _ => Proof::Symptom,
        };
        return Some(Sign::new(
            Cause::LivenessProbe,
            format!("{}. {words}", kill.message),
            proof,
        ));
    }
    let container = pod::container_statuses(found).find(is_falling)?;
    let runs_on = found
        .spec
        .iter()
        .flat_map(pod::long_running)
        .any(|one| one.name == container.name);
    let proof = if pod::is_running(container) && container.restart_count < 2 {
        Proof::Slow
    } else {
        Proof::Symptom
    };
    let sign = Sign::new(
        if runs_on {
            Cause::BadSetting
        } else {
            Cause::InitContainer
        },
        exit(container)?,
        proof,
    );
    Some(Sign {
        log: Some(logs::of(found, container)),
        ..sign
    })
}

/// Without its termination message, which may be the end of its log.
pub fn exit(container: &ContainerStatus) -> Option<String> {
    let restarts = super::count(container.restart_count.unsigned_abs() as usize, "restart");
    Some(format!(
        "container {} exits with {}, after {restarts}",
        container.name,
        pod::last_termination(container)?.exit_code
    ))
}

/// The app answers, and does not have the path.
fn is_misaimed(probe_failure: &str) -> bool {
    probe_failure.ends_with("statuscode: 404")
}

/// A slow start looks the same, so only time makes most of these count.
fn waits(case: &DiagnosisInput<'_>, found: &Pod) -> Option<Sign> {
    if pod::is_ready(found) || pod::node_name(found).is_none() {
        return None;
    }
    let proof = if case.is_starting(found) {
        Proof::Starting
    } else {
        Proof::Slow
    };
    let reason = pod::reason(found);
    let mount = case
        .pod_event(found, "olume")
        .filter(|it| ["FailedMount", "FailedAttachVolume"].contains(&&*it.reason));
    if let Some(event) = mount.filter(|_| !pod::has_sandbox(found)) {
        return Some(Sign::new(Cause::VolumeMount, event.message, proof));
    }
    let unready = pod::container_statuses(found).find(|it| pod::is_running(it) && !it.ready);
    let log = unready.map(|container| logs::of(found, container));
    if reason.starts_with("Init:") {
        let sidecar = unready.filter(|it| pod::is_sidecar(found, &it.name) && it.started != Some(true));
        let words = sidecar.map_or(String::new(), |it| {
            format!(", since the sidecar {} has not passed its startup probe", it.name)
        });
        return Some(Sign {
            log,
            ..Sign::new(Cause::InitContainer, format!("it is at {reason}{words}"), proof)
        });
    }
    if pod::phase(found) == "Running" && pod::container_statuses(found).all(|container| container.ready) {
        let gate = &found.spec.as_ref()?.readiness_gates.as_ref()?.first()?.condition_type;
        return Some(Sign::new(
            Cause::StuckRollout,
            format!("it waits for the readiness gate {gate}"),
            proof,
        ));
    }
    Some(match case.pod_event(found, "Readiness probe failed") {
        // While it starts, the path may be a file that is still to be written.
        Some(failure) if is_misaimed(&failure.message) && proof != Proof::Starting => {
            Sign::new(Cause::ReadinessProbe, failure.message, Proof::Named)
        }
        Some(failure) => Sign {
            log,
            ..Sign::new(Cause::ReadinessProbe, failure.message, proof)
        },
        None => Sign::new(Cause::StuckRollout, format!("it is {reason}, and not ready"), proof),
    })
}
