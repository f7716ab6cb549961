//! Comes to a verdict on a repair.
//!
//! ```text
//! watch ──held──▶ inspect ──passes──▶ replace pods, or run a CronJob ──▶ watch …
//!   │                │                 └─nothing is left to test──▶ held
//!   └─broken         └─rejected
//! ```
//!
//! That may take longer than one step. What has been tested is stored, and the next step goes on from there.

mod back_off;
mod conclusion;
mod restart_test;
mod watch;

use std::time::Duration;

pub use conclusion::{Conclusion, conclude, note_start};
use tokio::time::{Instant, timeout_at};

use self::{
    restart_test::Next,
    watch::{End, Watched},
};
use crate::{
    cluster::caches::Stale,
    episodes::{
        EpisodeRef, Episodes,
        checks::{Graded, Moment, When, declared},
        crd::{EpisodeStatus, RestartTest},
        grading::{inventory::Inventory, outcome::Failure},
        inventory,
    },
    util::clock::Time,
};

/// After a write: time for endpoints and proxies to follow the pods.
pub const AFTER_A_WRITE: Duration = Duration::from_secs(3);
/// Before a final verdict: time also for a crashing container's next start.
pub const BEFORE_A_VERDICT: Duration = Duration::from_secs(7);
/// A last verdict comes within this: two minutes for Kubernetes' delays, and two for a slow failure.
const MAX_VERDICT: Duration = Duration::from_secs(240);
/// How long a last verdict waits for a scenario's checks that are getting better.
const MAX_DRAIN: Duration = Duration::from_secs(60);
/// Kubernetes' controllers and kubelets wait up to a minute before they watch a returned API server again.
const AFTER_AN_OUTAGE: Duration = Duration::from_secs(60);

const UNREAD: &str = "the cluster has not yet listed the namespace";

#[derive(Clone, Copy)]
pub struct Limits {
    /// It gives up once the app has been broken and still for this long.
    pub patience: Duration,
    /// It returns by then, with a verdict or without.
    pub deadline: Instant,
    /// For a last verdict: when that was first asked for.
    pub last_since: Option<Time>,
    /// Whether the step under way changed something, so that no earlier test counts.
    pub wrote: bool,
    /// Most programs only read. After one, an app that fails now and then is not waited for any longer than a dead one.
    pub ran_a_program: bool,
}

#[derive(Default)]
pub struct Verdict {
    /// When the hold window that passed began.
    held_since: Option<Time>,
    /// As read from the app, whatever the checks say.
    potential: f64,
    /// The workloads are healthy, and requests succeed.
    looks_repaired: bool,
    graded: Graded,
    /// What the checks after the hold were given, if they have been made.
    inspected: Option<Option<Inventory>>,
    restart_test: Option<RestartTest>,
    /// What a last verdict is still waiting for.
    pub undecided: Option<String>,
}

impl Verdict {
    pub fn held(&self) -> bool {
        self.held_since.is_some()
    }

    /// Whether a check has turned down what the agent did. One that the fault itself fails does so only if the app works.
    fn is_rejected(&self, status: &EpisodeStatus, wrote: bool) -> bool {
        let is_the_agents = |name: &String| self.looks_repaired || !status.failing_at_start.contains(name);
        let mut failures = self.graded.failures.iter();
        let stands = status.rejected && self.inspected.is_none() && !wrote;
        stands || failures.any(|(name, failure)| *failure == Failure::NotResolved && is_the_agents(name))
    }

    fn has_a_shell(&self, episode_ref: EpisodeRef<'_>) -> bool {
        let pods = self.inspected.iter().flatten().flat_map(|it| &it.snapshot.pods);
        pods.filter_map(|found| found.spec.as_ref())
            .any(|spec| episode_ref.rules.may_have_a_shell(spec))
    }

    /// A rejected repair has gained no ground.
    pub fn potential(&self, status: &EpisodeStatus, wrote: bool) -> f64 {
        if self.is_rejected(status, wrote) {
            0.0
        } else {
            self.measured_potential(status)
        }
    }

    /// Where only a check shows the trouble, working requests are no progress.
    fn measured_potential(&self, status: &EpisodeStatus) -> f64 {
        let is_silent = status.rules.iter().any(|rules| rules.symptom.failed_check.is_some());
        if is_silent && !self.held() { 0.0 } else { self.potential }
    }

    /// Stores what the next verdict must know.
    pub fn record(&self, episodes: &Episodes, episode_ref: EpisodeRef<'_>, wrote: bool, status: &mut EpisodeStatus) {
        status.rejected = self.is_rejected(episode_ref.status, wrote);
        status.restart_test = self.restart_test.clone().filter(|test| test.failure.is_none());
        status.ledger = episodes.prober(episode_ref).ledger();
    }

    fn moment<'a>(&'a self, episodes: &'a Episodes, episode_ref: EpisodeRef<'a>, unread: &'a Inventory) -> Moment<'a> {
        let inventory = self.inspected.as_ref().and_then(Option::as_ref);
        Moment {
            episodes,
            episode_ref,
            snapshot: &inventory.unwrap_or(unread).snapshot,
            inventory,
            held: self.held(),
            restart_test: self.restart_test.as_ref(),
        }
    }

