//! An episode's namespace and its identities.

pub mod existing_namespace;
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

use super::EpisodeRef;
use crate::{
    cluster::{
        self, Cluster, KubeContext, connection,
        rbac::{self, SERVER_ACCOUNT, UNDO_ROLE},
    },
    objects::{kinds, labels},
    scenarios::rules::resolved::Scope,
};

/// The chart's fixed roles.
const NAMESPACE_ROLE: &str = "breakfix-episode";
const EXISTING_NAMESPACE_ROLE: &str = "breakfix-episode-guest";
const DEPLOYER_ROLE: &str = "breakfix-episode-deployer";
const NODE_READER_ROLE: &str = "breakfix-episode-node-reader";
const NODE_WRITER_ROLE: &str = "breakfix-episode-node-writer";
const AGENT_BINDING: &str = "agent";

pub fn deployer() -> PostParams {
    PostParams {
        field_manager: Some(labels::DEPLOYER.to_owned()),
        dry_run: false,
    }
}

pub(super) async fn create<K>(api: &Api<K>, object: Value) -> Result<K>
where
    K: Resource<DynamicType = ()> + Clone + std::fmt::Debug + Serialize + DeserializeOwned,
{
    api.create(&deployer(), &serde_json::from_value(object)?)
        .await
        .doing(&format!("creating the {}", K::kind(&())))
}

/// For the bindings that share their scope with other people's.
fn binding_name(account: &str) -> String {
    format!("breakfix-{account}")
}

fn existing_namespace_deployer(episode_ref: EpisodeRef<'_>) -> String {
    format!("deployer-{}", episode_ref.account)
}

/// The account that takes the episode's steps. In a team's namespace it is not the agent's own: admission lets only
/// this one write, because the server records each of its writes.
pub fn step_account(episode_ref: EpisodeRef<'_>) -> String {
    if episode_ref.rules.scope.is_some() {
        format!("{}-steps", episode_ref.account)
    } else {
        episode_ref.account.to_owned()
    }
}

fn scope_name(episode_ref: EpisodeRef<'_>) -> String {
    format!("{}-scope", binding_name(episode_ref.account))
}

/// The deployer's bindings in a team's namespace, each with its role.
fn deployer_bindings(episode_ref: EpisodeRef<'_>) -> [(String, &'static str); 2] {
    let name = binding_name(&existing_namespace_deployer(episode_ref));
    [(format!("{name}-undo"), UNDO_ROLE), (name, EXISTING_NAMESPACE_ROLE)]
}

async fn make_account(cluster: &Cluster, episode_ref: EpisodeRef<'_>, name: &str) -> Result<ServiceAccount> {
    // Outside the namespace, so that no pod there can run as it and its token survives the clean-up.
    create(
        &cluster.system_api(),
        json!({"metadata": {"name": name, "ownerReferences": [episode_ref.episode.owner_ref(&())]}}),
    )
    .await
}

async fn bind(
    cluster: &Cluster,
    episode_ref: EpisodeRef<'_>,
    name: &str,
    role: Value,
    accounts: &[&str],
) -> Result<()> {
    let binding = rbac::binding(cluster, json!({"name": name}), role, accounts);
    rbac::ensure(&bindings(cluster, episode_ref), binding)
        .await
        .doing("creating the RoleBinding")
}

async fn bind_on_nodes(cluster: &Cluster, episode_ref: EpisodeRef<'_>, owners: Value) -> Result<()> {
    let role = rbac::cluster_role(if episode_ref.rules.exclusive {
        NODE_WRITER_ROLE
    } else {
        NODE_READER_ROLE
    });
    let metadata = json!({"name": binding_name(episode_ref.account), "ownerReferences": owners});
    let steps = step_account(episode_ref);
    let accounts: &[&str] = if steps == episode_ref.account {
        &[episode_ref.account]
    } else {
        &[episode_ref.account, &steps]
    };
    let api = Api::<ClusterRoleBinding>::all(cluster.client.clone());
    create(&api, rbac::binding(cluster, metadata, role, accounts))
        .await
        .map(drop)
}

