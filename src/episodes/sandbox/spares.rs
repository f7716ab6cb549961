//! Spare apps. An episode that has ended holds its namespace until a later one has taken it, or its time is up.

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::Namespace;
use tokio::sync::MutexGuard;

use super::own_namespace::delete_namespace;
use crate::{
    cluster,
    episodes::{
        EpisodeRef, Episodes,
        crd::{Episode, Reuse},
        types::Phase,
    },
    objects::snapshot::Shared,
};

fn all(episodes: &Episodes) -> Vec<Shared<Episode>> {
    let cluster = &episodes.cluster;
    cluster.caches.of::<Episode>().list(&cluster.settings.namespace)
}

fn is_there(episodes: &Episodes, namespace: &str) -> bool {
    let found = episodes.cluster.caches.namespaces.get("", namespace);
    found.is_some_and(|found: Shared<Namespace>| found.metadata.deletion_timestamp.is_none())
}

/// Whether a later episode plays in the namespace, or has.
fn is_taken(all: &[Shared<Episode>], spare: EpisodeRef<'_>) -> bool {
    let number = |episode: &Episode| episode.reuse().map(|reuse| reuse.earlier_episodes);
    let mut later = all.iter().filter(|other| number(other) > number(spare.episode));
    later.any(|other| EpisodeRef::of(other).is_ok_and(|other| other.namespace == spare.namespace))
}

fn waits(episodes: &Episodes, all: &[Shared<Episode>], spare: EpisodeRef<'_>) -> bool {
    let until = spare.episode.reuse().and_then(|reuse| reuse.spare_until);
    until.is_some_and(|until| episodes.now() < until)
        && spare.episode.metadata.deletion_timestamp.is_none()
        && is_there(episodes, spare.namespace)
        // Its pods would be on the node that such an episode breaks or drains.
        && !all.iter().any(|other| other.phase() != Phase::Finished && episodes.is_exclusive(other))
        && !is_taken(all, spare)
}

/// The namespace that has waited longest, and its record for the next episode. The caller holds the admission lock.
pub fn oldest(episodes: &Episodes) -> Option<(String, Reuse)> {
    let all = all(episodes);
    let spares = all
        .iter()
        .filter_map(|episode| Some((EpisodeRef::of(episode).ok()?, episode.reuse()?)));
    let waiting = spares.filter(|(spare, _)| waits(episodes, &all, *spare));
    let (spare, reuse) = waiting.min_by_key(|(_, reuse)| reuse.spare_until)?;
    let next = Reuse {
        earlier_episodes: reuse.earlier_episodes + 1,
        ready_at: None,
        spare_until: None,
        ..reuse.clone()
    };
    Some((spare.namespace.to_owned(), next))
}

/// Takes the admission lock, once no spare app is about to come. A client resets as soon as its last episode has ended,
/// a moment before that one's app is a spare. Where that takes long, a new app would take longer.
pub async fn lock_after_those_just_ended(episodes: &Episodes) -> MutexGuard<'_, ()> {
    let is_undecided = |episode: &Shared<Episode>| {
        let is_leaving = episode.phase() == Phase::Finished && !episode.is_cleaned_up();
        is_leaving && episode.reuse().is_some_and(|reuse| reuse.spare_until.is_none())
    };
    let is_known = || oldest(episodes).is_some() || !all(episodes).iter().any(is_undecided);
    let deadline = cluster::after(10);
    loop {
        let waited = cluster::until(deadline, || is_known().then_some(()).ok_or(())).await;
        let admission_lock = episodes.admission_lock.lock().await;
        // Another reset may have taken the app that this one saw.
        if waited.is_err() || is_known() {
            return admission_lock;
        }
    }
}

/// Whether the app still waits. If not, and no episode has taken it, its namespace is deleted.
pub async fn keep(episodes: &Episodes, spare: EpisodeRef<'_>) -> Result<bool> {
    episodes.cluster.caches.check_fresh()?;
    if waits(episodes, &all(episodes), spare) {
        return Ok(true);
    }
    let _admission_lock = episodes.admission_lock.lock().await;
    if !is_taken(&all(episodes), spare) {
        delete_namespace(&episodes.cluster, spare).await?;
        cluster::until(cluster::after(10), || {
            ensure!(
                !is_there(episodes, spare.namespace),
                "the namespace's deletion was not seen in time"
            );
            Ok(())
        })
        .await?;
    }
    Ok(false)
}
