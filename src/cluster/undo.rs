//! Carries out the undo that `objects::undo` works out. Each call may be made again after a crash.

use std::time::Duration;

use k8s_openapi::api::{
    apps::v1::{ControllerRevision, ReplicaSet},
    core::v1::Pod,
};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, DynamicObject, ListParams, ObjectMeta, Patch, PatchParams, PostParams, Preconditions},
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    cluster,
    objects::{
        health::revisions,
        kinds::{self, Kind},
        undo::{
            self, Reverted, pods,
            record::{Edit, Restored},
        },
    },
    util::clock::Time,
};

/// A pod's times have whole seconds. A replacement that was made any sooner would look as old as the pod before it.
const SAME_SECOND: Duration = Duration::from_secs(1);

pub struct Undoer<'a> {
    pub client: &'a Client,
    /// Empty for nodes.
    pub namespace: &'a str,
    pub field_manager: &'a str,
    /// Oldest first.
    pub edits: &'a [Edit],
}

pub enum Progress {
    Waiting(String),
    /// With what it had to leave, in words.
    Done(Vec<String>),
}

/// This very object, and never one that has taken its name. One that has gone already is no error.
pub async fn delete_exactly(api: &Api<DynamicObject>, object: &ObjectMeta, params: DeleteParams) -> kube::Result<()> {
    let only_this = params.preconditions(Preconditions {
        uid: object.uid.clone(),
        resource_version: None,
    });
    match api.delete(object.name.as_deref().unwrap_or_default(), &only_this).await {
        Err(error) if !matches!(cluster::refusal_code(&error), Some(404 | 409)) => Err(error),
        _ => Ok(()),
    }
}

