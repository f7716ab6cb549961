//! One kind's watch cache, indexed by namespace.

use std::{
    any::Any,
    collections::{BTreeMap, BTreeSet},
    fmt::Debug,
    hash::{Hash, Hasher},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use futures::StreamExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::{
    Api, Resource, ResourceExt,
    runtime::{watcher, watcher::Event},
};
use parking_lot::RwLock;
use serde::de::DeserializeOwned;
use tokio::{sync::Notify, time::Instant};

use super::{
    changes::{Listeners, Scope},
    decoding::DeserializeGuard,
};
use crate::objects::snapshot::{Cached, Shared};

struct Index<K> {
    /// By namespace and name. Cluster-scoped objects are under the empty namespace.
    objects: BTreeMap<String, BTreeMap<String, Shared<K>>>,
    /// The namespace and name of each object that exists but could not be decoded.
    undecoded: BTreeSet<(String, String)>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    NotListed,
    Current,
    /// From a watch error until the next list.
    BrokenSince(Instant),
}

struct Contents<K> {
    index: Index<K>,
    state: State,
    /// When the API server was last out of reach.
    outage_at: Option<Instant>,
}

pub struct Store<K> {
    contents: RwLock<Contents<K>>,
    /// Wakes one waiter after each change.
    pub(super) changed: Notify,
    pub listeners: Arc<Listeners<K>>,
    /// What its watch covers.
    scope: Scope,
}

impl<K> Default for Store<K> {
    fn default() -> Self {
        Self::new(Scope::Everywhere, Arc::default())
    }
}

impl<K> Store<K> {
    pub(super) fn new(scope: Scope, listeners: Arc<Listeners<K>>) -> Self {
        let contents = Contents {
            index: Index::new(),
            state: State::NotListed,
            outage_at: None,
        };
        Self {
            contents: RwLock::new(contents),
            changed: Notify::new(),
            listeners,
            scope,
        }
    }
}

/// What can be asked of a store without knowing its kind.
pub trait AnyStore: Any {
    /// Whether the cache is current, or was so less than `gap` ago.
    fn is_fresh(&self, gap: Duration) -> bool;
    /// Whether every object of the namespace could be decoded.
    fn is_complete(&self, namespace: &str) -> bool;
    /// Whether the cache has this version of the object, or a later one.
    fn shows(&self, written: &ObjectMeta) -> bool;
    fn shows_deleted(&self, deleted: &ObjectMeta) -> bool;
}

impl<K: Resource + 'static> AnyStore for Store<K> {
    fn is_fresh(&self, gap: Duration) -> bool {
        match self.contents.read().state {
            State::NotListed => false,
            State::Current => true,
            State::BrokenSince(since) => since.elapsed() < gap,
        }
    }

    fn is_complete(&self, namespace: &str) -> bool {
        !self
            .contents
            .read()
            .index
            .undecoded
            .iter()
            .any(|(found, _)| found == namespace)
    }

    fn shows(&self, written: &ObjectMeta) -> bool {
        self.of_the_same_name(written)
            .is_some_and(|cached| version(cached.meta()) >= version(written))
    }

    fn shows_deleted(&self, deleted: &ObjectMeta) -> bool {
        let cached = self.of_the_same_name(deleted);
        cached.is_none_or(|cached| cached.meta().uid != deleted.uid || cached.meta().deletion_timestamp.is_some())
    }
}

/// Within one kind, resource versions are numbers that only grow.
fn version(metadata: &ObjectMeta) -> u128 {
    metadata
        .resource_version
        .as_deref()
        .and_then(|version| version.parse().ok())
        .unwrap_or(0)
}

impl<K: Resource> Store<K> {
    pub fn had_outage_within(&self, time: Duration) -> bool {
        self.contents.read().outage_at.is_some_and(|at| at.elapsed() < time)
    }

    /// By name.
    pub fn list(&self, namespace: &str) -> Vec<Shared<K>> {
        self.contents
            .read()
            .index
            .objects
            .get(namespace)
            .into_iter()
            .flat_map(BTreeMap::values)
            .cloned()
            .collect()
    }

