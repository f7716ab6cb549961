//! The ResourceQuota `guard` of an episode's own namespace.

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::ResourceQuota;
use kube::{
    Api, Client,
    api::{Patch, PatchParams},
};
use serde_json::json;

use crate::{
    cluster::{Cluster, KubeContext, rbac},
    episodes::EpisodeRef,
    objects::labels,
    scenarios::rules::quota::Quota,
};

fn api(client: &Client, episode_ref: EpisodeRef<'_>) -> Api<ResourceQuota> {
    Api::namespaced(client.clone(), episode_ref.namespace)
}

/// Before the app is deployed.
pub async fn make(cluster: &Cluster, episode_ref: EpisodeRef<'_>, quota: &Quota) -> Result<()> {
    let quota = json!({"metadata": {"name": labels::GUARD_QUOTA}, "spec": {"hard": quota.at_creation()}});
    rbac::ensure(&api(&cluster.client, episode_ref), quota)
        .await
        .doing("creating the ResourceQuota")
}

pub async fn complete(cluster: &Cluster, episode_ref: EpisodeRef<'_>, quota: &Quota) -> Result<()> {
    let hard = quota.after_the_faults();
    let params = PatchParams {
        field_manager: Some(labels::DEPLOYER.to_owned()),
        ..PatchParams::default()
    };
    let patch = Patch::Merge(json!({"spec": {"hard": hard}}));
    api(&cluster.client, episode_ref)
        .patch(labels::GUARD_QUOTA, &params, &patch)
        .await
        .doing("completing the quota")
        .map(drop)
}

pub async fn check_counted(deployer: &Client, episode_ref: EpisodeRef<'_>) -> Result<()> {
    let quota = api(deployer, episode_ref).get(labels::GUARD_QUOTA).await;
    let status = quota.doing("reading the quota")?.status.unwrap_or_default();
    let counted = status
        .used
        .is_some_and(|used| Some(used.len()) == status.hard.map(|hard| hard.len()));
    ensure!(counted, "the namespace's quota was not counted in time");
    Ok(())
}
