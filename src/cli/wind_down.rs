//! `wind-down`: the chart's last act before an uninstall.
//!
//! It stops the server and runs the controllers itself, so it works whether or not the server was alive, and nothing
//! is left running that could take a finalizer again. If it cannot finish, it brings the server back.

use std::{fmt::Debug, sync::Arc, time::Duration};

use anyhow::{Result, anyhow, bail, ensure};
use k8s_openapi::api::apps::v1::Deployment;
use kube::{
    Api, Resource, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams},
};
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::{sync::watch, time::Instant};

use super::serve::Installation;
use crate::{
    cluster::{
        self, Cluster, Doing,
        connection::Target,
        lease::{Candidate, Leader},
    },
    controllers,
    crd::{episode::Episode, fault::Fault, pool::NodePool},
    episodes::Episodes,
    signals,
};

const SERVER: &str = "breakfix";
/// Within the five minutes that Helm waits by default.
const LIMIT_SECONDS: u64 = 240;
const CHECK_EVERY: Duration = Duration::from_millis(500);

pub async fn run(installation: Installation, target: &Target) -> Result<()> {
    let pod = installation.pod.clone();
    let cluster = installation.connect(target, true).await?;
    let server = cluster.home::<Deployment>().get_opt(SERVER).await.doing("reading the server")?;
    let replicas = server.and_then(|server| server.spec?.replicas);
    scale_server(&cluster, Some(0)).await?;
    let mut lease = Candidate::new(cluster.home(), pod, watch::Sender::new(Leader::Unknown));
    let outcome = tokio::select! {
        outcome = let_go(&cluster, &mut lease, cluster::after(LIMIT_SECONDS)) => outcome,
        _ = signals::stop() => Err(anyhow!("it was stopped before all was undone")),
    };
    if outcome.is_err() {
        scale_server(&cluster, replicas).await?;
    }
    lease.release().await.and(outcome)
}

async fn scale_server(cluster: &Cluster, replicas: Option<i32>) -> Result<()> {
    let patch = Patch::Merge(json!({"spec": {"replicas": replicas}}));
    let scaled = cluster.home::<Deployment>().patch_scale(SERVER, &PatchParams::default(), &patch).await;
    scaled.doing_unless(404, "scaling the server").map(drop)
}

async fn let_go(cluster: &Arc<Cluster>, lease: &mut Candidate, deadline: Instant) -> Result<()> {
    cluster::until(deadline, || cluster.caches.check_fresh()).await?;
    tokio::time::timeout_at(deadline, lease.acquire()).await.map_err(|_| anyhow!("the server did not stop in time"))?;
    tokio::select! {
        lost = lease.hold() => lost,
        () = controllers::run(Arc::new(Episodes::new(cluster.clone()))) => bail!("the controllers stopped"),
        outcome = cluster::poll(deadline, CHECK_EVERY, || check_nothing_is_held(cluster)) => outcome,
    }
}

/// Episodes are deleted. Faults and NodePools are their authors', and stay.
async fn check_nothing_is_held(cluster: &Cluster) -> Result<()> {
    let episodes = cluster.home::<Episode>();
    for episode in episodes.list_metadata(&ListParams::default()).await.doing("listing episodes")? {
        episodes.delete_opt(&episode.name_any(), &DeleteParams::background()).await.doing("ending an episode")?;
    }
    let held = [
        held(episodes).await?,
        held(Api::<Fault>::all(cluster.client.clone())).await?,
        held(Api::<NodePool>::all(cluster.client.clone())).await?,
    ];
    let held = held.concat();
    ensure!(held.is_empty(), "not yet undone, as their conditions explain: {}", held.join(", "));
    Ok(())
}

async fn held<K>(api: Api<K>) -> Result<Vec<String>>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
{
    let listed = api.list_metadata(&ListParams::default()).await.doing("looking for finalizers")?;
    let ours = listed.iter().filter(|found| found.finalizers().iter().any(|name| name.starts_with("breakfix.dev/")));
    Ok(ours
        .map(|found| format!("{} {}/{}", K::kind(&()), found.namespace().unwrap_or_default(), found.name_any()))
        .collect())
}
