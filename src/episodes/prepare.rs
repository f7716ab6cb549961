//! From Pending to Running: deploy the app, see it work, break it, and see the symptom.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use k8s_openapi::api::core::v1::Node;
use kube::{Resource, ResourceExt};
use tokio::time::Instant;

use super::{Episodes, Play, sandbox};
use crate::{
    clock::Time,
    cluster::{self, Cluster, Doing},
    crd::{
        episode::{Episode, READY},
        fault::{Fault, FaultPhase, FaultSpec, TargetKind},
        scenario::{Need, Scenario},
    },
    grading::{self, Reading},
    health::pod,
    model::{episode::Phase, kinds, observation::Observation},
    observation::{self, FAILURES_TO_CONFIRM},
    safety::{admission::Admission, nodes},
    scenario::{self, Plan},
};

/// Short enough for reset to answer with the cause within its own 50 s.
const TIME_LIMIT: Duration = Duration::from_secs(45);
const CHECK_EVERY: Duration = Duration::from_millis(100);

pub fn new_id() -> String {
    // Without vowels, so that no word can turn up in it.
    let alphabet = b"bcdfghjklmnpqrstvwxz0123456789";
    format!("ep-{}", (0..12).map(|_| char::from(alphabet[fastrand::usize(..alphabet.len())])).collect::<String>())
}

fn breakable_workers(cluster: &Cluster) -> Vec<String> {
    let all = cluster.caches.nodes.list("");
    nodes::breakable(&all.iter().map(|seen| &seen.object).collect::<Vec<&Node>>(), &cluster.settings.node)
}

/// Why this installation cannot play the scenario, if it cannot.
pub fn unsupported(cluster: &Cluster, scenario: &Scenario) -> Option<String> {
    let may_change = |node: &Node| nodes::may_change(node, &cluster.settings.node).is_ok();
    if scenario.spec.needs.contains(&Need::MetricsApi) && !cluster.usage.has_metrics_api() {
        Some("it needs metrics.k8s.io, from metrics-server or the chart value metricsApi.enabled".to_owned())
    } else if !scenario.spec.is_exclusive() {
        None
    } else if cluster.settings.helper_namespace.is_none() {
        Some("it breaks a node, which needs the chart value helper.enabled".to_owned())
    } else if !cluster.caches.nodes.list("").iter().any(|node| may_change(node)) {
        Some("it needs a worker labelled breakfix.dev/expendable=true that does not run breakfix".to_owned())
    } else {
        None
    }
}

/// Starts the episode, or ends it as a harness error. Returns false if it has to wait for a place.
pub async fn run(episodes: &Episodes, episode: &Episode) -> Result<bool> {
    let cluster = &episodes.cluster;
    cluster.caches.check_fresh()?;
    let door = episodes.door.lock().await;
    if episodes.admit(episodes.is_exclusive(episode), false).await? != Admission::Now {
        return Ok(false);
    }
    // An Episode made with kubectl may be named after its scenario. Its namespace must not be.
    let namespace = Some(episode.name_any()).filter(|name| is_id(name)).unwrap_or_else(new_id);
    let plan = match plan(cluster, episode, &namespace) {
        Ok(plan) => plan,
        Err(error) => return episodes.fail(episode, &format!("{error:#}")).await.map(|_| true),
    };
    let mut changeable = cluster.caches.nodes.list("");
    changeable.retain(|node| plan.rules.exclusive && nodes::may_change(node, &cluster.settings.node).is_ok());
    let episode = episodes
        .update(episode, |status| {
            status.phase = Phase::Preparing;
            status.namespace = Some(namespace.clone());
            status.rules = Some(plan.rules.clone());
            status.nodes = changeable.iter().map(|node| nodes::record(node)).collect();
        })
        .await?;
    drop(door);

    let deadline = Instant::now() + TIME_LIMIT;
    let staged = tokio::time::timeout_at(deadline + Duration::from_secs(1), stage(episodes, &episode, plan, deadline));
    match staged.await.unwrap_or_else(|_| Err(anyhow!("the cluster did not answer in time"))) {
        Ok((canary, potential)) => {
            let (now, limit) = (Time::now(), Play::of(&episode)?.rules.time_limit.0);
            episodes
                .update(&episode, |status| {
                    status.phase = Phase::Running;
                    status.canary = Some(canary.clone());
                    (status.started_at, status.deadline) = (Some(now), Some(now + limit));
                    (status.first_potential, status.potential) = (potential, potential);
                    status.conditions.set(READY, true, "SymptomSeen", "the episode can be played", now);
                })
                .await?
        }
        Err(error) => episodes.fail(&episode, &format!("{error:#}")).await?,
    };
    Ok(true)
}

fn is_id(name: &str) -> bool {
    let is_drawn = |c: char| c.is_ascii_alphanumeric() && !"aeiouy".contains(c);
    name.strip_prefix("ep-").is_some_and(|rest| rest.len() == 12 && rest.chars().all(is_drawn))
}

