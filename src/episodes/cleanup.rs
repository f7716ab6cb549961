//! Ends an episode that no step ended, and gives back all that it took.

use anyhow::Result;
use k8s_openapi::api::core::v1::Node;
use kube::{
    Api,
    api::{DeleteParams, Patch, PatchParams},
};

use super::{Episodes, Play, finish, guest, judge, sandbox};
use crate::{
    cluster::{self, Doing},
    crd::{episode::Episode, fault::Fault},
    model::episode::{EpisodeResult, Phase},
    safety::nodes,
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
            let result = EpisodeResult::harness_error("the episode was ended before it began", 0);
            return episodes.update(episode, |status| finish(status, result.clone())).await;
        }
        Phase::Running => {}
    }
    let play = Play::of(episode)?;
    let (verdict, reason) = match ending {
        Ending::OutOfTime => {
            let verdict = judge::watch(episodes, play, judge::AFTER_A_WRITE, cluster::after(20)).await?;
            judge::check_fair(episodes, &verdict)?;
            (verdict, "the time limit passed")
        }
        Ending::Abandoned => (judge::glance(episodes, play)?, "the episode was deleted"),
    };
    let result = judge::conclude(episodes, play, &verdict, false, reason).await;
    episodes.update(episode, |status| finish(status, result.clone())).await
}

/// Returns what it is still waiting for. It is safe to call again.
pub async fn run(episodes: &Episodes, episode: &Episode) -> Result<Option<String>> {
    let Ok(play) = Play::of(episode) else { return Ok(None) };
    let cluster = &episodes.cluster;
    // First, so that no undo starts pods that nobody wants, and the agent cannot change a node again.
    sandbox::close(cluster, play).await?;

    let mut waiting = None;
    for name in play.fault_names() {
        if cluster.home::<Fault>().delete_opt(&name, &DeleteParams::default()).await.doing("ending a fault")?.is_some()
        {
            waiting = Some(format!("Fault {name} is being undone"));
        }
    }
    let api = Api::<Node>::all(cluster.client.clone());
    for before in &play.status.nodes {
        let Some(node) = api.get_opt(&before.name).await.doing("reading a node")? else { continue };
        // An admin who has since withdrawn the node has the last word on it.
        let patch =
            nodes::restoring_patch(&node, before).filter(|_| nodes::may_change(&node, &cluster.settings.node).is_ok());
        if let Some(patch) = patch {
            let restored = api.patch(&before.name, &PatchParams::default(), &Patch::Merge(patch)).await;
            restored.doing_unless(409, "restoring a node")?;
            waiting = Some(format!("node {} is being restored", before.name));
        }
    }
    if play.rules.guest && waiting.is_none() {
        guest::restore(cluster, play).await?;
        sandbox::leave(cluster, play).await?;
    }
    Ok(waiting)
}
