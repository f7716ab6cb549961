//! Every watched kind. Secrets are never listed or cached.
//!
//! Most kinds are watched across the cluster. ConfigMaps and Events are watched in each namespace that is in use:
//! breakfix's own, those that are enabled or an episode's, and for a while any other whose snapshot was asked for.

#[cfg(test)]
mod tests;

use std::{
    any::{Any, TypeId},
    collections::{BTreeMap, BTreeSet},
    fmt::Debug,
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
    time::Duration,
};

use k8s_openapi::{
    api::{
        apps::v1::{Deployment, StatefulSet},
        autoscaling::v2::HorizontalPodAutoscaler,
        core::v1::{ConfigMap, Event, Namespace, Node, Pod, Service},
        discovery::v1::EndpointSlice,
    },
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::{Api, Client, Resource, ResourceExt, runtime::watcher::Config};
use parking_lot::{Mutex, RwLock};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout};

use super::{
    changes::{Changes, Scope},
    decoding::DeserializeGuard,
    scoped::Scoped,
    store::{AnyStore, Store},
};
use crate::objects::{
    kinds::{self, Kind},
    namespaces,
    scaler::StackableScaler,
    snapshot::Snapshot,
};

/// A watch that has expired, which is routine, is back well within this time.
pub const SHORT_GAP: Duration = Duration::from_secs(5);
/// How long a namespace that is not enabled stays in use after its last snapshot.
const KEPT_FOR: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct Caches {
    pub nodes: Store<Node>,
    pub pods: Store<Pod>,
    pub services: Store<Service>,
    pub namespaces: Store<Namespace>,
    pub configmaps: Scoped<ConfigMap>,
    scalers: Store<StackableScaler>,
    deployments: Store<Deployment>,
    statefulsets: Store<StatefulSet>,
    pub endpoint_slices: Store<EndpointSlice>,
    hpas: Store<HorizontalPodAutoscaler>,
    events: Scoped<Event>,
    /// The stores of the features' own resources, by their type.
    custom: RwLock<BTreeMap<TypeId, Arc<dyn AnyStore + Send + Sync>>>,
    /// When each namespace's snapshot was last asked for.
    asked_at: Mutex<BTreeMap<String, Instant>>,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the server's view of the cluster is out of date, because a watch on the API server is broken or has just been"
)]
pub struct Stale;

/// A write that the caches should come to show.
#[derive(Debug)]
pub struct Write {
    pub kind: Kind,
    /// As the API server returned it or, for a deletion, as it was before.
    pub metadata: ObjectMeta,
    pub deleted: bool,
}

impl Caches {
    pub fn start(client: &Client, system_namespace: &str) -> Arc<Self> {
        let caches = Arc::new(Self::default());
        macro_rules! follow {
            ($($store:ident).+, $api:expr, $config:expr) => {
                let (caches_of_task, api) = (caches.clone(), $api);
                tokio::spawn(async move { caches_of_task.$($store).+.follow(api, $config).await });
            };
        }
        macro_rules! follow_everywhere {
            ($($store:ident),*) => { $(follow!($store, Api::all(client.clone()), Config::default());)* };
        }
        follow_everywhere!(
            nodes,
            namespaces,
            pods,
            services,
            deployments,
            statefulsets,
            endpoint_slices,
            hpas
        );
        follow_everywhere!(scalers);
        // Events about cluster-scoped objects are kept in `default`.
        let of_nodes = Config::default().fields("involvedObject.kind=Node");
        follow!(events.selected, Api::namespaced(client.clone(), "default"), of_nodes);
        // It says how metrics.k8s.io is to know the API server.
        let front_proxy = Config::default().fields("metadata.name=extension-apiserver-authentication");
        follow!(
            configmaps.selected,
            Api::namespaced(client.clone(), "kube-system"),
            front_proxy
        );
        tokio::spawn(
            caches
                .clone()
                .follow_namespaces_in_use(client.clone(), system_namespace.to_owned()),
        );
        caches
    }

