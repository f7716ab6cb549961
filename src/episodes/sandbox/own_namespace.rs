//! An episode in a namespace of its own, which is deleted at the end. Nothing there needs to be recorded.

use std::sync::Arc;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use k8s_openapi::api::core::v1::Namespace;
use kube::{
    Api, Client, Resource,
    api::{DeleteParams, ListParams},
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Sandbox, Writer, accounts::Accounts, before_the_app, check_deployer, deployer, quota};
use crate::{
    actions::types::Manifest,
    cluster::{
        self, Cluster, KubeContext,
        rbac::{self, SERVER_ACCOUNT},
    },
    episodes::{EpisodeRef, crd::EpisodeStatus},
    objects::{kinds, labels, undo::record::Edit},
    scenarios::rules::Plan,
};

/// The chart's fixed roles.
const AGENT_ROLE: &str = "breakfix-episode";
const DEPLOYER_ROLE: &str = "breakfix-episode-deployer";
pub const AGENT_BINDING: &str = "agent";

pub struct OwnNamespace<'a> {
    pub cluster: &'a Arc<Cluster>,
    pub episode_ref: EpisodeRef<'a>,
}

#[async_trait]
impl Sandbox for OwnNamespace<'_> {
    fn is_shared(&self) -> bool {
        false
    }

    fn withdrawn(&self) -> Option<String> {
        None
    }

    fn step_account(&self) -> String {
        self.episode_ref.account.to_owned()
    }

    async fn open(&self, plan: &Plan) -> Result<()> {
        let namespace = self.make_namespace().await?;
        tokio::try_join!(
            self.make_quota_and_deployer(plan),
            self.grant(self.episode_ref.account, &namespace)
        )
        .map(drop)
    }

    async fn deployer(&self) -> Result<Client> {
        Ok(self.cluster.client.clone())
    }

    async fn check_usable(&self, deployer: &Client) -> Result<()> {
        quota::check_counted(deployer, self.episode_ref).await?;
        check_deployer(deployer, self.episode_ref).await
    }

    async fn before_deploying<'p>(&self, deployer: &Client, plan: &'p Plan, _: Instant) -> Result<Vec<&'p Manifest>> {
        before_the_app::isolate(self.cluster, deployer, self.episode_ref.namespace, plan).await?;
        before_the_app::copy_pull_secrets(self.cluster, deployer, self.episode_ref.namespace, plan).await?;
        Ok(plan.objects.iter().collect())
    }

    async fn after_deploying(&self, _: &Client) -> Result<Vec<Value>> {
        Ok(Vec::new())
    }

    async fn after_the_faults(&self, plan: &Plan) -> Result<()> {
        quota::complete(self.cluster, self.episode_ref, &plan.quota).await
    }

    fn recording(&self, client: Client, _: Writer) -> Client {
        client
    }

    async fn record_fault(&self, _: Edit) -> Result<()> {
        Ok(())
    }

    async fn close(&self) -> Result<()> {
        self.revoke().await?;
        if self.episode_ref.status.namespace_kept {
            return Ok(());
        }
        delete_namespace(self.cluster, self.episode_ref).await
    }

    async fn restore(&self, _: &mut EpisodeStatus) -> Result<Option<String>> {
        Ok(None)
    }
}

impl OwnNamespace<'_> {
    /// Side by side, since each goes with the namespace or the Episode, even if it is made after another has failed.
    pub(super) async fn make_quota_and_deployer(&self, plan: &Plan) -> Result<()> {
        tokio::try_join!(
            quota::make(self.cluster, self.episode_ref, &plan.quota),
            self.accounts()
                .bind(labels::DEPLOYER, rbac::cluster_role(DEPLOYER_ROLE), &[SERVER_ACCOUNT]),
        )
        .map(drop)
    }

    /// Makes the account, and gives it an agent's rights.
    pub(super) async fn grant(&self, account: &str, namespace: &Namespace) -> Result<()> {
        let (accounts, agent) = (self.accounts(), [account]);
        tokio::try_join!(
            accounts.make(account),
            accounts.bind(AGENT_BINDING, rbac::cluster_role(AGENT_ROLE), &agent),
            accounts.bind_on_nodes(&agent, json!([namespace.owner_ref(&())])),
        )
        .map(drop)
    }

    pub(super) async fn revoke(&self) -> Result<()> {
        self.accounts().unbind_on_nodes().await?;
        self.accounts().unbind(AGENT_BINDING).await
    }

    pub(super) fn accounts(&self) -> Accounts<'_> {
        Accounts {
            cluster: self.cluster,
            episode_ref: self.episode_ref,
        }
    }

    pub(super) async fn make_namespace(&self) -> Result<Namespace> {
        let (api, name) = (
            Api::<Namespace>::all(self.cluster.client.clone()),
            self.episode_ref.namespace,
        );
        let labels = json!({labels::EPISODE: "true", "pod-security.kubernetes.io/enforce": "restricted"});
        let wanted = Deserialize::deserialize(&json!({"metadata": {"name": name, "labels": labels}}))?;
        let created = api.create(&deployer(), &wanted).await;
        if let Some(created) = created.doing_unless(409, "creating the Namespace")? {
            return Ok(created);
        }
        // Only one that an interrupted try has made may be used.
        let found = api.get(name).await.doing("reading the Namespace")?;
        let is_ours = labels::is_true(&found.metadata, labels::EPISODE)
            && found.metadata.deletion_timestamp.is_none()
            && found.metadata.creation_timestamp >= self.episode_ref.episode.metadata.creation_timestamp;
        ensure!(is_ours, "namespace {name} already exists");
        Ok(found)
    }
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
