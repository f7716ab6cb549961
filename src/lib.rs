//! breakfix breaks a real Kubernetes cluster on purpose, lets an agent repair it, and scores the repair.
//!
//! Its interfaces are the command line, the REST API and the custom resources. This library only starts the binary.

// A module imports only from those above it. `tests/layers.rs` reads this order, and holds it.

// Values
mod units;
mod clock;
mod hash;
mod input;
mod table;
mod signals;
mod web;

// Types
mod model;
mod crd;
mod snapshot;

// Rules: objects and a time go in, and a verdict or a plan comes out
mod health;
mod scaling;
mod observation;
mod grading;
mod manifest;
mod safety;
mod scenario;
mod pools;
mod diagnosis;
mod remediation;

// Cluster
mod telemetry;
mod cluster;

// Effects
mod authors;
mod rbac;
mod journal;
mod undo;
mod traffic;
mod evidence;
mod node_ops;
mod providers;
mod faults;
mod actions;

// Use cases
mod episodes;
mod controllers;
mod service;

// Doors
mod api;
mod client;
mod eval;
mod validation;

// Programs
mod sample_app;
mod node_helper;
mod local;
mod cli;

#[cfg(test)]
mod testing;

/// Runs the command that the process's arguments name.
pub fn run() -> std::process::ExitCode {
    cli::main()
}
