//! The product as a user meets it, on the kind cluster that `breakfix up` made. Without one, these fail.
//!
//! kubectl is the oracle: what breakfix says of the cluster is checked against what kubectl says.
#![cfg(test)]

#[path = "../support/mod.rs"]
mod support;

mod actions;
mod agents;
mod autoscaling;
mod bad_input;
mod caches;
mod callers;
mod commands;
mod faults;
mod guards;
mod lifecycle;
mod library;
mod nodes;
mod observation;
mod pools;
mod remediation;
mod retries;
mod scalers;
mod scenarios;
mod staging;
