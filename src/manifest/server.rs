//! A Server, as users write it.

use std::collections::BTreeMap;

use k8s_openapi::api::{
    apps::v1::DeploymentStrategy,
    core::v1::{Affinity, ContainerPort, EnvVarSource, ServicePort},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::crd::scaler::Hooks;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum WorkloadType {
    #[default]
    Deployment,
    StatefulSet,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Server {
    /// `<app>-<environment>` by default.
    pub name: Option<String>,
    #[serde(default)]
    pub workload_type: WorkloadType,
    #[serde(default = "one")]
    pub replicas: u16,
    pub image: String,
    #[serde(default)]
    pub scheduling_strategy: SchedulingStrategy,
    pub main_container: Container,
    pub deployment_strategy: Option<DeploymentStrategy>,
    pub affinity: Option<Affinity>,
    #[serde(default)]
    pub services: Vec<Service>,
    #[serde(default)]
    pub config_maps: Vec<ConfigMap>,
    #[serde(default)]
    pub secrets: Vec<Secret>,
    /// A volume for each of a StatefulSet's pods.
    #[serde(default)]
    pub volume_claims: Vec<VolumeClaim>,
    /// A StackableScaler that owns the replica count.
    pub scaler: Option<Scaler>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scaler {
    pub hooks: Option<Hooks>,
}

fn one() -> u16 {
    1
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SchedulingStrategy {
    /// An object, or text such as `cpu=1,64Mi<memory<128Mi`.
    pub resource: Option<Value>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Container {
    pub name: Option<String>,
    pub command: Option<Vec<String>>,
    pub args: Option<Vec<String>>,
    /// Adds `APP_NAME`, `ENVIRONMENT` and `INSTANCE`.
    #[serde(default)]
    pub use_built_in_env: bool,
    #[serde(default)]
    pub env: BTreeMap<String, Env>,
    pub ports: Option<Vec<ContainerPort>>,
    pub liveness_probe: Option<Probe>,
    pub readiness_probe: Option<Probe>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Env {
    /// An unquoted number or boolean reads as its text.
    pub value: Option<Value>,
    pub value_from: Option<EnvVarSource>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Probe {
    pub handler: HttpHandler,
    pub initial_delay_seconds: Option<u16>,
    pub timeout_seconds: Option<u16>,
    pub period_seconds: Option<u16>,
    pub failure_threshold: Option<u16>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HttpHandler {
    pub path: String,
    pub port: u16,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Service {
    pub name: Option<String>,
    pub r#type: Option<String>,
    pub ports: Vec<ServicePort>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ConfigMap {
    pub name: Option<String>,
    pub data: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Secret {
    pub name: Option<String>,
    pub r#type: Option<String>,
    pub data: Option<BTreeMap<String, String>>,
    pub string_data: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct VolumeClaim {
    pub name: String,
    pub size: String,
    /// Where the main container mounts it.
    pub path: String,
}