    /// Adds the checks that come after the hold. A failure among them takes the hold away.
    async fn inspect(&mut self, episodes: &Episodes, episode_ref: EpisodeRef<'_>, deadline: Instant) {
        let (mut graded, unread) = (self.graded.clone(), Inventory::default());
        match inventory::read(episodes, episode_ref, deadline).await {
            Ok(inventory) => {
                self.inspected = Some(Some(inventory));
                let moment = self.moment(episodes, episode_ref, &unread);
                episode_ref
                    .status
                    .baselines
                    .evaluate(When::AfterTheHold, &moment, &mut graded)
                    .await;
            }
            Err(error) => {
                self.inspected = Some(None);
                // An app that does not work is unresolved, whatever could not be read.
                let failure = self.held().then(|| Failure::Unreadable(format!("{error:#}")));
                graded.failures.extend(failure.map(|failure| (String::new(), failure)));
            }
        }
        if graded.failures.iter().any(|(_, failure)| failure.rules_out_a_repair()) {
            self.held_since = None;
        }
        self.graded = graded;
    }

    /// With the checks of the end added.
    async fn graded_at_the_end(&self, episodes: &Episodes, episode_ref: EpisodeRef<'_>) -> Graded {
        let (mut graded, unread) = (self.graded.clone(), Inventory::default());
        let moment = self.moment(episodes, episode_ref, &unread);
        episode_ref
            .status
            .baselines
            .evaluate(When::AtTheEnd, &moment, &mut graded)
            .await;
        graded
    }
}

/// One look, with no hold window: it can resolve nothing.
pub async fn grade_now(episodes: &Episodes, episode_ref: EpisodeRef<'_>, wrote: bool) -> Result<Verdict, Stale> {
    let restart_test = episode_ref.status.restart_test.clone().filter(|_| !wrote);
    Ok(Verdict {
        restart_test,
        ..watch::once(episodes, episode_ref).await?
    })
}

pub async fn grade_until_stable(
    episodes: &Episodes,
    episode_ref: EpisodeRef<'_>,
    limits: Limits,
) -> Result<Verdict, Stale> {
    let mut test = episode_ref.status.restart_test.clone().filter(|_| !limits.wrote);
    let has_time = || {
        (limits.last_since)
            .is_some_and(|since| episodes.now().since(since) < MAX_VERDICT + episode_ref.rules.start_time())
    };
    loop {
        let running = restart_test::await_last_act(episodes, episode_ref, test.as_mut(), limits.deadline).await;
        let Watched { mut verdict, end } = match running {
            Some(why) => Watched {
                verdict: watch::once(episodes, episode_ref).await?,
                end: End::Undecided(why),
            },
            None => watch::until_stable(episodes, episode_ref, limits, test.as_ref()).await?,
        };
        if let End::Undecided(why) = end {
            verdict.undecided = has_time().then_some(why);
            return Ok(Verdict {
                restart_test: test,
                ..verdict
            });
        }
        if let Some(test) = &mut test {
            restart_test::judge(episodes, episode_ref, test, &verdict).await;
        }
        verdict.restart_test = test.take();
        let has_worked = verdict.held();
        if has_worked || verdict.restart_test.is_some() || limits.last_since.is_some() {
            verdict.inspect(episodes, episode_ref, limits.deadline).await;
        }
        if matches!(verdict.inspected, Some(None)) {
            verdict.undecided = has_time().then(|| UNREAD.to_owned());
        }
        if !verdict.held() {
            let changed = verdict
                .restart_test
                .as_ref()
                .map(|test| test.since)
                .max(limits.last_since);
            let may_drain = has_worked && has_time() && changed.is_some_and(|at| episodes.now().since(at) < MAX_DRAIN);
            if may_drain {
                let trend = declared::are_improving(episodes, episode_ref, &verdict.graded);
                match timeout_at(limits.deadline, trend).await {
                    Ok(true) => {
                        test = verdict.restart_test;
                        continue;
                    }
                    Ok(false) => {}
                    Err(_) => verdict.undecided = Some("a check may still be improving".to_owned()),
                }
            }
            return Ok(verdict);
        }
        match restart_test::go_on(episodes, episode_ref, &verdict).await {
            Ok(Next::Watch(further)) => test = Some(further),
            // With a shell, the agent may be half-way through bringing the data back.
            Ok(Next::StopAtHarm) if limits.last_since.is_none() && verdict.has_a_shell(episode_ref) => {
                verdict.held_since = None;
                verdict.graded.failures.push((String::new(), Failure::NotResolved));
                return Ok(verdict);
            }
            Ok(Next::StopAtHarm | Next::NothingLeft) => return Ok(verdict),
            Err(error) => {
                verdict.held_since = None;
                verdict
                    .graded
                    .failures
                    .push((String::new(), Failure::Unreadable(format!("{error:#}"))));
                return Ok(verdict);
            }
        }
    }
}

/// Refuses a last verdict against the agent while Kubernetes itself may be what is slow.
pub fn check_fair(episodes: &Episodes, verdict: &Verdict) -> Result<(), Stale> {
    (verdict.held() || !episodes.cluster.caches.pods.had_outage_within(AFTER_AN_OUTAGE))
        .then_some(())
        .ok_or(Stale)
}
