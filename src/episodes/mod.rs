//! An episode's life, shared by its controller and the API.
//!
//! ```text
//! Pending ──admitted──▶ Preparing ──symptom seen──▶ Running ──graded──▶ Finished ──▶ cleaned up ──▶ pruned
//!                           └──▶ Prepared ──claimed────┘
//! ```
//!
//! `rules::phases` and `rules::preparation` decide each move. Only locks, probers and plans are kept in memory, and a
//! restarted server makes them anew.

mod admission;
pub mod checks;
pub mod controller;
pub mod crd;
pub mod grading;
pub mod holds;
mod inventory;
pub mod lifecycle;
pub mod other_objects;
mod outside_writes;
pub mod rules;
pub mod sandbox;
pub mod types;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::sync::OwnedMutexGuard;

use self::{
    crd::{Episode, EpisodeStatus, READY},
    sandbox::{Sandbox, nodes},
    types::{EpisodeResult, Phase},
};
use crate::{
    checks::traffic::Prober,
    cluster::{
        self, AnyStore, Cluster, KubeContext,
        caches::{SHORT_GAP, Stale},
    },
    faults::crd::{ABORTED, Fault, FaultPhase, TargetKind},
    objects::earlier,
    observation::{self, types::Observation},
    scenarios::{
        crd::Scenario,
        rules::{Plan, resolved::Rules},
    },
    util::clock::Time,
};

/// How long an episode that is ready waits for its reset to be answered.
pub const AWAIT_RETRY: Duration = Duration::from_secs(60);

type EpisodeLock = Arc<tokio::sync::Mutex<()>>;

pub struct Episodes {
    pub cluster: Arc<Cluster>,
    /// Held while deciding who gets a place, and taking it.
    pub admission_lock: tokio::sync::Mutex<()>,
    locks: Mutex<HashMap<String, EpisodeLock>>,
    /// The episodes whose last write has not been seen in the cache.
    ahead_of_cache: Mutex<HashSet<String>>,
    probers: Mutex<HashMap<String, Arc<Prober>>>,
    /// Of the episodes that this server is preparing.
    plans: Mutex<HashMap<String, Arc<Plan>>>,
}

/// The parts of an Episode that exist once it is being prepared.
#[derive(Clone, Copy)]
pub struct EpisodeRef<'a> {
    pub episode: &'a Episode,
    pub status: &'a EpisodeStatus,
    pub namespace: &'a str,
    /// The episode's ServiceAccount, in breakfix's namespace. Its name tells nothing.
    pub account: &'a str,
    pub rules: &'a Rules,
}

impl<'a> EpisodeRef<'a> {
    pub fn of(episode: &'a Episode) -> Result<Self> {
        let parts = episode.status.as_ref().and_then(|status| {
            Some((
                status,
                status.namespace.as_ref()?,
                status.account.as_ref()?,
                status.rules.as_ref()?,
            ))
        });
        let (status, namespace, account, rules) = parts.context("the episode has not been prepared")?;
        Ok(Self {
            episode,
            status,
            namespace,
            account,
            rules,
        })
    }

    pub fn fault_names(self) -> impl Iterator<Item = String> {
        (0..self.rules.faults).map(move |index| format!("{}-{index}", self.account))
    }

    pub fn is_out_of_time(self, now: Time) -> bool {
        self.status.deadline.is_some_and(|deadline| now >= deadline)
    }

    /// Kubernetes keeps whole seconds, so this is the creation time as events know it.
    pub fn created(self) -> Time {
        self.episode
            .metadata
            .creation_timestamp
            .as_ref()
            .map(Time::from)
            .unwrap_or_default()
    }

    /// In a reused app: when it was ready for this episode.
    pub fn hidden_before(self) -> Option<Time> {
        self.status.reuse.as_ref()?.ready_at
    }

    /// Earlier events are not this episode's.
    pub fn shown_from(self) -> Time {
        self.hidden_before().unwrap_or(self.created())
    }

    /// What the agent may see of it.
    pub fn without_the_past<T: Serialize + DeserializeOwned>(self, seen: T) -> Result<T> {
        let Some(start) = self.hidden_before() else {
            return Ok(seen);
        };
        let mut value = serde_json::to_value(seen)?;
        earlier::hide(&mut value, start);
        Ok(Deserialize::deserialize(&value)?)
    }
}

impl Episodes {
    pub fn new(cluster: Arc<Cluster>) -> Self {
        Self {
            cluster,
            admission_lock: tokio::sync::Mutex::default(),
            locks: Mutex::default(),
            ahead_of_cache: Mutex::default(),
            probers: Mutex::default(),
            plans: Mutex::default(),
        }
    }

    pub fn now(&self) -> Time {
        self.cluster.clock.now()
    }

    pub fn api(&self) -> Api<Episode> {
        self.cluster.system_api()
    }

