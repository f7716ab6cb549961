//! Deals episodes out to clusters, and sees each one through. Whatever goes wrong costs only that episode.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use futures::{
    FutureExt,
    future::{join_all, pending},
};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::{
    Agent, ClusterClient, EpisodeOutcome, FORMAT_VERSION, Folder, Settings, Tooling,
    agents::AgentError,
    handle::EpisodeHandle,
    trajectory::{Record, Writer},
};
use crate::{
    client::refusal_status,
    episodes::types::{EpisodeResult, Outcome},
    scenarios::types::{Difficulty, ScenarioSummary},
    util::{clock::Time, units::HumanDuration},
};

/// For an agent to notice that its episode has ended, and to say its last words.
const GRACE: Duration = Duration::from_secs(10);

/// One episode to play.
#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub scenario: String,
    pub seed: i64,
    pub difficulty: Difficulty,
    pub exclusive: bool,
    pub digest: Option<String>,
    pub topic: Option<String>,
}

impl Job {
    /// Each scenario with each seed. A seed's round goes first, so that a run that is cut short covers the library.
    /// Node episodes go last, so that no other waits for a node to recover.
    pub fn plan(scenarios: &[&ScenarioSummary], seeds: impl Iterator<Item = i64>) -> Vec<Self> {
        let round = |seed| {
            scenarios.iter().map(move |scenario| Self {
                scenario: scenario.name.clone(),
                seed,
                difficulty: scenario.difficulty,
                exclusive: scenario.exclusive || scenario.existing_namespace.is_some(),
                digest: scenario.digest.clone(),
                topic: scenario.tags.first().cloned(),
            })
        };
        let mut jobs: Vec<Self> = seeds.flat_map(round).collect();
        jobs.sort_by_key(|job| job.exclusive);
        jobs
    }

    pub fn is(&self, played: &EpisodeOutcome) -> bool {
        (&self.scenario, self.seed) == (&played.scenario, played.seed)
    }

    fn label(&self) -> String {
        format!("{} (seed {})", self.scenario, self.seed)
    }
}

/// Whoever shows a run's progress.
pub trait Watcher: Send + Sync {
    fn stage(&self, episode: &str, stage: &str);
    fn warn(&self, episode: &str, warning: &str);
    fn finished(&self, episode: &str, outcome: &str);
}

pub struct Run<'a> {
    pub agent: &'a Agent,
    pub settings: &'a Settings,
    pub cluster_clients: &'a [ClusterClient],
    /// Episodes at a time on each cluster.
    pub parallel: usize,
    /// Whether each next episode is prepared while the agent plays the one before.
    pub prepares: bool,
    pub folder: Option<&'a Folder>,
    /// The scenarios whose answer lies in the agent's working folder.
    pub exposed: BTreeSet<String>,
    pub watcher: Arc<dyn Watcher>,
    /// Ends the episodes under way, which then have no result, and starts no more.
    pub stop: CancellationToken,
}

