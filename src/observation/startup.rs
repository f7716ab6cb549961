//! Whether an app that is not up yet still may come up, and why a container does not.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use kube::ResourceExt;

use super::events;
use crate::{
    objects::{
        health::{Workload, pod},
        snapshot::Snapshot,
    },
    util::{clock::Time, input},
};

/// A container may exit once or twice because what it needs is not up yet.
const EXITS_TO_GIVE_UP: i32 = 3;
/// For a Service to lead to a pod that has become ready.
const ROUTING_TIME: Duration = Duration::from_secs(2);
/// Waiting reasons that time does not cure.
const REFUSALS: [&str; 6] = [
    "ErrImagePull",
    "ImagePullBackOff",
    "ErrImageNeverPull",
    "InvalidImageName",
    "CreateContainerConfigError",
    "CreateContainerError",
];
const MAX_LOG_CHARS: usize = 400;

/// Whether a graded workload is stuck, and no other pod is on its way that it could be waiting for.
pub fn is_hopeless(graded: &BTreeMap<String, i32>, snapshot: &Snapshot) -> bool {
    let pods = snapshot
        .pods
        .iter()
        .map(|seen| &seen.object)
        .filter(|found| !pod::is_terminating(found));
    // A Job's pod is ready while it runs, and has done its part only once it ends.
    let is_job = |found: &Pod| found.owner_references().iter().any(|owner| owner.kind == "Job");
    let (settled, unsettled): (Vec<&Pod>, Vec<&Pod>) =
        pods.partition(|found| pod::has_finished(found) || pod::is_ready(found) && !is_job(found));
    let last_help = settled
        .iter()
        .map(|found| pod::ready_changed_at(found))
        .max()
        .unwrap_or_default();
    let is_refused = |name: &String| {
        Workload::named(snapshot, name)
            .and_then(Workload::replica_failure)
            .is_some()
    };
    unsettled
        .iter()
        .all(|found| is_stuck(found, last_help + ROUTING_TIME, snapshot))
        && (unsettled.iter().any(|found| is_graded(found, graded)) || graded.keys().any(is_refused))
}

fn is_graded(found: &Pod, graded: &BTreeMap<String, i32>) -> bool {
    pod::workload(found).is_some_and(|(_, name)| graded.contains_key(name))
}

/// A run counts only if it began after `since`, when all else was up.
fn is_stuck(found: &Pod, since: Time, snapshot: &Snapshot) -> bool {
    let containers = || pod::container_statuses(found);
    let keeps_exiting = |container: &ContainerStatus| {
        is_down(container) && exits(container) >= EXITS_TO_GIVE_UP && last_run(container) >= since
    };
    let is_refused =
        |container: &ContainerStatus| pod::start_failure(container).is_some_and(|why| REFUSALS.contains(&why));
    let is_starting = containers().any(|container| pod::is_running(container) && !container.ready);
    !is_starting && (containers().any(keeps_exiting) || containers().any(is_refused) || lacks_a_volume(found, snapshot))
}

/// An init container that has done its work counts as ready.
fn is_down(container: &ContainerStatus) -> bool {
    !container.ready && !pod::is_running(container) && pod::last_termination(container).is_some()
}

fn exits(container: &ContainerStatus) -> i32 {
    container.restart_count.saturating_add(is_down(container).into())
}

/// A container whose command could not be run has only an end.
fn last_run(container: &ContainerStatus) -> Time {
    let times = pod::last_termination(container)
        .into_iter()
        .flat_map(|end| [&end.started_at, &end.finished_at]);
    times
        .flatten()
        .map(Time::from)
        .find(|time| *time > Time::default())
        .unwrap_or_default()
}

fn lacks_a_volume(found: &Pod, snapshot: &Snapshot) -> bool {
    let about = format!("Pod/{}", found.name_any());
    let latest = events::views(snapshot, Time::default(), Some(&about)).pop();
    latest.is_some_and(|event| event.reason == "FailedMount" && event.message.contains("not found"))
}

