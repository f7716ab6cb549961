//! A Server, as users write it.

use std::collections::BTreeMap;

use k8s_openapi::api::{
    apps::v1::{DeploymentStrategy, StatefulSetUpdateStrategy},
    core::v1::{
        Affinity, CSIVolumeSource, ConfigMapVolumeSource, ContainerPort, DownwardAPIVolumeSource, EmptyDirVolumeSource,
        EnvVarSource, HostPathVolumeSource, SecretVolumeSource, SecurityContext, ServicePort,
    },
    networking::v1::{IngressRule, IngressTLS},
};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::strict::Strict;
use crate::{objects::scaler::Hooks, observation::types::Strings};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum WorkloadType {
    #[default]
    Deployment,
    StatefulSet,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Server {
    /// `<app>-<environment>` by default.
    pub name: Option<String>,
    pub namespace: Option<String>,
    #[serde(default = "yes", deserialize_with = "or_yes")]
    pub need_namespace: bool,
    #[serde(default, deserialize_with = "or_default")]
    pub workload_type: WorkloadType,
    #[serde(default = "one", deserialize_with = "or_one")]
    pub replicas: u16,
    pub image: String,
    #[serde(default, deserialize_with = "or_default")]
    pub scheduling_strategy: SchedulingStrategy,
    #[serde(default, deserialize_with = "or_default")]
    pub main_container: Container,
    #[serde(default, deserialize_with = "or_default")]
    pub sidecar_containers: Vec<Container>,
    #[serde(default, deserialize_with = "or_default")]
    pub init_containers: Vec<Container>,
    #[serde(default = "yes", deserialize_with = "or_yes")]
    pub use_built_in_labels: bool,
    /// On the workload itself.
    pub labels: Option<Strings>,
    pub annotations: Option<Strings>,
    #[serde(default, deserialize_with = "or_default")]
    pub selector: Strings,
    #[serde(default, deserialize_with = "or_default")]
    pub pod_metadata: PodMetadata,
    pub deployment_strategy: Option<Strict<DeploymentStrategy>>,
    pub update_strategy: Option<Strict<StatefulSetUpdateStrategy>>,
    pub affinity: Option<Strict<Affinity>>,
    #[serde(default, deserialize_with = "or_default")]
    pub volumes: Vec<Volume>,
    /// A volume for each of a StatefulSet's pods.
    #[serde(default, deserialize_with = "or_default")]
    pub volume_claims: Vec<VolumeClaim>,
    #[serde(default, deserialize_with = "or_default")]
    pub services: Vec<Service>,
    #[serde(default, deserialize_with = "or_default")]
    pub ingresses: Vec<Ingress>,
    #[serde(default, deserialize_with = "or_default")]
    pub config_maps: Vec<ConfigMap>,
    #[serde(default, deserialize_with = "or_default")]
    pub secrets: Vec<Secret>,
    pub service_account: Option<ServiceAccount>,
    /// A StackableScaler that owns the replica count.
    pub scaler: Option<Scaler>,
    /// Passed on as they are. The keys only tell them apart.
    #[serde(default, deserialize_with = "or_default")]
    pub extra_resources: BTreeMap<String, Value>,
}

fn yes() -> bool {
    true
}

fn one() -> u16 {
    1
}

/// YAML reads a key with no value as null, and `default` covers only a missing key.
fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(written: D) -> Result<T, D::Error> {
    Option::deserialize(written).map(Option::unwrap_or_default)
}

fn or_yes<'de, D: Deserializer<'de>>(written: D) -> Result<bool, D::Error> {
    Ok(Option::deserialize(written)?.unwrap_or_else(yes))
}

fn or_one<'de, D: Deserializer<'de>>(written: D) -> Result<u16, D::Error> {
    Ok(Option::deserialize(written)?.unwrap_or_else(one))
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SchedulingStrategy {
    /// An object, or text such as `cpu=1,64Mi<memory<128Mi`.
    pub resource: Option<Value>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PodMetadata {
    #[serde(default, deserialize_with = "or_default")]
    pub labels: Strings,
    pub annotations: Option<Strings>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Container {
    /// `main` by default for the main container. The others need one.
    pub name: Option<String>,
    /// The Server's by default.
    pub image: Option<String>,
    pub image_pull_policy: Option<PullPolicy>,
    /// For the main container, `schedulingStrategy.resource` by default.
    pub resource: Option<Value>,
    pub command: Option<Vec<String>>,
    pub args: Option<Vec<String>>,
    pub working_dir: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    pub use_built_in_env: bool,
    #[serde(default, deserialize_with = "or_default")]
    pub env: BTreeMap<String, Env>,
    #[serde(default, deserialize_with = "or_default")]
    pub env_from: Vec<EnvFrom>,
    #[serde(default, deserialize_with = "or_default")]
    pub ports: Vec<Strict<ContainerPort>>,
    pub liveness_probe: Option<Probe>,
    pub readiness_probe: Option<Probe>,
    pub startup_probe: Option<Probe>,
    pub lifecycle: Option<Lifecycle>,
    pub security_context: Option<Strict<SecurityContext>>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum PullPolicy {
    Always,
    IfNotPresent,
    Never,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Env {
    pub value: Option<String>,
    pub value_from: Option<Strict<EnvVarSource>>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct EnvFrom {
    pub config_map_ref: Option<String>,
    pub secret_ref: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Probe {
    pub handler: Handler,
    pub initial_delay_seconds: Option<u16>,
    pub timeout_seconds: Option<u16>,
    pub period_seconds: Option<u16>,
    pub success_threshold: Option<u16>,
    pub failure_threshold: Option<u16>,
}

/// A `command`; or a `path` and a `port`; or a `tcpSocket`.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Handler {
    pub command: Option<Vec<String>>,
    pub path: Option<String>,
    pub port: Option<u16>,
    pub scheme: Option<Scheme>,
    pub tcp_socket: Option<u16>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Scheme {
    Http,
    Https,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Lifecycle {
    pub post_start: Option<Handler>,
    pub pre_stop: Option<Handler>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Volume {
    pub name: String,
    pub volume_source: VolumeSource,
    #[serde(default, deserialize_with = "or_default")]
    pub mounts: Vec<Mount>,
}

/// Exactly one, as Kubernetes writes it.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct VolumeSource {
    empty_dir: Option<Strict<EmptyDirVolumeSource>>,
    secret: Option<Strict<SecretVolumeSource>>,
    config_map: Option<Strict<ConfigMapVolumeSource>>,
    host_path: Option<Strict<HostPathVolumeSource>>,
    #[serde(rename = "downwardAPI")]
    downward_api: Option<Strict<DownwardAPIVolumeSource>>,
    csi: Option<Strict<CSIVolumeSource>>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Mount {
    /// A container's name. `*`, or none, is every container.
    pub container: Option<String>,
    pub path: String,
    pub sub_path: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    pub read_only: bool,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct VolumeClaim {
    pub name: String,
    pub size: String,
    /// Where the main container mounts it.
    pub path: String,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum ServiceType {
    #[serde(rename = "ClusterIP")]
    ClusterIp,
    NodePort,
    LoadBalancer,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Service {
    pub name: Option<String>,
    pub r#type: Option<ServiceType>,
    pub ports: Vec<Strict<ServicePort>>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Ingress {
    pub name: Option<String>,
    pub annotations: Option<Strings>,
    pub ingress_class_name: Option<String>,
    pub rules: Vec<Strict<IngressRule>>,
    #[serde(default, deserialize_with = "or_default")]
    pub tls: Vec<Strict<IngressTLS>>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ConfigMap {
    pub name: Option<String>,
    pub data: Strings,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Secret {
    pub name: Option<String>,
    pub r#type: Option<String>,
    pub data: Option<Strings>,
    pub string_data: Option<Strings>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ServiceAccount {
    pub name: Option<String>,
    pub annotations: Option<Strings>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scaler {
    pub hooks: Option<Hooks>,
}
