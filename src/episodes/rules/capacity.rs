//! How many episodes the workers have room for.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::{Node, Pod};

use crate::{
    objects::{health::pod, nodes},
    util::units,
};

/// What one of the built-in incidents may take. An episode's CPU goes into starting pods, and is in no request.
const EPISODE: [(&str, f64); 3] = [("cpu", 0.25), ("memory", 400.0 * units::MEBIBYTE), ("pods", 12.0)];

/// `others` are the pods of no episode. A cluster that seems full still gets one, so that an autoscaler sees the need.
pub fn of(all: &[&Node], others: &[&Pod]) -> usize {
    let takes_any_pod = |node: &&&Node| {
        let mut taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
        nodes::is_in_service(node) && taints.all(|taint| taint.effect == "PreferNoSchedule")
    };
    let mut placed: HashMap<_, Vec<&Pod>> = HashMap::new();
    for found in others.iter().filter(|found| !pod::has_finished(found)) {
        placed.entry(pod::node_name(found)).or_default().push(found);
    }
    let on_node = |node: &&Node| {
        room(
            node,
            placed.get(&node.metadata.name.as_deref()).map_or(&[], Vec::as_slice),
        )
    };
    // Not rounded by node, since an episode's pods may be on several.
    (all.iter().filter(takes_any_pod).map(on_node).sum::<f64>() as usize).max(1)
}

/// In episodes. One node's spare CPU does not make up for another's lack of it.
fn room(node: &Node, placed: &[&Pod]) -> f64 {
    let fitting = EPISODE.map(|(resource, each)| {
        let has = (node.status.as_ref()).and_then(|status| status.allocatable.as_ref()?.get(resource));
        let containers = placed
            .iter()
            .filter_map(|found| found.spec.as_ref())
            .flat_map(pod::long_running);
        let asked = containers.filter_map(|container| container.resources.as_ref()?.requests.as_ref()?.get(resource));
        let taken = if resource == "pods" {
            placed.len() as f64
        } else {
            asked.filter_map(|it| units::quantity(&it.0)).sum()
        };
        (has.and_then(|it| units::quantity(&it.0)).unwrap_or_default() - taken) / each
    });
    fitting.into_iter().fold(f64::INFINITY, f64::min).max(0.0)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{self, object};

    #[test]
    fn the_scarcest_resource_of_the_workers_in_service_decides() {
        let node = |name: &str, is_ready| -> Node {
            let mut node = json!(testing::node(name, &[], is_ready));
            node["status"]["allocatable"] = json!({"cpu": "8", "memory": "8000Mi", "pods": "110"});
            object(node)
        };
        let all = [node("a", true), node("b", true), node("lost", false)];
        let busy = |node: &str, requests| -> Pod {
            object(
                json!({"spec": {"nodeName": node, "containers": [{"name": "a", "resources": {"requests": requests}}]}}),
            )
        };
        let beside = |on_a, on_b| of(&all.each_ref(), &[&busy("a", on_a), &busy("b", on_b)]);
        assert_eq!(beside(json!({}), json!({})), 18);
        assert_eq!(beside(json!({"cpu": "7"}), json!({"cpu": "7500m"})), 6);
        assert_eq!(beside(json!({"cpu": "99"}), json!({})), 9);
        assert_eq!(beside(json!({"cpu": "8"}), json!({"memory": "8000Mi"})), 1);
    }
}
