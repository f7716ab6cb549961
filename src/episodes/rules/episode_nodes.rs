//! The nodes that an episode holds: those that its scenario names. It can change no other, and puts back no other.

use k8s_openapi::api::core::v1::{Node, Taint};
use kube::ResourceExt;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    episodes::crd::NodeRecord,
    objects::{
        health::node,
        kinds, labels,
        nodes::{self, AUTOSCALER_TAINTS},
        undo::{self, record::Edit},
    },
    util::clock::Time,
};

/// Names the account that may change the node. It also lets the server put back a node that is no longer expendable.
const HELD_BY: &str = "breakfix.dev/held-by";
/// Admission sees one node at a time, so this tells it that no other worker is in service.
const LAST_WORKER: &str = "breakfix.dev/last-ready-worker";

fn taints(node: &Node, of_others: bool) -> impl Iterator<Item = Value> {
    let is_others = |taint: &Taint| nodes::is_automatic(taint) || AUTOSCALER_TAINTS.contains(&taint.key.as_str());
    let all = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
    all.filter(move |taint| is_others(taint) == of_others)
        .map(|taint| json!(taint))
}

pub fn record(node: &Node) -> NodeRecord {
    NodeRecord {
        name: node.name_any(),
        unschedulable: node::is_cordoned(node),
        labels: node.labels().clone(),
        taints: taints(node, false).collect(),
    }
}

/// The merge patches, by node, that bring the held nodes' marks up to date.
pub fn marks(all: &[&Node], held: &[NodeRecord], account: &str) -> Vec<(String, Value)> {
    let is_held = |node: &Node| held.iter().any(|record| record.name == node.name_any());
    let in_service = || all.iter().filter(|node| nodes::is_in_service(node));
    let last = in_service()
        .next()
        .filter(|_| in_service().all(|node| is_held(node)))
        .map(|node| node.name_any());
    let patch = |node: &&Node| {
        let is_last = (last == node.metadata.name).then_some("true");
        let present = [HELD_BY, LAST_WORKER].map(|key| labels::annotation(&node.metadata, key));
        let wanted = json!({"metadata": {"annotations": {HELD_BY: account, LAST_WORKER: is_last}}});
        (present != [Some(account), is_last]).then(|| (node.name_any(), wanted))
    };
    all.iter()
        .filter(|node| is_held(node) && nodes::check_expendable(node).is_ok())
        .filter_map(patch)
        .collect()
}

/// What has been done to a held node since it was recorded, but for what no episode can have done.
pub fn edit(record: &NodeRecord, node: &Node, at: Time) -> Option<Edit> {
    // Without its mark, a node that was withdrawn has not been touched.
    if labels::annotation(&node.metadata, HELD_BY).is_none() && nodes::check_expendable(node).is_err() {
        return None;
    }
    let mut before = node.clone();
    before
        .annotations_mut()
        .retain(|key, _| key != HELD_BY && key != LAST_WORKER);
    before.labels_mut().retain(|key, _| key == labels::EXPENDABLE);
    before.labels_mut().extend(
        record
            .labels
            .clone()
            .into_iter()
            .filter(|(key, _)| key != labels::EXPENDABLE),
    );
    let spec = before.spec.get_or_insert_default();
    spec.unschedulable = record.unschedulable.then_some(true);
    if taints(node, false).ne(record.taints.iter().cloned()) {
        let all: Value = record.taints.iter().cloned().chain(taints(node, true)).collect();
        spec.taints = Deserialize::deserialize(&all).ok();
    }
    undo::edit(kinds::NODE, Some(&json!(before)), Some(&json!(node)), at)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        objects::labels::EXPENDABLE,
        testing::{node, object},
    };

    #[test]
    fn a_node_is_put_back_but_for_the_taints_of_kubernetes_and_autoscalers_and_an_admins_withdrawal() {
        let mut changed = node("a", &["old", EXPENDABLE], true);
        changed.metadata.uid = Some("1".to_owned());
        changed.spec = Some(object(json!({"unschedulable": true})));
        let before = record(&changed);
        assert_eq!(edit(&before, &changed, Time::default()), None);
        let taint = |key: &str| json!({"key": key, "effect": "NoSchedule"});
        let [lost, doomed] = ["node.kubernetes.io/unreachable", AUTOSCALER_TAINTS[0]].map(taint);
        changed.spec = Some(object(json!({"taints": [lost, taint("mine"), doomed]})));
        changed.metadata.labels = Some(object(json!({"new": "1"})));
        assert_eq!(edit(&before, &changed, Time::default()), None);
        changed.metadata.annotations = Some(object(json!({HELD_BY: "ep-1"})));
        let ours = edit(&before, &changed, Time::default()).unwrap();
        assert_eq!(
            undo::revert(&[&ours], Some(&json!(changed))).content.unwrap(),
            json!({"metadata": {"labels": {"old": "true"}}, "spec": {"unschedulable": true, "taints": [lost, doomed]}})
        );
    }

    #[test]
    fn a_held_node_is_marked_as_the_last_worker_while_no_other_is_in_service() {
        let marked = |held: usize, other_is_ready: bool| {
            let (a, b) = (node("a", &[EXPENDABLE], true), node("b", &[EXPENDABLE], other_is_ready));
            let patches = marks(&[&a, &b], &[record(&a), record(&b)][..held], "ep-1");
            Vec::from_iter(
                patches
                    .iter()
                    .map(|(_, patch)| patch["metadata"]["annotations"][LAST_WORKER] == "true"),
            )
        };
        assert_eq!(
            [marked(1, true), marked(1, false), marked(2, true)],
            [vec![false], vec![true], vec![true, false]]
        );
    }
}
