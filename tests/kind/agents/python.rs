//! The Python package, by its own tests in `clients/python/tests/on_kind`.

use super::*;

fn pytest(chosen: &str) {
    let _cluster = Cluster::shared();
    let mut command = Command::new(Path::new(&set_up("hack/setup-python-package")).join("pytest"));
    command
        .arg(in_checkout("clients/python/tests/on_kind"))
        .args(["-k", chosen]);
    command
        .env("BREAKFIX_CONTEXT", context())
        .env("BREAKFIX_BINARY", env!("CARGO_BIN_EXE_breakfix"))
        .env("no_proxy", "127.0.0.1");
    let ran = run(&mut command, "");
    assert_eq!(ran.code, 0, "{}{}", ran.stdout, ran.stderr);
}

#[test]
fn the_readme_plays_an_episode_from_the_wheel() {
    pytest("wheel");
}

#[test]
fn the_clients_play_episodes() {
    pytest("test_episodes and not wheel");
}

#[test]
fn inspect_and_verifiers_get_the_grade() {
    pytest("test_frameworks");
}
