//! What a Fault asks for. The API server holds a spec to these rules, whichever way it comes in.

use std::fmt;

use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{FaultStatus, FaultType};
use crate::{
    objects::{
        kinds::{self, Kind},
        schema::{URL_PATH, any_object, http_port, root_path},
    },
    util::units::HumanDuration,
};

/// Each may take a helper pod.
pub const MAX_VICTIMS: usize = 50;
pub const MAX_CORES: i32 = 64;
/// Requests a second.
pub const MAX_RATE: i32 = 200;

const OBJECT_NAME: &str = r"^[a-z0-9][a-z0-9.-]*$";
const DNS_LABEL: &str = r"^[a-z0-9][a-z0-9-]*$";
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
    validation = Rule::new("self == oldSelf").message("a Fault's spec is immutable"),
    validation = Rule::new("duration(self.duration) >= duration('1s') && duration(self.duration) <= duration('2h')")
        .message("duration must be from 1s to 2h").field_path(".duration"),
    validation = Rule::new("!has(self.count) || !has(self.percent)").message("give count or percent, not both"),
    validation = Rule::new("!has(self.peer) || self.peer.kind in ['Deployment', 'StatefulSet', 'Pod'] && \
            !has(self.peer.__namespace__)")
        .message("a peer is a Deployment, a StatefulSet or pods, in the target's namespace").field_path(".peer")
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
    /// For type `partition`: the pods that the target's are cut off from.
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
    /// For type `pod-kill`: how long a replacement lives. 10s by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval: Option<HumanDuration>,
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
}

impl TargetKind {
    pub const ALL: [Self; 6] = [
        Self::Deployment,
        Self::StatefulSet,
        Self::Service,
        Self::ConfigMap,
        Self::Node,
        Self::Pod,
    ];

    pub fn kind(self) -> Kind {
        match self {
            Self::Deployment => kinds::DEPLOYMENT,
            Self::StatefulSet => kinds::STATEFUL_SET,
            Self::Service => kinds::SERVICE,
            Self::ConfigMap => kinds::CONFIG_MAP,
            Self::Node => kinds::NODE,
            Self::Pod => kinds::POD,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("has(self.selector) ? self.kind == 'Pod' && !has(self.name) : has(self.name)")
    .message("give a name or, with kind Pod, a selector"))]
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
    /// The Fault's own by default. Only a Fault in breakfix's namespace may name another.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), regex(pattern = DNS_LABEL))]
    pub namespace: Option<String>,
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.selector {
            Some(selector) => write!(out, "pods with {selector}"),
            None => write!(out, "{}/{}", self.kind.kind(), self.name),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(
    validation = Rule::new("has(self.http) != has(self.workload)").message("give http or workload, and not both"),
    validation = Rule::new("self.below > 0.0").message("below must be above 0, or nothing could fall below it")
)]
#[serde(deny_unknown_fields)]
pub struct AbortCondition {
    /// Measures the share of five GET requests that are answered with a status below 400.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http: Option<HttpCheck>,
    /// Measures the share of this Deployment's or StatefulSet's replicas that are available.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
    pub workload: Option<String>,
    /// The target's by default. Only a Fault in breakfix's namespace may name another.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), regex(pattern = DNS_LABEL))]
    pub namespace: Option<String>,
    #[serde(default = "one_half")]
    #[schemars(range(min = 0, max = 1))]
    pub below: f64,
}

fn one_half() -> f64 {
    0.5
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HttpCheck {
    #[schemars(length(max = 63), regex(pattern = DNS_LABEL))]
    pub service: String,
    #[serde(default = "http_port")]
    #[schemars(range(min = 1, max = 65535))]
    pub port: i32,
    #[serde(default = "root_path")]
    #[schemars(length(max = 1000), regex(pattern = URL_PATH))]
    pub path: String,
}
