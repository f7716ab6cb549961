//! `delete` and `delete_pod`

use kube::api::{DeleteParams, Preconditions};

use super::{Actor, Error, Output};
use crate::{cluster::caches::Write, objects::kinds::Kind};

pub async fn run(actor: &mut Actor<'_>, kind: Kind, name: &str) -> Output {
    if !kind.is_namespaced() {
        return Err(Error::Refused(format!(
            "a {kind} cannot be deleted: use cordon_node or drain_node"
        )));
    }
    let metadata = actor.find(kind, name).await?.metadata;
    let only_this = Preconditions {
        uid: metadata.uid.clone(),
        resource_version: None,
    };
    actor
        .api(kind)
        .delete(name, &DeleteParams::background().preconditions(only_this))
        .await?;
    actor.writes.push(Write {
        kind,
        metadata,
        deleted: true,
    });
    Ok(format!("{kind}/{name} deleted"))
}
