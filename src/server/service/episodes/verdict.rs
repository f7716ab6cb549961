//! The second half of a step: watch the app, decide whether the episode ends, and record what came of it.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::{
    ANSWER_WITHIN, EpisodeService, Error, shown,
    step::{ActionResult, StepInProgress},
};
use crate::{
    actions::types::Action,
    cluster::caches::Stale,
    episodes::{
        self, AWAIT_RETRY, EpisodeRef,
        crd::AwaitedVerdict,
        grading::{
            self,
            outcome::{self, AfterStep},
        },
        lifecycle::judge::{self, Conclusion, Limits, Verdict},
        other_objects,
        types::{Outcome, Stepped},
    },
    util::{clock::Time, input},
};

/// Kept back from watching, for the last checks and the last write.
pub const TO_CONCLUDE: Duration = Duration::from_secs(8);

impl EpisodeService {
    pub(super) async fn conclude_step(
        &self,
        in_progress: &StepInProgress,
        action: Option<&Action>,
        ActionResult { mut info, wrote }: ActionResult,
        arrived: Instant,
    ) -> Result<Stepped, Error> {
        let (episodes, episode_ref) = (&*self.episodes, EpisodeRef::of(&in_progress.with_step)?);
        let (status, rules) = (episode_ref.status, episode_ref.rules);
        let submitted = status
            .awaits_verdict
            .map_or(matches!(action, Some(Action::Submit(_))), |it| it.submitted);
        let out_of_steps = status.steps.len() as i32 >= rules.max_steps;
        let last_since = status
            .awaits_verdict
            .map(|it| it.since)
            .or((submitted || out_of_steps).then(|| episodes.now()));
        let deadline = arrived + ANSWER_WITHIN - TO_CONCLUDE;
        let other_objects = match action {
            Some(Action::Apply(_) | Action::Delete(_) | Action::Wait(_)) => {
                other_objects::list(episodes, episode_ref).await
            }
            _ => status.other_objects.clone(),
        };
        let (mut verdict, last_since) = self.judge(episode_ref, action, wrote, last_since, deadline).await?;

        // An agent that only looks round a control must still say that nothing is wrong.
        let only_looks =
            rules.control && last_since.is_none() && matches!(action, Some(Action::Exec(_) | Action::Wait(_)));
        let ending = outcome::ending(AfterStep {
            submitted,
            held: verdict.held() && !only_looks,
            out_of_steps,
            out_of_time: last_since.is_some(),
            fault_ended_early: episodes.fault_ended_early(episode_ref).is_some(),
        });
        info.pending = verdict.undecided.clone();
        let (mut potential, mut cost) = (verdict.potential(status, wrote), 0.0);
        if let Some(reason) = ending.filter(|_| info.pending.is_none()) {
            judge::check_fair(episodes, &verdict)?;
            let result;
            Conclusion {
                result,
                potential,
                cost,
            } = judge::conclude(episodes, episode_ref, &mut verdict, reason).await;
            (info.result, info.truncated) = (Some(result), Some(!submitted && !verdict.held()));
        }
        let outcome = info.result.as_ref().map(|result| result.outcome);
        // A step is rewarded once, when its verdict has come.
        let reward = info
            .pending
            .is_none()
            .then(|| grading::reward(status.potential, potential, rules.max_steps, outcome) - cost);
        let awaits_verdict = last_since
            .filter(|_| info.pending.is_some())
            .map(|since| AwaitedVerdict {
                since,
                submitted,
                asked_for_until: episodes.now() + AWAIT_RETRY,
            });
        // Before the result is stored, which sets the clean-up going.
        let mut observation = shown(episodes.observe(episode_ref)?, episode_ref.episode);
        observation.other_objects.clone_from(&other_objects);
        episodes
            .update(in_progress.stored(), |stored| {
                verdict.record(episodes, episode_ref, wrote, stored);
                stored.steps.clone_from(&status.steps);
                stored.written |= wrote;
                stored.other_objects.clone_from(&other_objects);
                stored.awaits_verdict = awaits_verdict.or(status.awaits_verdict.filter(|_| outcome.is_some()));
                if reward.is_some() && outcome != Some(Outcome::HarnessError) {
                    stored.potential = potential;
                }
                if let Some(record) = stored.steps.last_mut() {
                    record.reward = reward;
                    record.error = info
                        .error
                        .as_deref()
                        .map(|error| input::clip(error, 300))
                        .or(record.error.take());
                }
                if let Some(result) = &info.result {
                    episodes::finish(stored, result.clone(), episodes.now());
                }
            })
            .await?;
        Ok(Stepped {
            observation,
            reward: reward.unwrap_or_default(),
            done: outcome.is_some(),
            info,
        })
    }

    /// `last_since` is when a last verdict was first asked for. It comes back set if the time limit has passed meanwhile.
    async fn judge(
        &self,
        episode_ref: EpisodeRef<'_>,
        action: Option<&Action>,
        wrote: bool,
        last_since: Option<Time>,
        deadline: Instant,
    ) -> Result<(Verdict, Option<Time>), Stale> {
        let pause = match action {
            Some(Action::Wait(wait)) => Some(wait.duration()),
            _ => None,
        };
        let settles = episode_ref.episode.spec.settle && (wrote || pause.is_some() && episode_ref.status.written);
        let patience = match last_since {
            Some(_) => Some(judge::BEFORE_A_VERDICT.max(pause.unwrap_or_default())),
            None => settles.then(|| pause.unwrap_or(judge::AFTER_A_WRITE)),
        };
        let limits = |patience, last_since| Limits {
            patience,
            deadline,
            last_since,
            wrote,
            ran_a_program: last_since.is_none() && matches!(action, Some(Action::Exec(_))),
        };
        let verdict = match patience {
            Some(patience) => {
                judge::grade_until_stable(&self.episodes, episode_ref, limits(patience, last_since)).await?
            }
            None => {
                sleep_until((Instant::now() + pause.unwrap_or_default()).min(deadline)).await;
                judge::grade_now(&self.episodes, episode_ref, wrote).await?
            }
        };
        if last_since.is_some() || verdict.held() || !episode_ref.is_out_of_time(self.episodes.now()) {
            return Ok((verdict, last_since));
        }
        // The limit passed during this step, and a repair made before it still gets its hold window.
        let limits = limits(Duration::ZERO, episode_ref.status.deadline);
        Ok((
            judge::grade_until_stable(&self.episodes, episode_ref, limits).await?,
            limits.last_since,
        ))
    }
}
