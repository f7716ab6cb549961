//! All that a diagnosis is given, and the questions that several rules ask of it.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use k8s_openapi::{
    api::{
        autoscaling::v2::HorizontalPodAutoscaler,
        core::v1::{Container, Pod, Service},
    },
    apimachinery::pkg::{api::resource::Quantity, apis::meta::v1::ObjectMeta},
};
use kube::ResourceExt;

use super::{
    calls::{self, Call},
    index::{self, Index, Key},
};
use crate::{
    actions::types::{Action, DeletePod},
    diagnosis::types::{ConnectionTest, Route},
    objects::{
        health::{
            self, Workload, other_pods, pod,
            revisions::{self, Revision},
            state::Health,
        },
        kinds,
        scaler::StackableScaler,
        snapshot::{History, Snapshot, UsageSamples},
    },
    observation::{
        self,
        types::{EventView, Observation},
    },
    scalers,
    util::{clock::Time, units},
};

/// Kubernetes' own default for a Deployment, taken for a StatefulSet too.
const PROGRESS_DEADLINE_SECONDS: i32 = 600;
/// How long any pod may take to become ready, beyond what its probes declare.
const START_SECONDS: u64 = 60;

/// What is left out was not measured.
#[derive(Clone, Debug, Default)]
pub struct Measurements {
    /// Cores, by pod.
    pub cpu: BTreeMap<String, f64>,
    /// From 0 to 1, by Service.
    pub error_rates: BTreeMap<String, f64>,
    pub connections: Vec<ConnectionTest>,
}

impl Measurements {
    pub fn of_usage(snapshot: &Snapshot, usage: &UsageSamples) -> Self {
        let cpu = snapshot.pods.iter().filter_map(|seen| {
            let containers = usage.pods.get(&(seen.namespace()?, seen.name_any()))?;
            Some((seen.name_any(), containers.values().map(|used| used.cores).sum()))
        });
        Self {
            cpu: cpu.collect(),
            ..Self::default()
        }
    }

    pub fn of_observation(seen: &Observation) -> Self {
        let pods = seen
            .pods
            .iter()
            .filter(|pod| pod.consumption.usage_measured_at.is_some());
        let services = seen.services.iter().filter(|service| service.requests_sampled > 0);
        Self {
            cpu: pods
                .map(|pod| (pod.identity.name.clone(), pod.consumption.cpu_usage as f64 / 1000.0))
                .collect(),
            error_rates: services
                .map(|service| (service.identity.name.clone(), service.error_rate))
                .collect(),
            connections: Vec::new(),
        }
    }
}

/// What an observer has learnt.
#[derive(Debug, Default)]
pub struct Memory {
    /// Revisions, by their names.
    pub healthy: BTreeSet<String>,
    pub failed: BTreeSet<String>,
    /// Where each Service led when it last worked.
    pub routes: BTreeMap<String, Route>,
    /// How often more memory or more replicas did not help, by object.
    pub too_small: BTreeMap<String, u32>,
}

#[derive(Clone, Copy, Debug)]
pub struct Ceilings {
    pub memory_bytes: f64,
    pub replicas: i32,
}

impl Default for Ceilings {
    fn default() -> Self {
        Self {
            memory_bytes: 2048.0 * units::MEBIBYTE,
            replicas: 10,
        }
    }
}

pub struct DiagnosisInput<'a> {
    pub snapshot: &'a Snapshot,
    pub history: &'a History,
    pub measured: Measurements,
    pub memory: &'a Memory,
    pub ceilings: Ceilings,
    pub now: Time,
    pub(super) index: Index<'a>,
    calls: HashMap<Key<'a>, Vec<Call<'a>>>,
    pub(super) foreign_calls: HashMap<Key<'a>, Vec<Call<'a>>>,
    /// The Services that lead to no available replica, as `NAMESPACE/Service/name`, if several namespaces were read.
    pub(super) down_elsewhere: Arc<BTreeSet<String>>,
    /// The workloads that are wanted, or are behind a Service, and have no available replica.
    down: Vec<Workload<'a>>,
}

