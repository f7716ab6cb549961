//! Requests that show whether an app works.

pub mod assertion;
pub mod kubelet_probe;
pub mod ledger;
mod load;
pub mod records;
mod redis;
pub mod service_request;
mod sql;
pub mod traffic;
pub mod types;
