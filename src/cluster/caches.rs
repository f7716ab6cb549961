//! Every watched kind. Secrets are never listed or cached.

use std::sync::Arc;

use k8s_openapi::{
    api::{
        apps::v1::{Deployment, StatefulSet},
        autoscaling::v2::HorizontalPodAutoscaler,
        core::v1::{ConfigMap, Event, Namespace, Node, Pod, Service},
        discovery::v1::EndpointSlice,
    },
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::{Api, Client, core::DeserializeGuard};

use super::store::{AnyStore, Store};
use crate::{
    crd::{episode::Episode, fault::Fault, pool::NodePool, scaler::StackableScaler, scenario::Scenario},
    model::kinds::{self, Kind},
    snapshot::Snapshot,
};

#[derive(Default)]
pub struct Caches {
    pub nodes: Store<Node>,
    pub pods: Store<Pod>,
    pub services: Store<Service>,
    pub episodes: Store<Episode>,
    pub faults: Store<Fault>,
    pub scenarios: Store<Scenario>,
    pub pools: Store<NodePool>,
    pub namespaces: Store<Namespace>,
    pub configmaps: Store<ConfigMap>,
    scalers: Store<StackableScaler>,
    deployments: Store<Deployment>,
    statefulsets: Store<StatefulSet>,
    endpoint_slices: Store<EndpointSlice>,
    hpas: Store<HorizontalPodAutoscaler>,
    events: Store<Event>,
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
    pub fn start(client: &Client, home: &str) -> Arc<Self> {
        let caches = Arc::new(Self::default());
        macro_rules! follow {
            ($store:ident, $api:expr, $open:expr) => {
                let (caches_of_task, api) = (caches.clone(), $api);
                tokio::spawn(async move { caches_of_task.$store.follow(api, $open).await });
            };
            ($($store:ident),*) => { $(follow!($store, Api::all(client.clone()), Some);)* };
        }
        follow!(
            nodes,
            namespaces,
            pods,
            services,
            deployments,
            statefulsets,
            endpoint_slices,
            configmaps,
            hpas,
            events
        );
        // One custom resource that can't be decoded would otherwise fail its whole list.
        follow!(episodes, Api::namespaced(client.clone(), home), |guard: DeserializeGuard<Episode>| guard.0.ok());
        follow!(faults, Api::all(client.clone()), |guard: DeserializeGuard<Fault>| guard.0.ok());
        follow!(scenarios, Api::all(client.clone()), |guard: DeserializeGuard<Scenario>| guard.0.ok());
        follow!(pools, Api::all(client.clone()), |guard: DeserializeGuard<NodePool>| guard.0.ok());
        follow!(scalers, Api::all(client.clone()), |guard: DeserializeGuard<StackableScaler>| guard.0.ok());
        caches
    }

    fn observed(&self) -> [(Kind, &dyn AnyStore); 8] {
        [
            (kinds::NODE, &self.nodes),
            (kinds::POD, &self.pods),
            (kinds::SERVICE, &self.services),
            (kinds::DEPLOYMENT, &self.deployments),
            (kinds::STATEFUL_SET, &self.statefulsets),
            (kinds::CONFIG_MAP, &self.configmaps),
            (kinds::HPA, &self.hpas),
            (kinds::SCALER, &self.scalers),
        ]
    }

    pub fn check_fresh(&self) -> Result<(), Stale> {
        let others: [&dyn AnyStore; 7] = [
            &self.endpoint_slices,
            &self.events,
            &self.episodes,
            &self.faults,
            &self.scenarios,
            &self.pools,
            &self.namespaces,
        ];
        let mut stores = self.observed().into_iter().map(|(_, store)| store).chain(others);
        stores.all(AnyStore::is_fresh).then_some(()).ok_or(Stale)
    }

    /// An empty or stale cache must never read as a cluster.
    pub fn snapshot(&self, namespace: &str) -> Result<Snapshot, Stale> {
        self.check_fresh()?;
        // Events about cluster-scoped objects are kept in `default`.
        let mut events = if namespace == "default" { Vec::new() } else { self.events.list("default") };
        events.retain(|event| event.involved_object.kind.as_deref() == Some("Node"));
        events.extend(self.events.list(namespace));
        Ok(Snapshot {
            nodes: self.nodes.list(""),
            pods: self.pods.list(namespace),
            deployments: self.deployments.list(namespace),
            statefulsets: self.statefulsets.list(namespace),
            services: self.services.list(namespace),
            endpoint_slices: self.endpoint_slices.list(namespace),
            configmaps: self.configmaps.list(namespace),
            hpas: self.hpas.list(namespace),
            scalers: self.scalers.list(namespace),
            events,
        })
    }

    /// True as well for a kind that no observation shows.
    pub fn shows(&self, write: &Write) -> bool {
        let Some((_, store)) = self.observed().into_iter().find(|(kind, _)| *kind == write.kind) else { return true };
        if write.deleted { store.shows_deleted(&write.metadata) } else { store.shows(&write.metadata) }
    }
}
