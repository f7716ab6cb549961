//! The ways in for agents and people, each tried with the client that its users have.

mod dashboard;
mod eval;
mod mcp;
mod openai;
mod openapi;
mod openenv;
mod resends;
mod shell;

use std::{
    env,
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::{Value, json};

use crate::support::*;

/// The same as in `tests/clients/browser.py`.
const MARKUP: &str = "<img id=hostile src=x>";

fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// PATH with the clients first, which are installed if they are missing.
fn path_with_clients() -> String {
    let turn = File::create(concat!(env!("CARGO_TARGET_TMPDIR"), "/clients.lock")).unwrap();
    turn.lock().unwrap();
    let folder = run(&mut Command::new(in_checkout("hack/setup-clients")), "").ok();
    format!("{}:{}", folder.trim(), env::var("PATH").unwrap())
}

/// One of the clients' programs. Screenshots go to `target/tmp/screenshots`.
fn client(program: &str) -> Command {
    let screenshots = concat!(env!("CARGO_TARGET_TMPDIR"), "/screenshots");
    fs::create_dir_all(screenshots).unwrap();
    let mut command = Command::new(program);
    command
        .env("PATH", path_with_clients())
        .env("SCREENSHOTS", screenshots)
        .env("no_proxy", "127.0.0.1");
    command.current_dir(env!("CARGO_TARGET_TMPDIR"));
    command
}

/// Runs a script of `tests/clients`, which asserts as it goes, and gives what it printed.
#[track_caller]
fn script(name: &str, args: &[&str]) -> Value {
    serde_json::from_str(
        &run(
            client("python").arg(in_checkout("tests/clients").join(name)).args(args),
            "",
        )
        .ok(),
    )
    .unwrap()
}

fn url(forward: &PortForward) -> String {
    format!("http://{}", forward.address)
}

/// The result that Kubernetes holds.
fn stored_result(id: &Value) -> Value {
    get(&format!("episode {} -n {SYSTEM_NAMESPACE}", text(id)))["status"]["result"].clone()
}

/// `eval` of `oom-killed`, with JSON output.
fn eval_command(agent: &str, flags: &str) -> Command {
    let mut command = breakfix_command("eval --scenario oom-killed -o json");
    command.args(["--agent", agent]).args(flags.split_whitespace());
    command.env("PATH", path_with_clients()).env("no_proxy", "127.0.0.1");
    command.current_dir(in_checkout(""));
    command
}

fn trajectory(folder: &Path, played: &Value) -> Vec<Value> {
    let lines = fs::read_to_string(folder.join(format!("trajectories/oom-killed.{}.jsonl", played["seed"]))).unwrap();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// One field of each record of a type.
fn column(records: &[Value], kind: &str, field: &str) -> Vec<Value> {
    records
        .iter()
        .filter(|record| record["type"] == kind)
        .map(|record| record[field].clone())
        .collect()
}

/// An enabled namespace with the Deployment `web`, of one replica.
fn live_namespace() -> Namespace {
    let namespace = Namespace::new(true);
    kubectl_with("create", &namespace.workload("web", 1, json!({}))).ok();
    namespace
}
