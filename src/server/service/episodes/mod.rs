//! Resets, steps and all else that is done with an episode.

mod clients;
mod idempotency;
mod kubeconfig;
mod replay;
mod reset;
mod secrets;
pub mod sessions;
mod step;
mod tiles;
mod verdict;

use std::sync::Arc;

pub use clients::Client;
pub use idempotency::MAX_KEY_BYTES;
use kube::{
    ResourceExt,
    api::{Patch, PatchParams},
};
use parking_lot::Mutex;
pub use reset::Resend;
use serde_json::{Value, json};
use tokio::time::Instant;

use self::{idempotency::Replies, reset::sendings::Unanswered};
use super::{
    ANSWER_WITHIN, Caller, Error,
    access::{self, Authorizer, Right},
    await_fresh, in_time, loan,
};
use crate::{
    cluster::{self, Cluster, KubeContext},
    diagnosis::evidence,
    episodes::{
        EpisodeRef, Episodes,
        crd::Episode,
        lifecycle::{
            admit,
            cleanup::{self, Ending},
        },
        types::{EpisodeView, Phase},
    },
    objects::snapshot::{Objects, Shared},
    observation::types::Observation,
    scenarios::{
        crd::{Scenario, VALID},
        types::{ScenarioList, ScenarioSummary},
    },
    util::input,
};

pub struct EpisodeService {
    episodes: Arc<Episodes>,
    access: Arc<Authorizer>,
    replies: Replies,
    unanswered: Arc<Mutex<Unanswered>>,
}

impl EpisodeService {
    pub fn new(episodes: Arc<Episodes>, access: Arc<Authorizer>) -> Self {
        Self {
            episodes,
            access,
            replies: Replies::default(),
            unanswered: Arc::default(),
        }
    }

    fn cluster(&self) -> &Cluster {
        &self.episodes.cluster
    }

    pub async fn scenarios(&self, caller: &Caller) -> Result<ScenarioList, Error> {
        if !self.access.may(caller, Right::StartEpisodes).await? {
            self.access.require(caller, Right::ListScenarios).await?;
        }
        self.await_availability().await?;
        let summary = |scenario: &Shared<Scenario>| ScenarioSummary {
            unavailable: self.unavailable(scenario),
            ..scenario.summary()
        };
        Ok(ScenarioList {
            items: self
                .cluster()
                .caches
                .of::<Scenario>()
                .list("")
                .iter()
                .map(summary)
                .collect(),
        })
    }

    /// A server that has just started does not know yet which scenarios it can play.
    async fn await_availability(&self) -> Result<(), Error> {
        let is_known = || (!self.cluster().awaits_isolation()).then_some(()).ok_or(());
        let _ = cluster::until(cluster::after(22), is_known).await;
        await_fresh(self.cluster()).await
    }

    fn unavailable(&self, scenario: &Scenario) -> Option<String> {
        let status = scenario
            .status
            .as_ref()
            .filter(|status| status.observed_generation == scenario.metadata.generation);
        let invalid = status
            .filter(|status| !status.conditions.holds(VALID))
            .and_then(|status| status.conditions.get(VALID));
        invalid
            .map(|condition| condition.message.clone())
            .or_else(|| admit::unsupported(self.cluster(), scenario))
    }

    /// The episode, if the caller holds its token or has the right to any episode.
    async fn episode(&self, caller: &Caller, id: &str) -> Result<Shared<Episode>, Error> {
        await_fresh(self.cluster()).await?;
        let found = self
            .cluster()
            .caches
            .of::<Episode>()
            .get(&self.cluster().settings.namespace, id);
        let episode = found.ok_or_else(|| not_found(id))?;
        if !self.access.is_its_agent(caller, &episode) && !self.access.may(caller, Right::Play(id)).await? {
            return Err(Error::Forbidden(format!(
                "this token is not episode {id}'s: send the one that its reset returned"
            )));
        }
        Ok(episode)
    }

    pub async fn view(&self, caller: &Caller, id: &str) -> Result<EpisodeView, Error> {
        Ok(view(&self.episode(caller, id).await?.object))
    }

    pub async fn observation(&self, caller: &Caller, id: &str) -> Result<Observation, Error> {
        let episode = self.episode(caller, id).await?;
        let episode_ref = running(&episode)?;
        if self.access.is_its_agent(caller, &episode) && episode.reuse().is_none() {
            self.access
                .require(caller, Right::ReadPods(episode_ref.namespace))
                .await?;
        }
        Ok(shown(self.episodes.observe(episode_ref)?, &episode))
    }

    /// What kubectl would show with the episode's token. It costs no step, as kubectl does not.
    pub async fn objects(&self, caller: &Caller, id: &str) -> Result<Objects, Error> {
        let episode = self.episode(caller, id).await?;
        let episode_ref = running(&episode)?;
        let client = self.agent_client(caller, episode_ref).await?;
        in_time(Instant::now(), async {
            let objects = evidence::objects(&client, episode_ref.namespace).await;
            Ok(episode_ref.without_the_past(objects.doing("reading the namespace")?)?)
        })
        .await
    }

    /// Ends the episode if it has not ended. Its controller then cleans up.
    pub async fn end(&self, caller: &Caller, id: &str) -> Result<EpisodeView, Error> {
        self.episode(caller, id).await?;
        let _lock = self.episodes.lock(id).await;
        Ok(view(
            &cleanup::end(&self.episodes, &read_live(&self.episodes, id).await?, Ending::Abandoned).await?,
        ))
    }

    /// A null removes an annotation. Returns once the cache shows the write.
    async fn annotate(&self, id: &str, annotations: Value) -> Result<(), Error> {
        let patch = Patch::Merge(json!({"metadata": {"annotations": annotations}}));
        let written = self.episodes.api().patch(id, &PatchParams::default(), &patch).await;
        self.episodes
            .await_cache(&written.doing("annotating the episode")?)
            .await;
        Ok(())
    }
}

async fn read_live(episodes: &Episodes, id: &str) -> Result<Episode, Error> {
    episodes
        .api()
        .get_opt(id)
        .await
        .doing("reading the episode")?
        .ok_or_else(|| not_found(id))
}

fn not_found(id: &str) -> Error {
    Error::NotFound(format!("no episode {:?}", input::clip(id, 80)))
}

fn running(episode: &Episode) -> Result<EpisodeRef<'_>, Error> {
    let id = episode.name_any();
    match episode.status.as_ref().and_then(|status| status.result.as_ref()) {
        Some(result) => Err(Error::Conflict(format!(
            "episode {id} has ended ({}: {}); its result is at GET /v1/episodes/{id}",
            result.outcome.as_str(),
            result.reason
        ))),
        None if episode.phase() == Phase::Running => Ok(EpisodeRef::of(episode)?),
        None => Err(Error::Conflict(format!("episode {id} has not started yet"))),
    }
}

fn shown(mut observation: Observation, episode: &Episode) -> Observation {
    for pod in &mut observation.pods {
        pod.status = episode.spec.status_set.show(pod.status);
    }
    observation
}

fn view(episode: &Episode) -> EpisodeView {
    let status = episode.status.clone().unwrap_or_default();
    let of_the_ending = status.result.as_ref().and_then(|result| result.final_reward);
    let rewards = status.steps.iter().filter_map(|step| step.reward).chain(of_the_ending);
    EpisodeView {
        total_reward: rewards.fold(0.0, |sum, reward| sum + reward),
        id: episode.name_any(),
        namespace: status.namespace,
        phase: status.phase,
        max_steps: status.rules.map(|rules| rules.max_steps),
        deadline: status.deadline,
        steps: status.steps,
        result: status.result,
    }
}