    /// Starts the watch of a feature's own resource. The caches are stale until it has been listed.
    pub fn watch<K>(&self, api: Api<DeserializeGuard<K>>)
    where
        K: Resource + Clone + DeserializeOwned + Debug + Send + Sync + 'static,
    {
        let store = self.of::<K>();
        tokio::spawn(async move { store.follow(api, Config::default()).await });
    }

    /// The store of a feature's own resource. One that nobody watches is never listed, and keeps the caches stale.
    pub fn of<K: Resource + Send + Sync + 'static>(&self) -> Arc<Store<K>> {
        let known = self.custom.read().get(&TypeId::of::<K>()).cloned();
        let store: Arc<dyn Any + Send + Sync> = known.unwrap_or_else(|| {
            self.custom
                .write()
                .entry(TypeId::of::<K>())
                .or_insert_with(|| Arc::new(Store::<K>::default()))
                .clone()
        });
        // Each store is kept under its own type's id, so the cast holds.
        store.downcast().unwrap_or_default()
    }

    /// Of each Namespace, and of the workloads and scalers in it.
    pub fn workload_changes(&self) -> Changes {
        Changes::default()
            .and(&self.namespaces.listeners, |found| Scope::Namespace(found.name_any()))
            .and(&self.deployments.listeners, Scope::of)
            .and(&self.statefulsets.listeners, Scope::of)
            .and(&self.scalers.listeners, Scope::of)
    }

    /// The same, and of its pods, Services and ConfigMaps.
    pub fn namespace_changes(&self) -> Changes {
        self.workload_changes()
            .and(&self.pods.listeners, Scope::of)
            .and(&self.services.listeners, Scope::of)
            .and(&self.endpoint_slices.listeners, Scope::of)
            .and(&self.configmaps.listeners, Scope::of)
    }

    /// Differs after any write to the Namespace, or to a workload, a pod or a ConfigMap in it.
    pub fn digest(&self, namespace: &str) -> u64 {
        let mut hasher = DefaultHasher::new();
        let own_version = self
            .namespaces
            .get("", namespace)
            .and_then(|found| found.resource_version());
        own_version.hash(&mut hasher);
        self.deployments.hash_versions(namespace, &mut hasher);
        self.statefulsets.hash_versions(namespace, &mut hasher);
        self.pods.hash_versions(namespace, &mut hasher);
        if let Some(configmaps) = self.configmaps.of(namespace) {
            configmaps.hash_versions(namespace, &mut hasher);
        }
        hasher.finish()
    }

    async fn follow_namespaces_in_use(self: Arc<Self>, client: Client, system_namespace: String) {
        loop {
            let in_use = self.namespaces_in_use(&system_namespace, Instant::now());
            self.configmaps.watch_only(&in_use, &client);
            self.events.watch_only(&in_use, &client);
            // With no change, a namespace may still have gone out of use.
            timeout(KEPT_FOR / 4, self.namespaces.changed.notified()).await.ok();
        }
    }

    fn namespaces_in_use(&self, system_namespace: &str, now: Instant) -> BTreeSet<String> {
        let mut asked_at = self.asked_at.lock();
        asked_at.retain(|_, at| now.duration_since(*at) < KEPT_FOR);
        let all = self
            .namespaces
            .list("")
            .into_iter()
            .map(|found| (found.name_any(), found));
        all.filter(|(name, found)| {
            name == system_namespace || asked_at.contains_key(name) || namespaces::may_change(found).is_ok()
        })
        .map(|(name, _)| name)
        .collect()
    }

    fn observed(&self) -> [(Kind, &dyn AnyStore); 7] {
        [
            (kinds::NODE, &self.nodes),
            (kinds::POD, &self.pods),
            (kinds::SERVICE, &self.services),
            (kinds::DEPLOYMENT, &self.deployments),
            (kinds::STATEFUL_SET, &self.statefulsets),
            (kinds::HPA, &self.hpas),
            (kinds::SCALER, &self.scalers),
        ]
    }

    /// Of the watches that all namespaces share. What one namespace holds cannot make it fail.
    pub fn check_fresh(&self) -> Result<(), Stale> {
        let others: [&dyn AnyStore; 3] = [&self.endpoint_slices, &self.configmaps.selected, &self.namespaces];
        let custom = self.custom.read();
        let custom = custom.values().map(|store| &**store as &dyn AnyStore);
        let mut stores = self
            .observed()
            .into_iter()
            .map(|(_, store)| store)
            .chain(others)
            .chain(custom);
        stores
            .all(|store| store.is_fresh(Duration::ZERO))
            .then_some(())
            .ok_or(Stale)
    }

    /// Only the workloads, their pods and the Services, of which none is out of date by more than `gap`.
    pub fn workloads(&self, namespace: &str, gap: Duration) -> Result<Snapshot, Stale> {
        let stores: [&dyn AnyStore; 4] = [&self.pods, &self.deployments, &self.statefulsets, &self.services];
        // Without one of them the rest could read as healthy.
        if !stores
            .iter()
            .all(|store| store.is_fresh(gap) && store.is_complete(namespace))
        {
            return Err(Stale);
        }
        Ok(Snapshot {
            pods: self.pods.list(namespace),
            deployments: self.deployments.list(namespace),
            statefulsets: self.statefulsets.list(namespace),
            services: self.services.list(namespace),
            ..Snapshot::default()
        })
    }

    /// All but the ConfigMaps and the Events.
    pub fn brief_snapshot(&self, namespace: &str) -> Result<Snapshot, Stale> {
        self.check_fresh()?;
        Ok(Snapshot {
            nodes: self.nodes.list(""),
            endpoint_slices: self.endpoint_slices.list(namespace),
            hpas: self.hpas.list(namespace),
            scalers: self.scalers.list(namespace),
            ..self.workloads(namespace, Duration::ZERO)?
        })
    }

    /// An empty or stale cache must never read as a cluster.
    ///
    /// Asking puts a namespace in use. If it was not, it is stale until its ConfigMaps and Events have been listed.
    pub fn snapshot(&self, namespace: &str) -> Result<Snapshot, Stale> {
        let mut snapshot = self.brief_snapshot(namespace)?;
        if !self.events.selected.is_fresh(SHORT_GAP) {
            return Err(Stale);
        }
        if namespace != "default" {
            snapshot.events = self.events.selected.list("default");
        }
        if self.namespaces.get("", namespace).is_none() {
            return Ok(snapshot);
        }
        if self
            .asked_at
            .lock()
            .insert(namespace.to_owned(), Instant::now())
            .is_none()
        {
            self.namespaces.changed.notify_one();
        }
        let configmaps = self
            .configmaps
            .of(namespace)
            .filter(|store| store.is_fresh(SHORT_GAP))
            .ok_or(Stale)?;
        let events = self
            .events
            .of(namespace)
            .filter(|store| store.is_fresh(SHORT_GAP))
            .ok_or(Stale)?;
        snapshot.configmaps = configmaps.list(namespace);
        snapshot.events.extend(events.list(namespace));
        Ok(snapshot)
    }

    /// True as well for a kind that no observation shows, and for a ConfigMap of a namespace that is not in use.
    pub fn shows(&self, write: &Write) -> bool {
        let Write {
            kind,
            metadata,
            deleted,
        } = write;
        let is_in = |store: &dyn AnyStore| {
            if *deleted {
                store.shows_deleted(metadata)
            } else {
                store.shows(metadata)
            }
        };
        if *kind == kinds::CONFIG_MAP {
            let store = self.configmaps.of(metadata.namespace.as_deref().unwrap_or_default());
            return store.is_none_or(|store| is_in(&*store));
        }
        self.observed()
            .into_iter()
            .find(|(observed, _)| observed == kind)
            .is_none_or(|(_, store)| is_in(store))
    }
}
