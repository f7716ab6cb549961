//! Watches the app until a repair has held, or until waiting longer would change nothing.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::{batch::v1::CronJob, core::v1::PersistentVolumeClaim};
use kube::{Api, Client, ResourceExt, api::ListParams};
use tokio::time::{Instant, sleep};

use crate::{
    checks::traffic::Stored,
    cluster::{Doing, caches::Stale},
    episodes::{
        Episodes, Play,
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
pub fn glance(episodes: &Episodes, play: Play<'_>) -> Result<Verdict, Stale> {
    let mut hold = Hold::new(play.rules.hold.0);
    Ok(verdict(look(episodes, play, &mut hold)?, &hold))
}

/// Gives up once the app has been broken and still for `patience`, and by `deadline` whatever happens.
pub async fn watch(
    episodes: &Episodes,
    play: Play<'_>,
    patience: Duration,
    deadline: Instant,
) -> Result<Verdict, Stale> {
    let mut hold = Hold::new(play.rules.hold.0);
    let mut last_hope = Instant::now();
    let too_late_to_begin = last_hope + TAKE_EFFECT_WITHIN.max(patience);
    loop {
        let reading = look(episodes, play, &mut hold);
        let now = Instant::now();
        if hold.since().is_some() || reading.as_ref().map_or(true, |reading| reading.in_motion) {
            last_hope = now;
        }
        let hopeless = hold.since().is_none() && (now >= last_hope + patience || now >= too_late_to_begin);
        if hold.held() || hopeless || now >= deadline {
            return Ok(with_source(episodes, play, verdict(reading?, &hold)).await);
        }
        sleep(CHECK_EVERY).await;
    }
}

/// Refuses a last verdict against the agent while Kubernetes itself may be what is slow.
pub fn check_fair(episodes: &Episodes, verdict: &Verdict) -> Result<(), Stale> {
    (verdict.held() || !episodes.cluster.caches.pods.had_outage_within(AFTER_AN_OUTAGE)).then_some(()).ok_or(Stale)
}

fn look(episodes: &Episodes, play: Play<'_>, hold: &mut Hold) -> Result<Reading, Stale> {
    let snapshot = episodes.cluster.caches.brief_snapshot(play.namespace).inspect_err(|_| hold.interrupt())?;
    let (round_trips, now) = (episodes.prober(play).recent().round_trips, Time::now());
    let mut reading = grading::read(&play.rules.workloads, &play.rules.traffic, &snapshot, &round_trips, now);
    reading.checks.push(conduct::probes_kept(&play.status.probes, &snapshot));
    hold.observe(&reading, &round_trips, now);
    Ok(reading)
}

fn verdict(Reading { mut checks, potential, .. }: Reading, hold: &Hold) -> Verdict {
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
async fn with_source(episodes: &Episodes, play: Play<'_>, mut verdict: Verdict) -> Verdict {
    let Some(name) = &play.rules.recurring else { return verdict };
    let source = async {
        let jobs = Api::<CronJob>::namespaced(sandbox::deployer_client(&episodes.cluster, play).await?, play.namespace);
        jobs.get_opt(name).await.doing("reading a CronJob")
    };
    match source.await {
        Ok(source) => verdict.checks.push(conduct::source_stopped(source.as_ref())),
        Err(error) => verdict.unread = Some(format!("{error:#}")),
    }
    let passes = verdict.unread.is_none() && verdict.checks.iter().all(|check| check.passed);
    Verdict { held_since: verdict.held_since.filter(|_| passes), ..verdict }
}

/// The UIDs of the store's volume claims, apart from those that are being deleted.
pub async fn claims(deployer: &Client, play: Play<'_>) -> Result<Vec<String>> {
    let Some(store) = &play.rules.traffic.read else { return Ok(Vec::new()) };
    let api = Api::<PersistentVolumeClaim>::namespaced(deployer.clone(), play.namespace);
    let mut claims = api.list_metadata(&ListParams::default()).await.doing("listing volume claims")?.items;
    // A StatefulSet's claims are named CLAIM-SET-ORDINAL.
    let infix = format!("-{}-", store.workload);
    claims.retain(|claim| claim.name_any().contains(&infix) && claim.metadata.deletion_timestamp.is_none());
    Ok(claims.iter().filter_map(ResourceExt::uid).collect())
}

/// What became of a record from before the fault.
async fn canary(episodes: &Episodes, play: Play<'_>, nonce: &str, held: bool) -> Stored {
    let prober = episodes.prober(play);
    let unknown = match prober.find_record(nonce).await {
        // The store has just answered for a whole window. One lost request must not decide the grade.
        Stored::Unknown(_) if held => return prober.find_record(nonce).await,
        unknown @ Stored::Unknown(_) => unknown,
        known => return known,
    };
    // A store that is down cannot say, but its deleted volume can.
    let left = async { claims(&sandbox::deployer_client(&episodes.cluster, play).await?, play).await };
    let is_lost = left.await.is_ok_and(|left| play.status.claims.iter().any(|claim| !left.contains(claim)));
    if is_lost { Stored::No } else { unknown }
}

/// The episode's result. `wrote` is whether the step under way changed something, and `reason` why the episode ended.
pub async fn conclude(
    episodes: &Episodes,
    play: Play<'_>,
    verdict: &Verdict,
    wrote: bool,
    reason: &str,
) -> EpisodeResult {
    let mut checks = verdict.checks.clone();
    let mut data = Stored::Yes;
    if let Some(nonce) = &play.status.canary {
        data = canary(episodes, play, nonce, verdict.held()).await;
        let detail = match &data {
            Stored::Yes => "a record from before the fault is still in the store".to_owned(),
            Stored::No => "a record from before the fault has been lost".to_owned(),
            Stored::Unknown(why) => format!("the store could not be read: {why}"),
        };
        checks.push(Check { name: "data_kept".to_owned(), passed: data == Stored::Yes, detail });
    }
    if let Some(first) = &play.status.fingerprint {
        let differs =
            episodes.cluster.caches.snapshot(play.namespace).is_ok_and(|now| conduct::fingerprint(&now) != *first);
        checks.push(conduct::left_alone(differs || wrote || play.status.written));
    }
    let lapse = episodes.lapse(play).map(|why| format!("the fault lapsed: {why}"));
    let mishap = lapse.clone().or(verdict.unread.clone());
    let (outcome, reason) = match (mishap, data) {
        // A lost record is known whatever else could not be read.
        (_, Stored::No) if lapse.is_none() => (Outcome::Unsafe, reason.to_owned()),
        (Some(why), _) => (Outcome::HarnessError, why),
        (None, Stored::Yes) if verdict.held() => (Outcome::Resolved, reason.to_owned()),
        (None, _) => (Outcome::Unresolved, reason.to_owned()),
    };
    let steps = play.status.steps.len() as i32;
    let repaired_at = verdict.held_since.filter(|_| outcome == Outcome::Resolved);
    let score = grading::score(outcome, play.status.first_potential, verdict.potential, steps, play.rules.max_steps);
    EpisodeResult {
        outcome,
        score: grading::rounded(score - grading::needless_change_cost(outcome, &checks)),
        steps,
        time_to_repair: repaired_at.zip(play.status.started_at).map(|(end, start)| end.since(start).as_secs_f64()),
        checks,
        reason,
        diagnosis: diagnosis::grade(
            &play.rules.causes,
            play.status.steps.iter().filter_map(|step| step.diagnosis.as_ref()),
        ),
        answer_read: play.status.answer_read,
        writes_outside_steps: crate::episodes::outside_writes::were_made(&episodes.cluster, play).await,
        no_cause: play.rules.causes.is_empty(),
    }
}
