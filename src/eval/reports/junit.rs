//! A run as JUnit XML: a failure is the agent's, and an error is the harness's.

use super::html::escape;
use crate::eval::{EpisodeOutcome, Summary};

pub fn render(summary: &Summary) -> String {
    let Summary {
        agent,
        figures,
        skipped,
        episodes,
        ..
    } = summary;
    let failures = episodes.len() - figures.resolved - figures.harness_errors;
    let counts = format!(
        r#"tests="{}" failures="{failures}" errors="{}" skipped="{}" time="{:.3}""#,
        episodes.len() + skipped.len(),
        figures.harness_errors,
        skipped.len(),
        episodes.iter().map(seconds).fold(0.0, |sum, seconds| sum + seconds),
    );
    let mut xml = format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"breakfix\" {counts}>\n");
    xml += &format!("  <testsuite name=\"{}\" {counts}>\n", escape(agent));
    xml.extend(episodes.iter().map(case));
    for skipped in skipped {
        let (name, reason) = (escape(&skipped.scenario), escape(&skipped.reason));
        xml +=
            &format!("    <testcase classname=\"{name}\" name=\"{name}\"><skipped message=\"{reason}\"/></testcase>\n");
    }
    xml + "  </testsuite>\n</testsuites>\n"
}

fn seconds(played: &EpisodeOutcome) -> f64 {
    played.reset_seconds.unwrap_or(0.0) + played.seconds.unwrap_or(0.0)
}

fn case(played: &EpisodeOutcome) -> String {
    let (name, outcome) = (escape(&played.scenario), played.result.outcome.as_str());
    let case = format!(
        r#"    <testcase classname="{name}" name="{name} seed {}" time="{:.3}""#,
        played.seed,
        seconds(played)
    );
    let set: String = played
        .marks()
        .map(|(field, _)| format!(r#"<property name="{field}" value="true"/>"#))
        .collect();
    let mark = if set.is_empty() {
        set
    } else {
        format!("<properties>{set}</properties>")
    };
    if played.passed() {
        return if mark.is_empty() {
            case + "/>\n"
        } else {
            format!("{case}>{mark}</testcase>\n")
        };
    }
    let tag = if played.is_graded() { "failure" } else { "error" };
    let failed = played.result.checks.iter().filter(|check| !check.passed);
    let details: String = failed
        .map(|check| escape(&format!("{}: {}\n", check.name, check.detail)))
        .collect();
    format!(
        "{case}>{mark}<{tag} type=\"{outcome}\" message=\"{}\">{details}</{tag}></testcase>\n",
        escape(&played.note())
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        episodes::types::Outcome::*,
        eval::{Skipped, reports::summary::tests::played},
    };

    #[test]
    fn failures_errors_and_skips_are_told_apart() {
        let mut episodes = [Resolved, Unsafe, Unresolved, HarnessError].map(|outcome| played("a", 1, outcome));
        episodes[2].agent_error = Some("\"/><x>\u{1b}".to_owned());
        let skipped = vec![Skipped {
            scenario: "b".to_owned(),
            reason: "no helper".to_owned(),
        }];
        let xml = render(&Summary::new("exec:a && b".to_owned(), 4, skipped, episodes.to_vec()));
        assert!(
            xml.contains(r#"name="exec:a &amp;&amp; b" tests="5" failures="2" errors="1" skipped="1""#),
            "{xml}"
        );
        assert_eq!(
            ["<failure ", "<error ", "<skipped ", "<x>", "\u{1b}"].map(|tag| xml.matches(tag).count()),
            [2, 1, 1, 0, 0]
        );
    }
}
