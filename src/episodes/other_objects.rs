//! Names the objects that no cache holds, so that an agent need not guess which kinds to list.

use std::time::Duration;

use futures::future::try_join_all;
use kube::{ResourceExt, api::ListParams};
use tokio::time::timeout;

use super::{EpisodeRef, Episodes, sandbox::own_namespace::AGENT_BINDING};
use crate::{
    cluster::{self, KubeContext},
    objects::{kinds, labels},
};

const KINDS: [&str; 12] = [
    "CronJob",
    "Ingress",
    "Job",
    "LimitRange",
    "NetworkPolicy",
    "PersistentVolumeClaim",
    "PodDisruptionBudget",
    "ResourceQuota",
    "Role",
    "RoleBinding",
    "Secret",
    "ServiceAccount",
];
/// Every episode has these, and they are never the cause.
const ALWAYS_THERE: [(&str, &str); 5] = [
    ("NetworkPolicy", labels::GUARD_POLICY),
    ("ResourceQuota", labels::GUARD_QUOTA),
    ("RoleBinding", AGENT_BINDING),
    ("RoleBinding", labels::DEPLOYER),
    ("ServiceAccount", "default"),
];
const MAX_OF_A_KIND: u32 = 40;
const TIME_LIMIT: Duration = Duration::from_secs(2);

/// Each as `Kind/name`, in order. If the cluster does not answer, they are those that were last seen.
pub async fn list(episodes: &Episodes, episode_ref: EpisodeRef<'_>) -> Vec<String> {
    let listing = async {
        // In a team's namespace the deployer may read what the agent may.
        let client = &episodes.sandbox(episode_ref).deployer().await?;
        let of_a_kind = async |kind: &kinds::Kind| {
            let api = cluster::dynamic(client, *kind, episode_ref.namespace);
            let listed = api.list_metadata(&ListParams::default().limit(MAX_OF_A_KIND)).await;
            let names = listed
                .doing_unless(403, "listing")?
                .into_iter()
                .flatten()
                .map(|it| it.name_any());
            let telling = names.filter(|name| !ALWAYS_THERE.contains(&(kind.name, name)));
            anyhow::Ok(Vec::from_iter(telling.map(|name| format!("{}/{name}", kind.name))))
        };
        let wanted = Vec::from_iter(
            kinds::ALL
                .iter()
                .filter(|kind| KINDS.contains(&kind.name))
                .map(of_a_kind),
        );
        let mut all = try_join_all(wanted).await?.concat();
        all.sort();
        anyhow::Ok(all)
    };
    match timeout(TIME_LIMIT, listing).await {
        Ok(Ok(all)) => all,
        _ => episode_ref.status.other_objects.clone(),
    }
}
