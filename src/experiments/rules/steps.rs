//! Takes an experiment through its steps, by what its Faults report.

use std::time::Duration;

use super::{Facts, checks};
use crate::{
    experiments::crd::{ExperimentSpec, ExperimentStatus, FaultRecord, Phase, StepRecord, Verdict},
    faults::{
        crd::{ABORTED, Fault, INJECTED, OBSERVED},
        rules::verdict,
    },
    util::clock::Time,
};

pub fn current(status: &ExperimentStatus) -> Option<&StepRecord> {
    status.steps.last().filter(|step| step.finished_at.is_none())
}

/// The time that a helper takes to start must not count in a share's favour.
pub fn is_in_force(status: &ExperimentStatus) -> bool {
    let is_acting = |fault: &FaultRecord| fault.injected_at.is_some() && fault.ended_at.is_none();
    current(status).is_some_and(|step| step.faults.is_empty() || step.faults.iter().any(is_acting))
}

pub fn follow_faults(spec: &ExperimentSpec, status: &mut ExperimentStatus, facts: &Facts<'_>) {
    let Some(mut step) = current(status).cloned() else {
        return;
    };
    let number = status.steps.len();
    let subject = format!("step/{number}");
    let wanted = spec.steps.get(number - 1).into_iter().flat_map(|step| step.faults());
    for (record, wanted) in step
        .faults
        .iter_mut()
        .zip(wanted)
        .filter(|(record, _)| record.ended_at.is_none())
    {
        let about = format!("step {number}, {} on {}", wanted.r#type, wanted.target);
        match facts
            .faults
            .iter()
            .find(|fault| fault.metadata.name.as_ref() == Some(&record.name))
        {
            Some(fault) => {
                copy(fault, record, facts.now);
                if record.ended_at.is_some() {
                    judge(fault, &subject, &about, status);
                }
            }
            None if record.created || status.stopping => {
                record.ended_at = Some(facts.now);
                if record.created {
                    status.stop(&subject, &format!("{about}: its Fault was deleted"));
                }
            }
            None => {}
        }
    }
    status.steps[number - 1] = step;
}

fn copy(fault: &Fault, record: &mut FaultRecord, now: Time) {
    let status = fault.status.clone().unwrap_or_default();
    let holding = |name| status.conditions.get(name).filter(|_| fault.holds(name));
    record.created = true;
    record.injected_at = holding(INJECTED).map(|condition| condition.last_transition_time);
    record.observed = holding(OBSERVED).map(|condition| condition.message.clone());
    record.ended_at = fault.phase().is_over().then_some(now);
}

fn judge(fault: &Fault, subject: &str, about: &str, status: &mut ExperimentStatus) {
    let own = fault.status.clone().unwrap_or_default();
    match (own.conditions.get(ABORTED), &own.failure) {
        (Some(aborted), _)
            if aborted.reason == "CheckFailed" && fault.holds(INJECTED) && !aborted.message.starts_with("no data") =>
        {
            status.note(
                Verdict::Failed,
                subject,
                &format!("{about}: an abort condition failed: {}", aborted.message),
            );
            status.stopping = true;
        }
        // The later steps are held, and go on afterwards.
        (Some(aborted), _) if aborted.reason == "Paused" => {
            status.note(Verdict::Inconclusive, subject, &format!("{about}: {}", aborted.message));
        }
        (Some(aborted), _) => status.stop(subject, &format!("{about}: {}", aborted.message)),
        (None, Some(failure)) => status.stop(subject, &format!("{about}: {failure}")),
        (None, None) => {
            if let Some(shortfall) = verdict::of_the_fault_itself(fault).first() {
                status.note(Verdict::Inconclusive, subject, &format!("{about}: {shortfall}"));
            }
        }
    }
}

pub fn advance(spec: &ExperimentSpec, status: &mut ExperimentStatus, facts: &Facts<'_>) {
    if let Some(step) = current(status) {
        let planned = spec
            .steps
            .get(status.steps.len() - 1)
            .map_or(Duration::ZERO, |step| step.length());
        let is_over = match &step.faults[..] {
            [] => status.stopping || facts.now >= step.started_at + planned,
            faults => faults.iter().all(|fault| fault.ended_at.is_some()),
        };
        if !is_over {
            return;
        }
        // A fault ends on time, also while the server is away.
        let in_force =
            |fault: &FaultRecord| Some(fault.ended_at?.min(step.started_at + planned).since(fault.injected_at?));
        let length = step.faults.iter().filter_map(in_force).max().unwrap_or_default();
        checks::close_period(spec, status, length);
        status
            .steps
            .last_mut()
            .into_iter()
            .for_each(|step| step.finished_at = Some(facts.now));
    }
    // An app that has failed gets no further fault.
    let has_failed = status.problems.iter().any(|problem| problem.verdict == Verdict::Failed);
    match spec
        .steps
        .get(status.steps.len())
        .filter(|_| !status.stopping && !has_failed)
    {
        None => (status.phase, status.steps_ended_at) = (Phase::Recovering, Some(facts.now)),
        Some(_) if facts.paused.is_some() => {}
        Some(step) => {
            let name = |branch: usize| format!("{}-{}-{}", facts.prefix, status.steps.len() + 1, branch + 1);
            let records = (0..step.faults().count()).map(|branch| FaultRecord {
                name: name(branch),
                ..FaultRecord::default()
            });
            let faults = records.collect();
            status.steps.push(StepRecord {
                started_at: facts.now,
                finished_at: None,
                faults,
            });
        }
    }
}
