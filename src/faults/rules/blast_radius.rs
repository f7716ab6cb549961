//! Whether a change to an object stays within the cap on a workload's share of pods.

use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::LabelSelector};
use serde::Deserialize;
use serde_json::Value;

use super::{
    shorthands,
    victims::{self, Cap},
};
use crate::{
    objects::{
        health::{Workload, pod},
        kinds::{self, Kind},
        labels, references,
        snapshot::Snapshot,
        undo,
    },
    util::{clock::Time, error::Refusal},
};

/// `after` is the object as a dry run of the change returned it.
pub fn check(kind: Kind, before: &Value, after: &Value, snapshot: &Snapshot, cap: Cap) -> Result<(), Refusal> {
    let Some(edit) = undo::edit(kind, Some(before), Some(after), Time::default()).filter(|_| cap.0 < 100) else {
        return Ok(());
    };
    let what = format!("a change to {kind}/{}", edit.name);
    match kind {
        kinds::CONFIG_MAP => check_whole(&what, |found| references::reads_change(found, &edit), snapshot, cap),
        kinds::SERVICE => {
            let selector = Deserialize::deserialize(&before["spec"]["selector"]);
            let Ok(match_labels @ Some(_)) = selector else {
                return Err(Refusal(cap.exceeded(&format!(
                    "{what}, which selects no pods and so may lead to any number,"
                ))));
            };
            let selector = LabelSelector {
                match_labels,
                match_expressions: None,
            };
            check_whole(
                &what,
                |found| labels::selects(&selector, &found.metadata),
                snapshot,
                cap,
            )
        }
        kinds::HPA => {
            let target = before["spec"]["scaleTargetRef"]["name"].as_str().unwrap_or_default();
            let size =
                Workload::named(snapshot, target).map_or(0, |found| found.counts().wanted.unsigned_abs() as usize);
            check_lost(size.saturating_sub(count(&after["spec"]["maxReplicas"])), size, cap)
        }
        _ => {
            let (size, kept) = (count(&before["spec"]["replicas"]), count(&after["spec"]["replicas"]));
            let workload = Workload::find(snapshot, kind, &edit.name);
            let stopped = workload.map_or(0, |found| {
                stopped_by_rollout(found, &before["spec"], &after["spec"], snapshot)
            });
            check_lost(size.saturating_sub(kept.saturating_sub(stopped)), size, cap)
        }
    }
}

fn count(replicas: &Value) -> usize {
    replicas.as_u64().and_then(|count| count.try_into().ok()).unwrap_or(1)
}

fn check_lost(lost: usize, size: usize, cap: Cap) -> Result<(), Refusal> {
    if lost > cap.allowance(size) {
        return Err(Refusal(
            cap.exceeded(&format!("a change that stops {lost} of {size} pods")),
        ));
    }
    Ok(())
}

/// A Service or a ConfigMap reaches all the pods of a workload alike.
fn check_whole(what: &str, is_hit: impl Fn(&Pod) -> bool, snapshot: &Snapshot, cap: Cap) -> Result<(), Refusal> {
    for owner in victims::active_pods(snapshot)
        .filter(|found| is_hit(found))
        .map(pod::owner)
    {
        let size = victims::size(&owner, snapshot);
        if size > cap.allowance(size) {
            return Err(Refusal(
                cap.exceeded(&format!("{what}, which hits all {size} pods of {owner},")),
            ));
        }
    }
    Ok(())
}

