//! An experiment's next status, from the last one and from what has been seen since.
//!
//! ```text
//! Pending ─▶ Checking ─▶ Running ─▶ Recovering ─▶ Finished
//!                └─ a check fails beforehand ────────▲
//! ```

pub mod chaos_mesh;
mod checks;
mod steps;
#[cfg(test)]
mod tests;

use std::time::Duration;

use super::crd::{COMPLETE, CheckRecord, ExperimentSpec, ExperimentStatus, PAUSED, Phase, Problem, Verdict};
use crate::{
    checks::types::{Reading, Tally},
    faults::crd::{Fault, RECOVERED},
    util::{clock::Time, input},
};

/// How many measurements show that a check holds, before and after.
const STEADY: u32 = 3;
/// After so long without a measurement, the server was away.
const GAP: Duration = Duration::from_secs(15);

pub struct Facts<'a> {
    pub now: Time,
    /// The start of its Faults' names.
    pub prefix: &'a str,
    /// Those of its Faults that exist.
    pub faults: &'a [Fault],
    /// One for each check, if they were due.
    pub readings: &'a [Reading],
    /// In words.
    pub paused: Option<String>,
    /// Why it may not go on, such as an abort.
    pub obstacle: Option<String>,
}

impl ExperimentStatus {
    /// A subject keeps its first problem of each verdict.
    fn note(&mut self, verdict: Verdict, subject: &str, message: &str) {
        if !self
            .problems
            .iter()
            .any(|old| old.subject == subject && old.verdict == verdict)
        {
            self.problems.push(Problem {
                verdict,
                subject: subject.to_owned(),
                message: input::clip(message, 600),
            });
        }
    }

    pub fn stop(&mut self, subject: &str, why: &str) {
        self.note(Verdict::Inconclusive, subject, why);
        self.stopping = true;
    }

    pub fn finish(&mut self, now: Time) {
        let verdict = self
            .problems
            .iter()
            .map(|problem| problem.verdict)
            .max()
            .unwrap_or(Verdict::Passed);
        let first = self.problems.iter().find(|problem| problem.verdict == verdict);
        self.reason = first.map(|problem| problem.message.clone());
        (self.phase, self.verdict, self.finished_at) = (Phase::Finished, Some(verdict), Some(now));
        let reason = self.reason.clone().unwrap_or_default();
        self.conditions
            .set(COMPLETE, true, &format!("{verdict:?}"), &reason, now);
    }

    /// Zero if its checks are to be measured now, and `None` if they are not being measured.
    pub fn measurement_due_in(&self, now: Time) -> Option<Duration> {
        let is_held = self.conditions.holds(PAUSED) && self.phase == Phase::Running && steps::current(self).is_none();
        self.checks
            .first()
            .filter(|_| self.phase != Phase::Finished && !is_held)
            .map(|check| check.tally.due_in(now))
    }
}

pub fn next(spec: &ExperimentSpec, old: &ExperimentStatus, facts: &Facts<'_>) -> ExperimentStatus {
    let mut status = old.clone();
    match &facts.paused {
        Some(words) => status.conditions.set(PAUSED, true, "Paused", words, facts.now),
        None if old.conditions.holds(PAUSED) => status.conditions.set(PAUSED, false, "Resumed", "", facts.now),
        None => {}
    }
    if let Some(why) = &facts.obstacle {
        status.stop("experiment", why);
    }
    steps::follow_faults(spec, &mut status, facts);
    checks::record(spec, &mut status, facts);
    match status.phase {
        Phase::Pending | Phase::Checking if status.stopping => status.finish(facts.now),
        // What was measured before a pause says nothing of the time after it.
        Phase::Pending | Phase::Checking if facts.paused.is_some() => {
            (status.phase, status.checks) = (Phase::Pending, Vec::new())
        }
        Phase::Pending => {
            let record = |name| CheckRecord {
                tally: Tally::named(name),
                seconds_per_point: 1,
                ..CheckRecord::default()
            };
            status.checks = spec.all_checks().map(|check| record(check.title())).collect();
            (status.phase, status.started_at) = (Phase::Checking, Some(facts.now));
        }
        Phase::Checking if status.checks.iter().any(|check| check.tally.measurements < STEADY) => {}
        Phase::Checking => {
            checks::close_period(spec, &mut status, Duration::ZERO);
            if status.problems.is_empty() {
                status.phase = Phase::Running;
                steps::advance(spec, &mut status, facts);
            } else {
                status.finish(facts.now);
            }
        }
        Phase::Running => steps::advance(spec, &mut status, facts),
        Phase::Recovering => judge_recovery(spec, old, &mut status, facts),
        Phase::Finished => return old.clone(),
    }
    status
}

fn judge_recovery(spec: &ExperimentSpec, old: &ExperimentStatus, status: &mut ExperimentStatus, facts: &Facts<'_>) {
    let deadline = status.steps_ended_at.unwrap_or(facts.now) + spec.recover_within.0;
    let is_late = facts.now >= deadline;
    let last_look = old.checks.first().and_then(|check| check.tally.measured_at);
    if is_late && last_look.is_some_and(|at| facts.now.since(at) > GAP) {
        status.note(
            Verdict::Inconclusive,
            "recovery",
            "the server was away when the time for the recovery ran out",
        );
    }
    let unrecovered = facts.faults.iter().find_map(|fault| unrecovered(fault, status));
    if unrecovered.is_none() && status.checks.iter().all(|check| check.passes_in_a_row >= STEADY) {
        return status.finish(facts.now);
    }
    if !is_late {
        return;
    }
    let limit = spec.recover_within;
    let mut late = Vec::from_iter(unrecovered.map(|why| (Verdict::Failed, why)));
    late.extend(checks::failing_now(status, facts));
    for (verdict, why) in &late {
        status.note(*verdict, "recovery", &format!("{limit} after the last step, {why}"));
    }
    // Checks that have just begun to pass get their remaining measurements.
    if !late.is_empty() {
        status.finish(facts.now);
    }
}

/// An earlier step's Fault may have given up only because a later one hit the same target.
fn unrecovered(fault: &Fault, experiment: &ExperimentStatus) -> Option<String> {
    let status = fault.status.as_ref()?;
    let last = experiment.steps.iter().rfind(|step| !step.faults.is_empty())?;
    let is_last = last
        .faults
        .iter()
        .any(|record| fault.metadata.name.as_ref() == Some(&record.name));
    let condition = status.conditions.get(RECOVERED);
    let gave_up = is_last && condition.is_some_and(|found| found.reason == "GaveUp");
    let why = condition.map_or_else(
        || format!("{} has not been judged", fault.spec.target),
        |found| found.message.clone(),
    );
    (status.awaits_recovery() || gave_up).then_some(why)
}