impl<'a> DiagnosisInput<'a> {
    /// With nothing measured, and the default ceilings.
    pub fn new(snapshot: &'a Snapshot, history: &'a History, memory: &'a Memory, now: Time) -> Self {
        let index = Index::new(snapshot, history);
        let (mut calls, mut foreign_calls) = (HashMap::new(), HashMap::new());
        for workload in Workload::all(snapshot) {
            let namespace = workload.metadata().namespace.as_deref().unwrap_or_default();
            let all = workload
                .pod_spec()
                .into_iter()
                .flat_map(|spec| calls::of(&index, spec, namespace));
            let (local, foreign) = all.partition(|call| call.namespace.is_none());
            calls.insert(index::key(workload), local);
            foreign_calls.insert(index::key(workload), foreign);
        }
        let (measured, ceilings) = Default::default();
        let mut case = Self {
            snapshot,
            history,
            measured,
            memory,
            ceilings,
            now,
            index,
            calls,
            foreign_calls,
            down_elsewhere: Arc::default(),
            down: Vec::new(),
        };
        let is_needed = |found: &Workload<'a>| found.counts().wanted > 0 || case.is_all_that_serves(*found);
        case.down = case
            .workloads()
            .filter(|found| found.counts().available == 0)
            .filter(is_needed)
            .collect();
        case
    }

    pub fn workloads(&self) -> impl Iterator<Item = Workload<'a>> + use<'a> {
        Workload::all(self.snapshot).filter(|workload| workload.metadata().deletion_timestamp.is_none())
    }

