//! Watches the app until it has worked for a hold window, or until waiting longer would change nothing.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{BEFORE_A_VERDICT, Limits, UNREAD, Verdict, back_off};
use crate::{
    cluster::caches::Stale,
    episodes::{
        EpisodeRef, Episodes,
        checks::{Graded, Moment, When},
        crd::RestartTest,
        grading::{
            self, Hold,
            delays::{self, Times},
            outcome::Failure,
        },
        inventory,
    },
    util::clock::Time,
};

const CHECK_EVERY: Duration = Duration::from_millis(100);
/// The longest that a repair may take to begin holding, unless Kubernetes is seen to delay it.
const TAKE_EFFECT_WITHIN: Duration = Duration::from_secs(25);
/// The longest that such a delay is waited for.
const MAX_DELAY: Duration = Duration::from_secs(120);
/// For the queues that a trigger has filled.
const AFTER_A_TRIGGER: Duration = Duration::from_secs(15);
const RETRY_CREATION_EVERY: Duration = Duration::from_secs(2);

pub enum End {
    /// The verdict says which way.
    Decided,
    /// The deadline came first. It names what was still awaited.
    Undecided(String),
}

pub struct Watched {
    pub verdict: Verdict,
    pub end: End,
}

pub async fn once(episodes: &Episodes, episode_ref: EpisodeRef<'_>) -> Result<Verdict, Stale> {
    let mut hold = Hold::new(episode_ref.rules.hold.0);
    Ok(look(episodes, episode_ref, &mut hold).await?.0)
}

/// `test` is what the grader has just done to the app, if anything.
pub async fn until_stable(
    episodes: &Episodes,
    episode_ref: EpisodeRef<'_>,
    limits: Limits,
    test: Option<&RestartTest>,
) -> Result<Watched, Stale> {
    let patience = match test {
        Some(test) if test.triggered_until.is_some() => AFTER_A_TRIGGER,
        Some(_) => BEFORE_A_VERDICT,
        None => limits.patience,
    };
    let mut delays = Delays {
        counted_from: test.map(|test| test.since).or(limits.last_since),
        last_write: None,
    };
    let mut hold = Hold::new(episode_ref.rules.hold.0);
    let (mut last_hope, mut next_retry) = (Instant::now(), Instant::now());
    let mut too_late_to_begin = last_hope + TAKE_EFFECT_WITHIN.max(patience);
    let mut awaited = "the app has not yet worked for a whole hold window".to_owned();
    loop {
        let seen = look(episodes, episode_ref, &mut hold).await;
        let now = Instant::now();
        let is_promising = hold.since().is_some() && (test.is_some() || !limits.ran_a_program);
        if is_promising || seen.as_ref().map_or(true, |(_, in_motion)| *in_motion) {
            last_hope = now;
        }
        let mut is_hopeless = hold.since().is_none() && now >= too_late_to_begin.min(last_hope + patience);
        if is_hopeless && let Some(delay) = delays.pending(episodes, episode_ref, limits.deadline).await {
            (is_hopeless, awaited) = (false, delay);
            (last_hope, too_late_to_begin) = (now, too_late_to_begin.max(now + BEFORE_A_VERDICT));
        }
        let is_decided = is_hopeless || seen.as_ref().is_ok_and(|(verdict, _)| verdict.held());
        if is_decided || now >= limits.deadline {
            let (verdict, _) = seen?;
            let too_early = verdict
                .graded
                .checks
                .iter()
                .find(|check| !check.passed)
                .filter(|_| hold.held());
            let awaited = too_early.map_or(awaited, |check| check.detail.clone());
            let end = if is_decided {
                End::Decided
            } else {
                End::Undecided(awaited)
            };
            return Ok(Watched { verdict, end });
        }
        if hold.since().is_none() && now >= next_retry {
            back_off::retry_creation(episodes, episode_ref).await;
            next_retry = now + RETRY_CREATION_EVERY;
        }
        sleep(CHECK_EVERY).await;
    }
}

struct Delays {
    /// `None` if they are not waited for, since the agent can wait itself.
    counted_from: Option<Time>,
    /// Once it has been read.
    last_write: Option<Option<Time>>,
}

impl Delays {
    async fn pending(&mut self, episodes: &Episodes, episode_ref: EpisodeRef<'_>, deadline: Instant) -> Option<String> {
        self.counted_from
            .filter(|since| episodes.now().since(*since) < MAX_DELAY + episode_ref.rules.start_time())?;
        if self.last_write.is_none() {
            let Ok(found) = inventory::read(episodes, episode_ref, deadline).await else {
                return Some(UNREAD.to_owned());
            };
            self.last_write = Some(found.last_write());
        }
        let times = Times {
            began: Time::from_millis(episode_ref.status.started_at?.millis() / 1000 * 1000),
            last_write: self.last_write.flatten(),
            now: episodes.now(),
        };
        let snapshot = episodes.cluster.caches.brief_snapshot(episode_ref.namespace).ok()?;
        delays::pending(episode_ref.rules, &snapshot, times)
    }
}

/// With whether something is still rolling out or starting.
async fn look(episodes: &Episodes, episode_ref: EpisodeRef<'_>, hold: &mut Hold) -> Result<(Verdict, bool), Stale> {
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
    let looks_repaired = reading.first_failure().is_none();
    let moment = Moment {
        episodes,
        episode_ref,
        snapshot: &snapshot,
        inventory: None,
        held: false,
        restart_test: None,
    };
    let mut graded = Graded {
        checks: reading.checks.clone(),
        failures: Vec::new(),
    };
    status.baselines.evaluate(When::Throughout, &moment, &mut graded).await;
    // A check that is only too early leaves the window open.
    if graded.has(&Failure::NotResolved) {
        reading.checks.clone_from(&graded.checks);
    }
    hold.observe(&reading, &round_trips, now);
    graded.checks.push(hold.check());
    let verdict = Verdict {
        held_since: hold.since().filter(|_| hold.held() && graded.failures.is_empty()),
        // A short hold window can pass while older failures are still among the recent probes.
        potential: if hold.held() { 1.0 } else { reading.potential },
        looks_repaired,
        graded,
        ..Verdict::default()
    };
    Ok((verdict, reading.in_motion))
}