    /// By namespace, then by name.
    pub fn all(&self) -> Vec<Shared<K>> {
        self.contents
            .read()
            .index
            .objects
            .values()
            .flat_map(BTreeMap::values)
            .cloned()
            .collect()
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<Shared<K>> {
        self.contents.read().index.objects.get(namespace)?.get(name).cloned()
    }

    pub(super) fn hash_versions(&self, namespace: &str, hasher: &mut impl Hasher) {
        for found in self.list(namespace) {
            (&found.meta().name, &found.meta().resource_version).hash(hasher);
        }
    }

    fn of_the_same_name(&self, metadata: &ObjectMeta) -> Option<Shared<K>> {
        self.get(
            metadata.namespace.as_deref().unwrap_or_default(),
            metadata.name.as_deref().unwrap_or_default(),
        )
    }

    /// Runs for ever. The guard keeps one object that can't be decoded from failing its whole list.
    pub async fn follow(&self, api: Api<DeserializeGuard<K>>, config: watcher::Config)
    where
        K: Clone + DeserializeOwned + Debug + Send + 'static,
    {
        let mut delay = Duration::ZERO;
        loop {
            // A new watcher after each error: one that resumes does not say when it has caught up.
            let mut events = pin!(watcher(api.clone(), config.clone()));
            let mut listed = Index::new();
            while let Some(event) = events.next().await {
                match event {
                    Ok(Event::Init) => listed = Index::new(),
                    Ok(Event::InitApply(watched)) => listed.put(&watched, api.resource_url()),
                    Ok(Event::InitDone) => {
                        let mut contents = self.contents.write();
                        contents.index = std::mem::replace(&mut listed, Index::new());
                        contents.state = State::Current;
                        drop(contents);
                        self.listeners.tell(Err(self.scope.clone()));
                        delay = Duration::ZERO;
                    }
                    Ok(Event::Apply(watched)) => {
                        self.contents.write().index.put(&watched, api.resource_url());
                        self.tell_listeners(&watched);
                    }
                    Ok(Event::Delete(watched)) => {
                        self.contents.write().index.remove(&key(&watched));
                        self.tell_listeners(&watched);
                    }
                    Err(error) => {
                        tracing::warn!(resource = api.resource_url(), error = explain(&error), "watch failed");
                        // A watch that has merely grown too old is refused in words.
                        if !matches!(error, watcher::Error::WatchError(_)) {
                            self.contents.write().outage_at = Some(Instant::now());
                        }
                        break;
                    }
                }
                self.changed.notify_one();
            }
            self.mark_broken();
            delay = (delay * 2).clamp(Duration::from_millis(200), Duration::from_secs(3));
            tokio::time::sleep(delay).await;
        }
    }

    fn tell_listeners(&self, watched: &DeserializeGuard<K>) {
        self.listeners.tell(watched.0.as_ref().map_err(|_| Scope::of(watched)));
    }

    fn mark_broken(&self) {
        let mut contents = self.contents.write();
        if contents.state == State::Current {
            contents.state = State::BrokenSince(Instant::now());
        }
    }
}

fn explain(error: &watcher::Error) -> String {
    let cause = std::error::Error::source(error).and_then(|cause| cause.downcast_ref());
    cause.map_or_else(|| error.to_string(), super::explain)
}

fn key(object: &impl Resource) -> (String, String) {
    (object.namespace().unwrap_or_default(), object.name_any())
}

impl<K> Index<K> {
    fn new() -> Self {
        Self {
            objects: BTreeMap::new(),
            undecoded: BTreeSet::new(),
        }
    }

    fn put(&mut self, watched: &DeserializeGuard<K>, resource: &str)
    where
        K: Resource + Clone,
    {
        let key = key(watched);
        self.remove(&key);
        let (namespace, name) = key;
        if let Ok(object) = &watched.0 {
            // A decoded list has room for at least four items, and its copy only for those that it holds.
            self.objects
                .entry(namespace)
                .or_default()
                .insert(name, Cached::share(object.clone()));
        } else {
            tracing::error!(resource, namespace, name, "cannot decode");
            self.undecoded.insert((namespace, name));
        }
    }

    fn remove(&mut self, key: &(String, String)) {
        self.undecoded.remove(key);
        let (namespace, name) = key;
        let Some(objects) = self.objects.get_mut(namespace) else {
            return;
        };
        objects.remove(name);
        if objects.is_empty() {
            self.objects.remove(namespace);
        }
    }
}
