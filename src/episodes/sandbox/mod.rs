//! An episode's namespace and its identities.

pub mod guest;
pub mod nodes;
pub mod quota;

use std::time::Duration;

use anyhow::{Result, ensure};
use k8s_openapi::api::{
    core::v1::{Namespace, ServiceAccount},
    rbac::v1::{ClusterRoleBinding, Role, RoleBinding},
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
    cluster::{
        self, Cluster, Doing, connection,
        rbac::{self, SERVER_ACCOUNT, UNDO_ROLE},
    },
    objects::{kinds, labels},
    scenarios::rules::resolved::Scope,
};

/// The chart's fixed roles.
const NAMESPACE_ROLE: &str = "breakfix-episode";
const GUEST_ROLE: &str = "breakfix-episode-guest";
const DEPLOYER_ROLE: &str = "breakfix-episode-deployer";
const NODE_READER_ROLE: &str = "breakfix-episode-node-reader";
const NODE_WRITER_ROLE: &str = "breakfix-episode-node-writer";
const AGENT_BINDING: &str = "agent";

pub fn deployer() -> PostParams {
    PostParams { field_manager: Some(labels::DEPLOYER.to_owned()), dry_run: false }
}

pub(super) async fn create<K>(api: &Api<K>, object: Value) -> Result<K>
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

/// The account that takes the episode's steps. In a team's namespace it is not the agent's own: admission lets only
/// this one write, because the server records each of its writes.
pub fn step_account(play: Play<'_>) -> String {
    if play.rules.scope.is_some() { format!("{}-steps", play.account) } else { play.account.to_owned() }
}

fn scope_name(play: Play<'_>) -> String {
    format!("{}-scope", binding_name(play.account))
}

/// The deployer's bindings in a team's namespace, each with its role.
fn deployer_bindings(play: Play<'_>) -> [(String, &'static str); 2] {
    let name = binding_name(&guest_deployer(play));
    [(format!("{name}-undo"), UNDO_ROLE), (name, GUEST_ROLE)]
}

async fn make_account(cluster: &Cluster, play: Play<'_>, name: &str) -> Result<ServiceAccount> {
    // Outside the namespace, so that no pod there can run as it and its token survives the clean-up.
    create(&cluster.home(), json!({"metadata": {"name": name, "ownerReferences": [play.episode.owner_ref(&())]}})).await
}

async fn bind(cluster: &Cluster, play: Play<'_>, name: &str, role: Value, accounts: &[&str]) -> Result<()> {
    let binding = rbac::binding(cluster, json!({"name": name}), role, accounts);
    rbac::ensure(&bindings(cluster, play), binding).await.doing("creating the RoleBinding")
}

async fn bind_on_nodes(cluster: &Cluster, play: Play<'_>, owners: Value) -> Result<()> {
    let role = rbac::cluster_role(if play.rules.exclusive { NODE_WRITER_ROLE } else { NODE_READER_ROLE });
    let metadata = json!({"name": binding_name(play.account), "ownerReferences": owners});
    let steps = step_account(play);
    let accounts: &[&str] = if steps == play.account { &[play.account] } else { &[play.account, &steps] };
    let api = Api::<ClusterRoleBinding>::all(cluster.client.clone());
    create(&api, rbac::binding(cluster, metadata, role, accounts)).await.map(drop)
}

async fn bind_deployer(cluster: &Cluster, play: Play<'_>) -> Result<()> {
    for (name, role) in deployer_bindings(play) {
        bind(cluster, play, &name, rbac::cluster_role(role), &[&guest_deployer(play)]).await?;
    }
    Ok(())
}

/// The scope comes first, so that no account is ever without it.
async fn enter(cluster: &Cluster, play: Play<'_>, scope: &Scope) -> Result<()> {
    let (steps, name) = (step_account(play), scope_name(play));
    for account in [play.account, &steps, &guest_deployer(play)] {
        make_account(cluster, play, account).await?;
    }
    let roles = Api::<Role>::namespaced(cluster.client.clone(), play.namespace);
    create(&roles, json!({"metadata": {"name": name}, "rules": scope.rules()})).await?;
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name});
    bind(cluster, play, &name, role, &[play.account, &steps]).await?;
    bind(cluster, play, &binding_name(play.account), rbac::cluster_role(GUEST_ROLE), &[play.account, &steps]).await?;
    bind_deployer(cluster, play).await?;
    bind_on_nodes(cluster, play, Value::Null).await
}

