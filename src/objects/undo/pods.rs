//! The pods that a restored object does not mend, and the order in which they are replaced.

use std::{collections::BTreeSet, time::Duration};

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::Value;

use super::record::Edit;
use crate::{
    objects::{health::pod, kinds, labels, references},
    util::clock::Time,
};

/// How long a replacement that is not ready holds up the next.
const START_LIMIT: Duration = Duration::from_secs(60);

/// Kubernetes keeps whole seconds, so a pod's time in the second of the edit may be after it.
fn is_since(time: Time, edit: &Edit) -> bool {
    time.millis() / 1000 >= edit.at.millis() / 1000
}

fn created(found: &Pod) -> Time {
    found
        .metadata
        .creation_timestamp
        .as_ref()
        .map(Time::from)
        .unwrap_or_default()
}

/// When the pod may have read its settings: at its creation, and at each container's latest start.
fn starts(found: &Pod) -> impl Iterator<Item = Time> {
    let started = pod::container_statuses(found).filter_map(|container| {
        let running = container
            .state
            .as_ref()
            .and_then(|state| state.running.as_ref()?.started_at.as_ref());
        running.or_else(|| pod::last_termination(container)?.started_at.as_ref())
    });
    started.map(Time::from).chain([created(found)])
}

/// Whether the pod started on a ConfigMap's changed value. A mounted file counts, since most programs read it once.
pub fn read_a_changed_value(found: &Pod, edits: &[Edit], restored_at: Time) -> bool {
    let mut settings = edits.iter().filter(|edit| edit.kind == kinds::CONFIG_MAP);
    pod::is_active(found)
        && settings.any(|edit| {
            references::reads_change(found, edit) && starts(found).any(|at| is_since(at, edit) && at <= restored_at)
        })
}

/// A StatefulSet waits for ever for a pod of the broken template to be ready, even once the template is put back.
pub fn is_stuck(found: &Pod, set: &Value, edits: &[Edit]) -> bool {
    let mut own = edits
        .iter()
        .filter(|edit| edit.kind == kinds::STATEFUL_SET && set["metadata"]["name"] == edit.name);
    own.any(|edit| pod::workload(found) == Some((edit.kind, &edit.name)) && is_since(created(found), edit))
        && labels::label(&found.metadata, "controller-revision-hash") != set["status"]["updateRevision"].as_str()
        && pod::is_active(found)
        && !pod::is_ready(found)
}

/// A Job would count the deletion as a failure.
pub fn can_be_replaced(found: &Pod) -> bool {
    let controller = found
        .owner_references()
        .iter()
        .find(|owner| owner.controller == Some(true));
    controller.is_some_and(|owner| !["Job", "Node"].contains(&owner.kind.as_str()))
}

/// Of the `stale` pods, those to delete now: all that serve nobody, and of the rest one for each owner that is at rest.
pub fn to_delete<'a>(stale: &[&'a Pod], all: &[Pod], now: Time) -> Vec<&'a Pod> {
    let is_starting =
        |found: &Pod| pod::is_active(found) && !pod::is_ready(found) && pod::age(found, now) < START_LIMIT;
    let is_leaving = |found: &Pod| {
        found
            .metadata
            .deletion_timestamp
            .as_ref()
            .is_some_and(|due| now.since(due.into()) < START_LIMIT)
    };
    let changing = all.iter().filter(|found| is_starting(found) || is_leaving(found));
    let mut busy: BTreeSet<String> = changing.map(pod::owner).collect();
    stale
        .iter()
        .copied()
        .filter(|found| !pod::is_ready(found) || busy.insert(pod::owner(found)))
        .collect()
}
