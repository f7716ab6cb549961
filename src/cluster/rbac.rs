//! The bindings that the server makes. The policy breakfix-server says which it may.

use std::fmt::Debug;

use kube::{Api, api::PostParams};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::Cluster;
use crate::{cluster, objects::labels};

pub const SERVER_ACCOUNT: &str = "breakfix";
/// Lets its holder finish an undo in a namespace that is no longer enabled, and remove revisions.
pub const UNDO_ROLE: &str = "breakfix-undo";

pub fn cluster_role(name: &str) -> Value {
    json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name})
}

/// For ServiceAccounts of breakfix's own namespace.
pub fn binding(cluster: &Cluster, metadata: Value, role: Value, accounts: &[&str]) -> Value {
    let subject =
        |name: &&str| json!({"kind": "ServiceAccount", "name": name, "namespace": cluster.settings.namespace});
    json!({"metadata": metadata, "roleRef": role, "subjects": Value::from_iter(accounts.iter().map(subject))})
}

/// Creates the object, unless one of its name is there.
pub async fn ensure<K: Clone + Debug + Serialize + DeserializeOwned>(api: &Api<K>, object: Value) -> kube::Result<()> {
    let object = Deserialize::deserialize(&object).map_err(kube::Error::SerdeError)?;
    let params = PostParams {
        field_manager: Some(labels::DEPLOYER.to_owned()),
        dry_run: false,
    };
    match api.create(&params, &object).await {
        Err(error) if cluster::refusal_code(&error) != Some(409) => Err(error),
        _ => Ok(()),
    }
}
