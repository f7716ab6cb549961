//! The switch that aborts every fault, and holds experiments, schedules and repairs. It is one ConfigMap.

use std::fmt;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client,
    api::{Patch, PatchParams},
};
use serde_json::json;

use super::Cluster;

pub const NAME: &str = "breakfix-pause";
/// Admission lets a user write only their own name here.
const PAUSED_BY: &str = "pausedBy";

pub struct Pause {
    pub by: String,
}

impl Pause {
    fn of(switch: &ConfigMap) -> Option<Self> {
        Some(Self {
            by: switch.data.as_ref()?.get(PAUSED_BY)?.clone(),
        })
    }
}

impl fmt::Display for Pause {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "breakfix was paused by {}", self.by)
    }
}

/// From the cache, for what is under way.
pub fn seen(cluster: &Cluster) -> Option<Pause> {
    Pause::of(&cluster.caches.configmaps.get(&cluster.settings.namespace, NAME)?.object)
}

/// Read live, before anything is begun.
pub async fn read(cluster: &Cluster) -> kube::Result<Option<Pause>> {
    Ok(cluster.system_api().get_opt(NAME).await?.as_ref().and_then(Pause::of))
}

/// `by` is the client's own user name, or `None` to resume.
pub async fn set(client: Client, system_namespace: &str, by: Option<&str>) -> kube::Result<()> {
    let patch = Patch::Merge(json!({"data": {PAUSED_BY: by}}));
    let api = Api::<ConfigMap>::namespaced(client, system_namespace);
    api.patch(NAME, &PatchParams::default(), &patch).await.map(drop)
}
