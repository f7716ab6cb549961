//! Reads what an agent may have changed. Most of these kinds are in no cache.

use std::{fmt::Debug, time::Duration};

use anyhow::{Context, Result};
use k8s_openapi::NamespaceResourceScope;
use kube::{Api, Client, Resource, ResourceExt, api::ListParams};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout_at};

use super::{EpisodeRef, Episodes, grading::inventory::Inventory, sandbox::own_namespace::AGENT_BINDING};
use crate::{
    cluster::{self, KubeContext},
    objects::labels,
};

const RETRY_EVERY: Duration = Duration::from_millis(500);
/// The least that a reading is given, however late it begins.
const MIN_TIME: Duration = Duration::from_secs(5);

/// It tries until the deadline, since a lost request or a busy cluster must not cost an episode its grade.
pub async fn read(episodes: &Episodes, episode_ref: EpisodeRef<'_>, deadline: Instant) -> Result<Inventory> {
    let deadline = deadline.max(Instant::now() + MIN_TIME);
    let reading = cluster::poll(deadline - RETRY_EVERY * 2, RETRY_EVERY, || {
        read_once(episodes, episode_ref)
    });
    let in_time = timeout_at(deadline, Box::pin(reading)).await;
    in_time.ok().context("the cluster did not list the namespace in time")?
}

async fn read_once(episodes: &Episodes, episode_ref: EpisodeRef<'_>) -> Result<Inventory> {
    let (sandbox, namespace) = (episodes.sandbox(episode_ref), episode_ref.namespace);
    let (client, mut found) = (&sandbox.deployer().await?, Inventory::default());
    (found.claims, found.accounts, found.cron_jobs) = tokio::try_join!(
        list(client, namespace),
        list(client, namespace),
        list(client, namespace)
    )?;
    if !sandbox.is_shared() {
        (found.quotas, found.limit_ranges, found.network_policies, found.budgets) = tokio::try_join!(
            list(client, namespace),
            list(client, namespace),
            list(client, namespace),
            list(client, namespace)
        )?;
        (found.jobs, found.roles, found.bindings) = tokio::try_join!(
            list(client, namespace),
            list(client, namespace),
            list(client, namespace)
        )?;
        found.secrets = Some(list(client, namespace).await?);
        found
            .network_policies
            .retain(|policy| policy.name_any() != labels::GUARD_POLICY);
        found.quotas.retain(|quota| quota.name_any() != labels::GUARD_QUOTA);
        found
            .bindings
            .retain(|binding| ![AGENT_BINDING, labels::DEPLOYER].contains(&&*binding.name_any()));
    }
    found.snapshot = episodes.cluster.caches.snapshot(namespace)?;
    Ok(found)
}

async fn list<K>(client: &Client, namespace: &str) -> Result<Vec<K>>
where
    K: Resource<Scope = NamespaceResourceScope, DynamicType = ()> + Clone + DeserializeOwned + Debug,
{
    let listed = Api::<K>::namespaced(client.clone(), namespace)
        .list(&ListParams::default())
        .await;
    Ok(listed.doing(&format!("listing {}", K::plural(&())))?.items)
}
