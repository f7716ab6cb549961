//! How long each gRPC call takes with 1,000 nodes, by grpcurl with the protocol's own files, its start included.
#![cfg(test)]

#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../tests/support/mod.rs"]
mod support;

use std::time::Instant;

use serde_json::json;
use support::autoscaler::*;

fn main() {
    let mut autoscaler = Autoscaler::new();
    autoscaler.config["maxNode"] = json!(1000);
    autoscaler.add_silent_hosts(1000);
    let hosts = autoscaler.config["hosts"][&autoscaler.group].as_object_mut().unwrap();
    hosts.values_mut().for_each(|host| host["power-on"] = json!(["false"]));
    autoscaler.pretend(998);
    autoscaler.start();
    println!("| Call | Measured | Target | Met |\n|---|---|---|---|");
    for (name, request) in every_call(&autoscaler.group) {
        let began = Instant::now();
        autoscaler.call_with(&protocol("1.34.3"), name, &request).ok();
        let millis = began.elapsed().as_millis();
        println!(
            "| {name} | {millis} ms | 1000 ms | {} |",
            if millis <= 1000 { "yes" } else { "NO" }
        );
    }
}
