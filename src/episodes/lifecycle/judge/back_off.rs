//! Ends the wait of a controller that was refused a pod. That wait doubles each time, up to a quarter of an hour.

use anyhow::Result;
use k8s_openapi::api::apps::v1::ReplicaSet;
use kube::{
    Api, ResourceExt,
    api::{ListParams, Patch, PatchParams},
};
use serde_json::json;

use crate::{
    cluster,
    episodes::{EpisodeRef, Episodes, grading::inventory},
    objects::{health::Workload, kinds, labels},
};

/// Any write to its object has a controller try again at once.
const RETRIED_AT: &str = "retried-at";

/// It changes no spec, so it can repair nothing. A team's objects get no annotation of ours.
pub async fn retry_creation(episodes: &Episodes, episode_ref: EpisodeRef<'_>) {
    if !episodes.sandbox(episode_ref).is_shared()
        && let Err(error) = touch_the_refused(episodes, episode_ref).await
    {
        tracing::debug!("could not end a controller's back-off: {error:#}");
    }
}

async fn touch_the_refused(episodes: &Episodes, episode_ref: EpisodeRef<'_>) -> Result<()> {
    let (client, namespace) = (&episodes.cluster.client, episode_ref.namespace);
    let snapshot = episodes.cluster.caches.brief_snapshot(namespace)?;
    let mut refused = Vec::new();
    for (workload, _) in inventory::graded(episode_ref.rules, &snapshot) {
        let lacks_pods = workload.generation_observed() && workload.counts().existing < workload.counts().wanted;
        match workload {
            Workload::StatefulSet(_) if lacks_pods => refused.push((kinds::STATEFUL_SET, workload.name().to_owned())),
            Workload::Deployment(_) if workload.replica_failure().is_some() => {
                let sets = Api::<ReplicaSet>::namespaced(client.clone(), namespace)
                    .list(&ListParams::default())
                    .await?;
                let is_its = |set: &&ReplicaSet| {
                    set.owner_references()
                        .iter()
                        .any(|owner| Some(&owner.uid) == workload.metadata().uid.as_ref())
                };
                let wants_pods = |set: &&ReplicaSet| set.spec.as_ref().is_some_and(|spec| spec.replicas != Some(0));
                refused.extend(
                    sets.iter()
                        .filter(is_its)
                        .filter(wants_pods)
                        .map(|set| (kinds::REPLICA_SET, set.name_any())),
                );
            }
            _ => {}
        }
    }
    let params = PatchParams {
        field_manager: Some(labels::DEPLOYER.to_owned()),
        ..PatchParams::default()
    };
    let touch = Patch::Merge(json!({"metadata": {"annotations": {RETRIED_AT: episodes.now()}}}));
    for (kind, name) in refused {
        cluster::dynamic(client, kind, namespace)
            .patch(&name, &params, &touch)
            .await?;
    }
    Ok(())
}
