//! Kubernetes' own delays, for which a good repair must not be failed.

use std::time::Duration;

use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use kube::ResourceExt;
use serde_json::json;

use super::{guards::containers, inventory};
use crate::{
    objects::{
        health::{Workload, pod},
        snapshot::Snapshot,
    },
    scenarios::rules::resolved::Rules,
    util::clock::Time,
};

/// Times in a status have whole seconds, and take a moment to arrive.
const SLACK: Duration = Duration::from_secs(3);
/// The kubelet and the scheduler try again well within this.
const RETRY: Duration = Duration::from_secs(20);
/// What a kubelet on a busy machine may take to start or stop a pod.
const KUBELET: Duration = Duration::from_secs(45);
/// What kube-proxy may then take to drop the old pods' addresses, at which requests time out.
const PROXY: Duration = Duration::from_secs(25);
const FOLLOWING: &str = "the Services may not have followed the new pods yet";
/// The cluster's DNS remembers for 30 s that a name does not exist.
const DNS_MEMORY: Duration = Duration::from_secs(35);
/// An HPA needs two samples of each pod, and they are up to 20 s apart.
const HPA_SAMPLES: Duration = Duration::from_secs(60);

/// The times that tell what may still be on its way.
#[derive(Clone, Copy)]
pub struct Times {
    /// When the agent could first act, rounded down to a second.
    pub began: Time,
    /// Of anything that a pod may wait for.
    pub last_write: Option<Time>,
    pub now: Time,
}

impl Times {
    fn is_recent(self, time: Time, span: Duration) -> bool {
        time >= self.began && self.now < time + span
    }
}

/// What Kubernetes has yet to do, if it may still bring the app up.
pub fn pending(rules: &Rules, snapshot: &Snapshot, times: Times) -> Option<String> {
    let workloads: Vec<Workload<'_>> = inventory::graded(rules, snapshot)
        .map(|(workload, _)| workload)
        .collect();
    let pods = || {
        workloads
            .iter()
            .flat_map(|it| it.pods(snapshot).into_iter().map(move |found| (*it, found)))
    };
    // A pod may have been waiting for another. One that restarts may only be between two crashes.
    let came_up = pods()
        .filter(|(_, found)| pod::is_ready(found) && pod::restarts(found) == 0)
        .map(|(_, found)| pod::ready_changed_at(found))
        .max();
    let last_change = times.last_write.max(came_up).filter(|time| *time >= times.began);
    let of_a_pod = pods()
        .filter(|(_, found)| pod::is_active(found))
        .find_map(|(workload, found)| {
            let what = first_probe(found, last_change, times.now)
                .or_else(|| slow_start(found, rules.start_time(), times))
                .or_else(|| min_ready(workload, found, times.now))
                .or_else(|| next_try(found, last_change?, times.now))?;
            Some(format!("pod {} {what}", found.name_any()))
        });
    let newest_pod = pods().map(|(_, found)| pod::created_at(found)).max();
    let by_the_kubelet = || {
        let (_, found) = pods().find(|(_, found)| is_being_started_or_stopped(found, times))?;
        Some(format!(
            "the kubelet is still starting or stopping pod {}",
            found.name_any()
        ))
    };
    of_a_pod
        .or_else(by_the_kubelet)
        .or_else(|| {
            came_up
                .filter(|time| times.is_recent(*time, PROXY))
                .map(|_| FOLLOWING.to_owned())
        })
        .or_else(|| new_service(snapshot, times))
        .or_else(|| autoscaler(snapshot, newest_pod, times).filter(|_| rules.under_load))
}

fn slow_start(found: &Pod, start_time: Duration, times: Times) -> Option<&'static str> {
    let is_starting = !pod::is_ready(found) && !pod::is_failing(found) && pod::restarts(found) == 0;
    let is_in_time = !start_time.is_zero() && times.is_recent(pod::created_at(found), start_time + KUBELET);
    (is_starting && is_in_time).then_some("is within the app's start time")
}

/// A pod whose volume is missing looks the same, so there is a limit.
fn is_being_started_or_stopped(found: &Pod, times: Times) -> bool {
    // It is the time by which the pod must have gone, and so lies ahead.
    if let Some(due) = &found.metadata.deletion_timestamp {
        return times.is_recent(Time::from(due), KUBELET);
    }
    let is_untouched = |status| pod::waiting_reason(status).is_some() && pod::start_failure(status).is_none();
    pod::phase(found) == "Pending"
        && pod::unschedulable(found).is_none()
        && pod::container_statuses(found).all(is_untouched)
        && times.is_recent(pod::created_at(found), KUBELET)
}

