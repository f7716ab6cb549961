//! The answer to a step that has been sent before, with the same `Idempotency-Key` or to ask for its verdict.

use super::{EpisodeService, Error, idempotency, shown};
use crate::{
    episodes::{
        EpisodeRef,
        crd::Episode,
        types::{IdempotencyRecord, Outcome, StepInfo, StepRecord, Stepped},
    },
    objects::snapshot::Probes,
    observation::{self, types::Observation},
};

pub enum Earlier {
    None,
    Answered(Box<Stepped>),
    /// The server died during it, and no step has followed.
    Unfinished,
}

impl EpisodeService {
    pub(super) fn earlier_step(
        &self,
        episode: &Episode,
        request: Option<&IdempotencyRecord>,
    ) -> Result<Earlier, Error> {
        let (Some(request), Ok(episode_ref)) = (request, EpisodeRef::of(episode)) else {
            return Ok(Earlier::None);
        };
        let steps = &episode_ref.status.steps;
        for (number, record) in (1..).zip(steps) {
            if !idempotency::repeats(request, record.request.as_ref())? {
                continue;
            }
            let is_latest = number == steps.len();
            if is_latest && record.reward.is_none() && episode_ref.status.result.is_none() {
                return Ok(Earlier::Unfinished);
            }
            let id = episode.metadata.name.as_deref().unwrap_or_default();
            if let Some(kept) = self
                .replies
                .find(id, request)
                .and_then(|reply| serde_json::from_str(&reply).ok())
            {
                return Ok(Earlier::Answered(kept));
            }
            return Ok(Earlier::Answered(Box::new(self.as_recorded(
                episode_ref,
                number,
                record,
            )?)));
        }
        Ok(Earlier::None)
    }

    /// A pending verdict comes even if nobody asks. The `submit` that then asks for it must not be refused.
    pub(super) fn late_verdict(&self, episode: &Episode) -> Option<Result<Stepped, Error>> {
        let episode_ref = EpisodeRef::of(episode).ok()?;
        let status = episode_ref.status;
        status.awaits_verdict.and(status.result.as_ref())?;
        Some(self.as_recorded(episode_ref, status.steps.len(), status.steps.last()?))
    }

    /// The record has all but the output, and the observation is today's.
    fn as_recorded(&self, episode_ref: EpisodeRef<'_>, number: usize, record: &StepRecord) -> Result<Stepped, Error> {
        let status = episode_ref.status;
        let result = status.result.clone().filter(|_| number == status.steps.len());
        let was_cut_short = |outcome| outcome != Outcome::Resolved && record.action != "submit";
        let truncated = result.as_ref().map(|result| was_cut_short(result.outcome));
        let observation = Observation {
            step: number as u32,
            ..self.observe_any(episode_ref)?
        };
        let of_the_ending = result.as_ref().and_then(|result| result.final_reward);
        Ok(Stepped {
            observation: shown(observation, episode_ref.episode),
            reward: record.reward.or(of_the_ending).unwrap_or_default(),
            done: result.is_some(),
            info: StepInfo {
                output: None,
                exit_code: None,
                error: record.error.clone(),
                result,
                truncated,
                pending: None,
            },
        })
    }

    /// Starts no prober for an episode that has ended.
    fn observe_any(&self, episode_ref: EpisodeRef<'_>) -> Result<Observation, Error> {
        if episode_ref.status.result.is_none() {
            return Ok(self.episodes.observe(episode_ref)?);
        }
        // Whatever is in a team's namespace by now is no longer the episode's to see, and nor is the next episode.
        let snapshot = if self.episodes.sandbox(episode_ref).is_shared() || episode_ref.status.reuse.is_some() {
            Default::default()
        } else {
            self.cluster().caches.snapshot(episode_ref.namespace)?
        };
        let seen = observation::build(
            &snapshot,
            &self.cluster().usage.latest(),
            &Probes::default(),
            episode_ref.created(),
        );
        Ok(Observation {
            objective: episode_ref.rules.objective.clone(),
            ..seen
        })
    }
}
