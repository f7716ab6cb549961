//! One file for each type of fault, with its apply and its undo side by side.

mod node_not_ready;
mod overload;
mod patch;

use futures::future::BoxFuture;
pub use node_not_ready::HELPER_GROUP;
pub use overload::Streams;

use crate::{
    clock::Time,
    cluster::{self, Cluster, caches::Stale},
    crd::fault::{Fault, FaultType, Undo},
};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Trying again would not help.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Transient(String),
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match cluster::refusal_code(&error) {
            Some(400 | 403 | 404 | 415 | 422) => Self::Refused(cluster::explain(&error)),
            _ => Self::Transient(cluster::explain(&error)),
        }
    }
}

impl From<Stale> for Error {
    fn from(stale: Stale) -> Self {
        Self::Transient(stale.to_string())
    }
}

pub type Attempt<'a, T> = BoxFuture<'a, Result<T, Error>>;

/// A fault and where it acts.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub cluster: &'a Cluster,
    pub streams: &'a Streams,
    pub fault: &'a Fault,
    /// The target's. Empty for a node.
    pub namespace: &'a str,
    pub deadline: Time,
}

pub enum Effect {
    NotYet,
    Biting(String),
    /// The fault stopped before its deadline, and not because its target was changed.
    Lapsed(String),
}

pub enum Undone {
    Restored,
    /// Nothing of ours was left to restore, for this reason.
    Needless(&'static str),
    Waiting(String),
}

/// Each method may be called again after a crash, and must then do no harm.
pub trait Injector: Sync {
    /// Checks the guards and works out the undo. Changes nothing.
    fn prepare<'a>(&self, site: Site<'a>) -> Attempt<'a, Undo>;
    fn apply<'a>(&self, site: Site<'a>, undo: &'a Undo) -> Attempt<'a, ()>;
    fn confirm<'a>(&self, site: Site<'a>) -> Attempt<'a, Effect>;
    fn undo<'a>(&self, site: Site<'a>, undo: &'a Undo) -> Attempt<'a, Undone>;
    /// `None` when there is no health to judge the target by.
    fn has_recovered(&self, site: Site<'_>) -> Result<Option<bool>, Error>;
}

pub fn injector(fault_type: FaultType) -> &'static dyn Injector {
    match fault_type {
        FaultType::Patch => &patch::PatchFault,
        FaultType::Overload => &overload::Overload,
        FaultType::NodeNotReady => &node_not_ready::NodeNotReady,
    }
}
