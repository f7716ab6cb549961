//! Installs the built-in Scenarios, and says of each Scenario whether it is valid.

use std::sync::Arc;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::{
    Api, Resource, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams, Preconditions},
    core::{PartialObjectMeta, PartialObjectMetaExt},
    runtime::{
        Controller, WatchStreamExt,
        controller::{self, Action},
        reflector, watcher,
    },
};
use serde_json::json;

use super::{
    crd::{Scenario, VALID},
    rules::{
        self,
        library::{
            self,
            install::{self, BUILT_IN, Change, Existing, FIELD_MANAGER},
        },
    },
};
use crate::{
    cluster::{
        self, AnyStore, Cluster, EventNote, KubeContext, caches,
        decoding::DeserializeGuard,
        reconcile::{Urgency, drive},
    },
    util::clock::Time,
};

/// Each takes a connection, whose buffers the server would keep.
const WRITES_AT_ONCE: usize = 4;
/// Planning is all computation, and a whole library arrives at once.
const CHECKS_AT_ONCE: u16 = 1;

/// By the server and not the chart, because Helm cannot install a resource in the release that defines its kind.
pub async fn install_library(cluster: &Cluster) -> Result<()> {
    let api = Api::<Scenario>::all(cluster.client.clone());
    // The cache keeps no managedFields.
    let listed = api
        .list_metadata(&ListParams::default())
        .await
        .doing("listing Scenarios")?;
    let cached = cluster.caches.of::<Scenario>().list("");
    let existing = listed.into_iter().map(|found| Existing {
        spec: (cached.iter().find(|it| it.metadata.name == found.metadata.name)).map(|it| &it.spec),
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

/// Checks each Scenario that is new or edited, for ever.
pub async fn run(cluster: Arc<Cluster>) {
    // A controller keeps all that it watches, and the cache already has the specs.
    let (reader, writer) = reflector::store();
    let api = Api::<DeserializeGuard<PartialObjectMeta<Scenario>>>::all(cluster.client.clone());
    let changed = watcher(api, watcher::Config::default())
        .modify(|found| found.meta_mut().managed_fields = None)
        .reflect(writer)
        .applied_objects();
    let controller =
        Controller::for_stream(changed, reader).with_config(controller::Config::default().concurrency(CHECKS_AT_ONCE));
    drive(controller, cluster.clock.clone(), cluster, reconcile, |_, _| {
        Urgency::default()
    })
    .await;
}

async fn reconcile(changed: PartialObjectMeta<Scenario>, cluster: Arc<Cluster>) -> Result<Action> {
    let api = Api::<DeserializeGuard<Scenario>>::all(cluster.client.clone());
    let found = api.get_opt(&changed.name_any()).await.doing("reading the scenario")?;
    // The cache logs one that cannot be decoded.
    let Some(DeserializeGuard(Ok(mut scenario))) = found else {
        return Ok(Action::await_change());
    };
    let mut status = scenario.status.clone().unwrap_or_default();
    if status.observed_generation == scenario.metadata.generation {
        return Ok(Action::await_change());
    }
    status.observed_generation = scenario.metadata.generation;
    let spec = scenario.spec.clone();
    match tokio::task::spawn_blocking(move || rules::validate(&spec)).await? {
        Ok(valid) => {
            let doubt = valid
                .wrong_name
                .map(|wrong| wrong.within("spec").to_string())
                .unwrap_or_default();
            status.conditions.set(VALID, true, "Planned", &doubt, Time::now())
        }
        Err(invalid) => status.conditions.set(
            VALID,
            false,
            "Invalid",
            &invalid.within("spec").to_string(),
            Time::now(),
        ),
    }
    scenario.status = Some(status);
    let written = cluster::write_status(&Api::all(cluster.client.clone()), &scenario).await;
    written.doing_unless(409, "recording the scenario's status")?;
    Ok(Action::await_change())
}