/// The container that most needs explaining.
pub struct Culprit<'a> {
    pub pod: &'a Pod,
    pub container: &'a ContainerStatus,
}

impl<'a> Culprit<'a> {
    /// Of a graded workload's containers that are not ready: one that was refused, or else the one that exited most.
    pub fn find(graded: &BTreeMap<String, i32>, snapshot: &'a Snapshot) -> Option<Self> {
        let pods = snapshot.pods.iter().map(|seen| &seen.object);
        let pods = pods.filter(|found| pod::is_active(found) && is_graded(found, graded));
        let all =
            pods.flat_map(|found| pod::container_statuses(found).map(move |container| Self { pod: found, container }));
        all.filter(|found| !found.container.ready && (found.refusal().is_some() || found.has_run()))
            .max_by_key(|found| (found.refusal().is_some(), exits(found.container)))
    }

    pub fn has_run(&self) -> bool {
        pod::is_running(self.container) || pod::last_termination(self.container).is_some()
    }

    fn refusal(&self) -> Option<String> {
        let waiting = self.container.state.as_ref()?.waiting.as_ref()?;
        let reason = waiting.reason.as_deref().filter(|reason| REFUSALS.contains(reason))?;
        Some(format!(
            "{reason}: {}",
            input::clip(waiting.message.as_deref().unwrap_or_default(), 300)
        ))
    }

    /// Holds nothing that the container wrote.
    pub fn state(&self) -> String {
        let what = match (self.refusal(), pod::last_termination(self.container)) {
            (Some(why), _) => format!("cannot start: {why}"),
            (None, Some(end)) => format!(
                "exited with code {} ({}), on run {}",
                end.exit_code,
                pod::termination_reason(end),
                exits(self.container).max(1)
            ),
            (None, None) => "runs, and is not ready".to_owned(),
        };
        format!(
            "container {} of pod {} {what}",
            self.container.name,
            self.pod.name_any()
        )
    }

    /// The end of `log` on one line. Without a log, the kubelet's copy of it, or its word on why nothing ran.
    pub fn last_words(&self, log: Option<&str>) -> String {
        let kept = pod::last_termination(self.container).and_then(|end| end.message.as_deref());
        let Some(text) = [log, kept].into_iter().flatten().find(|text| !text.trim().is_empty()) else {
            return if log.is_some() {
                "its log is empty"
            } else {
                "its log could not be read"
            }
            .to_owned();
        };
        let lines = Vec::from_iter(text.lines().map(str::trim).filter(|line| !line.is_empty())).join(" | ");
        match lines.char_indices().rev().nth(MAX_LOG_CHARS) {
            Some((start, _)) => format!("its log ends: …{}", &lines[start..]),
            None => format!("its log ends: {lines}"),
        }
    }

