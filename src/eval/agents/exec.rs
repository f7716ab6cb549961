//! The `exec:` agent: any program of the user's, with the episode in its environment.

use std::{env, net::Ipv4Addr, path::Path, sync::Arc};

use anyhow::{Context, Result};
use tokio::{net::TcpListener, process::Command};

use super::program;
use crate::eval::{cluster_client::ClusterClient, handle::EpisodeHandle};

pub async fn play(
    command: &str,
    cluster_client: &ClusterClient,
    handle: &Arc<EpisodeHandle>,
    tools: Option<&Path>,
) -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
        .await
        .context("opening a port for the agent")?;
    // Readable by its owner alone, and deleted with the episode.
    let kubeconfig = tempfile::NamedTempFile::new().context("making the agent's kubeconfig")?;
    let contents = cluster_client.address.put_into(handle.get("/kubeconfig").await?);
    std::fs::write(&kubeconfig, contents.to_string()).context("writing the agent's kubeconfig")?;
    let path = env::var_os("PATH").unwrap_or_default();

    let mut shell = Command::new("sh");
    shell
        .args(["-c", command])
        .envs(program::variables(format!("http://{}", listener.local_addr()?), handle))
        .env("KUBECONFIG", kubeconfig.path())
        .env(
            "PATH",
            env::join_paths(env::split_paths(&path).chain(tools.map(Path::to_owned)))?,
        );
    tokio::select! {
        served = program::proxy(cluster_client, handle).serve(listener) => served,
        exited = program::run(shell, handle) => exited,
    }
}
