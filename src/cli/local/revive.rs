//! Brings an existing cluster back into service, and deletes nothing.
//!
//! The cluster is judged from inside its nodes, so that a kubeconfig or a proxy on this machine cannot make it look dead.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::KindCluster;
use crate::cluster;

const CHECK_EVERY: Duration = Duration::from_secs(1);
/// How long a running node may fail to answer before the nodes are restarted.
const AWAIT_ANSWER_SECONDS: u64 = 10;
const AWAIT_START_SECONDS: u64 = 180;

/// The context of an error that is the cluster's own, and that a new cluster would not have.
#[derive(Debug, thiserror::Error)]
#[error("cluster {0} does not work")]
pub struct Broken(pub String);

/// Returns the nodes that it started.
pub async fn run(kind: &KindCluster, nodes: &[String], say: &dyn Fn(&str)) -> Result<Vec<String>> {
    let mut started = start_stopped(kind, nodes, say).await?;
    // After its processes were killed, a node may still be listed as running, or have lost the engine's DNS.
    let answered = cluster::poll(cluster::after(AWAIT_ANSWER_SECONDS), CHECK_EVERY, || {
        check_nodes(kind, nodes)
    })
    .await;
    if let Err(error) = answered {
        if !kind.was_made_by_breakfix().await? {
            return Err(error);
        }
        say(&format!("restarting the nodes, because {error:#}"));
        restart(kind, nodes).await?;
        started = nodes.to_vec();
    }
    let files = kind
        .engine
        .run(["exec", &kind.control_plane(), "ls", "/etc/kubernetes"])
        .await?;
    ensure!(
        files.lines().any(|file| file == "admin.conf"),
        "its creation did not finish"
    );
    if !started.is_empty() {
        say("waiting for the API server");
    }
    let serves = || async {
        check_nodes(kind, nodes).await?;
        check_api_server(kind).await
    };
    cluster::poll(cluster::after(AWAIT_START_SECONDS), CHECK_EVERY, serves).await?;
    Ok(started)
}

async fn start_stopped(kind: &KindCluster, nodes: &[String], say: &dyn Fn(&str)) -> Result<Vec<String>> {
    let mut started = Vec::new();
    for node in nodes {
        let verb = match kind.inspect(node, "{{.State.Status}}").await?.as_str() {
            "running" => continue,
            "paused" => "unpause",
            _ => "start",
        };
        say(&format!("starting node {node}"));
        kind.engine
            .run([verb, node])
            .await
            .with_context(|| format!("starting node {node}"))?;
        started.push(node.clone());
    }
    Ok(started)
}

async fn restart(kind: &KindCluster, nodes: &[String]) -> Result<()> {
    for node in nodes {
        // podman fails to stop a node whose processes are gone, and only then sees that it has stopped.
        let _ = kind.engine.run(["stop", node]).await;
    }
    for node in nodes {
        kind.engine
            .run(["start", node])
            .await
            .with_context(|| format!("starting node {node}"))?;
    }
    Ok(())
}

async fn check_nodes(kind: &KindCluster, nodes: &[String]) -> Result<()> {
    for node in nodes {
        let resolved = kind
            .engine
            .run(["exec", node, "getent", "hosts", &kind.control_plane()])
            .await;
        resolved.with_context(|| format!("node {node} does not find the control plane"))?;
    }
    Ok(())
}

async fn check_api_server(kind: &KindCluster) -> Result<()> {
    let control_plane = kind.control_plane();
    let ask = [
        "kubectl",
        "--kubeconfig=/etc/kubernetes/admin.conf",
        "--request-timeout=10s",
        "get",
        "--raw=/readyz",
    ];
    let answer = kind.engine.run(["exec", &control_plane].into_iter().chain(ask)).await;
    answer.map(drop).context("the API server is not ready")
}