    /// Whoever changes an episode holds its lock, and reads it after taking it.
    pub async fn lock(&self, id: &str) -> OwnedMutexGuard<()> {
        let turn = {
            let mut locks = self.locks.lock();
            locks.retain(|_, turn| Arc::strong_count(turn) > 1);
            locks.entry(id.to_owned()).or_default().clone()
        };
        turn.lock_owned().await
    }

    /// Starts the episode's prober if this server has not yet.
    pub fn prober(&self, episode_ref: EpisodeRef<'_>) -> Arc<Prober> {
        let start = || {
            Arc::new(Prober::start(
                self.cluster.caches.clone(),
                episode_ref.namespace,
                episode_ref.rules.traffic.clone(),
                episode_ref.rules.load.clone(),
                episode_ref.status.ledger.clone(),
            ))
        };
        self.probers
            .lock()
            .entry(episode_ref.episode.name_any())
            .or_insert_with(start)
            .clone()
    }

    /// Drops what is kept in memory and no longer needed.
    pub fn forget_the_finished(&self) {
        let episodes = self.cluster.caches.of::<Episode>();
        let is_before = |id: &str, phase: Phase| {
            let found = episodes.get(&self.cluster.settings.namespace, id);
            found.is_some_and(|episode| episode.phase() < phase)
        };
        self.ahead_of_cache.lock().retain(|id| is_before(id, Phase::Finished));
        self.probers.lock().retain(|id, _| is_before(id, Phase::Finished));
        self.plans.lock().retain(|id, _| is_before(id, Phase::Prepared));
    }

    pub fn sandbox<'a>(&'a self, episode_ref: EpisodeRef<'a>) -> Box<dyn Sandbox + 'a> {
        sandbox::of(self, episode_ref)
    }

    /// With every pod status, whatever the episode's `status_set`.
    pub fn observe(&self, episode_ref: EpisodeRef<'_>) -> Result<Observation, Stale> {
        let mut snapshot = self.cluster.caches.snapshot(episode_ref.namespace)?;
        if let Some(ready) = episode_ref.status.started_at {
            observation::drop_stale_warnings(&mut snapshot, ready, episode_ref.rules.symptom.event.as_deref());
        }
        let mut usage = self.cluster.usage.latest();
        if let Some(start) = episode_ref.hidden_before() {
            usage = Arc::new(usage.since(start, episode_ref.namespace));
        }
        let mut seen = observation::build(
            &snapshot,
            &usage,
            &self.prober(episode_ref).recent(),
            episode_ref.shown_from(),
        );
        match episode_ref.hidden_before() {
            // Prometheus' alerts may be about the last episode.
            Some(start) => seen.hide_before(start),
            None => seen.alerts.extend(self.cluster.alerts.of(episode_ref.namespace)),
        }
        Ok(Observation {
            other_objects: episode_ref.status.other_objects.clone(),
            step: episode_ref.status.steps.len() as u32,
            objective: episode_ref.rules.objective.clone(),
            ..seen
        })
    }

    /// Changes the status, and returns once the cache shows it. The caller holds the episode's lock.
    pub async fn update(&self, episode: &Episode, change: impl Fn(&mut EpisodeStatus)) -> Result<Episode> {
        let written = self.write(episode, change).await?;
        if self.await_cache(&written).await {
            self.ahead_of_cache.lock().remove(&written.name_any());
        }
        Ok(written)
    }

    /// Whether the holder of the episode's lock must read it from the API server. An overloaded one is late with watches.
    pub fn is_ahead_of_cache(&self, id: &str) -> bool {
        self.ahead_of_cache.lock().contains(id)
    }

    /// The same without the wait, for a caller that updates it again before it lets go of the lock.
    pub async fn write(&self, episode: &Episode, change: impl Fn(&mut EpisodeStatus)) -> Result<Episode> {
        let (id, mut episode) = (episode.name_any(), episode.clone());
        // Before the write, which may stand even if its reply never comes.
        self.ahead_of_cache.lock().insert(id.clone());
        for _ in 0..5 {
            let status = episode.status.clone();
            change(episode.status.get_or_insert_default());
            let written = cluster::write_status(&self.api(), &episode).await;
            if let Some(written) = written.doing_unless(409, "recording the episode")? {
                return Ok(written);
            }
            // A label, a deletion or the step's own edits are no reason to lose a step. Another writer of the status is.
            episode = self.api().get(&id).await.doing("reading the episode")?;
            let without_edits = |status: Option<EpisodeStatus>| {
                status.map(|it| EpisodeStatus {
                    edits: Vec::new(),
                    ..it
                })
            };
            if without_edits(episode.status.clone()) != without_edits(status) {
                break;
            }
        }
        bail!("something else changed the episode at the same time")
    }

