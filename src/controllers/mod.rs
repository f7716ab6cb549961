//! A reconciler for each resource.

mod episode;
mod fault;
mod policy;
mod pool;
mod repair;
mod scaler;
mod scenario;
mod unknown_fault;

use std::{fmt::Debug, sync::Arc, time::Duration};

use anyhow::Result;
use futures::StreamExt;
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{Patch, PatchParams},
    core::DeserializeGuard,
    runtime::{Controller, controller::Action, watcher},
};
pub use scenario::install_library;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::{
    cluster::{Doing, caches::Caches, holds},
    crd::{episode::Episode, fault::Fault, pool::NodePool, scenario::Scenario},
    episodes::{self, Episodes},
    faults,
};

const FINALIZER: &str = "breakfix.dev/cleanup";
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// Episodes come first, so that a refusal names one before a Fault.
pub const HOLD_SOURCES: &[holds::Source] = &[episodes::holds::holders, faults::holds::holders];

/// With the store of each feature's own resource.
pub fn start_caches(client: &Client, home: &str) -> Arc<Caches> {
    let caches = Caches::start(client, home);
    caches.watch::<Episode>(Api::namespaced(client.clone(), home));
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
        Controller::new(cluster.home(), config()).owns(cluster.home::<DeserializeGuard<Fault>>(), config());
    // These hold nothing that an uninstall must let go of, so they rest during one.
    let unattended = async {
        if !cluster.settings.closing {
            tokio::join!(
                drive(Controller::new(Api::all(everywhere()), config()), cluster.clone(), scaler::reconcile),
                drive(Controller::new(Api::all(everywhere()), config()), cluster.clone(), scenario::reconcile),
                drive(Controller::new(Api::all(everywhere()), config()), cluster.clone(), policy::reconcile),
            );
        }
    };
    tokio::join!(
        drive(of_episodes, episodes.clone(), episode::reconcile),
        fault::run(cluster.clone()),
        drive(Controller::new(Api::all(everywhere()), config()), cluster.clone(), pool::reconcile),
        unattended,
    );
}

#[derive(Debug, thiserror::Error)]
#[error("{0:#}")]
struct Failure(anyhow::Error);

/// One object that can't be decoded is logged and skipped. It must not stop the others.
async fn drive<K, C, F>(controller: Controller<DeserializeGuard<K>>, context: Arc<C>, reconcile: fn(K, Arc<C>) -> F)
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
    C: Send + Sync + 'static,
    F: Future<Output = Result<Action>> + Send + 'static,
{
    let attempt = move |guard: Arc<DeserializeGuard<K>>, context| async move {
        match &guard.0 {
            Ok(object) => reconcile(object.clone(), context).await.map_err(Failure),
            Err(invalid) => {
                tracing::error!(kind = %K::kind(&()), name = guard.name_any(), error = invalid.error, "cannot decode");
                Ok(Action::await_change())
            }
        }
    };
    let retry = |object: Arc<DeserializeGuard<K>>, error: &Failure, _| {
        tracing::warn!(kind = %K::kind(&()), name = object.name_any(), %error, "reconcile failed");
        Action::requeue(RETRY_AFTER)
    };
    controller.run(attempt, retry, context).for_each(|_| async {}).await;
}

fn has_finalizer(object: &impl Resource) -> bool {
    object.finalizers().iter().any(|finalizer| finalizer == FINALIZER)
}

/// Returns the object as it then is. kube's own helper would drop the finalizer on a mere requeue.
async fn set_finalizer<K>(api: &Api<K>, object: K, wanted: bool) -> Result<K>
where
    K: Resource + Clone + Debug + DeserializeOwned,
{
    if has_finalizer(&object) == wanted {
        return Ok(object);
    }
    let others = object.finalizers().iter().map(String::as_str).filter(|finalizer| *finalizer != FINALIZER);
    let finalizers: Vec<&str> = others.chain(wanted.then_some(FINALIZER)).collect();
    let patch = json!({"metadata": {"resourceVersion": object.resource_version(), "finalizers": finalizers}});
    api.patch(&object.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await.doing("setting the finalizer")
}
