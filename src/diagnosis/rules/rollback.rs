//! Which revision to go back to, and whether that may be done unattended.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Pod, PodSpec};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{DiagnosisInput, dependencies};
use crate::{
    actions::types::{Action, RolloutUndo},
    diagnosis::types::{Finding, Repair},
    objects::{
        cause::Cause,
        health::{
            Workload, pod,
            revisions::{self, Revision},
        },
        references,
    },
    util::clock::Time,
};

/// The kubelet's and the scheduler's reasons for a pod that does not come up.
const FAILURES: [&str; 4] = ["BackOff", "Failed", "FailedScheduling", "FailedMount"];
/// After this a release may have changed data, and the one before it may no longer fit.
const RECENT: Duration = Duration::from_secs(3600);
/// A pod with no readiness probe counts as available between its start and its crash.
const MOMENT: Duration = Duration::from_secs(10);

/// What is known of an earlier revision, from worst to best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    Failed,
    Unknown,
    Proven,
}

/// Why there is no revision to go back to.
#[derive(Debug, thiserror::Error)]
pub enum NoTarget {
    #[error("its revisions cannot be read")]
    Unreadable,
    #[error("this release has been healthy, so the cause lies elsewhere")]
    PresentWasHealthy,
    #[error("it has no earlier release")]
    FirstRelease,
    #[error("its earlier releases failed too")]
    EarlierFailed,
}

/// A restart makes a revision, and changes nothing.
fn release(revision: &Revision) -> Value {
    let mut template = revision.template.clone();
    if let Some(metadata) = template["metadata"].as_object_mut() {
        metadata.remove("creationTimestamp");
        let annotations = metadata.entry("annotations").or_insert(json!({}));
        annotations
            .as_object_mut()
            .map(|all| all.remove("kubectl.kubernetes.io/restartedAt"));
    }
    template
}

/// The present revision, and those that differ from it only by a restart.
fn present<'c>(case: &'c DiagnosisInput<'_>, workload: Workload<'_>) -> Vec<&'c Revision> {
    let all = case.revisions(workload);
    let current = all.last().map(release);
    all.iter()
        .filter(|revision| Some(release(revision)) == current)
        .collect()
}

/// When its present release first began.
pub fn released_at(case: &DiagnosisInput<'_>, workload: Workload<'_>) -> Option<Time> {
    present(case, workload).iter().map(|revision| revision.created).min()
}

fn serves<'a>(case: &DiagnosisInput<'a>, workload: Workload<'a>, revision: &Revision) -> bool {
    let is_steady = |found: &Pod| pod::is_ready(found) && case.now.since(pod::ready_changed_at(found)) > MOMENT;
    let mut own = case
        .all_pods(workload)
        .into_iter()
        .filter(|it| revisions::of_pod(it) == Some(&revision.name));
    own.any(|found| pod::is_active(found) && is_steady(found))
}

/// Whether its present release has ever been available. Then the cause of a failure is something that came later.
pub fn has_worked<'a>(case: &DiagnosisInput<'a>, workload: Workload<'a>) -> bool {
    let is_proven =
        |revision: &&Revision| case.memory.healthy.contains(&revision.name) || serves(case, workload, revision);
    let is_rolled_out = match workload {
        Workload::Deployment(_) => {
            // The condition can outlast its rollout, so its message must name one of this release's ReplicaSets.
            let done = workload
                .condition("Progressing")
                .filter(|it| it.reason.as_deref() == Some("NewReplicaSetAvailable"));
            let named = done.map(|it| it.message.as_deref().unwrap_or_default().split('"').nth(1));
            named.is_some_and(|set| set.is_none_or(|set| present(case, workload).iter().any(|it| it.name == set)))
        }
        Workload::StatefulSet(set) => set
            .status
            .as_ref()
            .is_some_and(|now| now.current_revision == now.update_revision),
    };
    let crashed_at_once = |found: &&Pod| {
        let is_probed = found
            .spec
            .iter()
            .flat_map(pod::long_running)
            .any(|one| one.readiness_probe.is_some());
        let back_off = case.pod_event(found, "Back-off restarting");
        let began = released_at(case, workload).unwrap_or(pod::created_at(found));
        !is_probed && back_off.is_some_and(|event| event.first_timestamp.since(began) <= MOMENT)
    };
    present(case, workload).iter().any(is_proven) || is_rolled_out && !case.pods(workload).iter().any(crashed_at_once)
}

