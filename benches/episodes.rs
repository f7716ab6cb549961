//! Each figure of docs/performance.md beside its baseline. Arguments pick among `rate`, `routing`, `outcomes`, `reset`,
//! `requests`, `scale`, `orders` and `incidents`.
#![cfg(test)]

mod common;
#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../tests/support/mod.rs"]
mod support;

use std::{
    collections::BTreeMap,
    fmt::Debug,
    io::{self, Write},
    net::TcpStream,
    process::Command,
    sync::atomic::{AtomicUsize, Ordering},
    time::Instant,
};

use common::*;
use futures::{StreamExt, stream};
use k8s_openapi::{
    NamespaceResourceScope,
    api::core::v1::{ConfigMap, Event, Pod},
};
use kube::{
    Api, Client, Config, Resource,
    api::{Patch, PatchParams},
    config::{AuthInfo, KubeConfigOptions},
};
use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use support::*;
use tempfile::NamedTempFile;
use tokio::runtime::{Builder, Runtime};

const OBSERVED_KINDS: &str = "nodes,pods,deployments,statefulsets,services,configmaps,hpa,stackablescalers,events";
/// One of each family of fault that the bare script can play: resources, a setting, an image, routing and scale.
const MIXED: [&str; 5] = [
    "oom-killed",
    "crash-loop",
    "missing-image",
    "service-selector",
    "scaled-to-zero",
];

fn main() {
    let chosen: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let wants = |part: &str| chosen.is_empty() || chosen.iter().any(|word| word == part);
    println!("| What | Measured | Baseline | Ratio | Target | Met |\n|---|---|---|---|---|---|");
    limit_row("The server's memory at rest", " MiB", server_memory(), 48.0);
    let cluster = Cluster::alone();
    let app = sample_app(&cluster);
    if wants("reset") {
        resets(&cluster, &app);
    }
    if wants("rate") {
        rates(&app, "five scenarios", &MIXED);
    }
    if wants("routing") {
        rates(&app, "`service-selector`", &["service-selector"]);
    }
    if wants("outcomes") {
        outcomes(&cluster);
    }
    if wants("requests") {
        requests(&cluster);
    }
    if wants("scale") {
        scale(&cluster);
    }
    // Last, since Prometheus runs from then on.
    if wants("orders") {
        orders(&cluster);
    }
    if wants("incidents") {
        incidents(&cluster);
    }
}

enum Target {
    AtLeast(f64),
    AtMost(f64),
}

fn row(what: &str, unit: &str, measured: f64, baseline: f64, target: Target) {
    let ratio = measured / baseline;
    let (words, is_met) = match target {
        Target::AtLeast(least) => (format!("{least} or more"), ratio >= least),
        Target::AtMost(most) => (format!("{most} at most"), ratio <= most),
    };
    println!(
        "| {what} | {measured:.2}{unit} | {baseline:.2}{unit} | {ratio:.3} | {words} | {} |",
        if is_met { "yes" } else { "no" }
    );
}

fn limit_row(what: &str, unit: &str, measured: f64, most: f64) {
    println!(
        "| {what} | {measured:.1}{unit} | | | {most}{unit} | {} |",
        if measured <= most { "yes" } else { "no" }
    );
}

fn seconds<T>(work: impl FnOnce() -> T) -> (f64, T) {
    let began = Instant::now();
    let outcome = work();
    (began.elapsed().as_secs_f64(), outcome)
}

fn milliseconds(count: usize, mut work: impl FnMut(usize)) -> f64 {
    median((0..count).map(|index| seconds(|| work(index)).0 * 1000.0).collect())
}

/// So that no measurement pays for the clean-up of the one before it.
fn await_quiet() {
    // Spare apps go with their Episodes.
    kubectl(&format!("delete episodes --all -n {SYSTEM_NAMESPACE} --wait=false")).ok();
    let is_left = |name: &str| name.starts_with("namespace/ep-") || name.starts_with("namespace/bare-");
    let watch = || kubectl("get namespaces -o name").ok();
    while let Some(name) = watch().lines().find(|name| is_left(name)) {
        kubectl(&format!("wait --for delete {name} --timeout 300s")).ok();
    }
}

