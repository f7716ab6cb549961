//! Whether a pod would fit on a node: the part of the scheduler that a pool needs.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{Container, Node, NodeSelectorRequirement, NodeSelectorTerm, Pod, PodSpec, Taint},
    apimachinery::pkg::api::resource::Quantity,
};
use kube::ResourceExt;

use crate::{
    node_pools::crd::{MachineType, NodePoolSpec, PARKED},
    objects::{drain, health::pod, labels, nodes},
    util::units,
};

pub const HOSTNAME: &str = "kubernetes.io/hostname";
const GPU: &str = "nvidia.com/gpu";

type Amounts = BTreeMap<String, f64>;

/// A node, or one that could be added, with the pods that are on it or were placed there in thought.
#[derive(Clone, Debug)]
pub struct NodeCapacity<'a> {
    pub name: String,
    labels: BTreeMap<String, String>,
    taints: Vec<Taint>,
    capacity: Amounts,
    pub pods: Vec<&'a Pod>,
}

impl<'a> NodeCapacity<'a> {
    /// As the node is when it is in service.
    pub fn of(node: &Node, pods: &[&'a Pod]) -> Self {
        let name = node.name_any();
        let taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
        let stays =
            |taint: &&Taint| taint.key != PARKED && (!nodes::is_automatic(taint) || taint.key.ends_with("-pressure"));
        Self {
            labels: node.labels().clone(),
            taints: taints.filter(stays).cloned().collect(),
            capacity: amounts(node.status.as_ref().and_then(|status| status.allocatable.as_ref())),
            pods: pods
                .iter()
                .copied()
                .filter(|found| pod::node_name(found) == Some(&name) && !pod::has_finished(found))
                .collect(),
            name,
        }
    }

    /// A new machine. `twin` is one of its type, which shows what is really left of it once the system has its share.
    pub fn new_machine(
        spec: &NodePoolSpec,
        machine: &MachineType,
        twin: Option<&Self>,
        architecture: Option<&str>,
    ) -> Self {
        let mut capacity = Amounts::from([
            ("cpu".to_owned(), machine.cpu.value()),
            ("memory".to_owned(), machine.memory.value()),
            (
                "ephemeral-storage".to_owned(),
                machine.disk_size.as_ref().map_or(f64::INFINITY, |size| size.value()),
            ),
            ("pods".to_owned(), spec.max_pods.into()),
            (GPU.to_owned(), machine.gpus.into()),
        ]);
        for (name, amount) in &mut capacity {
            *amount = twin.map_or(*amount, |twin| {
                amount.min(twin.capacity.get(name).copied().unwrap_or(0.0))
            });
        }
        let mut labels = BTreeMap::from([("kubernetes.io/os".to_owned(), "linux".to_owned())]);
        labels.extend(architecture.map(|name| ("kubernetes.io/arch".to_owned(), name.to_owned())));
        labels.extend(spec.labels_for(machine));
        let pods = twin
            .iter()
            .flat_map(|twin| &twin.pods)
            .copied()
            .filter(|found| drain::belongs_to_its_node(found))
            .collect();
        Self {
            name: String::new(),
            labels,
            taints: twin.map(|twin| twin.taints.clone()).unwrap_or_default(),
            capacity,
            pods,
        }
    }

    /// As the pool would have it: with its labels, and no more than its `maxPods`.
    pub fn in_pool(mut self, spec: &NodePoolSpec, adding_as: Option<&MachineType>) -> Self {
        self.labels
            .extend(adding_as.into_iter().flat_map(|machine| spec.labels_for(machine)));
        self.capacity
            .entry("pods".to_owned())
            .and_modify(|pods| *pods = pods.min(spec.max_pods.into()));
        self
    }

    pub fn takes(&self, pod: &Pod) -> bool {
        let Some(spec) = &pod.spec else { return false };
        let used = sum(self.pods.iter().map(|other| requests(other)));
        // Sums of thousandths are not exact.
        let has_room = |(name, wanted): (&String, &f64)| {
            *wanted == 0.0 || used.get(name).unwrap_or(&0.0) + wanted <= self.capacity.get(name).unwrap_or(&0.0) + 1e-9
        };
        requests(pod).iter().all(has_room)
            && self.is_wanted_by(spec)
            && self
                .taints
                .iter()
                .all(|taint| taint.effect == "PreferNoSchedule" || tolerates(spec, taint))
            && self
                .pods
                .iter()
                .all(|other| !shuns(pod, other) && !shuns(other, pod) && !shares_a_port(pod, other))
    }

    /// The share that pods other than the node's own request: of the GPUs if it has any, else of CPU or memory.
    pub fn utilization(&self) -> (f64, bool) {
        let used = sum(self
            .pods
            .iter()
            .filter(|found| !drain::belongs_to_its_node(found))
            .map(|found| requests(found)));
        let share =
            |name: &str| Some(used.get(name).unwrap_or(&0.0) / self.capacity.get(name).filter(|total| **total > 0.0)?);
        match self
            .capacity
            .keys()
            .filter(|name| name.ends_with("/gpu"))
            .find_map(|name| share(name))
        {
            Some(of_gpus) => (of_gpus, true),
            None => (share("cpu").unwrap_or(0.0).max(share("memory").unwrap_or(0.0)), false),
        }
    }

    fn is_wanted_by(&self, spec: &PodSpec) -> bool {
        let affinity = spec
            .affinity
            .as_ref()
            .and_then(|affinity| affinity.node_affinity.as_ref());
        let required =
            affinity.and_then(|affinity| affinity.required_during_scheduling_ignored_during_execution.as_ref());
        spec.node_selector
            .iter()
            .flatten()
            .all(|(key, value)| self.labels.get(key) == Some(value))
            && required.is_none_or(|required| required.node_selector_terms.iter().any(|term| self.matches(term)))
    }

    pub fn matches(&self, term: &NodeSelectorTerm) -> bool {
        term.match_expressions
            .iter()
            .flatten()
            .all(|rule| meets(rule, self.labels.get(&rule.key)))
            && term
                .match_fields
                .iter()
                .flatten()
                .all(|rule| meets(rule, Some(&self.name)))
    }
}

fn meets(rule: &NodeSelectorRequirement, value: Option<&String>) -> bool {
    let values = rule.values.as_deref().unwrap_or_default();
    let numbers = || value?.parse::<i64>().ok().zip(values.first()?.parse::<i64>().ok());
    match rule.operator.as_str() {
        "In" => value.is_some_and(|value| values.contains(value)),
        "NotIn" => value.is_none_or(|value| !values.contains(value)),
        "Exists" => value.is_some(),
        "DoesNotExist" => value.is_none(),
        "Gt" => numbers().is_some_and(|(value, bound)| value > bound),
        "Lt" => numbers().is_some_and(|(value, bound)| value < bound),
        _ => false,
    }
}

fn tolerates(spec: &PodSpec, taint: &Taint) -> bool {
    let text = |field: &Option<String>| field.clone().unwrap_or_default();
    spec.tolerations.iter().flatten().any(|toleration| {
        ["", &taint.effect].contains(&&*text(&toleration.effect))
            && ["", &taint.key].contains(&&*text(&toleration.key))
            && (text(&toleration.operator) == "Exists" || text(&toleration.value) == text(&taint.value))
    })
}

/// By required anti-affinity on the host.
fn shuns(pod: &Pod, other: &Pod) -> bool {
    let anti = pod
        .spec
        .as_ref()
        .and_then(|spec| spec.affinity.as_ref()?.pod_anti_affinity.as_ref());
    let terms = anti.into_iter().flat_map(|anti| {
        anti.required_during_scheduling_ignored_during_execution
            .iter()
            .flatten()
    });
    terms.filter(|term| term.topology_key == HOSTNAME).any(|term| {
        let in_scope = match &term.namespaces {
            _ if term.namespace_selector.is_some() => true,
            Some(named) => named.iter().any(|name| Some(name) == other.metadata.namespace.as_ref()),
            None => pod.metadata.namespace == other.metadata.namespace,
        };
        in_scope
            && term
                .label_selector
                .as_ref()
                .is_some_and(|selector| labels::selects(selector, &other.metadata))
    })
}

fn shares_a_port(pod: &Pod, other: &Pod) -> bool {
    fn host_ports(pod: &Pod) -> impl Iterator<Item = (i32, Option<&String>)> {
        let ports = pod
            .spec
            .iter()
            .flat_map(|spec| &spec.containers)
            .flat_map(|container| container.ports.iter().flatten());
        ports.filter_map(|port| Some((port.host_port.filter(|number| *number > 0)?, port.protocol.as_ref())))
    }
    host_ports(pod).any(|port| host_ports(other).any(|taken| taken == port))
}

fn amounts(written: Option<&BTreeMap<String, Quantity>>) -> Amounts {
    written
        .into_iter()
        .flatten()
        .filter_map(|(name, amount)| Some((name.clone(), units::quantity(&amount.0)?)))
        .collect()
}

fn sum(all: impl Iterator<Item = Amounts>) -> Amounts {
    let mut total = Amounts::new();
    for (name, amount) in all.flatten() {
        *total.entry(name).or_default() += amount;
    }
    total
}

/// The lasting containers together, or the largest init container if that is more.
fn requests(pod: &Pod) -> Amounts {
    let Some(spec) = &pod.spec else { return Amounts::new() };
    let of = |container: &Container| {
        amounts(
            container
                .resources
                .as_ref()
                .and_then(|resources| resources.requests.as_ref()),
        )
    };
    let (sidecars, init): (Vec<&Container>, _) = spec
        .init_containers
        .iter()
        .flatten()
        .partition(|found| pod::is_sidecar(pod, &found.name));
    let mut most = sum(spec.containers.iter().chain(sidecars).map(of));
    for (name, amount) in init.into_iter().flat_map(of) {
        most.entry(name)
            .and_modify(|lasting| *lasting = lasting.max(amount))
            .or_insert(amount);
    }
    sum([
        most,
        amounts(spec.overhead.as_ref()),
        Amounts::from([("pods".to_owned(), 1.0)]),
    ]
    .into_iter())
}
