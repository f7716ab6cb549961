//! How the time of `health -f` and `diagnose` grows with a namespace. It needs no cluster.
#![cfg(test)]

#[path = "../tests/support/binary.rs"]
mod binary;

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    path::Path,
    process::{Command, ExitCode, Stdio},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use chrono::{SecondsFormat, TimeDelta, Utc};
use serde_json::{Value, json};

const CRASHING_ONE_IN: usize = 100;
const GROWTH: usize = 10;
const MAX_SLOWDOWN: u32 = 20;
const RUNS: usize = 3;

fn main() -> ExitCode {
    let small = std::env::var("BENCH_WORKLOADS").map_or(1000, |text| text.parse().unwrap());
    let (small, large) = (Namespace::new(small), Namespace::new(small * GROWTH));
    println!(
        "| Command | {} workloads | {} workloads | Ratio | Target |\n|---|---|---|---|---|",
        small.size, large.size
    );
    let mut code = ExitCode::SUCCESS;
    for (name, line) in [
        ("health -f", "health -f objects.json"),
        ("diagnose", "diagnose --kubeconfig kubeconfig"),
    ] {
        let base = small
            .best_time(line, Duration::from_secs(600))
            .expect("ten minutes were not enough");
        let (time, ratio) = match large.best_time(line, base * MAX_SLOWDOWN) {
            Some(time) => (
                format!("{:.2} s", time.as_secs_f64()),
                format!("{:.1}", time.div_duration_f64(base)),
            ),
            None => {
                code = ExitCode::FAILURE;
                ("stopped".to_owned(), format!("over {MAX_SLOWDOWN}"))
            }
        };
        println!(
            "| `{name}` | {:.2} s | {time} | {ratio} | {MAX_SLOWDOWN} at most |",
            base.as_secs_f64()
        );
    }
    code
}

/// A folder with the objects as a file, and a kubeconfig for a server that lists them.
struct Namespace {
    size: usize,
    folder: tempfile::TempDir,
}

impl Namespace {
    fn new(size: usize) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let objects: Vec<Value> = (0..size).flat_map(|index| App::new(index).objects()).collect();
        let kubeconfig = json!({"current-context": "bench",
            "clusters": [{"name": "bench", "cluster": {"server": serve(replies(&objects))}}],
            "contexts": [{"name": "bench", "context": {"cluster": "bench", "user": "bench"}}],
            "users": [{"name": "bench", "user": {}}]});
        fs::write(folder.path().join("kubeconfig"), kubeconfig.to_string()).unwrap();
        fs::write(
            folder.path().join("objects.json"),
            json!({"kind": "List", "items": objects}).to_string(),
        )
        .unwrap();
        Self { size, folder }
    }

    /// `None` if every run reached the limit.
    fn best_time(&self, line: &str, limit: Duration) -> Option<Duration> {
        (0..RUNS).filter_map(|_| self.time(line, limit)).min()
    }

    fn time(&self, line: &str, limit: Duration) -> Option<Duration> {
        let [output, errors] = ["output.json", "errors"].map(|name| self.folder.path().join(name));
        let mut command = Command::new(binary::path());
        command
            .args(line.split(' '))
            .args(["-n", "bench", "-o", "json"])
            .current_dir(&self.folder)
            .env_clear();
        command
            .stdin(Stdio::null())
            .stdout(File::create(&output).unwrap())
            .stderr(File::create(&errors).unwrap());
        let began = Instant::now();
        let mut child = command.spawn().unwrap();
        while child.try_wait().unwrap().is_none() && began.elapsed() < limit {
            thread::sleep(Duration::from_millis(1));
        }
        let took = began.elapsed();
        child.kill().unwrap();
        let code = child.wait().unwrap().code();
        if took >= limit {
            return None;
        }
        assert_eq!(code, Some(1), "{line}: {}", fs::read_to_string(errors).unwrap());
        assert_eq!(
            complaints(&output),
            self.size.div_ceil(CRASHING_ONE_IN),
            "{line} must find each crash, and no more"
        );
        Some(took)
    }
}

/// The unhealthy rows of `health`, or the findings of `diagnose`.
fn complaints(output: &Path) -> usize {
    match serde_json::from_slice(&fs::read(output).unwrap()).unwrap() {
        Value::Array(rows) => rows.iter().filter(|row| row["healthy"] == false).count(),
        report => report["findings"].as_array().unwrap().len(),
    }
}

/// A Deployment with its ReplicaSet, its pod, its Service and an Event.
struct App {
    name: String,
    crashes: bool,
}

impl App {
    fn new(index: usize) -> Self {
        Self {
            name: format!("app-{index}"),
            crashes: index.is_multiple_of(CRASHING_ONE_IN),
        }
    }

