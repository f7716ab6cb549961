//! A workload's earlier pod templates, from its ReplicaSets or ControllerRevisions.

use k8s_openapi::api::apps::v1::{ControllerRevision, ReplicaSet};
use kube::{
    Api, ResourceExt,
    api::{DynamicObject, ListParams},
};
use serde_json::{Value, json};

use super::{Actor, Error};
use crate::model::{
    kinds::{self, Kind},
    labels,
};

pub struct Revision {
    pub number: i64,
    pub template: Value,
}

/// Oldest first. Other kinds have none.
pub async fn list(actor: &Actor<'_>, kind: Kind, workload: &DynamicObject) -> Result<Vec<Revision>, Error> {
    let mut revisions: Vec<Revision> = match kind {
        kinds::DEPLOYMENT => owned::<ReplicaSet>(actor, workload).await?.filter_map(of_replica_set).collect(),
        kinds::STATEFUL_SET => owned(actor, workload).await?.filter_map(of_controller_revision).collect(),
        _ => Vec::new(),
    };
    revisions.sort_by_key(|revision| revision.number);
    Ok(revisions)
}

async fn owned<K>(actor: &Actor<'_>, owner: &DynamicObject) -> Result<impl Iterator<Item = K>, Error>
where
    K: kube::Resource<Scope = k8s_openapi::NamespaceResourceScope, DynamicType = ()>,
    K: Clone + std::fmt::Debug + serde::de::DeserializeOwned,
{
    let uid = owner.uid().unwrap_or_default();
    let all = Api::<K>::namespaced(actor.client.clone(), actor.namespace).list(&ListParams::default()).await?;
    Ok(all.into_iter().filter(move |object| object.owner_references().iter().any(|owner| owner.uid == uid)))
}

fn of_replica_set(set: ReplicaSet) -> Option<Revision> {
    let number = labels::annotation(&set.metadata, "deployment.kubernetes.io/revision")?.parse().ok()?;
    let mut template = set.spec?.template?;
    template.metadata.as_mut()?.labels.as_mut()?.remove("pod-template-hash");
    Some(Revision { number, template: json!(template) })
}

/// Its data is a strategic merge patch that replaces the template.
fn of_controller_revision(revision: ControllerRevision) -> Option<Revision> {
    let mut template = revision.data?.0.pointer_mut("/spec/template")?.take();
    template.as_object_mut()?.remove("$patch");
    Some(Revision { number: revision.revision, template })
}