/// The objects of a healthy episode, for the bare script. Its scalers are left out, since they need breakfix.
fn sample_app(cluster: &Cluster) -> NamedTempFile {
    let episode = cluster.reset(json!({"scenario": "oom-killed", "settle": false}));
    episode.act(json!({"action_type": "rollout_undo", "deployment": episode.broken()}));
    let listed = get(&format!(
        "configmaps,secrets,services,deployments,statefulsets -n {}",
        episode.namespace
    ));
    let mut objects = vec![json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "NAMESPACE"}})];
    for mut object in items(&listed["items"])
        .iter()
        .filter(|found| found["metadata"]["name"] != "kube-root-ca.crt")
        .cloned()
    {
        object["metadata"] = json!({"name": object["metadata"]["name"], "labels": object["metadata"]["labels"]});
        object["status"].take();
        if object["kind"] == "Service" && object["spec"]["clusterIP"] != "None" {
            (object["spec"]["clusterIP"], object["spec"]["clusterIPs"]) = (Value::Null, Value::Null);
        }
        objects.push(object);
    }
    let file = NamedTempFile::new().unwrap();
    std::fs::write(
        &file,
        json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string(),
    )
    .unwrap();
    file
}

/// Gives the seconds until the symptom.
fn bare_episode(app: &NamedTempFile, scenario: &str) -> f64 {
    let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/bare-episode"));
    script
        .arg(context())
        .arg(app.path())
        .arg(format!("bare-{}", fastrand::u32(..)))
        .arg(scenario);
    run(&mut script, "").ok().trim().parse().unwrap()
}

/// The whole app, with each of its default parts.
const SCENARIO: &str = "orphan-prepared-tx";

fn get_the_apps_image() {
    breakfix(&format!("eval --scenario {SCENARIO} --agent idle")).ok();
}

fn incidents(cluster: &Cluster) {
    get_the_apps_image();
    let suite = breakfix("scenarios list --suite incidents -o json").json();
    let cold = |scenario: &Value| {
        await_quiet();
        seconds(|| cluster.reset(json!({"scenario": scenario["name"], "seed": 1}))).0
    };
    let resets = items(&suite["items"]).iter().map(cold).collect();
    limit_row("A cold reset, over the suite `incidents`", " s", median(resets), 20.0);
}

fn orders(cluster: &Cluster) {
    get_the_apps_image();
    let mebibytes = |episode: &Episode<'_>| {
        // A noisy episode may have a pod that never starts.
        let is_settled = |pod: &Value| pod["usage_measured_at"].is_string() || pod["status"] == "Pending";
        let is_measured = |pods: &Value| items(pods).iter().all(is_settled);
        let pods = eventually(120, || episode.observe()["pods"].clone(), is_measured);
        items(&pods)
            .iter()
            .filter_map(|pod| pod["mem_usage"].as_f64())
            .sum::<f64>()
    };
    let cold = |seed| {
        await_quiet();
        let (took, episode) = seconds(|| cluster.reset(json!({"scenario": SCENARIO, "seed": seed})));
        (took, mebibytes(&episode))
    };
    let (resets, memory): (Vec<f64>, Vec<f64>) = (0..setting("BENCH_RESETS", 5)).map(cold).unzip();
    limit_row("A cold reset of `orders`", " s", median(resets), 15.0);
    limit_row(
        "The memory of its pods",
        " MiB",
        memory.into_iter().fold(0.0, f64::max),
        400.0,
    );
    await_quiet();
    let played = breakfix(&format!(
        "eval --scenario {SCENARIO} --seed 1 --repeat 9 --parallel 3 -o json"
    ))
    .json();
    let lost = items(&played["episodes"])
        .iter()
        .filter(|episode| episode["outcome"] != "resolved");
    limit_row(
        "Of 9 such episodes, three at a time, not resolved",
        "",
        lost.count() as f64,
        0.0,
    );
}