    fn objects(&self) -> [Value; 5] {
        let name = &self.name;
        let (set, pod) = (format!("{name}-5d"), format!("{name}-5d-a"));
        let (selector, labels) = (json!({"app": name}), json!({"app": name, "pod-template-hash": "5d"}));
        let spec = json!({"containers": [{"name": "main", "image": "localhost/app:1", "ports": [{"containerPort": 8080}],
            "env": [{"name": "UPSTREAM_URL", "value": "http://app-1"}]}]});
        let template = |labels: &Value| {
            json!({"replicas": 1, "selector": {"matchLabels": labels},
                "template": {"metadata": {"labels": labels}, "spec": spec}})
        };
        let mut deployment = object("apps/v1", "Deployment", name, None);
        deployment["spec"] = template(&selector);
        deployment["status"] = self.deployment_status();

        let mut replica_set = object("apps/v1", "ReplicaSet", &set, Some(&deployment));
        replica_set["metadata"]["annotations"] = json!({"deployment.kubernetes.io/revision": "1"});
        replica_set["spec"] = template(&labels);

        let mut event = object("v1", "Event", &pod, None);
        event["involvedObject"] =
            json!({"kind": "Pod", "namespace": "bench", "name": pod, "uid": format!("Pod-{pod}")});
        event["reason"] = json!(if self.crashes { "BackOff" } else { "Started" });
        event["lastTimestamp"] = ago(5);

        let mut pod = object("v1", "Pod", &pod, Some(&replica_set));
        pod["metadata"]["labels"] = labels;
        pod["spec"] = spec;
        pod["spec"]["nodeName"] = json!("node");
        pod["status"] = self.pod_status();

        let mut service = object("v1", "Service", name, None);
        service["spec"] = json!({"selector": selector, "ports": [{"port": 80, "targetPort": 8080}]});
        [deployment, replica_set, pod, service, event]
    }

    fn is_up(&self) -> &str {
        if self.crashes { "False" } else { "True" }
    }

    fn deployment_status(&self) -> Value {
        let up = u8::from(!self.crashes);
        json!({"observedGeneration": 1, "replicas": 1, "updatedReplicas": 1, "readyReplicas": up, "availableReplicas": up,
            "conditions": [{"type": "Available", "status": self.is_up()},
                {"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"}]})
    }

    fn pod_status(&self) -> Value {
        let mut container =
            json!({"name": "main", "ready": !self.crashes, "state": {"running": {"startedAt": ago(3600)}}});
        if self.crashes {
            container["restartCount"] = json!(5);
            container["state"] = json!({"waiting": {"reason": "CrashLoopBackOff"}});
            container["lastState"] = json!({"terminated": {"exitCode": 1, "reason": "Error", "finishedAt": ago(5)}});
        }
        json!({"phase": "Running", "containerStatuses": [container],
            "conditions": [{"type": "Ready", "status": self.is_up(), "lastTransitionTime": ago(3600)}]})
    }
}

fn ago(seconds: i64) -> Value {
    json!((Utc::now() - TimeDelta::seconds(seconds)).to_rfc3339_opts(SecondsFormat::Secs, true))
}

fn object(version: &str, kind: &str, name: &str, owner: Option<&Value>) -> Value {
    let owners = Vec::from_iter(owner.map(|owner| {
        json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner["metadata"]["name"],
            "uid": owner["metadata"]["uid"], "controller": true})
    }));
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": name, "namespace": "bench", "generation": 1,
        "uid": format!("{kind}-{name}"), "creationTimestamp": ago(3600), "ownerReferences": owners}})
}

/// The body for each path. A list comes whole, whatever limit is asked for.
fn replies(objects: &[Value]) -> HashMap<String, String> {
    let list = |items: Vec<&Value>| json!({"metadata": {}, "items": items}).to_string();
    let node = json!({"metadata": {"name": "node"}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    let mut replies = HashMap::from([
        ("/version".to_owned(), json!({"major": "1", "minor": "34"}).to_string()),
        (
            "/api/v1/namespaces/bench".to_owned(),
            json!({"metadata": {"name": "bench"}}).to_string(),
        ),
        ("/api/v1/nodes".to_owned(), list(vec![&node])),
    ]);
    for (group, kinds) in [
        ("api/v1", ["Pod", "Service", "Event"]),
        ("apis/apps/v1", ["Deployment", "ReplicaSet", "StatefulSet"]),
    ] {
        for kind in kinds {
            let items = objects.iter().filter(|object| object["kind"] == kind).collect();
            replies.insert(
                format!("/{group}/namespaces/bench/{}s", kind.to_lowercase()),
                list(items),
            );
        }
    }
    replies
}

/// Gives the server's URL.
fn serve(replies: HashMap<String, String>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let replies = Arc::new(replies);
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let replies = replies.clone();
            thread::spawn(move || answer(&stream, &replies));
        }
    });
    url
}

fn answer(mut stream: &TcpStream, replies: &HashMap<String, String>) -> std::io::Result<()> {
    const NOT_FOUND: &str = r#"{"kind": "Status", "status": "Failure", "reason": "NotFound", "code": 404}"#;
    let lines = BufReader::new(stream).lines().map_while(Result::ok);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let path = head
        .first()
        .and_then(|line| line.split([' ', '?']).nth(1))
        .unwrap_or_default();
    let (status, body) = replies
        .get(path)
        .map_or(("404 Not Found", NOT_FOUND), |body| ("200 OK", body));
    let headers = format!(
        "content-type: application/json\r\ncontent-length: {}\r\nconnection: close",
        body.len()
    );
    stream.write_all(format!("HTTP/1.1 {status}\r\n{headers}\r\n\r\n{body}").as_bytes())
}
