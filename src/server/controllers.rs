//! Starts the store and the controller of each feature.

use std::sync::Arc;

use kube::{
    Api, Client,
    core::DeserializeGuard,
    runtime::{Controller, watcher},
};

use crate::{
    cluster::{caches::Caches, holds, reconcile::drive},
    episodes::{self, Episodes, crd::Episode},
    faults::{self, crd::Fault},
    node_pools::{self, crd::NodePool},
    remediation, scalers,
    scenarios::{self, crd::Scenario},
};

/// Episodes come first, so that a refusal names one before a Fault.
pub const HOLD_SOURCES: &[holds::Source] = &[episodes::holds::holders, faults::holds::holders];

/// With the store of each feature's own resource.
pub fn start_caches(client: &Client, system_namespace: &str) -> Arc<Caches> {
    let caches = Caches::start(client, system_namespace);
    caches.watch::<Episode>(Api::namespaced(client.clone(), system_namespace));
    caches.watch::<Fault>(Api::all(client.clone()));
    caches.watch::<Scenario>(Api::all(client.clone()));
    caches.watch::<NodePool>(Api::all(client.clone()));
    caches
}

/// Runs for ever.
pub async fn run(episodes: Arc<Episodes>) {
    let cluster = &episodes.cluster;
    let everywhere = || cluster.client.clone();
    let config = watcher::Config::default;
    let of_episodes =
        Controller::new(cluster.system_api(), config()).owns(cluster.system_api::<DeserializeGuard<Fault>>(), config());
    // These hold nothing that an uninstall must let go of, so they rest during one.
    let unattended = async {
        if !cluster.settings.uninstalling {
            tokio::join!(
                drive(
                    Controller::new(Api::all(everywhere()), config()),
                    cluster.clone(),
                    scalers::controller::reconcile
                ),
                drive(
                    Controller::new(Api::all(everywhere()), config()),
                    cluster.clone(),
                    scenarios::controller::reconcile
                ),
                drive(
                    Controller::new(Api::all(everywhere()), config()),
                    cluster.clone(),
                    remediation::controller::reconcile
                ),
            );
        }
    };
    tokio::join!(
        drive(of_episodes, episodes.clone(), episodes::controller::reconcile),
        faults::controller::run(cluster.clone()),
        drive(
            Controller::new(Api::all(everywhere()), config()),
            cluster.clone(),
            node_pools::controller::reconcile
        ),
        unattended,
    );
}
