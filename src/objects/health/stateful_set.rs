//! What a StatefulSet's status leaves unsaid: which pods an update is meant to reach, and why a pod is missing.

use k8s_openapi::api::{
    apps::v1::StatefulSet,
    core::v1::{Event, Pod},
};
use kube::ResourceExt;

use super::{Workload, pod};
use crate::{objects::labels, util::clock::Time};

/// How many replicas, from the first, an update leaves as they are: those below the partition, or all with `OnDelete`.
pub fn exempt_replicas(set: &StatefulSet) -> i32 {
    let strategy = set.spec.as_ref().and_then(|spec| spec.update_strategy.as_ref());
    match strategy {
        Some(strategy) if strategy.type_.as_deref() == Some("OnDelete") => i32::MAX,
        _ => strategy
            .and_then(|strategy| strategy.rolling_update.as_ref()?.partition)
            .unwrap_or(0)
            .max(0),
    }
}

/// The pod's place among the replicas. It counts from `ordinals.start`, as the partition does.
fn index(set: &StatefulSet, found: &Pod) -> Option<i32> {
    let ordinal: i32 = found.metadata.name.as_deref()?.rsplit('-').next()?.parse().ok()?;
    let start = set
        .spec
        .as_ref()
        .and_then(|spec| spec.ordinals.as_ref()?.start)
        .unwrap_or(0);
    ordinal.checked_sub(start)
}

/// Whether a scale-down is to take the pod away.
fn is_surplus(set: &StatefulSet, found: &Pod) -> bool {
    let wanted = Workload::StatefulSet(set).counts().wanted;
    index(set, found).is_some_and(|index| !(0..wanted).contains(&index))
}

/// Whether the pod is of an earlier revision, and the update strategy is to replace it.
pub fn awaits_update(set: &StatefulSet, found: &Pod) -> bool {
    let latest = set.status.as_ref().and_then(|status| status.update_revision.as_deref());
    let is_exempt = (0..exempt_replicas(set)).contains(&index(set, found).unwrap_or(0));
    !is_exempt && labels::label(&found.metadata, "controller-revision-hash") != latest
}

/// The pods that a scale-down is stopping. Unlike a Deployment, a StatefulSet counts them until they have gone.
pub fn leaving(set: &StatefulSet, pods: &[&Pod]) -> i32 {
    let leaving = pods
        .iter()
        .filter(|found| pod::is_terminating(found) && is_surplus(set, found));
    i32::try_from(leaving.count()).unwrap_or(i32::MAX)
}

/// A wanted pod that falls short although the counts may add up, since they do not say which pods they count.
pub fn hidden_shortfall(set: &StatefulSet, pods: &[&Pod]) -> Option<String> {
    let counts = Workload::StatefulSet(set).counts();
    pods.iter().filter(|found| !is_surplus(set, found)).find_map(|found| {
        let shortfall = if pod::is_terminating(found) {
            "is terminating"
        } else if counts.existing > counts.wanted && !pod::is_ready(found) {
            "is not ready"
        } else if counts.held > 0 && awaits_update(set, found) {
            "is not updated"
        } else {
            return None;
        };
        Some(format!("pod {} {shortfall}", found.name_any()))
    })
}

/// Why its next pod cannot be made. A StatefulSet has no ReplicaFailure condition, so only an Event says.
pub fn creation_failure<'a>(
    set: &StatefulSet,
    pods: &[&Pod],
    events: impl Iterator<Item = &'a Event>,
) -> Option<&'a str> {
    let counts = Workload::StatefulSet(set).counts();
    if counts.existing >= counts.wanted {
        return None;
    }
    let latest = events
        .filter(|event| is_creation_failure_of(set, event))
        .max_by_key(|event| last_seen(event))?;
    let message = latest.message.as_deref()?;
    let was_made_since = |found: &&Pod| {
        let created = found
            .metadata
            .creation_timestamp
            .as_ref()
            .map(Time::from)
            .unwrap_or_default();
        created > last_seen(latest) || message.contains(&format!("Pod {} ", found.name_any()))
    };
    (!pods.iter().any(was_made_since)).then_some(message)
}

fn is_creation_failure_of(set: &StatefulSet, event: &Event) -> bool {
    let object = &event.involved_object;
    event.reason.as_deref() == Some("FailedCreate")
        && object.kind.as_deref() == Some("StatefulSet")
        && (&object.name, &object.uid) == (&set.metadata.name, &set.metadata.uid)
}

fn last_seen(event: &Event) -> Time {
    event
        .last_timestamp
        .as_ref()
        .or(event.metadata.creation_timestamp.as_ref())
        .map(Time::from)
        .unwrap_or_default()
}
