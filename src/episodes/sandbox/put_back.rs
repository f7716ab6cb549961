//! Reads all that a reused namespace holds, and removes what must not be there.

use std::time::Duration;

use anyhow::{Result, bail};
use futures::future::try_join_all;
use kube::{
    Client,
    api::{DeleteParams, ListParams},
};
use serde::Deserialize;
use tokio::time::Instant;

use super::{deployer, own_namespace::AGENT_BINDING};
use crate::{
    actions::types::Manifest,
    cluster::{self, KubeContext},
    episodes::rules::untouched::Object,
    objects::{
        kinds::{self, Kind},
        labels,
    },
};

/// No agent may write these. Events are deleted by themselves, and the rest go with their owners.
const READ_ONLY: [&str; 4] = ["Endpoints", "EndpointSlice", "Event", "ControllerRevision"];
/// Admission keeps agents from changing these.
const GUARDS: [(&str, &str); 4] = [
    ("NetworkPolicy", labels::GUARD_POLICY),
    ("ResourceQuota", labels::GUARD_QUOTA),
    ("RoleBinding", AGENT_BINDING),
    ("RoleBinding", labels::DEPLOYER),
];
const ASK_EVERY: Duration = Duration::from_millis(150);

#[derive(Clone, Copy)]
pub struct Contents<'a> {
    pub client: &'a Client,
    pub namespace: &'a str,
}

impl Contents<'_> {
    pub async fn list(self) -> Result<Vec<Object>> {
        let writable = (kinds::ALL.iter()).filter(|kind| kind.is_namespaced() && !READ_ONLY.contains(&kind.name));
        let lists = try_join_all(writable.map(|kind| self.list_kind(*kind))).await?;
        let is_the_apps = |object: &Object| !GUARDS.contains(&(object.kind.name, object.name()));
        Ok(lists.into_iter().flatten().filter(is_the_apps).collect())
    }

    async fn list_kind(self, kind: Kind) -> Result<Vec<Object>> {
        let listed = self.api(kind).list_metadata(&ListParams::default()).await;
        let items = listed.doing(&format!("listing {}", kind.plural))?.items.into_iter();
        Ok(items
            .map(|found| Object {
                kind,
                metadata: found.metadata,
            })
            .collect())
    }

    /// Owners first, so that no controller replaces what goes.
    pub async fn delete(self, objects: &[&Object]) -> Result<()> {
        let rank = |object: &&Object| match object.kind {
            kinds::SCALER | kinds::HPA => 0,
            kinds::REPLICA_SET | kinds::JOB => 2,
            kinds::POD => 3,
            _ => 1,
        };
        let mut left = Vec::from_iter(
            objects
                .iter()
                .copied()
                .filter(|it| it.metadata.deletion_timestamp.is_none()),
        );
        left.sort_by_key(rank);
        for alike in left.chunk_by(|a, b| rank(a) == rank(b)) {
            try_join_all(alike.iter().map(async |object| {
                // The pod must be seen to stop, so its deletion is not forced. It has nothing to save.
                let params = DeleteParams::background().grace_period(1);
                let deleted = self.api(object.kind).delete_opt(object.name(), &params).await;
                deleted.doing(&format!("deleting {}", object.reference())).map(drop)
            }))
            .await?;
        }
        Ok(())
    }

    pub async fn await_gone(self, objects: &[&Object], deadline: Instant) -> Result<()> {
        for kind in kinds::ALL
            .iter()
            .filter(|kind| objects.iter().any(|it| it.kind == **kind))
        {
            cluster::poll(deadline, ASK_EVERY, || async {
                let is_deleted = |found: &&Object| objects.iter().any(|it| it.metadata.uid == found.metadata.uid);
                match self.list_kind(*kind).await?.iter().find(is_deleted) {
                    Some(found) => bail!("{} of an earlier episode did not go in time", found.reference()),
                    None => Ok(()),
                }
            })
            .await?;
        }
        Ok(())
    }

    /// With the same address, which DNS caches may still hold. An update would keep some of the old fields.
    pub async fn replace_service(self, manifest: &Manifest, deadline: Instant) -> Result<()> {
        let (api, doing) = (
            self.api(kinds::SERVICE),
            format!("putting Service {} back", manifest.name),
        );
        let mut wanted = manifest.object.clone();
        wanted["spec"]["clusterIP"] = api.get(&manifest.name).await.doing(&doing)?.data["spec"]["clusterIP"].take();
        let (wanted, params) = (Deserialize::deserialize(&wanted)?, deployer());
        api.delete(&manifest.name, &DeleteParams::background())
            .await
            .doing(&doing)?;
        let created = cluster::poll(deadline, ASK_EVERY, || api.create(&params, &wanted)).await;
        created.doing(&doing).map(drop)
    }

    /// The API server deletes them one by one, so a busy one may need several requests.
    pub async fn delete_events(self, deadline: Instant) -> Result<()> {
        let (api, how, all) = (self.api(kinds::EVENT), DeleteParams::default(), ListParams::default());
        let deleted = cluster::poll(deadline, ASK_EVERY, || api.delete_collection(&how, &all)).await;
        deleted.doing("deleting Events").map(drop)
    }

    fn api(self, kind: Kind) -> kube::Api<kube::api::DynamicObject> {
        cluster::dynamic(self.client, kind, self.namespace)
    }
}
