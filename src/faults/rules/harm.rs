//! What counts as a fault's harm. Trouble that was there before does not.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Pod, Service};
use kube::ResourceExt;

use super::victims::active_pods;
use crate::{
    faults::crd::{Baseline, Target, TargetKind},
    objects::{
        health::{
            Workload,
            pod::{self, age},
        },
        labels, references,
        snapshot::Snapshot,
        undo::record::Change,
    },
    util::clock::Time,
};

/// Any new pod is unready for a while.
const SLOW_START: Duration = Duration::from_secs(60);

pub fn uids<'a>(pods: impl IntoIterator<Item = &'a Pod>) -> Vec<String> {
    pods.into_iter().filter_map(ResourceExt::uid).collect()
}

/// For a change to the target object.
pub fn baseline(target: &Target, snapshot: &Snapshot) -> Baseline {
    let (pods, available) = match Workload::find(snapshot, target.kind.kind(), &target.name) {
        // A new template reaches only new pods.
        Some(workload) => (uids(workload.pods(snapshot)), workload.counts().available),
        None if target.kind == TargetKind::Service => (Vec::new(), ready_endpoints(&target.name, snapshot)),
        None => (
            uids(readers(&target.name, snapshot).filter(|found| !pod::is_ready(found))),
            0,
        ),
    };
    Baseline {
        pods,
        available,
        ports: Vec::new(),
    }
}

/// The harm that a change to the target object has done, in words.
pub fn of_change(
    target: &Target,
    changes: &[Change],
    before: &Baseline,
    snapshot: &Snapshot,
    now: Time,
) -> Option<String> {
    // No pod sees the object's own labels and annotations, so whatever happens meanwhile has another cause.
    if changes
        .iter()
        .all(|change| change.path.first().is_some_and(|field| field == "metadata"))
    {
        return None;
    }
    let suffers = |found: &Pod| {
        let is_stuck = pod::is_active(found) && !pod::is_ready(found) && age(found, now) > SLOW_START;
        match found.uid().is_some_and(|uid| before.pods.contains(&uid)) {
            false if pod::is_failing(found) => Some(format!("pod {} is {}", found.name_any(), pod::reason(found))),
            false if is_stuck => Some(format!("pod {} is not ready", found.name_any())),
            _ => None,
        }
    };
    let Some(workload) = Workload::find(snapshot, target.kind.kind(), &target.name) else {
        return match target.kind {
            TargetKind::Service => (before.available > 0 && ready_endpoints(&target.name, snapshot) == 0)
                .then(|| "the Service has no ready endpoint".to_owned()),
            TargetKind::ConfigMap => readers(&target.name, snapshot).find_map(suffers),
            _ => None,
        };
    };
    let counts = workload.counts();
    let sets_replicas = changes.iter().any(|change| change.path == ["spec", "replicas"]);
    let has_shrunk = sets_replicas && counts.wanted.max(counts.available) < before.available;
    (workload.pods(snapshot).into_iter().find_map(suffers))
        .or_else(|| {
            workload
                .replica_failure()
                .map(|why| format!("replicas cannot be created: {why}"))
        })
        .or_else(|| {
            has_shrunk.then(|| {
                format!(
                    "{} replicas are available, of {} before",
                    counts.available, before.available
                )
            })
        })
}

/// Why `of_change` finds nothing. `has_read_it` tells whether a pod started on a ConfigMap's changed value.
pub fn why_none(target: &Target, snapshot: &Snapshot, has_read_it: impl Fn(&Pod) -> bool) -> &'static str {
    match target.kind {
        TargetKind::ConfigMap => match readers(&target.name, snapshot).map(has_read_it).max() {
            None => "no pod reads the ConfigMap",
            Some(false) => "no pod started and read the ConfigMap again",
            Some(true) => "the pods that read the ConfigMap again did not fail",
        },
        TargetKind::Service => "the Service lost neither its last endpoint nor an open port",
        _ => "no new pod failed, and the replicas were not scaled down",
    }
}

fn ready_endpoints(service: &str, snapshot: &Snapshot) -> i32 {
    let slices = snapshot.endpoint_slices.iter();
    let own = slices.filter(|slice| labels::label(&slice.metadata, "kubernetes.io/service-name") == Some(service));
    let conditions = own
        .flat_map(|slice| &slice.endpoints)
        .map(|endpoint| endpoint.conditions.as_ref());
    conditions
        .filter(|conditions| conditions.and_then(|found| found.ready) != Some(false))
        .count() as i32
}

/// The pods that mount the ConfigMap, or take variables from it.
pub fn readers<'a>(name: &'a str, snapshot: &'a Snapshot) -> impl Iterator<Item = &'a Pod> {
    active_pods(snapshot).filter(move |found| {
        found
            .spec
            .iter()
            .flat_map(references::config_maps)
            .any(|(used, _)| used == name)
    })
}

