//! All that a diagnosis is given, and the questions that several rules ask of it.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use k8s_openapi::{
    api::{
        autoscaling::v2::HorizontalPodAutoscaler,
        core::v1::{Container, Pod, Service},
    },
    apimachinery::pkg::api::resource::Quantity,
};
use kube::ResourceExt;

use super::addresses;
use crate::{
    clock::Time,
    health::{
        Workload, pod,
        revisions::{self, Revision},
    },
    model::{
        action::{Action, DeletePod},
        finding::Finding,
        kinds,
        observation::{EventView, Observation},
    },
    observation, scaling,
    snapshot::{History, Snapshot, UsageSamples},
    units,
};

/// Kubernetes' own default for a Deployment, taken for a StatefulSet too.
const PROGRESS_DEADLINE_SECONDS: i32 = 600;

/// What is left out was not measured.
#[derive(Debug, Default)]
pub struct Measurements {
    /// Cores, by pod.
    pub cpu: BTreeMap<String, f64>,
    /// From 0 to 1, by Service.
    pub error_rates: BTreeMap<String, f64>,
}

impl Measurements {
    pub fn of_usage(snapshot: &Snapshot, usage: &UsageSamples) -> Self {
        let cpu = snapshot.pods.iter().filter_map(|seen| {
            let containers = usage.pods.get(&(seen.namespace()?, seen.name_any()))?;
            Some((seen.name_any(), containers.values().map(|used| used.cores).sum()))
        });
        Self { cpu: cpu.collect(), error_rates: BTreeMap::new() }
    }

    pub fn of_observation(seen: &Observation) -> Self {
        let pods = seen.pods.iter().filter(|pod| pod.consumption.usage_measured_at.is_some());
        let services = seen.services.iter().filter(|service| service.requests_sampled > 0);
        Self {
            cpu: pods.map(|pod| (pod.identity.name.clone(), pod.consumption.cpu_usage as f64 / 1000.0)).collect(),
            error_rates: services.map(|service| (service.identity.name.clone(), service.error_rate)).collect(),
        }
    }
}

/// What an observer has learnt of revisions, by their names.
#[derive(Debug, Default)]
pub struct Memory {
    pub healthy: BTreeSet<String>,
    pub failed: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug)]
pub struct Ceilings {
    pub memory_bytes: f64,
    pub replicas: i32,
}

impl Default for Ceilings {
    fn default() -> Self {
        Self { memory_bytes: 2048.0 * units::MEBIBYTE, replicas: 10 }
    }
}

pub struct Case<'a> {
    pub snapshot: &'a Snapshot,
    pub history: &'a History,
    pub measured: &'a Measurements,
    pub memory: &'a Memory,
    pub ceilings: Ceilings,
    pub now: Time,
}

impl<'a> Case<'a> {
    pub fn workloads(&self) -> impl Iterator<Item = Workload<'a>> + use<'a> {
        Workload::all(self.snapshot).filter(|workload| workload.metadata().deletion_timestamp.is_none())
    }

