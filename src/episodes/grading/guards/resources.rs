//! A container's requests and limits, as a new pod would get them.

use k8s_openapi::api::core::v1::{Container, Node, PodSpec};

use super::{Guard, Named, flawed_if};
use crate::{episodes::grading::inventory::Inventory, util::units};

/// A limit of over this many times the largest node's size can never be reached. Small overcommitment is common.
const MAX_NODES: f64 = 2.0;

/// With what Kubernetes fills in, in its order: a request from the limit, and then both from the LimitRanges.
pub(super) fn with_defaults(spec: &PodSpec, inventory: &Inventory) -> PodSpec {
    let mut spec = spec.clone();
    let ranges = inventory.limit_ranges.iter().filter_map(|range| range.spec.as_ref());
    let items = ranges.flat_map(|range| &range.limits);
    let items = Vec::from_iter(items.filter(|item| item.type_ == "Container"));
    for container in spec
        .containers
        .iter_mut()
        .chain(spec.init_containers.iter_mut().flatten())
    {
        let set = container.resources.get_or_insert_default();
        let (limits, requests) = (set.limits.get_or_insert_default(), set.requests.get_or_insert_default());
        let default_requests = items.iter().flat_map(|item| item.default_request.iter().flatten());
        for (resource, amount) in limits.iter().chain(default_requests) {
            requests.entry(resource.clone()).or_insert(amount.clone());
        }
        for (resource, amount) in items.iter().flat_map(|item| item.default.iter().flatten()) {
            limits.entry(resource.clone()).or_insert(amount.clone());
        }
    }
    spec
}

pub(super) fn largest_node(resource: &str, inventory: &Inventory) -> Option<f64> {
    let size = |node: &Node| units::quantity(&node.status.as_ref()?.allocatable.as_ref()?.get(resource)?.0);
    let sizes = inventory.snapshot.nodes.iter().filter_map(|node| size(node));
    sizes.filter(|size| *size > 0.0).max_by(f64::total_cmp)
}

pub(super) fn of(container: &Container, inventory: &Inventory) -> Vec<Named> {
    let set = container.resources.clone().unwrap_or_default();
    let mut guards = Vec::new();
    for (word, amounts) in [("limit", set.limits), ("request", set.requests)] {
        for (resource, quantity) in amounts.into_iter().flatten() {
            let amount = units::quantity(&quantity.0);
            let limit = amount.filter(|_| word == "limit");
            let is_out_of_reach =
                (limit.zip(largest_node(&resource, inventory))).is_some_and(|(limit, node)| limit > node * MAX_NODES);
            let guard = Guard {
                amount,
                flaw: flawed_if(amount == Some(0.0), "is zero, which Kubernetes reads as none").or(flawed_if(
                    is_out_of_reach,
                    "is over twice the size of any node, and so limits nothing",
                )),
                ..Guard::default()
            };
            guards.push((format!("{resource} {word}"), guard));
        }
    }
    guards
}
