//! A kind that is watched only in the namespaces in use, because other namespaces may hold any amount of it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Debug,
    sync::Arc,
};

use k8s_openapi::NamespaceResourceScope;
use kube::{Api, Client, Resource, runtime::watcher};
use parking_lot::RwLock;
use serde::de::DeserializeOwned;
use tokio::task::AbortHandle;

use super::{
    changes::{Listeners, Scope},
    store::Store,
};
use crate::objects::snapshot::Shared;

/// A ConfigMap may be of 1 MiB, and a page is held several times over while it is decoded.
const PAGE_SIZE: u32 = 100;

pub struct Scoped<K> {
    watches: RwLock<BTreeMap<String, Watch<K>>>,
    /// The few objects that are needed from a namespace which may not be in use.
    pub(super) selected: Store<K>,
    /// Shared by the stores of all namespaces.
    pub(super) listeners: Arc<Listeners<K>>,
}

struct Watch<K> {
    store: Arc<Store<K>>,
    task: AbortHandle,
}

impl<K> Drop for Watch<K> {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl<K> Default for Scoped<K> {
    fn default() -> Self {
        Self {
            watches: RwLock::default(),
            selected: Store::default(),
            listeners: Arc::default(),
        }
    }
}

impl<K> Scoped<K>
where
    K: Resource<Scope = NamespaceResourceScope, DynamicType = ()> + Clone + DeserializeOwned + Debug,
    K: Send + Sync + 'static,
{
    pub fn get(&self, namespace: &str, name: &str) -> Option<Shared<K>> {
        self.selected
            .get(namespace, name)
            .or_else(|| self.of(namespace)?.get(namespace, name))
    }

    pub(super) fn of(&self, namespace: &str) -> Option<Arc<Store<K>>> {
        self.watches.read().get(namespace).map(|watch| watch.store.clone())
    }

    /// Starts the watches that are missing. Stops the others, and lets their objects go.
    pub(super) fn watch_only(&self, namespaces: &BTreeSet<String>, client: &Client) {
        let mut watches = self.watches.write();
        watches.retain(|namespace, _| namespaces.contains(namespace));
        for namespace in namespaces {
            watches.entry(namespace.clone()).or_insert_with(|| {
                let store = Arc::new(Store::new(Scope::Namespace(namespace.clone()), self.listeners.clone()));
                let (filled, api) = (store.clone(), Api::namespaced(client.clone(), namespace));
                let config = watcher::Config::default().page_size(PAGE_SIZE);
                Watch {
                    store,
                    task: tokio::spawn(async move { filled.follow(api, config).await }).abort_handle(),
                }
            });
        }
    }
}
