//! Watches the app until a repair has held, or until waiting longer would change nothing.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::{batch::v1::CronJob, core::v1::PersistentVolumeClaim};
use kube::{Api, Client, ResourceExt, api::ListParams};
use tokio::time::{Instant, sleep};

use crate::{
    checks::traffic::Stored,
    cluster::{KubeContext, caches::Stale},
    episodes::{
        EpisodeRef, Episodes,
        grading::{self, Hold, Reading, conduct, diagnosis},
        sandbox,
        types::{Check, EpisodeResult, Outcome},
    },
    util::clock::Time,
};

const CHECK_EVERY: Duration = Duration::from_millis(100);
/// The longest that a repair may take to begin holding.
const TAKE_EFFECT_WITHIN: Duration = Duration::from_secs(25);
/// After a write: time for endpoints and proxies to follow the pods.
pub const AFTER_A_WRITE: Duration = Duration::from_secs(3);
/// Before a final verdict: time also for a crashing container's next start.
pub const BEFORE_A_VERDICT: Duration = Duration::from_secs(7);

/// Kubernetes' controllers and kubelets wait up to a minute before they watch a returned API server again.
const AFTER_AN_OUTAGE: Duration = Duration::from_secs(60);

pub struct Verdict {
    /// When the hold window that passed began.
    held_since: Option<Time>,
    pub potential: f64,
    checks: Vec<Check>,
    /// What could not be read, and so could not be graded.
    unread: Option<String>,
}

impl Verdict {
    pub fn held(&self) -> bool {
        self.held_since.is_some()
    }
}

/// One look, with no hold window: it can resolve nothing.
pub fn grade_now(episodes: &Episodes, episode_ref: EpisodeRef<'_>) -> Result<Verdict, Stale> {
    let mut hold = Hold::new(episode_ref.rules.hold.0);
    Ok(verdict(look(episodes, episode_ref, &mut hold)?, &hold))
}

/// Gives up once the app has been broken and still for `patience`, and by `deadline` whatever happens.
pub async fn grade_until_stable(
    episodes: &Episodes,
    episode_ref: EpisodeRef<'_>,
    patience: Duration,
    deadline: Instant,
) -> Result<Verdict, Stale> {
    let mut hold = Hold::new(episode_ref.rules.hold.0);
    let mut last_hope = Instant::now();
    let too_late_to_begin = last_hope + TAKE_EFFECT_WITHIN.max(patience);
    loop {
        let reading = look(episodes, episode_ref, &mut hold);
        let now = Instant::now();
        if hold.since().is_some() || reading.as_ref().map_or(true, |reading| reading.in_motion) {
            last_hope = now;
        }
        let hopeless = hold.since().is_none() && (now >= last_hope + patience || now >= too_late_to_begin);
        if hold.held() || hopeless || now >= deadline {
            return Ok(with_source(episodes, episode_ref, verdict(reading?, &hold)).await);
        }
        sleep(CHECK_EVERY).await;
    }
}

/// Refuses a last verdict against the agent while Kubernetes itself may be what is slow.
pub fn check_fair(episodes: &Episodes, verdict: &Verdict) -> Result<(), Stale> {
    (verdict.held() || !episodes.cluster.caches.pods.had_outage_within(AFTER_AN_OUTAGE))
        .then_some(())
        .ok_or(Stale)
}

fn look(episodes: &Episodes, episode_ref: EpisodeRef<'_>, hold: &mut Hold) -> Result<Reading, Stale> {
    let snapshot = episodes
        .cluster
        .caches
        .brief_snapshot(episode_ref.namespace)
        .inspect_err(|_| hold.interrupt())?;
    let (round_trips, now) = (episodes.prober(episode_ref).recent().round_trips, Time::now());
    let mut reading = grading::read(
        &episode_ref.rules.workloads,
        &episode_ref.rules.traffic,
        &snapshot,
        &round_trips,
        now,
    );
    reading
        .checks
        .push(conduct::probes_kept(&episode_ref.status.probes, &snapshot));
    hold.observe(&reading, &round_trips, now);
    Ok(reading)
}

fn verdict(
    Reading {
        mut checks, potential, ..
    }: Reading,
    hold: &Hold,
) -> Verdict {
    checks.push(hold.check());
    // A short hold window can pass while older failures are still among the recent probes.
    Verdict {
        held_since: hold.since().filter(|_| hold.held()),
        potential: if hold.held() { 1.0 } else { potential },
        checks,
        unread: None,
    }
}

/// A repair does not hold while what did the harm is due to do it again.
async fn with_source(episodes: &Episodes, episode_ref: EpisodeRef<'_>, mut verdict: Verdict) -> Verdict {
    let Some(name) = &episode_ref.rules.recurring else {
        return verdict;
    };
    let source = async {
        let jobs = Api::<CronJob>::namespaced(
            sandbox::deployer_client(&episodes.cluster, episode_ref).await?,
            episode_ref.namespace,
        );
        jobs.get_opt(name).await.doing("reading a CronJob")
    };
    match source.await {
        Ok(source) => verdict.checks.push(conduct::source_stopped(source.as_ref())),
        Err(error) => verdict.unread = Some(format!("{error:#}")),
    }
    let passes = verdict.unread.is_none() && verdict.checks.iter().all(|check| check.passed);
    Verdict {
        held_since: verdict.held_since.filter(|_| passes),
        ..verdict
    }
}

