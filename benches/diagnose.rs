//! `diagnose -A` against `kubectl get` of the same objects, on the API server of `hack/with-api-server`.
#![cfg(test)]

#[path = "../tests/support/binary.rs"]
mod binary;

use std::{
    io::Write,
    process::{Command, ExitCode, Stdio},
    time::{Duration, Instant},
};

use serde_json::{Value, json};

/// Each namespace has ten Deployments of ten pods.
const PODS_IN_A_NAMESPACE: usize = 100;
const KINDS: &str = "pods,deployments,statefulsets,daemonsets,replicasets,controllerrevisions,jobs,cronjobs,services,\
    configmaps,events,hpa,stackablescalers,resourcequotas,pvc,pdb,ingresses,nodes,namespaces";
const MAX_RATIO: f64 = 1.5;
/// For ten times the pods.
const MAX_SLOWDOWN: f64 = 20.0;
const RUNS: usize = 3;

fn main() -> ExitCode {
    let most = std::env::var("BENCH_PODS").map_or(10_000, |text| text.parse().unwrap());
    println!(
        "| Pods | `diagnose -A` | `kubectl get -o json` | Ratio | Target | `kubectl get`, as tables |\n|---|---|---|---|---|---|"
    );
    let (mut made, mut rows) = (0, Vec::new());
    for pods in [most / 10, most] {
        fill(made..pods / PODS_IN_A_NAMESPACE);
        made = pods / PODS_IN_A_NAMESPACE;
        let ours = best_time(&binary::path(), "diagnose -A -o json", |printed| {
            let reports: Vec<Value> = serde_json::from_slice(printed).unwrap();
            assert_eq!(
                reports.iter().flat_map(|it| it["findings"].as_array().unwrap()).count(),
                made,
                "one in each namespace"
            );
        });
        let [theirs, tables] = [" -o json", ""].map(|format| {
            best_time("kubectl", &format!("get {KINDS} -A{format}"), |it| {
                assert!(!it.is_empty())
            })
        });
        println!(
            "| {pods} | {ours:.2} s | {theirs:.2} s | {:.2} | {MAX_RATIO} at most | {tables:.2} s |",
            ours / theirs
        );
        rows.push((ours, theirs));
    }
    let [(small, _), (large, theirs)] = rows[..] else {
        unreachable!()
    };
    println!("\nTen times the pods took {:.1} times as long.", large / small);
    ExitCode::from(u8::from(large / theirs > MAX_RATIO || large / small > MAX_SLOWDOWN))
}

fn best_time(program: &str, line: &str, check: impl Fn(&[u8])) -> f64 {
    let times = (0..RUNS).map(|_| {
        let began = Instant::now();
        let output = Command::new(program).args(line.split(' ')).output().unwrap();
        let took = began.elapsed().as_secs_f64();
        check(&output.stdout);
        took
    });
    times.fold(f64::INFINITY, f64::min)
}

/// Kubernetes' own controllers make the ReplicaSets, the pods and the Events. One Service of each namespace is wrong.
fn fill(namespaces: std::ops::Range<usize>) {
    let mut items = Vec::new();
    for namespace in namespaces.clone().map(|number| format!("team-{number}")) {
        items.push(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}));
        for number in 0..10 {
            let name = format!("app-{number}");
            let (metadata, labels) = (json!({"name": name, "namespace": namespace}), json!({"app": name}));
            let container = json!({"name": "main", "image": "localhost/app:1", "ports": [{"name": "http", "containerPort": 8080}],
                "env": [{"name": "UPSTREAM_URL", "value": "http://app-1"}], "readinessProbe": {"tcpSocket": {"port": "http"}}});
            let template = json!({"metadata": {"labels": labels}, "spec": {"nodeName": "breakfix-api-worker", "containers": [container]}});
            items.push(
                json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata,
                "spec": {"replicas": 10, "selector": {"matchLabels": labels}, "template": template}}),
            );
            let port = json!({"port": 80, "targetPort": if number == 0 { "htpp" } else { "http" }});
            items.push(json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"selector": labels, "ports": [port]}}));
        }
    }
    let mut create = Command::new("kubectl")
        .args(["create", "-f", "-"])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    create
        .stdin
        .take()
        .unwrap()
        .write_all(
            json!({"apiVersion": "v1", "kind": "List", "items": items})
                .to_string()
                .as_bytes(),
        )
        .unwrap();
    assert!(create.wait().unwrap().success());
    let deadline = Instant::now() + Duration::from_secs(1800);
    loop {
        let listed = Command::new("kubectl")
            .args(["get", "deployments", "-A", "--no-headers"])
            .output()
            .unwrap();
        if String::from_utf8_lossy(&listed.stdout).matches(" 10/10 ").count() == namespaces.end * 10 {
            return;
        }
        assert!(Instant::now() < deadline, "the pods did not all become Ready");
        std::thread::sleep(Duration::from_secs(5));
    }
}
