//! An episode's scenario, seed and answer, and who is told them.

use kube::ResourceExt;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Caller, EpisodeService, Error, access::Right, in_time, loan, read_live};
use crate::{
    episodes::{
        EpisodeRef,
        crd::Episode,
        types::{Answer, Phase, ResetOptions},
    },
    objects::labels,
};

/// On an Episode: what a lent token is told of it before it ends. Without it, that is nothing.
pub const DISCLOSED: &str = "breakfix.dev/disclosed";
const SCENARIO: &str = "scenario";
const SCENARIO_AND_SEED: &str = "scenario,seed";

/// The value of `DISCLOSED`: what the reset named, if it came with a lent token itself.
///
/// `eval` names both with a token of its own, and its agent must learn neither. A seed alone would tell the scenario.
pub fn disclosure(is_lent: bool, options: &ResetOptions) -> Option<&'static str> {
    match (is_lent, &options.scenario, options.seed) {
        (true, Some(_), Some(_)) => Some(SCENARIO_AND_SEED),
        (true, Some(_), None) => Some(SCENARIO),
        _ => None,
    }
}

/// The scenario and the seed, as far as they are told to a caller who may read the Episode.
pub fn told(is_lent: bool, episode: &Episode) -> (Option<String>, Option<i64>) {
    let (scenario, seed) = (Some(episode.spec.scenario.clone()), Some(episode.spec.seed));
    match labels::annotation(&episode.metadata, DISCLOSED) {
        _ if episode.phase() == Phase::Finished => (scenario, seed),
        // Whoever left the scenario to chance wants to find it, whatever their rights.
        _ if episode.spec.draw_names => (None, None),
        _ if !is_lent => (scenario, seed),
        Some(SCENARIO_AND_SEED) => (scenario, seed),
        Some(SCENARIO) => (scenario, None),
        _ => (None, None),
    }
}

impl EpisodeService {
    pub async fn answer(&self, caller: &Caller, id: &str) -> Result<Answer, Error> {
        self.access.require(caller, Right::ReadEpisode(id)).await?;
        let episode = self.episode(caller, id).await?;
        if caller.is_lent() && self.is_still_played(&episode) {
            return Err(Error::Forbidden(loan::may_not(
                "read the answer of an episode that has not ended",
            )));
        }
        let episode_ref =
            EpisodeRef::of(&episode).map_err(|_| Error::Conflict(format!("episode {id} has not started")))?;
        if is_unmarked(&episode) {
            in_time(Instant::now(), self.mark_answer_read(&episode.name_any())).await?;
            tracing::info!(episode = id, caller = caller.name(), "answer read");
        }
        let rules = episode_ref.rules;
        let mut repair = rules.repair.clone();
        for (action, cause) in repair.iter_mut().filter_map(Value::as_object_mut).zip(&rules.causes) {
            action.entry("diagnosis").or_insert(json!(cause));
        }
        Ok(Answer {
            scenario: episode.spec.scenario.clone(),
            seed: episode.spec.seed,
            repair,
            evidence: rules.evidence.clone(),
            alternatives: rules.alternatives.clone(),
            causes: rules.causes.clone(),
            cures: rules.cures.clone(),
            traps: rules.traps.clone(),
            waive: rules.waive.clone(),
            variables: rules.variables.clone(),
            store: rules.traffic.read.as_ref().map(|store| store.workload.clone()),
            workloads: rules
                .workloads
                .keys()
                .filter(|name| !crate::objects::labels::is_third_party(name))
                .cloned()
                .collect(),
            entry: rules
                .traffic
                .entry()
                .map(|request| request.service.clone())
                .unwrap_or_default(),
            image: self.cluster().settings.image.clone(),
        })
    }

    /// Every episode of the same scenario and seed has the same answer.
    fn is_still_played(&self, Episode { spec, .. }: &Episode) -> bool {
        let mut unfinished = self.all_episodes().filter(|other| other.phase() != Phase::Finished);
        unfinished.any(|other| other.spec.scenario == spec.scenario && other.spec.seed == spec.seed)
    }

    /// Before the answer is given, and between steps, so that no result can miss the mark.
    async fn mark_answer_read(&self, id: &str) -> Result<(), Error> {
        let _lock = self.episodes.lock(id).await;
        let episode = read_live(&self.episodes, id).await?;
        if is_unmarked(&episode) {
            self.episodes
                .update(&episode, |status| status.answer_read = true)
                .await?;
        }
        Ok(())
    }
}

fn is_unmarked(episode: &Episode) -> bool {
    episode
        .status
        .as_ref()
        .is_some_and(|status| status.phase != Phase::Finished && !status.answer_read)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::episodes::crd::EpisodeSpec;

    #[test]
    fn a_lent_token_is_told_only_what_a_lent_reset_named_until_the_end() {
        for (reset_was_lent, options, expected) in [
            (true, json!({"scenario": "a", "seed": 1}), (Some("a"), Some(1))),
            (true, json!({"scenario": "a"}), (Some("a"), None)),
            (true, json!({"seed": 1}), (None, None)),
            (true, json!({}), (None, None)),
            (false, json!({"scenario": "a", "seed": 1}), (None, None)),
        ] {
            let mut episode = Episode::new("ep-1", EpisodeSpec::new("a", 1));
            let disclosed = disclosure(reset_was_lent, &ResetOptions::parse(&options).unwrap());
            episode
                .annotations_mut()
                .extend(disclosed.map(|value| (DISCLOSED.to_owned(), value.to_owned())));
            let all = (Some("a".to_owned()), Some(1));
            assert_eq!(
                told(true, &episode),
                (expected.0.map(str::to_owned), expected.1),
                "{options}"
            );
            episode.spec.draw_names = options.get("scenario").is_none();
            let to_others = if episode.spec.draw_names {
                (None, None)
            } else {
                all.clone()
            };
            assert_eq!(told(false, &episode), to_others);
            episode.status.get_or_insert_default().phase = Phase::Finished;
            assert_eq!(told(true, &episode), all);
        }
    }
}
