//! Starts the store and the controller of each feature.

use std::sync::Arc;

use k8s_openapi::api::storage::v1::StorageClass;
use kube::{
    Api, Client,
    runtime::{Controller, watcher},
};

use crate::{
    cluster::{
        caches::Caches,
        decoding::DeserializeGuard,
        holds,
        reconcile::{Urgency, drive},
    },
    episodes::{self, Episodes, crd::Episode},
    experiments,
    faults::{self, crd::Fault},
    node_pools::{self, crd::NodePool},
    notify::{self, inbox::Inbox},
    remediation, scalers,
    scenarios::{self, crd::Scenario},
    schedules,
};

/// Episodes come first, so that a refusal names one before a Fault.
pub const HOLD_SOURCES: &[holds::Source] = &[episodes::holds::holders, faults::holds::holders];

/// With the store of each feature's own resource.
pub fn start_caches(client: &Client, system_namespace: &str) -> Arc<Caches> {
    let caches = Caches::start(client, system_namespace);
    caches.watch::<Episode>(Api::namespaced(client.clone(), system_namespace));
    caches.watch::<Fault>(Api::all(client.clone()));
    caches.watch::<Scenario>(Api::all(client.clone()));
    caches.watch::<StorageClass>(Api::all(client.clone()));
    caches.watch::<NodePool>(Api::all(client.clone()));
    caches
}

/// Runs for ever.
pub async fn run(episodes: Arc<Episodes>) {
    let cluster = &episodes.cluster;
    let config = watcher::Config::default;
    let of_episodes =
        Controller::new(cluster.system_api(), config()).owns(cluster.system_api::<DeserializeGuard<Fault>>(), config());
    // An episode is being prepared, played or cleaned up, and someone waits for each of these.
    let always_urgent = |_: &Episode, _: &Episodes| Urgency::urgent_if(true);
    // These hold nothing that an uninstall must let go of, so they rest during one.
    let unattended = async {
        if !cluster.settings.uninstalling {
            let inbox = Arc::new(Inbox::default());
            tokio::join!(
                inbox.follow(cluster, remediation::notices),
                inbox.follow(cluster, experiments::notices::of),
                notify::controller::run(cluster.clone(), inbox.clone()),
                scalers::controller::run(cluster.clone()),
                scenarios::controller::run(cluster.clone()),
                remediation::controller::run(cluster.clone()),
                experiments::controller::run(cluster.clone()),
                schedules::controller::run(cluster.clone()),
            );
        }
    };
    tokio::join!(
        drive(
            of_episodes,
            cluster.clock.clone(),
            episodes.clone(),
            episodes::controller::reconcile,
            always_urgent
        ),
        faults::controller::run(cluster.clone()),
        node_pools::controller::run(cluster.clone()),
        unattended,
    );
}
