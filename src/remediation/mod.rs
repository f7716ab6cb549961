//! `RemediationPolicy`: unattended repairs, each verified and undone if it did not help.

pub mod controller;
pub mod crd;
pub mod leading_policy;
mod rules;
