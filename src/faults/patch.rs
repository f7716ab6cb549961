//! Changes an object with a strategic merge patch. The undo restores only what still holds our value.

use k8s_openapi::api::core::v1::Namespace;
use kube::{
    Api, ResourceExt,
    api::{DynamicObject, ObjectMeta, Patch, PatchParams, PostParams, ValidationDirective},
};
use serde_json::{Value, json};

use super::{Attempt, Effect, Error, Injector, Site, Undone};
use crate::{
    cluster,
    crd::fault::Undo,
    health::{Workload, pod},
    model::labels,
    safety::{changes, reach},
    snapshot::Snapshot,
};

pub struct PatchFault;

impl Injector for PatchFault {
    fn prepare<'a>(&self, site: Site<'a>) -> Attempt<'a, Undo> {
        Box::pin(async move {
            let namespace = namespaces(site).get(site.namespace).await?;
            reach::may_change(&namespace).map_err(Error::Refused)?;
            let before = api(site).get(&site.fault.spec.target.name).await?;
            let after = send_patch(site, &before, PatchParams::default().dry_run()).await?;
            let changes = changes::between(&content(&before), &content(&after));
            if changes.is_empty() {
                return Err(Error::Refused("the patch changes nothing".to_owned()));
            }
            Ok(Undo { target_uid: before.uid().unwrap_or_default(), changes })
        })
    }

    fn apply<'a>(&self, site: Site<'a>, undo: &'a Undo) -> Attempt<'a, ()> {
        Box::pin(async move {
            let target = original(site, undo).await?.ok_or(Error::Refused("the target is gone".to_owned()))?;
            if undo.changes.iter().all(|change| changes::holds(change, &content(&target))) {
                return Ok(());
            }
            let after = send_patch(site, &target, PatchParams::default().dry_run()).await?;
            if changes::between(&content(&target), &content(&after)) != undo.changes {
                return Err(Error::Refused("the target changed after its undo was recorded".to_owned()));
            }
            let field_manager = Some(field_manager(&namespaces(site).get(site.namespace).await?));
            send_patch(site, &target, PatchParams { field_manager, ..PatchParams::default() }).await.map(drop)
        })
    }

    fn confirm<'a>(&self, site: Site<'a>) -> Attempt<'a, Effect> {
        Box::pin(async move {
            let snapshot = site.cluster.caches.snapshot(site.namespace)?;
            // Any rollout is unhealthy for a moment. Only a pod that fails shows harm.
            let pods = workload(site, &snapshot).map(|workload| workload.pods(&snapshot)).unwrap_or_default();
            let failing = pods.into_iter().find(|pod| pod::is_failing(pod));
            Ok(failing.map_or(Effect::NotYet, |pod| {
                Effect::Biting(format!("pod {} is {}", pod.name_any(), pod::reason(pod)))
            }))
        })
    }

    fn undo<'a>(&self, site: Site<'a>, undo: &'a Undo) -> Attempt<'a, Undone> {
        Box::pin(async move {
            let namespace = namespaces(site).get_opt(site.namespace).await?;
            let Some(namespace) = namespace.filter(|found| found.metadata.deletion_timestamp.is_none()) else {
                return Ok(Undone::Needless("TargetGone"));
            };
            let Some(target) = original(site, undo).await? else { return Ok(Undone::Needless("TargetGone")) };
            let mut restored = json!(target);
            changes::undo(&mut restored, &undo.changes);
            if restored == json!(target) {
                return Ok(Undone::Needless("RevertedOutside"));
            }
            let restored = serde_json::from_value(restored).map_err(|error| Error::Refused(error.to_string()))?;
            let params = PostParams { field_manager: Some(field_manager(&namespace)), dry_run: false };
            api(site).replace(&target.name_any(), &params, &restored).await?;
            Ok(Undone::Restored)
        })
    }

    fn has_recovered(&self, site: Site<'_>) -> Result<Option<bool>, Error> {
        let snapshot = site.cluster.caches.snapshot(site.namespace)?;
        Ok(workload(site, &snapshot).map(|workload| workload.health(&snapshot).healthy))
    }
}

fn namespaces(site: Site<'_>) -> Api<Namespace> {
    Api::all(site.cluster.client.clone())
}

fn api(site: Site<'_>) -> Api<DynamicObject> {
    cluster::dynamic(&site.cluster.client, site.fault.spec.target.kind.kind(), site.namespace)
}

fn workload<'a>(site: Site<'_>, snapshot: &'a Snapshot) -> Option<Workload<'a>> {
    let target = &site.fault.spec.target;
    Workload::find(snapshot, target.kind.kind(), &target.name)
}

/// The target, unless it has gone or another object has taken its name.
async fn original(site: Site<'_>, undo: &Undo) -> Result<Option<DynamicObject>, Error> {
    let found = api(site).get_opt(&site.fault.spec.target.name).await?;
    Ok(found.filter(|object| object.metadata.uid.as_ref() == Some(&undo.target_uid)))
}

fn field_manager(namespace: &Namespace) -> String {
    if labels::is_true(&namespace.metadata, labels::EPISODE) { labels::DEPLOYER } else { "breakfix" }.to_owned()
}

/// Only onto the version that was read.
async fn send_patch(site: Site<'_>, onto: &DynamicObject, mut params: PatchParams) -> Result<DynamicObject, Error> {
    let Some(Value::Object(mut patch)) = site.fault.spec.patch.clone() else {
        return Err(Error::Refused("a fault of type patch needs spec.patch".to_owned()));
    };
    let Value::Object(metadata) = patch.entry("metadata").or_insert(json!({})) else {
        return Err(Error::Refused("spec.patch.metadata must be an object".to_owned()));
    };
    if let Some(key) = metadata.keys().find(|key| !["labels", "annotations"].contains(&key.as_str())) {
        return Err(Error::Refused(format!("a patch may change labels and annotations, but not metadata.{key}")));
    }
    metadata.insert("resourceVersion".to_owned(), json!(onto.metadata.resource_version));
    params.field_validation = Some(ValidationDirective::Strict);
    Ok(api(site).patch(&onto.name_any(), &params, &Patch::Strategic(patch)).await?)
}

/// All that a patch may change.
fn content(object: &DynamicObject) -> Value {
    let mut fields = object.data.as_object().cloned().unwrap_or_default();
    fields.remove("status");
    let (labels, annotations) = (object.metadata.labels.clone(), object.metadata.annotations.clone());
    fields.insert("metadata".to_owned(), json!(ObjectMeta { labels, annotations, ..ObjectMeta::default() }));
    Value::Object(fields)
}