fn plan(cluster: &Cluster, episode: &Episode, namespace: &str) -> Result<Plan> {
    let name = &episode.spec.scenario;
    let scenario = cluster.caches.scenarios.get("", name).ok_or_else(|| anyhow!("there is no Scenario {name:?}"))?;
    if let Some(why) = unsupported(cluster, &scenario) {
        bail!("{why}");
    }
    let workers = breakable_workers(cluster);
    if scenario.spec.is_exclusive() && workers.is_empty() {
        bail!("breaking a node needs two Ready and schedulable workers, one of them expendable");
    }
    let site = scenario::Site { namespace, image: &cluster.settings.image, workers: &workers };
    scenario::plan(&scenario.spec, &episode.spec, &site)
        .map_err(|invalid| anyhow!("the Scenario is invalid: {invalid}"))
}

/// Returns the canary's nonce and the first potential.
async fn stage(episodes: &Episodes, episode: &Episode, plan: Plan, deadline: Instant) -> Result<(String, f64)> {
    let (cluster, play) = (&episodes.cluster, Play::of(episode)?);
    sandbox::open(cluster, play, deadline).await?;
    for manifest in plan.objects {
        let api = cluster::dynamic(&cluster.client, manifest.kind, play.namespace);
        let created = api.create(&sandbox::deployer(), &serde_json::from_value(manifest.object)?).await;
        created.doing(&format!("creating {}/{}", manifest.kind, manifest.name))?;
    }

    // Without this, an app that never worked could pass for one that the fault broke.
    let canary = cluster::poll(deadline, CHECK_EVERY, || async {
        let waiting =
            read(episodes, play, false)?.checks.into_iter().find(|check| !check.passed && check.name != "round_trip");
        if let Some(check) = waiting {
            bail!("{}: {}", check.name, check.detail);
        }
        episodes.prober(play).store_record().await.map_err(anyhow::Error::msg)
    })
    .await
    .map_err(|error| error.context("the app did not come up"))?;

    for (name, spec) in play.fault_names().zip(plan.faults) {
        inject(cluster, play, &name, spec, deadline).await?;
    }
    cluster::poll(deadline, CHECK_EVERY, || async {
        match episodes.lapse(play) {
            Some(why) => Ok(Err(anyhow!("the fault failed: {why}"))),
            None => symptomatic(episodes, play).map(Ok),
        }
    })
    .await??;
    episodes.prober(play).keep_last(FAILURES_TO_CONFIRM);
    Ok((canary, read(episodes, play, true)?.potential))
}

/// `probing` is false until the app is up: a request to a Service that is not yet routed hangs for its whole limit.
fn read(episodes: &Episodes, play: Play<'_>, probing: bool) -> Result<Reading> {
    let round_trips = if probing { episodes.prober(play).recent().round_trips } else { Vec::new() };
    Ok(grading::read(
        &play.rules.workloads,
        &episodes.cluster.caches.snapshot(play.namespace)?,
        &round_trips,
        Time::now(),
    ))
}

async fn inject(cluster: &Cluster, play: Play<'_>, name: &str, spec: FaultSpec, deadline: Instant) -> Result<()> {
    // A StatefulSet's pod cannot leave a lost node, so no repair could work.
    let is_pinned_there = |found: &_| {
        pod::node_name(found) == Some(&spec.target.name)
            && pod::workload(found).is_some_and(|(kind, _)| kind == kinds::STATEFUL_SET)
    };
    if spec.target.kind == TargetKind::Node
        && cluster.caches.pods.list(play.namespace).iter().any(|seen| is_pinned_there(&seen.object))
    {
        bail!("the scheduler put a StatefulSet's pod on {}, the node that was to fail", spec.target.name);
    }
    let mut fault = Fault::new(name, spec);
    fault.metadata.owner_references = Some(Vec::from_iter(play.episode.controller_owner_ref(&())));
    cluster.home::<Fault>().create(&sandbox::deployer(), &fault).await.doing("creating the Fault")?;
    // Faults go in one at a time, since a later one may build on an earlier.
    cluster::until(deadline, || {
        let status = cluster.caches.faults.get(&cluster.settings.namespace, name).and_then(|seen| seen.status.clone());
        let begun = status.is_some_and(|status| !matches!(status.phase, FaultPhase::Pending | FaultPhase::Injecting));
        begun.then_some(()).ok_or_else(|| anyhow!("the fault was not injected in time"))
    })
    .await
}

/// The observation, if it shows the symptom. A crashing pod is up for a moment now and then.
pub fn symptomatic(episodes: &Episodes, play: Play<'_>) -> Result<Observation> {
    let observation = episodes.observe(play)?;
    match observation::missing_symptom(&play.rules.symptom, &observation, &episodes.prober(play).recent()) {
        Some(missing) => bail!("the symptom was not seen: {missing}"),
        None => Ok(observation),
    }
}
