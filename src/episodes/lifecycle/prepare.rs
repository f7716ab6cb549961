//! From Preparing to Running: deploy the app, see it work, break it, and see the symptom.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use futures::future::try_join_all;
use kube::ResourceExt;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout_at};

use super::{
    admit::{self, Site},
    inject, judge, startup,
};
use crate::{
    cluster,
    episodes::{
        self, AWAIT_RETRY, EpisodeRef, Episodes,
        checks::{App, Baselines},
        crd::{AWAITED, BY_CONNECTION, Episode, EpisodeStatus, INTERRUPTED, Preparation, READY, Reuse, Stage},
        inventory,
        rules::preparation::{self, Next, Progress},
        sandbox::nodes,
        types::{EpisodeResult, Phase},
    },
    objects::{labels, snapshot::FAILURES_TO_CONFIRM},
    observation::types::Observation,
    scenarios::{
        self,
        rules::{Plan, resolved::PREPARED_LIFETIME},
    },
    util::clock::Time,
};

const CHECK_EVERY: Duration = Duration::from_millis(100);
/// How long one reconcile waits, before it lets others have the episode's lock.
const WAIT_PER_RECONCILE: Duration = Duration::from_secs(2);

/// One try at the stored stage.
#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    pub episodes: &'a Episodes,
    pub episode_ref: EpisodeRef<'a>,
    pub preparation: &'a Preparation,
    pub plan: &'a Plan,
    pub deadline: Instant,
    /// Whether an earlier try may have done some of the work.
    pub is_repeat: bool,
}

/// What a stage has found, which is stored with the next stage.
#[derive(Default)]
struct Found {
    objects: Option<Vec<Value>>,
    baselines: Option<Baselines>,
    reuse: Option<Reuse>,
    start: Option<Box<Change>>,
}

type Change = dyn Fn(&mut EpisodeStatus) + Send + Sync;

/// Goes on until the preparation has ended or has to wait. The caller holds the episode's lock.
///
/// `is_repeat` is false only if the caller has just stored the stage.
pub async fn run(episodes: &Episodes, mut episode: Episode, mut is_repeat: bool) -> Result<()> {
    let known = episodes.plans.lock().get(&episode.name_any()).cloned();
    let Some(plan) = known else {
        return resume(episodes, &episode).await;
    };
    let pause_at = Instant::now() + WAIT_PER_RECONCILE;
    while let Some(stored) = episode.status.as_ref().and_then(|status| status.preparation.clone()) {
        let attempt = Attempt {
            episodes,
            episode_ref: EpisodeRef::of(&episode)?,
            preparation: &stored,
            plan: &plan,
            deadline: Instant::now() + stored.deadline.since(episodes.now()),
            is_repeat,
        };
        let mut found = Found::default();
        let progress = match timeout_at(
            attempt.deadline + Duration::from_secs(1),
            try_stage(attempt, &mut found),
        )
        .await
        {
            Ok(Ok(progress)) => progress,
            Ok(Err(error)) => Progress::Failed(format!("{error:#}")),
            Err(_) => Progress::Failed("the cluster did not answer in time".to_owned()),
        };
        is_repeat = progress != Progress::Done;
        match preparation::next(&stored, plan.steps.len(), progress, episodes.now()) {
            Next::Store(later) => episode = store(attempt, &later, &found).await?,
            Next::TryAgain if Instant::now() >= pause_at => break,
            Next::TryAgain => sleep(CHECK_EVERY).await,
            Next::GiveUp(why) => return give_up(attempt, why).await,
            Next::Finish => return finish(attempt, &found).await,
        }
    }
    Ok(())
}

/// Takes over from another server. The plan is too large to store, so it is made again.
async fn resume(episodes: &Episodes, episode: &Episode) -> Result<()> {
    episodes.cluster.caches.check_fresh()?;
    let Some((plan, resumed)) = resumable(episodes, episode) else {
        return episodes.fail(episode, INTERRUPTED).await.map(drop);
    };
    let episode_ref = EpisodeRef::of(episode)?;
    if episodes.sandbox(episode_ref).is_shared() {
        // The cap is checked against this, and a stale cache would fail the preparation.
        episodes.cluster.caches.snapshot(episode_ref.namespace)?;
    }
    tracing::info!(episode = episode.name_any(), stage = ?resumed.stage, "preparation resumed");
    episodes
        .update(episode, |status| status.preparation = Some(resumed.clone()))
        .await?;
    episodes.plans.lock().insert(episode.name_any(), Arc::new(plan));
    Ok(())
}

