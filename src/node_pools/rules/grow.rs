//! Which nodes to add: for Pending pods that would fit on them, and to reach the lower bounds.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::{Member, Room, World, excess, shortfall};
use crate::{
    node_pools::crd::{Addition, GROWTH_BLOCKED, MachineType, NodePool, NodePoolSpec, PoolStatus, ProviderName},
    objects::{
        drain,
        health::{node, pod, state::NodeStatus},
        labels,
    },
};

#[derive(Default)]
pub struct Growth {
    pub add: Vec<Addition>,
    /// Nodes on which a Pending pod should land. Removing one would only have it added again.
    pub awaited: Vec<String>,
}

/// A parked node, or a machine that could be made.
#[derive(Clone)]
struct Offer<'a> {
    machine: &'a MachineType,
    room: Room<'a>,
}

struct Cycle<'a> {
    spec: &'a NodePoolSpec,
    offers: Vec<Offer<'a>>,
    machines: Vec<&'a MachineType>,
    taken: Vec<Offer<'a>>,
    blocked: Option<String>,
}

pub fn plan(pool: &NodePool, world: &World<'_>, members: &[Member<'_>], status: &mut PoolStatus) -> Growth {
    let active = || members.iter().filter(|member| !member.parked);
    let mut cycle = Cycle {
        spec: &pool.spec,
        offers: offers(&pool.spec, world, members),
        machines: active().map(|member| member.machine).collect(),
        taken: Vec::new(),
        blocked: None,
    };
    let in_service = active().filter(|member| node::status(member.node) == NodeStatus::Ready);
    let mut rooms: Vec<Room<'_>> = in_service.map(|member| member.room.clone()).collect();
    let mut growth = Growth::default();
    for pending in world.pods.iter().copied().filter(|found| waits_for_room(found)) {
        // A pod that fits a node that is already there is about to land, or waits for something that no node gives.
        if let Some(room) = rooms.iter_mut().find(|room| room.takes(pending)) {
            room.pods.push(pending);
            growth.awaited.push(room.name.clone());
        } else if let Some(offer) = cycle.taken.iter_mut().find(|offer| offer.room.takes(pending)) {
            offer.room.pods.push(pending);
        } else if let Some(offer) = cycle.take(|offer| offer.room.takes(pending)) {
            offer.room.pods.push(pending);
        }
    }
    while let Some(bound) = shortfall(cycle.spec, &cycle.machines) {
        if cycle.offers.is_empty() {
            cycle.blocked = Some(format!("no parked node is left to reach {bound}"));
        }
        if cycle.take(|_| true).is_none() {
            break;
        }
    }

    // Until then the condition keeps the provider's own words.
    if status.no_growth_before.is_some_and(|time| world.now < time) {
        return growth;
    }
    let reason = if cycle.blocked.is_some() { "AtLimit" } else { "Free" };
    status.conditions.set(
        GROWTH_BLOCKED,
        cycle.blocked.is_some(),
        reason,
        &cycle.blocked.unwrap_or_default(),
        world.now,
    );
    for Offer { machine, room } in cycle.taken {
        let name = if room.name.is_empty() { new_name(pool, world, status) } else { room.name };
        growth.add.push(Addition { name, machine_type: machine.name.clone() });
    }
    growth
}

impl<'a> Cycle<'a> {
    /// The first suitable offer that the upper bounds allow.
    fn take(&mut self, suits: impl Fn(&Offer<'a>) -> bool) -> Option<&mut Offer<'a>> {
        let bound = |offer: &Offer<'a>| excess(self.spec, &[&self.machines[..], &[offer.machine]].concat());
        let Some(index) = self.offers.iter().position(|offer| suits(offer) && bound(offer).is_none()) else {
            let stopped_by = self.offers.iter().filter(|offer| suits(offer)).find_map(bound);
            self.blocked = stopped_by
                .map(|bound| format!("another node is needed, and would exceed {bound}"))
                .or(self.blocked.take());
            return None;
        };
        if self.taken.len() as i32 >= self.spec.max_nodes_per_cycle {
            return None;
        }
        let offer = match self.spec.provider {
            ProviderName::Standby => self.offers.remove(index),
            ProviderName::Webhook => self.offers[index].clone(),
        };
        self.machines.push(offer.machine);
        self.taken.push(offer);
        self.taken.last_mut()
    }
}

/// The default type first, then by price.
fn offers<'a>(spec: &'a NodePoolSpec, world: &World<'_>, members: &[Member<'a>]) -> Vec<Offer<'a>> {
    let mut offers: Vec<Offer<'a>> = match spec.provider {
        ProviderName::Standby => (members.iter())
            .filter(|member| member.parked && node::is_ready(member.node))
            .map(|member| Offer { machine: member.machine, room: member.room.clone() })
            .collect(),
        ProviderName::Webhook => (spec.machine_types.iter())
            .map(|machine| {
                let twin = members.iter().find(|member| member.machine.name == machine.name);
                let mut samples = twin.map(|twin| twin.node).into_iter().chain(world.nodes.iter().copied());
                let architecture = samples.find_map(|node| labels::label(&node.metadata, "kubernetes.io/arch"));
                Offer { machine, room: Room::new_machine(spec, machine, twin.map(|twin| &twin.room), architecture) }
            })
            .collect(),
    };
    offers.sort_by(|a, b| b.machine.default.cmp(&a.machine.default).then(a.machine.price.total_cmp(&b.machine.price)));
    offers
}

/// Not a pod that waits for a volume, for another pod to be near, or for a preemption.
fn waits_for_room(found: &Pod) -> bool {
    let affinity = found.spec.as_ref().and_then(|spec| spec.affinity.as_ref()?.pod_affinity.as_ref());
    pod::is_active(found)
        && !drain::belongs_to_its_node(found)
        && pod::unschedulable(found).is_some_and(|why| !why.to_lowercase().contains("volume"))
        && affinity.is_none_or(|affinity| affinity.required_during_scheduling_ignored_during_execution.is_none())
        && found.status.as_ref().is_none_or(|status| status.nominated_node_name.is_none())
}

fn new_name(pool: &NodePool, world: &World<'_>, status: &mut PoolStatus) -> String {
    let prefix = pool.spec.name_prefix.clone().unwrap_or_else(|| pool.name_any());
    loop {
        status.named += 1;
        let name = format!("{}-{}", prefix.trim_end_matches('-'), status.named);
        if world.nodes.iter().all(|node| node.name_any() != name) {
            return name;
        }
    }
}
