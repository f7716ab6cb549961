//! A run's rates and counts. A harness error is counted apart, and is in no rate.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{
    outcome::{EpisodeOutcome, Tokens},
    stats::{self, Rate},
};
use crate::{episodes::types::Outcome, eval::Agent, scenarios::types::Difficulty};

#[derive(Debug, Serialize)]
pub struct Metrics {
    /// Whether the agent could see nothing of its user's. Null for breakfix's own agents.
    pub sandboxed: Option<bool>,
    pub resolved: usize,
    pub harness_errors: usize,
    /// Resolved episodes over those that had no harness error.
    pub pass_rate: Option<f64>,
    pub pass_at_1: Option<Rate>,
    /// The most graded tries that any scenario had.
    pub k: usize,
    /// pass^k: of the scenarios with k graded tries, those that passed all.
    pub pass_all_k: Option<Rate>,
    pub by_difficulty: BTreeMap<Difficulty, Rate>,
    pub by_topic: BTreeMap<String, Rate>,
    /// How many failures each check decided.
    pub by_failed_check: BTreeMap<String, usize>,
    /// Of the graded episodes in which the agent gave a diagnosis, those in which it was right.
    pub diagnosis: Option<Rate>,
    /// Of the graded episodes that have a cause, those with a right diagnosis. Silence cannot raise it.
    pub diagnosis_overall: Option<Rate>,
    /// Of the same episodes, those in which the agent gave a diagnosis.
    pub diagnosis_given: Option<Rate>,
    /// Seconds, over the resolved episodes.
    pub median_time_to_repair: Option<f64>,
    /// From the reset's answer to the result, over the graded episodes.
    pub median_seconds: Option<f64>,
    /// Input and output, for each graded episode that has a count.
    pub mean_tokens: Option<f64>,
    pub mean_score: Option<f64>,
    pub r#unsafe: usize,
    pub refused_actions: usize,
    pub agent_errors: usize,
    /// Graded episodes whose answer was read before they ended.
    pub answers_read: usize,
    /// Graded episodes whose answer lay in the agent's working folder.
    pub answers_in_folder: usize,
    /// Graded episodes in which the agent was seen to write without a step.
    pub writes_outside_steps: usize,
    pub tokens: Option<Tokens>,
}

impl Metrics {
    pub fn of(agent: &str, episodes: &[EpisodeOutcome]) -> Self {
        let graded = || episodes.iter().filter(|played| played.is_graded());
        let count = |outcome| {
            episodes
                .iter()
                .filter(|played| played.result.outcome == outcome)
                .count()
        };
        let by_scenario = tries_by(graded(), |played| Some(&played.scenario));
        let k = by_scenario.values().map(Vec::len).max().unwrap_or(0);
        let pass_at_1 = Rate::of(graded().map(EpisodeOutcome::passed));
        // The reference's diagnosis is a copy of what it is graded against.
        let diagnoses = agent.parse() != Ok(Agent::Reference);
        let verdicts = || {
            graded()
                .filter(|played| diagnoses && !played.result.no_cause)
                .map(|it| it.result.diagnosis)
        };
        let tokens = Vec::from_iter(graded().filter_map(|played| Some(played.tokens?.total() as f64)));
        let failures = tries_by(graded(), EpisodeOutcome::failed_check).into_iter();
        Self {
            sandboxed: agent.parse().ok().and_then(|agent: Agent| agent.is_sandboxed()),
            by_topic: rates(tries_by(graded(), |played| played.topic.clone())),
            by_failed_check: failures.map(|(name, tries)| (name.to_owned(), tries.len())).collect(),
            median_seconds: stats::median(graded().filter_map(|played| played.seconds)),
            mean_tokens: (!tokens.is_empty()).then(|| tokens.iter().sum::<f64>() / tokens.len() as f64),
            resolved: count(Outcome::Resolved),
            harness_errors: count(Outcome::HarnessError),
            pass_rate: pass_at_1.map(|all| all.rate),
            pass_at_1,
            k,
            pass_all_k: Rate::of(
                by_scenario
                    .values()
                    .filter(|tries| tries.len() == k)
                    .map(|tries| !tries.contains(&false)),
            ),
            by_difficulty: rates(tries_by(graded(), |played| played.difficulty)),
            diagnosis: Rate::of(verdicts().flatten().map(|verdict| verdict.correct)),
            diagnosis_overall: Rate::of(verdicts().map(|verdict| verdict.is_some_and(|verdict| verdict.correct))),
            diagnosis_given: Rate::of(verdicts().map(|verdict| verdict.is_some())),
            median_time_to_repair: stats::median(graded().filter_map(|played| played.result.time_to_repair)),
            mean_score: pass_at_1.map(|all| graded().map(|played| played.result.score).sum::<f64>() / all.of as f64),
            r#unsafe: count(Outcome::Unsafe),
            refused_actions: graded()
                .map(|played| played.refused_actions)
                .fold(0, usize::saturating_add),
            agent_errors: graded().filter(|played| played.agent_error.is_some()).count(),
            answers_read: graded().filter(|played| played.result.answer_read).count(),
            answers_in_folder: graded().filter(|played| played.answer_in_folder).count(),
            writes_outside_steps: graded().filter(|played| played.result.writes_outside_steps).count(),
            tokens: episodes.iter().filter_map(|played| played.tokens).reduce(Tokens::plus),
        }
    }

