//! What a run came to. A harness error is counted apart, and is in no rate.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::stats::{self, Rate};
use crate::{
    episodes::types::{EpisodeResult, Outcome},
    eval::{Agent, FORMAT_VERSION, Job, check_version},
    scenarios::types::Difficulty,
    util::input::{self, Invalid},
};

/// As the model's endpoint counted them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tokens {
    pub input: u64,
    pub output: u64,
}

impl Tokens {
    /// From a reply's `usage`.
    pub fn add(&mut self, usage: &Value) {
        let count = |field: &str| usage[field].as_u64().unwrap_or(0);
        *self = self.plus(Self {
            input: count("prompt_tokens"),
            output: count("completion_tokens"),
        });
    }

    fn plus(self, other: Self) -> Self {
        Self {
            input: self.input.saturating_add(other.input),
            output: self.output.saturating_add(other.output),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EpisodeOutcome {
    pub scenario: String,
    pub seed: i64,
    pub difficulty: Option<Difficulty>,
    /// Of the scenario as it was played.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    pub context: Option<String>,
    /// Null when the reset failed.
    pub id: Option<String>,
    #[serde(flatten)]
    pub result: EpisodeResult,
    pub total_reward: f64,
    pub reset_seconds: Option<f64>,
    /// From the reset's answer to the result.
    pub seconds: Option<f64>,
    /// Steps that the cluster or a guard refused.
    #[serde(default)]
    pub refused_actions: usize,
    /// How the agent failed, if it crashed, hung or talked nonsense. The episode was graded all the same.
    pub agent_error: Option<String>,
    /// Whether the agent's working folder held the scenario's file, or a trajectory of it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub answer_in_folder: bool,
    pub tokens: Option<Tokens>,
}

impl EpisodeOutcome {
    pub fn unplayed(job: &Job, context: &str) -> Self {
        Self {
            scenario: job.scenario.clone(),
            seed: job.seed,
            difficulty: Some(job.difficulty),
            digest: job.digest.clone(),
            context: Some(context.to_owned()),
            id: None,
            result: EpisodeResult::harness_error("", 0),
            total_reward: 0.0,
            reset_seconds: None,
            seconds: None,
            refused_actions: 0,
            agent_error: None,
            answer_in_folder: false,
            tokens: None,
        }
    }

    pub fn is_graded(&self) -> bool {
        self.result.outcome != Outcome::HarnessError
    }

    pub fn passed(&self) -> bool {
        self.result.outcome == Outcome::Resolved
    }

    /// How it ended, and whether that counts as the agent's own work.
    pub fn note(&self) -> String {
        self.marks()
            .fold(self.ending(), |note, (_, words)| format!("{note}; {words}"))
    }

    /// What a reader must know to trust the result: each field that is set, and the same in words.
    pub(super) fn marks(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let all = [
            (self.result.answer_read, "answer_read", "the answer was read"),
            (
                self.answer_in_folder,
                "answer_in_folder",
                "the answer was in the agent's folder",
            ),
            (
                self.result.writes_outside_steps,
                "writes_outside_steps",
                "it wrote outside steps",
            ),
        ];
        all.into_iter()
            .filter_map(|(is_set, field, words)| is_set.then_some((field, words)))
    }

    /// The one thing most worth knowing about how it ended.
    fn ending(&self) -> String {
        let failed = self.result.deciding_check();
        match (&self.agent_error, failed) {
            _ if !self.is_graded() => self.result.reason.clone(),
            (Some(error), _) => format!("the agent failed: {error}"),
            (None, Some(check)) => format!("{}: {}", check.name, input::clip(&check.detail, 80)),
            (None, None) => self.result.reason.clone(),
        }
    }

    pub fn verdict(&self) -> String {
        format!("{} ({})", self.result.outcome.as_str(), self.note())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Skipped {
    pub scenario: String,
    pub reason: String,
}

#[derive(Debug, Serialize)]
pub struct Metrics {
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
    /// Of the graded episodes in which the agent gave a diagnosis, those in which it was right.
    pub diagnosis: Option<Rate>,
    /// Of the graded episodes that have a cause, those with a right diagnosis. Silence cannot raise it.
    pub diagnosis_overall: Option<Rate>,
    /// Of the same episodes, those in which the agent gave a diagnosis.
    pub diagnosis_given: Option<Rate>,
    /// Seconds, over the resolved episodes.
    pub median_time_to_repair: Option<f64>,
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
        Self {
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
            by_difficulty: (tries_by(graded(), |played| played.difficulty).into_iter())
                .filter_map(|(difficulty, tries)| Some((difficulty, Rate::of(tries)?)))
                .collect(),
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

#[derive(Debug, Serialize)]
pub struct Summary {
    pub version: u32,
    pub agent: String,
    /// What `--suite` named.
    pub suite: Option<String>,
    /// Of each scenario that was played, by its name.
    pub digests: BTreeMap<String, String>,
    /// More than there are `episodes` if the run was interrupted.
    pub planned: usize,
    #[serde(flatten)]
    pub figures: Metrics,
    pub skipped: Vec<Skipped>,
    pub episodes: Vec<EpisodeOutcome>,
}

impl Summary {
    pub fn new(agent: String, planned: usize, skipped: Vec<Skipped>, episodes: Vec<EpisodeOutcome>) -> Self {
        let figures = Metrics::of(&agent, &episodes);
        Self {
            version: FORMAT_VERSION,
            agent,
            suite: None,
            digests: episodes
                .iter()
                .filter_map(|played| Some((played.scenario.clone(), played.digest.clone()?)))
                .collect(),
            planned,
            figures,
            skipped,
            episodes,
        }
    }

    /// The figures are worked out anew from the episodes, so that a file that was cut down by hand stays true.
    pub fn parse(bytes: &[u8]) -> Result<Self, Invalid> {
        #[derive(Deserialize)]
        struct Stored {
            agent: String,
            suite: Option<String>,
            #[serde(default)]
            planned: usize,
            #[serde(default)]
            skipped: Vec<Skipped>,
            episodes: Vec<EpisodeOutcome>,
        }
        let [document] = &input::documents(bytes)?[..] else {
            return Err(Invalid::new(
                "",
                "expected one summary, as eval writes to summary.json or prints with -o json",
            ));
        };
        check_version(document)?;
        let Stored {
            agent,
            suite,
            planned,
            skipped,
            episodes,
        } = input::decode(document)?;
        let mut seen = std::collections::HashSet::new();
        if let Some(again) = episodes
            .iter()
            .find(|played| !seen.insert((&played.scenario, played.seed)))
        {
            return Err(Invalid::new(
                "episodes",
                format!("{} with seed {} is there twice", again.scenario, again.seed),
            ));
        }
        Ok(Self {
            suite,
            ..Self::new(agent, planned.max(episodes.len()), skipped, episodes)
        })
    }
}

#[cfg(test)]
pub mod tests {
    use serde_json::json;

    use super::*;
    use crate::episodes::types::{DiagnosisVerdict, Outcome::*};

    pub fn played(scenario: &str, seed: i64, outcome: Outcome) -> EpisodeOutcome {
        let difficulty = if scenario == "a" {
            Difficulty::Easy
        } else {
            Difficulty::Hard
        };
        let mut played = EpisodeOutcome::unplayed(
            &Job {
                scenario: scenario.to_owned(),
                seed,
                difficulty,
                exclusive: false,
                digest: None,
            },
            "",
        );
        played.result.outcome = outcome;
        played.result.time_to_repair = (outcome == Resolved).then_some(seed as f64);
        played
    }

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

    #[test]
    fn each_mark_shows_in_every_report() {
        use crate::eval::reports::{compare::Comparison, html, junit};
        for (field, figure, words) in [
            ("answer_read", "answers_read", "answers read"),
            ("answer_in_folder", "answers_in_folder", "answers in the agent"),
            (
                "writes_outside_steps",
                "writes_outside_steps",
                "with writes outside steps",
            ),
        ] {
            for is_set in [false, true] {
                let mut episode = json!(played("a", 1, Resolved));
                episode[field] = is_set.into();
                let stored = json!({"agent": "idle", "episodes": [episode]});
                let summary = Summary::parse(stored.to_string().as_bytes()).unwrap();
                assert_eq!(json!(summary)[figure], usize::from(is_set));
                assert_eq!(summary.episodes[0].note().contains("; "), is_set);
                for (report, mark) in [
                    (summary.figures.lines().join("\n"), words),
                    (junit::render(&summary).unwrap(), field),
                    (html::run(&summary, |_| Ok(Vec::new())).unwrap(), words),
                    (
                        html::comparison(&Comparison::of(&[(String::new(), summary)])).unwrap(),
                        words,
                    ),
                ] {
                    assert_eq!(report.contains(mark), is_set, "{report}");
                }
            }
        }
    }

    #[test]
    fn a_summary_reads_back_as_it_was_written() {
        let summary = json!(Summary::new(
            "idle".to_owned(),
            3,
            Vec::new(),
            vec![played("a", 1, Resolved)]
        ));
        assert_eq!(json!(Summary::parse(summary.to_string().as_bytes()).unwrap()), summary);
    }
}
