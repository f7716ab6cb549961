//! Mixed episodes, several at a time, while the server is killed, the API server restarts and clients hang up.
#![cfg(test)]

mod common;
#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../tests/support/mod.rs"]
mod support;

use std::{
    io::{Read, Write},
    net::TcpStream,
    sync::atomic::{AtomicUsize, Ordering},
    time::{Duration, Instant},
};

use common::*;
use parking_lot::{Mutex, RwLock};
use serde_json::{Value, json};
use support::*;

const SCENARIOS: [&str; 8] = [
    "oom-killed",
    "missing-image",
    "service-selector",
    "missing-secret",
    "crash-loop",
    "node-selector",
    "request-too-large",
    "service-target-port",
];
/// On the apps `orders` and `kinto`. Every fifteenth episode is one of these.
const INCIDENTS: [&str; 2] = ["sequence-behind", "kinto-trigger-disabled"];
/// In percent of the run. The last third is calm, so that one server lives long enough for its memory to grow.
const KILLS: [usize; 5] = [18, 26, 34, 52, 60];
const API_SERVER_RESTART: usize = 42;
const NODE_EPISODES: [usize; 2] = [22, 56];
const WARM: usize = 75;
const MAX_GROWTH: f64 = 1.25;

#[derive(Default)]
struct Tally {
    /// By the episode's number.
    reset_seconds: Vec<(usize, f64)>,
    harness_errors: usize,
    hang_ups: usize,
    retries: usize,
    problems: Vec<String>,
    warm_memory: f64,
}

struct Soak {
    cluster: Cluster,
    /// A node episode takes it for writing.
    place: RwLock<()>,
    tally: Mutex<Tally>,
    count: usize,
}

fn main() {
    let count = setting("SOAK_EPISODES", 300);
    breakfix(&format!("up --apps --name {}", cluster_name())).ok();
    let soak = Soak {
        cluster: Cluster::alone(),
        place: RwLock::default(),
        tally: Mutex::default(),
        count,
    };
    let (next, began) = (AtomicUsize::new(0), Instant::now());
    std::thread::scope(|scope| {
        for _ in 0..setting("SOAK_PARALLEL", 5) {
            scope.spawn(|| {
                while let Some(number) = Some(next.fetch_add(1, Ordering::Relaxed)).filter(|number| *number < count) {
                    soak.take_turn(number);
                }
            });
        }
    });
    let (memory, minutes) = (server_memory(), began.elapsed().as_secs_f64() / 60.0);
    let Tally {
        reset_seconds,
        harness_errors,
        hang_ups,
        retries,
        mut problems,
        warm_memory,
    } = soak.tally.into_inner();
    let resets = |part: std::ops::Range<usize>| {
        median(
            reset_seconds
                .iter()
                .filter(|(number, _)| part.contains(number))
                .map(|(_, took)| *took)
                .collect(),
        )
    };
    let (early, late) = (resets(0..count / 6), resets(count - count / 6..count));
    println!(
        "{count} episodes in {minutes:.1} min: {harness_errors} harness errors, {hang_ups} hang-ups, {retries} retries"
    );
    println!("median reset: {early:.1} s in the first sixth, {late:.1} s in the last");
    println!("the server's memory: {warm_memory:.0} MiB at {WARM}%, {memory:.0} MiB at the end");
    problems.extend((late > early * MAX_GROWTH).then(|| "resets grew slower".to_owned()));
    problems.extend((memory > warm_memory * MAX_GROWTH).then(|| "the server's memory grew".to_owned()));
    problems.extend((harness_errors * 20 > count).then(|| "over 5% of the episodes got no grade".to_owned()));
    eventually(300, leftovers, Vec::is_empty);
    assert!(problems.is_empty(), "{problems:#?}");
    println!("no wrong grade, no step taken twice, and nothing left over");
}

fn leftovers() -> Vec<String> {
    let listed = |what: &str| kubectl(&format!("get {what} -o name")).ok();
    let objects = [
        "namespaces -l breakfix.dev/episode",
        "faults -A",
        "pods -n breakfix-helpers",
        "persistentvolumes",
    ];
    let mut left: Vec<String> = objects
        .map(listed)
        .iter()
        .flat_map(|names| names.lines())
        .map(str::to_owned)
        .collect();
    left.extend(
        listed("clusterrolebindings")
            .lines()
            .filter(|name| name.contains("/breakfix-ep-"))
            .map(str::to_owned),
    );
    for (node, _) in statuses("nodes", 1) {
        let tables = on_node(&node, "nft list tables").ok();
        left.extend(
            tables
                .lines()
                .filter(|table| table.contains("breakfix"))
                .map(|table| format!("{table} on {node}")),
        );
    }
    left
}

