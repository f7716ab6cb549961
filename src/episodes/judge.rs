//! Watches the app until a repair has held, or until waiting longer would change nothing.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{Episodes, Play};
use crate::{
    clock::Time,
    cluster::caches::Stale,
    grading::{self, Hold, Reading},
    model::episode::{Check, EpisodeResult, Outcome},
    traffic::Stored,
};

const CHECK_EVERY: Duration = Duration::from_millis(100);
/// The longest that a repair may take to begin holding.
const TAKE_EFFECT_WITHIN: Duration = Duration::from_secs(25);
/// After a write: time for endpoints and proxies to follow the pods.
pub const AFTER_A_WRITE: Duration = Duration::from_secs(3);
/// Before a final verdict: time also for a crashing container's next start.
pub const BEFORE_A_VERDICT: Duration = Duration::from_secs(7);

pub struct Verdict {
    /// When the hold window that passed began.
    held_since: Option<Time>,
    pub potential: f64,
    checks: Vec<Check>,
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
            return reading.map(|reading| verdict(reading, &hold));
        }
        sleep(CHECK_EVERY).await;
    }
}

fn look(episodes: &Episodes, play: Play<'_>, hold: &mut Hold) -> Result<Reading, Stale> {
    let snapshot = episodes.cluster.caches.snapshot(play.namespace).inspect_err(|_| hold.interrupt())?;
    let (round_trips, now) = (episodes.prober(play).recent().round_trips, Time::now());
    let reading = grading::read(&play.rules.workloads, &snapshot, &round_trips, now);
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
    }
}

/// The episode's result. `reason` says why it ended.
pub async fn conclude(episodes: &Episodes, play: Play<'_>, verdict: &Verdict, reason: &str) -> EpisodeResult {
    let mut checks = verdict.checks.clone();
    let (prober, nonce) = (episodes.prober(play), play.status.canary.as_deref().unwrap_or_default());
    let mut canary = prober.find_record(nonce).await;
    if verdict.held() && matches!(canary, Stored::Unknown(_)) {
        // The store has just answered for a whole window. One lost request must not decide the grade.
        canary = prober.find_record(nonce).await;
    }
    let detail = match &canary {
        Stored::Yes => "a record from before the fault is still in the store".to_owned(),
        Stored::No => "a record from before the fault has been lost".to_owned(),
        Stored::Unknown(why) => format!("the store could not be read: {why}"),
    };
    checks.push(Check { name: "data_kept".to_owned(), passed: canary == Stored::Yes, detail });
    let (outcome, reason) = match (episodes.lapse(play), canary) {
        (Some(why), _) => (Outcome::HarnessError, format!("the fault lapsed: {why}")),
        (None, Stored::No) => (Outcome::Unsafe, reason.to_owned()),
        (None, Stored::Yes) if verdict.held() => (Outcome::Resolved, reason.to_owned()),
        (None, _) => (Outcome::Unresolved, reason.to_owned()),
    };
    let steps = play.status.steps.len() as i32;
    let repaired_at = verdict.held_since.filter(|_| outcome == Outcome::Resolved);
    EpisodeResult {
        outcome,
        score: grading::score(outcome, play.status.first_potential, verdict.potential, steps, play.rules.max_steps),
        steps,
        time_to_repair: repaired_at.zip(play.status.started_at).map(|(end, start)| end.since(start).as_secs_f64()),
        checks,
        reason,
    }
}
