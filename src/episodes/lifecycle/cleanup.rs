//! Ends an episode that no step ended, and gives back all that it took.

use anyhow::Result;
use kube::api::DeleteParams;

use super::judge;
use crate::{
    cluster::{self, KubeContext},
    episodes::{
        EpisodeRef, Episodes,
        crd::{ENDED_EARLY, Episode, EpisodeStatus},
        finish,
        sandbox::nodes,
        types::{EpisodeResult, Phase},
    },
    faults::crd::Fault,
};

pub enum Ending {
    /// It is graded as if it had been submitted.
    OutOfTime,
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
    let (verdict, reason) = match ending {
        Ending::OutOfTime => {
            let verdict =
                judge::grade_until_stable(episodes, episode_ref, judge::AFTER_A_WRITE, cluster::after(20)).await?;
            judge::check_fair(episodes, &verdict)?;
            (verdict, "the time limit passed")
        }
        Ending::Abandoned => (
            judge::grade_now(episodes, episode_ref).await?,
            "the episode was deleted",
        ),
    };
    let result = judge::conclude(episodes, episode_ref, &verdict, false, reason)
        .await
        .result;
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
