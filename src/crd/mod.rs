//! The custom resources, where all durable state lives.
//!
//! ```text
//! Scenario ──(seed)──▶ Episode ──owns──▶ Fault, ServiceAccount
//!                         └─────names──▶ its namespace
//! ```

#![expect(clippy::duplicated_attributes, reason = "two printer columns may well have the same type")]

pub mod condition;
pub mod episode;
pub mod fault;
pub mod policy;
pub mod pool;
pub mod scaler;
pub mod scenario;
pub mod undo;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;

use crate::model::episode::{any_object, any_objects};

pub fn definitions() -> Vec<CustomResourceDefinition> {
    vec![
        episode::Episode::crd(),
        fault::Fault::crd(),
        policy::RemediationPolicy::crd(),
        pool::NodePool::crd(),
        scenario::Scenario::crd(),
        scaler::StackableScaler::crd(),
    ]
}

const URL_PATH: &str = r"^/[A-Za-z0-9._~%/?=&-]*$";

fn http_port() -> i32 {
    80
}

fn root_path() -> String {
    "/".to_owned()
}
