//! Says of each Scenario whether it is valid.

use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::{
    Api, Resource, ResourceExt,
    core::PartialObjectMeta,
    runtime::{
        Controller, WatchStreamExt,
        controller::{self, Action},
        reflector, watcher,
    },
};

use super::{
    crd::{Scenario, VALID},
    rules,
};
use crate::{
    cluster::{
        self, Cluster, KubeContext,
        decoding::DeserializeGuard,
        reconcile::{Urgency, drive},
    },
    util::clock::Time,
};

/// Planning is all computation, and a whole library arrives at once.
const CHECKS_AT_ONCE: u16 = 1;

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

/// Whether the status is of the generation that the event shows.
fn is_checked(scenario: &Scenario, changed: &ObjectMeta) -> bool {
    let observed = scenario.status.as_ref().and_then(|status| status.observed_generation);
    scenario.metadata.uid == changed.uid && observed == changed.generation
}

async fn reconcile(changed: PartialObjectMeta<Scenario>, cluster: Arc<Cluster>) -> Result<Action> {
    let cached = cluster.caches.of::<Scenario>().get("", &changed.name_any());
    if cached.is_some_and(|it| is_checked(&it, &changed.metadata)) {
        return Ok(Action::await_change());
    }
    // The cache may be behind the event.
    let api = Api::<DeserializeGuard<Scenario>>::all(cluster.client.clone());
    let found = api.get_opt(&changed.name_any()).await.doing("reading the scenario")?;
    // The cache logs one that cannot be decoded.
    let Some(DeserializeGuard(Ok(mut scenario))) = found else {
        return Ok(Action::await_change());
    };
    if is_checked(&scenario, &scenario.metadata) {
        return Ok(Action::await_change());
    }
    let mut status = scenario.status.clone().unwrap_or_default();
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
