//! Prepares Episodes, ends those that run out of time or lose their fault, cleans up and prunes.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use kube::{ResourceExt, api::DeleteParams, runtime::controller::Action};

use super::{
    EpisodeRef, Episodes,
    crd::{CLEANED_UP, Episode, EpisodeStatus, Reuse},
    lifecycle::{
        admit::{self, Admitted},
        cleanup::{self, Ending},
        prepare,
    },
    rules::phases::{self, Facts, Next},
    sandbox::{nodes, own_namespace},
    types::Phase,
};
use crate::{
    cluster::{
        self, KubeContext,
        reconcile::{RETRY_AFTER, has_finalizer, set_finalizer},
    },
    util::clock::Time,
};

/// Time for the longest hold window, and for the app to come up before it.
const GRADING_PER_RECONCILE_SECONDS: u64 = 40;

pub async fn reconcile(cached: Episode, episodes: Arc<Episodes>) -> Result<Action> {
    // It looks at every episode, and running ones are reconciled again and again.
    if cached.phase() != Phase::Running {
        episodes.forget_the_finished();
    }
    // Without the lock, so that it holds up no step.
    if let Next::Wait(time) = decide(&cached, &episodes) {
        return Ok(Action::requeue(time));
    }
    let (id, api) = (cached.name_any(), episodes.api());
    let _lock = episodes.lock(&id).await;
    let Some(episode) = api.get_opt(&id).await.doing("reading the episode")? else {
        return Ok(Action::await_change());
    };
    match decide(&episode, &episodes) {
        Next::Wait(time) => return Ok(Action::requeue(time)),
        Next::Admit => {
            let episode = set_finalizer(&api, episode, true).await?;
            match admit::run(&episodes, &episode).await? {
                Admitted::NoPlace => return Ok(Action::requeue(RETRY_AFTER)),
                Admitted::Failed => {}
                Admitted::Yes(episode) => return prepare::run(&episodes, *episode, false).await.map(|()| at_once()),
            }
        }
        Next::Prepare => return prepare::run(&episodes, episode, true).await.map(|()| at_once()),
        Next::MarkNodes => {
            nodes::mark(&episodes.cluster, EpisodeRef::of(&episode)?).await?;
            return Ok(Action::requeue(RETRY_AFTER));
        }
        Next::Grade => {
            let deadline = cluster::after(GRADING_PER_RECONCILE_SECONDS);
            cleanup::end(&episodes, &episode, Ending::Unattended { deadline }).await?;
            return Ok(at_once());
        }
        Next::Abandon => drop(cleanup::end(&episodes, &episode, Ending::Abandoned).await?),
        Next::CleanUp => return clean_up(&episode, &episodes).await,
        Next::RemoveFinalizer => {
            delete_kept_namespace(&episode, &episodes).await?;
            set_finalizer(&api, episode, false).await?;
        }
        Next::Delete => {
            delete_kept_namespace(&episode, &episodes).await?;
            api.delete_opt(&id, &DeleteParams::background())
                .await
                .doing("deleting the episode")?;
        }
    }
    Ok(Action::await_change())
}

async fn delete_kept_namespace(episode: &Episode, episodes: &Episodes) -> Result<()> {
    if episode.keeps_namespace() {
        own_namespace::delete_namespace(&episodes.cluster, EpisodeRef::of(episode)?).await?;
    }
    Ok(())
}

fn at_once() -> Action {
    Action::requeue(Duration::ZERO)
}

/// Also starts the prober of an episode that this server has taken over.
fn decide(episode: &Episode, episodes: &Episodes) -> Next {
    let mut facts = Facts {
        has_finalizer: has_finalizer(episode),
        retention: episodes.cluster.settings.retention,
        ..Facts::default()
    };
    match (episode.phase(), EpisodeRef::of(episode)) {
        (Phase::Running, Ok(episode_ref)) => {
            episodes.prober(episode_ref);
            facts.fault_ended_early = episodes.fault_ended_early(episode_ref).is_some();
            facts.nodes_lack_marks = !nodes::missing_marks(&episodes.cluster, episode_ref).is_empty();
        }
        (Phase::Prepared, Ok(episode_ref)) => {
            episodes.prober(episode_ref);
            facts.is_expired = episodes.is_expired(episode_ref);
        }
        (_, parts) => facts.is_expired = parts.is_err(),
    }
    phases::next(episode, facts, episodes.now())
}

async fn clean_up(episode: &Episode, episodes: &Episodes) -> Result<Action> {
    let mut status = episode.status.clone().unwrap_or_default();
    let outcome = cleanup::run(episodes, episode, &mut status).await;
    match &outcome {
        Ok(None) => status = result_alone(status, episodes.now()),
        Ok(Some(what)) => status
            .conditions
            .set(CLEANED_UP, false, "Waiting", what, episodes.now()),
        Err(error) => status
            .conditions
            .set(CLEANED_UP, false, "Failing", &format!("{error:#}"), episodes.now()),
    }
    if episode.status.as_ref() != Some(&status) {
        episodes.update(episode, |stored| stored.clone_from(&status)).await?;
    }
    outcome.map(|_| Action::requeue(Duration::from_millis(500)))
}

/// What is kept for `episodes.retention`: all that the API still shows, and nothing that only the grade or the undo needed.
fn result_alone(mut status: EpisodeStatus, now: Time) -> EpisodeStatus {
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
        .set(CLEANED_UP, true, "Done", left.as_deref().unwrap_or(rest), now);
    let (nodes, edits, objects, baselines) = Default::default();
    EpisodeStatus {
        nodes,
        edits,
        objects,
        baselines,
        failing_at_start: Vec::new(),
        specs_at_start: Default::default(),
        ledger: None,
        reuse: status.reuse.map(|reuse| Reuse {
            earlier_episodes: reuse.earlier_episodes,
            ..Reuse::default()
        }),
        restart_test: None,
        ..status
    }
}