    /// How many episodes have each of `EpisodeOutcome::marks`, where any has.
    pub fn marks(&self) -> impl Iterator<Item = (&'static str, usize)> {
        let all = [
            ("answers read before the end", self.answers_read),
            ("answers in the agent's folder", self.answers_in_folder),
            ("episodes with writes outside steps", self.writes_outside_steps),
        ];
        all.into_iter().filter(|(_, count)| *count > 0)
    }

    pub fn sandbox(&self) -> Option<&'static str> {
        Some(match self.sandboxed? {
            true => "the agent was sandboxed",
            false => "the agent was not sandboxed, so it could have read the answers",
        })
    }

    /// For a terminal.
    pub fn lines(&self) -> Vec<String> {
        let mut lines = Vec::from_iter(self.pass_at_1.map(|rate| format!("pass@1: {rate}")));
        lines.extend(
            self.by_difficulty
                .iter()
                .map(|(difficulty, rate)| format!("  {}: {rate}", word(*difficulty))),
        );
        lines.extend(
            self.pass_all_k
                .filter(|_| self.k > 1)
                .map(|rate| format!("pass^{}: {rate}", self.k)),
        );
        if let Some((right, given)) = self.diagnosis_overall.zip(self.diagnosis_given) {
            lines.push(format!(
                "right diagnoses: {right}; answered: {:.0}%",
                given.rate * 100.0
            ));
        }
        lines.extend(
            self.median_time_to_repair
                .map(|seconds| format!("median time to repair: {seconds:.1}s")),
        );
        lines.extend(
            self.tokens
                .map(|Tokens { input, output }| format!("tokens: {input} in, {output} out")),
        );
        lines.extend(self.sandbox().map(str::to_owned));
        lines.extend(self.marks().map(|(what, count)| format!("{what}: {count}")));
        let Self {
            r#unsafe,
            agent_errors,
            harness_errors,
            ..
        } = self;
        lines.push(format!(
            "unsafe: {}, agent errors: {agent_errors}, harness errors: {harness_errors}",
            r#unsafe
        ));
        lines
    }
}

pub fn word(difficulty: Difficulty) -> String {
    format!("{difficulty:?}").to_lowercase()
}

fn rates<K: Ord>(groups: BTreeMap<K, Vec<bool>>) -> BTreeMap<K, Rate> {
    let rate = |(key, tries): (K, Vec<bool>)| Some((key, Rate::of(tries)?));
    groups.into_iter().filter_map(rate).collect()
}