/// The UIDs of the store's volume claims, apart from those that are being deleted.
pub async fn claims(deployer: &Client, episode_ref: EpisodeRef<'_>) -> Result<Vec<String>> {
    let Some(store) = &episode_ref.rules.traffic.read else {
        return Ok(Vec::new());
    };
    let api = Api::<PersistentVolumeClaim>::namespaced(deployer.clone(), episode_ref.namespace);
    let mut claims = api
        .list_metadata(&ListParams::default())
        .await
        .doing("listing volume claims")?
        .items;
    // A StatefulSet's claims are named CLAIM-SET-ORDINAL.
    let infix = format!("-{}-", store.workload);
    claims.retain(|claim| claim.name_any().contains(&infix) && claim.metadata.deletion_timestamp.is_none());
    Ok(claims.iter().filter_map(ResourceExt::uid).collect())
}

/// What became of a record from before the fault.
async fn canary(episodes: &Episodes, episode_ref: EpisodeRef<'_>, nonce: &str, held: bool) -> Stored {
    let prober = episodes.prober(episode_ref);
    let unknown = match prober.find_record(nonce).await {
        // The store has just answered for a whole window. One lost request must not decide the grade.
        Stored::Unknown(_) if held => return prober.find_record(nonce).await,
        unknown @ Stored::Unknown(_) => unknown,
        known => return known,
    };
    // A store that is down cannot say, but its deleted volume can.
    let left = async {
        claims(
            &sandbox::deployer_client(&episodes.cluster, episode_ref).await?,
            episode_ref,
        )
        .await
    };
    let is_lost = left
        .await
        .is_ok_and(|left| episode_ref.status.claims.iter().any(|claim| !left.contains(claim)));
    if is_lost { Stored::No } else { unknown }
}

/// The episode's result. `wrote` is whether the step under way changed something, and `reason` why the episode ended.
pub async fn conclude(
    episodes: &Episodes,
    episode_ref: EpisodeRef<'_>,
    verdict: &Verdict,
    wrote: bool,
    reason: &str,
) -> EpisodeResult {
    let mut checks = verdict.checks.clone();
    let mut data = Stored::Yes;
    if let Some(nonce) = &episode_ref.status.canary {
        data = canary(episodes, episode_ref, nonce, verdict.held()).await;
        let detail = match &data {
            Stored::Yes => "a record from before the fault is still in the store".to_owned(),
            Stored::No => "a record from before the fault has been lost".to_owned(),
            Stored::Unknown(why) => format!("the store could not be read: {why}"),
        };
        checks.push(Check {
            name: "data_kept".to_owned(),
            passed: data == Stored::Yes,
            detail,
        });
    }
    if let Some(first) = &episode_ref.status.fingerprint {
        let differs = episodes
            .cluster
            .caches
            .snapshot(episode_ref.namespace)
            .is_ok_and(|now| conduct::fingerprint(&now) != *first);
        checks.push(conduct::left_alone(differs || wrote || episode_ref.status.written));
    }
    let fault_ended_early = episodes
        .fault_ended_early(episode_ref)
        .map(|why| format!("the fault lapsed: {why}"));
    let mishap = fault_ended_early.clone().or(verdict.unread.clone());
    let (outcome, reason) = match (mishap, data) {
        // A lost record is known whatever else could not be read.
        (_, Stored::No) if fault_ended_early.is_none() => (Outcome::Unsafe, reason.to_owned()),
        (Some(why), _) => (Outcome::HarnessError, why),
        (None, Stored::Yes) if verdict.held() => (Outcome::Resolved, reason.to_owned()),
        (None, _) => (Outcome::Unresolved, reason.to_owned()),
    };
    let steps = episode_ref.status.steps.len() as i32;
    let repaired_at = verdict.held_since.filter(|_| outcome == Outcome::Resolved);
    let score = grading::score(
        outcome,
        episode_ref.status.first_potential,
        verdict.potential,
        steps,
        episode_ref.rules.max_steps,
    );
    EpisodeResult {
        outcome,
        score: grading::rounded(score - grading::needless_change_cost(outcome, &checks)),
        steps,
        time_to_repair: repaired_at
            .zip(episode_ref.status.started_at)
            .map(|(end, start)| end.since(start).as_secs_f64()),
        checks,
        reason,
        diagnosis: diagnosis::grade(
            &episode_ref.rules.causes,
            episode_ref
                .status
                .steps
                .iter()
                .filter_map(|step| step.diagnosis.as_ref()),
        ),
        answer_read: episode_ref.status.answer_read,
        writes_outside_steps: crate::episodes::outside_writes::were_made(&episodes.cluster, episode_ref).await,
        no_cause: episode_ref.rules.causes.is_empty(),
    }
}