    /// Whether the cache showed the write in time. The write stands either way.
    pub async fn await_cache(&self, written: &Episode) -> bool {
        let shown = || {
            self.cluster
                .caches
                .of::<Episode>()
                .shows(&written.metadata)
                .then_some(())
                .ok_or(())
        };
        cluster::until(cluster::after(10), shown).await.is_ok()
    }

    pub async fn fail(&self, episode: &Episode, reason: &str) -> Result<Episode> {
        tracing::warn!(episode = episode.name_any(), reason, "harness error");
        self.update(episode, |status| {
            finish(
                status,
                EpisodeResult::harness_error(reason, status.steps.len() as i32),
                self.now(),
            )
        })
        .await
    }

    /// Why the episode may no longer change its namespace or one of its nodes, if it may not.
    pub fn withdrawn(&self, episode_ref: EpisodeRef<'_>) -> Option<String> {
        nodes::withdrawn(&self.cluster, episode_ref).or_else(|| self.sandbox(episode_ref).withdrawn())
    }

    /// Why a fault of the episode is no longer in force, if one is not.
    pub fn fault_ended_early(&self, episode_ref: EpisodeRef<'_>) -> Option<String> {
        self.cluster.caches.check_fresh().ok()?;
        if let Some(why) = self.withdrawn(episode_ref) {
            return Some(why);
        }
        episode_ref.fault_names().find_map(|name| {
            let Some(fault) = self
                .cluster
                .caches
                .of::<Fault>()
                .get(&self.cluster.settings.namespace, &name)
            else {
                return Some("the fault was deleted".to_owned());
            };
            stopped(&fault).filter(|_| !self.has_failed_on_a_change(&fault, episode_ref))
        })
    }

    /// A Fault that fails because the agent changed its target leaves the episode to be graded.
    fn has_failed_on_a_change(&self, fault: &Fault, episode_ref: EpisodeRef<'_>) -> bool {
        let has_failed = fault.status.as_ref().is_some_and(|status| status.failure.is_some()) && !fault.holds(ABORTED);
        let (target, at_start) = (&fault.spec.target, &episode_ref.status.specs_at_start);
        let Some(snapshot) = self
            .cluster
            .caches
            .workloads(episode_ref.namespace, SHORT_GAP)
            .ok()
            .filter(|_| has_failed)
        else {
            return false;
        };
        let now = grading::inventory::spec_digests(&snapshot);
        let is_hit = |object: &String| match target.kind {
            TargetKind::Pod => !object.starts_with("Service/"),
            kind => *object == format!("{}/{}", kind.kind().name, target.name),
        };
        at_start
            .iter()
            .any(|(object, digest)| is_hit(object) && now.get(object) != Some(digest))
    }

    /// Whether a prepared episode can no longer be given to a reset.
    pub fn is_expired(&self, prepared: EpisodeRef<'_>) -> bool {
        let all = self
            .cluster
            .caches
            .of::<Episode>()
            .list(&self.cluster.settings.namespace);
        let scenario = self
            .cluster
            .caches
            .of::<Scenario>()
            .get("", &prepared.episode.spec.scenario);
        prepared.is_out_of_time(self.now())
            || self.fault_ended_early(prepared).is_some()
            || scenario.is_none_or(|scenario| {
                version(&scenario) != prepared.status.scenario_version.as_deref().unwrap_or_default()
            })
            || all
                .iter()
                .any(|other| other.phase() != Phase::Finished && self.is_exclusive(other))
    }

    fn is_exclusive(&self, episode: &Episode) -> bool {
        holds::is_exclusive(&self.cluster, episode)
    }

    /// How long an episode's token must last: until its Episode is pruned.
    pub fn token_lifetime(&self, episode_ref: EpisodeRef<'_>) -> Duration {
        episode_ref.rules.time_limit.0 + self.cluster.settings.retention
    }
}

/// Differs once the Scenario has been edited or replaced.
fn version(scenario: &Scenario) -> String {
    format!(
        "{}/{}",
        scenario.uid().unwrap_or_default(),
        scenario.metadata.generation.unwrap_or_default()
    )
}

fn stopped(fault: &Fault) -> Option<String> {
    let status = fault.status.as_ref()?;
    let in_force = matches!(
        status.phase,
        FaultPhase::Pending | FaultPhase::Injecting | FaultPhase::Active
    );
    (!in_force).then(|| {
        status
            .failure
            .clone()
            .unwrap_or_else(|| "the fault was ended".to_owned())
    })
}

pub fn finish(status: &mut EpisodeStatus, result: EpisodeResult, now: Time) {
    status.conditions.set(READY, false, "Finished", &result.reason, now);
    status.phase = Phase::Finished;
    (status.preparation, status.awaits_reset_until) = (None, None);
    status.finished_at = Some(now);
    status.result = Some(result);
}
