//! Who holds a namespace or the nodes. Faults, episodes, policies and pools all ask here before they write.
//!
//! A Fault or an Episode holds from its creation, so of two that come at once neither misses the other.

use std::fmt;

use super::Cluster;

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
        if namespace.is_empty() {
            Self::Nodes
        } else {
            Self::Namespace(namespace)
        }
    }
}

/// One feature's holders of a place. Each feature that takes holds has one, and the server lists them all.
pub type Source = fn(&Cluster, Place<'_>) -> Vec<Holder>;

/// From the caches, whose freshness the caller has checked.
pub fn holders(cluster: &Cluster, place: Place<'_>) -> Vec<Holder> {
    cluster
        .hold_sources
        .iter()
        .flat_map(|source| source(cluster, place))
        .collect()
}

pub fn is_held_by_an_episode(cluster: &Cluster, place: Place<'_>) -> bool {
    holders(cluster, place)
        .iter()
        .any(|holder| matches!(holder, Holder::Episode { .. }))
}