fn standing<'a>(case: &DiagnosisInput<'a>, workload: Workload<'a>, revision: &Revision) -> Standing {
    let was_left = |other: &Revision| case.memory.failed.contains(&other.name) && release(other) == release(revision);
    let is_a_failure = |reason: &str, message: &str| {
        FAILURES.contains(&reason) && !pod::is_kubelet_lag(message)
            || pod::PROBE_KILLS.iter().any(|words| message.contains(words))
    };
    if case.memory.healthy.contains(&revision.name) || serves(case, workload, revision) {
        Standing::Proven
    } else if case.revisions(workload).iter().any(was_left)
        || case
            .events_of_revision(revision)
            .iter()
            .any(|event| is_a_failure(&event.reason, &event.message))
    {
        Standing::Failed
    } else {
        Standing::Unknown
    }
}

/// The last release that was healthy, which need not be the previous one. Failing that, the last that left no warnings.
pub fn target<'a, 'c>(case: &'c DiagnosisInput<'a>, workload: Workload<'a>) -> Result<&'c Revision, NoTarget> {
    let present = present(case, workload);
    if present.is_empty() {
        return Err(NoTarget::Unreadable);
    }
    if present.iter().any(|same| case.memory.healthy.contains(&same.name)) {
        return Err(NoTarget::PresentWasHealthy);
    }
    let is_earlier = |found: &&Revision| !present.iter().any(|same| same.name == found.name);
    let earlier = case.revisions(workload).iter().filter(is_earlier);
    let best = earlier
        .map(|found| (standing(case, workload, found), found))
        .max_by_key(|(standing, found)| (*standing, found.number));
    match best {
        None => Err(NoTarget::FirstRelease),
        Some((Standing::Failed, _)) => Err(NoTarget::EarlierFailed),
        Some((_, revision)) => Ok(revision),
    }
}

/// The part of a pod's spec that the cause lies in.
fn part(cause: Cause, spec: &PodSpec) -> Value {
    let containers = || spec.containers.iter().chain(spec.init_containers.iter().flatten());
    match cause {
        Cause::BadImage => json!([
            Value::from_iter(containers().map(|one| json!([one.image, one.image_pull_policy]))),
            spec.image_pull_secrets
        ]),
        Cause::ResourceRequest => containers().map(|one| json!(one.resources)).collect(),
        Cause::NodeSelector | Cause::PodAffinity => json!([spec.node_selector, spec.affinity, spec.tolerations]),
        Cause::MissingVolumeClaim => json!(spec.volumes),
        Cause::MissingConfigMap => json!([Vec::from_iter(references::config_maps(spec)), spec.volumes]),
        Cause::MissingSecret => {
            let keys = containers().flat_map(|one| one.env.iter().flatten());
            let keys = keys.filter_map(|env| env.value_from.as_ref()?.secret_key_ref.as_ref());
            json!([
                Vec::from_iter(references::secrets(spec)),
                Vec::from_iter(keys),
                spec.volumes
            ])
        }
        _ => Value::Null,
    }
}

fn shares_the_cause(cause: Cause, workload: Workload<'_>, revision: &Revision) -> bool {
    let earlier = PodSpec::deserialize(&revision.template["spec"]).ok();
    let [now, before] = [workload.pod_spec(), earlier.as_ref()].map(|spec| spec.map(|spec| part(cause, spec)));
    now == before && now != Some(Value::Null)
}

/// Why a person must decide on this rollback, if one must.
fn doubt<'a>(case: &DiagnosisInput<'a>, workload: Workload<'a>, revision: &Revision) -> Option<String> {
    if has_worked(case, workload) {
        Some("this release has been available, so the cause may lie elsewhere".to_owned())
    } else if released_at(case, workload).is_none_or(|at| case.now.since(at) > RECENT) {
        Some("this release is over an hour old".to_owned())
    } else if standing(case, workload, revision) != Standing::Proven {
        Some(format!("revision {} was never seen to be healthy", revision.number))
    } else {
        dependencies::broken(case, workload).map(|called| format!("{called}, which it calls, is down"))
    }
}

pub fn propose<'a>(case: &DiagnosisInput<'a>, workload: Workload<'a>, finding: Finding) -> Finding {
    let to = |revision: &Revision| {
        let (deployment, revision) = (workload.name().to_owned(), revision.number.try_into().ok());
        Action::RolloutUndo(RolloutUndo { deployment, revision })
    };
    let revision = match target(case, workload) {
        Err(why) => return finding.hindered(why.to_string()),
        Ok(revision) if shares_the_cause(finding.cause, workload, revision) => {
            return finding.hindered(format!("revision {} would fail in the same way", revision.number));
        }
        Ok(revision) => revision,
    };
    let finding = finding.repairing(Repair::RollBack, to(revision), case.revisions(workload).last().map(to));
    Finding {
        then: case.free_stuck_pods(workload),
        ..finding
    }
    .unless(doubt(case, workload, revision))
}
