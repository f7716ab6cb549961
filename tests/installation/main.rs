//! The installed chart, and faults in force while the server is killed, upgraded or removed.
//!
//! These cannot share a cluster with other tests: run them after `tests/kind`, with `--test-threads 1`.
#![cfg(test)]

#[expect(dead_code, reason = "other test binaries use the rest")]
#[path = "../support/mod.rs"]
mod support;

mod contract;
mod death;
mod experiments;
mod isolation;
mod release;
mod removal;
mod rollback;
mod tls;

use std::process::Command;

use support::{Ran, SYSTEM_NAMESPACE, context, kill, obstacle, run, shop};

const CHART: &str = "charts/breakfix";
const SERVERS: &str = "/api/v1/namespaces/breakfix-system/pods?labelSelector=app.kubernetes.io/component%3Dserver";

fn helm(line: &str) -> Ran {
    run(
        Command::new("helm")
            .args(line.split_whitespace())
            .args(["-n", SYSTEM_NAMESPACE, "--kube-context", &context()]),
        "",
    )
}