/// A rollout of pods that never work takes down as many as its strategy allows, and then stalls.
fn stopped_by_rollout(workload: Workload<'_>, before: &Value, after: &Value, snapshot: &Snapshot) -> usize {
    let (size, counts) = (count(&after["replicas"]), workload.counts());
    let differs = |field: &str| before[field] != after[field];
    let is_released =
        counts.updated < counts.existing && ["paused", "strategy", "updateStrategy"].into_iter().any(differs);
    if !differs("template") && !is_released {
        return 0;
    }
    // Pods that drop out of a Service are ready all the same, so that rollout goes to the end.
    let leaves_a_service = snapshot
        .services
        .iter()
        .filter(|service| workload.is_behind(service))
        .any(|service| {
            let mut selector = service.spec.iter().flat_map(|spec| spec.selector.iter().flatten());
            selector.any(|(key, value)| after["template"]["metadata"]["labels"][key] != **value)
        });
    let (strategy, default) = match workload {
        Workload::Deployment(_) => (&after["strategy"], size / 4),
        Workload::StatefulSet(_) => (&after["updateStrategy"], 1),
    };
    match &strategy["rollingUpdate"]["maxUnavailable"] {
        _ if leaves_a_service || strategy["type"] == "Recreate" => size,
        _ if !stalls_on_bad_pods(&before["template"]["spec"], &after["template"]["spec"]) => size,
        Value::String(share) => size.saturating_mul(share.trim_end_matches('%').parse().unwrap_or(100)) / 100,
        Value::Null => default,
        most => count(most),
    }
}

