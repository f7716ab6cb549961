//! `Fault`: one fault, its targets, its deadline and its undo record.

mod parameters;
mod spec;
mod status;
pub mod validation;

use kube::ResourceExt;
pub use parameters::*;
use serde_json::{Value, json};
pub use spec::*;
pub use status::*;

pub use super::kinds::FaultType;
use super::types::{ConditionView, FaultView};
use crate::{
    objects::{labels, undo::record::Edit},
    util::clock::Time,
};

/// Set to `true`, it ends the fault and leaves the record.
pub const ABORT: &str = "breakfix.dev/abort";
/// Admission lets a user write only their own name in these two.
pub const REQUESTED_BY: &str = "breakfix.dev/requested-by";
pub const ABORTED_BY: &str = "breakfix.dev/aborted-by";

/// The merge patch by which `who` aborts a fault.
pub fn abort_patch(who: &str) -> Value {
    json!({"metadata": {"annotations": {ABORT: "true", ABORTED_BY: who}}})
}

impl Fault {
    /// Without a name, the API server makes one from the type.
    pub fn signed(name: Option<String>, namespace: &str, spec: FaultSpec, author: &str) -> Self {
        let generate_name = name.is_none().then(|| format!("{}-", spec.r#type));
        let annotations = Some([(REQUESTED_BY.to_owned(), author.to_owned())].into());
        let namespace = Some(namespace.to_owned());
        let metadata = kube::api::ObjectMeta {
            name,
            generate_name,
            namespace,
            annotations,
            ..Default::default()
        };
        Self {
            metadata,
            spec,
            status: None,
        }
    }

    pub fn phase(&self) -> FaultPhase {
        self.status.as_ref().map(|status| status.phase).unwrap_or_default()
    }

    pub fn victims(&self) -> &[Victim] {
        self.status.as_ref().map_or(&[], |status| &status.victims)
    }

    /// Those that it holds now, and that count towards the cap.
    pub fn current_victims(&self) -> impl Iterator<Item = &Victim> {
        self.victims()
            .iter()
            .filter(|victim| victim.state != VictimState::Former)
    }

    pub fn holds(&self, condition: &str) -> bool {
        self.status
            .as_ref()
            .is_some_and(|status| status.conditions.holds(condition))
    }

    /// What it changes of its target, if anything.
    pub fn edit(&self) -> Option<Edit> {
        let undo = self
            .status
            .as_ref()?
            .undo
            .clone()
            .filter(|undo| !undo.changes.is_empty())?;
        Some(Edit {
            kind: self.spec.target.kind.kind(),
            name: self.spec.target.name.clone(),
            uid: undo.target_uid,
            at: self
                .metadata
                .creation_timestamp
                .as_ref()
                .map(Time::from)
                .unwrap_or_default(),
            changes: undo.changes,
        })
    }

    pub fn is_deleted(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    /// Anyone can write an owner reference, so it counts only in `system_namespace`, breakfix's own namespace.
    pub fn episode(&self, system_namespace: &str) -> Option<&str> {
        let owner = self.owner_references().iter().find(|owner| owner.kind == "Episode");
        owner
            .filter(|_| self.metadata.namespace.as_deref() == Some(system_namespace))
            .map(|owner| owner.uid.as_str())
    }

    pub fn view(&self, system_namespace: &str) -> FaultView {
        let status = self.status.clone().unwrap_or_default();
        let condition = |name: &str| {
            status.conditions.get(name).map(|found| ConditionView {
                r#type: name.to_owned(),
                status: status.conditions.holds(name),
                reason: found.reason.clone(),
                message: found.message.clone(),
                time: found.last_transition_time,
            })
        };
        let targets = match &status.undo {
            None => Vec::new(),
            Some(_) if status.victims.is_empty() => vec![self.spec.target.to_string()],
            Some(_) => status
                .victims
                .iter()
                .map(|victim| format!("pod/{}", victim.name))
                .collect(),
        };
        let (measurements, failures) = (status.checks.iter()).fold((0, 0), |(all, failed), tally| {
            (all + tally.measurements, failed + tally.failures)
        });
        let longest = status.checks.iter().filter_map(|tally| tally.failing_for).max();
        FaultView {
            checks_failed: (measurements > 0).then(|| f64::from(failures) / f64::from(measurements)),
            seconds_failing: (measurements > 0).then(|| longest.map_or(0.0, |span| span.0.as_secs_f64())),
            name: self.name_any(),
            namespace: self.namespace().unwrap_or_default(),
            r#type: self.spec.r#type.to_string(),
            target: self.spec.target.to_string(),
            phase: format!("{:?}", status.phase),
            targets,
            dry_run: self.spec.dry_run,
            episode: self.episode(system_namespace).is_some(),
            requested_by: labels::annotation(&self.metadata, REQUESTED_BY).map(str::to_owned),
            created_at: self.metadata.creation_timestamp.as_ref().map(Time::from),
            deadline: status.deadline,
            failure: status.failure.clone(),
            seconds_to_recover: status.time_to_recover.map(|span| span.0.as_secs_f64()),
            conditions: [INJECTED, OBSERVED, ABORTED, REVERTED, RECOVERED]
                .into_iter()
                .filter_map(condition)
                .collect(),
        }
    }
}
