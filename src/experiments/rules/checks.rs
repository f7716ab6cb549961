//! Records an experiment's measurements, and judges them.
//!
//! A share of requests is judged over a whole step, since a few requests say little. Any other value is judged each time.

use std::time::Duration;

use super::{Facts, steps};
use crate::{
    checks::types::{Assertion, Judged, Reading},
    experiments::crd::{CheckRecord, ExperimentSpec, ExperimentStatus, Period, Phase, Point, Verdict},
};

const MAX_POINTS: usize = 120;
/// Measurements begin a moment after a fault, and may end a moment before it.
const SLACK: Duration = Duration::from_secs(6);

pub fn record(spec: &ExperimentSpec, status: &mut ExperimentStatus, facts: &Facts<'_>) {
    let at = facts.now.since(status.started_at.unwrap_or(facts.now)).as_secs_f64();
    let (counts, is_recovering) = (
        status.phase == Phase::Checking || steps::is_in_force(status),
        status.phase == Phase::Recovering,
    );
    for (index, (check, reading)) in spec.all_checks().zip(facts.readings).enumerate() {
        let Some(record) = status.checks.get_mut(index) else {
            return;
        };
        let span = record.tally.add(reading, facts.now);
        plot(
            record,
            check,
            Point {
                at,
                value: reading.value,
                bad: reading.judged != Judged::Passed,
            },
        );
        let has_passed = is_recovering && reading.judged == Judged::Passed;
        record.passes_in_a_row = if has_passed { record.passes_in_a_row + 1 } else { 0 };
        if counts {
            record.period.seconds += span.as_secs_f64();
        }
        // A fault bites a moment before its Fault says so, and a moment after. Only good news is left out then.
        if counts || status.phase == Phase::Running && reading.value.is_some_and(|share| share < 1.0) {
            record.period.count += u32::from(reading.value.is_some());
            record.period.sum += reading.value.filter(|_| check.is_sampled()).unwrap_or(0.0);
        }
        if status.phase == Phase::Checking || status.phase == Phase::Running && index < spec.checks.len() {
            judge(check, reading, status);
        }
    }
}

fn judge(check: &Assertion, reading: &Reading, status: &mut ExperimentStatus) {
    match &reading.judged {
        Judged::Unmeasured(why) => {
            let message = format!("check {} could not be measured {}: {why}", check.title(), when(status));
            status.note(Verdict::Inconclusive, &subject(check), &message);
        }
        Judged::Failed(why) if !check.is_sampled() => fail(check, why, status),
        _ => {}
    }
}

fn subject(check: &Assertion) -> String {
    format!("check/{}", check.title())
}

fn when(status: &ExperimentStatus) -> String {
    match status.steps.len() {
        0 => "beforehand".to_owned(),
        number => format!("in step {number}"),
    }
}

fn fail(check: &Assertion, why: &str, status: &mut ExperimentStatus) {
    let verdict = if status.steps.is_empty() {
        Verdict::Inconclusive
    } else {
        Verdict::Failed
    };
    status.note(
        verdict,
        &subject(check),
        &format!("check {} failed {}: {why}", check.title(), when(status)),
    );
}

/// `length` is for how long the period's faults were in force.
pub fn close_period(spec: &ExperimentSpec, status: &mut ExperimentStatus, length: Duration) {
    let periods = Vec::from_iter(
        status
            .checks
            .iter_mut()
            .map(|record| std::mem::take(&mut record.period)),
    );
    let judged = if status.steps.is_empty() {
        periods.len()
    } else {
        spec.checks.len()
    };
    for (index, (check, Period { count, sum, seconds })) in spec.all_checks().zip(periods).take(judged).enumerate() {
        if length.as_secs_f64() - seconds > (length / 2).max(SLACK).as_secs_f64() {
            let message = format!(
                "check {} was measured for only {seconds:.0}s {}",
                check.title(),
                when(status)
            );
            status.note(Verdict::Inconclusive, &subject(check), &message);
        }
        // Rounded, or a sum of tenths could miss a bound that the requests met exactly.
        let share = (sum / f64::from(count) * 1e4).round() / 1e4;
        if check.is_sampled()
            && count > 0
            && let Some(why) = check.violation(&share.to_string())
        {
            let example = status
                .checks
                .get(index)
                .and_then(|record| record.tally.last_problem.as_ref());
            fail(
                check,
                &format!(
                    "{why}{}",
                    example.map(|last| format!("; last, {last}")).unwrap_or_default()
                ),
                status,
            );
        }
    }
}

/// Each check that has just been measured, and has not passed.
pub fn failing_now(status: &ExperimentStatus, facts: &Facts<'_>) -> Vec<(Verdict, String)> {
    let failing = status
        .checks
        .iter()
        .zip(facts.readings)
        .filter_map(|(record, reading)| {
            let verdict = if matches!(reading.judged, Judged::Failed(_)) {
                Verdict::Failed
            } else {
                Verdict::Inconclusive
            };
            Some((
                verdict,
                format!("check {} does not hold: {}", record.tally.name, reading.problem()?),
            ))
        });
    failing.collect()
}

fn plot(record: &mut CheckRecord, check: &Assertion, point: Point) {
    record.points.push(Point {
        at: (point.at * 10.0).round() / 10.0,
        ..point
    });
    while record.points.len() > MAX_POINTS {
        record.seconds_per_point = record.seconds_per_point.max(1) * 2;
        merge(record, check);
    }
    merge(record, check);
}

fn merge(record: &mut CheckRecord, check: &Assertion) {
    let slot = |point: &Point| point.at as u32 / record.seconds_per_point.max(1);
    let badness = |point: &Point| {
        (
            point.bad,
            point
                .value
                .map(|value| if check.at_most.is_some() { value } else { -value }),
        )
    };
    let slots = record.points.chunk_by(|a, b| slot(a) == slot(b));
    let worst = slots.filter_map(|slot| {
        slot.iter()
            .copied()
            .reduce(|a, b| if badness(&b) > badness(&a) { b } else { a })
    });
    record.points = worst.collect();
}
