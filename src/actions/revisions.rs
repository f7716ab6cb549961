//! Reads a workload's revisions.

use kube::{
    Api,
    api::{DynamicObject, ListParams},
};

use super::{Actor, Error};
use crate::objects::{
    health::revisions::{self, Revision},
    kinds::{self, Kind},
};

/// Oldest first. Other kinds have none.
pub async fn list(actor: &Actor<'_>, kind: Kind, workload: &DynamicObject) -> Result<Vec<Revision>, Error> {
    let (client, all) = (actor.client.clone(), ListParams::default());
    let (sets, records) = match kind {
        kinds::DEPLOYMENT => (
            Api::namespaced(client, actor.namespace).list(&all).await?.items,
            Vec::new(),
        ),
        kinds::STATEFUL_SET => (
            Vec::new(),
            Api::namespaced(client, actor.namespace).list(&all).await?.items,
        ),
        _ => Default::default(),
    };
    Ok(revisions::of(&workload.metadata, &sets, &records))
}
