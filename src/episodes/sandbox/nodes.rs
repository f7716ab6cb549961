//! The nodes of an episode that has the cluster to itself: marked for admission while it lasts, and put back after.

use anyhow::Result;
use k8s_openapi::api::core::v1::Node;
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use serde_json::Value;

use crate::{
    cluster::{Cluster, KubeContext, undo::Undoer},
    episodes::{EpisodeRef, rules::episode_nodes},
    objects::{labels, nodes},
};

/// The patches, by node, that the marks still need.
pub fn missing_marks(cluster: &Cluster, episode_ref: EpisodeRef<'_>) -> Vec<(String, Value)> {
    let all = cluster.caches.nodes.list("");
    episode_nodes::marks(
        &Vec::from_iter(all.iter().map(|seen| &seen.object)),
        &episode_ref.status.nodes,
        episode_ref.account,
    )
}

pub async fn mark(cluster: &Cluster, episode_ref: EpisodeRef<'_>) -> Result<()> {
    let params = PatchParams {
        field_manager: Some(labels::DEPLOYER.to_owned()),
        ..PatchParams::default()
    };
    for (name, patch) in missing_marks(cluster, episode_ref) {
        let api = Api::<Node>::all(cluster.client.clone());
        api.patch_metadata(&name, &params, &Patch::Merge(patch))
            .await
            .doing("marking the episode's node")?;
    }
    Ok(())
}

/// Why the episode may no longer change one of its nodes, if it may not.
pub fn withdrawn(cluster: &Cluster, episode_ref: EpisodeRef<'_>) -> Option<String> {
    let mut held = episode_ref
        .status
        .nodes
        .iter()
        .filter_map(|record| cluster.caches.nodes.get("", &record.name));
    held.find_map(|node| nodes::check_expendable(&node).err().map(|refusal| refusal.0))
}

pub async fn restore(cluster: &Cluster, episode_ref: EpisodeRef<'_>) -> Result<()> {
    let mut edits = Vec::new();
    for before in &episode_ref.status.nodes {
        let node = Api::<Node>::all(cluster.client.clone())
            .get_opt(&before.name)
            .await
            .doing("reading a node")?;
        edits.extend(node.and_then(|node| episode_nodes::edit(before, &node, episode_ref.created())));
    }
    let undoer = Undoer {
        client: &cluster.client,
        namespace: "",
        field_manager: labels::DEPLOYER,
        edits: &edits,
    };
    undoer.restore_objects().await.doing("putting a node back").map(drop)
}