impl Soak {
    fn take_turn(&self, number: usize) {
        let is_at = |percent: &usize| number == self.count * percent / 100;
        match KILLS.iter().position(is_at) {
            Some(index) if index % 2 == 0 => drop(on_node(&control_plane(), "pkill -KILL -f ^/breakfix.serve")),
            Some(_) => drop(kubectl(&format!(
                "delete pods -n {SYSTEM_NAMESPACE} -l app.kubernetes.io/component=server --wait=false"
            ))),
            None if is_at(&API_SERVER_RESTART) => drop(on_node(&control_plane(), "pkill -KILL kube-apiserver").ok()),
            None if is_at(&WARM) => self.tally.lock().warm_memory = server_memory(),
            None => {}
        }
        if NODE_EPISODES.iter().any(is_at) {
            let _alone = self.place.write();
            self.play(number, "node-not-ready");
        } else {
            let _shared = self.place.read();
            match number % 15 {
                7 => self.play(number, INCIDENTS[number / 15 % INCIDENTS.len()]),
                _ => self.play(number, SCENARIOS[number % SCENARIOS.len()]),
            }
        }
    }

    /// Every fifth is left unrepaired, and must not pass. Two in three have `reuse`.
    fn play(&self, number: usize, scenario: &str) {
        let (began, mut random) = (Instant::now(), fastrand::Rng::with_seed(number as u64));
        let mut post = |path: &str, body: Value| self.send("POST", path, &body.to_string(), random.u8(..10) == 0);
        let started = post(
            "/v1/episodes",
            json!({"scenario": scenario, "seed": number, "reuse": !number.is_multiple_of(3)}),
        );
        self.tally
            .lock()
            .reset_seconds
            .push((number, began.elapsed().as_secs_f64()));
        let path = format!("/v1/episodes/{}", text(&started["id"]));
        let repairs = number % 5 != 4;
        let repair = if repairs {
            items(&self.send("GET", &format!("{path}/answer"), "", false)["repair"]).clone()
        } else {
            Vec::new()
        };
        let (mut sent, mut was_cut_off) = (0, false);
        for action in repair.into_iter().chain([json!({"action_type": "submit"})]) {
            sent += 1;
            let mut step = || post(&format!("{path}/step"), json!({"action": action}));
            let is_the_last = action["action_type"] == "submit";
            let stepped = eventually(400, &mut step, |it| !is_the_last || it["info"]["pending"].is_null());
            // A program is not run a second time, so a kill during one leaves the repair unfinished.
            was_cut_off |= stepped["info"]["error"].to_string().contains("interrupted");
            if stepped["done"] != false {
                break;
            }
        }
        let result = self.send("GET", &path, "", false)["result"].clone();
        eprintln!(
            "{number}: {scenario} {} in {:.0} s",
            result["outcome"],
            began.elapsed().as_secs_f64()
        );
        let mut tally = self.tally.lock();
        if result["outcome"] == "harness_error" || was_cut_off {
            tally.harness_errors += 1;
        } else if result["outcome"] != if repairs { "resolved" } else { "unresolved" } || result["steps"] != sent {
            tally
                .problems
                .push(format!("{scenario} with seed {number}, after {sent} steps: {result}"));
        }
    }

    /// Sends it until it is answered, always with the same key.
    fn send(&self, method: &str, path: &str, body: &str, hangs_up_first: bool) -> Value {
        let (key, bearer) = (
            fastrand::u128(..).to_string(),
            format!("Bearer {}", self.cluster.forward.secret()),
        );
        if hangs_up_first {
            let mut client = TcpStream::connect(&self.cluster.forward.address).unwrap();
            let head = format!(
                "host: localhost\r\nidempotency-key: {key}\r\ncontent-length: {}",
                body.len()
            );
            write!(client, "{method} {path} HTTP/1.1\r\n{head}\r\n\r\n{body}").unwrap();
            client
                .set_read_timeout(Some(Duration::from_millis(fastrand::u64(1..1500))))
                .unwrap();
            self.tally.lock().hang_ups += usize::from(client.read(&mut [0]).is_err());
        }
        let is_final = |reply: &Reply| {
            let is_final = matches!(reply.status, 200 | 409);
            self.tally.lock().retries += usize::from(!is_final);
            is_final
        };
        let headers = [("idempotency-key", &*key), ("authorization", &*bearer)];
        eventually(
            400,
            || self.cluster.forward.send(method, path, &headers, body),
            is_final,
        )
        .body
    }
}
