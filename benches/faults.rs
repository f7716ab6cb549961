//! How exact the network faults are, and what a helper costs, measured from another pod.
#![cfg(test)]

#[expect(dead_code, reason = "the other benchmarks use the rest")]
mod common;
#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../tests/support/mod.rs"]
mod support;

use common::*;
use serde_json::json;
use support::{shop::*, *};

/// They go to a closed port, and the receiver's kernel counts them.
const DATAGRAMS: usize = 5000;
const STREAMS: usize = 4;

fn row(what: &str, measured: f64, unit: &str, target: std::ops::RangeInclusive<f64>) {
    let is_met = if target.contains(&measured) { "yes" } else { "NO" };
    println!(
        "| {what} | {measured:.1} {unit} | {} to {} | {is_met} |",
        target.start(),
        target.end()
    );
}

fn main() {
    let shop = Shop::open(Cluster::alone());
    for name in ["web", "client"] {
        shop.start_nginx(name, 1, |workload| {
            workload["spec"]["template"]["spec"]["nodeName"] = json!(format!("{}-worker", cluster_name()))
        });
    }
    let with = |line: &str, measure: &dyn Fn()| {
        shop.breakfix(&format!("inject {line} deployment/web --name f")).ok();
        shop.sees("f", "Observed");
        measure();
        shop.delete("faults/f");
        shop.loses("faults/f", PATIENCE);
    };
    let web = format!("http://{}:8080", shop.address("web"));
    let numbers = |script: &str| {
        Vec::from_iter(
            shop.sh("client", script)
                .stdout
                .split_whitespace()
                .map(|it| it.parse::<f64>().unwrap()),
        )
    };
    let round_trip = || {
        median(numbers(&format!(
            "curl -s -w '%{{stderr}}%{{time_total}} ' '{web}/[1-51]' 2>&1 >/dev/null"
        ))) * 1000.0
    };
    let before = round_trip();
    println!("| What | Measured | Target | Met |\n|---|---|---|---|");
    with("latency --delay 200ms", &|| {
        row(
            "A delay of 200 ms, at the median",
            round_trip() - before,
            "ms",
            180.0..=220.0,
        );
        shop.sh("web", "truncate -s 10G /disk/large").ok();
        let download = format!("curl -s -m 20 -o /dev/null -w '%{{speed_download}} ' {web}/disk/large");
        let speeds = numbers(&format!("for n in $(seq {STREAMS}); do {download} & done; wait"));
        row(
            "Delayed traffic, in four streams",
            speeds.iter().sum::<f64>() * 8e-6,
            "Mbit/s",
            100.0..=f64::INFINITY,
        );
        let node = format!("{}-worker", cluster_name());
        let peak = on_node(
            &node,
            &format!(
                "grep VmHWM /proc/{}/status",
                on_node(&node, "pgrep -f pod-helper").ok().trim()
            ),
        )
        .ok();
        row(
            "That helper's memory, at its peak",
            peak.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0,
            "MiB",
            0.0..=30.0,
        );
    });
    with("packet-loss --loss 30", &|| {
        let unclaimed = || numbers("awk '/^Udp: [0-9]/ {print $3}' /proc/net/snmp")[0];
        let (before, client) = (unclaimed(), shop.address("client"));
        shop.sh(
            "web",
            &format!("for n in $(seq {DATAGRAMS}); do echo > /dev/udp/{client}/9; done; sleep 1"),
        )
        .ok();
        row(
            "A loss of 30%",
            100.0 * (1.0 - (unclaimed() - before) / DATAGRAMS as f64),
            "%",
            25.0..=35.0,
        );
    });
}
