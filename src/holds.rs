//! Who holds a namespace or the nodes. Faults, episodes, policies and pools all ask here before they write.
//!
//! A Fault or an Episode holds from its creation, so of two that come at once neither misses the other.

use std::fmt;

use kube::{Api, ResourceExt, api::ListParams, core::DeserializeGuard};

use crate::{
    cluster::Cluster,
    crd::{
        episode::Episode,
        fault::{Fault, FaultPhase},
    },
    model::episode::Phase,
    safety::reach,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Holder {
    /// By name. An episode's own Faults count as that episode.
    Fault(String),
    Episode {
        uid: String,
        /// It has ended, and is being cleaned up.
        leaving: bool,
    },
}

impl fmt::Display for Holder {
    /// Which episode it is, and what it has broken, is its secret.
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fault(name) => write!(out, "Fault {name}"),
            Self::Episode { .. } => out.write_str("an episode"),
        }
    }
}

/// What can be held.
#[derive(Clone, Copy)]
pub enum Place<'a> {
    /// A team's own namespace.
    Namespace(&'a str),
    Nodes,
}

impl<'a> Place<'a> {
    /// Of a Fault whose target is in this namespace, which is empty for a node.
    pub fn of_target(namespace: &'a str) -> Self {
        if namespace.is_empty() { Self::Nodes } else { Self::Namespace(namespace) }
    }
}

/// From the caches, whose freshness the caller has checked.
pub fn holders(cluster: &Cluster, place: Place<'_>) -> Vec<Holder> {
    let home = &cluster.settings.namespace;
    let mut episodes = cluster.caches.episodes.list(home);
    episodes.retain(|episode| {
        !episode.is_cleaned_up()
            && match place {
                Place::Namespace(name) => existing_namespace(cluster, episode).as_deref() == Some(name),
                Place::Nodes => is_exclusive(cluster, episode),
            }
    });
    let mut faults = cluster.caches.faults.all();
    faults.retain(|fault| {
        !fault.phase().is_over() && !fault.spec.dry_run && fault.episode(home).is_none() && is_in(fault, place, home)
    });
    let episodes = episodes.iter().map(|episode| Holder::Episode {
        uid: episode.uid().unwrap_or_default(),
        leaving: episode.phase() == Phase::Finished,
    });
    episodes.chain(faults.iter().map(|fault| Holder::Fault(fault.name_any()))).collect()
}

pub fn is_held_by_an_episode(cluster: &Cluster, place: Place<'_>) -> bool {
    holders(cluster, place).iter().any(|holder| matches!(holder, Holder::Episode { .. }))
}

/// The Faults that have been admitted there. Read live: a cache may not yet show the one of a moment ago.
pub async fn faults_in_force(cluster: &Cluster, place: Place<'_>) -> kube::Result<Vec<Fault>> {
    let home = cluster.settings.namespace.as_str();
    let mut namespaces = vec![home];
    if let Place::Namespace(name) = place
        && name != home
    {
        namespaces.push(name);
    }
    let mut found = Vec::new();
    for namespace in namespaces {
        let api = Api::<DeserializeGuard<Fault>>::namespaced(cluster.client.clone(), namespace);
        found.extend(api.list(&ListParams::default()).await?.into_iter().filter_map(|guard| guard.0.ok()));
    }
    found.retain(|fault| fault.phase() != FaultPhase::Pending && !fault.phase().is_over() && is_in(fault, place, home));
    Ok(found)
}

fn is_in(fault: &Fault, place: Place<'_>, home: &str) -> bool {
    reach::target_namespace(fault, home).is_ok_and(|target| match place {
        Place::Namespace(name) => target.as_deref() == Some(name),
        Place::Nodes => target.is_none(),
    })
}

/// The team's namespace that the episode plays in, or is waiting to.
pub fn existing_namespace(cluster: &Cluster, episode: &Episode) -> Option<String> {
    match episode.status.as_ref().and_then(|status| status.rules.as_ref().zip(status.namespace.as_ref())) {
        Some((rules, namespace)) => rules.guest.then(|| namespace.clone()),
        None => cluster.caches.scenarios.get("", &episode.spec.scenario)?.spec.existing_namespace().map(str::to_owned),
    }
}

/// Whether the episode has the nodes to itself, or is waiting to.
pub fn is_exclusive(cluster: &Cluster, episode: &Episode) -> bool {
    match episode.status.as_ref().and_then(|status| status.rules.as_ref()) {
        Some(rules) => rules.exclusive,
        None => cluster.caches.scenarios.get("", &episode.spec.scenario).is_some_and(|found| found.spec.is_exclusive()),
    }
}
