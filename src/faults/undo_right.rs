//! The server's right to undo a change after the namespace's label has been taken away.
//!
//! It is a RoleBinding, which admission lets the server make only while the label is there. It lasts until the undo.

use k8s_openapi::api::rbac::v1::RoleBinding;
use kube::{Api, Resource, ResourceExt, api::DeleteParams};
use serde_json::json;

use super::{Error, FaultContext};
use crate::cluster::rbac;

fn api(ctx: FaultContext<'_>) -> Api<RoleBinding> {
    Api::namespaced(ctx.cluster.client.clone(), ctx.namespace)
}

fn name(ctx: FaultContext<'_>) -> String {
    format!("{}-{}", rbac::UNDO_ROLE, ctx.fault.uid().unwrap_or_default())
}

pub async fn acquire(ctx: FaultContext<'_>) -> Result<(), Error> {
    // An owner must be in its dependent's namespace.
    let owner = ctx
        .fault
        .owner_ref(&())
        .filter(|_| ctx.fault.namespace().as_deref() == Some(ctx.namespace));
    let metadata = json!({"name": name(ctx), "ownerReferences": Vec::from_iter(owner)});
    let binding = rbac::binding(
        ctx.cluster,
        metadata,
        rbac::cluster_role(rbac::UNDO_ROLE),
        &[rbac::SERVER_ACCOUNT],
    );
    Ok(rbac::ensure(&api(ctx), binding).await?)
}

/// Whether a server made it for this very Fault. Unlike a status, nobody could have forged it during an uninstall.
pub async fn is_held(ctx: FaultContext<'_>) -> Result<bool, Error> {
    Ok(api(ctx).get_metadata_opt(&name(ctx)).await?.is_some())
}

pub async fn release(ctx: FaultContext<'_>) -> Result<(), Error> {
    api(ctx).delete_opt(&name(ctx), &DeleteParams::background()).await?;
    Ok(())
}
