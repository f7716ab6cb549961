//! Checks a repair against health.

use std::time::Duration;

use super::{World, availability, fingerprint, is_within_the_hour};
use crate::{
    clock::Time,
    crd::policy::{Mode, Record, RemediationPolicySpec, RepairPhase},
    health::Workload,
    model::finding::Repair,
    units::Span,
};

/// How long health must last. A container that is about to be killed is ready for a moment.
const HOLD: Duration = Duration::from_secs(10);

impl Record {
    pub fn finish(&mut self, phase: RepairPhase, message: impl Into<String>, now: Time) {
        (self.phase, self.message, self.finished_at) = (phase, crate::input::clip(&message.into(), 400), Some(now));
        self.edits.clear();
    }
}

pub fn advance(spec: &RemediationPolicySpec, record: &mut Record, world: &World<'_>) {
    let (snapshot, now) = (world.case.snapshot, world.case.now);
    let present = fingerprint(snapshot, &record.object, Some(record.repair));
    let is_ours = record.after.as_ref() == Some(&present);
    let is_put_back = present == record.before && record.after.is_some() && !is_ours;
    match record.phase {
        RepairPhase::Intended => {
            (record.phase, record.after) = (RepairPhase::Verifying, Some(present));
            record.message = "the server was interrupted, so the repair may not have been made".to_owned();
        }
        // Replicas that were added are meant to be taken away again, once the load has passed.
        RepairPhase::Repaired
            if record.repair == Repair::AddReplicas && now.since(record.at) > spec.verify_for.0 + spec.cooldown.0 => {}
        RepairPhase::Verifying | RepairPhase::Repaired if is_put_back && is_within_the_hour(record.at, now) => {
            record.finish(RepairPhase::Reverted, "something else put the old spec back", now);
        }
        RepairPhase::Verifying => judge(spec, record, is_ours, world),
        RepairPhase::Undoing if present == record.before => record.finish(RepairPhase::Undone, "health got worse", now),
        RepairPhase::Undoing if !is_ours => {
            record.finish(RepairPhase::Failed, "health got worse, and another has changed it since", now)
        }
        _ => {}
    }
}

fn judge(spec: &RemediationPolicySpec, record: &mut Record, is_ours: bool, World { case, findings, .. }: &World<'_>) {
    let is_healthy =
        |name: &String| Workload::named(case.snapshot, name).is_some_and(|found| found.health(case.snapshot).healthy);
    let persists = findings.iter().any(|finding| {
        (&finding.object, finding.cause) == (&record.object, record.cause)
            && finding.workloads.iter().any(|name| record.workloads.contains(name))
    });
    let (now, is_well) = (case.now, !persists && record.workloads.iter().all(is_healthy));
    record.well_since = is_well.then(|| record.well_since.unwrap_or(now));
    match record.well_since {
        Some(since) if now.since(since) >= HOLD => {
            record.time_to_repair = Some(Span::seconds(since.since(record.since).as_secs_f64().round() as u64));
            record.finish(RepairPhase::Repaired, "health came back", now);
        }
        None if now.since(record.at) >= spec.verify_for.0 => {
            let is_worse = availability(case.snapshot, &record.workloads) < record.health_before;
            if is_worse && is_ours && !record.undo.is_empty() && spec.mode == Mode::Auto {
                record.phase = RepairPhase::Undoing;
            } else {
                let words =
                    if is_worse { "health got worse, and it could not be undone" } else { "health did not come back" };
                record.finish(RepairPhase::Failed, words, now);
            }
        }
        _ => {}
    }
}
