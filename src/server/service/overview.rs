//! Gathers what the dashboard shows, part by part as the caller's rights allow.

use kube::ResourceExt;

use super::{Caller, Error, Service, access::Right};
use crate::{
    objects::labels,
    observation,
    server::types::overview::{NamespaceTile, Overview},
    util::clock::Time,
};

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
        let mut overview = Overview {
            pause: self.live.pause_state(caller).await?,
            ..Overview::default()
        };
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
            self.episodes.add_tiles(caller, &mut overview)?;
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
}