fn seconds(count: i64) -> Duration {
    Duration::from_secs(count.max(0).unsigned_abs())
}

pub fn running_since(status: &ContainerStatus) -> Option<Time> {
    status
        .state
        .as_ref()?
        .running
        .as_ref()?
        .started_at
        .as_ref()
        .map(Time::from)
}

fn first_probe(found: &Pod, last_change: Option<Time>, now: Time) -> Option<&'static str> {
    let is_to_come = |status: &ContainerStatus| {
        let container = pod::long_running(found.spec.as_ref()?).find(|it| it.name == status.name)?;
        let due = |probe| {
            containers::first_delay(probe) + containers::period(probe) * i64::from(probe.success_threshold.unwrap_or(1))
        };
        let (startup, readiness) = (container.startup_probe.as_ref(), container.readiness_probe.as_ref());
        let wait = startup.map_or(0, due) + readiness.map_or(0, due);
        // A container that keeps restarting would otherwise have a first probe to come for ever.
        let last_end = pod::last_termination(status)
            .and_then(|end| end.finished_at.as_ref())
            .map(Time::from);
        let is_first_run = status.restart_count == 0 || last_end <= last_change;
        Some(is_first_run && !status.ready && now < running_since(status)? + seconds(wait) + SLACK)
    };
    pod::container_statuses(found)
        .any(|status| is_to_come(status) == Some(true))
        .then_some("has not had its first probe")
}

fn min_ready(workload: Workload<'_>, found: &Pod, now: Time) -> Option<&'static str> {
    let wanted = match workload {
        Workload::Deployment(it) => it.spec.as_ref()?.min_ready_seconds?,
        Workload::StatefulSet(it) => it.spec.as_ref()?.min_ready_seconds?,
    };
    let is_counting =
        wanted > 0 && pod::is_ready(found) && now < pod::ready_changed_at(found) + seconds(wanted.into()) + SLACK;
    is_counting.then_some("has not been ready for minReadySeconds")
}

/// For a pod that failed before the last change, and has not been tried since.
fn next_try(found: &Pod, last_change: Time, now: Time) -> Option<&'static str> {
    let ended = pod::container_statuses(found).filter(|status| !pod::is_running(status));
    let last_end = ended
        .filter_map(|status| pod::last_termination(status)?.finished_at.as_ref())
        .map(Time::from)
        .max();
    if pod::is_crashing(found) {
        return (last_end? <= last_change).then_some("is in a back-off that began before the last change");
    }
    let is_waiting = pod::phase(found) == "Pending" && pod::created_at(found) <= last_change;
    (is_waiting && now < last_change + RETRY).then_some("is Pending, and the last change may yet let it start")
}

fn new_service(snapshot: &Snapshot, times: Times) -> Option<String> {
    let created =
        |metadata: &kube::core::ObjectMeta| metadata.creation_timestamp.as_ref().map(Time::from).unwrap_or_default();
    let new = snapshot
        .services
        .iter()
        .find(|it| times.is_recent(created(&it.metadata), DNS_MEMORY))?;
    Some(format!("the cluster's DNS may not know Service {} yet", new.name_any()))
}

