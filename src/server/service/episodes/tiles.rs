//! The episodes' part of the dashboard's overview.

use std::cmp::Reverse;

use kube::ResourceExt;

use super::{Caller, EpisodeService, Error, running, secrets};
use crate::{
    episodes::types::Phase,
    server::types::overview::{EpisodeTile, Overview},
    util::clock::Time,
};

const MAX_FINISHED: usize = 30;

impl EpisodeService {
    /// The caller has been found to have the right to list and play all episodes.
    pub fn add_tiles(&self, caller: &Caller, overview: &mut Overview) -> Result<(), Error> {
        let mut episodes: Vec<_> = self.all_episodes().collect();
        episodes.sort_by_key(|episode| Reverse(episode.metadata.creation_timestamp.clone()));
        let mut finished = 0;
        for episode in episodes {
            finished += usize::from(episode.phase() == Phase::Finished);
            if episode.phase() == Phase::Finished && finished > MAX_FINISHED {
                continue;
            }
            let seen = running(&episode)
                .ok()
                .map(|episode_ref| self.episodes.observe(episode_ref))
                .transpose()?;
            let status = episode.status.as_ref();
            let (scenario, seed) = secrets::told(caller.is_lent(), &episode);
            let tile = EpisodeTile {
                id: episode.name_any(),
                scenario,
                seed,
                phase: episode.phase(),
                created_at: episode
                    .metadata
                    .creation_timestamp
                    .as_ref()
                    .map(Time::from)
                    .unwrap_or_default(),
                steps: status.map_or(0, |status| status.steps.len()),
                outcome: status.and_then(|status| Some(status.result.as_ref()?.outcome)),
                vitals: seen.map(|seen| overview.include(seen)),
            };
            overview.episodes.push(tile);
        }
        Ok(())
    }
}
