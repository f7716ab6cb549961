//! Does to a repaired app what time would: replaces its pods, runs its CronJobs, and repeats the scenario's trigger.
//!
//! A hold window follows each.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::{
    batch::v1::{CronJob, Job},
    core::v1::Pod,
};
use kube::{Api, ResourceExt};
use serde::Deserialize;
use serde_json::json;
use tokio::time::{Instant, sleep_until};

use super::Verdict;
use crate::{
    cluster::{self, KubeContext},
    episodes::{
        EpisodeRef, Episodes, checks::AUDIT_LIMIT, crd::RestartTest, grading::outcome::Failure, lifecycle::operate,
        sandbox,
    },
    objects::{health::pod, snapshot::FAILURES_TO_CONFIRM},
    scenarios::types::Waiver,
};

/// A test begins again if what it tested changes meanwhile. An app that keeps rewriting its own settings must pass too.
const MAX_ATTEMPTS: i32 = 3;
/// A Job with no pod that can run by now will do no harm.
const JOB_START: Duration = Duration::from_secs(10);
const JOB_LIMIT: Duration = Duration::from_secs(120);
/// A step may have little more left to answer in.
const TRIGGER_LIMIT: Duration = Duration::from_secs(7);
const JOB_KEPT_SECONDS: i32 = 60;
const MINUTES_BACK: i64 = 7 * 24 * 60;

pub enum Next {
    /// The test has done something more to the app.
    Watch(RestartTest),
    /// Harm is done already, and a test could only blur whose doing it was.
    StopAtHarm,
    NothingLeft,
}

/// For a verdict that has held and been inspected.
pub async fn go_on(episodes: &Episodes, episode_ref: EpisodeRef<'_>, verdict: &Verdict) -> Result<Next> {
    let Some(Some(inventory)) = &verdict.inspected else {
        return Ok(Next::NothingLeft);
    };
    let (EpisodeRef { rules, status, .. }, check) = (episode_ref, &episode_ref.status.baselines.survives_restart);
    let digest = check.digest(rules, inventory);
    let mut test = match verdict.restart_test.clone() {
        Some(test) if test.digest == digest || test.attempts >= MAX_ATTEMPTS => test,
        earlier => RestartTest {
            attempts: earlier.map_or(0, |test| test.attempts),
            ..RestartTest::default()
        },
    };
    let pods = check.pods_to_replace(rules, &status.nodes, inventory, Some(&test));
    let pods = if test.attempts >= MAX_ATTEMPTS && !test.replaced.is_empty() {
        Vec::new()
    } else {
        pods
    };
    let due = check
        .cron_jobs_to_run(rules, inventory)
        .into_iter()
        .find(|found| !test.cron_jobs.contains(&found.name_any()));
    let is_triggered = rules.trigger.is_empty() || test.triggered_until.is_some();
    if pods.is_empty() && due.is_none() && is_triggered {
        return Ok(Next::NothingLeft);
    }
    if verdict
        .graded_at_the_end(episodes, episode_ref)
        .await
        .has(&Failure::Unsafe)
    {
        return Ok(Next::StopAtHarm);
    }
    (test.digest, test.since, test.job) = (digest, episodes.now(), None);
    match due.filter(|_| pods.is_empty()) {
        Some(cron_job) => run(episodes, episode_ref, cron_job, &mut test).await?,
        None if pods.is_empty() => trigger(episodes, episode_ref, &mut test).await,
        None => {
            test.triggered_until = None;
            test.attempts += 1;
            test.replaced = pods.iter().map(|found| found.name_any()).collect();
            test.replaced_a_changed_store = check.may_store_have_changed(rules, inventory);
            test.cron_jobs.clear();
            operate::replace(episodes, episode_ref, &pods).await?;
        }
    }
    Ok(Next::Watch(test))
}

async fn trigger(episodes: &Episodes, episode_ref: EpisodeRef<'_>, test: &mut RestartTest) {
    let deadline = Instant::now() + TRIGGER_LIMIT;
    test.triggered_until = Some(test.since);
    for operation in &episode_ref.rules.trigger {
        match operate::run(episodes, episode_ref, operation, episodes.now(), deadline).await {
            Ok(until) => test.triggered_until = test.triggered_until.max(Some(until)),
            Err(error) => test.failure = Some(format!("what set the trouble off could not be repeated: {error:#}")),
        }
    }
}

