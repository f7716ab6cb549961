//! One namespace at one moment: all that the pure rules are given.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Deref,
    sync::Arc,
    time::Duration,
};

use k8s_openapi::api::{
    apps::v1::{ControllerRevision, DaemonSet, Deployment, ReplicaSet, StatefulSet},
    autoscaling::v2::HorizontalPodAutoscaler,
    batch::v1::{CronJob, Job},
    core::v1::{ConfigMap, Event, Namespace, Node, PersistentVolumeClaim, Pod, ResourceQuota, Service},
    discovery::v1::EndpointSlice,
    networking::v1::Ingress,
    policy::v1::PodDisruptionBudget,
};
use kube::Resource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{certificate::TlsSecret, gitops, scaler::StackableScaler, schema::any_objects};
use crate::util::clock::Time;

/// An object without its `managedFields`, and the time of the last write that they recorded.
#[derive(Debug)]
pub struct Cached<K> {
    pub object: K,
    pub last_updated: Time,
}

pub type Shared<K> = Arc<Cached<K>>;

impl<K: Resource> Cached<K> {
    pub fn share(mut object: K) -> Shared<K> {
        let metadata = object.meta_mut();
        let writes = gitops::take_managed_fields(metadata);
        let times = writes
            .iter()
            .filter_map(|write| write.time.as_ref())
            .chain(&metadata.creation_timestamp);
        let last_updated = times.map(Time::from).max().unwrap_or_default();
        Arc::new(Self { object, last_updated })
    }
}

impl<K> Deref for Cached<K> {
    type Target = K;

    fn deref(&self) -> &K {
        &self.object
    }
}

#[derive(Debug, Default)]
pub struct Snapshot {
    pub nodes: Vec<Shared<Node>>,
    pub pods: Vec<Shared<Pod>>,
    pub deployments: Vec<Shared<Deployment>>,
    pub statefulsets: Vec<Shared<StatefulSet>>,
    pub services: Vec<Shared<Service>>,
    pub endpoint_slices: Vec<Shared<EndpointSlice>>,
    pub configmaps: Vec<Shared<ConfigMap>>,
    pub hpas: Vec<Shared<HorizontalPodAutoscaler>>,
    pub scalers: Vec<Shared<StackableScaler>>,
    /// The namespace's events, and the nodes'.
    pub events: Vec<Shared<Event>>,
}

/// What a diagnosis needs beyond a snapshot.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct History {
    #[schemars(schema_with = "any_objects")]
    pub replica_sets: Vec<ReplicaSet>,
    #[schemars(schema_with = "any_objects")]
    pub controller_revisions: Vec<ControllerRevision>,
    #[schemars(schema_with = "any_objects")]
    pub quotas: Vec<ResourceQuota>,
    /// When the content of each ConfigMap and Secret that pods read was last written, by `Kind/name`.
    pub settings_changed: BTreeMap<String, Time>,
    /// The same for each of their keys: when its writer last wrote anything to that object.
    #[serde(default)]
    pub keys_changed: BTreeMap<String, BTreeMap<String, Time>>,
    /// The resources that the reader has no right to.
    pub unreadable: Vec<String>,
    /// Empty for an episode, whose agent gets no rule for these kinds.
    #[serde(skip)]
    pub other_kinds: OtherKinds,
}

/// The objects beside Deployments and StatefulSets that have rules of their own.
#[derive(Debug, Default)]
pub struct OtherKinds {
    pub namespace: Option<Namespace>,
    pub daemonsets: Vec<DaemonSet>,
    pub jobs: Vec<Job>,
    pub cronjobs: Vec<CronJob>,
    pub claims: Vec<PersistentVolumeClaim>,
    pub budgets: Vec<PodDisruptionBudget>,
    pub ingresses: Vec<Ingress>,
    /// By name. `None` if they were not read.
    pub ingress_classes: Option<Vec<String>>,
    /// The Secrets that Ingresses name, as far as they were read.
    pub tls_secrets: BTreeMap<String, TlsSecret>,
}

