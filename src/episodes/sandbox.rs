//! An episode's namespace, its quota and its identity.

use std::time::Duration;

use anyhow::{Result, ensure};
use k8s_openapi::api::{
    core::v1::{Namespace, ResourceQuota, ServiceAccount},
    rbac::v1::{ClusterRoleBinding, RoleBinding},
};
use kube::{
    Api, Client, Resource,
    api::{DeleteParams, ListParams, PostParams},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Play;
use crate::{
    cluster::{self, Cluster, Doing, connection},
    model::{kinds, labels},
};

/// The chart's fixed roles.
const NAMESPACE_ROLE: &str = "breakfix-episode";
const GUEST_ROLE: &str = "breakfix-episode-guest";
const DEPLOYER_ROLE: &str = "breakfix-episode-deployer";
const NODE_READER_ROLE: &str = "breakfix-episode-node-reader";
const NODE_WRITER_ROLE: &str = "breakfix-episode-node-writer";
const SERVER_ACCOUNT: &str = "breakfix";
const AGENT_BINDING: &str = "agent";

pub fn deployer() -> PostParams {
    PostParams { field_manager: Some(labels::DEPLOYER.to_owned()), dry_run: false }
}

async fn create<K>(api: &Api<K>, object: Value) -> Result<K>
where
    K: Resource<DynamicType = ()> + Clone + std::fmt::Debug + Serialize + DeserializeOwned,
{
    api.create(&deployer(), &serde_json::from_value(object)?).await.doing(&format!("creating the {}", K::kind(&())))
}

/// For the bindings that share their scope with other people's.
fn binding_name(account: &str) -> String {
    format!("breakfix-{account}")
}

fn guest_deployer(play: Play<'_>) -> String {
    format!("deployer-{}", play.account)
}

fn binding(cluster: &Cluster, metadata: Value, role: &str, account: &str) -> Value {
    json!({"metadata": metadata,
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
        "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": cluster.settings.namespace}]})
}

/// Makes the namespace, unless it is a team's own, and the identities. Returns the client that deploys and breaks.
pub async fn open(cluster: &Cluster, play: Play<'_>, deadline: Instant) -> Result<Client> {
    // The accounts live outside the namespace, so that no pod there can run as one and a token survives the clean-up.
    let (accounts, bindings) = (cluster.home::<ServiceAccount>(), bindings(cluster, play));
    let account = async |name: &str| {
        create(&accounts, json!({"metadata": {"name": name, "ownerReferences": [play.episode.owner_ref(&())]}})).await
    };
    let bind = async |name: &str, role: &str, account: &str| {
        create(&bindings, binding(cluster, json!({"name": name}), role, account)).await
    };
    let bind_on_nodes = async |owners: Value| {
        let role = if play.rules.exclusive { NODE_WRITER_ROLE } else { NODE_READER_ROLE };
        let metadata = json!({"name": binding_name(play.account), "ownerReferences": owners});
        let api = Api::<ClusterRoleBinding>::all(cluster.client.clone());
        create(&api, binding(cluster, metadata, role, play.account)).await
    };
    if play.rules.guest {
        let deployer = guest_deployer(play);
        account(play.account).await?;
        account(&deployer).await?;
        bind(&binding_name(play.account), GUEST_ROLE, play.account).await?;
        bind(&binding_name(&deployer), GUEST_ROLE, &deployer).await?;
        bind_on_nodes(Value::Null).await?;
    } else {
        // Side by side, since each goes with the namespace or the Episode, even if it is made after another has failed.
        let namespace = make_namespace(cluster, play.namespace).await?;
        tokio::try_join!(
            make_quota(cluster, play.namespace),
            account(play.account),
            bind(AGENT_BINDING, NAMESPACE_ROLE, play.account),
            bind(labels::DEPLOYER, DEPLOYER_ROLE, SERVER_ACCOUNT),
            bind_on_nodes(json!([namespace.owner_ref(&())])),
        )?;
    }

    let deployer = deployer_client(cluster, play).await?;
    cluster::poll(deadline, Duration::from_millis(25), || check_usable(&deployer, play)).await?;
    Ok(deployer)
}

fn bindings(cluster: &Cluster, play: Play<'_>) -> Api<RoleBinding> {
    Api::namespaced(cluster.client.clone(), play.namespace)
}

/// In a team's namespace an account of the episode's own acts, so that the server needs no lasting rights there.
pub async fn deployer_client(cluster: &Cluster, play: Play<'_>) -> Result<Client> {
    if !play.rules.guest {
        return Ok(cluster.client.clone());
    }
    cluster.callers.with_token(&connection::mint_token(&cluster.home(), &guest_deployer(play), Duration::ZERO).await?)
}