/// Makes the namespace, unless it is a team's own, and the identities. Returns the client that deploys and breaks.
pub async fn open(cluster: &Cluster, play: Play<'_>, deadline: Instant) -> Result<Client> {
    if let Some(scope) = &play.rules.scope {
        enter(cluster, play, scope).await?;
    } else {
        // Side by side, since each goes with the namespace or the Episode, even if it is made after another has failed.
        let (namespace, agent) = (make_namespace(cluster, play.namespace).await?, [play.account]);
        tokio::try_join!(
            quota::make(cluster, play),
            make_account(cluster, play, play.account),
            bind(cluster, play, AGENT_BINDING, rbac::cluster_role(NAMESPACE_ROLE), &agent),
            bind(cluster, play, labels::DEPLOYER, rbac::cluster_role(DEPLOYER_ROLE), &[SERVER_ACCOUNT]),
            bind_on_nodes(cluster, play, json!([namespace.owner_ref(&())])),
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

/// The client that puts a team's namespace back. Someone may have removed its bindings, so they are made again.
pub async fn restoring_client(cluster: &Cluster, play: Play<'_>) -> Result<Client> {
    let bound = bind_deployer(cluster, play).await;
    let deployer = async {
        let deployer = deployer_client(cluster, play).await?;
        check_usable(&deployer, play).await.map(|()| deployer)
    };
    match (deployer.await, bound) {
        // An uninstall may have removed the role itself.
        (Err(_), _) if cluster.settings.closing => Ok(cluster.client.clone()),
        (Err(_), Err(unbound)) => Err(unbound.context("the deployer's rights were removed, and cannot be given again")),
        (deployer, _) => deployer,
    }
}

async fn make_namespace(cluster: &Cluster, name: &str) -> Result<Namespace> {
    let labels = json!({labels::EPISODE: "true", "pod-security.kubernetes.io/enforce": "restricted"});
    create(&Api::all(cluster.client.clone()), json!({"metadata": {"name": name, "labels": labels}})).await
}

/// Until Kubernetes has taken up the bindings, counted the quota and made the default account, it refuses what comes next.
async fn check_usable(deployer: &Client, play: Play<'_>) -> Result<()> {
    if !play.rules.guest {
        quota::check_counted(deployer, play).await?;
    }
    let accounts = Api::<ServiceAccount>::namespaced(deployer.clone(), play.namespace);
    let listed =
        accounts.list_metadata(&ListParams::default().limit(1)).await.doing("waiting for the deployer's rights")?;
    ensure!(!listed.items.is_empty(), "the default ServiceAccount was not made in time");
    Ok(())
}

/// Takes the token's rights away, and lets a namespace of the episode's own go in its own time, unless it is kept.
pub async fn close(cluster: &Cluster, play: Play<'_>) -> Result<()> {
    let (client, params, name) = (&cluster.client, DeleteParams::background(), binding_name(play.account));
    let nodes = Api::<ClusterRoleBinding>::all(client.clone());
    nodes.delete_opt(&name, &params).await.doing("revoking the episode's rights on nodes")?;
    let agent = if play.rules.guest { &name } else { AGENT_BINDING };
    bindings(cluster, play).delete_opt(agent, &params).await.doing("revoking the episode's rights")?;
    if play.rules.guest || play.status.namespace_kept {
        return Ok(());
    }
    delete_namespace(cluster, play).await
}

pub async fn delete_namespace(cluster: &Cluster, play: Play<'_>) -> Result<()> {
    let (client, params) = (&cluster.client, DeleteParams::background());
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
    let (params, scope) = (DeleteParams::background(), scope_name(play));
    for name in deployer_bindings(play).map(|(name, _)| name).iter().chain([&scope]) {
        bindings(cluster, play).delete_opt(name, &params).await.doing("removing the episode's bindings")?;
    }
    let roles = Api::<Role>::namespaced(cluster.client.clone(), play.namespace);
    roles.delete_opt(&scope, &params).await.doing("removing the episode's scope").map(drop)
}
