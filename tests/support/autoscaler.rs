//! A `breakfix-autoscaler` of a test's own, on loopback, and grpcurl to call it with.

use std::{
    fs,
    net::TcpListener,
    path::{Path, PathBuf},
    process::{Child, Command},
    sync::LazyLock,
};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

/// The prefix that has grpcurl, sshd and moto.
pub static TOOLS: LazyLock<PathBuf> = LazyLock::new(|| {
    run(&mut Command::new("hack/setup-autoscaler-tools"), "")
        .ok()
        .trim()
        .into()
});
pub const TOKEN: &str = "abcdef.0123456789abcdef";

/// It is killed when it is dropped.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// Gives the public key.
pub fn make_key(path: &Path) -> String {
    run(
        Command::new(TOOLS.join("bin/ssh-keygen"))
            .args(["-q", "-t", "ed25519", "-N", "", "-f"])
            .arg(path),
        "",
    )
    .ok();
    fs::read_to_string(path.with_extension("pub")).unwrap()
}

pub struct Autoscaler {
    pub folder: TempDir,
    /// The name of its one group.
    pub group: String,
    pub config: Value,
    process: Option<Process>,
}

impl Drop for Autoscaler {
    fn drop(&mut self) {
        self.kill();
        kubectl(&format!("delete machinegroup {} --ignore-not-found", self.group));
        if std::thread::panicking() {
            eprintln!("{}", self.log());
        }
    }
}

impl Autoscaler {
    /// Not yet started, and without a group. Its key is `login` in its folder.
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        make_key(&folder.path().join("login"));
        let config = json!({"network": "unix", "listen": folder.path().join("socket"), "maxNode": 9, "maxPods": 17,
            "podPrice": 0.5, "nodeLabels": {"pool": "test"}, "default-machine": "small",
            "machines": {"small": {"vcpus": 2, "memsize": 4096, "price": 2, "diskType": "gp3", "diskSize": 12}},
            "kubeadm": {"address": "127.0.0.1:1", "token": TOKEN, "ca": format!("sha256:{}", "0".repeat(64))},
            "ssh-infos": {"user": "root", "ssh-private-key": folder.path().join("login")}});
        Self {
            folder,
            group: format!("g{}", fastrand::u32(..)),
            config,
            process: None,
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap_or_default()
    }

    pub fn kill(&mut self) {
        self.process = None;
    }

    pub fn start(&mut self) {
        self.kill();
        let starts = self.log().matches("serving").count();
        fs::write(self.path("config"), self.config.to_string()).unwrap();
        let log = fs::File::options()
            .create(true)
            .append(true)
            .open(self.path("log"))
            .unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_breakfix-autoscaler"));
        command
            .args(["--context", &context(), "--config"])
            .arg(self.path("config"))
            .stderr(log);
        self.process = Some(Process(
            command.env("AWS_EC2_METADATA_DISABLED", "true").spawn().unwrap(),
        ));
        eventually(60, || self.log(), |log| log.matches("serving").count() > starts);
    }

    /// `flags` choose the protocol's files and the certificates.
    pub fn call_with(&self, flags: &str, call: &str, request: &Value) -> Ran {
        let scheme = if self.config["network"] == "unix" {
            "unix://"
        } else {
            ""
        };
        let mut command = Command::new(TOOLS.join("bin/grpcurl"));
        command
            .args(flags.split_whitespace())
            .args(["-import-path", "tests/fixtures", "-emit-defaults", "-d", "@"]);
        command.arg(format!("{scheme}{}", text(&self.config["listen"])));
        run(
            command.arg(format!(
                "clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider/{call}"
            )),
            &request.to_string(),
        )
    }

    pub fn call(&self, call: &str, mut request: Value) -> Ran {
        request["id"] = json!(self.group);
        self.call_with("-plaintext -proto autoscaler.proto", call, &request)
    }

    pub fn grow(&self, delta: i32) {
        self.call("NodeGroupIncreaseSize", json!({"delta": delta})).ok();
    }

