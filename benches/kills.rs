//! Kills the server or a helper again and again while faults are in force, and then looks for anything left behind.
#![cfg(test)]

#[expect(dead_code, reason = "the other benchmarks use the rest")]
mod common;
#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../tests/support/mod.rs"]
mod support;

use common::*;
use serde_json::{Value, json};
use support::{kill::sigkill, shop::*, *};

fn specs() -> Vec<Value> {
    vec![
        json!({"type": "latency", "latency": {"delay": "100ms"}}),
        json!({"type": "packet-loss", "loss": {"percent": 20}}),
        json!({"type": "bandwidth", "bandwidth": {"rate": "1M"}}),
        json!({"type": "dns", "dns": {"names": ["*"], "answer": "nxdomain"}}),
        json!({"type": "http", "http": {"port": 8080, "status": 503}}),
        json!({"type": "disk-fill", "disk": {"path": "/memory", "percent": 100}}),
        json!({"type": "slow-disk", "disk": {"path": "/disk", "iops": 5}}),
        json!({"type": "memory-stress", "memoryStress": {"percent": 50}}),
        json!({"type": "freeze"}),
    ]
}

fn main() {
    let (shop, node) = (Shop::open(Cluster::alone()), format!("{}-worker", cluster_name()));
    shop.start_nginx("web", 1, |workload| {
        let pod = &mut workload["spec"]["template"]["spec"];
        (pod["nodeName"], pod["containers"][0]["readinessProbe"]) = (json!(node), Value::Null);
    });
    let (lives, mut random) = (shop.lives("web"), fastrand::Rng::with_seed(1));
    let (mut of_the_server, mut of_helpers) = (0, 0);
    while of_the_server + of_helpers < setting("SOAK_KILLS", 200) {
        let names = Vec::from_iter((0..specs().len()).map(|index| format!("f{of_helpers}-{index}")));
        for (name, mut spec) in names.iter().zip(specs()) {
            spec["target"] = deployment("web");
            shop.inject(name, spec);
        }
        names.iter().for_each(|name| drop(shop.sees(name, "Injected")));
        let mut helpers = eventually(
            PATIENCE,
            || shop.helpers(),
            |all| all.iter().all(|it| it["status"]["phase"] == "Running"),
        );
        random.shuffle(&mut helpers);
        // The server dies before, among or after the helpers, while it undoes their faults.
        let turn = random.usize(..helpers.len());
        for (index, helper) in helpers.iter().enumerate() {
            if index == turn {
                on_node(&control_plane(), "pkill -KILL -f ^/breakfix.serve").ok();
                of_the_server += 1;
            }
            sigkill(helper);
            of_helpers += 1;
        }
        eventually(15, || leftovers(&shop, &node), Vec::is_empty);
        for name in &names {
            assert_eq!(condition(&shop.ends(name), "Reverted")["status"], "True", "{name}");
            shop.delete(&format!("faults/{name}"));
        }
        assert_eq!((shop.helpers(), shop.lives("web")), (Vec::new(), lives.clone()));
        eprintln!("{} kills", of_the_server + of_helpers);
    }
    eventually(
        PATIENCE,
        || shop.get("faults")["items"].clone(),
        |faults| items(faults).is_empty(),
    );
    println!("{of_the_server} kills of the server and {of_helpers} of helpers, and nothing left behind");
}

/// By what the kernel shows, and not by what breakfix says.
fn leftovers(shop: &Shop, node: &str) -> Vec<String> {
    let nginx = on_node(node, "pgrep --oldest nginx").ok();
    let inside = "grep -h 'tracing stop' /proc/[0-9]*/status; cat /proc/net/netfilter/nfnetlink_queue
        cat /sys/fs/cgroup/io.max /sys/fs/cgroup/blkio/blkio.throttle.*_device 2>&-
        df --output=used /memory | grep '[1-9]'; grep -h '^shmem [0-9]\\{7\\}' /sys/fs/cgroup/{,memory/}memory.stat 2>&-";
    let found = [
        shop.sh("web", inside).stdout,
        on_node(node, &format!("nsenter -n -t {} nft list tables", nginx.trim())).ok(),
        on_node(node, "pgrep -af /breakfix.(pod-helper|helper-load|watchdog)").stdout,
    ];
    found.iter().flat_map(|text| text.lines()).map(str::to_owned).collect()
}
