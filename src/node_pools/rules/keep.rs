//! What keeps a node in its pool apart from its pods, for which see `objects::drain`. Each rule gives its reason.

use k8s_openapi::api::core::v1::{Node, NodeSelectorTerm, PersistentVolume};
use kube::ResourceExt;

use super::node_capacity::{HOSTNAME, NodeCapacity};
use crate::objects::{drain, labels};

const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";

pub fn by_annotation(node: &Node) -> Option<String> {
    if labels::annotation(&node.metadata, SCALE_DOWN_DISABLED) == Some("true") {
        return Some(format!("it has the annotation {SCALE_DOWN_DISABLED}"));
    }
    drain::asks_not_to_be_disrupted(&node.metadata).then(|| format!("it has the annotation {}", drain::DO_NOT_DISRUPT))
}

/// A volume counts whether or not a pod uses it now, as when its StatefulSet is scaled to zero.
pub fn by_volume(node: &Node, volumes: &[PersistentVolume]) -> Option<String> {
    let volume = volumes
        .iter()
        .find(|volume| holds_data(volume) && is_stored_on(volume, node))?;
    Some(format!("the data of PersistentVolume {} is on it", volume.name_any()))
}

/// It has been claimed, and is not being deleted.
fn holds_data(volume: &PersistentVolume) -> bool {
    let Some(spec) = &volume.spec else { return false };
    let is_released = volume
        .status
        .as_ref()
        .is_some_and(|status| status.phase.as_deref() == Some("Released"));
    let is_discarded = is_released && spec.persistent_volume_reclaim_policy.as_deref() == Some("Delete");
    spec.claim_ref.is_some() && !is_discarded
}

/// A CSI driver's local volume names its node, where a network disk names only a zone.
fn is_stored_on(volume: &PersistentVolume, node: &Node) -> bool {
    let Some(spec) = &volume.spec else { return false };
    let Some(required) = spec
        .node_affinity
        .as_ref()
        .and_then(|affinity| affinity.required.as_ref())
    else {
        return false;
    };
    let node_capacity = NodeCapacity::of(node, &[]);
    let names_the_node = |term: &NodeSelectorTerm| {
        let rules = term.match_expressions.iter().chain(&term.match_fields).flatten();
        let mut values = rules.flat_map(|rule| rule.values.iter().flatten());
        values.any(|value| *value == node_capacity.name || labels::label(&node.metadata, HOSTNAME) == Some(value))
    };
    let is_a_path = spec.local.is_some() || spec.host_path.is_some();
    required
        .node_selector_terms
        .iter()
        .any(|term| node_capacity.matches(term) && (is_a_path || names_the_node(term)))
}
