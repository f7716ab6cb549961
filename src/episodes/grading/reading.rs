//! How the app is at one moment, measured against its size at reset.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use crate::{
    checks::types::{ServiceRequest, Traffic},
    episodes::types::Check,
    objects::{
        health::{Workload, pod},
        scaler::Stage,
        snapshot::{self, Probe, Snapshot},
    },
    scalers,
    util::{clock::Time, input},
};

/// A pod that is not ready at this age is no longer taken to be starting.
const START_TIME: Duration = Duration::from_secs(20);

#[derive(Clone, Debug, Default)]
pub struct Reading {
    pub checks: Vec<Check>,
    /// Mean health score times the share of round trips that succeed.
    pub potential: f64,
    /// Each active pod's UID and restart count. Any restart or replacement changes it.
    pub runs: BTreeSet<(String, u32)>,
    /// Something is still rolling out or starting, so waiting may change the verdict.
    pub in_motion: bool,
}

impl Reading {
    pub fn first_failure(&self) -> Option<&Check> {
        self.checks.iter().find(|check| !check.passed)
    }
}

pub fn read(
    sizes: &BTreeMap<String, i32>,
    traffic: &Traffic,
    snapshot: &Snapshot,
    round_trips: &[Probe],
    now: Time,
) -> Reading {
    let mut reading = Reading::default();
    let mut total_score = 0.0;
    for (name, &size) in sizes {
        let workload = Workload::named(snapshot, name).filter(|found| found.metadata().deletion_timestamp.is_none());
        let Some(workload) = workload else {
            reading.checks.push(check(
                &format!("workload/{name}"),
                vec!["it does not exist".to_owned()],
                "",
            ));
            continue;
        };
        let mut health = workload.rolled_out_health(snapshot);
        // A count that the workload's scaler is about to take away does not count.
        let scaler = scalers::rules::owner(&snapshot.scalers, workload.kind(), name);
        let wanted = workload
            .counts()
            .wanted
            .min(scaler.map_or(i32::MAX, |scaler| scaler.spec.replicas));
        reading.in_motion |=
            scaler.is_some_and(|scaler| matches!(scaler.stage(), Stage::PreScaling | Stage::PostScaling));
        if wanted < size {
            health
                .reasons
                .push(format!("it wants {wanted} replicas, and had {size} at reset"));
            health.score *= f64::from(wanted) / f64::from(size);
        }
        total_score += health.score;
        reading
            .checks
            .push(check(&format!("workload/{name}"), health.reasons, "healthy"));
        let mut pods = workload.pods(snapshot);
        pods.retain(|pod| pod::is_active(pod));
        reading.runs.extend(
            pods.iter()
                .map(|pod| (pod.uid().unwrap_or_default(), pod::restarts(pod))),
        );
        reading.in_motion |= is_in_motion(workload, &pods, now);
    }
    let failure = round_trips
        .last()
        .map_or(Some("no request has finished".to_owned()), |last| last.failure.clone());
    reading
        .checks
        .push(check("round_trip", Vec::from_iter(failure), &round_trip(traffic)));
    reading.potential = total_score / sizes.len().max(1) as f64 * snapshot::success_share(round_trips).unwrap_or(0.0);
    reading
}

/// What a round trip that succeeded has shown.
fn round_trip(traffic: &Traffic) -> String {
    let stored = traffic
        .write
        .iter()
        .map(|_| "a nonce that was written came back from the store".to_owned());
    let answered = traffic.require.iter().map(
        |request @ ServiceRequest {
             service,
             port,
             path,
             contains,
             ..
         }| {
            let port = if *port == 80 { String::new() } else { format!(":{port}") };
            let text = if contains.is_some() {
                " with the expected text"
            } else {
                ""
            };
            format!(
                "{} {service}{port}/{} answered 2xx{text}",
                request.method(),
                path.trim_start_matches('/')
            )
        },
    );
    Vec::from_iter(stored.chain(answered)).join("; ")
}

pub(super) fn check(name: &str, failures: Vec<String>, success: &str) -> Check {
    let detail = if failures.is_empty() {
        success.to_owned()
    } else {
        failures.join("; ")
    };
    Check {
        name: name.to_owned(),
        passed: failures.is_empty(),
        detail: input::clip_words(&detail, 2000),
    }
}

