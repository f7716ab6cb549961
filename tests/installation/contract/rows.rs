//! Each kind of fault, with a measurement of its harm that asks nothing of breakfix.

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::{shop::*, support::*};

pub struct Row {
    pub kind: &'static str,
    /// The rest of the spec. Each row has a Deployment and a Service that are named after its kind.
    pub spec: Value,
    /// Asked of the row's own app and of a bystander.
    pub is_harmed: fn(&Shop, &str) -> bool,
}

impl Row {
    /// A changed object waits for the server to return.
    pub fn outlasts_the_server(&self) -> bool {
        ["patch", "bad-image", "bad-command", "memory-limit"].contains(&self.kind)
    }

    pub fn is_on_a_node(&self) -> bool {
        self.spec["target"]["kind"] == "Node"
    }
}

pub fn node(suffix: &str) -> String {
    format!("{}-{suffix}", cluster_name())
}

#[expect(clippy::too_many_lines, reason = "a table")]
pub fn all() -> Vec<Row> {
    let row = |kind, mut spec: Value, is_harmed| {
        spec.as_object_mut()
            .unwrap()
            .entry("target")
            .or_insert(deployment(kind));
        Row { kind, spec, is_harmed }
    };
    let service = |name| json!({"kind": "Service", "name": name});
    let worker = json!({"target": {"kind": "Node", "name": node("worker")}});
    vec![
        row(
            "patch",
            json!({"target": service("patch"), "patch": {"spec": {"selector": {"app": "none"}}}}),
            is_down as fn(&Shop, &str) -> bool,
        ),
        row("bad-image", json!({}), is_down),
        row("bad-command", json!({}), is_down),
        row("memory-limit", json!({"memory": "1Mi"}), is_down),
        row(
            "overload",
            json!({"target": service("overload"), "load": {"path": "/limited", "requestsPerSecond": 20}}),
            |shop, app| curl(shop, app, "/limited", "").status != 200,
        ),
        row("oom-kill", json!({}), is_young),
        row("crash-loop", json!({}), is_young),
        row("pod-kill", json!({"interval": "6s"}), is_young),
        row("cpu-stress", json!({}), |shop, app| {
            let throttled = "cat /sys/fs/cgroup/{,cpu/}cpu.stat 2>&- | sed -n 's/nr_throttled //p'";
            number(
                shop,
                app,
                &format!("a=$({throttled}); sleep 1; echo $(( $({throttled}) - a ))"),
            ) > 3.0
        }),
        row(
            "memory-stress",
            json!({"memoryStress": {"percent": 60}}),
            |shop, app| {
                number(
                    shop,
                    app,
                    "cat /sys/fs/cgroup/{,memory/}memory.stat 2>&- | sed -n 's/^shmem //p'",
                ) > 70e6
            },
        ),
        row("freeze", json!({}), |shop, app| {
            let reply = curl(shop, app, "/", "");
            reply.status == 0 && reply.connected
        }),
        row("partition", json!({"peer": deployment("client")}), |shop, app| {
            !curl(shop, app, "/", "").connected
        }),
        row("latency", json!({"latency": {"delay": "500ms"}}), |shop, app| {
            let reply = curl(shop, app, "/", "");
            reply.status == 200 && reply.seconds >= 1.0
        }),
        row(
            "packet-loss",
            json!({"loss": {"percent": 50}, "peer": deployment("client")}),
            |shop, app| {
                let requests = format!(
                    "curl -sZ -m 0.9 --parallel-immediate http://{}:8080/[1-20] | wc -c",
                    shop.address(app)
                );
                number(shop, "client", &requests) < 30.0
            },
        ),
        row(
            "bandwidth",
            json!({"bandwidth": {"rate": "100k"}, "ports": [8080]}),
            |shop, app| {
                let reply = curl(shop, app, "/bash", "-r 0-150000");
                reply.status == 206 && reply.seconds > 1.3
            },
        ),
        row(
            "dns",
            json!({"dns": {"names": ["client"], "answer": "nxdomain"}}),
            |shop, app| shop.sh(app, "getent hosts bystander >&- && getent hosts client").code == 2,
        ),
        row(
            "http",
            json!({"http": {"port": 8080, "path": "/api", "status": 503}}),
            |shop, app| {
                [
                    curl(shop, app, "/api/orders", "").status,
                    curl(shop, app, "/", "").status,
                ] == [503, 200]
            },
        ),
        row(
            "disk-fill",
            json!({"disk": {"path": "/memory", "percent": 100}}),
            |shop, app| {
                shop.sh(app, "echo a > /memory/a; rm /memory/a")
                    .stderr
                    .contains("No space left")
            },
        ),
        row(
            "slow-disk",
            json!({"disk": {"path": "/disk", "iops": 5}}),
            |shop, app| {
                shop.sh(app, "timeout 2 dd if=/dev/zero of=/disk/a bs=4k count=30 oflag=direct")
                    .code
                    == 124
            },
        ),
        row("node-not-ready", worker.clone(), |shop, app| {
            find(&node_of(shop, app)["status"]["conditions"], "type", "Ready")["status"] != "True"
        }),
        row("node-drain", worker, |shop, app| {
            let is_evicted = shop.pods(app).iter().all(|pod| pod["spec"]["nodeName"].is_null());
            node_of(shop, app)["spec"]["unschedulable"] == true || is_evicted
        }),
    ]
}

fn node_of(shop: &Shop, app: &str) -> Value {
    let pod = &shop.get(&format!("deployments/{app}"))["spec"]["template"]["spec"];
    shop.get(&format!(
        "/api/v1/nodes/{}",
        text(&pod["nodeSelector"]["kubernetes.io/hostname"])
    ))
}

fn is_down(shop: &Shop, app: &str) -> bool {
    shop.ask(app, "").status != 200
}

/// No container of it has run for long.
fn is_young(shop: &Shop, app: &str) -> bool {
    let started = |pod: &Value| {
        container(pod)["state"]["running"]["startedAt"]
            .as_str()?
            .parse::<Timestamp>()
            .ok()
    };
    shop.pods(app)
        .iter()
        .filter_map(started)
        .all(|at| Timestamp::now().duration_since(at).as_secs() < 10)
}

fn number(shop: &Shop, app: &str, script: &str) -> f64 {
    shop.sh(app, script).stdout.trim().parse().unwrap_or(f64::NAN)
}

struct Fetched {
    status: u16,
    connected: bool,
    seconds: f64,
}

fn curl(shop: &Shop, app: &str, path: &str, flags: &str) -> Fetched {
    let format = "%{http_code} %{time_connect} %{time_total}";
    let line = format!(
        "curl -s -m 3 -o /dev/null -w '{format}' {flags} http://{}:8080{path}",
        shop.address(app)
    );
    let printed = shop.sh("client", &line).stdout;
    let numbers = Vec::from_iter(printed.split(' ').map(|word| word.parse::<f64>().unwrap()));
    Fetched {
        status: numbers[0] as u16,
        connected: numbers[1] > 0.0,
        seconds: numbers[2],
    }
}
