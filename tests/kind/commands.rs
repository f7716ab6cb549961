//! The commands that need a kind cluster.

use std::process::Command;

use serde_json::json;

use crate::support::*;

#[test]
fn health_judges_a_live_namespace_as_it_judges_kubectls_output() {
    let cluster = Cluster::shared();
    let episode = cluster.reset(json!({"scenario": "crash-loop"}));
    let verdicts = |ran: Ran| {
        assert_eq!(ran.code, 1, "{}", ran.stderr);
        json!(
            items(&ran.json())
                .iter()
                .map(|row| [&row["name"], &row["namespace"], &row["healthy"]])
                .collect::<Vec<_>>()
        )
    };
    let expected =
        json!(["api", "frontend", "store"].map(|name| json!([name, episode.namespace, name != episode.broken()])));
    assert_eq!(
        verdicts(breakfix(&format!("health -n {} -o json", episode.namespace))),
        expected
    );
    let listed = kubectl(&format!("get all -n {} -o yaml", episode.namespace)).ok();
    assert_eq!(
        verdicts(run(&mut breakfix_command("health -f - -o json"), &listed)),
        expected
    );
    assert!(breakfix("health -n kube-system").ok().contains("coredns"));
    assert_eq!(breakfix("health -n no-such-namespace").code, 2);
}

#[test]
fn up_changes_nothing_twice_and_reloads_a_changed_binary_from_anywhere() {
    let _cluster = Cluster::alone();
    let folder = tempfile::tempdir().unwrap();
    let installed = folder.path().join("breakfix");
    let up = || {
        run(
            Command::new(&installed)
                .args(["up", "--name", &cluster_name()])
                .current_dir(&folder),
            "",
        )
        .ok();
        let server = staying_pod(&get(&format!(
            "pods -n {SYSTEM_NAMESPACE} -l app.kubernetes.io/component=server"
        )));
        (
            server["metadata"]["uid"].clone(),
            server["spec"]["containers"][0]["image"].clone(),
        )
    };
    // Written by another process: a file that this one held open for writing could not be run while it forks.
    let install = |trailer: &str| {
        let mut copy = Command::new("sh");
        run(
            copy.args([
                "-c",
                r#"cat "$0" - >"$1" && chmod +x "$1""#,
                env!("CARGO_BIN_EXE_breakfix"),
            ])
            .arg(&installed),
            trailer,
        )
        .ok();
    };
    install("");
    let first = up();
    assert_eq!(up(), first);
    install("changed");
    let changed = up();
    assert!(changed.0 != first.0 && changed.1 != first.1, "{changed:?}");
    PortForward::connect("").call("GET", "/readyz", None, "").ok();
}

#[test]
fn up_lets_a_service_with_no_endpoints_refuse_every_request() {
    let _cluster = Cluster::shared();
    for node in ["control-plane", "worker", "worker2"].map(|role| format!("{}-{role}", cluster_name())) {
        assert_eq!(
            on_node(&node, "cat /proc/sys/net/ipv4/icmp_ratemask").ok().trim(),
            "0",
            "{node}"
        );
    }
}

#[test]
fn up_gives_the_control_plane_more_cpu_than_a_worker() {
    let _cluster = Cluster::shared();
    let weight = |role: &str| -> u32 {
        // A node has the file of one cgroup version, and `cat` fails on the other.
        let files = "/sys/fs/cgroup/cpu.weight /sys/fs/cgroup/cpu/cpu.shares";
        let read = on_node(&format!("{}-{role}", cluster_name()), &format!("cat {files}"));
        read.stdout.trim().parse().unwrap()
    };
    assert!(weight("control-plane") > weight("worker"));
}
