//! From Pending to Running: deploy the app, see it work, break it, and see the symptom.

use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{inject, judge, startup};
use crate::{
    actions::types::Manifest,
    cluster::{Cluster, KubeContext, authors},
    episodes::{
        EpisodeRef, Episodes,
        crd::{Episode, EpisodeStatus, READY},
        grading::conduct,
        holds,
        rules::{admission::Admission, episode_nodes},
        sandbox::{self, existing_namespace, quota},
        types::{EpisodeResult, Phase},
    },
    faults::crd::FaultType,
    objects::{health::Workload, kinds, nodes, snapshot::FAILURES_TO_CONFIRM},
    observation::types::Observation,
    scenarios::{
        self,
        crd::{Need, Scenario},
        rules::{Plan, resolved::PREPARED_LIFETIME},
    },
    util::{clock::Time, input},
};

/// Short enough for reset to answer with the cause within its own 50 s.
const TIME_LIMIT: Duration = Duration::from_secs(45);
/// Where no single request has to see it through: it is prepared ahead, or its reset can be sent again.
const PATIENT_TIME_LIMIT: Duration = Duration::from_secs(100);
pub(super) const CHECK_EVERY: Duration = Duration::from_millis(100);

pub fn new_id() -> String {
    // Without vowels, so that no word can turn up in it.
    let alphabet = b"bcdfghjklmnpqrstvwxz0123456789";
    format!(
        "ep-{}",
        (0..12)
            .map(|_| char::from(alphabet[fastrand::usize(..alphabet.len())]))
            .collect::<String>()
    )
}

fn breakable_workers(cluster: &Cluster) -> Vec<String> {
    let all = cluster.caches.nodes.list("");
    nodes::breakable(
        &all.iter().map(|seen| &seen.object).collect::<Vec<&Node>>(),
        &cluster.settings.node,
    )
}

/// Why this installation cannot play the scenario, if it cannot.
pub fn unsupported(cluster: &Cluster, Scenario { spec, .. }: &Scenario) -> Option<String> {
    let may_change = |node: &Node| nodes::may_change(node, &cluster.settings.node).is_ok();
    let needs_helper =
        |fault: &Value| input::decode(&fault["type"]).is_ok_and(|name: FaultType| name.kind().needs_helper);
    if spec.needs.contains(&Need::MetricsApi) && !cluster.usage.has_metrics_api() {
        Some("it needs metrics.k8s.io, from metrics-server or the chart value metricsApi.enabled".to_owned())
    } else if spec.faults.iter().any(needs_helper) && cluster.settings.helper_namespace.is_none() {
        Some("its fault needs the chart value helper.enabled".to_owned())
    } else if spec.is_exclusive() && !cluster.caches.nodes.list("").iter().any(|node| may_change(node)) {
        Some("it needs a worker labelled breakfix.dev/expendable=true that does not run breakfix".to_owned())
    } else {
        existing_namespace::refusal(cluster, spec.existing_namespace()?)
    }
}