async fn bind_deployer(cluster: &Cluster, episode_ref: EpisodeRef<'_>) -> Result<()> {
    for (name, role) in deployer_bindings(episode_ref) {
        bind(
            cluster,
            episode_ref,
            &name,
            rbac::cluster_role(role),
            &[&existing_namespace_deployer(episode_ref)],
        )
        .await?;
    }
    Ok(())
}

/// The scope comes first, so that no account is ever without it.
async fn enter(cluster: &Cluster, episode_ref: EpisodeRef<'_>, scope: &Scope) -> Result<()> {
    let (steps, name) = (step_account(episode_ref), scope_name(episode_ref));
    for account in [episode_ref.account, &steps, &existing_namespace_deployer(episode_ref)] {
        make_account(cluster, episode_ref, account).await?;
    }
    let roles = Api::<Role>::namespaced(cluster.client.clone(), episode_ref.namespace);
    create(&roles, json!({"metadata": {"name": name}, "rules": scope.rules()})).await?;
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name});
    bind(cluster, episode_ref, &name, role, &[episode_ref.account, &steps]).await?;
    bind(
        cluster,
        episode_ref,
        &binding_name(episode_ref.account),
        rbac::cluster_role(EXISTING_NAMESPACE_ROLE),
        &[episode_ref.account, &steps],
    )
    .await?;
    bind_deployer(cluster, episode_ref).await?;
    bind_on_nodes(cluster, episode_ref, Value::Null).await
}

/// Makes the namespace, unless it is a team's own, and the identities. Returns the client that deploys and breaks.
pub async fn open(cluster: &Cluster, episode_ref: EpisodeRef<'_>, deadline: Instant) -> Result<Client> {
    if let Some(scope) = &episode_ref.rules.scope {
        enter(cluster, episode_ref, scope).await?;
    } else {
        // Side by side, since each goes with the namespace or the Episode, even if it is made after another has failed.
        let (namespace, agent) = (
            make_namespace(cluster, episode_ref.namespace).await?,
            [episode_ref.account],
        );
        tokio::try_join!(
            quota::make(cluster, episode_ref),
            make_account(cluster, episode_ref, episode_ref.account),
            bind(
                cluster,
                episode_ref,
                AGENT_BINDING,
                rbac::cluster_role(NAMESPACE_ROLE),
                &agent
            ),
            bind(
                cluster,
                episode_ref,
                labels::DEPLOYER,
                rbac::cluster_role(DEPLOYER_ROLE),
                &[SERVER_ACCOUNT]
            ),
            bind_on_nodes(cluster, episode_ref, json!([namespace.owner_ref(&())])),
        )?;
    }

    let deployer = deployer_client(cluster, episode_ref).await?;
    cluster::poll(deadline, Duration::from_millis(25), || {
        check_usable(&deployer, episode_ref)
    })
    .await?;
    Ok(deployer)
}

fn bindings(cluster: &Cluster, episode_ref: EpisodeRef<'_>) -> Api<RoleBinding> {
    Api::namespaced(cluster.client.clone(), episode_ref.namespace)
}

/// In a team's namespace an account of the episode's own acts, so that the server needs no lasting rights there.
pub async fn deployer_client(cluster: &Cluster, episode_ref: EpisodeRef<'_>) -> Result<Client> {
    if !episode_ref.rules.in_existing_namespace {
        return Ok(cluster.client.clone());
    }
    cluster.callers.with_token(
        &connection::mint_token(
            &cluster.system_api(),
            &existing_namespace_deployer(episode_ref),
            Duration::ZERO,
        )
        .await?,
    )
}

