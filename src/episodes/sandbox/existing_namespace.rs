//! An episode in a team's own namespace. Accounts of the episode's own act, so the server needs no lasting rights there.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use k8s_openapi::api::rbac::v1::Role;
use kube::{Api, Client, ResourceExt, api::DeleteParams};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    Sandbox, Writer,
    accounts::{Accounts, binding_name},
    check_deployer, record,
};
use crate::{
    actions::types::Manifest,
    cluster::{
        Cluster, KubeContext, connection,
        rbac::{self, UNDO_ROLE},
    },
    episodes::{EpisodeRef, crd::EpisodeStatus},
    objects::{health::Workload, labels, snapshot::Snapshot, undo::record::Edit},
    scenarios::rules::Plan,
    util::input,
};

/// One of the chart's fixed roles.
const ROLE: &str = "breakfix-episode-guest";

pub struct ExistingNamespace<'a> {
    pub cluster: &'a Arc<Cluster>,
    pub episode_ref: EpisodeRef<'a>,
}

#[async_trait]
impl Sandbox for ExistingNamespace<'_> {
    fn is_shared(&self) -> bool {
        true
    }

    fn withdrawn(&self) -> Option<String> {
        refusal(self.cluster, self.episode_ref.namespace)
    }

    /// With a scope it is not the agent's own: admission lets only this one write, because the server records its writes.
    fn step_account(&self) -> String {
        let suffix = if self.episode_ref.rules.scope.is_some() {
            "-steps"
        } else {
            ""
        };
        format!("{}{suffix}", self.episode_ref.account)
    }

    /// The scope comes first, so that no account is ever without it.
    async fn open(&self, _: &Plan) -> Result<()> {
        let scope = self
            .episode_ref
            .rules
            .scope
            .as_ref()
            .context("the episode has no scope")?;
        let (accounts, agent, steps) = (self.accounts(), self.episode_ref.account, self.step_account());
        for account in [agent, &steps, &self.deployer_account()] {
            accounts.make(account).await?;
        }
        let name = self.scope_name();
        let role = json!({"metadata": {"name": name}, "rules": scope.rules()});
        rbac::ensure(&self.roles(), role).await.doing("creating the Role")?;
        let reference = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name});
        let players = [agent, &steps];
        accounts.bind(&name, reference, &players).await?;
        accounts
            .bind(&binding_name(agent), rbac::cluster_role(ROLE), &players)
            .await?;
        self.bind_deployer().await?;
        accounts.bind_on_nodes(&players, Value::Null).await
    }

    async fn deployer(&self) -> Result<Client> {
        let token =
            connection::mint_token(&self.cluster.system_api(), &self.deployer_account(), Duration::ZERO).await?;
        self.cluster.callers.with_token(&token)
    }

    async fn check_usable(&self, deployer: &Client) -> Result<()> {
        check_deployer(deployer, self.episode_ref).await
    }

    async fn before_deploying<'p>(&self, _: &Client, plan: &'p Plan, _: Instant) -> Result<Vec<&'p Manifest>> {
        Ok(plan.objects.iter().collect())
    }

    async fn after_deploying(&self, deployer: &Client) -> Result<Vec<Value>> {
        record::objects_in_scope(deployer, self.episode_ref).await
    }

    async fn after_the_faults(&self, _: &Plan) -> Result<()> {
        Ok(())
    }

    fn recording(&self, client: Client, writer: Writer) -> Client {
        record::recording(self.cluster, self.episode_ref, client, writer)
    }

    /// Among the episode's own edits, so that taking back the agent's repair does not bring the fault back.
    async fn record_fault(&self, edit: Edit) -> Result<()> {
        if !self.episode_ref.status.edits.contains(&edit) {
            record::append(self.cluster, &self.episode_ref.episode.name_any(), edit).await?;
        }
        Ok(())
    }

    async fn close(&self) -> Result<()> {
        self.accounts().unbind_on_nodes().await?;
        self.accounts().unbind(&binding_name(self.episode_ref.account)).await
    }

    async fn restore(&self, status: &mut EpisodeStatus) -> Result<Option<String>> {
        if let Some(waiting) = record::restore(self, status).await? {
            return Ok(Some(waiting));
        }
        for (name, _) in self.deployer_bindings() {
            self.accounts().unbind(&name).await?;
        }
        let scope = self.scope_name();
        self.accounts().unbind(&scope).await?;
        let deleted = self.roles().delete_opt(&scope, &DeleteParams::background()).await;
        deleted.doing("removing the episode's scope").map(|_| None)
    }
}

