//! One kind's watch cache, indexed by namespace.

use std::{collections::BTreeMap, fmt::Debug, pin::pin, time::Duration};

use futures::StreamExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::{
    Api, Resource, ResourceExt,
    runtime::{watcher, watcher::Event},
};
use parking_lot::RwLock;
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use crate::snapshot::{Seen, Shared};

/// Cluster-scoped objects are under the empty namespace.
type Index<K> = BTreeMap<String, BTreeMap<String, Shared<K>>>;

struct Contents<K> {
    index: Index<K>,
    /// False until the first list, and from a watch error until the next.
    fresh: bool,
    /// When the API server was last out of reach.
    outage_at: Option<Instant>,
}

pub struct Store<K>(RwLock<Contents<K>>);

impl<K> Default for Store<K> {
    fn default() -> Self {
        Self(RwLock::new(Contents { index: Index::new(), fresh: false, outage_at: None }))
    }
}

/// What can be asked of a store without knowing its kind.
pub trait AnyStore {
    fn is_fresh(&self) -> bool;
    /// Whether the cache has this version of the object, or a later one.
    fn shows(&self, written: &ObjectMeta) -> bool;
    fn shows_deleted(&self, deleted: &ObjectMeta) -> bool;
}

impl<K: Resource> AnyStore for Store<K> {
    fn is_fresh(&self) -> bool {
        self.0.read().fresh
    }

    fn shows(&self, written: &ObjectMeta) -> bool {
        self.of_the_same_name(written).is_some_and(|cached| version(cached.meta()) >= version(written))
    }

    fn shows_deleted(&self, deleted: &ObjectMeta) -> bool {
        let cached = self.of_the_same_name(deleted);
        cached.is_none_or(|cached| cached.meta().uid != deleted.uid || cached.meta().deletion_timestamp.is_some())
    }
}

/// Within one kind, resource versions are numbers that only grow.
fn version(metadata: &ObjectMeta) -> u128 {
    metadata.resource_version.as_deref().and_then(|version| version.parse().ok()).unwrap_or(0)
}

impl<K: Resource> Store<K> {
    pub fn had_outage_within(&self, time: Duration) -> bool {
        self.0.read().outage_at.is_some_and(|at| at.elapsed() < time)
    }

    /// By name.
    pub fn list(&self, namespace: &str) -> Vec<Shared<K>> {
        self.0.read().index.get(namespace).into_iter().flat_map(BTreeMap::values).cloned().collect()
    }

    /// By namespace, then by name.
    pub fn all(&self) -> Vec<Shared<K>> {
        self.0.read().index.values().flat_map(BTreeMap::values).cloned().collect()
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<Shared<K>> {
        self.0.read().index.get(namespace)?.get(name).cloned()
    }

    fn of_the_same_name(&self, metadata: &ObjectMeta) -> Option<Shared<K>> {
        self.get(metadata.namespace.as_deref().unwrap_or_default(), metadata.name.as_deref().unwrap_or_default())
    }

    /// Runs for ever. `open` gives the object inside what was watched, or nothing for one that can't be decoded.
    pub async fn follow<W>(&self, api: Api<W>, open: fn(W) -> Option<K>)
    where
        K: Clone,
        W: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
    {
        let mut delay = Duration::ZERO;
        loop {
            // A new watcher after each error: one that resumes does not say when it has caught up.
            let mut events = pin!(watcher(api.clone(), watcher::Config::default()));
            let mut listed = Index::new();
            while let Some(event) = events.next().await {
                match event {
                    Ok(Event::Init) => listed.clear(),
                    Ok(Event::InitApply(watched)) => put(&mut listed, key(&watched), open(watched)),
                    Ok(Event::InitDone) => {
                        let mut contents = self.0.write();
                        (contents.index, contents.fresh) = (std::mem::take(&mut listed), true);
                        delay = Duration::ZERO;
                    }
                    Ok(Event::Apply(watched)) => put(&mut self.0.write().index, key(&watched), open(watched)),
                    Ok(Event::Delete(watched)) => put(&mut self.0.write().index, key(&watched), None),
                    Err(error) => {
                        tracing::warn!(resource = api.resource_url(), %error, "watch failed");
                        // A watch that has merely grown too old is refused in words.
                        if !matches!(error, watcher::Error::WatchError(_)) {
                            self.0.write().outage_at = Some(Instant::now());
                        }
                        break;
                    }
                }
            }
            self.0.write().fresh = false;
            delay = (delay * 2).clamp(Duration::from_millis(200), Duration::from_secs(3));
            tokio::time::sleep(delay).await;
        }
    }
}

fn key(object: &impl Resource) -> (String, String) {
    (object.namespace().unwrap_or_default(), object.name_any())
}

fn put<K: Resource + Clone>(index: &mut Index<K>, (namespace, name): (String, String), object: Option<K>) {
    let objects = index.entry(namespace.clone()).or_default();
    match object {
        // A decoded list has room for at least four items, and its copy only for those that it holds.
        Some(object) => objects.insert(name, Seen::share(object.clone())),
        None => objects.remove(&name),
    };
    if objects.is_empty() {
        index.remove(&namespace);
    }
}
