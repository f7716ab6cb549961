//! Which nodes may be changed.

use k8s_openapi::api::core::v1::{Node, Taint};
use kube::ResourceExt;

use super::{
    health::{node, state::NodeStatus},
    labels,
};
use crate::util::error::Refusal;

fn is_worker(node: &Node) -> bool {
    labels::label(&node.metadata, labels::CONTROL_PLANE).is_none()
}

/// A worker that is Ready and takes pods.
pub fn is_in_service(node: &Node) -> bool {
    is_worker(node) && node::status(node) == NodeStatus::Ready
}

/// For any change to the node.
pub fn may_change(target: &Node, own_node: &str) -> Result<(), Refusal> {
    let name = target.name_any();
    if !is_worker(target) {
        Err(Refusal(format!("node {name} is a control-plane node")))
    } else if name == own_node {
        Err(Refusal(format!("node {name} runs breakfix itself")))
    } else {
        check_expendable(target)
    }
}

pub fn check_expendable(target: &Node) -> Result<(), Refusal> {
    if labels::is_true(&target.metadata, labels::EXPENDABLE) {
        return Ok(());
    }
    Err(Refusal(format!(
        "node {} is not labelled {}=true",
        target.name_any(),
        labels::EXPENDABLE
    )))
}

/// For a change that takes the node out of service.
pub fn may_take_out(target: &Node, all: &[&Node], own_node: &str) -> Result<(), Refusal> {
    may_change(target, own_node)?;
    let has_spare = all
        .iter()
        .any(|other| other.metadata.name != target.metadata.name && is_in_service(other));
    if node::is_ready(target) && !has_spare {
        return Err(Refusal(format!("node {} is the last Ready worker", target.name_any())));
    }
    Ok(())
}

/// The workers in service that a fault may break, by name.
pub fn breakable(all: &[&Node], own_node: &str) -> Vec<String> {
    let fit = |node: &&&Node| node::status(node) == NodeStatus::Ready && may_take_out(node, all, own_node).is_ok();
    let mut names: Vec<String> = all.iter().filter(fit).map(|node| node.name_any()).collect();
    names.sort();
    names
}

/// Kubernetes sets these from the node's own state.
pub fn is_automatic(taint: &Taint) -> bool {
    let states = ["not-ready", "unreachable", "unschedulable", "network-unavailable"];
    (taint.key.strip_prefix("node.kubernetes.io/"))
        .is_some_and(|state| states.contains(&state) || state.ends_with("-pressure"))
}

/// An autoscaler is about to delete the node. No episode may set these, so none is ever the episode's to remove.
pub const AUTOSCALER_TAINTS: [&str; 3] = [
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
    "karpenter.sh/disrupted",
];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        objects::labels::{CONTROL_PLANE, EXPENDABLE},
        testing::node,
    };

    #[test]
    fn only_an_expendable_worker_with_a_spare_may_be_broken() {
        let control = node("control", &[CONTROL_PLANE, EXPENDABLE], true);
        let (a, b, kept) = (
            node("a", &[EXPENDABLE], true),
            node("b", &[EXPENDABLE], true),
            node("kept", &[], true),
        );
        let down = node("down", &[EXPENDABLE], false);
        assert_eq!(breakable(&[&control, &b, &a, &kept, &down], "elsewhere"), ["a", "b"]);
        assert_eq!(breakable(&[&control, &a, &b], "a"), ["b"]);
        assert_eq!(
            may_take_out(&a, &[&control, &a, &down], "").unwrap_err().0,
            "node a is the last Ready worker"
        );
        assert_eq!(may_take_out(&down, &[&control, &a, &down], ""), Ok(()));
    }
}
