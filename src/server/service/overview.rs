//! Gathers what the dashboard shows, part by part as the caller's rights allow.

use std::cmp::Reverse;

use kube::ResourceExt;

use super::{
    Caller, Error, Service,
    access::Right,
    episodes::{running, secrets},
};
use crate::{
    episodes::types::Phase,
    objects::labels,
    observation,
    server::types::overview::{EpisodeTile, NamespaceTile, Overview},
    util::clock::Time,
};

const MAX_FINISHED: usize = 30;
const MAX_NAMESPACES: usize = 20;

impl Service {
    pub async fn overview(&self, caller: &Caller) -> Result<Overview, Error> {
        super::await_fresh(&self.cluster).await?;
        let cluster = &self.cluster;
        let list = |group, resource, namespace| Right::On {
            verb: "list",
            group,
            resource,
            namespace,
        };
        let mut overview = Overview::default();
        if self.access.may(caller, list("", "nodes", "")).await? {
            let (snapshot, usage) = (cluster.caches.snapshot("")?, cluster.usage.latest());
            overview.nodes = observation::build(&snapshot, &usage, &Default::default(), Time::now()).nodes;
        }
        // A tile tells the scenario and the seed, which the right to list Episodes tells too.
        if self
            .access
            .may(caller, list("breakfix.dev", "episodes", &cluster.settings.namespace))
            .await?
            && self.access.may(caller, Right::Play("")).await?
        {
            self.add_episodes(caller, &mut overview)?;
        }
        let mut enabled = cluster.caches.namespaces.list("");
        enabled.retain(|found| labels::is_true(&found.metadata, labels::ENABLED));
        for name in enabled.iter().map(|found| found.name_any()) {
            if overview.namespaces.len() < MAX_NAMESPACES && self.access.may(caller, Right::ReadPods(&name)).await? {
                match self.live.live_observation(caller, &name).await {
                    Ok(seen) => {
                        let vitals = overview.include(seen.observation);
                        overview.namespaces.push(NamespaceTile { name, vitals });
                    }
                    Err(error @ Error::Unavailable(_)) => return Err(error),
                    // It has gone since it was listed, or is not this caller's to see.
                    Err(_) => {}
                }
            }
        }
        Ok(overview)
    }

    fn add_episodes(&self, caller: &Caller, overview: &mut Overview) -> Result<(), Error> {
        let mut episodes: Vec<_> = self.episodes.all_episodes().collect();
        episodes.sort_by_key(|episode| Reverse(episode.metadata.creation_timestamp.clone()));
        let mut finished = 0;
        for episode in episodes {
            finished += usize::from(episode.phase() == Phase::Finished);
            if episode.phase() == Phase::Finished && finished > MAX_FINISHED {
                continue;
            }
            let seen = running(&episode)
                .ok()
                .map(|episode_ref| self.episodes.episodes.observe(episode_ref))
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