/// Starts the episode, or ends it as a harness error. Returns false if it has to wait for a place.
pub async fn run(episodes: &Episodes, episode: &Episode) -> Result<bool> {
    let cluster = &episodes.cluster;
    let admission_lock = episodes.admission_lock.lock().await;
    if episodes.admit(episode, false)? != Admission::Now {
        return Ok(false);
    }
    // An Episode made with kubectl may be named after its scenario. Its namespace must not be.
    let account = Some(episode.name_any())
        .filter(|name| is_id(name))
        .unwrap_or_else(new_id);
    let namespace = holds::existing_namespace(cluster, episode).unwrap_or(account.clone());
    let scenario_version = cluster
        .caches
        .of::<Scenario>()
        .get("", &episode.spec.scenario)
        .map(|found| crate::episodes::version(&found));
    let plan = match plan(cluster, episode, &namespace) {
        Ok(plan) => plan,
        Err(error) => return episodes.fail(episode, &format!("{error:#}")).await.map(|_| true),
    };
    let mut changeable = cluster.caches.nodes.list("");
    changeable.retain(|node| {
        plan.nodes.contains(&node.name_any()) && nodes::may_change(node, &cluster.settings.node).is_ok()
    });
    let mut episode = episodes
        .update(episode, |status| {
            status.phase = Phase::Preparing;
            status.namespace = Some(namespace.clone());
            status.account = Some(account.clone());
            status.rules = Some(plan.rules.clone());
            status.scenario_version.clone_from(&scenario_version);
            status.nodes = changeable.iter().map(|node| episode_nodes::record(node)).collect();
        })
        .await?;
    drop(admission_lock);

    let is_patient = episode.spec.prepared_for.is_some() || episode.spec.request.is_some();
    let deadline = Instant::now() + if is_patient { PATIENT_TIME_LIMIT } else { TIME_LIMIT };
    let staged = tokio::time::timeout_at(
        deadline + Duration::from_secs(1),
        stage(episodes, &mut episode, plan, deadline),
    );
    match staged
        .await
        .unwrap_or_else(|_| Err(anyhow!("the cluster did not answer in time")))
    {
        Ok(Start {
            canary,
            potential,
            probes,
            claims,
            fingerprint,
        }) => {
            let now = Time::now();
            episodes
                .update(&episode, |status| {
                    (status.canary, status.fingerprint) = (canary.clone(), fingerprint.clone());
                    (status.probes, status.claims) = (probes.clone(), claims.clone());
                    (status.first_potential, status.potential) = (potential, potential);
                    status
                        .conditions
                        .set(READY, true, "SymptomSeen", "the episode can be played", now);
                    if episode.spec.prepared_for.is_some() {
                        (status.phase, status.deadline) = (Phase::Prepared, Some(now + PREPARED_LIFETIME));
                    } else {
                        start_clock(status, now);
                    }
                })
                .await?
        }
        Err(error) => give_up(episodes, &episode, &format!("{error:#}")).await?,
    };
    Ok(true)
}

/// Keeps the episode's own namespace if its reset asked for that. Kept namespaces hold no place, so they have a limit.
async fn give_up(episodes: &Episodes, episode: &Episode, reason: &str) -> Result<Episode> {
    let (cluster, episode_ref) = (&episodes.cluster, EpisodeRef::of(episode)?);
    if !episode.spec.keep_namespace
        || episode_ref.rules.in_existing_namespace
        || cluster.caches.namespaces.get("", episode_ref.namespace).is_none()
    {
        return episodes.fail(episode, reason).await;
    }
    let _admission_lock = episodes.admission_lock.lock().await;
    let all = cluster.caches.of::<Episode>().list(&cluster.settings.namespace);
    let kept = all.iter().filter(|other| other.keeps_namespace()).count();
    if kept >= cluster.settings.max_episodes {
        return episodes
            .fail(
                episode,
                &format!("(the namespace is not kept, since {kept} others are) {reason}"),
            )
            .await;
    }
    let result = EpisodeResult::harness_error(&format!("(namespace {} is kept) {reason}", episode_ref.namespace), 0);
    let keep = |status: &mut EpisodeStatus| {
        status.namespace_kept = true;
        crate::episodes::finish(status, result.clone());
    };
    episodes.update(episode, keep).await
}

pub fn start_clock(status: &mut EpisodeStatus, now: Time) {
    status.phase = Phase::Running;
    status.started_at = Some(now);
    status.deadline = status.rules.as_ref().map(|rules| now + rules.time_limit.0);
}

fn is_id(name: &str) -> bool {
    let is_drawn = |c: char| c.is_ascii_alphanumeric() && !"aeiouy".contains(c);
    name.strip_prefix("ep-")
        .is_some_and(|rest| rest.len() == 12 && rest.chars().all(is_drawn))
}

fn plan(cluster: &Cluster, episode: &Episode, namespace: &str) -> Result<Plan> {
    let name = &episode.spec.scenario;
    let scenario = cluster
        .caches
        .of::<Scenario>()
        .get("", name)
        .ok_or_else(|| anyhow!("there is no Scenario {name:?}"))?;
    if let Some(why) = unsupported(cluster, &scenario) {
        bail!("{why}");
    }
    ensure!(
        episode.spec.prepared_for.is_none() || scenario.spec.can_wait(),
        "this scenario cannot be prepared ahead"
    );
    let workers = breakable_workers(cluster);
    if scenario.spec.is_exclusive() && workers.is_empty() {
        bail!("breaking a node needs two Ready and schedulable workers, one of them expendable");
    }
    let ctx = scenarios::rules::PlanContext {
        namespace,
        image: &cluster.settings.image,
        workers: &workers,
    };
    let options = scenarios::rules::PlanOptions {
        scenario: name.clone(),
        seed: episode.spec.seed,
        max_steps: episode.spec.max_steps,
        time_limit: episode.spec.time_limit,
        draw_names: episode.spec.draw_names,
        is_prepared: episode.spec.prepared_for.is_some(),
    };
    let plan = scenarios::rules::plan(&scenario.spec, &options, &ctx);
    let mut plan = plan.map_err(|invalid| anyhow!("the Scenario is invalid: {invalid}"))?;
    let mut existing = Vec::new();
    if let Some(scope) = &mut plan.rules.scope {
        let snapshot = cluster.caches.snapshot(namespace)?;
        plan.rules.workloads = existing_namespace::sizes(&snapshot, &plan.rules.workloads)?;
        scope.add_workloads(plan.rules.workloads.keys(), &snapshot);
        let services = snapshot.services.iter().map(|seen| &seen.object);
        existing.extend(services.map(|found| Manifest {
            kind: kinds::SERVICE,
            name: found.name_any(),
            object: json!(found),
        }));
    }
    scenarios::rules::names::check_services(&plan, &existing)
        .map_err(|wrong| anyhow!("the app cannot come up: {}", wrong.message))?;
    Ok(plan)
}

