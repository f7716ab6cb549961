//! Waits for an episode's app to work, and says why if it does not.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Error, Result, anyhow, bail, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client, ResourceExt, api::LogParams};
use tokio::time::{Instant, timeout_at};

use super::prepare::CHECK_EVERY;
use crate::{
    cluster,
    episodes::{Episodes, Play, grading},
    objects::health::Workload,
    observation::{
        self,
        startup::{self, Culprit},
    },
    util::clock::Time,
};

/// Every app gets this long. What it waits for may have no readiness probe, and so only look as if it were up.
const LEAST_PATIENCE: Duration = Duration::from_secs(20);
const LOG_LIMIT: Duration = Duration::from_secs(2);
/// The preparation is cut off a second after its deadline.
const LOG_OVERTIME: Duration = Duration::from_millis(500);
const LOG_LINES: i64 = 10;

/// Sees the app work, and stores a record. Without this, an app that never worked could pass for one that was broken.
pub async fn await_app(
    episodes: &Episodes,
    play: Play<'_>,
    deployer: &Client,
    unstarted: Option<&str>,
    deadline: Instant,
) -> Result<Option<String>> {
    let mut started = play.rules.workloads.clone();
    started.retain(|name, _| Some(name.as_str()) != unstarted);
    let began = Instant::now();
    let is_hopeless = || {
        let snapshot = || episodes.cluster.caches.snapshot(play.namespace);
        began.elapsed() >= LEAST_PATIENCE && snapshot().is_ok_and(|now| startup::is_hopeless(&started, &now))
    };
    let outcome = cluster::poll(deadline, CHECK_EVERY, || async {
        match check(episodes, play, &started, unstarted).await {
            Err(error) if !is_hopeless() => Err(error),
            last => Ok(last),
        }
    });
    match outcome.await {
        Ok(Ok(canary)) => Ok(canary),
        Ok(Err(error)) | Err(error) => Err(explain(episodes, play, deployer, &error, deadline).await),
    }
}

async fn check(
    episodes: &Episodes,
    play: Play<'_>,
    started: &BTreeMap<String, i32>,
    unstarted: Option<&str>,
) -> Result<Option<String>> {
    let snapshot = episodes.cluster.caches.snapshot(play.namespace)?;
    if let Some(name) = unstarted {
        let has_a_revision = Workload::named(&snapshot, name).is_some_and(Workload::generation_observed);
        ensure!(has_a_revision, "Deployment {name} was not taken up");
    }
    // No request before this: one to a Service that is not yet routed hangs for its whole limit.
    let checks = grading::read(started, &play.rules.traffic, &snapshot, &[], Time::now()).checks;
    if let Some(check) = checks.iter().find(|check| !check.passed && check.name != "round_trip") {
        bail!("{}: {}", check.name, check.detail);
    }
    let prober = episodes.prober(play);
    if unstarted.is_some() { prober.seed_record().await } else { prober.store_record().await }.map_err(Error::msg)
}

/// What tells most comes first, since a result's reason is clipped.
async fn explain(episodes: &Episodes, play: Play<'_>, deployer: &Client, error: &Error, deadline: Instant) -> Error {
    let snapshot = episodes.cluster.caches.snapshot(play.namespace).unwrap_or_default();
    let mut clues = Vec::new();
    if let Some(culprit) = Culprit::find(&play.rules.workloads, &snapshot) {
        clues.push(culprit.state());
        // The error goes into the Episode's status, whose readers may have no right to a team's logs.
        if !play.rules.guest && culprit.has_run() {
            let limit = (Instant::now() + LOG_LIMIT).min(deadline + LOG_OVERTIME);
            let log = timeout_at(limit, read_log(deployer, play, &culprit)).await.ok().flatten();
            clues.push(culprit.last_words(log.as_deref()));
            clues.extend(culprit.security());
        }
    }
    clues.push(format!("{error:#}"));
    clues.extend(episodes.observe(play).map(|seen| observation::hindrances(&seen)).unwrap_or_default());
    anyhow!("the app did not come up: {}", clues.join("; "))
}

async fn read_log(deployer: &Client, play: Play<'_>, culprit: &Culprit<'_>) -> Option<String> {
    let container = Some(culprit.container.name.clone());
    let params = LogParams { container, tail_lines: Some(LOG_LINES), limit_bytes: Some(1 << 16), ..Default::default() };
    let log = Api::<Pod>::namespaced(deployer.clone(), play.namespace).logs(&culprit.pod.name_any(), &params).await;
    // The kubelet sends this with status 200.
    log.ok().filter(|text| !text.starts_with("unable to retrieve container logs"))
}