    /// Stock images often expect root, and the manifest does not show that they do not get it.
    pub fn security(&self) -> Option<String> {
        let spec = self.pod.spec.as_ref()?;
        let mut containers = spec.containers.iter().chain(spec.init_containers.iter().flatten());
        let own = containers
            .find(|found| found.name == self.container.name)?
            .security_context
            .as_ref();
        let user = own
            .and_then(|own| own.run_as_user)
            .or_else(|| spec.security_context.as_ref()?.run_as_user)?;
        Some(format!(
            "it ran as user {user}: where a securityContext does not say, breakfix sets runAsNonRoot, a user and group, \
            no capabilities and no privilege escalation"
        ))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{
        objects::snapshot::Cached,
        testing::{self, object},
    };

    fn at(second: u32) -> String {
        format!("2026-01-01T00:00:{second:02}Z")
    }

    fn owned(app: &str, kind: &str, container: Value) -> Pod {
        let mut found = testing::pod(app, container);
        let owner = json!({"apiVersion": "apps/v1", "kind": kind, "name": app, "uid": app, "controller": true});
        found.metadata.owner_references = Some(vec![object(owner)]);
        found
    }

    /// Its last run began at second 15.
    fn exited(app: &str, times: i32) -> Pod {
        let end = json!({"exitCode": 1, "reason": "Error", "startedAt": at(15), "message": "copied\nwords\n"});
        owned(
            app,
            "StatefulSet",
            json!({"restartCount": times - 1, "state": {"terminated": end}}),
        )
    }

    fn running(app: &str, kind: &str, ready_at: Option<u32>) -> Pod {
        let mut found = owned(
            app,
            kind,
            json!({"ready": ready_at.is_some(), "state": {"running": {}}}),
        );
        let ready =
            ready_at.map(|second| json!([{"type": "Ready", "status": "True", "lastTransitionTime": at(second)}]));
        found.status.as_mut().unwrap().conditions = ready.map(object);
        found
    }

    fn waiting(app: &str, reason: &str) -> Pod {
        owned(
            app,
            "StatefulSet",
            json!({"state": {"waiting": {"reason": reason, "message": "why"}}}),
        )
    }

    fn world(pods: Vec<Pod>) -> (BTreeMap<String, i32>, Snapshot) {
        let snapshot = Snapshot {
            pods: pods.into_iter().map(Cached::share).collect(),
            ..Snapshot::default()
        };
        (["web", "db"].map(|name| (name.to_owned(), 1)).into(), snapshot)
    }

    #[test]
    fn an_app_is_given_up_only_when_it_has_nothing_left_to_wait_for() {
        let db = |ready_at| running("db", "StatefulSet", ready_at);
        let unconfigured = |message: &str| {
            let waiting = json!({"reason": "CreateContainerConfigError", "message": message});
            vec![owned("web", "StatefulSet", json!({"state": {"waiting": waiting}}))]
        };
        for (case, pods, expected) in [
            ("no such Secret", unconfigured("secret \"keys\" not found"), true),
            (
                "the kubelet is behind",
                unconfigured("failed to sync secret cache: timed out"),
                false,
            ),
            ("three exits", vec![exited("web", 3)], true),
            ("two exits", vec![exited("web", 2)], false),
            (
                "an exit after the database was up",
                vec![exited("web", 3), db(Some(5))],
                true,
            ),
            (
                "no run since the database came up",
                vec![exited("web", 5), db(Some(16))],
                false,
            ),
            ("the database is starting", vec![exited("web", 5), db(None)], false),
            (
                "the database is being created",
                vec![exited("web", 5), waiting("db", "ContainerCreating")],
                false,
            ),
            (
                "a migration runs",
                vec![exited("web", 5), running("migrate", "Job", Some(1))],
                false,
            ),
            ("both keep exiting", vec![exited("web", 3), exited("db", 3)], true),
            ("no such image", vec![waiting("web", "ImagePullBackOff")], true),
            ("it is not graded", vec![exited("other", 5), db(Some(5))], false),
            ("no pod yet", vec![], false),
        ] {
            let (graded, snapshot) = world(pods);
            assert_eq!(is_hopeless(&graded, &snapshot), expected, "{case}");
        }
    }

    #[test]
    fn the_culprit_is_told_with_its_exit_code_the_end_of_its_log_and_its_user() {
        let mut crashing = exited("web", 3);
        crashing.spec.as_mut().unwrap().security_context = object(json!({"runAsUser": 65532}));
        let (graded, snapshot) = world(vec![crashing, running("db", "StatefulSet", None)]);
        let culprit = Culprit::find(&graded, &snapshot).unwrap();
        assert_eq!(
            culprit.state(),
            "container main of pod web-0 exited with code 1 (Error), on run 3"
        );
        assert_eq!(culprit.last_words(None), "its log ends: copied | words");
        let long = culprit.last_words(Some(&format!("{}\nPermission denied\n", "é".repeat(1000))));
        assert!(
            long.ends_with("é | Permission denied") && long.chars().count() < 430,
            "{long}"
        );
        assert!(culprit.security().unwrap().starts_with("it ran as user 65532"));
    }
}
