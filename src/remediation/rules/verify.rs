//! Checks a repair against health.

use std::time::Duration;

use kube::ResourceExt;

use super::{PlanInput, availability, faults::Reach, fingerprint, is_within_the_hour};
use crate::{
    diagnosis::types::{Findings, Repair},
    remediation::crd::{Record, RemediationPolicySpec, RepairPhase},
    util::{clock::Time, input, units::HumanDuration},
};

/// How long health must last. A container that is about to be killed is ready for a moment.
const HOLD: Duration = Duration::from_secs(10);

impl Record {
    pub fn finish(&mut self, phase: RepairPhase, message: impl Into<String>, now: Time) {
        (self.phase, self.message, self.finished_at) = (phase, input::clip(&message.into(), 400), Some(now));
        if self.fault.is_none() || phase == RepairPhase::Undone {
            self.edits.clear();
        }
    }

    fn take_back(&mut self, why: &str) {
        (self.phase, self.message, self.finished_at) = (RepairPhase::Undoing, why.to_owned(), None);
    }
}

pub fn advance(spec: &RemediationPolicySpec, record: &mut Record, plan_input: &PlanInput<'_>) {
    let (snapshot, now) = (plan_input.case.snapshot, plan_input.case.now);
    let is_its_fault = |fault: &&Reach| Some(&fault.uid) == record.fault.as_ref() && fault.invites_repairs;
    if record.fault.is_some() && !record.edits.is_empty() && !plan_input.faults.iter().any(|it| is_its_fault(&it)) {
        return record.take_back("its Fault has ended");
    }
    if record.finished_at.is_some() && !is_within_the_hour(record.at, now) {
        return;
    }
    let present = fingerprint(snapshot, &record.object, Some(record.repair));
    let is_ours = record.after.as_ref() == Some(&present);
    let is_put_back = present == record.before && record.after.is_some() && !is_ours;
    let is_disturbed = plan_input
        .faults
        .iter()
        .any(|it| !it.invites_repairs && it.touches(&record.object, &record.workloads));
    match record.phase {
        RepairPhase::Intended => {
            (record.phase, record.after) = (RepairPhase::Verifying, Some(present));
            record.message = "the server was interrupted, so the repair may not have been made".to_owned();
        }
        // Replicas that were added are meant to be taken away again, once the load has passed.
        RepairPhase::Repaired
            if record.repair == Repair::AddReplicas && now.since(record.at) > spec.verify_for.0 + spec.cooldown.0 => {}
        RepairPhase::Verifying | RepairPhase::Repaired if is_put_back => {
            record.finish(RepairPhase::Reverted, "something else put the old spec back", now);
        }
        // A leak outgrows any limit, so this must count towards `maxAttempts`.
        RepairPhase::Repaired
            if record.repair == Repair::RaiseMemory && !is_disturbed && is_found(record, plan_input.report) =>
        {
            record.time_to_repair = None;
            record.finish(RepairPhase::Failed, "it was killed again. The higher limit stays", now);
        }
        RepairPhase::Verifying if !is_disturbed => judge(spec, record, is_ours, plan_input),
        _ => {}
    }
}

fn is_found(record: &Record, report: &Findings) -> bool {
    report.findings.iter().any(|finding| {
        (&finding.object, finding.cause) == (&record.object, record.cause)
            && finding.workloads.iter().any(|name| record.workloads.contains(name))
    })
}

fn judge(
    spec: &RemediationPolicySpec,
    record: &mut Record,
    is_ours: bool,
    PlanInput { case, report, .. }: &PlanInput<'_>,
) {
    let is_healthy = |name: &String| case.workload(name).is_some_and(|found| case.health(found).healthy);
    let persists = is_found(record, report);
    let is_unsettled = report.in_progress.iter().any(|symptom| symptom.object == record.object);
    // An overload that cannot be measured has not been seen to pass.
    let mut pods = record
        .workloads
        .iter()
        .filter_map(|name| case.workload(name))
        .flat_map(|found| case.pods(found));
    let is_unmeasured =
        record.repair == Repair::AddReplicas && pods.any(|it| !case.measured.cpu.contains_key(&it.name_any()));
    let is_well = !persists && !is_unsettled && !is_unmeasured && record.workloads.iter().all(is_healthy);
    let now = case.now;
    record.well_since = is_well.then(|| record.well_since.unwrap_or(now));
    match record.well_since {
        Some(since) if now.since(since) >= HOLD => {
            record.time_to_repair = Some(HumanDuration::seconds(
                since.since(record.since).as_secs_f64().round() as u64
            ));
            record.finish(RepairPhase::Repaired, "health came back", now);
        }
        None if now.since(record.at) >= spec.verify_for.0 => {
            let stays = if !persists && availability(case, &record.workloads) > record.health_before {
                "more replicas are available than before"
            } else if record.edits.is_empty() {
                "it changed no spec"
            } else if !is_ours {
                "another has changed the object since"
            } else {
                return record.take_back("it did not help");
            };
            record.finish(
                RepairPhase::Failed,
                format!("health did not come back. It is not undone: {stays}"),
                now,
            );
        }
        _ => {}
    }
}
