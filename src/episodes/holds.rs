//! The episodes that hold a team's namespace or the nodes.

use kube::ResourceExt;

use super::{crd::Episode, types::Phase};
use crate::{
    cluster::{
        Cluster,
        holds::{Holder, Place},
    },
    scenarios::crd::Scenario,
};

pub fn holders(cluster: &Cluster, place: Place<'_>) -> Vec<Holder> {
    let system_namespace = &cluster.settings.namespace;
    let mut episodes = cluster.caches.of::<Episode>().list(system_namespace);
    episodes.retain(|episode| {
        !episode.is_cleaned_up()
            && match place {
                Place::Namespace(name) => existing_namespace(cluster, episode).as_deref() == Some(name),
                Place::Nodes => is_exclusive(cluster, episode),
            }
    });
    let episodes = episodes.iter().map(|episode| Holder::Episode {
        uid: episode.uid().unwrap_or_default(),
        leaving: episode.phase() == Phase::Finished,
    });
    episodes.collect()
}

/// The team's namespace that the episode plays in, or is waiting to.
pub fn existing_namespace(cluster: &Cluster, episode: &Episode) -> Option<String> {
    match episode
        .status
        .as_ref()
        .and_then(|status| status.rules.as_ref().zip(status.namespace.as_ref()))
    {
        Some((rules, namespace)) => rules.in_existing_namespace.then(|| namespace.clone()),
        None => cluster
            .caches
            .of::<Scenario>()
            .get("", &episode.spec.scenario)?
            .spec
            .existing_namespace()
            .map(str::to_owned),
    }
}

/// Whether the episode has the nodes to itself, or is waiting to.
pub fn is_exclusive(cluster: &Cluster, episode: &Episode) -> bool {
    match episode.status.as_ref().and_then(|status| status.rules.as_ref()) {
        Some(rules) => rules.exclusive,
        None => cluster
            .caches
            .of::<Scenario>()
            .get("", &episode.spec.scenario)
            .is_some_and(|found| found.spec.is_exclusive()),
    }
}
