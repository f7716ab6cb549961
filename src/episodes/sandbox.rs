//! An episode's namespace, its quota and its identity.

use std::time::Duration;

use anyhow::{Result, anyhow};
use k8s_openapi::api::{
    core::v1::{Namespace, ResourceQuota, ServiceAccount},
    rbac::v1::{ClusterRoleBinding, RoleBinding},
};
use kube::{
    Api, Resource,
    api::{DeleteParams, PostParams},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Play;
use crate::{
    cluster::{self, Cluster, Doing},
    model::labels,
};

/// The chart's fixed roles.
const NAMESPACE_ROLE: &str = "breakfix-episode";
const NODE_READER_ROLE: &str = "breakfix-episode-node-reader";
const NODE_WRITER_ROLE: &str = "breakfix-episode-node-writer";

pub fn deployer() -> PostParams {
    PostParams { field_manager: Some(labels::DEPLOYER.to_owned()), dry_run: false }
}

async fn create<K>(api: &Api<K>, object: Value) -> Result<K>
where
    K: Resource<DynamicType = ()> + Clone + std::fmt::Debug + Serialize + DeserializeOwned,
{
    api.create(&deployer(), &serde_json::from_value(object)?).await.doing(&format!("creating the {}", K::kind(&())))
}

fn node_binding_name(namespace: &str) -> String {
    format!("breakfix-{namespace}")
}

pub async fn open(cluster: &Cluster, play: Play<'_>, deadline: Instant) -> Result<()> {
    let (client, name) = (&cluster.client, play.namespace);
    let labels = json!({labels::EPISODE: "true", "pod-security.kubernetes.io/enforce": "restricted"});
    let namespace: Namespace =
        create(&Api::all(client.clone()), json!({"metadata": {"name": name, "labels": labels}})).await?;

    // Counts only. A quota on CPU or memory would refuse pods that set none, and with them some honest repairs.
    let hard = json!({"pods": "30", "services": "15", "services.nodeports": "0", "services.loadbalancers": "0",
        "configmaps": "30", "secrets": "30", "persistentvolumeclaims": "10", "requests.storage": "2Gi",
        "count/deployments.apps": "15", "count/statefulsets.apps": "10", "count/jobs.batch": "20",
        "count/cronjobs.batch": "5"});
    let quotas = Api::<ResourceQuota>::namespaced(client.clone(), name);
    create(&quotas, json!({"metadata": {"name": labels::GUARD_QUOTA}, "spec": {"hard": hard}})).await?;

    // The account lives outside the namespace, so that no pod there can run as it and its token survives the clean-up.
    let account = json!({"metadata": {"name": name, "ownerReferences": [play.episode.owner_ref(&())]}});
    create(&cluster.home::<ServiceAccount>(), account).await?;
    let binding = |metadata: Value, role: &str| {
        json!({"metadata": metadata,
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": cluster.settings.namespace}]})
    };
    create(&Api::<RoleBinding>::namespaced(client.clone(), name), binding(json!({"name": "agent"}), NAMESPACE_ROLE))
        .await?;
    let metadata = json!({"name": node_binding_name(name), "ownerReferences": [namespace.owner_ref(&())]});
    let node_role = if play.rules.exclusive { NODE_WRITER_ROLE } else { NODE_READER_ROLE };
    create(&Api::<ClusterRoleBinding>::all(client.clone()), binding(metadata, node_role)).await?;

    // Until Kubernetes has counted the quota and made the default account, it refuses what comes next.
    let accounts = Api::<ServiceAccount>::namespaced(client.clone(), name);
    cluster::poll(deadline, Duration::from_millis(25), || async {
        let status = quotas.get(labels::GUARD_QUOTA).await.doing("reading the quota")?.status.unwrap_or_default();
        let counted = status.used.is_some_and(|used| Some(used.len()) == status.hard.map(|hard| hard.len()));
        accounts.get_metadata("default").await.doing("waiting for the default ServiceAccount")?;
        counted.then_some(()).ok_or_else(|| anyhow!("the namespace's quota was not counted in time"))
    })
    .await
}

/// Takes the token's rights away, and lets the namespace go in its own time.
pub async fn close(cluster: &Cluster, namespace: &str) -> Result<()> {
    let (client, params) = (&cluster.client, DeleteParams::background());
    let nodes = Api::<ClusterRoleBinding>::all(client.clone());
    nodes.delete_opt(&node_binding_name(namespace), &params).await.doing("revoking the episode's rights on nodes")?;
    let bindings = Api::<RoleBinding>::namespaced(client.clone(), namespace);
    bindings.delete_opt("agent", &params).await.doing("revoking the episode's rights")?;
    // A namespace that is already going answers 409.
    let deleted = Api::<Namespace>::all(client.clone()).delete_opt(namespace, &params).await;
    deleted.doing_unless(409, "deleting the namespace").map(drop)
}
