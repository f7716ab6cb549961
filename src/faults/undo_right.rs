//! The server's right to undo a change after the namespace's label has been taken away.
//!
//! It is a RoleBinding, which admission lets the server make only while the label is there. It lasts until the undo.

use k8s_openapi::api::rbac::v1::RoleBinding;
use kube::{Api, Resource, ResourceExt, api::DeleteParams};
use serde_json::json;

use super::{Error, Site};
use crate::cluster::rbac;

fn api(site: Site<'_>) -> Api<RoleBinding> {
    Api::namespaced(site.cluster.client.clone(), site.namespace)
}

fn name(site: Site<'_>) -> String {
    format!("{}-{}", rbac::UNDO_ROLE, site.fault.uid().unwrap_or_default())
}

pub async fn acquire(site: Site<'_>) -> Result<(), Error> {
    // An owner must be in its dependent's namespace.
    let owner = site.fault.owner_ref(&()).filter(|_| site.fault.namespace().as_deref() == Some(site.namespace));
    let metadata = json!({"name": name(site), "ownerReferences": Vec::from_iter(owner)});
    let binding = rbac::binding(site.cluster, metadata, rbac::cluster_role(rbac::UNDO_ROLE), &[rbac::SERVER_ACCOUNT]);
    Ok(rbac::ensure(&api(site), binding).await?)
}

/// Whether a server made it for this very Fault. Unlike a status, nobody could have forged it during an uninstall.
pub async fn is_held(site: Site<'_>) -> Result<bool, Error> {
    Ok(api(site).get_metadata_opt(&name(site)).await?.is_some())
}

pub async fn release(site: Site<'_>) -> Result<(), Error> {
    api(site).delete_opt(&name(site), &DeleteParams::background()).await?;
    Ok(())
}