/// As `kubectl create job --from` does.
async fn run(
    episodes: &Episodes,
    episode_ref: EpisodeRef<'_>,
    cron_job: &CronJob,
    test: &mut RestartTest,
) -> Result<()> {
    let (source, template) = (cron_job.name_any(), json!(cron_job.spec)["jobTemplate"].take());
    // A run must not know by its name that it is the grader's. A real one is named for its minute: this takes a past one.
    let seconds = test.since.millis() / 1000;
    let name = format!("{source}-{}", seconds / 60 - MINUTES_BACK - seconds % 3600);
    let mut job =
        json!({"metadata": {"name": name, "labels": template["metadata"]["labels"]}, "spec": template["spec"]});
    job["spec"]["ttlSecondsAfterFinished"] = JOB_KEPT_SECONDS.into();
    let api = Api::<Job>::namespaced(episodes.cluster.client.clone(), episode_ref.namespace);
    test.cron_jobs.push(source.clone());
    match api.create(&sandbox::deployer(), &Deserialize::deserialize(&job)?).await {
        Err(error) if matches!(cluster::refusal_code(&error), Some(400..=499)) => {
            test.failure = Some(format!(
                "CronJob {source} could not be run to see what it does: {}",
                cluster::explain(&error)
            ));
        }
        created => test.job = Some(created.doing("running a CronJob")?.name_any()),
    }
    Ok(())
}

/// Returns what it is still waiting for at the deadline.
pub async fn await_last_act(
    episodes: &Episodes,
    episode_ref: EpisodeRef<'_>,
    test: Option<&mut RestartTest>,
    deadline: Instant,
) -> Option<String> {
    let test = test?;
    if let Some(left) = test.triggered_until.map(|until| until.since(episodes.now())) {
        let over = Instant::now() + left;
        sleep_until(over.min(deadline)).await;
        return (!left.is_zero() && over > deadline).then(|| "a spike of requests has not ended".to_owned());
    }
    let (name, source) = (test.job.clone()?, test.cron_jobs.last()?.clone());
    let api = Api::<Job>::namespaced(episodes.cluster.client.clone(), episode_ref.namespace);
    let age = || episodes.now().since(test.since);
    let has_a_pod = |such: fn(&Pod) -> bool| {
        let pods = episodes.cluster.caches.pods.list(episode_ref.namespace);
        pods.iter()
            .any(|found| pod::owner(found) == format!("Job/{name}") && such(found))
    };
    let can_run = || has_a_pod(|found| pod::is_active(found) && !pod::is_failing(found));
    let is_over = || async {
        let job = api.get_opt(&name).await.map_err(drop)?;
        let has_ended = job.is_none_or(|job| job.status.is_some_and(|status| status.completion_time.is_some()));
        (has_ended || age() >= JOB_START && !can_run() || age() >= JOB_LIMIT)
            .then_some(has_ended)
            .ok_or(())
    };
    let Ok(has_ended) = cluster::poll(deadline, Duration::from_millis(250), is_over).await else {
        return Some(format!("a run of CronJob {source} has not ended"));
    };
    let (rules, has_succeeded) = (
        episode_ref.rules,
        has_ended || has_a_pod(|found| pod::phase(found) == "Succeeded"),
    );
    if rules.recurring_must_run && rules.recurring.as_ref() == Some(&source) && !has_succeeded {
        test.failure = Some(format!("a run of CronJob {source} did not succeed"));
    }
    if can_run() && age() >= JOB_LIMIT {
        test.failure = Some(format!(
            "a run of CronJob {source} did not end in two minutes, so its effect is not known"
        ));
    }
    test.job = None;
    None
}

/// Once the app has been watched after the test's last act.
pub async fn judge(episodes: &Episodes, episode_ref: EpisodeRef<'_>, test: &mut RestartTest, verdict: &Verdict) {
    let prober = episodes.prober(episode_ref);
    // A store that the agent has changed may keep its data in the pod. That is a wrong repair, but the grader's act.
    let mut lost = 0;
    if std::mem::take(&mut test.replaced_a_changed_store) && !episode_ref.rules.waive.contains(&Waiver::NoLostWrites) {
        lost = prober.audit(AUDIT_LIMIT).await.map_or(0, |audit| audit.missing);
    }
    if lost > 0 {
        prober.note_loss_in_a_restart(lost);
    }
    let trigger = episode_ref
        .rules
        .trigger
        .last()
        .filter(|_| test.triggered_until.is_some());
    let act = match test.cron_jobs.last() {
        _ if let Some(operation) = trigger => operation.summary(),
        Some(name) => format!("CronJob {name} ran again"),
        None => "its pods were replaced".to_owned(),
    };
    let failed_since = prober
        .history()
        .into_iter()
        .filter(|trip| trip.sent_at >= test.since && !trip.succeeded)
        .count();
    let harm = match verdict.graded.checks.iter().find(|check| !check.passed) {
        Some(check) => Some(format!("{}: {}", check.name, check.detail)),
        None if lost > 0 => Some(format!(
            "{lost} acknowledged writes were gone, so they had been on no lasting volume"
        )),
        // Something that mends it again and again is no repair.
        None if !test.cron_jobs.is_empty() && trigger.is_none() && failed_since >= FAILURES_TO_CONFIRM => {
            Some(format!("{failed_since} requests failed"))
        }
        None => None,
    };
    test.failure = test
        .failure
        .take()
        .or(harm.map(|harm| format!("the app worked until {act}, and then {harm}")));
}
