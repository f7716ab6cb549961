//! The quota `guard` of an episode's own namespace: a count for every kind that the episode's token may create.
//!
//! Counts only. A quota on CPU or memory would refuse pods that set none, and with them some honest repairs.

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::ResourceQuota;
use kube::{
    Api, Client,
    api::{Patch, PatchParams},
};
use serde_json::json;

use crate::{
    cluster::{Cluster, KubeContext},
    episodes::{EpisodeRef, sandbox},
    objects::labels,
};

fn api(client: &Client, episode_ref: EpisodeRef<'_>) -> Api<ResourceQuota> {
    Api::namespaced(client.clone(), episode_ref.namespace)
}

/// Before the app is deployed.
pub async fn make(cluster: &Cluster, episode_ref: EpisodeRef<'_>) -> Result<()> {
    let hard = json!({"pods": "30", "services": "15", "services.nodeports": "0", "services.loadbalancers": "0",
        "configmaps": "30", "secrets": "30", "persistentvolumeclaims": "10", "requests.storage": "2Gi",
        "count/deployments.apps": "15", "count/statefulsets.apps": "10", "count/jobs.batch": "20",
        "count/cronjobs.batch": "5", "count/replicasets.apps": "200"});
    let quota = json!({"metadata": {"name": labels::GUARD_QUOTA}, "spec": {"hard": hard}});
    sandbox::create(&api(&cluster.client, episode_ref), quota)
        .await
        .map(drop)
}

/// After it. Kubernetes refuses a kind that it has yet to count, which would hold up the namespace's first bindings and
/// account, and for half a minute after an install its scalers.
pub async fn complete(cluster: &Cluster, episode_ref: EpisodeRef<'_>) -> Result<()> {
    if episode_ref.rules.in_existing_namespace {
        return Ok(());
    }
    let hard = json!({"resourcequotas": "5", "count/limitranges": "5", "count/serviceaccounts": "20",
        "count/roles.rbac.authorization.k8s.io": "20", "count/rolebindings.rbac.authorization.k8s.io": "20",
        "count/horizontalpodautoscalers.autoscaling": "25", "count/stackablescalers.autoscaling.stackable.tech": "25",
        "count/networkpolicies.networking.k8s.io": "20", "count/poddisruptionbudgets.policy": "25"});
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