    pub fn workload(&self, name: &str) -> Option<Workload<'a>> {
        self.index.workloads.get(name).copied()
    }

    pub fn all_pods(&self, workload: Workload<'a>) -> Vec<&'a Pod> {
        self.index.pods.of(workload)
    }

    /// Those of the workload's present revision. An earlier one's troubles are being rolled away.
    pub fn pods(&self, workload: Workload<'a>) -> Vec<&'a Pod> {
        let current = self.revisions(workload).last().map(|revision| &*revision.name);
        let is_current = |pod: &Pod| current.is_none() || revisions::of_pod(pod) == current;
        let mut pods = self.all_pods(workload);
        pods.retain(|pod| workload.generation_observed() && pod::is_active(pod) && is_current(pod));
        pods
    }

    pub fn health(&self, workload: Workload<'a>) -> Health {
        health::assess(workload, &self.all_pods(workload), health::VERSION_ANNOTATION)
    }

    /// Oldest first.
    pub fn revisions(&self, workload: Workload<'_>) -> &[Revision] {
        let uid = workload.metadata().uid.as_deref().unwrap_or_default();
        self.index.revisions.get(uid).map_or(&[], Vec::as_slice)
    }

    /// Oldest first.
    pub fn events(&self, kind: &str, name: &str) -> Vec<EventView> {
        let about = self.index.events.get(&format!("{kind}/{name}")).into_iter().flatten();
        let mut views: Vec<EventView> = about.map(|event| observation::event(event)).collect();
        views.sort_by_key(|view| view.timestamp);
        views
    }

    /// A Deployment's pods are named after their ReplicaSet, and their events outlast them.
    pub fn events_of_revision(&self, revision: &Revision) -> Vec<EventView> {
        let prefix = format!("{}/{}-", kinds::POD.name, revision.name);
        let of_its_pods = self
            .index
            .events
            .range(prefix.clone()..)
            .take_while(|(about, _)| about.starts_with(&prefix));
        of_its_pods
            .flat_map(|(_, events)| events)
            .map(|event| observation::event(event))
            .collect()
    }

    /// The latest that holds these words. A StatefulSet's pod has the name of the one before it, but not its events.
    pub fn pod_event(&self, pod: &Pod, words: &str) -> Option<EventView> {
        let events = self.events(kinds::POD.name, &pod.name_any());
        events
            .into_iter()
            .rfind(|event| event.timestamp >= pod::created_at(pod) && event.message.contains(words))
    }

    /// The latest time that the kubelet killed one of its containers for a probe.
    pub fn probe_kill(&self, pod: &Pod) -> Option<EventView> {
        pod::PROBE_KILLS
            .iter()
            .filter_map(|words| self.pod_event(pod, words))
            .max_by_key(|event| event.timestamp)
    }

    /// Whether the pod has never been ready, and has not yet had the usual time to become so.
    pub fn is_starting(&self, pod: &Pod) -> bool {
        let containers = pod.spec.iter().flat_map(pod::long_running);
        let declared = containers.map(|container| {
            let startup = container.startup_probe.iter().map(|probe| {
                i64::from(probe.period_seconds.unwrap_or(10)) * i64::from(probe.failure_threshold.unwrap_or(3))
            });
            let probes = container.startup_probe.iter().chain(&container.readiness_probe);
            startup
                .chain(probes.filter_map(|probe| probe.initial_delay_seconds).map(i64::from))
                .sum::<i64>()
        });
        let allowed = START_SECONDS.saturating_add(declared.max().unwrap_or(0).unsigned_abs());
        self.now.since(pod::created_at(pod)).as_secs() < allowed
    }

    /// Whether the object has not yet had the usual time for what it refers to to follow it.
    pub fn is_new(&self, metadata: &ObjectMeta) -> bool {
        (metadata.creation_timestamp.as_ref()).is_some_and(|at| self.now.since(at.into()).as_secs() < START_SECONDS)
    }

    /// What a person would edit to change the pod, as `Kind/name`.
    pub fn owner(&self, found: &Pod) -> String {
        match pod::controller(found).filter(|owner| owner.kind != "Node") {
            Some(job) if job.kind == kinds::JOB.name => self.owner_of_job(&job.name),
            Some(owner) => format!("{}/{}", owner.kind, owner.name),
            None => format!("Pod/{}", found.name_any()),
        }
    }

    pub fn owner_of_job(&self, name: &str) -> String {
        let cron_job = match self.index.jobs.get(name) {
            Some(job) => job
                .owner_references()
                .iter()
                .find(|it| it.kind == kinds::CRON_JOB.name)
                .map(|it| &*it.name),
            // A CronJob deletes its old Jobs, and their pods follow a moment later.
            None => other_pods::cron_job_of(name).filter(|name| {
                self.history
                    .other_kinds
                    .cronjobs
                    .iter()
                    .any(|it| it.name_any() == *name)
            }),
        };
        cron_job.map_or(format!("Job/{name}"), |name| format!("CronJob/{name}"))
    }

    /// Whether the pod has had all the time to start that its workload allows.
    pub fn is_overdue(&self, workload: Workload<'_>, pod: &Pod) -> bool {
        let seconds = match workload {
            Workload::Deployment(found) => found.spec.as_ref().and_then(|spec| spec.progress_deadline_seconds),
            Workload::StatefulSet(_) => None,
        };
        let allowed = Duration::from_secs(seconds.unwrap_or(PROGRESS_DEADLINE_SECONDS).unsigned_abs().into());
        self.now.since(pod::ready_changed_at(pod)) > allowed
    }

    pub fn can_read(&self, resource: &str) -> bool {
        !self.history.unreadable.iter().any(|unreadable| unreadable == resource)
    }

    pub fn service(&self, name: &str) -> Option<&'a Service> {
        self.index.services.get(name).copied()
    }

    pub fn services(&self, workload: Workload<'a>) -> &[&'a Service] {
        self.index
            .in_front
            .get(&index::key(workload))
            .map_or(&[], Vec::as_slice)
    }

    pub fn behind(&self, service: &str) -> &[Workload<'a>] {
        self.index.behind.get(service).map_or(&[], Vec::as_slice)
    }

    /// Whether a Service selects it, and no other workload that wants replicas.
    pub fn is_all_that_serves(&self, workload: Workload<'a>) -> bool {
        let is_idle = |other: &Workload<'_>| other.name() == workload.name() || other.counts().wanted == 0;
        self.services(workload)
            .iter()
            .any(|service| self.behind(index::name(&service.metadata)).iter().all(is_idle))
    }

    /// At the Service of the workload that fares worst.
    pub fn error_rate(&self, workload: Workload<'a>) -> Option<f64> {
        let services = self.services(workload).iter();
        services
            .filter_map(|it| self.measured.error_rates.get(index::name(&it.metadata)))
            .copied()
            .max_by(f64::total_cmp)
    }

    pub(super) fn calls(&self, workload: Workload<'a>) -> &[Call<'a>] {
        self.calls.get(&index::key(workload)).map_or(&[], Vec::as_slice)
    }

    /// The other workloads that it calls, also where their Service is missing.
    pub fn upstreams(&self, workload: Workload<'a>) -> Vec<Workload<'a>> {
        let mut called = Vec::new();
        for call in self.calls(workload) {
            match self.behind(call.service) {
                [] => called.extend(self.workload(call.service).filter(|_| call.is_explicit)),
                behind => called.extend(behind),
            }
        }
        called.retain(|other| other.name() != workload.name());
        called
    }

    pub fn is_down(&self, workload: Workload<'a>) -> bool {
        workload.counts().available == 0 && (workload.counts().wanted > 0 || self.is_all_that_serves(workload))
    }

    pub fn another_that_is_down(&self, workload: Workload<'_>) -> Option<Workload<'a>> {
        self.down.iter().copied().find(|other| other.name() != workload.name())
    }

    pub fn is_another_crashing(&self, workload: Workload<'_>) -> bool {
        let mut others = self.down.iter().filter(|other| other.name() != workload.name());
        others.any(|other| self.pods(*other).into_iter().any(pod::is_crashing))
    }

    /// Whether its requests fail, and those of what it calls do not.
    pub fn is_where_errors_begin(&self, workload: Workload<'a>) -> bool {
        let fails = |workload| self.error_rate(workload).is_some_and(|rate| rate > 0.0);
        let is_unreachable = |upstream: Workload<'a>| self.services(upstream).is_empty();
        fails(workload)
            && !self
                .upstreams(workload)
                .into_iter()
                .any(|found| fails(found) || is_unreachable(found))
    }

    pub fn scaler(&self, workload: Workload<'_>) -> Option<&'a StackableScaler> {
        scalers::rules::owner(&self.snapshot.scalers, workload.kind(), workload.name())
    }

    pub fn autoscaler(&self, workload: Workload<'a>) -> Option<&'a HorizontalPodAutoscaler> {
        let scaler = self
            .scaler(workload)
            .map(|scaler| (kinds::SCALER.name, index::name(&scaler.metadata)));
        [index::key(workload)]
            .iter()
            .chain(&scaler)
            .find_map(|scaled| self.index.autoscalers.get(scaled))
            .copied()
    }

    /// A StatefulSet replaces no pod that is not ready, so a change of its template needs them deleted.
    pub fn free_stuck_pods(&self, workload: Workload<'a>) -> Vec<Action> {
        let mut pods = self.all_pods(workload);
        pods.retain(|found| workload.kind() == kinds::STATEFUL_SET && pod::is_active(found));
        pods.retain(|found| !pod::is_ready(found) || pod::is_crashing(found));
        pods.iter()
            .map(|found| {
                Action::DeletePod(DeletePod {
                    pod_name: found.name_any(),
                })
            })
            .collect()
    }

    /// What to multiply a limit or a count by: two, and twice that for each time that it was too little.
    pub fn growth(&self, object: &str) -> i32 {
        2 << self.memory.too_small.get(object).copied().unwrap_or(0).min(10)
    }
}

pub fn limit(container: &Container, resource: &str) -> Option<f64> {
    amount(container.resources.as_ref()?.limits.as_ref()?, resource)
}

pub fn request(container: &Container, resource: &str) -> Option<f64> {
    amount(container.resources.as_ref()?.requests.as_ref()?, resource)
}

fn amount(list: &BTreeMap<String, Quantity>, resource: &str) -> Option<f64> {
    units::quantity(&list.get(resource)?.0)
}
