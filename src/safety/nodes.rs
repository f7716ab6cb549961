//! Which nodes may be changed, and how a node is put back.

use k8s_openapi::api::core::v1::{Node, Taint};
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::{
    crd::episode::NodeRecord,
    health::node,
    model::{labels, observation::NodeStatus},
};

fn is_worker(node: &Node) -> bool {
    labels::label(&node.metadata, labels::CONTROL_PLANE).is_none()
}

/// For any change to the node.
pub fn may_change(target: &Node, own_node: &str) -> Result<(), String> {
    let name = target.name_any();
    if !is_worker(target) {
        Err(format!("node {name} is a control-plane node"))
    } else if name == own_node {
        Err(format!("node {name} runs breakfix itself"))
    } else if !labels::is_true(&target.metadata, labels::EXPENDABLE) {
        Err(format!("node {name} is not labelled {}=true", labels::EXPENDABLE))
    } else {
        Ok(())
    }
}

/// For a change that takes the node out of service.
pub fn may_take_out(target: &Node, all: &[&Node], own_node: &str) -> Result<(), String> {
    may_change(target, own_node)?;
    let in_service = |node: &Node| is_worker(node) && node::status(node) == NodeStatus::Ready;
    let has_spare = all.iter().any(|other| other.metadata.name != target.metadata.name && in_service(other));
    if node::is_ready(target) && !has_spare {
        return Err(format!("node {} is the last Ready worker", target.name_any()));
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

fn taints(node: &Node, automatic: bool) -> impl Iterator<Item = Value> {
    let all = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
    all.filter(move |taint| is_automatic(taint) == automatic).map(|taint| json!(taint))
}

pub fn record(node: &Node) -> NodeRecord {
    NodeRecord {
        name: node.name_any(),
        unschedulable: node::is_cordoned(node),
        labels: node.labels().clone(),
        taints: taints(node, false).collect(),
    }
}

/// The merge patch that puts the node back as it was recorded, unless it already is.
pub fn restoring_patch(node: &Node, before: &NodeRecord) -> Option<Value> {
    let removed = node.labels().keys().map(|key| (key.clone(), Value::Null));
    let labels: Value = removed.chain(before.labels.iter().map(|(key, value)| (key.clone(), json!(value)))).collect();
    let taints: Vec<Value> = taints(node, true).chain(before.taints.iter().cloned()).collect();
    (record(node) != *before).then(|| {
        json!({
            "metadata": {"resourceVersion": node.metadata.resource_version, "labels": labels},
            "spec": {"unschedulable": before.unschedulable, "taints": taints},
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        model::labels::{CONTROL_PLANE, EXPENDABLE},
        testing::{node, object},
    };

    #[test]
    fn only_an_expendable_worker_with_a_spare_may_be_broken() {
        let control = node("control", &[CONTROL_PLANE, EXPENDABLE], true);
        let (a, b, kept) = (node("a", &[EXPENDABLE], true), node("b", &[EXPENDABLE], true), node("kept", &[], true));
        let down = node("down", &[EXPENDABLE], false);
        assert_eq!(breakable(&[&control, &b, &a, &kept, &down], "elsewhere"), ["a", "b"]);
        assert_eq!(breakable(&[&control, &a, &b], "a"), ["b"]);
        assert_eq!(may_take_out(&a, &[&control, &a, &down], "").unwrap_err(), "node a is the last Ready worker");
        assert_eq!(may_take_out(&down, &[&control, &a, &down], ""), Ok(()));
    }

    #[test]
    fn a_node_is_put_back_with_its_earlier_cordon_and_kubernetes_own_taints() {
        let mut changed = node("a", &["old"], true);
        changed.spec = Some(object(json!({"unschedulable": true})));
        let before = record(&changed);
        assert_eq!(restoring_patch(&changed, &before), None);
        let lost = json!({"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"});
        changed.spec = Some(object(json!({"taints": [lost, {"key": "mine", "effect": "NoExecute"}]})));
        changed.metadata.labels = Some(object(json!({"new": "1"})));
        let patch = restoring_patch(&changed, &before).unwrap();
        assert_eq!(patch["spec"], json!({"unschedulable": true, "taints": [lost]}));
        assert_eq!(patch["metadata"]["labels"], json!({"old": "true", "new": null}));
    }
}
