//! The real clients of `hack/setup-clients`, and the scripts of `tests/clients`.

use std::{
    env,
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::Value;

use crate::support::*;

pub fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Runs a script that installs programs if they are missing, and gives their folder.
pub fn set_up(script: &str) -> String {
    let turn = File::create(concat!(env!("CARGO_TARGET_TMPDIR"), "/clients.lock")).unwrap();
    turn.lock().unwrap();
    run(&mut Command::new(in_checkout(script)), "").ok().trim().to_owned()
}

/// PATH with the clients first.
pub fn path_with_clients() -> String {
    format!("{}:{}", set_up("hack/setup-clients"), env::var("PATH").unwrap())
}

/// One of the clients' programs. Screenshots go to `target/tmp/screenshots`.
pub fn client(program: &str) -> Command {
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
pub fn script(name: &str, args: &[&str]) -> Value {
    serde_json::from_str(
        &run(
            client("python").arg(in_checkout("tests/clients").join(name)).args(args),
            "",
        )
        .ok(),
    )
    .unwrap()
}

pub fn url(forward: &PortForward) -> String {
    format!("http://{}", forward.address)
}

/// The result that Kubernetes holds.
pub fn stored_result(id: &Value) -> Value {
    get(&format!("episode {} -n {SYSTEM_NAMESPACE}", text(id)))["status"]["result"].clone()
}
