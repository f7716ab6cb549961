//! Runs every `sh` block of the docs' walk-throughs, in one shell for each page.

use std::{fs, os::unix::fs::symlink, process::Command};

use crate::support::{clients::in_checkout, *};

/// The pages assume the default cluster, and a namespace that is theirs alone.
const PRELUDE: &str = r#"
breakfix() {
  case $1 in
    up) "$BREAKFIX" "$@" --name "$CLUSTER" ;;
    eval) "$BREAKFIX" "$@" --context "kind-$CLUSTER" ;;
    *) "$BREAKFIX" "$@" ;;
  esac
}
kubectl config view --raw --minify --context "kind-$CLUSTER" >kubeconfig
export KUBECONFIG=$PWD/kubeconfig
exec 2>&1
"#;

fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .collect()
}

/// `words` must be both in the output that the page shows and in the real one.
fn follow(path: &str, words: &[&str]) {
    // Each page runs `up`, and Helm takes one upgrade at a time.
    let _cluster = Cluster::alone();
    let page = fs::read_to_string(in_checkout(path)).unwrap();
    let folder = tempfile::tempdir().unwrap();
    symlink(in_checkout("examples"), folder.path().join("examples")).unwrap();
    let namespace = Namespace(format!("shop-{}", fastrand::u32(..)));
    let commands = blocks(&page, "sh")
        .concat()
        .replace(" shop", &format!(" {}", namespace.0));

    let mut shell = Command::new("bash");
    shell.args(["-euo", "pipefail", "-c", &format!("{PRELUDE}{commands}")]);
    shell
        .current_dir(&folder)
        .env("BREAKFIX", env!("CARGO_BIN_EXE_breakfix"))
        .env("CLUSTER", cluster_name());
    let printed = run(&mut shell, "").ok();
    println!("{printed}");
    let shown = blocks(&page, "text").concat();
    for word in words {
        assert!(printed.contains(word), "the commands did not print {word:?}");
        assert!(shown.contains(word), "{path} does not show {word:?}");
    }
}

#[test]
fn evaluate_an_agent() {
    follow("docs/evaluate/walkthrough.md", &["pass@1: 100% (2/2", "+100 points"]);
}

#[test]
fn run_a_game_day() {
    follow("docs/game-day/walkthrough.md", &["OOMKilled", "Recovered"]);
}

#[test]
fn let_a_policy_repair() {
    follow("docs/repair/walkthrough.md", &["memory-limit", "exit status 1"]);
}
