//! What an agent sees. CPU is in millicores and memory in MiB, except on nodes.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    objects::{
        alert::Alert,
        health::state::{Health, NodeStatus, PodStatus},
    },
    util::clock::Time,
};

pub type Strings = BTreeMap<String, String>;

/// One namespace and the cluster's nodes, as they are now.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Observation {
    pub nodes: Vec<NodeView>,
    pub pods: Vec<PodView>,
    pub deployments: Vec<WorkloadView>,
    pub statefulsets: Vec<WorkloadView>,
    pub services: Vec<ServiceView>,
    pub configmaps: Vec<ConfigMapView>,
    pub hpa: Vec<HpaView>,
    pub scalers: Vec<ScalerView>,
    /// The latest 100, oldest first.
    pub events: Vec<EventView>,
    /// The prober's, and those of Prometheus that have the namespace's label.
    #[serde(default)]
    pub alerts: Vec<Alert>,
    /// In an episode: the objects of other kinds, each as `Kind/name`, as of the last `apply`, `delete` or `wait`.
    #[serde(default)]
    pub other_objects: Vec<String>,
    /// Steps taken so far.
    pub step: u32,
    pub objective: String,
}

/// An observation in two numbers, each from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Vitals {
    /// The mean of the workloads' health scores, or 0 without any.
    pub health: f64,
    /// The share of requests that succeed at the Service that fares worst. Null when none is probed.
    pub requests_ok: Option<f64>,
}

impl Observation {
    /// Makes all that is older look as old as `start`.
    pub fn hide_before(&mut self, start: Time) {
        let workloads = self.deployments.iter_mut().chain(&mut self.statefulsets);
        let mut times = Vec::new();
        for workload in workloads {
            times.extend(workload.hpa.as_mut().map(|it| &mut it.identity.last_updated));
            times.extend(&mut workload.health.started_at);
            times.push(&mut workload.identity.last_updated);
        }
        let identities = (self.pods.iter_mut().map(|it| &mut it.identity))
            .chain(self.services.iter_mut().map(|it| &mut it.identity))
            .chain(self.configmaps.iter_mut().map(|it| &mut it.identity))
            .chain(self.hpa.iter_mut().map(|it| &mut it.identity))
            .chain(self.scalers.iter_mut().map(|it| &mut it.identity));
        times.extend(identities.map(|it| &mut it.last_updated));
        times.extend(self.nodes.iter_mut().map(|it| &mut it.last_updated));
        times.into_iter().for_each(|time| *time = start.max(*time));
    }

    pub fn vitals(&self) -> Vitals {
        let scores: Vec<f64> = self
            .deployments
            .iter()
            .chain(&self.statefulsets)
            .map(|workload| workload.health.score)
            .collect();
        let probed = self.services.iter().filter(|service| service.requests_sampled > 0);
        Vitals {
            health: if scores.is_empty() {
                0.0
            } else {
                scores.iter().sum::<f64>() / scores.len() as f64
            },
            requests_ok: probed.map(|service| 1.0 - service.error_rate).min_by(f64::total_cmp),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Identity {
    pub name: String,
    pub namespace: String,
    pub last_updated: Time,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct NodeView {
    pub name: String,
    pub last_updated: Time,
    pub status: NodeStatus,
    /// Whole cores.
    pub cpu_capacity: u64,
    /// Whole MiB.
    pub mem_capacity: u64,
    /// Percent of capacity.
    pub cpu_usage: f64,
    /// Percent of capacity.
    pub mem_usage: f64,
    pub usage_measured_at: Option<Time>,
    /// The observed namespace's pods on this node.
    pub pods: Vec<String>,
    /// Each as `key=value:Effect`.
    pub taints: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Termination {
    pub reason: String,
    pub exit_code: i32,
}

/// As written in the spec, such as `{"memory": "64Mi"}`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Resources {
    pub limits: Strings,
    pub requests: Strings,
}

/// Millicores and MiB. An unset request is 0, and an unset limit is null.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Consumption {
    pub cpu_request: u64,
    pub cpu_limit: Option<u64>,
    pub cpu_usage: u64,
    pub mem_request: u64,
    pub mem_limit: Option<u64>,
    pub mem_usage: u64,
    /// Null when usage was not measured, and reads 0 for that reason.
    pub usage_measured_at: Option<Time>,
}

/// Image, env and `resources` are the first container's; the numbers are sums over all that keep running.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PodView {
    #[serde(flatten)]
    pub identity: Identity,
    pub status: PodStatus,
    /// kubectl's STATUS column.
    pub reason: String,
    pub ready: bool,
    pub last_termination: Option<Termination>,
    pub node: Option<String>,
    pub restarts: u32,
    /// The Deployment or StatefulSet that the pod belongs to.
    pub deployment: Option<String>,
    pub container_image: String,
    pub env_vars: Strings,
    pub resources: Resources,
    #[serde(flatten)]
    pub consumption: Consumption,
    pub containers: Vec<ContainerView>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ContainerView {
    pub name: String,
    pub image: String,
    pub init: bool,
    pub ready: bool,
    pub restarts: u32,
    /// `Running`, or the reason that it waits or has terminated.
    pub state: String,
    /// Why it waits, or the end of its log when it crashed.
    pub message: Option<String>,
    pub last_termination: Option<Termination>,
    pub env_vars: Strings,
    pub resources: Resources,
    #[serde(flatten)]
    pub consumption: Consumption,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct WorkloadView {
    #[serde(flatten)]
    pub identity: Identity,
    pub desired_replicas: u32,
    pub available_replicas: u32,
    pub image: String,
    /// The first container's, each as `{"name", "value"}`.
    pub env_vars: Vec<Strings>,
    pub resources: Resources,
    pub hpa: Option<HpaView>,
    pub health: Health,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PortView {
    pub name: Option<String>,
    pub port: i32,
    /// A number or a port's name.
    #[schemars(extend("type" = ["integer", "string"]))]
    pub target_port: serde_json::Value,
    pub protocol: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ServiceView {
    #[serde(flatten)]
    pub identity: Identity,
    pub r#type: String,
    /// The same as `type`.
    pub service_type: String,
    pub selector: Strings,
    pub ports: Vec<PortView>,
    pub cluster_ip: Option<String>,
    pub external_ip: Option<String>,
    pub ready_endpoints: u32,
    /// The share of the last five seconds' requests that failed.
    pub error_rate: f64,
    /// Milliseconds.
    pub latency_p95: f64,
    pub requests_sampled: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ConfigMapView {
    #[serde(flatten)]
    pub identity: Identity,
    pub data: Strings,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct HpaView {
    #[serde(flatten)]
    pub identity: Identity,
    pub target_deployment: String,
    pub min_replicas: u32,
    pub max_replicas: u32,
    pub current_replicas: u32,
    pub cpu_target_percent: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ScalerView {
    #[serde(flatten)]
    pub identity: Identity,
    pub target: String,
    pub desired_replicas: u32,
    pub replicas: u32,
    pub state: String,
    pub failed_in: Option<String>,
    pub reason: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct EventView {
    pub event_id: String,
    pub r#type: String,
    pub reason: String,
    pub message: String,
    /// As `Kind/name`.
    pub involved_object: String,
    pub timestamp: Time,
    pub first_timestamp: Time,
    pub count: u32,
}
