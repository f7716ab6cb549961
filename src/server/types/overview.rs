//! What the dashboard shows.

use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    episodes::types::{Outcome, Phase},
    objects::health::state::PodStatus,
    observation::types::{EventView, NodeView, Observation, Vitals},
    util::clock::Time,
};

const MAX_EVENTS: usize = 40;

/// The cluster at a glance. It holds only what the caller may read.
#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct Overview {
    pub nodes: Vec<NodeView>,
    /// Those of `episodes` and `namespaces`.
    pub pods: Vec<PodTile>,
    /// All that run and the latest others, newest first.
    pub episodes: Vec<EpisodeTile>,
    /// The first 20 that are labelled for faults.
    pub namespaces: Vec<NamespaceTile>,
    /// The latest 40, oldest first.
    pub events: Vec<EventView>,
    pub pause: super::live::PauseState,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct PodTile {
    pub name: String,
    pub namespace: String,
    pub node: Option<String>,
    pub deployment: Option<String>,
    pub status: PodStatus,
    pub reason: String,
    pub ready: bool,
    pub restarts: u32,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct EpisodeTile {
    pub id: String,
    /// Null until the episode ends, if the reset did not name it. A lent token is told only what a lent reset named.
    pub scenario: Option<String>,
    /// The same, and null whenever `scenario` is.
    pub seed: Option<i64>,
    pub phase: Phase,
    pub created_at: Time,
    pub steps: usize,
    pub outcome: Option<Outcome>,
    /// While it runs.
    pub vitals: Option<Vitals>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct NamespaceTile {
    pub name: String,
    pub vitals: Vitals,
}

impl Overview {
    /// Takes in a namespace's pods and events, and gives its vitals.
    pub fn include(&mut self, seen: Observation) -> Vitals {
        let vitals = seen.vitals();
        self.pods.extend(seen.pods.into_iter().map(|pod| PodTile {
            name: pod.identity.name,
            namespace: pod.identity.namespace,
            node: pod.node,
            deployment: pod.deployment,
            status: pod.status,
            reason: pod.reason,
            ready: pod.ready,
            restarts: pod.restarts,
        }));
        // Every observation has the nodes' events.
        self.events.extend(seen.events);
        self.events
            .sort_by(|a, b| (a.timestamp, &a.event_id).cmp(&(b.timestamp, &b.event_id)));
        self.events.dedup_by(|a, b| a.event_id == b.event_id);
        self.events.drain(..self.events.len().saturating_sub(MAX_EVENTS));
        vitals
    }
}
