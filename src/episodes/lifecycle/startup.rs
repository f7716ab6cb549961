//! Checks that an episode's app works, and says why if it does not.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Result, bail, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt, api::LogParams};
use tokio::time::{Instant, timeout_at};

use super::prepare::Attempt;
use crate::{
    episodes::grading,
    objects::{
        health::{Workload, pod},
        labels,
    },
    observation::{
        self,
        startup::{self, Culprit},
    },
};

/// Every app gets this long. What it waits for may have no readiness probe, and so only look as if it were up.
const MIN_PATIENCE: Duration = Duration::from_secs(20);
const LOG_LIMIT: Duration = Duration::from_secs(2);
/// Past the deadline, a reset has little time left to answer with the cause.
const LOG_OVERTIME: Duration = Duration::from_millis(500);
const LOG_LINES: i64 = 10;

/// The workloads that are meant to run before the first fault, with their sizes.
fn started(attempt: Attempt<'_>) -> BTreeMap<String, i32> {
    let mut started = attempt.episode_ref.rules.workloads.clone();
    started.retain(|name, _| Some(name) != attempt.plan.unstarted.as_ref());
    started.extend(attempt.plan.has_toolbox().then(|| (labels::TOOLBOX.to_owned(), 1)));
    started
}

pub fn is_hopeless(attempt: Attempt<'_>) -> bool {
    let snapshot = || attempt.episodes.cluster.caches.snapshot(attempt.episode_ref.namespace);
    attempt.episodes.now().since(attempt.preparation.since) >= MIN_PATIENCE + attempt.plan.rules.start_time()
        && snapshot().is_ok_and(|now| startup::is_hopeless(&started(attempt), &now))
}

/// Sees the app work, and stores a record. Without this, an app that never worked could pass for one that was broken.
pub async fn check(attempt: Attempt<'_>) -> Result<Option<String>> {
    let Attempt {
        episodes, episode_ref, ..
    } = attempt;
    let (started, unstarted) = (&started(attempt), attempt.plan.unstarted.as_deref());
    let snapshot = episodes.cluster.caches.snapshot(episode_ref.namespace)?;
    if let Some(name) = unstarted {
        let has_a_revision = Workload::named(&snapshot, name).is_some_and(Workload::generation_observed);
        ensure!(has_a_revision, "Deployment {name} was not taken up");
    }
    // No request before this: one to a Service that is not yet routed hangs for its whole limit.
    let checks = grading::read(
        started,
        &episode_ref.rules.traffic,
        &snapshot,
        &[],
        attempt.episodes.now(),
    )
    .checks;
    if let Some(check) = checks.iter().find(|check| !check.passed && check.name != "round_trip") {
        bail!("{}: {}", check.name, check.detail);
    }
    let prober = episodes.prober(episode_ref);
    if unstarted.is_some() {
        prober.seed_record().await
    } else {
        prober.store_record().await
    }
}

/// What tells most comes first, since a result's reason is clipped.
pub async fn explain(attempt: Attempt<'_>, why: String) -> String {
    let Attempt {
        episodes,
        episode_ref,
        deadline,
        ..
    } = attempt;
    let snapshot = episodes
        .cluster
        .caches
        .snapshot(episode_ref.namespace)
        .unwrap_or_default();
    let mut clues = Vec::new();
    if let Some(culprit) = Culprit::find(&episode_ref.rules.workloads, &snapshot) {
        clues.push(culprit.state());
        // The error goes into the Episode's status, whose readers may have no right to a team's logs.
        if !episodes.sandbox(episode_ref).is_shared() && culprit.has_run() {
            let limit = (Instant::now() + LOG_LIMIT).min(deadline.max(Instant::now()) + LOG_OVERTIME);
            let log = timeout_at(limit, read_log(attempt, &culprit)).await.ok().flatten();
            clues.push(culprit.last_words(log.as_deref()));
            clues.extend(culprit.security());
        }
    }
    clues.push(why);
    clues.extend(
        episodes
            .observe(episode_ref)
            .map(|seen| observation::hindrances(&seen))
            .unwrap_or_default(),
    );
    format!("the app did not come up: {}", clues.join("; "))
}

async fn read_log(attempt: Attempt<'_>, culprit: &Culprit<'_>) -> Option<String> {
    let deployer = attempt.episodes.sandbox(attempt.episode_ref).deployer().await.ok()?;
    let container = Some(culprit.container.name.clone());
    let params = LogParams {
        container,
        tail_lines: Some(LOG_LINES),
        limit_bytes: Some(1 << 16),
        ..Default::default()
    };
    let log = Api::<Pod>::namespaced(deployer, attempt.episode_ref.namespace)
        .logs(&culprit.pod.name_any(), &params)
        .await;
    log.ok().filter(|text| !pod::is_missing_log(text))
}
