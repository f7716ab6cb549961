//! Waits for an episode's app to work, and says why if it does not.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Error, Result, anyhow, bail, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client, ResourceExt, api::LogParams};
use tokio::time::{Instant, timeout_at};

use super::prepare::CHECK_EVERY;
use crate::{
    cluster,
    episodes::{EpisodeRef, Episodes, grading},
    objects::health::Workload,
    observation::{
        self,
        startup::{self, Culprit},
    },
    util::clock::Time,
};

/// Every app gets this long. What it waits for may have no readiness probe, and so only look as if it were up.
const MIN_PATIENCE: Duration = Duration::from_secs(20);
const LOG_LIMIT: Duration = Duration::from_secs(2);
/// The preparation is cut off a second after its deadline.
const LOG_OVERTIME: Duration = Duration::from_millis(500);
const LOG_LINES: i64 = 10;

/// Sees the app work, and stores a record. Without this, an app that never worked could pass for one that was broken.
pub async fn await_app(
    episodes: &Episodes,
    episode_ref: EpisodeRef<'_>,
    deployer: &Client,
    unstarted: Option<&str>,
    deadline: Instant,
) -> Result<Option<String>> {
    let mut started = episode_ref.rules.workloads.clone();
    started.retain(|name, _| Some(name.as_str()) != unstarted);
    let began = Instant::now();
    let is_hopeless = || {
        let snapshot = || episodes.cluster.caches.snapshot(episode_ref.namespace);
        began.elapsed() >= MIN_PATIENCE && snapshot().is_ok_and(|now| startup::is_hopeless(&started, &now))
    };
    let outcome = cluster::poll(deadline, CHECK_EVERY, || async {
        match check(episodes, episode_ref, &started, unstarted).await {
            Err(error) if !is_hopeless() => Err(error),
            last => Ok(last),
        }
    });
    match outcome.await {
        Ok(Ok(canary)) => Ok(canary),
        Ok(Err(error)) | Err(error) => Err(explain(episodes, episode_ref, deployer, &error, deadline).await),
    }
}

async fn check(
    episodes: &Episodes,
    episode_ref: EpisodeRef<'_>,
    started: &BTreeMap<String, i32>,
    unstarted: Option<&str>,
) -> Result<Option<String>> {
    let snapshot = episodes.cluster.caches.snapshot(episode_ref.namespace)?;
    if let Some(name) = unstarted {
        let has_a_revision = Workload::named(&snapshot, name).is_some_and(Workload::generation_observed);
        ensure!(has_a_revision, "Deployment {name} was not taken up");
    }
    // No request before this: one to a Service that is not yet routed hangs for its whole limit.
    let checks = grading::read(started, &episode_ref.rules.traffic, &snapshot, &[], Time::now()).checks;
    if let Some(check) = checks.iter().find(|check| !check.passed && check.name != "round_trip") {
        bail!("{}: {}", check.name, check.detail);
    }
    let prober = episodes.prober(episode_ref);
    if unstarted.is_some() {
        prober.seed_record().await
    } else {
        prober.store_record().await
    }
    .map_err(Error::msg)
}

/// What tells most comes first, since a result's reason is clipped.
async fn explain(
    episodes: &Episodes,
    episode_ref: EpisodeRef<'_>,
    deployer: &Client,
    error: &Error,
    deadline: Instant,
) -> Error {
    let snapshot = episodes
        .cluster
        .caches
        .snapshot(episode_ref.namespace)
        .unwrap_or_default();
    let mut clues = Vec::new();
    if let Some(culprit) = Culprit::find(&episode_ref.rules.workloads, &snapshot) {
        clues.push(culprit.state());
        // The error goes into the Episode's status, whose readers may have no right to a team's logs.
        if !episode_ref.rules.in_existing_namespace && culprit.has_run() {
            let limit = (Instant::now() + LOG_LIMIT).min(deadline + LOG_OVERTIME);
            let log = timeout_at(limit, read_log(deployer, episode_ref, &culprit))
                .await
                .ok()
                .flatten();
            clues.push(culprit.last_words(log.as_deref()));
            clues.extend(culprit.security());
        }
    }
    clues.push(format!("{error:#}"));
    clues.extend(
        episodes
            .observe(episode_ref)
            .map(|seen| observation::hindrances(&seen))
            .unwrap_or_default(),
    );
    anyhow!("the app did not come up: {}", clues.join("; "))
}

async fn read_log(deployer: &Client, episode_ref: EpisodeRef<'_>, culprit: &Culprit<'_>) -> Option<String> {
    let container = Some(culprit.container.name.clone());
    let params = LogParams {
        container,
        tail_lines: Some(LOG_LINES),
        limit_bytes: Some(1 << 16),
        ..Default::default()
    };
    let log = Api::<Pod>::namespaced(deployer.clone(), episode_ref.namespace)
        .logs(&culprit.pod.name_any(), &params)
        .await;
    // The kubelet sends this with status 200.
    log.ok()
        .filter(|text| !text.starts_with("unable to retrieve container logs"))
}
