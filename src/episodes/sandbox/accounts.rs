//! An episode's ServiceAccounts and their bindings. Each call may be made again.

use anyhow::Result;
use k8s_openapi::api::{
    core::v1::ServiceAccount,
    rbac::v1::{ClusterRoleBinding, RoleBinding},
};
use kube::{Api, Resource, api::DeleteParams};
use serde_json::{Value, json};

use crate::{
    cluster::{Cluster, KubeContext, rbac},
    episodes::EpisodeRef,
};

const NODE_READER_ROLE: &str = "breakfix-episode-node-reader";
const NODE_WRITER_ROLE: &str = "breakfix-episode-node-writer";

#[derive(Clone, Copy)]
pub struct Accounts<'a> {
    pub cluster: &'a Cluster,
    pub episode_ref: EpisodeRef<'a>,
}

/// For the bindings that share their scope with other people's.
pub fn binding_name(account: &str) -> String {
    format!("breakfix-{account}")
}

impl Accounts<'_> {
    /// Outside the namespace, so that no pod there can run as it and its token survives the clean-up.
    pub async fn make(self, name: &str) -> Result<()> {
        let account = json!({"metadata": {"name": name, "ownerReferences": [self.episode_ref.episode.owner_ref(&())]}});
        rbac::ensure(&self.cluster.system_api::<ServiceAccount>(), account)
            .await
            .doing("creating the ServiceAccount")
    }

    pub async fn bind(self, name: &str, role: Value, accounts: &[&str]) -> Result<()> {
        let binding = rbac::binding(self.cluster, json!({"name": name}), role, accounts);
        rbac::ensure(&self.bindings(), binding)
            .await
            .doing("creating the RoleBinding")
    }

    pub async fn unbind(self, name: &str) -> Result<()> {
        let deleted = self.bindings().delete_opt(name, &DeleteParams::background()).await;
        deleted.doing("revoking the episode's rights").map(drop)
    }

    pub async fn bind_on_nodes(self, accounts: &[&str], owners: Value) -> Result<()> {
        let role = if self.episode_ref.rules.exclusive {
            NODE_WRITER_ROLE
        } else {
            NODE_READER_ROLE
        };
        let metadata = json!({"name": binding_name(self.episode_ref.account), "ownerReferences": owners});
        let binding = rbac::binding(self.cluster, metadata, rbac::cluster_role(role), accounts);
        rbac::ensure(&self.cluster_bindings(), binding)
            .await
            .doing("creating the ClusterRoleBinding")
    }

    pub async fn unbind_on_nodes(self) -> Result<()> {
        let name = binding_name(self.episode_ref.account);
        let deleted = self
            .cluster_bindings()
            .delete_opt(&name, &DeleteParams::background())
            .await;
        deleted.doing("revoking the episode's rights on nodes").map(drop)
    }

    fn bindings(self) -> Api<RoleBinding> {
        Api::namespaced(self.cluster.client.clone(), self.episode_ref.namespace)
    }

    fn cluster_bindings(self) -> Api<ClusterRoleBinding> {
        Api::all(self.cluster.client.clone())
    }
}