pub fn service<'a>(name: &str, snapshot: &'a Snapshot) -> Option<&'a Service> {
    snapshot
        .services
        .iter()
        .map(|seen| &seen.object)
        .find(|found| found.metadata.name.as_deref() == Some(name))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{
        objects::snapshot::Cached,
        testing::{self, deployment, object},
    };

    fn crashing(app: &str, uid: &str) -> Pod {
        let mut found = testing::pod(app, json!({"state": {"waiting": {"reason": "CrashLoopBackOff"}}}));
        found.metadata.uid = Some(uid.to_owned());
        found
    }

    fn harm(target: &Value, before: &Snapshot, after: &Snapshot) -> Option<String> {
        harm_by("spec.replicas", target, before, after)
    }

    fn harm_by(field: &str, target: &Value, before: &Snapshot, after: &Snapshot) -> Option<String> {
        let (target, change) = (
            object(target.clone()),
            object(json!({"path": Vec::from_iter(field.split('.'))})),
        );
        of_change(&target, &[change], &baseline(&target, before), after, Time::default())
    }

    #[test]
    fn a_pod_that_failed_before_a_workloads_patch_is_no_evidence() {
        let world = |wanted, pods: &[&str]| Snapshot {
            deployments: vec![Cached::share(deployment("web", wanted, wanted))],
            pods: pods.iter().map(|uid| Cached::share(crashing("web", uid))).collect(),
            ..Snapshot::default()
        };
        let (target, before) = (json!({"kind": "Deployment", "name": "web"}), world(2, &["old"]));
        assert_eq!(harm(&target, &before, &before), None);
        assert_eq!(
            harm(&target, &before, &world(2, &["old", "new"])).unwrap(),
            "pod web-0 is CrashLoopBackOff"
        );
        assert_eq!(
            harm(&target, &before, &world(0, &[])).unwrap(),
            "0 replicas are available, of 2 before"
        );
        assert_eq!(harm_by("spec.template", &target, &before, &world(0, &[])), None);
        assert_eq!(
            harm_by("metadata.labels", &target, &before, &world(2, &["old", "new"])),
            None
        );
    }

    #[test]
    fn a_config_map_harms_only_the_pods_that_read_it() {
        let target = json!({"kind": "ConfigMap", "name": "settings"});
        let reference = json!({"name": "settings", "key": "a"});
        for (spec, reads) in [
            (
                json!({"containers": [], "volumes": [{"name": "v", "configMap": {"name": "other"}}]}),
                false,
            ),
            (
                json!({"containers": [], "volumes": [{"name": "v", "configMap": reference}]}),
                true,
            ),
            (
                json!({"containers": [], "volumes": [{"name": "v", "projected": {"sources": [{"configMap": reference}]}}]}),
                true,
            ),
            (
                json!({"containers": [{"name": "c", "envFrom": [{"configMapRef": reference}]}]}),
                true,
            ),
            (
                json!({"containers": [{"name": "c", "env": [{"name": "A", "valueFrom": {"configMapKeyRef": reference}}]}]}),
                true,
            ),
        ] {
            let found = Pod {
                spec: Some(object(spec.clone())),
                ..crashing("web", "a")
            };
            let after = Snapshot {
                pods: vec![Cached::share(found)],
                ..Snapshot::default()
            };
            assert_eq!(harm(&target, &Snapshot::default(), &after).is_some(), reads, "{spec}");
            assert_eq!(harm(&target, &after, &after), None);
        }
    }

    #[test]
    fn a_service_is_harmed_when_it_loses_its_last_endpoint() {
        let world = |ready: bool| {
            let slice = json!({"metadata": {"labels": {"kubernetes.io/service-name": "web"}}, "addressType": "IPv4",
                "endpoints": [{"addresses": [], "conditions": {"ready": ready}}]});
            Snapshot {
                endpoint_slices: vec![Cached::share(object(slice))],
                ..Snapshot::default()
            }
        };
        let is_harmed = |before, after| {
            harm(
                &json!({"kind": "Service", "name": "web"}),
                &world(before),
                &world(after),
            )
            .is_some()
        };
        assert_eq!(
            [is_harmed(true, false), is_harmed(true, true), is_harmed(false, false)],
            [true, false, false]
        );
    }

    #[test]
    fn a_change_that_did_no_harm_says_what_was_missing() {
        let target = object(json!({"kind": "ConfigMap", "name": "settings"}));
        let volumes = json!([{"name": "v", "configMap": {"name": "settings"}}]);
        let reader = Pod {
            spec: Some(object(json!({"containers": [], "volumes": volumes}))),
            ..crashing("web", "a")
        };
        let read = Snapshot {
            pods: vec![Cached::share(reader)],
            ..Snapshot::default()
        };
        assert_eq!(
            why_none(&target, &Snapshot::default(), |_| true),
            "no pod reads the ConfigMap"
        );
        assert_eq!(
            why_none(&target, &read, |_| false),
            "no pod started and read the ConfigMap again"
        );
        assert_eq!(
            why_none(&target, &read, |_| true),
            "the pods that read the ConfigMap again did not fail"
        );
    }
}