fn autoscaler(snapshot: &Snapshot, newest_pod: Option<Time>, times: Times) -> Option<String> {
    let waiting = snapshot.hpas.iter().find(|hpa| {
        let has_room = json!(hpa.status)["currentReplicas"].as_i64() < json!(hpa.spec)["maxReplicas"].as_i64();
        let created = hpa.metadata.creation_timestamp.as_ref().map(Time::from);
        has_room
            && created
                .max(newest_pod)
                .is_some_and(|time| times.is_recent(time, HPA_SAMPLES))
    })?;
    Some(format!(
        "HorizontalPodAutoscaler {} is still measuring the pods",
        waiting.name_any()
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::episodes::grading::small_app::{SmallApp, at};

    /// The episode began at second 100.
    fn waits(pod_fields: &Value, last_write: u64, now: u64) -> bool {
        let app = SmallApp::new().patched("Pod/api-1-a", pod_fields.clone());
        let times = Times {
            began: at(100),
            last_write: Some(at(last_write)),
            now: at(now),
        };
        pending(&app.rules, &app.inventory().snapshot, times).is_some()
    }

    fn not_ready(phase: &str, state: Value, last_state: Value) -> Value {
        let status = json!({"name": "main", "image": "", "imageID": "", "ready": false,
            "restartCount": i32::from(!last_state.is_null()), "state": state, "lastState": last_state});
        json!({"status": {"phase": phase, "conditions": [], "containerStatuses": [status]}})
    }

    #[test]
    fn a_new_pod_has_the_apps_start_time() {
        let mut starting = not_ready("Running", json!({"running": {"startedAt": at(110)}}), Value::Null);
        starting["metadata"] = json!({"creationTimestamp": at(110)});
        let mut app = SmallApp::new().patched("Pod/api-1-a", starting);
        let times = |now| Times {
            began: at(100),
            last_write: None,
            now: at(now),
        };
        assert_eq!(pending(&app.rules, &app.inventory().snapshot, times(300)), None);
        app.rules.start_time = Some("3m".parse().unwrap());
        let is_awaited = |now| pending(&app.rules, &app.inventory().snapshot, times(now)).is_some();
        assert_eq!([300, 400].map(is_awaited), [true, false]);
    }

    #[test]
    fn a_first_probe_is_waited_for_and_a_failed_one_is_not() {
        let mut starting = not_ready("Running", json!({"running": {"startedAt": at(110)}}), Value::Null);
        starting["spec"] = json!({"containers": [{"name": "main", "readinessProbe": {"initialDelaySeconds": 30, "periodSeconds": 1}}]});
        assert_eq!([143, 144].map(|now| waits(&starting, 0, now)), [true, false]);
    }

    #[test]
    fn a_back_off_is_waited_for_only_if_something_changed_after_the_crash() {
        let ended = json!({"terminated": {"exitCode": 1, "finishedAt": at(110)}});
        let crashed = not_ready("Running", json!({"waiting": {"reason": "CrashLoopBackOff"}}), ended);
        assert_eq!(
            [90, 109, 111].map(|write| waits(&crashed, write, 200)),
            [false, false, true]
        );
    }

    #[test]
    fn a_pod_that_could_not_start_gets_one_more_try_after_a_change() {
        let waiting = not_ready(
            "Pending",
            json!({"waiting": {"reason": "CreateContainerConfigError"}}),
            Value::Null,
        );
        let cases = [(90, 101), (110, 129), (110, 130)];
        assert_eq!(
            cases.map(|(write, now)| waits(&waiting, write, now)),
            [false, true, false]
        );
    }

    #[test]
    fn a_slow_kubelet_is_waited_for_and_an_init_container_that_hangs_is_not() {
        let new = |state: Value| {
            let mut fields = not_ready("Pending", state, Value::Null);
            fields["metadata"] = json!({"creationTimestamp": at(110)});
            fields
        };
        let creating = new(json!({"waiting": {"reason": "ContainerCreating"}}));
        assert_eq!([154, 155].map(|now| waits(&creating, 0, now)), [true, false]);
        assert!(!waits(&new(json!({"running": {"startedAt": at(111)}})), 0, 140));
        let stopping = json!({"metadata": {"deletionTimestamp": at(110)}});
        assert_eq!([154, 155].map(|now| waits(&stopping, 0, now)), [true, false]);
    }

    #[test]
    fn services_get_time_to_follow_a_pod_that_came_up_during_the_episode() {
        let ready_at = |second| json!({"status": {"conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": at(second)}]}});
        let cases = [(99, 101), (110, 134), (110, 135)];
        assert_eq!(
            cases.map(|(ready, now)| waits(&ready_at(ready), 0, now)),
            [false, true, false]
        );
    }

    #[test]
    fn only_a_service_that_the_agent_made_may_be_unknown_to_dns() {
        let waits = |created, now| {
            let app = SmallApp::new().patched("Service/api", json!({"metadata": {"creationTimestamp": at(created)}}));
            let times = Times {
                began: at(100),
                last_write: None,
                now: at(now),
            };
            pending(&app.rules, &app.inventory().snapshot, times).is_some()
        };
        assert_eq!([waits(99, 101), waits(110, 144), waits(110, 145)], [false, true, false]);
    }
}