fn resets(cluster: &Cluster, app: &NamedTempFile) {
    let (mut bare, mut cold, mut prepared) = (Vec::new(), Vec::new(), Vec::new());
    for seed in 0..setting("BENCH_RESETS", 5) {
        let options = json!({"scenario": "oom-killed", "seed": seed});
        await_quiet();
        bare.push(bare_episode(app, "oom-killed"));
        await_quiet();
        let (took, episode) = seconds(|| cluster.reset(options.clone()));
        cold.push(took);
        let prepare = || {
            cluster
                .forward
                .call("POST", "/v1/prepared-episodes", None, &options.to_string())
                .ok()
        };
        eventually(120, prepare, |prepared| prepared["phase"] == "Prepared");
        prepared.push(seconds(|| cluster.reset(options.clone())).0);
        drop(episode);
    }
    let bare = median(bare);
    row("Cold reset", " s", median(cold), bare, Target::AtMost(1.25));
    row(
        "Reset with a prepared episode waiting",
        " s",
        median(prepared),
        bare,
        Target::AtMost(0.05),
    );
}

/// From the first start until the last namespace has gone, so that work which is put off still counts.
fn rates(app: &NamedTempFile, name: &str, scenarios: &[&str]) {
    let rounds = setting("BENCH_EPISODES", 40).div_ceil(scenarios.len());
    let (count, parallel) = (rounds * scenarios.len(), setting("BENCH_PARALLEL", 8));
    let per_hour = |work: &dyn Fn()| {
        await_quiet();
        count as f64 * 3600.0 / seconds(|| (work(), await_quiet())).0
    };
    let bare = per_hour(&|| {
        drop(side_by_side(count, parallel, |it| {
            bare_episode(app, scenarios[it % scenarios.len()])
        }))
    });
    let eval = format!("eval --seed 1 --fail-under 1 --repeat {rounds} --parallel {parallel} --scenario");
    let graded =
        |flags: &str| per_hour(&|| drop(breakfix(&format!("{eval} {}{flags}", scenarios.join(" --scenario "))).ok()));
    row(
        &format!("Graded episodes an hour, of {name}"),
        "",
        graded(""),
        bare,
        Target::AtLeast(1.0),
    );
    row(
        "The same with `--reuse`",
        "",
        graded(" --reuse"),
        bare,
        Target::AtLeast(3.0),
    );
}

/// The results, by number.
fn side_by_side<T: Send>(count: usize, parallel: usize, work: impl Fn(usize) -> T + Sync) -> BTreeMap<usize, T> {
    let (next, done) = (AtomicUsize::new(0), Mutex::new(BTreeMap::new()));
    let take_turns = || {
        while let Some(number) = Some(next.fetch_add(1, Ordering::Relaxed)).filter(|number| *number < count) {
            let result = work(number);
            done.lock().insert(number, result);
        }
    };
    std::thread::scope(|scope| (0..parallel).for_each(|_| drop(scope.spawn(take_turns))));
    done.into_inner()
}

/// Each scenario's reference repair, and then each of its traps.
fn outcomes(cluster: &Cluster) {
    let listed = breakfix("scenarios list --suite classic -o json").json();
    let trials = |name: &'static str| {
        let traps = find(&listed["items"], "name", name)["traps"]
            .as_u64()
            .unwrap_or_default() as usize;
        [None]
            .into_iter()
            .chain((0..traps).map(Some))
            .map(move |trap| (name, trap))
    };
    let trials = Vec::from_iter(MIXED.into_iter().flat_map(trials));
    let play = |number: usize, reuse: bool| {
        let (scenario, trap) = trials[number];
        let episode = cluster.reset(json!({"scenario": scenario, "seed": 1, "settle": false, "reuse": reuse}));
        let answer = cluster
            .forward
            .call("GET", &episode.path("/answer"), Some(cluster.forward.secret()), "")
            .ok();
        let actions = &trap.map_or(&answer, |trap| &answer["traps"][trap])["repair"];
        items(actions)
            .iter()
            .for_each(|action| drop(episode.step(action.clone())));
        let outcome = episode.submit()["outcome"].clone();
        // Dropping it would delete the spare app.
        std::mem::forget(episode);
        outcome
    };
    let [new, reused] = [false, true].map(|reuse| side_by_side(trials.len(), 4, |number| play(number, reuse)));
    let differing = (0..trials.len()).filter(|number| new[number] != reused[number]);
    let differing = differing.inspect(|it| eprintln!("{:?}: {} and {}", trials[*it], new[it], reused[it]));
    let what = format!(
        "Of {} repairs and traps, with another outcome under reuse",
        trials.len()
    );
    limit_row(&what, "", differing.count() as f64, 0.0);
}

