//! The built-in scenarios that the checkout's changes can affect.

use anyhow::{Context, Result, ensure};
use kube::ResourceExt;
use tokio::process::Command;

use crate::{
    cli::BadInput,
    scenarios::rules::library::{self, affected::is_affected},
};

/// Files that git does not track yet count as changed.
pub async fn since(revision: &str) -> Result<Vec<String>> {
    let edited = git(&[
        "diff",
        "--name-only",
        "--no-renames",
        "-z",
        "--end-of-options",
        revision,
        "--",
    ])
    .await?;
    let new = git(&["ls-files", "--others", "--exclude-standard", "--full-name", "-z", ":/"]).await?;
    let paths = Vec::from_iter(edited.split_terminator('\0').chain(new.split_terminator('\0')));
    let mut all = library::scenarios()?;
    all.retain(|scenario| paths.iter().any(|path| is_affected(scenario, path)));
    Ok(all.iter().map(ResourceExt::name_any).collect())
}

async fn git(arguments: &[&str]) -> Result<String> {
    let ran = Command::new("git")
        .args(arguments)
        .output()
        .await
        .context("running git")?;
    let complaint = String::from_utf8_lossy(&ran.stderr);
    ensure!(
        ran.status.success(),
        BadInput(format!("--changed: {}", complaint.lines().next().unwrap_or_default()))
    );
    Ok(String::from_utf8_lossy(&ran.stdout).into_owned())
}
