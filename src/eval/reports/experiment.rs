//! Experiments as JUnit XML, and as a page that plots each check against the faults.

use std::time::Duration;

use anyhow::Result;
use askama::Template;
use kube::ResourceExt;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::printable;
use crate::{
    checks::types::Assertion,
    experiments::crd::{CheckRecord, Experiment, ExperimentStatus, Verdict},
    util::clock::Time,
};

const LEFT: f64 = 60.0;
const RIGHT: f64 = 1020.0;
const TOP: f64 = 22.0;
const BOTTOM: f64 = 130.0;

/// A check, a step or the recovery.
struct Part {
    name: String,
    /// `None` if it never ran.
    verdict: Option<Verdict>,
    detail: String,
    time: Duration,
}

fn parts(experiment: &Experiment, status: &ExperimentStatus) -> Vec<Part> {
    let part = |subject: &str, name: String, has_run: bool, detail: String, time: Duration| {
        let own = Vec::from_iter(status.problems.iter().filter(|problem| problem.subject == subject));
        let verdict = own
            .iter()
            .map(|problem| problem.verdict)
            .max()
            .or(has_run.then_some(Verdict::Passed));
        let lines = own
            .iter()
            .map(|problem| problem.message.clone())
            .chain([detail])
            .filter(|line| !line.is_empty());
        Part {
            name,
            verdict,
            detail: Vec::from_iter(lines).join("\n"),
            time,
        }
    };
    let between =
        |from: Option<Time>, to: Option<Time>| from.zip(to).map(|(from, to)| to.since(from)).unwrap_or_default();
    let mut parts = Vec::new();
    for (index, step) in experiment.spec.steps.iter().enumerate() {
        let record = status.steps.get(index);
        let harms = record
            .iter()
            .flat_map(|it| &it.faults)
            .filter_map(|fault| fault.observed.clone());
        let (number, ended) = (index + 1, record.and_then(|it| it.finished_at));
        let (name, time) = (
            format!("step {number}: {}", step.title()),
            between(record.map(|it| it.started_at), ended),
        );
        parts.push(part(
            &format!("step/{number}"),
            name,
            ended.is_some(),
            Vec::from_iter(harms).join("\n"),
            time,
        ));
    }
    let has_recovered = status.steps_ended_at.is_some() && status.finished_at.is_some();
    for CheckRecord { tally, .. } in &status.checks {
        let failing = tally
            .failing_for
            .map(|span| format!(", for {span}"))
            .unwrap_or_default();
        let detail = format!(
            "{} of {} measurements failed{failing}",
            tally.failures, tally.measurements
        );
        parts.push(part(
            &format!("check/{}", tally.name),
            format!("check {}", tally.name),
            has_recovered,
            detail,
            Duration::ZERO,
        ));
    }
    parts.push(part(
        "recovery",
        "recovery".to_owned(),
        has_recovered,
        String::new(),
        between(status.steps_ended_at, status.finished_at),
    ));
    let whole = part(
        "experiment",
        "the experiment".to_owned(),
        false,
        String::new(),
        Duration::ZERO,
    );
    match status.verdict {
        None => parts.push(Part {
            verdict: Some(Verdict::Inconclusive),
            detail: "it had not finished".to_owned(),
            ..whole
        }),
        Some(_) => parts.extend(whole.verdict.is_some().then_some(whole)),
    }
    parts
}

pub fn junit(experiments: &[Experiment]) -> Result<String> {
    let mut report = Report::new("breakfix");
    for experiment in experiments {
        let mut suite = TestSuite::new(experiment.name_any());
        for part in parts(experiment, &experiment.status.clone().unwrap_or_default()) {
            let mut status = match part.verdict {
                None => TestCaseStatus::skipped(),
                Some(Verdict::Passed) => TestCaseStatus::success(),
                Some(Verdict::Inconclusive) => TestCaseStatus::non_success(NonSuccessKind::Error),
                Some(Verdict::Failed) => TestCaseStatus::non_success(NonSuccessKind::Failure),
            };
            status.set_message(printable(part.detail.lines().next().unwrap_or("it did not run")));
            let mut case = TestCase::new(printable(&part.name), status);
            case.set_classname(experiment.name_any())
                .set_time(part.time)
                .set_system_out(printable(&part.detail));
            suite.add_test_case(case);
        }
        report.add_test_suite(suite);
    }
    Ok(report.to_string()?)
}

#[derive(Template)]
#[template(path = "experiments.html")]
struct Page {
    title: String,
    sections: Vec<Section>,
}

struct Section {
    name: String,
    verdict: Option<Verdict>,
    reason: String,
    parts: Vec<Part>,
    bands: Vec<Band>,
    seconds: Vec<Tick>,
    plots: Vec<Plot>,
}

/// The time in which a step's fault was in force.
struct Band {
    step: usize,
    title: String,
    x: f64,
    width: f64,
}

struct Tick {
    at: f64,
    label: String,
}

struct Plot {
    name: String,
    values: Vec<Tick>,
    bounds: Vec<f64>,
    line: String,
    bad: Vec<(f64, f64)>,
}

