//! `Fault`: one fault, its target, its deadline and its undo record.

use kube::{CustomResource, KubeSchema};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{any_object, condition::Conditions};
use crate::{
    clock::Time,
    model::kinds::{self, Kind},
    units::Span,
};

pub const INJECTED: &str = "Injected";
pub const OBSERVED: &str = "Observed";
pub const REVERTED: &str = "Reverted";
pub const RECOVERED: &str = "Recovered";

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
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[x_kube(
    validation = Rule::new("self == oldSelf").message("a Fault's spec is immutable"),
    validation = Rule::new("(self.type == 'node-not-ready') == (self.target.kind == 'Node')")
        .message("node-not-ready targets a Node, and no other type does"),
    validation = Rule::new("self.type == 'overload' ? has(self.load) && self.target.kind == 'Service' : !has(self.load)")
        .message("overload needs spec.load and a Service as its target, and no other type takes a load"),
    validation = Rule::new("duration(self.duration) >= duration('1s') && duration(self.duration) <= duration('2h')")
        .message("duration must be from 1s to 2h")
)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct FaultSpec {
    pub r#type: FaultType,
    pub target: Target,
    /// How long the fault lasts.
    #[serde(default = "five_minutes")]
    pub duration: Span,
    /// For type `patch`: a strategic merge patch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub patch: Option<Value>,
    /// For type `overload`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub load: Option<Load>,
}

/// GET requests at a steady rate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Load {
    #[serde(default = "super::http_port")]
    #[schemars(range(min = 1, max = 65535))]
    pub port: i32,
    #[serde(default = "super::root_path")]
    #[schemars(length(max = 1000), regex(pattern = super::URL_PATH))]
    pub path: String,
    #[schemars(range(min = 1, max = 200))]
    pub requests_per_second: i32,
}

fn five_minutes() -> Span {
    Span::seconds(300)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum FaultType {
    Patch,
    NodeNotReady,
    Overload,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TargetKind {
    Deployment,
    StatefulSet,
    Service,
    ConfigMap,
    Node,
}

impl TargetKind {
    pub fn kind(self) -> Kind {
        match self {
            Self::Deployment => kinds::DEPLOYMENT,
            Self::StatefulSet => kinds::STATEFUL_SET,
            Self::Service => kinds::SERVICE,
            Self::ConfigMap => kinds::CONFIG_MAP,
            Self::Node => kinds::NODE,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Target {
    pub kind: TargetKind,
    #[schemars(length(max = 253), regex(pattern = r"^[a-z0-9][a-z0-9.-]*$"))]
    pub name: String,
    /// The Fault's own by default. Only a Fault in breakfix's namespace may name another.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), regex(pattern = r"^[a-z0-9][a-z0-9-]*$"))]
    pub namespace: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum FaultPhase {
    #[default]
    Pending,
    Injecting,
    Active,
    Reverting,
    Finished,
    Failed,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FaultStatus {
    #[serde(default)]
    pub phase: FaultPhase,
    pub deadline: Option<Time>,
    /// Stored before the first change.
    pub undo: Option<Undo>,
    /// Why the fault was refused, could not be applied or stopped early.
    pub failure: Option<String>,
    #[serde(default)]
    pub conditions: Conditions,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Undo {
    /// So that nothing is restored onto another object of the same name.
    pub target_uid: String,
    #[serde(default)]
    pub changes: Vec<Change>,
}

/// One field that differs between two versions of an object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    /// Keys from the root. In a list of named items, the key is the item's name.
    pub path: Vec<String>,
    /// Absent when the field was absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_value")]
    pub before: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_value")]
    pub after: Option<Value>,
}

fn any_value(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"x-kubernetes-preserve-unknown-fields": true})
}
