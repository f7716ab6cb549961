//! What needs an API server but no kubelet: guards, refusals, rights and callers. Run these by `make test-api`.
//!
//! `hack/with-api-server` makes the cluster, and without it these fail. No container runs, and `stand_in.py` reports
//! every pod as Ready. So a test of what a fault or a repair does to a workload belongs in `tests/kind`.
#![cfg(test)]

#[expect(dead_code, reason = "other test binaries use the rest")]
#[path = "../support/mod.rs"]
mod support;
mod scenario;

#[cfg(feature = "autoscaler")]
mod autoscaler;
mod bad_input;
mod caches;
mod callers;
mod commands;
mod experiments;
mod guards;
mod incidents;
mod lifecycle;
mod live;
mod openenv;
mod pools;
mod refusals;
mod released_rules;
mod remediation;
mod resends;
mod scalers;
mod server;