    /// Those of the workload's present revision. An earlier one's troubles are being rolled away.
    pub fn pods(&self, workload: Workload<'_>) -> Vec<&'a Pod> {
        let current = self.revisions(workload).pop().map(|revision| revision.name);
        let is_current = |pod: &Pod| current.is_none() || revisions::of_pod(pod) == current.as_deref();
        let mut pods = workload.pods(self.snapshot);
        pods.retain(|pod| workload.generation_observed() && pod::is_active(pod) && is_current(pod));
        pods
    }

    pub fn revisions(&self, workload: Workload<'_>) -> Vec<Revision> {
        revisions::of(workload.metadata(), &self.history.replica_sets, &self.history.controller_revisions)
    }

    /// Oldest first.
    pub fn events(&self, about: impl Fn(&str, &str) -> bool) -> Vec<EventView> {
        let is_meant = |object: &k8s_openapi::api::core::v1::ObjectReference| {
            about(object.kind.as_deref().unwrap_or_default(), object.name.as_deref().unwrap_or_default())
        };
        let events = self.snapshot.events.iter().filter(|event| is_meant(&event.involved_object));
        let mut views: Vec<EventView> = events.map(|event| observation::event(event)).collect();
        views.sort_by_key(|view| view.timestamp);
        views
    }

    /// The latest that holds these words. A StatefulSet's pod has the name of the one before it, but not its events.
    pub fn pod_event(&self, pod: &Pod, words: &str) -> Option<EventView> {
        let created = pod.metadata.creation_timestamp.as_ref().map(Time::from).unwrap_or_default();
        let events = self.events(|kind, name| kind == kinds::POD.name && name == pod.name_any());
        events.into_iter().rfind(|event| event.timestamp >= created && event.message.contains(words))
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

    pub fn services(&self, workload: Workload<'a>) -> impl Iterator<Item = &'a Service> + use<'a> {
        let all = self.snapshot.services.iter().map(|seen| &seen.object);
        all.filter(move |service| super::services::selects(service, workload))
    }

    pub fn takes_requests(&self, finding: &Finding) -> bool {
        let mut hurt = finding.workloads.iter().filter_map(|name| Workload::named(self.snapshot, name));
        hurt.any(|workload| self.services(workload).next().is_some())
    }

    /// At the Service of the workload that fares worst.
    pub fn error_rate(&self, workload: Workload<'a>) -> Option<f64> {
        let rates = self.services(workload).filter_map(|service| self.measured.error_rates.get(&service.name_any()));
        rates.copied().max_by(f64::total_cmp)
    }

    /// The other workloads whose Services its settings name.
    pub fn upstreams(&self, workload: Workload<'a>) -> Vec<Workload<'a>> {
        let hosts: Vec<String> = addresses::of(self.snapshot, workload).into_iter().map(|found| found.host).collect();
        let is_named = |other: &Workload<'a>| {
            hosts.iter().any(|host| host == other.name())
                || self.services(*other).any(|service| hosts.contains(&service.name_any()))
        };
        self.workloads().filter(|other| other.name() != workload.name() && is_named(other)).collect()
    }

    /// Whether its requests fail, and those of what it calls do not.
    pub fn is_where_errors_begin(&self, workload: Workload<'a>) -> bool {
        let fails = |workload| self.error_rate(workload).is_some_and(|rate| rate > 0.0);
        let is_unreachable = |upstream: Workload<'a>| self.services(upstream).next().is_none();
        fails(workload) && !self.upstreams(workload).into_iter().any(|found| fails(found) || is_unreachable(found))
    }

    pub fn autoscaler(&self, workload: Workload<'_>) -> Option<&'a HorizontalPodAutoscaler> {
        let scaler = scaling::owner(&self.snapshot.scalers, workload.kind(), workload.name());
        self.snapshot.hpas.iter().map(|seen| &seen.object).find(|hpa| {
            let target = serde_json::json!(hpa.spec)["scaleTargetRef"].take();
            let is = |kind: &str, name: &str| target["kind"] == kind && target["name"] == name;
            is(workload.kind().name, workload.name())
                || scaler.is_some_and(|scaler| is(kinds::SCALER.name, &scaler.name_any()))
        })
    }

    /// A StatefulSet replaces no pod that is not ready, so a change of its template needs them deleted.
    pub fn free_stuck_pods(&self, workload: Workload<'_>) -> Vec<Action> {
        let mut pods = workload.pods(self.snapshot);
        pods.retain(|found| workload.kind() == kinds::STATEFUL_SET && pod::is_active(found));
        pods.retain(|found| !pod::is_ready(found) || pod::is_crashing(found));
        pods.iter().map(|found| Action::DeletePod(DeletePod { pod_name: found.name_any() })).collect()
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