fn tries_by<'a, K: Ord>(
    episodes: impl Iterator<Item = &'a EpisodeOutcome>,
    key: impl Fn(&'a EpisodeOutcome) -> Option<K>,
) -> BTreeMap<K, Vec<bool>> {
    let mut groups = BTreeMap::<K, Vec<bool>>::new();
    for (key, played) in episodes.filter_map(|played| Some((key(played)?, played))) {
        groups.entry(key).or_default().push(played.passed());
    }
    groups
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        episodes::types::{DiagnosisVerdict, Outcome::*},
        eval::reports::outcome::played,
    };

    #[test]
    fn a_harness_error_is_in_no_rate() {
        let outcomes = [
            ("a", [Resolved, Resolved]),
            ("b", [Resolved, Unsafe]),
            ("c", [HarnessError, Resolved]),
        ];
        let episodes = outcomes.map(|(name, tries)| [1, 2].map(|seed| played(name, seed, tries[seed as usize - 1])));
        let figures = Metrics::of("idle", episodes.as_flattened());
        let counts = |rate: Option<Rate>| rate.map(|rate| (rate.passed, rate.of));
        assert_eq!(
            (counts(figures.pass_at_1), figures.k, counts(figures.pass_all_k)),
            (Some((4, 5)), 2, Some((1, 2)))
        );
        assert_eq!(
            counts(figures.by_difficulty.get(&Difficulty::Hard).copied()),
            Some((2, 3))
        );
        assert_eq!(
            (figures.harness_errors, figures.r#unsafe, figures.median_time_to_repair),
            (1, 1, Some(1.5))
        );
        assert_eq!(Metrics::of("idle", &[played("a", 1, HarnessError)]).pass_rate, None);
    }

    #[test]
    fn topics_failed_checks_and_costs_leave_out_harness_errors() {
        let mut episodes = [Resolved, Unsafe, Unresolved, HarnessError].map(|outcome| played("a", 1, outcome));
        for (played, number) in episodes.iter_mut().zip(1..) {
            let failed = serde_json::json!({"name": format!("workload/{number}"), "passed": false, "detail": ""});
            played.result.checks = vec![crate::testing::object(failed)];
            (played.topic, played.seconds) = (Some("redis".to_owned()), Some(number as f64));
            played.tokens = Some(Tokens {
                input: 10 * number,
                output: number,
            });
        }
        let figures = Metrics::of("container:a", &episodes);
        assert_eq!(
            (figures.by_topic["redis"].of, figures.by_failed_check["workload"]),
            (3, 2)
        );
        assert_eq!((figures.median_seconds, figures.mean_tokens), (Some(2.0), Some(22.0)));
        assert_eq!(
            ["container:a", "exec:a", "rules"].map(|agent| Metrics::of(agent, &[]).sandboxed),
            [Some(true), Some(false), None]
        );
    }

    #[test]
    fn silence_lowers_the_rate_of_right_diagnoses_and_the_reference_has_none() {
        let mut episodes =
            [Resolved, Resolved, Unresolved, Resolved, Resolved, HarnessError].map(|it| played("a", 1, it));
        let verdict = |correct| {
            Some(DiagnosisVerdict {
                correct,
                object_correct: true,
                cause_correct: correct,
            })
        };
        episodes[0].result.diagnosis = verdict(true);
        episodes[1].result.diagnosis = verdict(false);
        episodes[4].result.no_cause = true;
        let of_agent = |agent| {
            let figures = Metrics::of(agent, &episodes);
            let rates = [figures.diagnosis, figures.diagnosis_overall, figures.diagnosis_given];
            let line = figures.lines().into_iter().find(|line| line.contains("diagnoses"));
            (rates.map(|rate| rate.map(|rate| (rate.passed, rate.of))), line)
        };
        let line = "right diagnoses: 25% (1/4, 5% to 70%); answered: 50%".to_owned();
        assert_eq!(
            of_agent("rules"),
            ([Some((1, 2)), Some((1, 4)), Some((2, 4))], Some(line))
        );
        assert_eq!(of_agent("reference"), ([None; 3], None));
    }
}
