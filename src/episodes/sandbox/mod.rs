//! Where an episode plays: its namespace and its identities, from their making to their removal.

mod accounts;
mod before_the_app;
pub mod existing_namespace;
pub mod nodes;
pub mod own_namespace;
mod quota;
mod record;
mod put_back;
mod reused_namespace;
mod sample_pods;
pub mod spares;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::{
    Api, Client,
    api::{ListParams, PostParams},
};
use serde_json::Value;
use tokio::time::Instant;

use self::{existing_namespace::ExistingNamespace, own_namespace::OwnNamespace, reused_namespace::ReusedNamespace};
use super::{
    EpisodeRef, Episodes,
    crd::{EpisodeStatus, Reuse},
};
use crate::{
    actions::types::Manifest,
    cluster::KubeContext,
    objects::{labels, undo::record::Edit},
    scenarios::rules::Plan,
};

/// Each method may be called again after a restart of the server.
#[async_trait]
pub trait Sandbox: Send + Sync {
    /// Whether others use the namespace too, so that its logs and later contents are not the episode's to show.
    fn is_shared(&self) -> bool;
    /// Why the episode may no longer change the namespace, if it may not.
    fn withdrawn(&self) -> Option<String>;
    /// The ServiceAccount that takes the episode's steps.
    fn step_account(&self) -> String;

    async fn open(&self, plan: &Plan) -> Result<()>;
    /// The client that deploys the app and breaks it.
    async fn deployer(&self) -> Result<Client>;
    /// Fails until Kubernetes has taken up all that `open` made.
    async fn check_usable(&self, deployer: &Client) -> Result<()>;
    /// Returns the plan's objects that are not there yet.
    async fn before_deploying<'p>(
        &self,
        deployer: &Client,
        plan: &'p Plan,
        deadline: Instant,
    ) -> Result<Vec<&'p Manifest>>;

    /// Returns the objects that `restore` will compare with, which are stored in the status.
    async fn after_deploying(&self, deployer: &Client) -> Result<Vec<Value>>;
    /// Before the first fault. Returns what a later episode needs to know to use the app again.
    async fn once_the_app_works(&self, _: &Plan, _deadline: Instant) -> Result<Option<Reuse>> {
        Ok(None)
    }
    /// The last call before the agent may act.
    async fn after_the_faults(&self, plan: &Plan) -> Result<()>;

    /// The same client, with whatever `restore` needs to know of its writes.
    fn recording(&self, client: Client, writer: Writer) -> Client;
    async fn record_fault(&self, edit: Edit) -> Result<()>;

    /// Takes the agent's rights away.
    async fn close(&self) -> Result<()>;
    /// Once the faults have been undone. Returns what it waits for: the caller stores `status`, and calls again.
    async fn restore(&self, status: &mut EpisodeStatus) -> Result<Option<String>>;
}

pub fn of<'a>(episodes: &'a Episodes, episode_ref: EpisodeRef<'a>) -> Box<dyn Sandbox + 'a> {
    let cluster = &episodes.cluster;
    if let Some(reuse) = &episode_ref.status.reuse {
        Box::new(ReusedNamespace {
            episodes,
            episode_ref,
            reuse,
        })
    } else if episode_ref.rules.in_existing_namespace {
        Box::new(ExistingNamespace { cluster, episode_ref })
    } else {
        Box::new(OwnNamespace { cluster, episode_ref })
    }
}

/// Whose writes a client makes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Writer {
    /// They are faults, so the namespace's cap binds them.
    Scenario,
    Agent,
}

pub fn deployer() -> PostParams {
    PostParams {
        field_manager: Some(labels::DEPLOYER.to_owned()),
        dry_run: false,
    }
}

/// Until Kubernetes has taken up the bindings and made the default account, it refuses what comes next.
async fn check_deployer(deployer: &Client, episode_ref: EpisodeRef<'_>) -> Result<()> {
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