fn resumable(episodes: &Episodes, episode: &Episode) -> Option<(Plan, Preparation)> {
    let EpisodeRef { status, namespace, .. } = EpisodeRef::of(episode).ok()?;
    let stored = status.preparation.as_ref()?;
    let scenario = admit::scenario(&episodes.cluster, episode).ok()?;
    let has_lost_its_client = labels::annotation(&episode.metadata, AWAITED) == Some(BY_CONNECTION);
    if has_lost_its_client || status.scenario_version != Some(episodes::version(&scenario)) {
        return None;
    }
    let site = Site {
        namespace: namespace.to_owned(),
        reuse: status.reuse.clone(),
    };
    let plan = admit::plan(&episodes.cluster, &scenario, episode, &site, &stored.workers).ok()?;
    let limits = preparation::TimeLimits::of(&episode.spec, plan.rules.start_time());
    Some((plan, preparation::resume(stored, limits, episodes.now())?))
}

async fn try_stage(attempt: Attempt<'_>, found: &mut Found) -> Result<Progress> {
    let Attempt {
        episodes, episode_ref, ..
    } = attempt;
    if let Some(why) = episodes.withdrawn(episode_ref) {
        return Ok(Progress::Failed(why));
    }
    match attempt.preparation.stage {
        Stage::Deploying => found.objects = Some(deploy(attempt).await?),
        Stage::AwaitingApp => {
            let nonce = match startup::check(attempt).await {
                Ok(nonce) => nonce,
                Err(error) if startup::is_hopeless(attempt) => return Err(error),
                Err(error) => return Ok(Progress::NotYet(format!("{error:#}"))),
            };
            found.reuse = episodes
                .sandbox(episode_ref)
                .once_the_app_works(attempt.plan, attempt.deadline)
                .await?;
            found.baselines = Some(Baselines::take(&App {
                rules: episode_ref.rules,
                inventory: &inventory::read(episodes, episode_ref, attempt.deadline).await?,
                nonce,
                created: episode_ref.created(),
            }));
        }
        Stage::Injecting => return inject::run(attempt).await,
        Stage::AwaitingSymptom => {
            if let Some(why) = episodes.fault_ended_early(episode_ref) {
                return Ok(Progress::Failed(format!("the fault failed: {why}")));
            }
            if let Err(missing) = inject::confirm(episodes, episode_ref, &episode_ref.rules.symptom).await {
                return Ok(Progress::NotYet(format!("{missing:#}")));
            }
            if episode_ref.rules.symptom.requests_fail {
                episodes.prober(episode_ref).keep_last(FAILURES_TO_CONFIRM);
            }
            let start = judge::note_start(episodes, episode_ref, attempt.deadline).await?;
            found.start = Some(Box::new(start));
            episodes.sandbox(episode_ref).after_the_faults(attempt.plan).await?;
        }
    }
    Ok(Progress::Done)
}

/// Returns the objects that the sandbox wants stored.
async fn deploy(attempt: Attempt<'_>) -> Result<Vec<Value>> {
    let Attempt {
        episodes,
        episode_ref,
        plan,
        ..
    } = attempt;
    admit::check_author(&episodes.cluster, episode_ref.episode).await?;
    let sandbox = episodes.sandbox(episode_ref);
    sandbox.open(plan).await?;
    let deployer = sandbox.deployer().await?;
    cluster::poll(attempt.deadline, Duration::from_millis(25), || {
        sandbox.check_usable(&deployer)
    })
    .await?;
    let missing = sandbox.before_deploying(&deployer, plan, attempt.deadline).await?;
    // Side by side within each rank, since most of a request's time is waiting.
    for alike in missing.chunk_by(|a, b| scenarios::rules::rank(a) == scenarios::rules::rank(b)) {
        try_join_all(
            alike
                .iter()
                .map(|manifest| inject::create(attempt, &deployer, manifest)),
        )
        .await?;
    }
    let objects = sandbox.after_deploying(&deployer).await?;
    nodes::mark(&episodes.cluster, episode_ref).await?;
    Ok(objects)
}

