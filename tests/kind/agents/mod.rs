//! The ways in for agents and people, each tried with the client that its users have.

mod dashboard;
mod eval;
mod mcp;
mod openai;
mod openapi;
mod openenv;
mod python;
mod shell;

use std::{fs, path::Path, process::Command};

use serde_json::{Value, json};

use crate::support::{clients::*, *};

/// The same as in `tests/clients/browser.py`.
const MARKUP: &str = "<img id=hostile src=x>";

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

fn token_of(account: &str) -> String {
    kubectl(&format!("create token {account} -n {SYSTEM_NAMESPACE}"))
        .ok()
        .trim()
        .to_owned()
}
