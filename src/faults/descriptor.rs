//! What a kind of fault says about itself. The CRD's rules, the admission policy, the flags and the docs are made from it.

use super::Injector;

pub struct FaultKind {
    pub family: Family,
    pub targets: Targets,
    pub author_right: AuthorRight,
    pub needs_helper: bool,
    /// The fields of the spec that it takes, beside those that every fault has.
    pub parameters: &'static [Parameter],
    pub kills: Kills,
    /// For the docs: what it does.
    pub effect: &'static str,
    /// For the docs: when the condition `Observed` becomes true.
    pub observed_when: &'static str,
    pub if_the_server_dies: WithoutServer,
    pub injector: &'static dyn Injector,
}

/// Faults of different families may hit one pod together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// It acts on a whole object, and shares it with no other fault.
    Object,
    Processes,
    Cpu,
    Memory,
    Partition,
    Delay,
    Loss,
    Bandwidth,
    Dns,
    Http,
    DiskSpace,
    DiskSpeed,
}

impl Family {
    pub fn combines_with(self, other: Self) -> bool {
        self != other && self != Self::Object && other != Self::Object
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Targets {
    /// Some pods of a workload or a selector, or one pod. These kinds take `count`, `percent` and `seed`.
    Pods,
    Workload,
    Service,
    Node,
    /// A workload, a Service or a ConfigMap.
    Object,
}

/// What the Fault's author must be allowed to do by hand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AuthorRight {
    PatchTarget,
    DeletePods,
    /// To patch the node, and to evict pods in any namespace.
    DrainNode,
}

/// A field of the spec that only some kinds take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Parameter {
    Patch,
    Load,
    Peer,
    Container,
    Cores,
    Memory,
    Interval,
    /// The field `peer`, where it only narrows the fault.
    OptionalPeer,
    Ports,
    IncludeProbes,
    Latency,
    Loss,
    Bandwidth,
    Dns,
    Http,
    Disk,
    MemoryStress,
}

/// A pod that nothing would bring back from this is no victim.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kills {
    Nothing,
    Container,
    Pod,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WithoutServer {
    EndsOnTime,
    Stops,
    IsUndoneOnReturn,
}

impl Parameter {
    pub fn field(self) -> &'static str {
        match self {
            Self::Patch => "patch",
            Self::Load => "load",
            Self::Peer | Self::OptionalPeer => "peer",
            Self::Container => "container",
            Self::Cores => "cores",
            Self::Memory => "memory",
            Self::Interval => "interval",
            Self::Ports => "ports",
            Self::IncludeProbes => "includeProbes",
            Self::Latency => "latency",
            Self::Loss => "loss",
            Self::Bandwidth => "bandwidth",
            Self::Dns => "dns",
            Self::Http => "http",
            Self::Disk => "disk",
            Self::MemoryStress => "memoryStress",
        }
    }

    /// Whether it has no default, so that a kind that takes it needs it.
    pub fn is_required(self) -> bool {
        match self {
            Self::Patch | Self::Load | Self::Peer | Self::Latency | Self::Loss | Self::Bandwidth => true,
            Self::Dns | Self::Http | Self::Disk | Self::MemoryStress => true,
            Self::Container | Self::Cores | Self::Memory | Self::Interval => false,
            Self::OptionalPeer | Self::Ports | Self::IncludeProbes => false,
        }
    }
}
