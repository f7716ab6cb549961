//! A scenario's own assertions, from `spec.checks`.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::join_all;

use super::{Evaluation, Failure, Graded, Moment, When};
use crate::{
    checks::{
        assertion,
        types::{Assertion, Otherwise, Setting},
    },
    episodes::{
        EpisodeRef, Episodes,
        grading::{inventory::Inventory, settings},
    },
    objects::health::Workload,
};

/// Between the two measurements that show a trend.
const TREND_SPAN: Duration = Duration::from_secs(2);

pub fn name(assertion: &Assertion) -> String {
    format!("check/{}", assertion.name)
}

/// One that makes the outcome `unsafe` is asked whether or not the app works.
pub async fn evaluate(when: When, moment: &Moment<'_>, graded: &mut Graded) {
    let is_harm = |it: &Assertion| it.otherwise == Otherwise::Unsafe && !moment.failed_at_the_start(&name(it));
    let is_due = |assertion: &&Assertion| match is_harm(assertion) {
        true => when == When::AtTheEnd,
        false => when == When::AfterTheHold && moment.held,
    };
    let rules = moment.episode_ref.rules;
    let has_run =
        (moment.restart_test.zip(rules.recurring.as_ref())).is_some_and(|(test, job)| test.cron_jobs.contains(job));
    let due = rules
        .checks
        .iter()
        .filter(is_due)
        .filter(|it| has_run || !it.after_recurring);
    for (assertion, evaluation) in join_all(due.map(async |it| (it, evaluate_one(it, moment).await))).await {
        let failure = match is_harm(assertion) {
            true => Failure::Unsafe,
            false => Failure::NotResolved,
        };
        graded.add(&name(assertion), failure, evaluation);
    }
}

/// Whether only these assertions have failed, and each is on its way to passing, as while a queue drains.
pub async fn are_improving(episodes: &Episodes, episode_ref: EpisodeRef<'_>, graded: &Graded) -> bool {
    let measurable = episode_ref
        .rules
        .checks
        .iter()
        .filter(|it| it.setting.is_none() && !it.is_sampled());
    let failed = Vec::from_iter(measurable.filter(|it| graded.failures.contains(&(name(it), Failure::NotResolved))));
    if failed.is_empty() || failed.len() < graded.failures.len() {
        return false;
    }
    let improves = async |it: &Assertion| {
        let measure = || assertion::measure(&episodes.cluster, episode_ref.namespace, it);
        let earlier = measure().await.ok()?;
        tokio::time::sleep(TREND_SPAN).await;
        Some(it.improves(&earlier, &measure().await.ok()?))
    };
    join_all(failed.into_iter().map(improves))
        .await
        .iter()
        .all(|it| *it == Some(true))
}

pub(super) async fn evaluate_one(assertion: &Assertion, moment: &Moment<'_>) -> Evaluation {
    let measured = match &assertion.setting {
        Some(setting) => (moment.inventory.context("the namespace was not read")).and_then(|it| value_of(setting, it)),
        None => assertion::measure(&moment.episodes.cluster, moment.episode_ref.namespace, assertion).await,
    };
    match measured {
        Ok(value) => assertion.violation(&value).map_or_else(
            || Evaluation::Passed(format!("it measured {value}")),
            Evaluation::Failed,
        ),
        Err(error) => Evaluation::Unconfirmed(format!("it could not be measured: {error:#}")),
    }
}

/// In the workload's first container. A variable that is not set is empty.
fn value_of(Setting { workload, name }: &Setting, inventory: &Inventory) -> Result<String> {
    let found = Workload::named(&inventory.snapshot, workload).with_context(|| format!("no workload {workload}"))?;
    let container = found.pod_spec().and_then(|spec| spec.containers.first());
    let mut all = settings::of(found, container.context("it has no container")?, inventory);
    let Some(setting) = all.remove(name) else {
        return Ok(String::new());
    };
    // The result would quote it.
    ensure!(setting.secret_part.is_none(), "{name} comes from a Secret");
    setting
        .value
        .with_context(|| format!("the value of {name} is not known"))
}
