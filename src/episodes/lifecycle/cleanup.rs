//! Ends an episode that no step ended, and gives back all that it took.

use anyhow::Result;
use kube::api::DeleteParams;
use tokio::time::Instant;

use super::judge::{self, Conclusion, Limits};
use crate::{
    cluster::KubeContext,
    episodes::{
        EpisodeRef, Episodes,
        crd::{ENDED_EARLY, Episode, EpisodeStatus},
        finish,
        grading::{
            self,
            outcome::{self, AfterStep},
        },
        sandbox::nodes,
        types::{EpisodeResult, Phase},
    },
    faults::crd::Fault,
};

pub enum Ending {
    /// It is graded as if it had been submitted. If that takes past the deadline, the episode runs on.
    Unattended { deadline: Instant },
    /// It is not held open for a hold window, so it cannot be resolved.
    Abandoned,
}

/// The caller holds the episode's lock.
pub async fn end(episodes: &Episodes, episode: &Episode, ending: Ending) -> Result<Episode> {
    match episode.phase() {
        Phase::Finished => return Ok(episode.clone()),
        Phase::Pending | Phase::Preparing | Phase::Prepared => {
            let result = EpisodeResult::harness_error(ENDED_EARLY, 0);
            return episodes
                .update(episode, |status| finish(status, result.clone(), episodes.now()))
                .await;
        }
        Phase::Running => {}
    }
    let episode_ref = EpisodeRef::of(episode)?;
    let (mut verdict, reason) = match ending {
        Ending::Unattended { deadline } => {
            let awaited = episode_ref.status.awaits_verdict;
            let last_since = awaited.map(|it| it.since).or(episode_ref.status.deadline);
            let limits = Limits {
                ran_a_program: false,
                patience: judge::AFTER_A_WRITE,
                deadline,
                last_since,
                wrote: false,
            };
            let verdict = judge::grade_until_stable(episodes, episode_ref, limits).await?;
            if verdict.undecided.is_some() {
                return episodes
                    .update(episode, |status| verdict.record(episodes, episode_ref, false, status))
                    .await;
            }
            judge::check_fair(episodes, &verdict)?;
            let reason = outcome::ending(AfterStep {
                submitted: awaited.is_some_and(|it| it.submitted),
                out_of_steps: episode_ref.status.steps.len() as i32 >= episode_ref.rules.max_steps && awaited.is_some(),
                out_of_time: true,
                ..AfterStep::default()
            });
            (verdict, reason.unwrap_or_default())
        }
        Ending::Abandoned => (
            judge::grade_now(episodes, episode_ref, false).await?,
            "the episode was ended by request",
        ),
    };
    let Conclusion {
        mut result,
        potential,
        cost,
    } = judge::conclude(episodes, episode_ref, &mut verdict, reason).await;
    result.final_reward = Some(grading::final_reward(episode_ref.status.potential, potential, result.outcome) - cost);
    episodes
        .update(episode, |status| finish(status, result.clone(), episodes.now()))
        .await
}

/// Returns what it is still waiting for. The caller stores `status`, in which it notes its progress, and calls again.
pub async fn run(episodes: &Episodes, episode: &Episode, status: &mut EpisodeStatus) -> Result<Option<String>> {
    let Ok(episode_ref) = EpisodeRef::of(episode) else {
        return Ok(None);
    };
    let cluster = &episodes.cluster;
    // First, so that no undo starts pods that nobody wants, and the agent cannot change a node again.
    let sandbox = episodes.sandbox(episode_ref);
    if status.reuse.as_ref().is_some_and(|reuse| reuse.spare_until.is_some()) {
        return sandbox.restore(status).await;
    }
    sandbox.close().await?;

    let mut waiting = None;
    for name in episode_ref.fault_names() {
        if cluster
            .system_api::<Fault>()
            .delete_opt(&name, &DeleteParams::default())
            .await
            .doing("ending a fault")?
            .is_some()
        {
            waiting = Some(format!("Fault {name} is being undone"));
        }
    }
    nodes::restore(cluster, episode_ref).await?;
    if waiting.is_none() {
        waiting = sandbox.restore(status).await?;
    }
    Ok(waiting)
}
