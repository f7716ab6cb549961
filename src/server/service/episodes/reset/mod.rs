//! Starts an episode, and answers once its fault shows its symptom.
//!
//! An episode that is ready stores until when it awaits its reset's answer, and the answer clears that. The controller
//! ends one that nobody came back for.

mod place;
mod request;
pub mod sendings;

use kube::ResourceExt;
pub use request::{Resend, ResetRequest};
use serde_json::Value;
use tokio::time::Instant;

use self::sendings::Sending;
use super::{ANSWER_WITHIN, Caller, EpisodeService, Error, in_time, read_live, running, shown};
use crate::{
    cluster::{self, connection},
    episodes::{
        AWAIT_RETRY,
        crd::{Episode, INTERRUPTED},
        lifecycle::prepare,
        rules::admission::Admission,
        types::{Phase, Prepared, Started},
    },
    objects::snapshot::Shared,
    util::clock::Time,
};

impl EpisodeService {
    pub async fn reset(&self, caller: &Caller, body: &Value, resend: Resend<'_>) -> Result<Started, Error> {
        let arrived = Instant::now();
        in_time(arrived, async {
            let reset_request = self.read_reset_request(caller, body, resend, None).await?;
            let (started, sending) = self.start(caller, &reset_request, arrived).await?;
            sending.answered();
            Ok(started)
        })
        .await
    }

    pub(super) async fn start(
        &self,
        caller: &Caller,
        reset_request: &ResetRequest,
        arrived: Instant,
    ) -> Result<(Started, Sending), Error> {
        let deadline = arrived + ANSWER_WITHIN;
        loop {
            let sending = self.await_place(caller, reset_request, arrived).await?;
            let episode = self.await_preparation(&sending.id, deadline).await?;
            let Some(reason) = episode.never_began() else {
                let started = self.hand_over(&episode, deadline).await?;
                tracing::info!(episode = sending.id, caller = caller.name(), "episode started");
                return Ok((started, sending));
            };
            // A failure is an answer too: the same options without a key now start a new episode.
            sending.answered();
            // After a restart the controller gives up a preparation that it cannot resume.
            let is_replaced = reason == INTERRUPTED && reset_request.spec.request.is_some();
            if !is_replaced {
                return Err(Error::NotStaged {
                    id: episode.name_any(),
                    reason: reason.to_owned(),
                });
            }
        }
    }

    /// Answers at once. The caller's next reset with the same options gets the episode.
    pub async fn prepare(&self, caller: &Caller, body: &Value) -> Result<Prepared, Error> {
        in_time(Instant::now(), async {
            let mut reset_request = self.reset_request(caller, body).await?;
            if !self
                .pick_scenario(Some(&reset_request.spec.scenario), reset_request.spec.seed)?
                .spec
                .can_wait()
            {
                let why = "breaks a node or a team's namespace, and so cannot be prepared ahead";
                return Err(Error::Conflict(format!(
                    "scenario {} {why}",
                    reset_request.spec.scenario
                )));
            }
            reset_request.spec.prepared_for = Some(caller.name().to_owned());
            let _admission_lock = self.episodes.admission_lock.lock().await;
            if let Some(same) = self
                .prepared_episodes(caller)
                .find(|prepared| prepared.spec == reset_request.spec)
            {
                return Ok(Prepared {
                    id: same.name_any(),
                    phase: same.phase(),
                });
            }
            let episode = reset_request.new_episode();
            if let Admission::Refused(why) = self.episodes.admit(&episode, true)? {
                return Err(Error::Busy(why));
            }
            self.create(caller, &episode).await?;
            Ok(Prepared {
                id: episode.name_any(),
                phase: Phase::Pending,
            })
        })
        .await
    }

    /// The episode, once it runs or has failed.
    async fn await_preparation(&self, id: &str, deadline: Instant) -> Result<Shared<Episode>, Error> {
        let cluster = self.cluster();
        cluster::until(deadline, || {
            match cluster.caches.of::<Episode>().get(&cluster.settings.namespace, id) {
                Some(episode) if episode.phase() >= Phase::Running => Ok(episode),
                Some(episode) if episode.request().is_some() => Err(Error::StillPreparing),
                _ => Err(Error::NotStaged {
                    id: id.to_owned(),
                    reason: "it was not ready in time".to_owned(),
                }),
            }
        })
        .await
    }

    async fn hand_over(&self, episode: &Episode, deadline: Instant) -> Result<Started, Error> {
        let (cluster, episode_ref) = (self.cluster(), running(episode)?);
        let (awaited_until, now) = (episode_ref.status.awaits_reset_until, self.episodes.now());
        if awaited_until.is_some_and(|until| until.since(now) < ANSWER_WITHIN) {
            self.await_answer_until(episode, Some(now + AWAIT_RETRY)).await?;
        }
        let token = connection::mint_token(
            &cluster.system_api(),
            episode_ref.account,
            self.episodes.token_lifetime(episode_ref),
        )
        .await?;
        let observation = match episode_ref.status.steps.is_empty() {
            true => cluster::until(deadline, || prepare::symptomatic(&self.episodes, episode_ref)).await?,
            // The reset has been sent again after its first answer was acted on.
            false => self.episodes.observe(episode_ref)?,
        };
        // Last, so that the episode still ends by itself if this sending fails.
        if awaited_until.is_some() {
            self.await_answer_until(episode, None).await?;
        }
        Ok(Started {
            id: episode.name_any(),
            token,
            namespace: episode_ref.namespace.to_owned(),
            observation: shown(observation, episode),
        })
    }

    async fn await_answer_until(&self, episode: &Episode, time: Option<Time>) -> Result<(), Error> {
        let _lock = self.episodes.lock(&episode.name_any()).await;
        let stored = read_live(&self.episodes, &episode.name_any()).await?;
        // Another sending of the same reset may have been answered meanwhile.
        if running(&stored)?.status.awaits_reset_until.is_some() {
            self.episodes
                .update(&stored, |status| status.awaits_reset_until = time)
                .await?;
        }
        Ok(())
    }
}