/// A namespace's objects and the nodes, as `kubectl get -o json` gives them.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Objects {
    #[schemars(schema_with = "any_objects")]
    pub nodes: Vec<Node>,
    #[schemars(schema_with = "any_objects")]
    pub pods: Vec<Pod>,
    #[schemars(schema_with = "any_objects")]
    pub deployments: Vec<Deployment>,
    #[schemars(schema_with = "any_objects")]
    pub statefulsets: Vec<StatefulSet>,
    #[schemars(schema_with = "any_objects")]
    pub services: Vec<Service>,
    #[schemars(schema_with = "any_objects")]
    pub configmaps: Vec<ConfigMap>,
    #[schemars(schema_with = "any_objects")]
    pub hpas: Vec<HorizontalPodAutoscaler>,
    #[schemars(schema_with = "any_objects")]
    pub scalers: Vec<StackableScaler>,
    #[schemars(schema_with = "any_objects")]
    pub events: Vec<Event>,
    #[serde(flatten)]
    pub history: History,
}

impl Objects {
    pub fn split(self) -> (Snapshot, History) {
        fn share<K: Resource>(objects: Vec<K>) -> Vec<Shared<K>> {
            objects.into_iter().map(Cached::share).collect()
        }
        let snapshot = Snapshot {
            nodes: share(self.nodes),
            pods: share(self.pods),
            deployments: share(self.deployments),
            statefulsets: share(self.statefulsets),
            services: share(self.services),
            configmaps: share(self.configmaps),
            hpas: share(self.hpas),
            scalers: share(self.scalers),
            events: share(self.events),
            ..Snapshot::default()
        };
        (snapshot, self.history)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub cores: f64,
    pub bytes: f64,
    pub measured_at: Time,
    /// The time before that over which `cores` is the mean.
    pub window: Duration,
}

/// The latest usage of every node and container that reported any.
#[derive(Debug, Default)]
pub struct UsageSamples {
    pub nodes: HashMap<String, Usage>,
    /// By namespace and pod, then by container.
    pub pods: HashMap<(String, String), HashMap<String, Usage>>,
}

impl UsageSamples {
    /// Those of the nodes and of one namespace that were measured from `start` on.
    pub fn since(&self, start: Time, namespace: &str) -> Self {
        let recent = |samples: &HashMap<String, Usage>| {
            let mut samples = samples.clone();
            samples.retain(|_, usage| usage.measured_at >= start);
            samples
        };
        let pods = self.pods.iter().filter(|((its, _), _)| its == namespace);
        Self {
            nodes: recent(&self.nodes),
            pods: pods
                .map(|(pod, containers)| (pod.clone(), recent(containers)))
                .collect(),
        }
    }
}

/// One real request.
#[derive(Clone, Debug, PartialEq)]
pub struct Probe {
    pub sent_at: Time,
    pub latency: Duration,
    pub failure: Option<String>,
}

/// The recent requests to a namespace, oldest first.
#[derive(Clone, Debug, Default)]
pub struct Probes {
    pub services: HashMap<String, Vec<Probe>>,
    /// A nonce written through the front of the app and read from its store.
    pub round_trips: Vec<Probe>,
    /// Set once several of the recent round trips have failed, and until none has.
    pub failing_since: Option<Time>,
}

impl Probes {
    pub fn note_failures(&mut self) {
        let failed = Vec::from_iter(self.round_trips.iter().filter(|probe| probe.failure.is_some()));
        let first = failed.first().filter(|_| failed.len() >= FAILURES_TO_CONFIRM);
        let since = self.failing_since.or(first.map(|probe| probe.sent_at));
        self.failing_since = since.filter(|_| !failed.is_empty());
    }
}

/// The share of the probes that succeeded, or `None` without any.
pub fn success_share(probes: &[Probe]) -> Option<f64> {
    let succeeded = probes.iter().filter(|probe| probe.failure.is_none()).count();
    (!probes.is_empty()).then(|| succeeded as f64 / probes.len() as f64)
}

/// Failed round trips that tell an outage from a blip.
pub const FAILURES_TO_CONFIRM: usize = 4;
