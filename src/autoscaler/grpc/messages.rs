//! The messages of cluster-autoscaler's externalgrpc protocol, as far as they are used. Those of one shape share a type.
//!
//! A field named `old_…` is the form before 1.35, which used Kubernetes' own types. A request is read in either form, and
//! an answer has both.

use std::collections::BTreeMap;

use prost::Message;

pub const SERVICE: &str = "clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider";

#[derive(Clone, PartialEq, Message)]
pub struct Empty {}

#[derive(Clone, PartialEq, Message)]
pub struct GroupId {
    #[prost(string, tag = "1")]
    pub id: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct NodeGroup {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(int32, tag = "2")]
    pub min_size: i32,
    #[prost(int32, tag = "3")]
    pub max_size: i32,
    #[prost(string, tag = "4")]
    pub debug: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct NodeGroups {
    #[prost(message, repeated, tag = "1")]
    pub groups: Vec<NodeGroup>,
}

#[derive(Clone, PartialEq, Message)]
pub struct NodeName {
    #[prost(string, tag = "1")]
    pub provider_id: String,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(btree_map = "string, string", tag = "3")]
    pub labels: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ForNode {
    #[prost(message, optional, tag = "1")]
    pub node: Option<NodeName>,
}

#[derive(Clone, PartialEq, Message)]
pub struct GroupOfNode {
    #[prost(message, optional, tag = "1")]
    pub group: Option<NodeGroup>,
}

/// protobuf's Timestamp and Duration, and Kubernetes' Time.
#[derive(Clone, PartialEq, Message)]
pub struct Seconds {
    #[prost(int64, tag = "1")]
    pub seconds: i64,
    #[prost(int32, tag = "2")]
    pub nanos: i32,
}

/// Kubernetes' Duration.
#[derive(Clone, PartialEq, Message)]
pub struct Nanoseconds {
    #[prost(int64, tag = "1")]
    pub nanos: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct NodePriceRequest {
    #[prost(message, optional, tag = "1")]
    pub node: Option<NodeName>,
    #[prost(message, optional, tag = "2")]
    pub old_start: Option<Seconds>,
    #[prost(message, optional, tag = "3")]
    pub old_end: Option<Seconds>,
    #[prost(message, optional, tag = "4")]
    pub start: Option<Seconds>,
    #[prost(message, optional, tag = "5")]
    pub end: Option<Seconds>,
}

/// Every pod has the same price, so the pod is not read.
#[derive(Clone, PartialEq, Message)]
pub struct PodPriceRequest {
    #[prost(message, optional, tag = "2")]
    pub old_start: Option<Seconds>,
    #[prost(message, optional, tag = "3")]
    pub old_end: Option<Seconds>,
    #[prost(message, optional, tag = "5")]
    pub start: Option<Seconds>,
    #[prost(message, optional, tag = "6")]
    pub end: Option<Seconds>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Price {
    #[prost(double, tag = "1")]
    pub price: f64,
}

#[derive(Clone, PartialEq, Message)]
pub struct GpuLabel {
    #[prost(string, tag = "1")]
    pub label: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct GpuTypes {
    #[prost(btree_map = "string, message", tag = "1")]
    pub types: BTreeMap<String, Empty>,
}

#[derive(Clone, PartialEq, Message)]
pub struct TargetSize {
    #[prost(int32, tag = "1")]
    pub size: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct Resize {
    #[prost(int32, tag = "1")]
    pub delta: i32,
    #[prost(string, tag = "2")]
    pub id: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct DeleteNodes {
    #[prost(message, repeated, tag = "1")]
    pub nodes: Vec<NodeName>,
    #[prost(string, tag = "2")]
    pub id: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Instances {
    #[prost(message, repeated, tag = "1")]
    pub instances: Vec<Instance>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Instance {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(message, optional, tag = "2")]
    pub status: Option<InstanceStatus>,
}

pub const RUNNING: i32 = 1;
pub const CREATING: i32 = 2;
pub const DELETING: i32 = 3;

#[derive(Clone, PartialEq, Message)]
pub struct InstanceStatus {
    #[prost(int32, tag = "1")]
    pub state: i32,
    #[prost(message, optional, tag = "2")]
    pub error: Option<InstanceError>,
}

pub const OUT_OF_RESOURCES: i32 = 1;
pub const OTHER_ERROR: i32 = 99;

#[derive(Clone, PartialEq, Message)]
pub struct InstanceError {
    #[prost(string, tag = "1")]
    pub code: String,
    #[prost(string, tag = "2")]
    pub message: String,
    #[prost(int32, tag = "3")]
    pub class: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct Options {
    #[prost(double, tag = "1")]
    pub utilization_threshold: f64,
    #[prost(double, tag = "2")]
    pub gpu_utilization_threshold: f64,
    #[prost(message, optional, tag = "3")]
    pub old_unneeded: Option<Nanoseconds>,
    #[prost(message, optional, tag = "4")]
    pub old_unready: Option<Nanoseconds>,
    #[prost(message, optional, tag = "5")]
    pub old_provision: Option<Nanoseconds>,
    #[prost(bool, tag = "6")]
    pub zero_or_max: bool,
    #[prost(bool, tag = "7")]
    pub ignore_daemon_sets: bool,
    #[prost(message, optional, tag = "8")]
    pub unneeded: Option<Seconds>,
    #[prost(message, optional, tag = "9")]
    pub unready: Option<Seconds>,
    #[prost(message, optional, tag = "10")]
    pub provision: Option<Seconds>,
}

#[derive(Clone, PartialEq, Message)]
pub struct OptionsRequest {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(message, optional, tag = "2")]
    pub defaults: Option<Options>,
}

#[derive(Clone, PartialEq, Message)]
pub struct GroupOptions {
    #[prost(message, optional, tag = "1")]
    pub options: Option<Options>,
}

/// Bytes that hold a message are on the wire what that message would be.
#[derive(Clone, PartialEq, Message)]
pub struct Template {
    #[prost(message, optional, tag = "1")]
    pub old_node: Option<Node>,
    #[prost(message, optional, tag = "2")]
    pub node: Option<Node>,
}

/// Kubernetes' own.
#[derive(Clone, PartialEq, Message)]
pub struct Node {
    #[prost(message, optional, tag = "1")]
    pub metadata: Option<Metadata>,
    #[prost(message, optional, tag = "2")]
    pub spec: Option<Empty>,
    #[prost(message, optional, tag = "3")]
    pub status: Option<NodeStatus>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Metadata {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(btree_map = "string, string", tag = "11")]
    pub labels: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct NodeStatus {
    #[prost(btree_map = "string, message", tag = "1")]
    pub capacity: BTreeMap<String, Quantity>,
    #[prost(btree_map = "string, message", tag = "2")]
    pub allocatable: BTreeMap<String, Quantity>,
    #[prost(message, repeated, tag = "4")]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Quantity {
    #[prost(string, tag = "1")]
    pub text: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Condition {
    #[prost(string, tag = "1")]
    pub kind: String,
    #[prost(string, tag = "2")]
    pub status: String,
}
