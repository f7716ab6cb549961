//! Carries out a scenario's `exec`, `replace` and `spike`, as the deployer.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt, api::DeleteParams};
use tokio::time::Instant;

use crate::{
    cluster::{
        self, KubeContext,
        exec::{End, Finished, OVERHEAD, Program},
        undo,
    },
    episodes::{EpisodeRef, Episodes},
    objects::{health::pod, kinds, snapshot::Shared},
    scenarios::rules::operations::{Exec, Operation},
    util::{clock::Time, input},
};

/// Returns when what it has begun will be over. `since` is when it was first tried.
pub async fn run(
    episodes: &Episodes,
    episode_ref: EpisodeRef<'_>,
    operation: &Operation,
    since: Time,
    deadline: Instant,
) -> Result<Time> {
    match operation {
        Operation::Exec(exec) => run_program(episodes, episode_ref, exec, deadline).await?,
        Operation::Replace(it) => {
            let pods = pods_of(episodes, episode_ref, &it.workload);
            replace(
                episodes,
                episode_ref,
                &Vec::from_iter(pods.iter().map(|seen| &seen.object)),
            )
            .await?;
        }
        Operation::Spike(spike) => {
            let until = since + spike.duration.0;
            episodes.prober(episode_ref).spike(spike.rate, until);
            return Ok(until);
        }
    }
    Ok(since)
}

fn pods_of(episodes: &Episodes, episode_ref: EpisodeRef<'_>, workload: &str) -> Vec<Shared<Pod>> {
    let mut pods = episodes.cluster.caches.pods.list(episode_ref.namespace);
    pods.retain(|found| pod::is_active(found) && pod::workload(found).is_some_and(|(_, name)| name == workload));
    pods
}

async fn run_program(episodes: &Episodes, episode_ref: EpisodeRef<'_>, exec: &Exec, deadline: Instant) -> Result<()> {
    let ready = || {
        let mut pods = pods_of(episodes, episode_ref, &exec.workload).into_iter();
        pods.find(|found| pod::is_ready(found))
            .with_context(|| format!("{} has no ready pod to run a program in", exec.workload))
    };
    let found = cluster::until(deadline, ready).await?;
    let first = found
        .spec
        .iter()
        .flat_map(|spec| &spec.containers)
        .map(|it| &it.name)
        .next();
    let left = deadline.saturating_duration_since(Instant::now() + OVERHEAD);
    let program = Program {
        pod: &found.name_any(),
        container: exec.container.as_ref().or(first).map_or("", String::as_str),
        command: &exec.command,
        stdin: exec.stdin.as_deref(),
        limit: left.max(Duration::from_secs(1)),
    };
    let pods = Api::namespaced(episodes.sandbox(episode_ref).deployer().await?, episode_ref.namespace);
    let Finished { output, end } = program.run(&pods).await.doing("running a program")?;
    let how = match end {
        End::Exited(0) => return Ok(()),
        End::Exited(code) => format!("ended with status {code}"),
        End::TimedOut => "did not end in time".to_owned(),
        End::TooMuchOutput => "printed over 1 MiB".to_owned(),
        End::NotRun(why) => format!("did not start ({why})"),
    };
    bail!(
        "the program in {} {how}: {}",
        exec.workload,
        input::clip(output.trim(), 500)
    )
}

/// Returns once the cache shows them going, so that no hold window counts them.
pub async fn replace(episodes: &Episodes, episode_ref: EpisodeRef<'_>, pods: &[&Pod]) -> Result<()> {
    let (deployer, namespace) = (episodes.sandbox(episode_ref).deployer().await?, episode_ref.namespace);
    let api = cluster::dynamic(&deployer, kinds::POD, namespace);
    try_join_all(
        pods.iter()
            .map(|found| undo::delete_exactly(&api, &found.metadata, DeleteParams::default())),
    )
    .await?;
    let is_there = |found: &&Pod| {
        let seen = episodes.cluster.caches.pods.get(namespace, &found.name_any());
        seen.is_some_and(|seen| seen.uid() == found.uid() && pod::is_active(&seen))
    };
    let have_gone = || (!pods.iter().any(is_there)).then_some(()).ok_or(cluster::caches::Stale);
    Ok(cluster::until(cluster::after(3), have_gone).await?)
}
