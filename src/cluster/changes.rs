//! Wakes a controller when the shared caches change, for the objects that the change concerns.
//!
//! ```text
//! Store ─▶ Listeners ─▶ Changes ─(one batch a window)─▶ Changed ─▶ the controller's queue
//! ```

use std::{
    collections::BTreeSet,
    fmt::Debug,
    sync::{Arc, Weak},
    time::Duration,
};

use futures::{Stream, StreamExt, stream};
use kube::{
    Resource, ResourceExt,
    runtime::{Controller, reflector::ObjectRef},
};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::{sync::Notify, time::sleep};

/// Whom a change concerns.
#[derive(Clone)]
pub enum Scope {
    /// The empty namespace stands for cluster-scoped objects.
    Namespace(String),
    Everywhere,
}

impl Scope {
    pub fn of(object: &impl Resource) -> Self {
        Self::Namespace(object.namespace().unwrap_or_default())
    }
}

/// One batch of changes.
#[derive(Default)]
pub struct Changed {
    everywhere: bool,
    namespaces: BTreeSet<String>,
}

impl Changed {
    pub fn touches(&self, namespace: &str) -> bool {
        self.everywhere || self.namespaces.contains(namespace)
    }

    pub fn touches_namespace_of(&self, object: &impl Resource) -> bool {
        self.touches(object.meta().namespace.as_deref().unwrap_or_default())
    }
}

#[derive(Default)]
struct Pending {
    changed: Mutex<Changed>,
    arrived: Notify,
}

struct Listener<K> {
    pending: Weak<Pending>,
    scope_of: fn(&K) -> Scope,
}

/// Those who are told of one kind's changes.
pub struct Listeners<K>(Mutex<Vec<Listener<K>>>);

impl<K> Default for Listeners<K> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K> Listeners<K> {
    /// Without an object, anything in the scope may have changed.
    pub(super) fn tell(&self, change: Result<&K, Scope>) {
        self.0.lock().retain(|listener| {
            let Some(pending) = listener.pending.upgrade() else {
                return false;
            };
            match change.clone().map_or_else(|scope| scope, listener.scope_of) {
                Scope::Everywhere => pending.changed.lock().everywhere = true,
                Scope::Namespace(name) => drop(pending.changed.lock().namespaces.insert(name)),
            }
            pending.arrived.notify_one();
            true
        });
    }
}

/// One controller's subscription to some of the stores.
#[derive(Default)]
pub struct Changes(Arc<Pending>);

impl Changes {
    pub fn and<K>(self, listeners: &Listeners<K>, scope_of: fn(&K) -> Scope) -> Self {
        let pending = Arc::downgrade(&self.0);
        listeners.0.lock().push(Listener { pending, scope_of });
        self
    }

    /// A batch closes one window after its first change, so steady change delays nothing for longer.
    pub(super) fn debounced(self, window: Duration) -> impl Stream<Item = Changed> + Send {
        stream::unfold(self.0, move |pending| async move {
            pending.arrived.notified().await;
            sleep(window).await;
            let changed = std::mem::take(&mut *pending.changed.lock());
            Some((changed, pending))
        })
    }

    /// After each batch, the controller reconciles those of its objects that `concerns` picks.
    pub fn trigger<K>(
        self,
        controller: Controller<K>,
        window: Duration,
        concerns: impl Fn(&Changed, &K) -> bool + Send + 'static,
    ) -> Controller<K>
    where
        K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
    {
        let objects = controller.store();
        controller.reconcile_on(self.debounced(window).flat_map(move |changed| {
            let concerned = objects.state().into_iter().filter(|object| concerns(&changed, object));
            stream::iter(Vec::from_iter(concerned.map(|object| ObjectRef::from_obj(&*object))))
        }))
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use k8s_openapi::api::core::v1::Pod;
    use serde_json::json;

    use super::*;

    #[tokio::test]
    async fn a_batch_names_the_namespaces_that_changed_since_the_last() {
        let pods = Listeners::<Pod>::default();
        let change = |namespace: &str| {
            pods.tell(Ok(&crate::testing::object(
                json!({"metadata": {"namespace": namespace}}),
            )));
        };
        let mut batches = pin!(Changes::default().and(&pods, Scope::of).debounced(Duration::ZERO));
        let mut touched = async || {
            let changed = batches.next().await.unwrap();
            ["a", "b", "c"].map(|namespace| changed.touches(namespace))
        };
        change("a");
        change("b");
        assert_eq!(touched().await, [true, true, false]);
        change("c");
        assert_eq!(touched().await, [false, false, true]);
        pods.tell(Err(Scope::Everywhere));
        assert_eq!(touched().await, [true; 3]);
    }

    #[test]
    fn a_dropped_subscription_is_forgotten() {
        let pods = Listeners::<Pod>::default();
        drop(Changes::default().and(&pods, Scope::of));
        pods.tell(Err(Scope::Everywhere));
        assert!(pods.0.lock().is_empty());
    }
}
