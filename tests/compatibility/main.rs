//! What the last release showed still works, and what it stored still fits. No cluster is needed.
//!
//! The round trips through today's types are in `src/testing/released.rs`, and a real upgrade is in `tests/upgrade.rs`.
#![cfg(test)]

mod api;
mod chart;
mod commands;
mod resources;
mod schema;

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::Value;

/// The deliberate breaks: a difference as its test prints it, and words from its upgrade step in CHANGELOG.md.
const EXCEPTIONS: &[(&str, &str)] = &[
    (
        "api: GET /v1/overview 200.episodes[].scenario can now be missing",
        HIDDEN_SCENARIO,
    ),
    (
        "api: GET /v1/overview 200.episodes[].scenario can now be null",
        HIDDEN_SCENARIO,
    ),
    (
        "api: GET /v1/overview 200.episodes[].seed can now be missing",
        HIDDEN_SCENARIO,
    ),
    (
        "api: GET /v1/overview 200.episodes[].seed can now be null",
        HIDDEN_SCENARIO,
    ),
    ("commands: breakfix serve no longer has --tls-listen VALUE", ONE_PORT),
    (
        "commands: breakfix serve no longer has --tls-listen with the default 0.0.0.0:8444",
        ONE_PORT,
    ),
];
const HIDDEN_SCENARIO: &str = "its scenario and seed in `/v1/overview`";
const ONE_PORT: &str = "Run `serve --tls-listen` without the chart";

fn today(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(name)
}

fn released(name: &str) -> PathBuf {
    today("tests/fixtures/released/0.1.0").join(name)
}

fn text(path: &Path) -> String {
    fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// JSON or YAML.
fn document(path: &Path) -> Value {
    let text = text(path);
    serde_json::from_str(&text).unwrap_or_else(|_| serde_saphyr::from_str(&text).unwrap())
}

fn entries(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The standard output of a command that succeeds.
#[track_caller]
fn breakfix(args: &[&str]) -> String {
    let output = Command::new(env!("CARGO_BIN_EXE_breakfix"))
        .args(args)
        .env_clear()
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{args:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

/// A folder with the files that `make generate` would write, since the committed ones may be behind the types.
fn generated() -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    for folder in ["docs", "crds", "charts/breakfix/templates"] {
        fs::create_dir_all(root.path().join(folder)).unwrap();
    }
    breakfix(&["generate", root.path().to_str().unwrap()]);
    root
}

/// `tests/api/released_rules.rs` puts the rules of these kinds to an API server.
fn is_a_rule_that_is_evaluated(difference: &str) -> bool {
    let places = ["Fault", "NodePool", "POST /v1/namespaces/{ns}/faults request"];
    difference.contains(" has the rule ") && places.iter().any(|place| difference.starts_with(place))
}

/// Fails on a difference that is no exception, and on an exception of this `area` that is no longer needed.
#[track_caller]
fn assert_only_exceptions(area: &str, differences: Vec<String>) {
    let area = format!("{area}: ");
    let found: BTreeSet<String> = differences
        .iter()
        .filter(|difference| !is_a_rule_that_is_evaluated(difference))
        .map(|difference| format!("{area}{difference}"))
        .collect();
    let listed = EXCEPTIONS.iter().map(|(difference, _)| (*difference).to_owned());
    let listed: BTreeSet<String> = listed.filter(|difference| difference.starts_with(&area)).collect();
    let (broken, needless) = (&found - &listed, &listed - &found);
    assert!(broken.is_empty(), "these break what the release showed: {broken:#?}");
    assert!(needless.is_empty(), "these exceptions are not needed: {needless:#?}");
    for (difference, step) in EXCEPTIONS {
        let changelog = Vec::from_iter(text(&today("CHANGELOG.md")).split_whitespace()).join(" ");
        assert!(
            !step.is_empty() && changelog.contains(step),
            "CHANGELOG.md has no step {step:?} for {difference}"
        );
    }
}