/// The stylesheet's class, and the word.
fn looks(verdict: &Option<Verdict>) -> (&'static str, &'static str) {
    match verdict {
        None => ("", "not run"),
        Some(Verdict::Passed) => ("resolved", "Passed"),
        Some(Verdict::Inconclusive) => ("harness_error", "Inconclusive"),
        Some(Verdict::Failed) => ("unresolved", "Failed"),
    }
}

pub fn page(experiments: &[Experiment]) -> Result<String> {
    let title = Vec::from_iter(experiments.iter().map(ResourceExt::name_any)).join(", ");
    Ok(printable(
        &Page {
            title,
            sections: experiments.iter().map(section).collect(),
        }
        .render()?,
    ))
}

fn section(experiment: &Experiment) -> Section {
    let status = experiment.status.clone().unwrap_or_default();
    let start = status.started_at.unwrap_or_default();
    let latest = status
        .checks
        .iter()
        .filter_map(|check| check.tally.measured_at)
        .chain(status.finished_at)
        .max();
    let end = latest.unwrap_or(start);
    let length = end.since(start).as_secs_f64().max(1.0);
    let x = |seconds: f64| (LEFT + (RIGHT - LEFT) * (seconds / length).min(1.0)).round();
    let mut bands = Vec::new();
    for (index, (record, step)) in status.steps.iter().zip(&experiment.spec.steps).enumerate() {
        for fault in record.faults.iter() {
            let Some(injected) = fault.injected_at else { continue };
            let [from, to] = [injected, fault.ended_at.unwrap_or(end)].map(|time| x(time.since(start).as_secs_f64()));
            bands.push(Band {
                step: index + 1,
                title: step.title(),
                x: from,
                width: (to - from).max(2.0),
            });
        }
    }
    let tick = |fifth: i32| length * f64::from(fifth) / 5.0;
    Section {
        name: experiment.name_any(),
        verdict: status.verdict.or(Some(Verdict::Inconclusive)),
        reason: status.reason.clone().unwrap_or_default(),
        parts: parts(experiment, &status),
        bands,
        seconds: (0..=5)
            .map(tick)
            .map(|at| Tick {
                at: x(at),
                label: format!("{at:.0} s"),
            })
            .collect(),
        plots: experiment
            .spec
            .all_checks()
            .zip(&status.checks)
            .map(|(check, record)| plot(check, record, x))
            .collect(),
    }
}

fn plot(check: &Assertion, record: &CheckRecord, x: impl Fn(f64) -> f64) -> Plot {
    let bounds = Vec::from_iter([check.at_least, check.at_most].into_iter().flatten());
    let values = || {
        record
            .points
            .iter()
            .filter_map(|point| point.value)
            .chain(bounds.iter().copied())
    };
    let low = values().fold(0.0, f64::min);
    let high = values()
        .reduce(f64::max)
        .filter(|high| *high > low && !check.is_a_share())
        .unwrap_or(1.0);
    let y = |value: f64| (BOTTOM - (BOTTOM - TOP) * (value - low) / (high - low)).round();
    // A check of text has no number, so it is drawn high while it holds.
    let place = |point: &crate::experiments::crd::Point| {
        (
            x(point.at),
            y(point.value.unwrap_or(if point.bad { low } else { high })),
        )
    };
    let line = record.points.iter().map(place).map(|(x, y)| format!("{x},{y}"));
    Plot {
        name: record.tally.name.clone(),
        values: [low, high]
            .map(|value| Tick {
                at: y(value),
                label: format!("{}", (value * 1000.0).round() / 1000.0),
            })
            .into(),
        bounds: bounds.iter().copied().map(y).collect(),
        line: Vec::from_iter(line).join(" "),
        bad: record.points.iter().filter(|point| point.bad).map(place).collect(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::object;

    #[test]
    fn a_failed_check_is_a_failure_a_later_step_is_skipped_and_the_apps_words_stay_text() {
        let at = |second: u32| format!("2027-01-01T00:00:{second:02}Z");
        let fault = json!({"fault": {"type": "freeze", "target": {"kind": "Deployment", "name": "web"}}});
        let experiment: Experiment = object(json!({"metadata": {"name": "day"},
            "spec": {"checks": [{"name": "home", "http": {"service": "web"}}], "steps": [fault, fault]},
            "status": {"verdict": "Failed", "startedAt": at(0), "stepsEndedAt": at(8), "finishedAt": at(10),
                "steps": [{"startedAt": at(3), "finishedAt": at(8), "faults": [{"name": "f", "injectedAt": at(5), "endedAt": at(8)}]}],
                "checks": [{"name": "home", "points": [{"at": 0, "value": 1}, {"at": 5, "value": 0, "bad": true}]}],
                "problems": [{"verdict": "Failed", "subject": "check/home", "message": "<script>\u{0}"}]}}));
        let (xml, html) = (
            junit(std::slice::from_ref(&experiment)).unwrap(),
            page(&[experiment]).unwrap(),
        );
        assert!(
            xml.contains(r#"tests="4" skipped="1" failures="1" errors="0""#) && xml.matches("<skipped").count() == 1,
            "{xml}"
        );
        assert!(
            html.contains(r#"points="60,22 540,130""#) && html.contains(r#"x="540" y="22" width="288""#),
            "{html}"
        );
        assert!(
            ![xml, html]
                .iter()
                .any(|text| text.contains("<script") || text.contains('\0'))
        );
    }
}
