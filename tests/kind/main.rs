//! The product as a user meets it, on the kind cluster that `breakfix up` made. Without one, these fail.
//!
//! kubectl is the oracle: what breakfix says of the cluster is checked against what kubectl says.
//! `make test` runs those that `tests/sample.txt` names.
#![cfg(test)]

#[expect(dead_code, reason = "other test binaries use the rest")]
#[path = "../support/mod.rs"]
mod support;

mod actions;
mod agents;
#[cfg(feature = "autoscaler")]
mod autoscaler;
mod autoscaling;
mod commands;
mod faults;
mod grading;
mod lifecycle;
mod library;
mod nodes;
mod observation;
mod pools;
mod prepared;
mod remediation;
mod repairs;
mod reuse;
mod scalers;
mod scenarios;
mod staging;
mod walkthroughs;
