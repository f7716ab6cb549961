//! Which pods a drain evicts, by kubectl's rules.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use crate::{
    health::pod,
    model::{action::DrainNode, labels},
};

#[derive(Debug, Default)]
pub struct Evictions<'a> {
    pub evict: Vec<&'a Pod>,
    /// Mirror and DaemonSet pods, which would come straight back.
    pub skipped: Vec<String>,
}

/// One pod that cannot go stops the whole drain.
pub fn plan<'a>(pods: &'a [Pod], options: &DrainNode) -> Result<Evictions<'a>, String> {
    let mut plan = Evictions::default();
    let mut blockers = Vec::new();
    for pod in pods {
        let name = pod.name_any();
        let controller = pod.owner_references().iter().find(|owner| owner.controller == Some(true));
        let mut volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
        if labels::annotation(&pod.metadata, "kubernetes.io/config.mirror").is_some() {
            plan.skipped.push(name);
        } else if pod::has_finished(pod) {
            plan.evict.push(pod);
        } else if controller.is_some_and(|owner| owner.kind == "DaemonSet") {
            plan.skipped.push(name);
        } else if !options.delete_emptydir_data && volumes.any(|volume| volume.empty_dir.is_some()) {
            blockers.push(format!("{name} has emptyDir data (set delete_emptydir_data to lose it)"));
        } else if !options.force && controller.is_none() {
            blockers.push(format!("{name} has no controller (set force to lose it)"));
        } else {
            plan.evict.push(pod);
        }
    }
    if blockers.is_empty() { Ok(plan) } else { Err(blockers.join("; ")) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(name: &str, owner: Option<&str>, phase: &str, empty_dir: bool) -> Pod {
        let owner =
            owner.map(|kind| json!([{"apiVersion": "", "kind": kind, "name": "", "uid": "", "controller": true}]));
        let volumes = empty_dir.then(|| json!([{"name": "scratch", "emptyDir": {}}]));
        crate::testing::object(json!({"metadata": {"name": name, "ownerReferences": owner},
            "spec": {"containers": [], "volumes": volumes}, "status": {"phase": phase}}))
    }

    fn evicted(pods: &[Pod], force: bool, delete_emptydir_data: bool) -> Result<Vec<String>, String> {
        let options = DrainNode { node_name: String::new(), force, delete_emptydir_data };
        Ok(plan(pods, &options)?.evict.iter().map(|pod| pod.name_any()).collect())
    }

    #[test]
    fn mirror_and_daemon_pods_stay_and_finished_pods_always_go() {
        let mut mirror = pod("mirror", None, "Running", true);
        mirror.annotations_mut().insert("kubernetes.io/config.mirror".into(), String::new());
        let pods = [
            mirror,
            pod("daemon", Some("DaemonSet"), "Running", true),
            pod("done", None, "Succeeded", true),
            pod("web", Some("ReplicaSet"), "Running", false),
        ];
        assert_eq!(evicted(&pods, false, false).unwrap(), ["done", "web"]);
    }

    #[test]
    fn local_data_or_an_ownerless_pod_stops_the_drain_unless_allowed() {
        let pods = [pod("cache", Some("ReplicaSet"), "Running", true), pod("bare", None, "Running", false)];
        assert!(evicted(&pods, true, false).unwrap_err().starts_with("cache has emptyDir"));
        assert!(evicted(&pods, false, true).unwrap_err().starts_with("bare has no controller"));
        assert_eq!(evicted(&pods, true, true).unwrap(), ["cache", "bare"]);
    }
}