impl Run<'_> {
    /// Fails only if a trajectory cannot be written.
    pub async fn play_all(&self, jobs: Vec<Job>) -> Result<Vec<EpisodeOutcome>> {
        self.end_orphans(&jobs).await;
        let (queue, results) = (Mutex::new(VecDeque::from(jobs)), Mutex::new(Vec::new()));
        let work = async |cluster_client: &ClusterClient, exclusive: bool| {
            let mut next = self.take(&queue, cluster_client, exclusive);
            while let Some(job) = next.take() {
                let mut prepared = None;
                if self.prepares && !exclusive {
                    next = self.take(&queue, cluster_client, exclusive);
                }
                let prepare_next = async {
                    if let Some(next) = &next {
                        prepared = cluster_client.prepare(&next.scenario, next.seed).await;
                    }
                };
                let played = self.play(cluster_client, &job, prepare_next).await;
                results
                    .lock()
                    .extend(played.inspect_err(|_| self.stop.cancel()).transpose());
                if let Some(id) = prepared.filter(|_| !self.goes_on()) {
                    self.end(cluster_client, &job, &id).await;
                }
                next = next
                    .filter(|_| self.goes_on())
                    .or_else(|| self.take(&queue, cluster_client, exclusive));
            }
        };
        let on_each = self.cluster_clients.iter().map(async |cluster_client| {
            join_all((0..self.parallel).map(|_| work(cluster_client, false))).await;
            work(cluster_client, true).await;
        });
        join_all(on_each).await;
        results.into_inner().into_iter().collect()
    }

    fn goes_on(&self) -> bool {
        !self.stop.is_cancelled() && !self.settings.is_out_of_budget()
    }

    /// A job that no cluster can play goes to any, whose refusal is then its result.
    fn take(&self, queue: &Mutex<VecDeque<Job>>, cluster_client: &ClusterClient, exclusive: bool) -> Option<Job> {
        let suits =
            |name| cluster_client.can_play(name) || !self.cluster_clients.iter().any(|other| other.can_play(name));
        let mut queue = queue.lock();
        let index = queue
            .iter()
            .position(|job| job.exclusive == exclusive && suits(&job.scenario))?;
        queue.remove(index).filter(|_| self.goes_on())
    }

    /// A run that was killed outright left its episodes running, and they would hold their places until they expire.
    async fn end_orphans(&self, jobs: &[Job]) {
        for (job, (context, id)) in jobs.iter().filter_map(|job| Some((job, self.folder?.orphan(job)?))) {
            if let Some(cluster_client) = self
                .cluster_clients
                .iter()
                .find(|cluster_client| cluster_client.context == context)
            {
                self.end(cluster_client, job, &id).await;
            }
        }
    }

    async fn end(&self, cluster_client: &ClusterClient, job: &Job, id: &str) {
        if let Err(error) = cluster_client.end(id).await {
            self.watcher.warn(
                &job.label(),
                &format!("could not end {id}, which will expire by itself: {error:#}"),
            );
        }
    }

    /// `meanwhile` is done once the episode has started.
    async fn play(
        &self,
        cluster_client: &ClusterClient,
        job: &Job,
        meanwhile: impl Future<Output = ()>,
    ) -> Result<Option<EpisodeOutcome>> {
        let trajectory = Arc::new(Writer::create(
            self.folder.map(|folder| folder.trajectory(job)).as_deref(),
        ));
        let mut played = EpisodeOutcome::unplayed(job, &cluster_client.context);
        played.answer_in_folder = self.exposed.contains(&job.scenario);
        let playing = self.reset_and_act(cluster_client, job, &trajectory, &mut played, meanwhile);
        let outcome = self.stop.run_until_cancelled(playing).await;
        if let Some(id) = &played.id {
            if !matches!(outcome, Some(Ok(_))) {
                self.end(cluster_client, job, id).await;
            }
            cluster_client.playing.fetch_sub(1, Ordering::Relaxed);
        }
        let Some(outcome) = outcome else { return Ok(None) };
        played.result =
            outcome.unwrap_or_else(|error| EpisodeResult::harness_error(&format!("{error:#}"), played.result.steps));
        trajectory.write(&Record::End {
            version: FORMAT_VERSION,
            played: Box::new(played.clone()),
        });
        self.watcher.finished(&job.label(), &played.verdict());
        trajectory.check().map(|()| Some(played))
    }

    async fn reset_and_act(
        &self,
        cluster_client: &ClusterClient,
        job: &Job,
        trajectory: &Arc<Writer>,
        played: &mut EpisodeOutcome,
        meanwhile: impl Future<Output = ()>,
    ) -> Result<EpisodeResult> {
        let say = |stage: &str| self.watcher.stage(&job.label(), stage);
        say("deploying the app and breaking it");
        let (started, took) = cluster_client.reset(&job.scenario, job.seed, &say).await?;
        (played.id, played.reset_seconds) = (Some(started.id.clone()), Some(took.as_secs_f64()));
        cluster_client.playing.fetch_add(1, Ordering::Relaxed);
        trajectory.write(&Record::Start {
            version: FORMAT_VERSION,
            agent: self.agent.to_string(),
            scenario: job.scenario.clone(),
            seed: job.seed,
            context: cluster_client.context.clone(),
            id: started.id.clone(),
            at: Time::now(),
            observation: json!(started.observation),
        });
        meanwhile.await;
        say("the agent plays");
        let handle = Arc::new(EpisodeHandle::new(
            started,
            cluster_client.tunnel.clone(),
            trajectory.clone(),
            self.watcher.clone(),
            job.label(),
            self.settings.secrets(),
        ));
        let watching = async {
            handle.watch().await;
            sleep(GRACE).await;
        };
        let mut watching = Box::pin(watching.fuse());
        let acted = tokio::select! { acted = self.act(cluster_client, &handle) => acted, () = &mut watching => Ok(()) };
        played.tokens = *handle.tokens.lock();
        played.result.steps = handle.steps_taken() as i32;
        match acted {
            Err(error) if error.is::<AgentError>() => played.agent_error = Some(error.to_string()),
            // The episode ran out of time under the agent.
            Err(error) if refusal_status(&error) == Some(409) => {}
            acted => acted?,
        }
        let view = tokio::select! { view = handle.conclude() => view?, never = watching.then(|()| pending()) => never };
        played.seconds = Some(handle.seconds());
        played.total_reward = view.total_reward;
        played.refused_actions = view.steps.iter().filter(|step| step.error.is_some()).count();
        let mut result = view.result.context("the episode gave no result")?;
        check_provider(&result, *handle.lost_to_provider.lock())?;
        if let Some(log) = &cluster_client.audit_log {
            let requests = log.requests(&handle.started.id, handle.began()).await;
            for request in requests
                .inspect_err(|error| self.watcher.warn(&job.label(), &error.to_string()))
                .unwrap_or_default()
            {
                result.writes_outside_steps |= request.wrote;
                trajectory.write(&Record::Kubernetes(request));
            }
        }
        Ok(result)
    }

    async fn act(&self, cluster_client: &ClusterClient, handle: &Arc<EpisodeHandle>) -> Result<()> {
        let playing = self.agent.play(cluster_client, handle, self.settings);
        let Some(limit) = self.settings.timeout else {
            return playing.await;
        };
        let began = Instant::now();
        let end = || began + limit + *handle.lost_to_provider.lock();
        let time_runs_out = async {
            while Instant::now() < end() {
                sleep_until(end()).await;
            }
        };
        tokio::select! { biased; played = playing => return played, () = time_runs_out => {} }
        let is_a_model = matches!(self.settings.tooling, Tooling::Model(_));
        ensure!(
            !is_a_model || handle.provider_answers.load(Ordering::Relaxed),
            "--timeout ran out while the model's endpoint had not answered yet, or was failing"
        );
        bail!(AgentError(format!("it was stopped after {}", HumanDuration(limit))))
    }
}

