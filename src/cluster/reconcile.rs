//! What every controller shares: the loop, its span, its retries and the finalizer.

use std::{collections::HashMap, convert::Infallible, fmt::Debug, sync::Arc, time::Duration};

use anyhow::Result;
use backon::{BackoffBuilder, ExponentialBuilder};
use futures::StreamExt;
use kube::{
    Api, Resource, ResourceExt,
    api::{Patch, PatchParams},
    runtime::{
        Controller,
        controller::{self, Action},
    },
};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::json;
use tracing::Instrument;

use super::{KubeContext, decoding::DeserializeGuard};
use crate::util::{
    clock::{Clock, Time},
    error::{Error, Refusal},
};

const FINALIZER: &str = "breakfix.dev/cleanup";
/// The longest that urgent work waits for its next try.
pub const RETRY_AFTER: Duration = Duration::from_secs(1);
/// A conflict or a stale cache is usually over at once.
const TRANSIENT: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(250))
    .with_max_delay(Duration::from_secs(5))
    .without_max_times();
/// A refusal is tried again too, because a missing right can be granted without any change to the object.
const REFUSED: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_secs(1))
    .with_max_delay(Duration::from_secs(30))
    .without_max_times();

/// What shortens the back-off after an object's reconcile has failed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Urgency {
    /// An undo is owed, or something in force must be watched.
    pub is_urgent: bool,
    pub deadline: Option<Time>,
}

impl Urgency {
    pub fn urgent_if(is_urgent: bool) -> Self {
        Self {
            is_urgent,
            deadline: None,
        }
    }
}

/// The wait before the next try. `failures` counts those in a row before this one.
fn back_off(error: &anyhow::Error, failures: u8, urgency: Urgency, now: Time) -> Duration {
    let is_refused = error.is::<Refusal>() || matches!(error.downcast_ref(), Some(Error::Refused(_)));
    let delays = if is_refused { REFUSED } else { TRANSIENT };
    let mut delay = delays.build().nth(failures.into()).unwrap_or(RETRY_AFTER);
    if urgency.is_urgent {
        delay = delay.min(RETRY_AFTER);
    }
    // A deadline that has passed would otherwise leave no wait at all.
    match urgency.deadline {
        Some(deadline) if deadline > now => delay.min(deadline.since(now)),
        _ => delay,
    }
}

/// How many reconciles in a row have failed, by namespace and name.
#[derive(Default)]
struct Failures(Mutex<HashMap<(Option<String>, String), u8>>);

impl Failures {
    /// Returns the count before this failure.
    fn add(&self, object: &impl Resource) -> u8 {
        let mut counts = self.0.lock();
        let count = counts.entry((object.namespace(), object.name_any())).or_default();
        std::mem::replace(count, count.saturating_add(1))
    }

    fn forget(&self, namespace: Option<String>, name: String) {
        self.0.lock().remove(&(namespace, name));
    }
}

/// One object that can't be decoded is logged and skipped. It must not stop the others.
pub async fn drive<K, C, F>(
    controller: Controller<DeserializeGuard<K>>,
    clock: Clock,
    context: Arc<C>,
    reconcile: fn(K, Arc<C>) -> F,
    urgency: fn(&K, &C) -> Urgency,
) where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
    C: Send + Sync + 'static,
    F: Future<Output = Result<Action>> + Send + 'static,
{
    let failures = Arc::new(Failures::default());
    let attempt = |guard: Arc<DeserializeGuard<K>>, context: Arc<C>| {
        let (namespace, name) = (guard.namespace(), guard.name_any());
        let (failures, clock) = (failures.clone(), clock.clone());
        let span = tracing::info_span!("reconcile", kind = %K::kind(&()), namespace, name);
        let attempt = async move {
            let object = match &guard.0 {
                Ok(object) => object,
                Err(invalid) => {
                    tracing::error!(kind = %K::kind(&()), name, error = invalid.error, "cannot decode");
                    return Ok::<_, Infallible>(Action::await_change());
                }
            };
            match reconcile(object.clone(), context.clone()).await {
                Ok(action) => {
                    failures.forget(namespace, name);
                    Ok(action)
                }
                Err(error) => {
                    let delay = back_off(&error, failures.add(object), urgency(object, &context), clock.now());
                    let error = format!("{error:#}");
                    tracing::warn!(kind = %K::kind(&()), name, error, retry_in = ?delay, "reconcile failed");
                    Ok(Action::requeue(delay))
                }
            }
        };
        attempt.instrument(span)
    };
    let outcomes = controller.run(attempt, |_, never, _| match *never {}, context);
    let forget_the_deleted = |outcome| {
        if let Err(controller::Error::ObjectNotFound(gone)) = outcome {
            failures.forget(gone.namespace, gone.name);
        }
        std::future::ready(())
    };
    outcomes.for_each(forget_the_deleted).await;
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

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;
    use kube::core::Status;

    use super::*;

    fn answered(code: u16) -> anyhow::Error {
        let status: Status = crate::testing::object(json!({"status": "Failure", "message": "no", "code": code}));
        Err::<(), _>(kube::Error::Api(status.into()))
            .doing("writing")
            .unwrap_err()
    }

    fn delays(error: &anyhow::Error, urgency: Urgency) -> [u128; 4] {
        [0, 1, 3, u8::MAX].map(|failures| back_off(error, failures, urgency, Time::from_millis(1000)).as_millis())
    }

    #[test]
    fn the_class_of_an_error_decides_the_back_off() {
        assert_eq!(format!("{:#}", answered(403)), "writing: no");
        for transient in [answered(409), answered(500), anyhow::anyhow!("of no class")] {
            assert_eq!(delays(&transient, Urgency::default()), [250, 500, 2000, 5000]);
        }
        for refused in [answered(403), answered(422).context("more"), Refusal::new("no").into()] {
            assert_eq!(delays(&refused, Urgency::default()), [1000, 2000, 8000, 30_000]);
        }
    }

    #[test]
    fn an_undo_waits_a_second_at_most_and_nothing_waits_past_a_deadline() {
        assert_eq!(delays(&answered(403), Urgency::urgent_if(true)), [1000; 4]);
        let until = |millis| Urgency {
            is_urgent: false,
            deadline: Some(Time::from_millis(millis)),
        };
        assert_eq!(delays(&answered(403), until(4000)), [1000, 2000, 3000, 3000]);
        assert_eq!(delays(&answered(500), until(1000)), [250, 500, 2000, 5000]);
    }

    #[test]
    fn a_success_starts_the_count_anew() {
        let (failures, pod) = (Failures::default(), Pod::default());
        assert_eq!([failures.add(&pod), failures.add(&pod)], [0, 1]);
        failures.forget(pod.namespace(), pod.name_any());
        assert_eq!(failures.add(&pod), 0);
    }
}