    pub fn instances(&self) -> Vec<Value> {
        items(&self.call("NodeGroupNodes", json!({})).json()["instances"]).clone()
    }

    /// Returns once the machines are gone.
    pub fn delete_all(&self) {
        let nodes = Vec::from_iter(self.instances().iter().map(|it| json!({"providerID": it["id"]})));
        self.call("NodeGroupDeleteNodes", json!({"nodes": nodes})).ok();
        eventually(180, || self.instances(), Vec::is_empty);
    }

    pub fn records(&self) -> Vec<Value> {
        let status = get(&format!("machinegroup {}", self.group))["status"]["machines"].clone();
        status
            .as_object()
            .into_iter()
            .flatten()
            .map(|(_, record)| record.clone())
            .collect()
    }

    /// Stores so many running machines, as a long run would have. It must not be running.
    pub fn pretend(&self, count: usize) {
        let names = || (1..=count).map(|number| (format!("{}-autoscaled-{number}", self.group), number));
        let wanted = Value::from_iter(names().map(|(name, _)| (name, json!({}))));
        let group = json!({"apiVersion": "breakfix.dev/v1alpha1", "kind": "MachineGroup", "metadata": {"name": self.group},
            "spec": {"machines": wanted, "named": count}});
        let mut created = kubectl_with("create -o json", &group).json();
        let record = |number: usize| json!({"phase": "Running", "instance": format!("host-{number}"), "providerId": format!("aws:///a/i-{number}")});
        created["status"] = json!({"machines": Value::from_iter(names().map(|(name, number)| (name, record(number))))});
        kubectl_with("replace --subresource status", &created).ok();
    }

    /// So many hosts, none of which answers.
    pub fn add_silent_hosts(&mut self, count: usize) {
        let key = fs::read_to_string(self.path("login.pub")).unwrap();
        let host = |number: usize| json!({"address": format!("127.0.{}.{}", number / 200, number % 200 + 1), "port": 1, "host-key": key});
        self.config["hosts"][&self.group] =
            Value::from_iter((1..=count).map(|number| (format!("host-{number}"), host(number))));
    }
}

/// Each of the protocol's calls with a request in both forms, for a group that has pretended three machines or more.
pub fn every_call(group: &str) -> Vec<(&'static str, Value)> {
    let node = json!({"providerID": "aws:///a/i-2", "name": format!("{group}-autoscaled-2")});
    let period = json!({"startTime": {"seconds": 0}, "endTime": {"seconds": 5400},
        "startTimestamp": "1970-01-01T00:00:00Z", "endTimestamp": "1970-01-01T01:30:00Z", "node": node});
    let defaults = json!({"scaleDownUtilizationThreshold": 0.5, "ignoreDaemonSetsUtilization": true,
        "scaleDownUnreadyTime": {"duration": 7_000_000_000_u64}, "scaleDownUnreadyDuration": "7s"});
    vec![
        ("NodeGroups", json!({})),
        ("NodeGroupForNode", json!({"node": node})),
        ("PricingNodePrice", period.clone()),
        ("PricingPodPrice", period),
        ("GPULabel", json!({})),
        ("GetAvailableGPUTypes", json!({})),
        ("Cleanup", json!({})),
        ("Refresh", json!({})),
        ("NodeGroupNodes", json!({"id": group})),
        ("NodeGroupTemplateNodeInfo", json!({"id": group})),
        ("NodeGroupGetOptions", json!({"id": group, "defaults": defaults})),
        ("NodeGroupIncreaseSize", json!({"id": group, "delta": 2})),
        ("NodeGroupDecreaseTargetSize", json!({"id": group, "delta": -2})),
        ("NodeGroupDeleteNodes", json!({"id": group, "nodes": [node]})),
        ("NodeGroupTargetSize", json!({"id": group})),
    ]
}

/// For grpcurl, which then leaves out the fields that this version does not have.
pub fn protocol(version: &str) -> String {
    format!(
        "-plaintext -allow-unknown-fields -import-path {} -proto externalgrpc-{version}.proto",
        reference("autoscaler").display()
    )
}
