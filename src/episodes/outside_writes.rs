//! Reads the metadata of all that an episode's token may write, to see whether it did so without a step.

use std::time::Duration;

use anyhow::Result;
use futures::future::join_all;
use k8s_openapi::{api::rbac::v1::Role, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use kube::{Api, Client, api::ListParams};
use tokio::time::{Instant, timeout_at};

use super::{
    EpisodeRef,
    grading::outside_writes::{app_may_write, shows_in},
};
use crate::{
    cluster::{self, Cluster, connection},
    objects::{
        kinds::{self, Kind},
        undo,
    },
    scenarios::rules::resolved::Allowance,
};

/// The last step has little more than this left to answer in.
const TIME_LIMIT: Duration = Duration::from_secs(4);
const RETRY_EVERY: Duration = Duration::from_millis(250);
const READ_ONLY: [&str; 5] = ["Endpoints", "EndpointSlice", "Event", "ControllerRevision", "Ingress"];

/// What cannot be read shows no write. The result must not be lost for the sake of a mark.
pub async fn were_made(cluster: &Cluster, episode_ref: EpisodeRef<'_>) -> bool {
    let deadline = Instant::now() + TIME_LIMIT;
    let searching = cluster::poll(deadline, RETRY_EVERY, || search(cluster, episode_ref));
    let searched = timeout_at(deadline, searching).await;
    searched
        .unwrap_or_else(|late| Err(late.into()))
        .unwrap_or_else(|error| {
            tracing::warn!(
                namespace = episode_ref.namespace,
                "could not look for writes outside steps: {error:#}"
            );
            false
        })
}

async fn search(cluster: &Cluster, episode_ref: EpisodeRef<'_>) -> Result<bool> {
    let mut writable = writable_kinds(episode_ref);
    if writable.is_empty() {
        return Ok(false);
    }
    // The episode's own account reads, so that the server needs no right of its own to list Secrets.
    let token = connection::mint_token(&cluster.system_api(), episode_ref.account, Duration::ZERO).await?;
    let client = cluster.callers.with_token(&token)?;
    if !episode_ref.rules.in_existing_namespace {
        let roles = Api::<Role>::namespaced(client.clone(), episode_ref.namespace)
            .list(&from_any_cache())
            .await?;
        writable.retain(|kind| !app_may_write(*kind, &roles.items));
    }
    let found = join_all(writable.into_iter().map(|kind| search_kind(&client, episode_ref, kind))).await;
    if found.iter().any(|shown| matches!(shown, Ok(true))) {
        return Ok(true);
    }
    found.into_iter().try_for_each(|shown| shown.map(drop)).map(|()| false)
}

fn writable_kinds(episode_ref: EpisodeRef<'_>) -> Vec<Kind> {
    if episode_ref.status.reuse.is_some() {
        return Vec::new();
    }
    let in_namespace = match &episode_ref.rules.scope {
        None if !episode_ref.rules.in_existing_namespace => kinds::ALL,
        Some(scope) if scope.allow.contains(&Allowance::Kubectl) => &undo::KINDS,
        // In a team's namespace admission lets only steps write.
        _ => &[],
    };
    let writable = in_namespace
        .iter()
        .filter(|kind| kind.is_namespaced() && !READ_ONLY.contains(&kind.name));
    writable
        .copied()
        .chain(episode_ref.rules.exclusive.then_some(kinds::NODE))
        .collect()
}

async fn search_kind(client: &Client, episode_ref: EpisodeRef<'_>, kind: Kind) -> Result<bool> {
    let listed = cluster::dynamic(client, kind, episode_ref.namespace)
        .list_metadata(&from_any_cache())
        .await?;
    let is_in_reach = |metadata: &ObjectMeta| {
        let name = metadata.name.as_deref().unwrap_or_default();
        match kind {
            kinds::NODE => episode_ref.status.nodes.iter().any(|node| node.name == name),
            _ => episode_ref
                .rules
                .scope
                .as_ref()
                .is_none_or(|scope| scope.has(kind, name)),
        }
    };
    let since = (kind == kinds::NODE || episode_ref.rules.in_existing_namespace).then(|| episode_ref.created());
    Ok(listed
        .iter()
        .any(|object| is_in_reach(&object.metadata) && shows_in(&object.metadata, since)))
}

fn from_any_cache() -> ListParams {
    ListParams::default().match_any()
}