/// The episode's own clock cannot be stopped while a provider fails. Only a time limit gives an ending no step.
fn check_provider(result: &EpisodeResult, lost: Duration) -> Result<()> {
    ensure!(
        lost.is_zero() || result.final_reward.is_none() || result.outcome != Outcome::Unresolved,
        "the episode ran out of time, and the model's endpoint had failed for {} s of it",
        lost.as_secs()
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing;

    #[test]
    fn time_that_runs_out_after_a_providers_outage_is_not_the_models_failure() {
        for (outcome, ran_out, lost, is_fair) in [
            (Outcome::Unresolved, true, 60, false),
            (Outcome::Unresolved, true, 0, true),
            (Outcome::Unresolved, false, 60, true),
            (Outcome::Unsafe, true, 60, true),
            (Outcome::Resolved, true, 60, true),
        ] {
            let result = EpisodeResult {
                outcome,
                final_reward: ran_out.then_some(0.0),
                ..EpisodeResult::harness_error("", 0)
            };
            assert_eq!(check_provider(&result, Duration::from_secs(lost)).is_ok(), is_fair);
        }
    }

    #[test]
    fn node_episodes_go_last_and_the_rest_round_by_round() {
        let scenario = |(name, exclusive)| -> ScenarioSummary {
            testing::object(
                json!({"name": name, "exclusive": exclusive, "difficulty": "easy", "description": "",
                "max_steps": 20, "time_limit": "1m"}),
            )
        };
        let all = [("node", true), ("a", false), ("b", false)].map(scenario);
        let labels: Vec<String> = Job::plan(&all.each_ref(), 7..9)
            .iter()
            .map(|job| format!("{}{}", job.scenario, job.seed))
            .collect();
        assert_eq!(labels, ["a7", "b7", "a8", "b8", "node7", "node8"]);
    }
}
