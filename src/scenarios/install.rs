//! Installs the built-in Scenarios.

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams, Preconditions},
    core::PartialObjectMetaExt,
};
use serde_json::json;

use super::{
    crd::Scenario,
    rules::library::{
        self,
        install::{self, BUILT_IN, Change, Existing, FIELD_MANAGER},
    },
};
use crate::cluster::{self, AnyStore, Cluster, EventNote, KubeContext, caches};

/// Each takes a connection, whose buffers the server would keep.
const WRITES_AT_ONCE: usize = 4;

/// By the server and not the chart, because Helm cannot install a resource in the release that defines its kind.
pub async fn run(cluster: &Cluster) -> Result<()> {
    let api = Api::<Scenario>::all(cluster.client.clone());
    // The cache keeps no managedFields.
    let listed = api
        .list_metadata(&ListParams::default())
        .await
        .doing("listing Scenarios")?;
    let store = cluster.caches.of::<Scenario>();
    let cached = Vec::from_iter(listed.iter().map(|found| store.get("", &found.name_any())));
    let existing = listed.into_iter().zip(&cached).map(|(found, cached)| Existing {
        spec: cached.as_ref().map(|it| &it.spec),
        metadata: found.metadata,
    });
    let changes = install::plan(library::scenarios()?, &Vec::from_iter(existing));
    let writes = changes.into_iter().map(|change| async {
        match change {
            Change::Apply(scenario) => apply(cluster, &api, &scenario).await,
            Change::Delete(metadata) => delete(cluster, &api, &metadata).await,
            Change::Unlabel(metadata) => unlabel(&api, &metadata).await,
            Change::ReportClash(metadata) => {
                report_clash(cluster, metadata).await;
                Ok(())
            }
        }
    });
    let writes = stream::iter(Vec::from_iter(writes));
    writes.buffer_unordered(WRITES_AT_ONCE).try_collect().await
}

/// Not forced, so that it fails on a Scenario that a user has made since the listing.
async fn apply(cluster: &Cluster, api: &Api<Scenario>, scenario: &Scenario) -> Result<()> {
    let name = scenario.name_any();
    let applied = api
        .patch(&name, &PatchParams::apply(FIELD_MANAGER), &Patch::Apply(scenario))
        .await;
    let written = applied.doing(&format!("installing Scenario {name}"))?.metadata;
    await_cache(|| cluster.caches.of::<Scenario>().shows(&written)).await
}

async fn delete(cluster: &Cluster, api: &Api<Scenario>, metadata: &ObjectMeta) -> Result<()> {
    let name = metadata.name.as_deref().unwrap_or_default();
    let unchanged = Preconditions {
        resource_version: metadata.resource_version.clone(),
        uid: None,
    };
    let deleted = api
        .delete_opt(name, &DeleteParams::default().preconditions(unchanged))
        .await;
    deleted.doing(&format!("deleting Scenario {name}"))?;
    tracing::info!(name, "deleted a built-in Scenario that this release does not have");
    await_cache(|| cluster.caches.of::<Scenario>().shows_deleted(metadata)).await
}

async fn unlabel(api: &Api<Scenario>, metadata: &ObjectMeta) -> Result<()> {
    let name = metadata.name.as_deref().unwrap_or_default();
    let patch = Patch::Merge(json!({"metadata": {"labels": {BUILT_IN: null}}}));
    let patched = api.patch_metadata(name, &PatchParams::default(), &patch).await;
    patched
        .doing_unless(404, &format!("taking the label {BUILT_IN} off Scenario {name}"))
        .map(drop)
}

async fn report_clash(cluster: &Cluster, metadata: ObjectMeta) {
    let message = "this Scenario is played in place of the built-in one of the same name: \
        delete it and restart the server to get the built-in one";
    let note = EventNote::Warning("NameClash", message.to_owned());
    cluster
        .announce(&metadata.into_response_partial::<Scenario>(), note)
        .await;
}

/// The first reset must find the library as it now is.
async fn await_cache(shows: impl Fn() -> bool) -> Result<()> {
    Ok(cluster::until(cluster::after(20), || shows().then_some(()).ok_or(caches::Stale)).await?)
}
