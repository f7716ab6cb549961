//! A pod that no node takes.

use k8s_openapi::api::core::v1::{Node, Pod, Taint};
use kube::ResourceExt;
use serde_json::json;

use super::{DiagnosisInput, patch, rollback};
use crate::{
    actions::types::{Action, UncordonNode},
    diagnosis::types::Finding,
    objects::{
        cause::Cause,
        health::{Workload, node, pod},
        kinds,
        nodes::is_automatic,
    },
};

/// The scheduler's words, the most telling first. Each node is counted under the first test that it fails.
const CAUSES: [(&str, Cause); 6] = [
    ("persistentvolumeclaim \"", Cause::MissingVolumeClaim),
    ("Insufficient ", Cause::ResourceRequest),
    ("affinity rules", Cause::PodAffinity),
    ("topology spread constraints", Cause::PodAffinity),
    ("didn't have free ports", Cause::HostPort),
    ("node affinity/selector", Cause::NodeSelector),
];

pub fn find(case: &DiagnosisInput<'_>) -> Vec<Finding> {
    let check = |workload| {
        case.pods(workload)
            .into_iter()
            .find_map(|found| check(case, workload, found))
    };
    case.workloads().filter_map(check).collect()
}

pub fn cause(words: &str) -> Option<Cause> {
    CAUSES
        .iter()
        .find(|(marks, _)| words.contains(marks))
        .map(|(_, cause)| *cause)
}

/// Kubernetes itself makes the claim of an ephemeral volume or of a StatefulSet's pod, and the scheduler may look first.
pub fn awaits_own_claim(found: &Pod, words: &str) -> bool {
    words.contains("waiting for ephemeral volume controller")
        || words.contains(&format!("-{}\" not found", found.name_any()))
}

pub fn evidence(found: &Pod, words: &str) -> String {
    format!("pod {} cannot be scheduled: {words}", found.name_any())
}

fn check<'a>(case: &DiagnosisInput<'a>, workload: Workload<'a>, found: &Pod) -> Option<Finding> {
    let words = pod::unschedulable(found)?;
    let evidence = evidence(found, words);
    let selector = found.spec.as_ref().and_then(|spec| spec.node_selector.as_ref());
    let is_chosen = |node: &&Node| {
        selector
            .iter()
            .copied()
            .flatten()
            .all(|(key, value)| node.labels().get(key) == Some(value))
    };
    let chosen: Vec<&Node> = case
        .snapshot
        .nodes
        .iter()
        .map(|seen| &seen.object)
        .filter(is_chosen)
        .collect();
    if let [only] = chosen[..]
        && let Some(finding) = closed(only, found, &evidence)
    {
        return Some(finding.hurting(workload));
    }
    let known = cause(words);
    let finding = Finding::of(workload, known.unwrap_or(Cause::StuckRollout), evidence);
    // It may be waiting for a volume to be made, or for the room that a leaving pod still takes.
    let may_pass = known.is_none()
        || awaits_own_claim(found, words)
        || case.all_pods(workload).into_iter().any(pod::is_terminating);
    let finding = Finding {
        is_starting: may_pass && case.is_starting(found),
        ..finding
    };
    Some(rollback::propose(
        case,
        workload,
        finding.certain_if(!may_pass || case.is_overdue(workload, found)),
    ))
}

/// Someone cordoned or tainted it on purpose, so no policy opens it again.
fn closed(node: &Node, pod: &Pod, evidence: &str) -> Option<Finding> {
    let name = node.name_any();
    if node::is_cordoned(node) {
        let finding = Finding::new(kinds::NODE, &name, Cause::NodeCordoned, evidence);
        return Some(finding.proposing(Action::UncordonNode(UncordonNode { node_name: name })));
    }
    let tolerations = pod.spec.iter().flat_map(|spec| spec.tolerations.iter().flatten());
    let bars = |taint: &&Taint| {
        let is_tolerated = tolerations
            .clone()
            .any(|toleration| toleration.key.iter().all(|key| *key == taint.key));
        taint.effect != "PreferNoSchedule" && !is_automatic(taint) && !is_tolerated
    };
    let (barring, others): (Vec<&Taint>, Vec<&Taint>) = node.spec.as_ref()?.taints.iter().flatten().partition(bars);
    let finding = Finding::new(kinds::NODE, &name, Cause::NodeTainted, evidence);
    let finding = finding.seeing(format!(
        "the only node that fits has the taint {}",
        barring.first()?.key
    ));
    Some(finding.proposing(patch(kinds::NODE, &name, json!({"spec": {"taints": others}}))))
}
