//! What every controller shares: the loop, its retries and the finalizer.

use std::{fmt::Debug, sync::Arc, time::Duration};

use anyhow::Result;
use futures::StreamExt;
use kube::{
    Api, Resource, ResourceExt,
    api::{Patch, PatchParams},
    core::DeserializeGuard,
    runtime::{Controller, controller::Action},
};
use serde::de::DeserializeOwned;
use serde_json::json;

use super::KubeContext;

const FINALIZER: &str = "breakfix.dev/cleanup";
pub const RETRY_AFTER: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
#[error("{0:#}")]
struct Failure(anyhow::Error);

/// One object that can't be decoded is logged and skipped. It must not stop the others.
pub async fn drive<K, C, F>(controller: Controller<DeserializeGuard<K>>, context: Arc<C>, reconcile: fn(K, Arc<C>) -> F)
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

pub fn has_finalizer(object: &impl Resource) -> bool {
    object.finalizers().iter().any(|finalizer| finalizer == FINALIZER)
}

/// Returns the object as it then is. kube's own helper would drop the finalizer on a mere requeue.
pub async fn set_finalizer<K>(api: &Api<K>, object: K, wanted: bool) -> Result<K>
where
    K: Resource + Clone + Debug + DeserializeOwned,
{
    if has_finalizer(&object) == wanted {
        return Ok(object);
    }
    let others = object
        .finalizers()
        .iter()
        .map(String::as_str)
        .filter(|finalizer| *finalizer != FINALIZER);
    let finalizers: Vec<&str> = others.chain(wanted.then_some(FINALIZER)).collect();
    let patch = json!({"metadata": {"resourceVersion": object.resource_version(), "finalizers": finalizers}});
    api.patch(&object.name_any(), &PatchParams::default(), &Patch::Merge(patch))
        .await
        .doing("setting the finalizer")
}
