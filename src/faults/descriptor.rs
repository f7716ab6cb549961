//! What a kind of fault says about itself. The CRD's rules, the admission policy, the flags and the docs are made from it.

use super::Injector;

pub struct FaultKind {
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
            Self::Peer => "peer",
            Self::Container => "container",
            Self::Cores => "cores",
            Self::Memory => "memory",
            Self::Interval => "interval",
        }
    }

    /// Whether it has no default, so that a kind that takes it needs it.
    pub fn is_required(self) -> bool {
        match self {
            Self::Patch | Self::Load | Self::Peer => true,
            Self::Container | Self::Cores | Self::Memory | Self::Interval => false,
        }
    }
}
