//! What the agents `exec:` and `container:` share: a process that is watched, and a proxy that records its steps.

use std::{process::Stdio, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader},
    process::Command,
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

pub fn variables(url: String, handle: &EpisodeHandle) -> [(&'static str, String); 4] {
    [
        ("BREAKFIX_URL", url),
        ("BREAKFIX_EPISODE", handle.started.id.clone()),
        ("BREAKFIX_TOKEN", handle.started.token.clone()),
        ("BREAKFIX_OBJECTIVE", handle.started.observation.objective.clone()),
    ]
}

pub fn proxy(cluster_client: &ClusterClient, handle: &Arc<EpisodeHandle>) -> Proxy {
    let watched = handle.clone();
    let on_step = move |request: &[u8], reply: &[u8], took| {
        if let Ok(stepped) = serde_json::from_slice(reply) {
            let request: Value = serde_json::from_slice(request).unwrap_or_default();
            watched.record_step(request["action"].clone(), &stepped, took);
        }
    };
    Proxy {
        on_step: Some(Box::new(on_step)),
        ..Proxy::new(cluster_client.tunnel.clone(), cluster_client.address.clone())
    }
}

pub async fn run(mut command: Command, handle: &EpisodeHandle) -> Result<()> {
    command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    #[cfg(unix)]
    command.process_group(0);
    let mut child = command.kill_on_drop(true).spawn().context("starting the agent")?;
    let group = Group(child.id());
    let (stdout, stderr) = child
        .stdout
        .take()
        .zip(child.stderr.take())
        .context("the agent has no pipes")?;
    let last_complaint = parking_lot::Mutex::new(String::new());
    let keep = |line: &str| handle.say(line);
    let keep_complaint = |line: &str| {
        keep(line);
        if !line.trim().is_empty() {
            *last_complaint.lock() = format!(": {}", input::clip(&handle.without_secrets(line), 200));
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
