//! The custom resources, where all durable state lives.
//!
//! ```text
//! Scenario ──(seed)──▶ Episode ──owns──▶ Fault, ServiceAccount
//!                         └─────names──▶ its namespace
//! ```

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;

use crate::{
    episodes::crd::Episode, faults::crd::Fault, node_pools::crd::NodePool, objects::scaler::StackableScaler,
    remediation::crd::RemediationPolicy, scenarios::crd::Scenario,
};

pub fn definitions() -> Vec<CustomResourceDefinition> {
    vec![
        Episode::crd(),
        Fault::crd(),
        RemediationPolicy::crd(),
        NodePool::crd(),
        Scenario::crd(),
        StackableScaler::crd(),
    ]
}