fn is_in_motion(workload: Workload<'_>, active: &[&Pod], now: Time) -> bool {
    let starting = |pod: &&Pod| {
        let age = pod
            .metadata
            .creation_timestamp
            .as_ref()
            .map_or(Duration::ZERO, |created| now.since(created.into()));
        // By the containers' own word, so that a lost node's pods do not count as starting.
        let came_up = pod::phase(pod) == "Running" && pod::container_statuses(pod).all(|container| container.ready);
        !came_up && !pod::is_failing(pod) && pod::restarts(pod) == 0 && age < START_TIME
    };
    let awaits_pods = (active.len() as i64) < workload.counts().wanted.into() && workload.replica_failure().is_none();
    !workload.generation_observed() || awaits_pods || active.iter().any(starting)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{objects::snapshot::Cached, testing::deployment};

    fn reading(deployments: Vec<k8s_openapi::api::apps::v1::Deployment>, failure: Option<&str>) -> Reading {
        let snapshot = Snapshot {
            deployments: deployments.into_iter().map(Cached::share).collect(),
            ..Snapshot::default()
        };
        let probe = Probe {
            sent_at: Time::default(),
            latency: Duration::ZERO,
            failure: failure.map(str::to_owned),
        };
        read(
            &BTreeMap::from([("api".to_owned(), 2)]),
            &Traffic::default(),
            &snapshot,
            &[probe],
            Time::default(),
        )
    }

    #[test]
    fn a_workload_must_be_there_at_no_less_than_its_size_and_answer() {
        for (deployments, failure, failed, potential) in [
            (vec![deployment("api", 2, 2)], None, None, 1.0),
            (vec![deployment("api", 3, 3)], None, None, 1.0),
            (vec![deployment("api", 1, 1)], None, Some("workload/api"), 0.5),
            (vec![deployment("api", 0, 0)], None, Some("workload/api"), 0.0),
            (vec![deployment("other", 2, 2)], None, Some("workload/api"), 0.0),
            (vec![deployment("api", 2, 2)], Some("refused"), Some("round_trip"), 0.0),
        ] {
            let reading = reading(deployments, failure);
            assert_eq!(
                (reading.first_failure().map(|check| &*check.name), reading.potential),
                (failed, potential)
            );
        }
    }

    #[test]
    fn a_template_that_no_pod_runs_does_not_pass() {
        let set = serde_json::json!({"metadata": {"name": "db"}, "spec": {"updateStrategy": {"type": "OnDelete"}},
            "status": {"replicas": 1, "readyReplicas": 1}});
        let snapshot = Snapshot {
            statefulsets: vec![Cached::share(crate::testing::object(set))],
            ..Snapshot::default()
        };
        let reading = read(
            &BTreeMap::from([("db".to_owned(), 1)]),
            &Traffic::default(),
            &snapshot,
            &[],
            Time::default(),
        );
        assert_eq!(
            reading.checks[0].detail,
            "the update strategy keeps 1 replicas on an earlier template"
        );
    }

    #[test]
    fn an_empty_view_of_the_cluster_passes_nothing() {
        let reading = read(
            &BTreeMap::from([("api".to_owned(), 2)]),
            &Traffic::default(),
            &Snapshot::default(),
            &[],
            Time::default(),
        );
        assert!(reading.checks.iter().all(|check| !check.passed));
    }

    #[test]
    fn a_round_trip_says_what_was_checked() {
        let detail = |traffic| {
            let probe = Probe {
                sent_at: Time::default(),
                latency: Duration::ZERO,
                failure: None,
            };
            let traffic = crate::testing::object(traffic);
            read(
                &BTreeMap::new(),
                &traffic,
                &Snapshot::default(),
                &[probe],
                Time::default(),
            )
            .checks
            .remove(0)
            .detail
        };
        let require =
            serde_json::json!([{"service": "front"}, {"service": "api", "port": 81, "path": "/a", "contains": "b"}]);
        assert_eq!(
            detail(serde_json::json!({"require": require})),
            "GET front/ answered 2xx; GET api:81/a answered 2xx with the expected text"
        );
        let stored = detail(serde_json::json!({"write": {"service": "front"}}));
        assert_eq!(stored, "a nonce that was written came back from the store");
    }
}