/// The client that puts a team's namespace back. Someone may have removed its bindings, so they are made again.
pub async fn restoring_client(cluster: &Cluster, episode_ref: EpisodeRef<'_>) -> Result<Client> {
    let bound = bind_deployer(cluster, episode_ref).await;
    let deployer = async {
        let deployer = deployer_client(cluster, episode_ref).await?;
        check_usable(&deployer, episode_ref).await.map(|()| deployer)
    };
    match (deployer.await, bound) {
        // An uninstall may have removed the role itself.
        (Err(_), _) if cluster.settings.uninstalling => Ok(cluster.client.clone()),
        (Err(_), Err(unbound)) => Err(unbound.context("the deployer's rights were removed, and cannot be given again")),
        (deployer, _) => deployer,
    }
}

async fn make_namespace(cluster: &Cluster, name: &str) -> Result<Namespace> {
    let labels = json!({labels::EPISODE: "true", "pod-security.kubernetes.io/enforce": "restricted"});
    create(
        &Api::all(cluster.client.clone()),
        json!({"metadata": {"name": name, "labels": labels}}),
    )
    .await
}

/// Until Kubernetes has taken up the bindings, counted the quota and made the default account, it refuses what comes next.
async fn check_usable(deployer: &Client, episode_ref: EpisodeRef<'_>) -> Result<()> {
    if !episode_ref.rules.in_existing_namespace {
        quota::check_counted(deployer, episode_ref).await?;
    }
    let accounts = Api::<ServiceAccount>::namespaced(deployer.clone(), episode_ref.namespace);
    let listed = accounts
        .list_metadata(&ListParams::default().limit(1))
        .await
        .doing("waiting for the deployer's rights")?;
    ensure!(
        !listed.items.is_empty(),
        "the default ServiceAccount was not made in time"
    );
    Ok(())
}

/// Takes the token's rights away, and lets a namespace of the episode's own go in its own time, unless it is kept.
pub async fn close(cluster: &Cluster, episode_ref: EpisodeRef<'_>) -> Result<()> {
    let (client, params, name) = (
        &cluster.client,
        DeleteParams::background(),
        binding_name(episode_ref.account),
    );
    let nodes = Api::<ClusterRoleBinding>::all(client.clone());
    nodes
        .delete_opt(&name, &params)
        .await
        .doing("revoking the episode's rights on nodes")?;
    let agent = if episode_ref.rules.in_existing_namespace {
        &name
    } else {
        AGENT_BINDING
    };
    bindings(cluster, episode_ref)
        .delete_opt(agent, &params)
        .await
        .doing("revoking the episode's rights")?;
    if episode_ref.rules.in_existing_namespace || episode_ref.status.namespace_kept {
        return Ok(());
    }
    delete_namespace(cluster, episode_ref).await
}

pub async fn delete_namespace(cluster: &Cluster, episode_ref: EpisodeRef<'_>) -> Result<()> {
    let (client, params) = (&cluster.client, DeleteParams::background());
    let known = cluster.caches.namespaces.get("", episode_ref.namespace);
    if known.is_some_and(|namespace| namespace.metadata.deletion_timestamp.is_some()) {
        return Ok(());
    }
    // A namespace that is already going may answer 409.
    let deleted = Api::<Namespace>::all(client.clone())
        .delete_opt(episode_ref.namespace, &params)
        .await;
    if deleted.doing_unless(409, "deleting the namespace")?.flatten().is_some() {
        tokio::spawn(sweep(client.clone(), episode_ref.namespace.to_owned()));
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
pub async fn leave(cluster: &Cluster, episode_ref: EpisodeRef<'_>) -> Result<()> {
    let (params, scope) = (DeleteParams::background(), scope_name(episode_ref));
    for name in deployer_bindings(episode_ref)
        .map(|(name, _)| name)
        .iter()
        .chain([&scope])
    {
        bindings(cluster, episode_ref)
            .delete_opt(name, &params)
            .await
            .doing("removing the episode's bindings")?;
    }
    let roles = Api::<Role>::namespaced(cluster.client.clone(), episode_ref.namespace);
    roles
        .delete_opt(&scope, &params)
        .await
        .doing("removing the episode's scope")
        .map(drop)
}