async fn make_namespace(cluster: &Cluster, name: &str) -> Result<Namespace> {
    let labels = json!({labels::EPISODE: "true", "pod-security.kubernetes.io/enforce": "restricted"});
    create(&Api::all(cluster.client.clone()), json!({"metadata": {"name": name, "labels": labels}})).await
}

async fn make_quota(cluster: &Cluster, namespace: &str) -> Result<ResourceQuota> {
    // Counts only. A quota on CPU or memory would refuse pods that set none, and with them some honest repairs.
    let hard = json!({"pods": "30", "services": "15", "services.nodeports": "0", "services.loadbalancers": "0",
        "configmaps": "30", "secrets": "30", "persistentvolumeclaims": "10", "requests.storage": "2Gi",
        "count/deployments.apps": "15", "count/statefulsets.apps": "10", "count/jobs.batch": "20",
        "count/cronjobs.batch": "5"});
    let quotas = Api::<ResourceQuota>::namespaced(cluster.client.clone(), namespace);
    create(&quotas, json!({"metadata": {"name": labels::GUARD_QUOTA}, "spec": {"hard": hard}})).await
}

/// Until Kubernetes has taken up the bindings, counted the quota and made the default account, it refuses what comes next.
async fn check_usable(deployer: &Client, play: Play<'_>) -> Result<()> {
    if !play.rules.guest {
        let quota = Api::<ResourceQuota>::namespaced(deployer.clone(), play.namespace).get(labels::GUARD_QUOTA).await;
        let status = quota.doing("reading the quota")?.status.unwrap_or_default();
        let counted = status.used.is_some_and(|used| Some(used.len()) == status.hard.map(|hard| hard.len()));
        ensure!(counted, "the namespace's quota was not counted in time");
    }
    let accounts = Api::<ServiceAccount>::namespaced(deployer.clone(), play.namespace);
    let listed =
        accounts.list_metadata(&ListParams::default().limit(1)).await.doing("waiting for the deployer's rights")?;
    ensure!(!listed.items.is_empty(), "the default ServiceAccount was not made in time");
    Ok(())
}

/// Takes the token's rights away, and lets a namespace of the episode's own go in its own time.
pub async fn close(cluster: &Cluster, play: Play<'_>) -> Result<()> {
    let (client, params, name) = (&cluster.client, DeleteParams::background(), binding_name(play.account));
    let nodes = Api::<ClusterRoleBinding>::all(client.clone());
    nodes.delete_opt(&name, &params).await.doing("revoking the episode's rights on nodes")?;
    let agent = if play.rules.guest { &name } else { AGENT_BINDING };
    bindings(cluster, play).delete_opt(agent, &params).await.doing("revoking the episode's rights")?;
    if play.rules.guest {
        return Ok(());
    }
    let known = cluster.caches.namespaces.get("", play.namespace);
    if known.is_some_and(|namespace| namespace.metadata.deletion_timestamp.is_some()) {
        return Ok(());
    }
    // A namespace that is already going may answer 409.
    let deleted = Api::<Namespace>::all(client.clone()).delete_opt(play.namespace, &params).await;
    if deleted.doing_unless(409, "deleting the namespace")?.flatten().is_some() {
        tokio::spawn(sweep(client.clone(), play.namespace.to_owned()));
    }
    Ok(())
}

/// Kubernetes empties a namespace pods first, and their owners then try again and again to replace them. Owners first
/// costs far less CPU. What this fails to delete goes with the namespace all the same.
async fn sweep(client: Client, namespace: String) {
    use kinds::{DEPLOYMENT, POD, QUOTA, REPLICA_SET, SCALER, SERVICE, STATEFUL_SET};
    let at_once = DeleteParams::background().grace_period(0);
    for kind in [QUOTA, SCALER, SERVICE, DEPLOYMENT, STATEFUL_SET, REPLICA_SET, POD] {
        let api = cluster::dynamic(&client, kind, &namespace);
        if let Err(error) = api.delete_collection(&at_once, &ListParams::default()).await {
            return tracing::info!(namespace, "left to Kubernetes to empty: {}", cluster::explain(&error));
        }
    }
}

/// Once a team's namespace has been put back.
pub async fn leave(cluster: &Cluster, play: Play<'_>) -> Result<()> {
    let name = binding_name(&guest_deployer(play));
    bindings(cluster, play)
        .delete_opt(&name, &DeleteParams::background())
        .await
        .doing("revoking the deployer's rights")
        .map(drop)
}
