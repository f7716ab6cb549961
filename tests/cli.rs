//! The commands that need no cluster, and what the others say without one.
#![cfg(test)]

#[path = "cli/abort.rs"]
mod abort;
#[cfg(unix)]
#[path = "cli/up.rs"]
mod up;

use std::{
    fs,
    io::Write,
    net::TcpListener,
    path::Path,
    process::{Command, Stdio},
};

use serde_json::{Value, json};

/// `kubectl get deployments,statefulsets,pods -o yaml` of a `crash-loop` episode whose api is the broken tier.
const CAPTURE: &str = include_str!("fixtures/crash-loop.yaml");

struct Ran {
    code: i32,
    stdout: String,
    stderr: String,
}

/// On a machine with no tools and no kubeconfig.
fn breakfix(args: &[&str], stdin: &[u8]) -> Ran {
    let home = tempfile::tempdir().unwrap();
    let mut child = Command::new(env!("CARGO_BIN_EXE_breakfix"))
        .args(args)
        .env_clear()
        .envs([("HOME", home.path()), ("PATH", home.path())])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(stdin).unwrap();
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran {
        code: output.status.code().unwrap(),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

fn health(input: &str, more: &[&str]) -> (i32, Vec<Value>) {
    let ran = breakfix(&[&["health", "-f", "-", "-o", "json"], more].concat(), input.as_bytes());
    (
        ran.code,
        serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{}", ran.stderr)),
    )
}

fn captured_items() -> Vec<Value> {
    serde_saphyr::from_str::<Value>(CAPTURE).unwrap()["items"]
        .as_array()
        .unwrap()
        .clone()
}

#[test]
fn health_names_the_broken_workload_and_exits_1() {
    let (code, rows) = health(CAPTURE, &[]);
    let seen: Vec<_> = rows
        .iter()
        .map(|row| json!([row["name"], row["healthy"], row["score"]]))
        .collect();
    assert_eq!(
        json!(seen),
        json!([["api", false, 0.0], ["frontend", true, 1.0], ["store", true, 1.0]])
    );
    assert_eq!(code, 1);
    assert!(rows[0]["reasons"].to_string().contains("is crashing"));
    for field in ["namespace", "state", "errors", "started_at", "version"] {
        assert!(rows[0].get(field).is_some(), "{field}");
    }
}

#[test]
fn health_exits_0_when_only_other_workloads_pods_crash() {
    let mut items = captured_items();
    items.retain(|item| item["metadata"]["name"] != "api");
    assert_eq!(health(&json!({"kind": "List", "items": items}).to_string(), &[]).0, 0);
}

#[test]
fn health_reads_every_form_that_kubectl_writes() {
    let items = captured_items();
    let joined = |write: fn(&Value) -> String, between| items.iter().map(write).collect::<Vec<_>>().join(between);
    for form in [
        json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string(),
        joined(|item| format!("{item:#}"), "\n"),
        joined(|item| serde_saphyr::to_string(item).unwrap(), "---\n"),
        format!("\u{FEFF}# saved on Windows\n---\n{CAPTURE}---\n").replace('\n', "\r\n"),
    ] {
        assert_eq!(health(&form, &[]), health(CAPTURE, &[]));
    }
}

#[test]
fn health_groups_deployments_by_an_identity_label() {
    let mut items = captured_items();
    items
        .iter_mut()
        .for_each(|item| item["metadata"]["labels"]["job"] = "shop".into());
    let (_, rows) = health(
        &json!({"kind": "List", "items": items}).to_string(),
        &["--group-by", "job"],
    );
    assert_eq!(
        (&rows[0]["name"], &rows[0]["state"]),
        (&json!("shop"), &json!("MultipleJobsRunning"))
    );
    assert_eq!(
        rows[0]["errors"],
        json!(["Expected one deployment, instead: api, frontend"])
    );
}

#[test]
fn health_exits_1_for_a_failed_pod_of_no_workload() {
    let pod = "kind: Pod\nmetadata: {name: lone}\nstatus: {phase: Failed, reason: Evicted}";
    let ran = breakfix(&["health", "-f", "-"], pod.as_bytes());
    assert_eq!(ran.code, 1, "{}", ran.stderr);
    assert!(
        ran.stdout.contains("Pod/lone") && ran.stdout.contains("has failed (Evicted)"),
        "{}",
        ran.stdout
    );
}

#[test]
fn health_says_once_for_each_workload_why_its_pods_cannot_be_made() {
    let input = "
kind: Deployment
metadata: {name: web}
status: {conditions: [{type: ReplicaFailure, status: 'True', message: no such account}]}
---
kind: StatefulSet
metadata: {name: db}
---
kind: Event
metadata: {name: db.1}
involvedObject: {kind: StatefulSet, name: db}
reason: FailedCreate
message: no such account";
    let table = breakfix(&["health", "-f", "-"], input.as_bytes()).stdout;
    let mentions: Vec<usize> = table
        .lines()
        .map(|line| line.matches("no such account").count())
        .collect();
    assert_eq!(mentions, [0, 1, 1], "{table}");
}

#[test]
fn health_refuses_bad_input_in_one_line_with_exit_2() {
    for (input, cause) in [
        ("", "no Deployment or StatefulSet"),
        ("kind: Service\nmetadata: {name: a}", "no Deployment or StatefulSet"),
        ("NAME READY\napi 0/2", "not a Kubernetes object"),
        ("a: [1,\nb: 2", "line"),
        (
            "kind: Deployment\nmetadata: {name: a}\nspec: {replicas: two}",
            "spec.replicas",
        ),
        ("kind: Deployment", "metadata.name"),
        ("kind: deployment\nmetadata: {name: a}", "did you mean \"Deployment\""),
        ("kind: Pod\nkind: Pod", "line 2: the key kind is given twice"),
    ] {
        let ran = breakfix(&["health", "-f", "-"], input.as_bytes());
        assert_eq!(
            (ran.code, ran.stderr.lines().count(), &*ran.stdout),
            (2, 1, ""),
            "{input}: {}",
            ran.stderr
        );
        assert!(ran.stderr.contains(cause), "{input}: {}", ran.stderr);
    }
    assert_eq!(breakfix(&["health", "-f", "missing.yaml"], b"").code, 2);
}

#[test]
fn a_missing_tool_or_cluster_gets_one_line_that_says_what_to_do() {
    let folder = tempfile::tempdir().unwrap();
    let kubeconfig = folder.path().join("config");
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let config = json!({"current-context": "other",
        "clusters": [{"name": "c", "cluster": {"server": format!("http://{closed}")}}],
        "contexts": [{"name": "other", "context": {"cluster": "c"}}]});
    fs::write(&kubeconfig, config.to_string()).unwrap();
    let kubeconfig = kubeconfig.to_str().unwrap();
    for (args, words) in [
        (vec!["up"], ["kind is not installed", "doctor --install"]),
        (vec!["down"], ["kind is not installed", "doctor --install"]),
        (vec!["connect"], ["no usable kubeconfig", "breakfix up"]),
        (
            vec!["health", "--kubeconfig", kubeconfig],
            ["cannot reach context other", "breakfix up"],
        ),
        (
            vec!["eval", "--kubeconfig", kubeconfig],
            ["context kind-breakfix", "breakfix up"],
        ),
    ] {
        let ran = breakfix(&args, b"");
        assert_eq!(
            (ran.code, ran.stderr.lines().count()),
            (3, 1),
            "{args:?}: {}",
            ran.stderr
        );
        assert!(
            words.iter().all(|word| ran.stderr.contains(word)),
            "{args:?}: {}",
            ran.stderr
        );
    }
}

#[test]
fn doctor_fails_each_missing_tool() {
    let ran = breakfix(&["doctor", "-o", "json"], b"");
    let findings: Vec<Value> = serde_json::from_str(&ran.stdout).unwrap();
    let failed: Vec<_> = findings
        .iter()
        .filter(|finding| finding["ok"] == false)
        .map(|finding| &finding["check"])
        .collect();
    assert_eq!(ran.code, 1);
    assert_eq!(failed[..4], ["kind", "kubectl", "helm", "engine"]);
}

#[test]
#[cfg(target_os = "linux")]
fn image_packs_this_binary_the_same_way_each_time() {
    let pack = || {
        Command::new(env!("CARGO_BIN_EXE_breakfix"))
            .args(["image", "--tag", "localhost/x:1"])
            .output()
            .unwrap()
            .stdout
    };
    let archive = pack();
    assert!(archive == pack());
    let folder = tempfile::tempdir().unwrap();
    tar::Archive::new(&archive[..]).unpack(&folder).unwrap();
    let read = |path: &Path| fs::read(folder.path().join(path)).unwrap();
    let manifest: Value = serde_json::from_slice(&read("manifest.json".as_ref())).unwrap();
    assert_eq!(manifest[0]["RepoTags"], json!(["localhost/x:1"]));
    tar::Archive::new(&read("layer.tar".as_ref())[..])
        .unpack(&folder)
        .unwrap();
    assert!(read("breakfix".as_ref()) == read(env!("CARGO_BIN_EXE_breakfix").as_ref()));
}

#[test]
fn a_stale_generated_file_fails_the_check() {
    let folder = tempfile::tempdir().unwrap();
    for inner in ["crds", "docs", "charts/breakfix/templates"] {
        fs::create_dir_all(folder.path().join(inner)).unwrap();
    }
    let root = folder.path().to_str().unwrap();
    assert_eq!(
        (
            breakfix(&["generate", root], b"").code,
            breakfix(&["generate", root, "--check"], b"").code
        ),
        (0, 0)
    );
    fs::write(folder.path().join("crds/faults.yaml"), "").unwrap();
    assert_eq!(breakfix(&["generate", root, "--check"], b"").code, 1);
}

#[test]
fn render_lower_cases_derived_names_and_reads_files_as_people_save_them() {
    let render = |input: &str| {
        breakfix(
            &["render", "-f", "-", "--app", "Shop", "--env", "QA", "-o", "json"],
            input.as_bytes(),
        )
    };
    let clean = render("image: nginx\nmainContainer:\n  env: {A: {value: '1'}, B: {value: '1'}}\n").stdout;
    let workload = &serde_json::from_str::<Value>(&clean).unwrap()["items"][1]["metadata"];
    assert_eq!(*workload, json!({"name": "shop-qa", "namespace": "sampleappns-qa"}));
    for saved in [
        "\u{FEFF}---\r\n# note\r\n---\r\nimage: nginx\r\nmainContainer:\r\n  env: {A: &one {value: 1}, B: *one}\r\n---\r\n",
        r#"{"image": "nginx", "mainContainer": {"env": {"A": {"value": 1}, "B": {"value": "1"}}}}"#,
    ] {
        assert_eq!(render(saved).stdout, clean);
    }
    for (input, cause) in [
        ("", "holds no Server"),
        ("name: a", "image"),
        (&"#".repeat((4 << 20) + 1), "larger than 4 MiB"),
    ] {
        let ran = render(input);
        assert!(ran.code == 2 && ran.stderr.contains(cause), "{}", ran.stderr);
    }
}

/// As the first `eval -o json` printed it, with a seed for each outcome.
fn summary(agent: &str, outcomes: &[&str]) -> Value {
    let episode = |(seed, outcome)| {
        json!({"scenario": "oom-killed", "seed": seed, "id": null, "outcome": outcome, "score": 0.5, "steps": 1,
            "time_to_repair": null, "checks": [], "reason": "", "total_reward": 0.0, "reset_seconds": null})
    };
    json!({"agent": agent, "episodes": outcomes.iter().enumerate().map(episode).collect::<Vec<Value>>()})
}

#[test]
fn report_compares_runs_on_the_seeds_that_both_graded() {
    let folder = tempfile::tempdir().unwrap();
    let (first, page) = (folder.path().to_str().unwrap(), folder.path().join("page.html"));
    let baseline = summary("idle", &["unresolved", "resolved", "harness_error", "unresolved"]);
    fs::write(folder.path().join("summary.json"), baseline.to_string()).unwrap();
    let better = summary("exec:<b>", &["resolved", "resolved", "resolved"]);
    let as_yaml = format!("\u{FEFF}{}", serde_saphyr::to_string(&better).unwrap()).replace('\n', "\r\n");
    for saved in [better.to_string(), as_yaml] {
        let ran = breakfix(
            &["report", first, "-", "-o", "json", "--html", page.to_str().unwrap()],
            saved.as_bytes(),
        );
        let compared: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{}", ran.stderr));
        let [old, new] = [0, 1].map(|index| &compared["runs"][index]);
        assert_eq!(
            json!([compared["shared"], old["pass_rate"], new["pass_rate"], old["left_out"]]),
            json!([2, 0.5, 1.0, 2])
        );
        let duel = ["wins", "losses", "scenarios_won", "p_value"].map(|field| &new["against_first"][field]);
        assert_eq!(
            json!([duel, new["against_first"]["difference"]["mean"]]),
            json!([[1, 0, 1, 1.0], 0.5])
        );
    }
    assert!(fs::read_to_string(page).unwrap().contains("exec:&#60;b&#62;"));

    let mut twice = better.clone();
    twice["episodes"][1]["seed"] = 0.into();
    for (input, cause) in [
        (summary("idle", &["harness_error"]), "share no graded episode"),
        (summary("idle", &["passed"]), "episodes[0]"),
        (twice, "oom-killed with seed 0 is there twice"),
        (json!({"version": 2}), "this breakfix reads 1"),
        (json!({"agent": "idle"}), "episodes: this field is required"),
    ] {
        let ran = breakfix(&["report", first, "-"], input.to_string().as_bytes());
        assert!(ran.code == 2 && ran.stderr.contains(cause), "{cause}: {}", ran.stderr);
    }
}

#[test]
fn eval_refuses_bad_flags_before_it_looks_for_a_cluster() {
    for (line, cause) in [
        ("--agent rule", "did you mean \"rules\""),
        ("--agent exec:", "give the command"),
        ("--agent openai:m --base-url localhost:1", "http or https"),
        ("--timeout 0", "more than 0"),
        ("--timeout soon", "not a duration"),
        ("--repeat 0", "--repeat"),
        ("--parallel 0", "--parallel"),
        ("--seed 9223372036854775807 --repeat 2", "too large"),
        ("--out Cargo.toml", "--out Cargo.toml: making the folder"),
        ("--server https://127.0.0.1:1 --server-cert -", "give a regular file"),
        (
            "--server https://127.0.0.1:1 --token-file /dev/stdin",
            "give a regular file",
        ),
        (
            "--server https://127.0.0.1:1 --server-cert Cargo.toml",
            "Cargo.toml: it holds no certificate",
        ),
        (
            "--server https://127.0.0.1:1 --server-ca Cargo.toml",
            "Cargo.toml: it holds no certificate",
        ),
        (
            "--server http://127.0.0.1:1 --server-cert Cargo.toml",
            "need an https URL",
        ),
    ] {
        let ran = breakfix(&format!("eval {line}").split(' ').collect::<Vec<&str>>(), b"");
        assert!(ran.code == 2 && ran.stderr.contains(cause), "{line}: {}", ran.stderr);
    }
}
