//! `Fault`: its kinds, the guards that each must pass, and its controller.

pub mod checks;
pub mod controller;
pub mod crd;
pub mod guards;
pub mod helper;
pub mod holds;
pub mod descriptor;
mod kinds;
mod network;
mod nodes;
mod pods;
mod process;
pub mod rules;
mod trace;
pub mod types;
mod undo_right;

use async_trait::async_trait;
use k8s_openapi::api::core::v1::Pod;
pub use kinds::{node_not_ready::HELPER_GROUP, overload::Streams};
use kube::{Api, api::DynamicObject};
pub use pods::follow;
use rules::policy::FaultPolicy;
pub use trace::Trace;

use self::{
    crd::{Baseline, Fault, FaultType, Reverting, Undo, Victim},
    rules::{
        recovery::{self, Recovery},
        victims::Cap,
    },
};
use crate::{
    cluster::{self, Cluster, caches::Stale},
    objects::snapshot::Snapshot,
    util::{clock::Time, error::Error},
};

const TARGET_GONE: &str = "TargetGone";

/// A fault and where it acts.
#[derive(Clone, Copy)]
pub struct FaultContext<'a> {
    pub cluster: &'a Cluster,
    pub streams: &'a Streams,
    pub fault: &'a Fault,
    /// The target's. Empty for a node.
    pub namespace: &'a str,
    /// Of that namespace, or `None` while the caches are stale. An undo needs none.
    pub snapshot: Option<&'a Snapshot>,
    pub deadline: Time,
}

impl<'a> FaultContext<'a> {
    pub fn policy(self) -> FaultPolicy {
        let (namespace, settings) = (
            self.cluster.caches.namespaces.get("", self.namespace),
            &self.cluster.settings,
        );
        let namespace = namespace.as_ref().map(|seen| &seen.object);
        FaultPolicy::of(self.fault, namespace, &settings.namespace, settings.max_percent)
    }

    fn snapshot(self) -> Result<&'a Snapshot, Stale> {
        self.snapshot.ok_or(Stale)
    }

    fn cap(self) -> Result<Cap, Error> {
        self.cluster.caches.namespaces.get("", self.namespace).ok_or(Stale)?;
        Ok(self.policy().cap?)
    }

    fn record(self) -> Undo {
        self.fault
            .status
            .as_ref()
            .and_then(|status| status.undo.clone())
            .unwrap_or_default()
    }

    fn baseline(self) -> Baseline {
        self.fault
            .status
            .as_ref()
            .and_then(|status| status.baseline.clone())
            .unwrap_or_default()
    }

    fn target_api(self) -> Api<DynamicObject> {
        cluster::dynamic(&self.cluster.client, self.fault.spec.target.kind.kind(), self.namespace)
    }

    /// The named target, read live, unless it has gone or another object has taken its name.
    async fn original(self) -> Result<Option<DynamicObject>, Error> {
        let found = self.target_api().get_opt(&self.fault.spec.target.name).await?;
        Ok(found.filter(|object| object.metadata.uid == Some(self.record().target_uid)))
    }

    /// A selector has no object to lose.
    pub async fn target_is_gone(self) -> Result<bool, Error> {
        Ok(self.fault.spec.target.is_named()
            && self
                .original()
                .await?
                .is_none_or(|target| target.metadata.deletion_timestamp.is_some()))
    }

    /// The undo's verdict for a fault that changed no object, once it has stopped.
    async fn nothing_to_restore(self) -> Result<Undone, Error> {
        Ok(if self.target_is_gone().await? {
            Undone::Needless(TARGET_GONE)
        } else {
            Undone::Restored(String::new())
        })
    }

    /// By the health of what stands behind the target.
    fn recovery(self) -> Result<Recovery, Error> {
        Ok(recovery::of_target(
            &self.fault.spec.target,
            self.fault.victims(),
            self.snapshot()?,
        ))
    }
}

/// What is stored before the first change.
#[derive(Default)]
pub struct Prepared {
    pub undo: Undo,
    pub victims: Vec<Victim>,
    pub baseline: Option<Baseline>,
}

pub enum Applied {
    Done,
    Waiting(String),
    /// There is nothing left to apply it to.
    TargetGone,
}

pub enum Effect {
    NotYet,
    Observed(String),
    /// The target has gone, or someone else has put it back.
    TargetGone,
}

pub enum Undone {
    /// With what was left as others had changed it, if anything.
    Restored(String),
    /// Nothing of ours was left to restore, for this reason.
    Needless(&'static str),
    /// Someone replaced the fault's values with others than the first ones. These stay, as the words say.
    ChangedOutside(String),
    Waiting(String),
    /// It goes on once this has been stored.
    Reached(Reverting),
}

/// Each method may be called again after a crash, and must then do no harm. A refusal ends the fault.
#[async_trait]
pub trait Injector: Sync {
    /// Checks the type's own guards and works out the undo. Changes nothing.
    ///
    /// `others` are the faults in force in the same namespace, or on nodes.
    async fn prepare(&self, ctx: FaultContext<'_>, others: &[Fault]) -> Result<Prepared, Error>;
    async fn apply(&self, ctx: FaultContext<'_>) -> Result<Applied, Error>;
    /// Keeps the fault in force, and looks for its harm.
    async fn confirm(&self, ctx: FaultContext<'_>) -> Result<Effect, Error>;
    /// Reads what the fault has done so far, also while it is being undone. Changes nothing.
    async fn inspect(&self, ctx: FaultContext<'_>) -> Result<Trace, Error>;
    async fn undo(&self, ctx: FaultContext<'_>) -> Result<Undone, Error>;

    async fn recovery(&self, ctx: FaultContext<'_>) -> Result<Recovery, Error> {
        ctx.recovery()
    }

    /// Whether it is time for this replacement to become a victim.
    fn is_due(&self, _: FaultContext<'_>, _replacement: &Pod) -> bool {
        true
    }
}

pub fn injector(fault_type: FaultType) -> &'static dyn Injector {
    fault_type.kind().injector
}

/// For a Fault whose undo is over, and recorded as such.
pub async fn let_go(ctx: FaultContext<'_>) -> Result<(), Error> {
    if ctx.record().changes.is_empty() {
        Ok(())
    } else {
        undo_right::release(ctx).await
    }
}
