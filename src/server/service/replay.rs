//! The answer to a step that has been sent before, with the same `Idempotency-Key`.

use super::{Error, Service, receipts, shown};
use crate::{
    episodes::{
        Play,
        crd::Episode,
        types::{Outcome, Receipt, StepInfo, Stepped},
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

impl Service {
    pub(super) fn earlier_step(&self, episode: &Episode, request: Option<&Receipt>) -> Result<Earlier, Error> {
        let (Some(request), Ok(play)) = (request, Play::of(episode)) else { return Ok(Earlier::None) };
        let steps = &play.status.steps;
        for (number, record) in (1..).zip(steps) {
            if !receipts::repeats(request, record.request.as_ref())? {
                continue;
            }
            let is_latest = number == steps.len();
            if is_latest && record.reward.is_none() && play.status.result.is_none() {
                return Ok(Earlier::Unfinished);
            }
            let id = episode.metadata.name.as_deref().unwrap_or_default();
            if let Some(kept) = self.replies.find(id, request).and_then(|reply| serde_json::from_str(&reply).ok()) {
                return Ok(Earlier::Answered(kept));
            }
            // The record has all but the output, and the observation is today's.
            let result = play.status.result.clone().filter(|_| is_latest);
            let was_cut_short = |outcome| outcome != Outcome::Resolved && record.action != "submit";
            let truncated = result.as_ref().map(|result| was_cut_short(result.outcome));
            return Ok(Earlier::Answered(Box::new(Stepped {
                observation: shown(Observation { step: number as u32, ..self.observe_any(play)? }, episode),
                reward: record.reward.unwrap_or_default(),
                done: result.is_some(),
                info: StepInfo { output: None, error: record.error.clone(), result, truncated },
            })));
        }
        Ok(Earlier::None)
    }

    /// Starts no prober for an episode that has ended.
    fn observe_any(&self, play: Play<'_>) -> Result<Observation, Error> {
        if play.status.result.is_none() {
            return Ok(self.episodes.observe(play)?);
        }
        // Whatever is in a team's namespace by now is no longer the episode's to see.
        let snapshot =
            if play.rules.guest { Default::default() } else { self.cluster().caches.snapshot(play.namespace)? };
        let seen = observation::build(&snapshot, &self.cluster().usage.latest(), &Probes::default(), play.created());
        Ok(Observation { objective: play.rules.objective.clone(), ..seen })
    }
}
