//! Whether a scenario can be solved from what an agent sees, and whether it is as hard as it says.

use anyhow::Result;
use serde_json::json;

use super::ValidationRun;
use crate::{
    diagnosis::rules::{self, DiagnosisInput, Measurements, Memory},
    objects::snapshot::Objects,
    scenarios::types::Evidence,
    util::clock::Time,
};

/// `outputs` are those of the reference repair's actions, as far as the episode went.
pub fn gaps(evidence: &[Evidence], first_observation: &str, outputs: &[String]) -> Vec<String> {
    let mut gaps = Vec::new();
    for (index, (Evidence { shows, uses }, output)) in evidence.iter().zip(outputs).enumerate() {
        let was_seen = |value: &String| {
            first_observation.contains(value) || outputs.iter().take(index).any(|earlier| earlier.contains(value))
        };
        let unseen = uses.iter().filter(|value| !was_seen(value));
        gaps.extend(unseen.map(|value| format!("repair[{index}] uses {value:?}, which nothing had shown")));
        let missing = shows.iter().filter(|text| !output.contains(*text));
        gaps.extend(missing.map(|text| format!("repair[{index}] did not show {text:?}")));
    }
    gaps
}

/// How the first observation gives the repair away, if it does. No step may have changed anything yet.
pub async fn giveaway(run: &ValidationRun<'_>) -> Result<Option<&'static str>> {
    let (seen, answer) = (&run.started.observation, &run.answer);
    let (snapshot, history) = run.get::<Objects>("/objects").await?.split();
    let memory = Memory::default();
    let mut case = DiagnosisInput::new(&snapshot, &history, &memory, Time::now());
    case.measured = Measurements::of_observation(seen);
    let mut findings = rules::suspects(&case);
    findings.retain(|it| it.action.is_some());
    let mut causes = answer.causes.iter();
    let are_found = causes.all(|root| {
        findings
            .iter()
            .any(|it| (&it.object, it.cause) == (&root.object, root.cause))
    });
    Ok(if are_found && !answer.causes.is_empty() {
        Some("a diagnosis of the first observation proposes a repair for every cause")
    } else {
        shows_nothing_new(&answer.evidence, &json!(seen).to_string())
            .then_some("the first observation has all that the reference repair's reads show")
    })
}

fn shows_nothing_new(evidence: &[Evidence], first_observation: &str) -> bool {
    !evidence.is_empty() && (evidence.iter().flat_map(|it| &it.shows)).all(|text| first_observation.contains(text))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::object;

    #[test]
    fn a_value_must_be_seen_before_it_is_used() {
        let evidence: Vec<Evidence> = object(json!([{"shows": ["slot"]}, {"uses": ["search", "db-0"]}]));
        let gaps = |outputs: [&str; 2]| gaps(&evidence, "db-0", &outputs.map(str::to_owned));
        assert!(gaps(["slot search", ""]).is_empty());
        assert_eq!(gaps(["search", ""]), [r#"repair[0] did not show "slot""#]);
        assert_eq!(
            gaps(["slot", "search"]),
            [r#"repair[1] uses "search", which nothing had shown"#]
        );
        assert!(shows_nothing_new(&evidence, "a slot") && !shows_nothing_new(&evidence, "db-0"));
        assert!(!shows_nothing_new(&[], ""));
    }
}
