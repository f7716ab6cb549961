//! Ends a Fault that only a newer release can read, as one is left after `helm rollback`.
//!
//! Whatever its type, its changes are in `status.undo` and its helpers carry its UID, so it can still be undone.

use kube::{
    Resource,
    api::{ObjectMeta, TypeMeta},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::faults::crd::{Fault, FaultPhase, FaultStatus, Target};

const WHY: &str = "this release of breakfix cannot read its spec, which a newer one wrote";

/// A Fault with a spec and a status of any shape.
#[derive(Clone, Debug, Resource, Serialize, Deserialize)]
#[resource(inherit = "Fault")]
pub struct Stored {
    #[serde(flatten)]
    types: Option<TypeMeta>,
    metadata: ObjectMeta,
    #[serde(default)]
    spec: Value,
    pub status: Option<Value>,
}

impl Stored {
    /// The Fault itself or, if it cannot be read, one of a known type that is on its way to the same undo.
    pub fn read(&self) -> serde_json::Result<Fault> {
        Deserialize::deserialize(&json!(self)).or_else(|_| self.as_ending())
    }

    fn as_ending(&self) -> serde_json::Result<Fault> {
        let mut written = self.status.clone().unwrap_or(json!({}));
        if FaultPhase::deserialize(&written["phase"]).is_err() {
            written["phase"] = json!(FaultPhase::Pending);
        }
        let mut status: FaultStatus = Deserialize::deserialize(&written)?;
        if !status.phase.is_over() {
            (status.phase, status.failure) = (FaultPhase::Reverting, Some(WHY.to_owned()));
        }
        let has_changes = status.undo.as_ref().is_some_and(|undo| !undo.changes.is_empty());
        let target = &self.spec["target"];
        let target = match Target::deserialize(target) {
            Err(_) if !has_changes => json!({"kind": "Pod", "selector": "unknown", "namespace": target["namespace"]}),
            known => json!(known?),
        };
        // Every undo removes the Fault's helpers. That of a patch also restores its changes.
        let spec = json!({"type": if has_changes { "patch" } else { "crash-loop" }, "target": target});
        Ok(Fault {
            metadata: self.metadata.clone(),
            spec: Deserialize::deserialize(&spec)?,
            status: Some(status),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{faults::crd::FaultType, testing::object};

    #[test]
    fn a_fault_of_a_newer_release_is_read_as_one_to_undo() {
        let read = |kind: &str, status: Value| {
            let spec = json!({"type": "clock-skew", "skew": {"by": "1s"}, "target": {"kind": kind, "name": "web"}});
            let stored: Stored = object(json!({"metadata": {}, "spec": spec, "status": status}));
            stored.read().map(|fault| (fault.spec.r#type, fault.phase())).ok()
        };
        let changed = |phase: &str| json!({"phase": phase, "undo": {"targetUid": "1", "changes": [{"path": ["a"]}]}});
        assert_eq!(
            read("Deployment", changed("Active")),
            Some((FaultType::Patch, FaultPhase::Reverting))
        );
        assert_eq!(
            read("Deployment", changed("Paused")),
            Some((FaultType::Patch, FaultPhase::Reverting))
        );
        assert_eq!(
            read("Deployment", changed("Finished")),
            Some((FaultType::Patch, FaultPhase::Finished))
        );
        assert_eq!(
            read("CronJob", Value::Null),
            Some((FaultType::CrashLoop, FaultPhase::Reverting))
        );
        assert_eq!(read("CronJob", changed("Active")), None);
    }
}
