//! A workload's pod templates, from its ReplicaSets or ControllerRevisions.

use k8s_openapi::{
    api::{
        apps::v1::{ControllerRevision, ReplicaSet},
        core::v1::Pod,
    },
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::{objects::labels, util::clock::Time};

#[derive(Debug)]
pub struct Revision {
    /// Its object's name. Unlike the number, a rollback does not change it.
    pub name: String,
    pub number: i64,
    pub template: Value,
    pub created: Time,
}

/// Oldest first.
pub fn of(owner: &ObjectMeta, sets: &[ReplicaSet], records: &[ControllerRevision]) -> Vec<Revision> {
    let is_owned = |metadata: &ObjectMeta| {
        metadata
            .owner_references
            .iter()
            .flatten()
            .any(|reference| Some(&reference.uid) == owner.uid.as_ref())
    };
    let of_sets = sets
        .iter()
        .filter(|set| is_owned(&set.metadata))
        .filter_map(of_replica_set);
    let of_records = records
        .iter()
        .filter(|record| is_owned(&record.metadata))
        .filter_map(of_controller_revision);
    let mut revisions: Vec<Revision> = of_sets.chain(of_records).collect();
    revisions.sort_by_key(|revision| revision.number);
    revisions
}

/// The name of the revision that the pod was made from.
pub fn of_pod(pod: &Pod) -> Option<&str> {
    let set = pod.owner_references().iter().find(|owner| owner.kind == "ReplicaSet");
    set.map(|owner| &*owner.name)
        .or_else(|| labels::label(&pod.metadata, "controller-revision-hash"))
}

fn revision(metadata: &ObjectMeta, number: i64, template: Value) -> Revision {
    let created = metadata.creation_timestamp.as_ref().map(Time::from).unwrap_or_default();
    Revision {
        name: metadata.name.clone().unwrap_or_default(),
        number,
        template,
        created,
    }
}

fn of_replica_set(set: &ReplicaSet) -> Option<Revision> {
    let number = labels::annotation(&set.metadata, "deployment.kubernetes.io/revision")?
        .parse()
        .ok()?;
    let mut template = set.spec.as_ref()?.template.clone()?;
    template.metadata.as_mut()?.labels.as_mut()?.remove("pod-template-hash");
    Some(revision(&set.metadata, number, json!(template)))
}

/// Its data is a strategic merge patch that replaces the template.
fn of_controller_revision(record: &ControllerRevision) -> Option<Revision> {
    let mut template = record.data.as_ref()?.0.pointer("/spec/template")?.clone();
    template.as_object_mut()?.remove("$patch");
    Some(revision(&record.metadata, record.revision, template))
}