/// A kept connection to the server through a node port, as a client in the cluster has. `connect` goes through the API server.
struct Line {
    runtime: Runtime,
    client: Client,
    path: String,
}

impl Line {
    fn open(episode: &Episode) -> Self {
        kubectl(&format!(
            "expose service breakfix -n {SYSTEM_NAMESPACE} --name bench --type NodePort --port 8000"
        ));
        let port = get(&format!("service bench -n {SYSTEM_NAMESPACE}"))["spec"]["ports"][0]["nodePort"].clone();
        let node = get(&format!("node {}", control_plane()));
        let host = text(&find(&node["status"]["addresses"], "type", "InternalIP")["address"]);
        let mut config = Config::new(format!("https://{host}:{port}").parse().unwrap());
        // The server's certificate does not name the node.
        config.accept_invalid_certs = true;
        config.auth_info.token = Some(episode.token.clone().into());
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let line = Self {
            client: runtime.block_on(async { Client::try_from(config).unwrap() }),
            runtime,
            path: episode.path(""),
        };
        eventually(30, || line.send("GET", "", String::new()), Result::is_ok).unwrap();
        line
    }

    fn send(&self, method: &str, route: &str, body: String) -> kube::Result<String> {
        let request = http::Request::builder()
            .method(method)
            .uri(format!("{}{route}", self.path));
        let request = request.body(body.into_bytes()).unwrap();
        self.runtime.block_on(self.client.request_text(request))
    }

    fn observe(&self) {
        self.send("GET", "/observation", String::new()).unwrap();
    }

    fn step(&self, action: Value) {
        let reply = self
            .send("POST", "/step", json!({"action": action}).to_string())
            .unwrap();
        assert!(reply.contains("configmap/settings patched\""), "{reply}");
    }
}

/// An episode whose app has been mended, so that no restart disturbs a timing.
fn quiet_episode(cluster: &Cluster) -> Episode<'_> {
    await_quiet();
    let episode = cluster.reset(json!({"scenario": "oom-killed", "settle": false, "max_steps": 500}));
    episode.act(episode.repair());
    eventually(
        120,
        || episode.observe()["pods"].clone(),
        |pods| items(pods).len() == 5 && items(pods).iter().all(|pod| pod["ready"] == true),
    );
    episode
}

fn client(runtime: &Runtime, token: Option<&str>) -> Client {
    runtime.block_on(async {
        let options = KubeConfigOptions {
            context: Some(context()),
            ..KubeConfigOptions::default()
        };
        let mut config = Config::from_kubeconfig(&options).await.unwrap();
        if let Some(token) = token {
            config.auth_info = AuthInfo {
                token: Some(token.into()),
                ..AuthInfo::default()
            };
        }
        Client::try_from(config).unwrap()
    })
}

/// How many requests the API server has answered that fit.
fn api_requests(fits: impl Fn(&str) -> bool) -> f64 {
    let page = kubectl("get --raw /metrics").ok();
    let counters = page
        .lines()
        .filter(|line| line.starts_with("apiserver_request_total") && fits(line));
    counters
        .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
        .sum()
}

/// The reply is not parsed, and nor is kubectl's.
fn observe_anew(address: &str, episode: &Episode) {
    let (path, token) = (episode.path("/observation"), &episode.token);
    let head = format!("host: localhost\r\nauthorization: Bearer {token}\r\nconnection: close");
    let mut connection = TcpStream::connect(address).unwrap();
    connection
        .write_all(format!("GET {path} HTTP/1.1\r\n{head}\r\n\r\n").as_bytes())
        .unwrap();
    let reply = io::read_to_string(connection).unwrap();
    assert!(reply.starts_with("HTTP/1.1 200"), "{reply}");
}

