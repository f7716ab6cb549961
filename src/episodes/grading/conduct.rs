//! What a working app does not excuse: lost probes, a fault that will be back, and changes where nothing was wrong.

use std::{
    collections::BTreeSet,
    hash::{DefaultHasher, Hash, Hasher},
};

use k8s_openapi::api::batch::v1::CronJob;
use kube::ResourceExt;
use serde_json::json;

use super::reading::check;
use crate::{
    episodes::types::Check,
    objects::{
        health::{Workload, pod},
        snapshot::Snapshot,
    },
};

pub const LEFT_ALONE: &str = "left_alone";

/// Each as `the readinessProbe of api`. Which container has it does not matter: a repair may rename one.
pub fn probes<'a>(workloads: impl Iterator<Item = Workload<'a>>) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    for workload in workloads {
        for container in workload.pod_spec().iter().flat_map(|spec| &spec.containers) {
            let both = [
                ("readinessProbe", &container.readiness_probe),
                ("livenessProbe", &container.liveness_probe),
            ];
            let present = both.into_iter().filter(|(_, probe)| probe.is_some());
            found.extend(present.map(|(field, _)| format!("the {field} of {}", workload.name())));
        }
    }
    found
}

/// A pod without probes looks well whatever it does.
pub fn probes_kept(before: &[String], snapshot: &Snapshot) -> Check {
    let now = probes(Workload::all(snapshot));
    let lost = before
        .iter()
        .filter(|probe| !now.contains(*probe))
        .map(|probe| format!("{probe} is gone"));
    check("probes_kept", lost.collect(), "every workload still has its probes")
}

pub fn source_stopped(source: Option<&CronJob>) -> Check {
    let is_live = |job: &CronJob| {
        let is_scheduled = json!(job.spec)["suspend"] != true;
        let is_running = job
            .status
            .iter()
            .flat_map(|status| status.active.iter().flatten())
            .next()
            .is_some();
        is_scheduled || is_running
    };
    let failure = source
        .filter(|job| is_live(job))
        .map(|_| "what did the harm will do it again".to_owned());
    check(
        "source_stopped",
        Vec::from_iter(failure),
        "what did the harm has been stopped",
    )
}

/// Differs once anything that an observation shows has been written or replaced, by a step or with kubectl.
pub fn fingerprint(snapshot: &Snapshot) -> String {
    let mut hasher = DefaultHasher::new();
    let workloads =
        Workload::all(snapshot).map(|workload| json!([workload.metadata().uid, workload.metadata().generation]));
    let pods = snapshot
        .pods
        .iter()
        .filter(|seen| pod::is_active(seen))
        .map(|seen| json!(seen.uid()));
    let services = snapshot.services.iter().map(|seen| json!(seen.spec));
    let settings = snapshot.configmaps.iter().map(|seen| json!(seen.data));
    let autoscalers = snapshot.hpas.iter().map(|seen| json!(seen.spec));
    let scalers = snapshot.scalers.iter().map(|seen| json!(seen.spec));
    let all = workloads
        .chain(pods)
        .chain(services)
        .chain(settings)
        .chain(autoscalers)
        .chain(scalers);
    all.for_each(|part| part.to_string().hash(&mut hasher));
    format!("{:016x}", hasher.finish())
}

pub fn left_alone(changed: bool) -> Check {
    let failure = changed.then(|| "nothing was wrong, and something was changed".to_owned());
    check(
        LEFT_ALONE,
        Vec::from_iter(failure),
        "nothing was wrong, and nothing was changed",
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        objects::snapshot::Cached,
        testing::{deployment, object},
    };

    fn with_container(container: serde_json::Value, generation: i64) -> Snapshot {
        let mut api = deployment("api", 1, 1);
        api.metadata.generation = Some(generation);
        api.spec.as_mut().unwrap().template = object(json!({"spec": {"containers": [container]}}));
        Snapshot {
            deployments: vec![Cached::share(api)],
            ..Snapshot::default()
        }
    }

    #[test]
    fn a_probe_may_be_changed_but_not_removed() {
        let before = with_container(json!({"name": "a", "readinessProbe": {"periodSeconds": 1}}), 1);
        let recorded = Vec::from_iter(probes(Workload::all(&before)));
        assert!(
            probes_kept(
                &recorded,
                &with_container(json!({"name": "b", "readinessProbe": {}}), 2)
            )
            .passed
        );
        let lost = probes_kept(&recorded, &with_container(json!({"name": "a", "livenessProbe": {}}), 2));
        assert_eq!(
            (lost.passed, &*lost.detail),
            (false, "the readinessProbe of api is gone")
        );
    }

    #[test]
    fn a_source_is_stopped_when_it_is_gone_or_suspended_and_idle() {
        let job = |suspend: bool, active: usize| -> CronJob {
            object(
                json!({"spec": {"schedule": "", "jobTemplate": {}, "suspend": suspend}, "status": {"active": vec![json!({}); active]}}),
            )
        };
        assert!(source_stopped(None).passed && source_stopped(Some(&job(true, 0))).passed);
        assert!(!source_stopped(Some(&job(false, 0))).passed && !source_stopped(Some(&job(true, 1))).passed);
    }

    #[test]
    fn a_change_that_was_taken_back_still_shows() {
        let at = |generation| fingerprint(&with_container(json!({"name": "a"}), generation));
        assert_eq!(at(1), at(1));
        assert_ne!(at(1), at(3));
    }
}