impl Undoer<'_> {
    fn api(&self, kind: Kind) -> Api<DynamicObject> {
        cluster::dynamic(self.client, kind, self.namespace)
    }

    fn edits_of(&self, kind: Kind, name: &str) -> Vec<&Edit> {
        self.edits
            .iter()
            .filter(|edit| edit.kind == kind && edit.name == name)
            .collect()
    }

    /// The first half: puts back each field that still holds our value. One object's failure holds up no other.
    pub async fn restore_objects(&self) -> kube::Result<Restored> {
        let mut outcomes = Vec::new();
        for (kind, name) in undo::objects(self.edits) {
            outcomes.push(self.restore_object(kind, name).await);
        }
        let left: Vec<Vec<String>> = outcomes.into_iter().collect::<kube::Result<_>>()?;
        Ok(Restored {
            at: Time::now(),
            left: left.concat(),
        })
    }

    /// Returns what it left, in words.
    async fn restore_object(&self, kind: Kind, name: &str) -> kube::Result<Vec<String>> {
        let live = self.api(kind).get_opt(name).await?;
        let present = live.as_ref().map(|object| json!(object));
        let Reverted { content, left } = undo::revert(&self.edits_of(kind, name), present.as_ref());
        match (live, content) {
            (Some(live), Some(wanted)) => self.write(kind, &live, &wanted).await?,
            (Some(live), None) => delete_exactly(&self.api(kind), &live.metadata, DeleteParams::background()).await?,
            (None, Some(wanted)) => self.create(kind, name, wanted).await?,
            (None, None) => {}
        }
        let words = |field: String| {
            format!(
                "{} was left as another changed it",
                format!("{kind}/{name} {field}").trim()
            )
        };
        Ok(left.into_iter().map(words).collect())
    }

    async fn write(&self, kind: Kind, live: &DynamicObject, wanted: &Value) -> kube::Result<()> {
        let present = json!(live);
        if undo::content(&present) == *wanted {
            return Ok(());
        }
        let patch = Deserialize::deserialize(&undo::json_patch(&present, wanted)).map_err(kube::Error::SerdeError)?;
        let params = PatchParams {
            field_manager: Some(self.field_manager.to_owned()),
            ..PatchParams::default()
        };
        self.api(kind)
            .patch(&live.name_any(), &params, &Patch::<()>::Json(patch))
            .await
            .map(drop)
    }

    async fn create(&self, kind: Kind, name: &str, mut object: Value) -> kube::Result<()> {
        object["apiVersion"] = kind.api_version.into();
        object["kind"] = kind.name.into();
        object["metadata"]["name"] = name.into();
        let object = Deserialize::deserialize(&object).map_err(kube::Error::SerdeError)?;
        let params = PostParams {
            field_manager: Some(self.field_manager.to_owned()),
            dry_run: false,
        };
        self.api(kind).create(&params, &object).await.map(drop)
    }

    /// The second half: replaces the pods that read a changed setting, and those that a StatefulSet waits for in vain.
    pub async fn replace_pods(&self, restored_at: Time) -> kube::Result<Progress> {
        if !self
            .edits
            .iter()
            .any(|edit| [kinds::CONFIG_MAP, kinds::STATEFUL_SET].contains(&edit.kind))
        {
            return Ok(Progress::Done(Vec::new()));
        }
        let mut sets = Vec::new();
        for (kind, name) in undo::objects(self.edits)
            .into_iter()
            .filter(|(kind, _)| *kind == kinds::STATEFUL_SET)
        {
            sets.extend(self.api(kind).get_opt(name).await?.map(|set| json!(set)));
        }
        if !sets.iter().all(is_taken_up) {
            return Ok(Progress::Waiting("waiting for the StatefulSet's controller".to_owned()));
        }
        let all = Api::<Pod>::namespaced(self.client.clone(), self.namespace)
            .list(&ListParams::default())
            .await?
            .items;
        let is_stale = |found: &&Pod| {
            pods::read_a_changed_value(found, self.edits, restored_at)
                || sets.iter().any(|set| pods::is_stuck(found, set, self.edits))
        };
        let (stale, kept): (Vec<&Pod>, Vec<&Pod>) =
            all.iter().filter(is_stale).partition(|it| pods::can_be_replaced(it));
        let Some(first) = stale.first() else {
            let words = |found: &Pod| {
                format!(
                    "pod {} keeps the changed value: nothing would replace it",
                    found.name_any()
                )
            };
            return Ok(Progress::Done(kept.into_iter().map(words).collect()));
        };
        let now = Time::now();
        for found in pods::to_delete(&stale, &all, now)
            .into_iter()
            .filter(|_| now.since(restored_at) > SAME_SECOND)
        {
            delete_exactly(&self.api(kinds::POD), &found.metadata, DeleteParams::default()).await?;
        }
        Ok(Progress::Waiting(format!(
            "replacing pod {}, which started on the changed object",
            first.name_any()
        )))
    }

    /// Removes the revisions that the edits made, so that no rollback reaches them. Names one that is still in use.
    pub async fn remove_revisions(&self) -> kube::Result<Option<String>> {
        let mut in_use = None;
        for (kind, name) in undo::objects(self.edits) {
            let is_a_workload = [kinds::DEPLOYMENT, kinds::STATEFUL_SET].contains(&kind);
            if is_a_workload && let Some(workload) = self.api(kind).get_opt(name).await? {
                in_use = in_use.or(self.remove_revisions_of(kind, &workload).await?);
            }
        }
        Ok(in_use)
    }

    async fn remove_revisions_of(&self, kind: Kind, workload: &DynamicObject) -> kube::Result<Option<String>> {
        let (client, all) = (|| self.client.clone(), ListParams::default());
        let sets = Api::<ReplicaSet>::namespaced(client(), self.namespace)
            .list(&all)
            .await?
            .items;
        let records = Api::<ControllerRevision>::namespaced(client(), self.namespace)
            .list(&all)
            .await?
            .items;
        let pods = Api::<Pod>::namespaced(client(), self.namespace).list(&all).await?.items;
        let (edits, present) = (self.edits_of(kind, &workload.name_any()), json!(workload));
        let began = edits.first().map(|edit| edit.at).unwrap_or_default();
        let mut made = revisions::of(&workload.metadata, &sets, &records);
        made.retain(|found| {
            found.created + SAME_SECOND > began && undo::made_revision(&edits, &found.template, &present)
        });
        let api = self.api(if kind == kinds::DEPLOYMENT {
            kinds::REPLICA_SET
        } else {
            kinds::CONTROLLER_REVISION
        });
        let mut in_use = None;
        for revision in made {
            if !is_taken_up(&present)
                || pods
                    .iter()
                    .any(|found| revisions::of_pod(found) == Some(&revision.name))
            {
                in_use = Some(format!(
                    "revision {} of {kind}/{} still has pods",
                    revision.number,
                    workload.name_any()
                ));
            } else {
                api.delete_opt(&revision.name, &DeleteParams::background()).await?;
            }
        }
        Ok(in_use)
    }
}

fn is_taken_up(workload: &Value) -> bool {
    workload["status"]["observedGeneration"].as_i64() >= workload["metadata"]["generation"].as_i64()
}
