//! Warnings from an app's own start, which would read as signs of the fault.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Event, Pod};
use kube::ResourceExt;

use super::{events, types::EventView};
use crate::{
    objects::{
        health::{Workload, pod},
        snapshot::{Shared, Snapshot},
    },
    util::clock::Time,
};

/// The warning that makes a pod unready comes a moment before the condition does.
const REPORTING_TIME: Duration = Duration::from_secs(2);

/// Leaves out the warnings from before `ready` that no longer hold. An event with the text `symptom` always remains.
pub fn drop_stale_warnings(snapshot: &mut Snapshot, ready: Time, symptom: Option<&str>) {
    let (mut kept, stale): (Vec<Shared<Event>>, Vec<Shared<Event>>) =
        std::mem::take(&mut snapshot.events).into_iter().partition(|event| {
            let event = events::view(event);
            event.r#type != "Warning" || event.timestamp >= ready || may_hold(&event, snapshot)
        });
    let is_symptom = |event: &Shared<Event>| symptom.is_some_and(|words| events::says(&events::view(event), words));
    if !kept.iter().any(is_symptom) {
        kept.extend(stale.into_iter().filter(is_symptom));
    }
    snapshot.events = kept;
}

/// True where the snapshot cannot tell.
fn may_hold(event: &EventView, snapshot: &Snapshot) -> bool {
    let is_short_of_pods = |name: &str| {
        Workload::named(snapshot, name).is_some_and(|found| {
            let counts = found.counts();
            counts.available.min(counts.updated) < counts.wanted
        })
    };
    match event.involved_object.split_once('/') {
        Some(("Pod", name)) => snapshot
            .pods
            .iter()
            .any(|found| found.name_any() == name && troubles(event, found)),
        Some(("ReplicaSet", name)) => name.rsplit_once('-').is_none_or(|(owner, _)| is_short_of_pods(owner)),
        Some(("Deployment" | "StatefulSet", name)) => is_short_of_pods(name),
        Some(("HorizontalPodAutoscaler", name)) => {
            let statuses = snapshot
                .hpas
                .iter()
                .filter(|found| found.name_any() == name)
                .flat_map(|found| &found.status);
            let mut conditions = statuses.flat_map(|status| status.conditions.iter().flatten());
            !conditions.any(|condition| condition.type_ == "ScalingActive" && condition.status == "True")
        }
        _ => true,
    }
}

fn troubles(event: &EventView, found: &Pod) -> bool {
    if pod::is_terminating(found) {
        return event.reason != "Unhealthy";
    }
    // A pod that keeps restarting is ready now and then.
    pod::restarts(found) > 0
        || !pod::is_ready(found) && event.timestamp + REPORTING_TIME >= pod::ready_changed_at(found)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        objects::snapshot::Cached,
        testing::{self, object},
    };

    fn at(second: u32) -> String {
        format!("2026-01-01T00:00:{second:02}Z")
    }

    /// Whether a warning remains, in an episode that was ready at second 30. Each pod's readiness changed at second 20.
    fn remains(kind: &str, name: &str, second: u32, symptom: Option<&str>) -> bool {
        let pod = |app, ready: &str, restarts: i32| {
            let mut found = testing::pod(app, json!({"restartCount": restarts}));
            found.status.as_mut().unwrap().conditions =
                object(json!([{"type": "Ready", "status": ready, "lastTransitionTime": at(20)}]));
            Cached::share(found)
        };
        let event = json!({"metadata": {}, "type": "Warning", "reason": "Unhealthy", "message": "probe failed",
            "lastTimestamp": at(second), "involvedObject": {"kind": kind, "name": name}});
        let mut snapshot = Snapshot {
            pods: vec![
                pod("well", "True", 0),
                pod("down", "False", 0),
                pod("killed", "True", 2),
            ],
            deployments: [("well", 2), ("down", 0)]
                .map(|(name, up)| Cached::share(testing::deployment(name, 2, up)))
                .into(),
            events: vec![Cached::share(object(event))],
            ..Snapshot::default()
        };
        drop_stale_warnings(&mut snapshot, object(json!(at(30))), symptom);
        !snapshot.events.is_empty()
    }

    #[test]
    fn an_earlier_warning_remains_only_while_it_may_hold() {
        for (kind, name, second, expected) in [
            ("Pod", "well-0", 19, false),
            ("Pod", "well-0", 31, true),
            ("Pod", "gone-0", 25, false),
            ("Pod", "down-0", 25, true),
            ("Pod", "down-0", 5, false),
            ("Pod", "killed-0", 5, true),
            ("ReplicaSet", "well-5c799f", 5, false),
            ("ReplicaSet", "down-5c799f", 5, true),
            ("HorizontalPodAutoscaler", "well", 5, true),
            ("Node", "worker", 5, true),
        ] {
            assert_eq!(remains(kind, name, second, None), expected, "{kind}/{name} at {second}");
        }
    }

    #[test]
    fn the_event_that_is_the_symptom_remains() {
        assert!(remains("Pod", "gone-0", 25, Some("Unhealthy: probe")));
        assert!(!remains("Pod", "gone-0", 25, Some("BackOff")));
    }
}
