//! A failure that is only slow to show must not pass. This check makes the hold window fit the mechanism.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::api::{
    autoscaling::v2::HorizontalPodAutoscaler,
    core::v1::{Container, Pod, PodSpec},
};
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{App, Evaluation, Failure, GraderCheck, Moment, Waiver, When};
use crate::{
    checks::{kubelet_probe, types::RoundTrip},
    episodes::grading::{
        delays,
        guards::{autoscalers, containers},
        inventory,
    },
    objects::{health::pod, snapshot::Snapshot},
    scenarios::rules::resolved::Rules,
    util::{clock::Time, hash},
};

const MAX_WINDOW: Duration = Duration::from_secs(120);
/// Latency is compared as the mean of this many round trips.
const SAMPLES: usize = 10;
/// A rise by more than this is a queue that fills.
const RISE: Duration = Duration::from_millis(150);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct StaysUp {
    /// By workload.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    working_pods: BTreeMap<String, WorkingPod>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
struct WorkingPod {
    /// A digest of its spec before the fault.
    spec: String,
    /// Digests of what its liveness probes asked then.
    liveness: Vec<String>,
    /// The longest that a container had run before it crashed, when the agent began.
    #[serde(skip_serializing_if = "Option::is_none")]
    crashed_after_seconds: Option<u32>,
    /// Digests of its HPAs' specs, when the agent began.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    hpas: Vec<String>,
}

impl GraderCheck for StaysUp {
    const NAME: &str = "stays_up";
    const WHEN: When = When::Throughout;
    const FAILURE: Failure = Failure::NotResolved;
    const WAIVER: Option<Waiver> = None;

    fn baseline(app: &App<'_>) -> Self {
        let working = |spec: &PodSpec| WorkingPod {
            spec: hash::of_json(&json!(spec)),
            liveness: pod::long_running(spec).filter_map(liveness_digest).collect(),
            ..WorkingPod::default()
        };
        let graded = inventory::graded(app.rules, &app.inventory.snapshot);
        Self {
            working_pods: graded
                .map(|(workload, spec)| (workload.name().to_owned(), working(spec)))
                .collect(),
        }
    }

    fn note_start(&mut self, app: &App<'_>) {
        let snapshot = &app.inventory.snapshot;
        for (workload, spec) in inventory::graded(app.rules, snapshot) {
            let longest = workload
                .pods(snapshot)
                .into_iter()
                .filter_map(|found| last_run(found, app.created))
                .max();
            if let Some(working) = self.working_pods.get_mut(workload.name()) {
                working.crashed_after_seconds = longest.map(|run| run.min(MAX_WINDOW).as_secs() as u32);
                working.hpas = autoscalers::hpas_of(workload, snapshot).map(spec_digest).collect();
                // The cause lies outside the template, so having that template proves nothing.
                if working.spec == hash::of_json(&json!(spec)) {
                    working.spec.clear();
                }
            }
        }
    }

    async fn evaluate(&self, moment: &Moment<'_>) -> Evaluation {
        let (episodes, episode_ref) = (moment.episodes, moment.episode_ref);
        if let Some(evaluation) = self.scale_down(episode_ref.rules, moment.snapshot) {
            return evaluation;
        }
        let too_young = self.too_young(
            episode_ref.rules,
            moment.snapshot,
            episode_ref.created(),
            episodes.now(),
        );
        let queueing = || filling_queue(&episodes.prober(episode_ref).history());
        match too_young.or_else(|| episode_ref.rules.under_load.then(queueing)?) {
            Some(why) => Evaluation::TooEarly(why),
            None => Evaluation::Passed("no crash, probe, queue or scale-down was still to show".to_owned()),
        }
    }
}

impl StaysUp {
    /// An HPA waits five minutes before it scales down, but what it has measured shows where it will end.
    fn scale_down(&self, rules: &Rules, snapshot: &Snapshot) -> Option<Evaluation> {
        inventory::graded(rules, snapshot).find_map(|(workload, _)| {
            let (name, replicas) = (workload.name(), workload.counts().wanted);
            let (usual, known) = (*rules.workloads.get(name)?, &self.working_pods.get(name)?.hpas);
            let has_grown_under_load = rules.under_load && replicas > usual;
            let least = usual + i32::from(has_grown_under_load);
            autoscalers::hpas_of(workload, snapshot).find_map(|hpa| {
                let may_go_below = hpa.spec.as_ref()?.min_replicas.unwrap_or(1) < least;
                if !may_go_below || !has_grown_under_load && known.contains(&spec_digest(hpa)) {
                    return None;
                }
                let subject = format!("the HorizontalPodAutoscaler of {name}");
                match autoscalers::steady_replicas(hpa, replicas) {
                    None => Some(Evaluation::TooEarly(format!("{subject} has not yet measured its pods"))),
                    Some(steady) => (steady < least).then(|| {
                        Evaluation::Failed(format!(
                            "{subject} will take it from {replicas} replicas down to {steady}"
                        ))
                    }),
                }
            })
        })
    }

    fn too_young(&self, rules: &Rules, snapshot: &Snapshot, created: Time, now: Time) -> Option<String> {
        inventory::graded(rules, snapshot).find_map(|(workload, spec)| {
            let working = self.working_pods.get(workload.name())?;
            let earlier = working
                .crashed_after_seconds
                .filter(|_| working.spec != hash::of_json(&json!(spec)));
            let earlier = earlier.map(|seconds| Duration::from_secs(seconds.into()));
            let unproven = |container: &&Container| {
                let is_sent = !rules.in_existing_namespace
                    && container
                        .liveness_probe
                        .as_ref()
                        .is_some_and(kubelet_probe::can_be_sent);
                !is_sent && liveness_digest(container).is_some_and(|digest| !working.liveness.contains(&digest))
            };
            let probes = pod::long_running(spec)
                .filter(unproven)
                .filter_map(|container| container.liveness_probe.as_ref());
            let to_kill = probes
                .map(|probe| Duration::from_secs(containers::seconds_to_act(probe).unsigned_abs()))
                .max();
            workload
                .pods(snapshot)
                .into_iter()
                .filter(|found| pod::is_active(found))
                .find_map(|found| {
                    let age = now.since(pod::container_statuses(found).filter_map(delays::running_since).max()?);
                    let with_margin = |time: Duration| time + time / 4 + Duration::from_secs(2);
                    let outlasts = |run: Duration| age >= with_margin(run).min(MAX_WINDOW);
                    let (name, seconds) = (found.name_any(), age.as_secs());
                    if let Some(run) = last_run(found, created).max(earlier).filter(|run| !outlasts(*run)) {
                        return Some(format!(
                            "pod {name} has run for {seconds} s, and a container crashed after {} s before",
                            run.as_secs()
                        ));
                    }
                    // No cap here, or a probe that cannot pass would only need a long enough delay.
                    let time = to_kill.filter(|time| age < with_margin(*time))?.as_secs();
                    Some(format!(
                        "pod {name} has run for {seconds} s, and its new livenessProbe needs {time} s to kill it"
                    ))
                })
        })
    }
}

fn spec_digest(hpa: &HorizontalPodAutoscaler) -> String {
    hash::of_json(&json!(hpa.spec))
}

fn liveness_digest(container: &Container) -> Option<String> {
    let probe = container.liveness_probe.as_ref()?;
    Some(hash::of_json(&json!([
        probe.exec,
        probe.grpc,
        probe.http_get,
        probe.tcp_socket
    ])))
}

/// The longest of its containers' last runs that began and ended during the episode.
fn last_run(found: &Pod, since: Time) -> Option<Duration> {
    let is_lasting = |name: &str| {
        found
            .spec
            .iter()
            .flat_map(pod::long_running)
            .any(|container| container.name == name)
    };
    let ends = pod::container_statuses(found)
        .filter(|status| is_lasting(&status.name))
        .filter_map(pod::last_termination);
    let runs = ends.filter_map(|end| {
        Some((
            Time::from(end.started_at.as_ref()?),
            Time::from(end.finished_at.as_ref()?),
        ))
    });
    runs.filter(|(start, _)| pod::is_active(found) && *start >= since)
        .map(|(start, end)| end.since(start))
        .max()
}

/// Latency that is higher than it has been since the last failure.
fn filling_queue(history: &[RoundTrip]) -> Option<String> {
    let clean = history.rsplit(|trip| !trip.succeeded).next()?;
    let mean = |trips: &[RoundTrip]| trips.iter().map(|trip| trip.latency).sum::<Duration>() / SAMPLES as u32;
    let (lowest, latest) = (
        clean.windows(SAMPLES).map(mean).min()?,
        mean(clean.windows(SAMPLES).next_back()?),
    );
    let has_lasted = clean.last()?.sent_at.since(clean.first()?.sent_at) >= MAX_WINDOW;
    let (from, to) = (lowest.as_millis(), latest.as_millis());
    (latest > lowest + RISE && !has_lasted)
        .then(|| format!("latency has risen from {from} to {to} ms under the load, so a queue is filling"))
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::episodes::{
        checks::baseline_of,
        grading::small_app::{SmallApp, at},
    };

    fn running_since_100(app: SmallApp, last_state: Value) -> SmallApp {
        let status = json!({"name": "main", "image": "", "imageID": "", "ready": true, "restartCount": 0,
            "state": {"running": {"startedAt": at(100)}}, "lastState": last_state});
        app.patched("Pod/api-1-a", json!({"status": {"containerStatuses": [status]}}))
    }

    /// The first second at which the pod has run for long enough.
    fn old_enough(start: &SmallApp, now: SmallApp) -> u64 {
        let check: StaysUp = baseline_of(&SmallApp::new(), start);
        let snapshot = now.inventory().snapshot;
        (100..)
            .find(|second| check.too_young(&now.rules, &snapshot, at(0), at(*second)).is_none())
            .unwrap()
            - 100
    }

    #[test]
    fn a_container_must_outlast_its_last_run_unless_its_working_template_is_back() {
        let crashed = json!({"terminated": {"exitCode": 1, "startedAt": at(10), "finishedAt": at(22)}});
        let released = || SmallApp::new().with_container(json!({"image": "shop:2"}));
        let start = running_since_100(released(), crashed.clone());
        assert_eq!(old_enough(&start, start.clone()), 17);
        assert_eq!(old_enough(&start, running_since_100(released(), Value::Null)), 17);
        assert_eq!(old_enough(&start, running_since_100(SmallApp::new(), Value::Null)), 0);
        let by_a_setting = running_since_100(SmallApp::new(), crashed);
        assert_eq!(
            old_enough(&by_a_setting, running_since_100(SmallApp::new(), Value::Null)),
            17
        );
    }

    #[test]
    fn a_new_probe_that_cannot_be_sent_must_have_had_time_to_kill() {
        let probed = |probe: Value| {
            running_since_100(
                SmallApp::new().with_container(json!({"livenessProbe": probe})),
                Value::Null,
            )
        };
        let grpc = |delay: i32| json!({"httpGet": null, "grpc": {"port": 1}, "initialDelaySeconds": delay});
        assert_eq!(old_enough(&SmallApp::new(), probed(grpc(10))), 52);
        assert_eq!(old_enough(&SmallApp::new(), probed(grpc(170))), 252);
        assert_eq!(
            old_enough(&SmallApp::new(), probed(json!({"httpGet": {"path": "/other"}}))),
            0
        );
    }

    #[test]
    fn replicas_that_an_autoscaler_will_take_away_again_do_not_count() {
        let scaled = |target: i32, measured: Option<i32>| {
            let cpu = |field: &str, percent: i32| json!({"type": "Resource", "resource": {"name": "cpu", field: {"type": "Utilization", "averageUtilization": percent}}});
            let mut app = SmallApp::new()
                .patched("Deployment/api", json!({"spec": {"replicas": 4}}))
                .with(json!({"kind": "HorizontalPodAutoscaler", "metadata": {"name": "h"},
                    "spec": {"maxReplicas": 6, "metrics": [cpu("target", target)], "scaleTargetRef": {"kind": "Deployment", "name": "api"}},
                    "status": {"currentMetrics": measured.map(|percent| [cpu("current", percent)])}}));
            app.rules.under_load = true;
            app
        };
        let check: StaysUp = baseline_of(&SmallApp::new(), &SmallApp::new());
        let of = |app: SmallApp| check.scale_down(&app.rules, &app.inventory().snapshot);
        assert_eq!(of(scaled(50, Some(40))), None);
        assert!(matches!(of(scaled(50, None)), Some(Evaluation::TooEarly(_))));
        let words = "the HorizontalPodAutoscaler of api will take it from 4 replicas down to 1";
        assert_eq!(of(scaled(5000, Some(40))), Some(Evaluation::Failed(words.to_owned())));
    }

    #[test]
    fn rising_latency_is_a_queue_and_high_or_falling_latency_is_not() {
        let is_filling = |millis: fn(u64) -> u64| {
            let trip = |count| RoundTrip {
                sent_at: at(count / 4),
                latency: Duration::from_millis(millis(count)),
                succeeded: true,
            };
            filling_queue(&Vec::from_iter((0..48).map(trip))).is_some()
        };
        assert_eq!(
            [
                is_filling(|count| 10 * count),
                is_filling(|_| 900),
                is_filling(|count| 900 - 10 * count)
            ],
            [true, false, false]
        );
    }
}
