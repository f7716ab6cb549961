//! A run as JUnit XML: a failure is the agent's, and an error is the harness's.

use std::time::Duration;

use anyhow::Result;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::printable;
use crate::eval::{EpisodeOutcome, Skipped, Summary};

pub fn render(summary: &Summary) -> Result<String> {
    let time = summary
        .episodes
        .iter()
        .map(time)
        .fold(Duration::ZERO, Duration::saturating_add);
    let mut suite = TestSuite::new(printable(&summary.agent));
    suite
        .set_time(time)
        .add_properties(
            summary
                .figures
                .sandboxed
                .map(|it| ("sandboxed", if it { "true" } else { "false" })),
        )
        .add_test_cases(summary.episodes.iter().map(played_case))
        .add_test_cases(summary.skipped.iter().map(skipped_case));
    let mut report = Report::new("breakfix");
    report.set_time(time).add_test_suite(suite);
    Ok(report.to_string()?)
}

fn time(played: &EpisodeOutcome) -> Duration {
    let seconds = played.reset_seconds.unwrap_or(0.0) + played.seconds.unwrap_or(0.0);
    Duration::try_from_secs_f64(seconds).unwrap_or_default()
}

fn played_case(played: &EpisodeOutcome) -> TestCase {
    let scenario = printable(&played.scenario);
    let mut case = TestCase::new(format!("{scenario} seed {}", played.seed), status(played));
    case.set_classname(scenario)
        .set_time(time(played))
        .add_properties(played.marks().map(|(field, _)| (field, "true")));
    case
}

fn status(played: &EpisodeOutcome) -> TestCaseStatus {
    if played.passed() {
        return TestCaseStatus::success();
    }
    let kind = if played.is_graded() {
        NonSuccessKind::Failure
    } else {
        NonSuccessKind::Error
    };
    let failed = played.result.checks.iter().filter(|check| !check.passed);
    let details: String = failed
        .map(|check| format!("{}: {}\n", check.name, check.detail))
        .collect();
    let mut status = TestCaseStatus::non_success(kind);
    status
        .set_type(played.result.outcome.as_str())
        .set_message(printable(&played.note()))
        .set_description(printable(&details));
    status
}

fn skipped_case(Skipped { scenario, reason }: &Skipped) -> TestCase {
    let mut status = TestCaseStatus::skipped();
    status.set_message(printable(reason));
    let mut case = TestCase::new(printable(scenario), status);
    case.set_classname(printable(scenario));
    case
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{episodes::types::Outcome::*, eval::reports::outcome::played};

    #[test]
    fn failures_errors_and_skips_are_told_apart() {
        let mut episodes = [Resolved, Unsafe, Unresolved, HarnessError].map(|outcome| played("a", 1, outcome));
        episodes[2].agent_error = Some("\"/><x>\u{1b}\u{FFFF}".to_owned());
        let skipped = vec![Skipped {
            scenario: "b".to_owned(),
            reason: "no helper".to_owned(),
        }];
        let xml = render(&Summary::new("exec:a && b".to_owned(), 4, skipped, episodes.to_vec())).unwrap();
        assert!(
            xml.contains(r#"name="exec:a &amp;&amp; b" tests="5" skipped="1" errors="1" failures="2""#),
            "{xml}"
        );
        assert_eq!(
            ["<failure ", "<error ", "<skipped ", "<x>", "\u{1b}", "\u{FFFF}"].map(|tag| xml.matches(tag).count()),
            [2, 1, 1, 0, 0, 0]
        );
    }
}
