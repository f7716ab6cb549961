//! Joins a machine to the cluster, and takes it out again.

mod plan;

use std::path::Path;

use anyhow::{Context, Result, ensure};

use self::plan::{File, Joiner};
use super::{
    config::Config,
    rules::{self, Order, Role},
    ssh::Session,
};
use crate::node_pools::machine_group::{Failure, FailureCode};

const SCRIPT: &str = include_str!("node.sh");
/// The script's exit code for a machine that is somebody else's node.
const TAKEN: u32 = 70;

/// Runs one of the script's steps. Two never run at once, as they could after a lost connection.
async fn step(session: &Session, arguments: &[&str], input: &[u8]) -> Result<super::ssh::Output> {
    session
        .run(
            &[
                &["flock", "/run/breakfix-node.lock", "sh", "-c", SCRIPT, "node.sh"],
                arguments,
            ]
            .concat(),
            input,
        )
        .await
}

pub async fn join(config: &Config, session: &Session, order: &Order, provider_id: &str) -> Result<()> {
    let run = async |arguments: &[&str], input: &[u8]| {
        let output = step(session, arguments, input).await?;
        let words = plan::without_secrets(config, &output.text);
        let message = format!(
            "{}: {}",
            arguments[0],
            &words[words.ceil_char_boundary(words.len().saturating_sub(350))..]
        );
        match output.code {
            0 => Ok(output.text),
            TAKEN => Err(rules::refused(message).into()),
            _ => Err(anyhow::Error::from(Failure {
                code: FailureCode::NeverJoined,
                message,
            })),
        }
    };
    let tool = if config.use_k3s { "k3s" } else { "kubeadm" };
    let state = run(&["claim", tool, provider_id], &[]).await?;
    if state.ends_with("joined") {
        return Ok(());
    }
    let joiner = Joiner {
        config,
        order,
        provider_id,
    };
    let mut files = if config.use_k3s {
        joiner.k3s_files()
    } else {
        joiner.kubeadm_files(state.lines().last().unwrap_or_default())
    };
    if order.role == Role::ControlPlane {
        files.extend(certificates(config).map_err(|error| rules::refused(format!("{error:#}")))?);
    }
    for File { path, content } in &files {
        run(&["write", path], content).await?;
    }
    let arguments = joiner.arguments();
    run(&Vec::from_iter(arguments.iter().map(String::as_str)), &[])
        .await
        .map(drop)
}

/// Leaves alone a machine that this provider id did not claim.
pub async fn leave(config: &Config, session: &Session, provider_id: &str) -> Result<()> {
    let output = step(
        session,
        &["leave", if config.use_k3s { "k3s" } else { "kubeadm" }, provider_id],
        &[],
    )
    .await?;
    ensure!(
        output.code == 0,
        "leaving the cluster: {}",
        plan::without_secrets(config, &output.text)
    );
    Ok(())
}

/// What every control-plane node must share.
fn certificates(config: &Config) -> Result<Vec<File>> {
    let copy = |from: &str, to: &str, name: &str| {
        let source = Path::new(from).join(name);
        let content = std::fs::read(&source).with_context(|| format!("reading {}", source.display()))?;
        anyhow::Ok(File {
            path: format!("{}/{name}", to.trim_end_matches('/')),
            content,
        })
    };
    let (from, to) = (&config.kubernetes_pki_srcdir, &config.kubernetes_pki_dstdir);
    let mut files: Vec<File> = plan::shared_certificates(config)
        .iter()
        .map(|name| copy(from, to, name))
        .collect::<Result<_>>()?;
    if config.use_external_etcd {
        let (from, to) = (&config.src_etcd_ssl_dir, &config.dst_etcd_ssl_dir);
        for entry in std::fs::read_dir(from).with_context(|| format!("reading {from}"))? {
            let entry = entry?;
            // A mounted Secret has folders of its own beside its files.
            if entry.path().is_file() {
                files.push(copy(from, to, &entry.file_name().to_string_lossy())?);
            }
        }
    }
    Ok(files)
}