/// Without a readiness probe a broken pod is ready at once, and the rollout goes on to replace them all.
fn stalls_on_bad_pods(before: &Value, after: &Value) -> bool {
    let list = |spec: &Value, field: &str| spec[field].as_array().cloned().unwrap_or_default();
    let (old, new) = (list(before, "containers"), list(after, "containers"));
    if new
        .iter()
        .chain(&list(after, "initContainers"))
        .any(shorthands::cannot_start)
    {
        return true;
    }
    let is_probed = |container: &Value| !container["readinessProbe"].is_null();
    let probes = |containers: &[Value]| -> Vec<Value> {
        containers
            .iter()
            .filter(|found| is_probed(found))
            .map(|found| found["readinessProbe"].clone())
            .collect()
    };
    let changes_are_probed = new
        .iter()
        .all(|container| is_probed(container) || old.contains(container));
    new.iter().any(is_probed) && probes(&old) == probes(&new) && changes_are_probed
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        objects::snapshot::Cached,
        testing::{deployment, object},
    };

    fn service(selector: Value) -> Value {
        json!({"metadata": {"name": "web"}, "spec": {"selector": selector}})
    }

    fn probed(image: &str) -> Value {
        json!({"name": "main", "image": image, "readinessProbe": {"tcpSocket": {"port": 80}}})
    }

    fn template(containers: Value) -> Value {
        json!({"metadata": {"labels": {"app": "web", "role": "front"}}, "spec": {"containers": containers}})
    }

    fn shop(size: i32) -> Snapshot {
        let mut web = deployment("web", size, size);
        web.spec.as_mut().unwrap().template = object(template(json!([probed("v1")])));
        let variable = json!({"name": "A", "valueFrom": {"configMapKeyRef": {"name": "web", "key": "read"}}});
        let owner = json!({"apiVersion": "", "kind": "ReplicaSet", "name": "web-h", "uid": "", "controller": true});
        let pod = json!({"metadata": {"labels": {"role": "front", "pod-template-hash": "h"}, "ownerReferences": [owner]},
            "spec": {"containers": [{"name": "main", "env": [variable]}]}});
        Snapshot {
            deployments: vec![Cached::share(web)],
            services: vec![Cached::share(object(service(json!({"role": "front"}))))],
            pods: vec![Cached::share(object(pod))],
            ..Snapshot::default()
        }
    }

    #[test]
    fn a_workloads_change_is_judged_by_its_replicas_and_its_new_strategy() {
        let new = template(json!([probed("v2")]));
        let rolling = |most: Value| json!({"rollingUpdate": {"maxUnavailable": most}});
        for (size, change, allowed) in [
            (4, json!({"template": new}), true),
            (4, json!({"template": new, "strategy": {"type": "Recreate"}}), false),
            (1, json!({"template": new, "strategy": {"type": "Recreate"}}), true),
            (4, json!({"strategy": {"type": "Recreate"}}), true),
            (4, json!({"template": new, "strategy": rolling(json!("50%"))}), true),
            (4, json!({"template": new, "strategy": rolling(json!("75%"))}), false),
            (4, json!({"template": new, "strategy": rolling(json!(3))}), false),
            (1, json!({"template": new, "strategy": rolling(json!(3))}), true),
            (4, json!({"replicas": 2}), true),
            (4, json!({"replicas": 0}), false),
            (
                4,
                json!({"replicas": 2, "template": new, "strategy": rolling(json!(1))}),
                false,
            ),
            (4, json!({"template": {"metadata": {"labels": {"app": "web"}}}}), false),
        ] {
            let snapshot = shop(size);
            let before = json!(snapshot.deployments[0].object);
            let mut after = before.clone();
            after["spec"]
                .as_object_mut()
                .unwrap()
                .extend(change.as_object().unwrap().clone());
            let is_allowed = |cap| check(kinds::DEPLOYMENT, &before, &after, &snapshot, Cap(cap)).is_ok();
            assert_eq!([is_allowed(50), is_allowed(100)], [allowed, true], "{size} {change}");
        }
    }

    #[test]
    fn a_rollout_stalls_only_on_the_teams_own_probe_or_on_a_pod_that_cannot_start() {
        let bare = |image: &str| json!({"name": "side", "image": image});
        let other_probe = json!({"name": "main", "image": "v2", "readinessProbe": {"exec": {"command": ["true"]}}});
        for (before, after, stalls) in [
            (json!([probed("v1")]), json!([probed("v2")]), true),
            (
                json!([probed("v1"), bare("v1")]),
                json!([probed("v2"), bare("v1")]),
                true,
            ),
            (
                json!([bare("v1")]),
                json!([bare("localhost/breakfix/no-such-image:0")]),
                true,
            ),
            (json!([bare("v1")]), json!([bare("v2")]), false),
            (json!([probed("v1")]), json!([other_probe]), false),
            (
                json!([probed("v1"), bare("v1")]),
                json!([probed("v1"), bare("v2")]),
                false,
            ),
            (json!([probed("v1"), bare("v1")]), json!([bare("v1")]), false),
        ] {
            let found = stalls_on_bad_pods(&json!({"containers": before}), &json!({"containers": after}));
            assert_eq!(found, stalls, "{before} {after}");
        }
    }

    #[test]
    fn a_service_or_a_setting_that_reaches_a_whole_workload_needs_a_cap_of_100() {
        let settings = |key: &str, value: &str| json!({"metadata": {"name": "web"}, "data": {key: value}});
        let autoscaler = |most: i32| json!({"metadata": {"name": "web"}, "spec": {"scaleTargetRef": {"name": "web"}, "maxReplicas": most}});
        let nowhere = service(json!({"role": "none"}));
        for (kind, before, after, size, allowed) in [
            (
                kinds::SERVICE,
                service(json!({"role": "front"})),
                nowhere.clone(),
                4,
                false,
            ),
            (
                kinds::SERVICE,
                service(json!({"role": "front"})),
                nowhere.clone(),
                1,
                true,
            ),
            (kinds::SERVICE, service(Value::Null), nowhere, 1, false),
            (
                kinds::CONFIG_MAP,
                settings("read", "1"),
                settings("read", "2"),
                4,
                false,
            ),
            (
                kinds::CONFIG_MAP,
                settings("unread", "1"),
                settings("unread", "2"),
                4,
                true,
            ),
            (kinds::HPA, autoscaler(9), autoscaler(1), 4, false),
            (kinds::HPA, autoscaler(9), autoscaler(2), 4, true),
        ] {
            let is_allowed = |cap| check(kind, &before, &after, &shop(size), Cap(cap)).is_ok();
            assert_eq!([is_allowed(50), is_allowed(100)], [allowed, true], "{before} {size}");
        }
    }
}
