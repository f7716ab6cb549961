//! The `exec:` agent: any program, with the episode in its environment.

use std::{env, net::Ipv4Addr, path::Path, process::Stdio, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader},
    net::TcpListener,
    process::{Child, Command},
};

use super::AgentError;
use crate::{
    client::proxy::Proxy,
    eval::{cluster_client::ClusterClient, handle::EpisodeHandle},
    util::input,
};

const LINE_BYTES: u64 = 16 * 1024;
/// For the last lines, should a process that left the group still hold the pipes.
const DRAIN_LIMIT: Duration = Duration::from_secs(1);

/// Kills the program and all that it started, however its episode ends.
struct Group(Option<u32>);

impl Drop for Group {
    fn drop(&mut self) {
        #[cfg(unix)]
        if let Some(leader) = self.0.and_then(|id| rustix::process::Pid::from_raw(id as i32)) {
            // It fails when none of the group is left.
            let _ = rustix::process::kill_process_group(leader, rustix::process::Signal::KILL);
        }
    }
}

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
        .env("BREAKFIX_URL", format!("http://{}", listener.local_addr()?))
        .env("BREAKFIX_EPISODE", &handle.started.id)
        .env("BREAKFIX_TOKEN", &handle.started.token)
        .env("BREAKFIX_OBJECTIVE", &handle.started.observation.objective)
        .env("KUBECONFIG", kubeconfig.path())
        .env(
            "PATH",
            env::join_paths(env::split_paths(&path).chain(tools.map(Path::to_owned)))?,
        )
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true);
    #[cfg(unix)]
    shell.process_group(0);
    let child = shell.spawn().context("starting sh")?;

    let watched = handle.clone();
    let on_step = move |request: &[u8], reply: &[u8]| {
        if let Ok(stepped) = serde_json::from_slice(reply) {
            let request: Value = serde_json::from_slice(request).unwrap_or_default();
            watched.record_step(request["action"].clone(), &stepped);
        }
    };
    let (tunnel, address) = (cluster_client.tunnel.clone(), cluster_client.address.clone());
    let proxy = Proxy {
        tunnel,
        address,
        lender: None,
        on_step: Some(Box::new(on_step)),
    };
    tokio::select! {
        served = proxy.serve(listener) => served,
        exited = supervise(child, handle) => exited,
    }
}

async fn supervise(mut child: Child, handle: &EpisodeHandle) -> Result<()> {
    let group = Group(child.id());
    let (stdout, stderr) = child
        .stdout
        .take()
        .zip(child.stderr.take())
        .context("the agent has no pipes")?;
    let last_complaint = parking_lot::Mutex::new(String::new());
    let keep = |line: &str| handle.say(&line.replace(&handle.started.token, "<token>"));
    let keep_complaint = |line: &str| {
        keep(line);
        if !line.trim().is_empty() {
            *last_complaint.lock() = format!(
                ": {}",
                input::clip(&line.replace(&handle.started.token, "<token>"), 200)
            );
        }
    };
    let mut reading = Box::pin(futures::future::join(
        read_lines(stdout, keep),
        read_lines(stderr, keep_complaint),
    ));
    let status = tokio::select! {
        _ = &mut reading => child.wait().await,
        status = child.wait() => {
            drop(group);
            let _ = tokio::time::timeout(DRAIN_LIMIT, reading).await;
            status
        }
    };
    match status.context("waiting for the agent")? {
        status if status.success() => Ok(()),
        status => bail!(AgentError(format!("it ended with {status}{}", last_complaint.lock()))),
    }
}

/// A line longer than `LINE_BYTES` comes in pieces.
async fn read_lines(pipe: impl AsyncRead + Unpin, keep: impl Fn(&str)) {
    let (mut reader, mut line) = (BufReader::new(pipe), Vec::new());
    while (&mut reader)
        .take(LINE_BYTES)
        .read_until(b'\n', &mut line)
        .await
        .is_ok_and(|length| length > 0)
    {
        keep(String::from_utf8_lossy(&line).trim_end_matches(['\r', '\n']));
        line.clear();
        // A program that floods its output must not starve the other episodes.
        tokio::task::consume_budget().await;
    }
}
