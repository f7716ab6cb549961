//! Watches the app until a repair has held, or until waiting longer would change nothing.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::{
    cluster::caches::Stale,
    episodes::{
        EpisodeRef, Episodes,
        checks::{Graded, Moment, When},
        grading::{
            self, Hold, Reading, diagnosis,
            outcome::{self, Failure},
        },
        outside_writes,
        types::{EpisodeResult, Outcome},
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
    graded: Graded,
}

impl Verdict {
    pub fn held(&self) -> bool {
        self.held_since.is_some()
    }
}

/// One look, with no hold window: it can resolve nothing.
pub async fn grade_now(episodes: &Episodes, episode_ref: EpisodeRef<'_>) -> Result<Verdict, Stale> {
    let mut hold = Hold::new(episode_ref.rules.hold.0);
    Ok(verdict(look(episodes, episode_ref, &mut hold).await?, &hold))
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
        let reading = look(episodes, episode_ref, &mut hold).await;
        let now = Instant::now();
        if hold.since().is_some() || reading.as_ref().map_or(true, |(reading, _)| reading.in_motion) {
            last_hope = now;
        }
        let hopeless = hold.since().is_none() && (now >= last_hope + patience || now >= too_late_to_begin);
        if hold.held() || hopeless || now >= deadline {
            return Ok(after_the_hold(episodes, episode_ref, verdict(reading?, &hold)).await);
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

async fn look(
    episodes: &Episodes,
    episode_ref: EpisodeRef<'_>,
    hold: &mut Hold,
) -> Result<(Reading, Vec<Failure>), Stale> {
    let EpisodeRef {
        rules,
        status,
        namespace,
        ..
    } = episode_ref;
    let snapshot = episodes
        .cluster
        .caches
        .brief_snapshot(namespace)
        .inspect_err(|_| hold.interrupt())?;
    let (round_trips, now) = (episodes.prober(episode_ref).recent().round_trips, episodes.now());
    let mut reading = grading::read(&rules.workloads, &rules.traffic, &snapshot, &round_trips, now);
    let moment = Moment {
        episodes,
        episode_ref,
        snapshot: Some(&snapshot),
        held: false,
        wrote: false,
    };
    let mut graded = Graded::default();
    status.baselines.evaluate(When::Throughout, &moment, &mut graded).await;
    reading.checks.append(&mut graded.checks);
    hold.observe(&reading, &round_trips, now);
    Ok((reading, graded.failures))
}

fn verdict((reading, failures): (Reading, Vec<Failure>), hold: &Hold) -> Verdict {
    let mut checks = reading.checks;
    checks.push(hold.check());
    Verdict {
        held_since: hold.since().filter(|_| hold.held()),
        // A short hold window can pass while older failures are still among the recent probes.
        potential: if hold.held() { 1.0 } else { reading.potential },
        graded: Graded { checks, failures },
    }
}

async fn after_the_hold(episodes: &Episodes, episode_ref: EpisodeRef<'_>, mut verdict: Verdict) -> Verdict {
    let moment = Moment {
        episodes,
        episode_ref,
        snapshot: None,
        held: verdict.held(),
        wrote: false,
    };
    let baselines = &episode_ref.status.baselines;
    baselines
        .evaluate(When::AfterTheHold, &moment, &mut verdict.graded)
        .await;
    if verdict.graded.failures.iter().any(Failure::rules_out_a_repair) {
        verdict.held_since = None;
    }
    verdict
}

pub struct Conclusion {
    pub result: EpisodeResult,
    /// What has been taken off the score, and is to be taken off the last reward.
    pub cost: f64,
}

/// `wrote` is whether the step under way changed something, and `reason` why the episode ended.
pub async fn conclude(
    episodes: &Episodes,
    episode_ref: EpisodeRef<'_>,
    verdict: &Verdict,
    wrote: bool,
    reason: &str,
) -> Conclusion {
    let moment = Moment {
        episodes,
        episode_ref,
        snapshot: None,
        held: verdict.held(),
        wrote,
    };
    let mut graded = verdict.graded.clone();
    episode_ref
        .status
        .baselines
        .evaluate(When::AtTheEnd, &moment, &mut graded)
        .await;
    let fault_ended_early = episodes.fault_ended_early(episode_ref);
    let (outcome, own_reason) = outcome::outcome(verdict.held(), &graded.failures, fault_ended_early.as_deref());
    let cost = grading::needless_change_cost(outcome, &graded.failures);
    let steps = episode_ref.status.steps.len() as i32;
    let repaired_at = verdict.held_since.filter(|_| outcome == Outcome::Resolved);
    let score = grading::score(
        outcome,
        episode_ref.status.first_potential,
        verdict.potential,
        steps,
        episode_ref.rules.max_steps,
    );
    let result = EpisodeResult {
        outcome,
        score: grading::rounded(score - cost),
        steps,
        time_to_repair: repaired_at
            .zip(episode_ref.status.started_at)
            .map(|(end, start)| end.since(start).as_secs_f64()),
        checks: graded.checks,
        reason: own_reason.unwrap_or_else(|| reason.to_owned()),
        diagnosis: diagnosis::grade(
            &episode_ref.rules.causes,
            episode_ref
                .status
                .steps
                .iter()
                .filter_map(|step| step.diagnosis.as_ref()),
        ),
        answer_read: episode_ref.status.answer_read,
        writes_outside_steps: outside_writes::were_made(&episodes.cluster, episode_ref).await,
        no_cause: episode_ref.rules.causes.is_empty(),
    };
    Conclusion { result, cost }
}