impl ExistingNamespace<'_> {
    fn accounts(&self) -> Accounts<'_> {
        Accounts {
            cluster: self.cluster,
            episode_ref: self.episode_ref,
        }
    }

    fn roles(&self) -> Api<Role> {
        Api::namespaced(self.cluster.client.clone(), self.episode_ref.namespace)
    }

    fn scope_name(&self) -> String {
        format!("{}-scope", binding_name(self.episode_ref.account))
    }

    fn deployer_account(&self) -> String {
        format!("deployer-{}", self.episode_ref.account)
    }

    /// Each with its role.
    fn deployer_bindings(&self) -> [(String, &'static str); 2] {
        let name = binding_name(&self.deployer_account());
        [(format!("{name}-undo"), UNDO_ROLE), (name, ROLE)]
    }

    async fn bind_deployer(&self) -> Result<()> {
        for (name, role) in self.deployer_bindings() {
            self.accounts()
                .bind(&name, rbac::cluster_role(role), &[&self.deployer_account()])
                .await?;
        }
        Ok(())
    }

    /// The client that puts the namespace back. Its bindings may have been removed, and a cascading deletion of the
    /// Episode takes its account, so both are made again.
    pub(super) async fn restoring_client(&self) -> Result<Client> {
        let made = self.accounts().make(&self.deployer_account()).await;
        let bound = self.bind_deployer().await.and(made);
        let deployer = async {
            let deployer = self.deployer().await?;
            self.check_usable(&deployer).await.map(|()| deployer)
        };
        match (deployer.await, bound) {
            // An uninstall may have removed the role itself.
            (Err(_), _) if self.cluster.settings.uninstalling => Ok(self.cluster.client.clone()),
            (Err(_), Err(unbound)) => {
                Err(unbound.context("the deployer's rights were removed, and cannot be given again"))
            }
            (deployer, _) => deployer,
        }
    }
}

/// Why no episode may play in the namespace, if none may.
pub fn refusal(cluster: &Cluster, name: &str) -> Option<String> {
    match cluster.caches.namespaces.get("", name) {
        None => Some(format!("there is no namespace {name}")),
        Some(found) if labels::is_true(&found.metadata, labels::ENABLED) => None,
        Some(_) => Some(format!("namespace {name} is not labelled {}=true", labels::ENABLED)),
    }
}

/// The present sizes of the named workloads or, where none is named, of all that want replicas.
pub fn sizes(snapshot: &Snapshot, named: &BTreeMap<String, i32>) -> Result<BTreeMap<String, i32>> {
    let running = Workload::all(snapshot).map(|found| (found.name().to_owned(), found.counts().wanted));
    let mut sizes: BTreeMap<String, i32> = running.filter(|(_, size)| *size > 0).collect();
    if let Some(wrong) = named.keys().find(|name| !sizes.contains_key(*name)) {
        bail!(
            "{}",
            input::unknown("running workload", wrong, &Vec::from_iter(sizes.keys()))
        );
    }
    sizes.retain(|name, _| named.is_empty() || named.contains_key(name));
    ensure!(
        !sizes.is_empty(),
        "the namespace has no Deployment or StatefulSet that wants replicas"
    );
    Ok(sizes)
}