async fn store(attempt: Attempt<'_>, later: &Preparation, found: &Found) -> Result<Episode> {
    let Attempt {
        episodes, episode_ref, ..
    } = attempt;
    if later.stage == Stage::AwaitingSymptom {
        // What failed while the faults went in does not confirm them.
        episodes.prober(episode_ref).keep_last(0);
    }
    let change = |status: &mut EpisodeStatus| {
        status.preparation = Some(later.clone());
        if let Some(objects) = &found.objects {
            status.objects.clone_from(objects);
        }
        if let Some(baselines) = &found.baselines {
            status.baselines.clone_from(baselines);
            status.reuse.clone_from(&found.reuse);
        }
    };
    episodes.update(episode_ref.episode, change).await
}

async fn finish(attempt: Attempt<'_>, found: &Found) -> Result<()> {
    let (episode, now) = (attempt.episode_ref.episode, attempt.episodes.now());
    let is_for_a_reset = labels::annotation(&episode.metadata, AWAITED).is_some();
    let change = |status: &mut EpisodeStatus| {
        status.preparation = None;
        status.awaits_reset_until = is_for_a_reset.then(|| now + AWAIT_RETRY);
        found.start.iter().for_each(|note| note(status));
        status
            .conditions
            .set(READY, true, "SymptomSeen", "the episode can be played", now);
        if episode.spec.prepared_for.is_some() {
            (status.phase, status.deadline) = (Phase::Prepared, Some(now + PREPARED_LIFETIME));
        } else {
            start_clock(status, now);
        }
    };
    attempt.episodes.update(episode, change).await.map(drop)
}

/// Keeps the episode's own namespace if its reset asked for that. Kept namespaces hold no place, so they have a limit.
async fn give_up(attempt: Attempt<'_>, why: String) -> Result<()> {
    let Attempt {
        episodes, episode_ref, ..
    } = attempt;
    let (cluster, episode) = (&episodes.cluster, episode_ref.episode);
    let reason = match attempt.preparation.stage {
        Stage::AwaitingApp => startup::explain(attempt, why).await,
        _ => why,
    };
    let exists = cluster.caches.namespaces.get("", episode_ref.namespace).is_some();
    if !episode.spec.keep_namespace || episodes.sandbox(episode_ref).is_shared() || !exists {
        return episodes.fail(episode, &reason).await.map(drop);
    }
    let _admission_lock = episodes.admission_lock.lock().await;
    let all = cluster.caches.of::<Episode>().list(&cluster.settings.namespace);
    let kept = all.iter().filter(|other| other.keeps_namespace()).count();
    if kept >= cluster.settings.max_episodes {
        let reason = format!("(the namespace is not kept, since {kept} others are) {reason}");
        return episodes.fail(episode, &reason).await.map(drop);
    }
    let result = EpisodeResult::harness_error(&format!("(namespace {} is kept) {reason}", episode_ref.namespace), 0);
    let keep = |status: &mut EpisodeStatus| {
        status.namespace_kept = true;
        episodes::finish(status, result.clone(), episodes.now());
    };
    episodes.update(episode, keep).await.map(drop)
}

pub fn start_clock(status: &mut EpisodeStatus, now: Time) {
    status.phase = Phase::Running;
    status.started_at = Some(now);
    status.deadline = status.rules.as_ref().map(|rules| now + rules.time_limit.0);
}

/// The observation, if it shows the symptom. A crashing pod is up for a moment now and then.
pub fn symptomatic(episodes: &Episodes, episode_ref: EpisodeRef<'_>) -> Result<Observation> {
    inject::showing(episodes, episode_ref, &episode_ref.rules.symptom)
}