fn requests(cluster: &Cluster) {
    let (episode, runtime) = (quiet_episode(cluster), Runtime::new().unwrap());
    let line = Line::open(&episode);
    let baseline = milliseconds(20, |_| {
        drop(kubectl(&format!("get {OBSERVED_KINDS} -n {} -o json", episode.namespace)).ok())
    });
    let counts = || {
        [
            api_requests(|line| line.contains("verb=\"LIST\"")),
            api_requests(|line| line.contains("reviews\"")),
        ]
    };
    let before = counts();
    row(
        "An observation",
        " ms",
        milliseconds(1000, |_| line.observe()),
        baseline,
        Target::AtMost(0.02),
    );
    let after = counts();
    eprintln!(
        "during 1,000 observations the API server answered {} lists and {} reviews",
        after[0] - before[0],
        after[1] - before[1]
    );

    let through_connect = milliseconds(200, |_| observe_anew(&cluster.forward.address, &episode));
    row(
        "An observation through `connect`, on a new connection",
        " ms",
        through_connect,
        baseline,
        Target::AtMost(0.02),
    );

    let maps = Api::<ConfigMap>::namespaced(client(&runtime, Some(&episode.token)), &episode.namespace);
    let (mut direct, mut steps) = (Vec::new(), Vec::new());
    // As many as an episode has by default, since each one makes the Episode's status longer.
    for index in 0..20 {
        let patch = |writer: &str| json!({"data": {"note": format!("{writer}-{index}")}});
        let write = async {
            maps.patch("settings", &PatchParams::default(), &Patch::Strategic(patch("direct")))
                .await
        };
        direct.push(seconds(|| runtime.block_on(write).unwrap()).0 * 1000.0);
        let action =
            json!({"action_type": "patch", "resource_type": "configmap", "name": "settings", "patch": patch("step")});
        steps.push(seconds(|| line.step(action)).0 * 1000.0);
    }
    row(
        "An unsettled step",
        " ms",
        median(steps),
        median(direct),
        Target::AtMost(5.0),
    );
}

async fn create<K>(client: &Client, namespace: &str, object: &Value)
where
    K: Resource<Scope = NamespaceResourceScope, DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned,
{
    let (api, object) = (
        Api::<K>::namespaced(client.clone(), namespace),
        K::deserialize(object).unwrap(),
    );
    api.create(&Default::default(), &object).await.unwrap();
}

/// Copies of one of the sample app's pods, which no scheduler takes, a hundred to a namespace. Each has a ConfigMap and
/// an Event.
fn scale(cluster: &Cluster) {
    let (episode, runtime) = (quiet_episode(cluster), Runtime::new().unwrap());
    let (line, client) = (Line::open(&episode), client(&runtime, None));
    let mut template = get(&format!("deployment api -n {}", episode.namespace))["spec"]["template"].clone();
    (template["spec"]["schedulerName"], template["metadata"]["generateName"]) = ("none".into(), "idle-".into());
    let fill = |namespaces: std::ops::Range<usize>| {
        let names: Vec<String> = namespaces.map(|number| format!("crowd-{number}")).collect();
        let all: Vec<Value> = names
            .iter()
            .map(|name| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}))
            .collect();
        kubectl_with("create", &json!({"apiVersion": "v1", "kind": "List", "items": all})).ok();
        let last = names.last().unwrap();
        eventually(
            60,
            || exists(&format!("serviceaccount default -n {last}")),
            |is_there| *is_there,
        );
        let each = names.iter().flat_map(|name| (0..100).map(move |number| (name, number)));
        runtime.block_on(stream::iter(each).for_each_concurrent(8, async |(namespace, number)| {
            let metadata = json!({"name": format!("idle-{number}")});
            let settings = json!({"metadata": metadata, "data": {"settings": "key=value\n".repeat(20)}});
            let event = json!({"metadata": metadata, "type": "Normal", "reason": "Waiting", "message": "for a scheduler",
                "involvedObject": {"kind": "Pod", "namespace": namespace, "name": metadata["name"]}});
            create::<Pod>(&client, namespace, &template).await;
            create::<ConfigMap>(&client, namespace, &settings).await;
            create::<Event>(&client, namespace, &event).await;
        }));
        let seen = || {
            cluster
                .forward
                .call(
                    "GET",
                    &format!("/v1/namespaces/{last}/observation"),
                    Some(cluster.forward.secret()),
                    "",
                )
                .ok()
        };
        eventually(120, || items(&seen()["pods"]).len(), |count| *count == 100);
        milliseconds(2000, |_| line.observe())
    };
    let (few, many) = (fill(0..10), fill(10..100));
    row(
        "An observation with 10,000 pods in other namespaces, against 1,000",
        " ms",
        many,
        few,
        Target::AtMost(1.2),
    );
    limit_row(
        "The server's memory with 10,000 pods, ConfigMaps and Events",
        " MiB",
        server_memory(),
        200.0,
    );
}
