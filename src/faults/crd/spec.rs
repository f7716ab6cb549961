//! What a Fault asks for. The API server holds a spec to these rules, whichever way it comes in.

use std::fmt;

use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Bandwidth, Disk, Dns, FaultStatus, FaultType, Http, Latency, Loss, MAX_PORTS, MemoryStress};
use crate::{
    checks::types::Assertion,
    objects::{
        kinds::{self, Kind},
        schema::{DNS_LABEL, OBJECT_NAME, URL_PATH, any_object, http_port, root_path},
    },
    util::units::HumanDuration,
};

/// Each may take a helper pod.
pub const MAX_VICTIMS: usize = 50;
pub const MAX_CORES: i32 = 64;
/// Requests a second.
pub const MAX_RATE: i32 = 200;

const SELECTOR: &str = r"^[A-Za-z0-9!][A-Za-z0-9._/=!,() -]*$";

/// One fault, its target and its deadline.
#[derive(Clone, Debug, PartialEq, CustomResource, Serialize, Deserialize, KubeSchema)]
#[kube(
    group = "breakfix.dev",
    version = "v1alpha1",
    kind = "Fault",
    namespaced,
    status = "FaultStatus",
    category = "breakfix",
    validation = Rule::new("self.spec == oldSelf.spec").message("a Fault's spec is immutable").field_path(".spec"),
    doc = "A real failure that breakfix causes, confirms and undoes.",
    printcolumn(name = "Type", type_ = "string", json_path = ".spec.type"),
    printcolumn(name = "Target", type_ = "string", json_path = ".spec.target.name"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Deadline", type_ = "string", json_path = ".status.deadline"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "Observed",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Observed\")].status"
    ),
    printcolumn(name = "Recovery", type_ = "string", json_path = ".status.timeToRecover")
)]
#[x_kube(
    validation = Rule::new("duration(self.duration) >= duration('1s') && duration(self.duration) <= duration('2h')")
        .message("duration must be from 1s to 2h").field_path(".duration"),
    validation = Rule::new("!has(self.count) || !has(self.percent)").message("give count or percent, not both"),
    validation = Rule::new("!has(self.peer) || self.peer.kind in ['Deployment', 'StatefulSet', 'DaemonSet', 'Job', 'Pod'] && \
            !has(self.peer.__namespace__)")
        .message("a peer is a workload or pods, in the target's namespace").field_path(".peer")
)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(transform = super::validation::add_rules)]
pub struct FaultSpec {
    pub r#type: FaultType,
    pub target: Target,
    /// How long the fault lasts.
    #[serde(default = "five_minutes")]
    pub duration: HumanDuration,
    /// For type `patch`: a strategic merge patch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub patch: Option<Value>,
    /// For type `overload`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub load: Option<Load>,
    /// How many of the target's pods are hit. One by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = MAX_VICTIMS))]
    pub count: Option<i32>,
    /// The same as a share, rounded down to no less than one pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 100))]
    pub percent: Option<i32>,
    /// The same seed picks the same pods from the same set. 0 by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seed: Option<i64>,
    /// The one that kubectl would pick by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), regex(pattern = DNS_LABEL))]
    pub container: Option<String>,
    /// The other side of a `partition`. For `latency`, `packet-loss` and `bandwidth`: hits only the packets to these pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peer: Option<Target>,
    /// For type `cpu-stress`: how many threads spin. One by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = MAX_CORES))]
    pub cores: Option<i32>,
    /// For type `memory-limit`. 8Mi by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 16), regex(pattern = r"^[1-9][0-9]*(Ki|Mi|Gi|k|M|G)$"))]
    pub memory: Option<String>,
    /// For type `pod-kill`: how long a replacement lives, 10s by default. For `crash-loop`: how long a restarted container lives.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval: Option<HumanDuration>,
    /// For type `latency`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latency: Option<Latency>,
    /// For type `packet-loss`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub loss: Option<Loss>,
    /// For type `bandwidth`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bandwidth: Option<Bandwidth>,
    /// For type `dns`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dns: Option<Dns>,
    /// For type `http`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http: Option<Http>,
    /// For types `disk-fill` and `slow-disk`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disk: Option<Disk>,
    /// For type `memory-stress`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_stress: Option<MemoryStress>,
    /// Hits only the TCP and UDP packets from or to one of these ports.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_PORTS), inner(range(min = 1)))]
    pub ports: Vec<u16>,
    /// Lets a network or HTTP fault hit the kubelet's probes too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub include_probes: bool,
    /// Measured every second for the record. They do not end the fault.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 5))]
    pub checks: Vec<Assertion>,
    /// The fault ends early when one of these falls below its bound, or cannot be measured.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 5))]
    pub abort_when: Vec<AbortCondition>,
    /// Lets a RemediationPolicy repair what the fault breaks. The fault's end takes those repairs back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allow_repairs: bool,
    /// Checks the guards and records the targets, and changes nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dry_run: bool,
}

