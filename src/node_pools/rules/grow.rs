//! Which nodes to add: for Pending pods that would fit on them, and to reach the lower bounds.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::{Member, NodeCapacity, PlanInput, Supply, excess, shortfall};
use crate::{
    node_pools::crd::{Addition, GROWTH_BLOCKED, MachineType, NodePool, NodePoolSpec, PoolStatus},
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
struct Candidate<'a> {
    machine: &'a MachineType,
    node_capacity: NodeCapacity<'a>,
}

struct Cycle<'a> {
    spec: &'a NodePoolSpec,
    supply: Supply,
    candidates: Vec<Candidate<'a>>,
    machines: Vec<&'a MachineType>,
    taken: Vec<Candidate<'a>>,
    blocked: Option<String>,
}

pub fn plan(pool: &NodePool, plan_input: &PlanInput<'_>, members: &[Member<'_>], status: &mut PoolStatus) -> Growth {
    let active = || members.iter().filter(|member| !member.parked);
    let mut cycle = Cycle {
        spec: &pool.spec,
        supply: plan_input.supply,
        candidates: candidates(&pool.spec, plan_input, members),
        machines: active().map(|member| member.machine).collect(),
        taken: Vec::new(),
        blocked: None,
    };
    let in_service = active().filter(|member| node::status(member.node) == NodeStatus::Ready);
    let mut node_capacities: Vec<NodeCapacity<'_>> = in_service.map(|member| member.node_capacity.clone()).collect();
    let mut growth = Growth::default();
    for pending in plan_input.pods.iter().copied().filter(|found| waits_for_room(found)) {
        // A pod that fits a node that is already there is about to land, or waits for something that no node gives.
        if let Some(node_capacity) = node_capacities
            .iter_mut()
            .find(|node_capacity| node_capacity.takes(pending))
        {
            node_capacity.pods.push(pending);
            growth.awaited.push(node_capacity.name.clone());
        } else if let Some(candidate) = cycle
            .taken
            .iter_mut()
            .find(|candidate| candidate.node_capacity.takes(pending))
        {
            candidate.node_capacity.pods.push(pending);
        } else if let Some(candidate) = cycle.take(|candidate| candidate.node_capacity.takes(pending)) {
            candidate.node_capacity.pods.push(pending);
        }
    }
    while let Some(bound) = shortfall(cycle.spec, &cycle.machines) {
        if cycle.candidates.is_empty() {
            cycle.blocked = Some(format!("no parked node is left to reach {bound}"));
        }
        if cycle.take(|_| true).is_none() {
            break;
        }
    }

    // Until then the condition keeps the provider's own words.
    if status.no_growth_before.is_some_and(|time| plan_input.now < time) {
        return growth;
    }
    let reason = if cycle.blocked.is_some() { "AtLimit" } else { "Free" };
    status.conditions.set(
        GROWTH_BLOCKED,
        cycle.blocked.is_some(),
        reason,
        &cycle.blocked.unwrap_or_default(),
        plan_input.now,
    );
    for Candidate { machine, node_capacity } in cycle.taken {
        let name = if node_capacity.name.is_empty() {
            new_name(pool, plan_input, status)
        } else {
            node_capacity.name
        };
        growth.add.push(Addition {
            name,
            machine_type: machine.name.clone(),
        });
    }
    growth
}

impl<'a> Cycle<'a> {
    /// The first suitable offer that the upper bounds allow.
    fn take(&mut self, suits: impl Fn(&Candidate<'a>) -> bool) -> Option<&mut Candidate<'a>> {
        let bound = |candidate: &Candidate<'a>| excess(self.spec, &[&self.machines[..], &[candidate.machine]].concat());
        let Some(index) = self
            .candidates
            .iter()
            .position(|candidate| suits(candidate) && bound(candidate).is_none())
        else {
            let stopped_by = self
                .candidates
                .iter()
                .filter(|candidate| suits(candidate))
                .find_map(bound);
            self.blocked = stopped_by
                .map(|bound| format!("another node is needed, and would exceed {bound}"))
                .or(self.blocked.take());
            return None;
        };
        if self.taken.len() as i32 >= self.spec.max_nodes_per_cycle {
            return None;
        }
        let candidate = match self.supply {
            Supply::ParkedNodes => self.candidates.remove(index),
            Supply::NewMachines => self.candidates[index].clone(),
        };
        self.machines.push(candidate.machine);
        self.taken.push(candidate);
        self.taken.last_mut()
    }
}

/// The default type first, then by price.
fn candidates<'a>(spec: &'a NodePoolSpec, plan_input: &PlanInput<'_>, members: &[Member<'a>]) -> Vec<Candidate<'a>> {
    let mut candidates: Vec<Candidate<'a>> = match plan_input.supply {
        Supply::ParkedNodes => (members.iter())
            .filter(|member| member.parked && node::is_ready(member.node))
            .map(|member| Candidate {
                machine: member.machine,
                node_capacity: member.node_capacity.clone(),
            })
            .collect(),
        Supply::NewMachines => (spec.machine_types.iter())
            .map(|machine| {
                let twin = members.iter().find(|member| member.machine.name == machine.name);
                let mut samples = twin
                    .map(|twin| twin.node)
                    .into_iter()
                    .chain(plan_input.nodes.iter().copied());
                let architecture = samples.find_map(|node| labels::label(&node.metadata, "kubernetes.io/arch"));
                Candidate {
                    machine,
                    node_capacity: NodeCapacity::new_machine(
                        spec,
                        machine,
                        twin.map(|twin| &twin.node_capacity),
                        architecture,
                    ),
                }
            })
            .collect(),
    };
    candidates.sort_by(|a, b| {
        b.machine
            .default
            .cmp(&a.machine.default)
            .then(a.machine.price.total_cmp(&b.machine.price))
    });
    candidates
}

/// Not a pod that waits for a volume, for another pod to be near, or for a preemption.
fn waits_for_room(found: &Pod) -> bool {
    let affinity = found
        .spec
        .as_ref()
        .and_then(|spec| spec.affinity.as_ref()?.pod_affinity.as_ref());
    pod::is_active(found)
        && !drain::belongs_to_its_node(found)
        && pod::unschedulable(found).is_some_and(|why| !why.to_lowercase().contains("volume"))
        && affinity.is_none_or(|affinity| affinity.required_during_scheduling_ignored_during_execution.is_none())
        && found
            .status
            .as_ref()
            .is_none_or(|status| status.nominated_node_name.is_none())
}

fn new_name(pool: &NodePool, plan_input: &PlanInput<'_>, status: &mut PoolStatus) -> String {
    let prefix = pool.spec.name_prefix.clone().unwrap_or_else(|| pool.name_any());
    loop {
        status.named += 1;
        let name = format!("{}-{}", prefix.trim_end_matches('-'), status.named);
        if plan_input.nodes.iter().all(|node| node.name_any() != name) {
            return name;
        }
    }
}
