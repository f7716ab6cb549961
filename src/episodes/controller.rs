//! Prepares Episodes, ends those that run out of time or lose their fault, cleans up and prunes.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use kube::{ResourceExt, api::DeleteParams, runtime::controller::Action};

use super::{
    EpisodeRef, Episodes,
    crd::{CLEANED_UP, Episode, EpisodeStatus, INTERRUPTED},
    lifecycle::{
        cleanup::{self, Ending},
        prepare,
    },
    sandbox::{self, nodes},
    types::Phase,
};
use crate::{
    cluster::{
        KubeContext,
        reconcile::{RETRY_AFTER, has_finalizer, set_finalizer},
    },
    util::clock::Time,
};

/// This controller's watch on Faults may run ahead of the cache that it reads them from.
const RECHECK_EVERY: Duration = Duration::from_secs(2);

pub async fn reconcile(cached: Episode, episodes: Arc<Episodes>) -> Result<Action> {
    episodes.stop_idle_probers();
    if let Some(quiet) = nothing_to_do_for(&cached, &episodes) {
        return Ok(Action::requeue(quiet));
    }
    let (id, api) = (cached.name_any(), episodes.api());
    let _lock = episodes.lock(&id).await;
    let Some(episode) = api.get_opt(&id).await.doing("reading the episode")? else {
        return Ok(Action::await_change());
    };
    if let Some(quiet) = nothing_to_do_for(&episode, &episodes) {
        return Ok(Action::requeue(quiet));
    }
    let deleted = episode.metadata.deletion_timestamp.is_some();
    match episode.phase() {
        Phase::Finished => return after_the_end(episode, &episodes).await,
        _ if deleted => drop(cleanup::end(&episodes, &episode, Ending::Abandoned).await?),
        Phase::Pending => {
            if !prepare::run(&episodes, &set_finalizer(&api, episode, true).await?).await? {
                return Ok(Action::requeue(RETRY_AFTER));
            }
        }
        // Preparing begins and ends within one reconcile.
        Phase::Preparing => drop(episodes.fail(&episode, INTERRUPTED).await?),
        Phase::Prepared => {
            api.delete_opt(&id, &DeleteParams::background())
                .await
                .doing("discarding a prepared episode")?;
        }
        Phase::Running => match episodes.fault_ended_early(EpisodeRef::of(&episode)?) {
            Some(why) => drop(episodes.fail(&episode, &format!("the fault lapsed: {why}")).await?),
            None if EpisodeRef::of(&episode)?.is_out_of_time() => {
                drop(cleanup::end(&episodes, &episode, Ending::OutOfTime).await?)
            }
            None => {
                nodes::mark(&episodes.cluster, EpisodeRef::of(&episode)?).await?;
                return Ok(Action::requeue(RETRY_AFTER));
            }
        },
    }
    Ok(Action::await_change())
}

/// For an episode that is being played, or is only being kept. It takes no lock, so it holds up no step.
fn nothing_to_do_for(episode: &Episode, episodes: &Episodes) -> Option<Duration> {
    let status = episode
        .status
        .as_ref()
        .filter(|_| episode.metadata.deletion_timestamp.is_none())?;
    let left = match status.phase {
        Phase::Running => {
            let episode_ref = EpisodeRef::of(episode)
                .ok()
                .filter(|episode_ref| episodes.fault_ended_early(*episode_ref).is_none())?;
            episodes.prober(episode_ref);
            if !nodes::missing_marks(&episodes.cluster, episode_ref).is_empty() {
                return None;
            }
            status.deadline?.since(Time::now()).min(RECHECK_EVERY)
        }
        Phase::Prepared => {
            episodes.prober(
                EpisodeRef::of(episode)
                    .ok()
                    .filter(|episode_ref| !episodes.is_expired(*episode_ref))?,
            );
            RECHECK_EVERY
        }
        // A kept namespace holds the finalizer until the Episode is deleted or its retention ends.
        Phase::Finished if episode.is_cleaned_up() && (status.namespace_kept || !has_finalizer(episode)) => {
            (status.finished_at? + episodes.cluster.settings.retention).since(Time::now())
        }
        _ => return None,
    };
    Some(left).filter(|left| !left.is_zero())
}

async fn after_the_end(episode: Episode, episodes: &Episodes) -> Result<Action> {
    let api = episodes.api();
    if !episode.is_cleaned_up() {
        let mut status = episode.status.clone().unwrap_or_default();
        let outcome = cleanup::run(episodes, &episode, &mut status).await;
        match &outcome {
            Ok(None) => status = result_alone(status),
            Ok(Some(what)) => status.conditions.set(CLEANED_UP, false, "Waiting", what, Time::now()),
            Err(error) => status
                .conditions
                .set(CLEANED_UP, false, "Failing", &format!("{error:#}"), Time::now()),
        }
        if episode.status.as_ref() != Some(&status) {
            episodes.update(&episode, |stored| stored.clone_from(&status)).await?;
        }
        return outcome.map(|_| Action::requeue(Duration::from_millis(500)));
    }
    if episode.keeps_namespace() {
        sandbox::delete_namespace(&episodes.cluster, EpisodeRef::of(&episode)?).await?;
    }
    if has_finalizer(&episode) {
        set_finalizer(&api, episode, false).await?;
    } else {
        api.delete_opt(&episode.name_any(), &DeleteParams::background())
            .await
            .doing("pruning the episode")?;
    }
    Ok(Action::await_change())
}

/// What is kept for `episodes.retention`: all that the API still shows, and nothing that only the grade or the undo needed.
fn result_alone(mut status: EpisodeStatus) -> EpisodeStatus {
    let left = status
        .restored
        .take()
        .map(|restored| restored.left.join("; "))
        .filter(|left| !left.is_empty());
    let rest = if status.namespace_kept {
        "the namespace is kept as long as this Episode"
    } else {
        "nothing is left"
    };
    status
        .conditions
        .set(CLEANED_UP, true, "Done", left.as_deref().unwrap_or(rest), Time::now());
    let (nodes, edits, objects, probes, claims) = Default::default();
    EpisodeStatus {
        nodes,
        edits,
        objects,
        probes,
        claims,
        fingerprint: None,
        canary: None,
        ..status
    }
}