fn five_minutes() -> HumanDuration {
    HumanDuration::seconds(300)
}

/// GET requests at a steady rate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Load {
    #[serde(default = "http_port")]
    #[schemars(range(min = 1, max = 65535))]
    pub port: i32,
    #[serde(default = "root_path")]
    #[schemars(length(max = 1000), regex(pattern = URL_PATH))]
    pub path: String,
    #[schemars(range(min = 1, max = MAX_RATE))]
    pub requests_per_second: i32,
}

impl fmt::Display for FaultType {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(json!(self).as_str().unwrap_or_default())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TargetKind {
    Deployment,
    StatefulSet,
    Service,
    ConfigMap,
    Node,
    Pod,
    DaemonSet,
    Job,
}

impl TargetKind {
    pub const ALL: [Self; 8] = [
        Self::Deployment,
        Self::StatefulSet,
        Self::Service,
        Self::ConfigMap,
        Self::Node,
        Self::Pod,
        Self::DaemonSet,
        Self::Job,
    ];

    pub fn kind(self) -> Kind {
        match self {
            Self::Deployment => kinds::DEPLOYMENT,
            Self::StatefulSet => kinds::STATEFUL_SET,
            Self::Service => kinds::SERVICE,
            Self::ConfigMap => kinds::CONFIG_MAP,
            Self::Node => kinds::NODE,
            Self::Pod => kinds::POD,
            Self::DaemonSet => kinds::DAEMON_SET,
            Self::Job => kinds::JOB,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(
    validation = Rule::new("has(self.selector) ? self.kind == 'Pod' && !has(self.name) : \
            has(self.name) || self.kind == 'Pod' && (has(self.node) || has(self.zone))")
        .message("give a name or, with kind Pod, a selector, a node or a zone")
)]
#[serde(deny_unknown_fields)]
pub struct Target {
    pub kind: TargetKind,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
    pub name: String,
    /// In place of a name: pods by their labels, as `kubectl -l` takes them.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1000), regex(pattern = SELECTOR))]
    pub selector: Option<String>,
    /// Only the pods on this node.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
    pub node: Option<String>,
    /// Only the pods on nodes with this value of the label `topology.kubernetes.io/zone`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub zone: Option<String>,
    /// The Fault's own by default. Only a Fault in breakfix's namespace may name another.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), regex(pattern = DNS_LABEL))]
    pub namespace: Option<String>,
}

impl Target {
    /// Whether it is one object, and not whichever pods fit.
    pub fn is_named(&self) -> bool {
        !self.name.is_empty()
    }
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.selector {
            Some(selector) => write!(out, "pods with {selector}")?,
            None if self.is_named() => write!(out, "{}/{}", self.kind.kind(), self.name)?,
            None => write!(out, "pods")?,
        }
        self.node.iter().try_for_each(|node| write!(out, " on node {node}"))?;
        self.zone.iter().try_for_each(|zone| write!(out, " in zone {zone}"))
    }
}

/// A check that ends the fault when it fails.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("self.below > 0.0").message("below must be above 0, or nothing could fall below it"))]
#[serde(deny_unknown_fields)]
pub struct AbortCondition {
    #[serde(flatten)]
    pub check: Assertion,
    /// The target's by default. Only a Fault in breakfix's namespace may name another.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), regex(pattern = DNS_LABEL))]
    pub namespace: Option<String>,
    /// The least share of requests, connections or replicas, where the check has no bound of its own.
    #[serde(default = "one_half")]
    #[schemars(range(min = 0, max = 1))]
    pub below: f64,
}

impl AbortCondition {
    pub fn bounded(&self) -> Assertion {
        let mut check = self.check.clone();
        if !check.has_bounds() && check.is_a_share() {
            check.at_least = Some(self.below);
        }
        check
    }
}

fn one_half() -> f64 {
    0.5
}
