//! Requests that show whether an app works.

pub mod assertion;
pub mod kubelet_probe;
pub mod ledger;
pub mod records;
pub mod traffic;
pub mod types;
