//! The commands that need a cluster.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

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
fn eval_refuses_an_unknown_scenario() {
    let _cluster = Cluster::shared();
    let ran = breakfix("eval --scenario oom");
    assert_eq!(ran.code, 2);
    ran.fails_with("no scenario \"oom\"; there are: blocked-drain, ");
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
fn the_api_server_accepts_what_render_prints() {
    assert_rendered_objects_are_accepted(vec![Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/server.yaml")]);
}

#[test]
#[ignore = "needs konfig's test cases"]
fn the_api_server_accepts_what_render_prints_for_konfigs_cases() {
    let cases = std::fs::read_dir(reference("server")).unwrap();
    assert_rendered_objects_are_accepted(cases.map(|case| case.unwrap().path().join("server.yaml")).collect());
}

fn assert_rendered_objects_are_accepted(files: Vec<PathBuf>) {
    assert!(!files.is_empty());
    let (_cluster, namespace) = (Cluster::shared(), Namespace::new(false));
    for file in files {
        let ran = run(breakfix_command("render -f").arg(&file), "");
        if ran.code == 2
            && ["edge-inverted", "server-app-secret"]
                .iter()
                .any(|defect| file.parent().unwrap().ends_with(defect))
        {
            continue;
        }
        // A dry run makes no namespace, so the objects are tried in one that exists.
        let moved = ["sampleappns-prod", "shop"].iter().fold(ran.stdout, |yaml, name| {
            yaml.replace(&format!("namespace: {name}"), &format!("namespace: {}", namespace.0))
        });
        let tried = run(
            Command::new("kubectl").args(["--context", &context(), "create", "--dry-run=server", "-f", "-"]),
            &moved,
        );
        assert_eq!(
            (ran.code, tried.code == 0),
            (0, !ran.stderr.contains("warning")),
            "{file:?}: {}{}",
            ran.stderr,
            tried.stderr
        );
    }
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