/// The server vouches for its own library.
async fn check_author(cluster: &Cluster, name: &str) -> Result<()> {
    let scenario = cluster
        .caches
        .of::<Scenario>()
        .get("", name)
        .ok_or_else(|| anyhow!("there is no Scenario {name:?}"))?;
    match authors::check(cluster, &scenario.object)
        .await
        .doing("reading the installation")?
    {
        Err(why)
            if !scenarios::rules::library::scenarios()?
                .iter()
                .any(|built_in| built_in.spec == scenario.spec) =>
        {
            bail!("the Scenario is not played: {why}")
        }
        _ => Ok(()),
    }
}

/// What the episode is later graded against.
struct Start {
    canary: Option<String>,
    potential: f64,
    probes: Vec<String>,
    claims: Vec<String>,
    fingerprint: Option<String>,
}

async fn stage(episodes: &Episodes, episode: &mut Episode, plan: Plan, deadline: Instant) -> Result<Start> {
    let cluster = &episodes.cluster;
    check_author(cluster, &episode.spec.scenario).await?;
    let deployer = sandbox::open(cluster, EpisodeRef::of(episode)?, deadline).await?;
    let objects = existing_namespace::record(&deployer, EpisodeRef::of(episode)?).await?;
    if !objects.is_empty() {
        *episode = episodes
            .update(episode, |status| status.objects = objects.clone())
            .await?;
    }
    let episode_ref = EpisodeRef::of(episode)?;
    // Side by side within each rank, since most of a request's time is waiting.
    for alike in plan
        .objects
        .chunk_by(|a, b| scenarios::rules::rank(a) == scenarios::rules::rank(b))
    {
        try_join_all(
            alike
                .iter()
                .map(|manifest| inject::create(&deployer, episode_ref, manifest)),
        )
        .await?;
    }
    quota::complete(cluster, episode_ref).await?;
    crate::episodes::sandbox::nodes::mark(cluster, episode_ref).await?;
    let canary = startup::await_app(episodes, episode_ref, &deployer, plan.unstarted.as_deref(), deadline).await?;
    let well = cluster.caches.snapshot(episode_ref.namespace)?;
    let probes =
        conduct::probes(Workload::all(&well).filter(|found| episode_ref.rules.workloads.contains_key(found.name())));
    let claims = judge::claims(&deployer, episode_ref).await?;

    let breaker = existing_namespace::recording(cluster, episode_ref, deployer, existing_namespace::Writer::Scenario);
    inject::run(episodes, episode_ref, &breaker, plan.steps, deadline).await?;
    // What failed while the faults went in does not confirm them.
    episodes.prober(episode_ref).keep_last(0);
    inject::await_symptom(episodes, episode_ref, &episode_ref.rules.symptom, deadline).await?;
    if episode_ref.rules.symptom.requests_fail {
        episodes.prober(episode_ref).keep_last(FAILURES_TO_CONFIRM);
    }
    Ok(Start {
        canary,
        potential: judge::grade_now(episodes, episode_ref)?.potential,
        probes: Vec::from_iter(probes),
        claims,
        fingerprint: episode_ref.rules.control.then(|| conduct::fingerprint(&well)),
    })
}

/// The observation, if it shows the symptom. A crashing pod is up for a moment now and then.
pub fn symptomatic(episodes: &Episodes, episode_ref: EpisodeRef<'_>) -> Result<Observation> {
    inject::showing(episodes, episode_ref, &episode_ref.rules.symptom)
}
