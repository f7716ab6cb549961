//! What a run came to. A harness error is counted apart, and is in no rate.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    FORMAT_VERSION, Job, check_version,
    stats::{self, Rate},
};
use crate::{
    input::{self, Invalid},
    model::episode::{Difficulty, EpisodeResult, Outcome},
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
        *self = self.plus(Self { input: count("prompt_tokens"), output: count("completion_tokens") });
    }

    fn plus(self, other: Self) -> Self {
        Self { input: self.input.saturating_add(other.input), output: self.output.saturating_add(other.output) }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Played {
    pub scenario: String,
    pub seed: i64,
    pub difficulty: Option<Difficulty>,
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
    pub tokens: Option<Tokens>,
}

impl Played {
    pub(super) fn unplayed(job: &Job, context: &str) -> Self {
        Self {
            scenario: job.scenario.clone(),
            seed: job.seed,
            difficulty: Some(job.difficulty),
            context: Some(context.to_owned()),
            id: None,
            result: EpisodeResult::harness_error("", 0),
            total_reward: 0.0,
            reset_seconds: None,
            seconds: None,
            refused_actions: 0,
            agent_error: None,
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
        let mark = if self.result.answer_read { "; the answer was read" } else { "" };
        self.ending() + mark
    }

    /// The one thing most worth knowing about how it ended.
    fn ending(&self) -> String {
        let failed = self.result.checks.iter().find(|check| !check.passed);
        match (&self.agent_error, failed) {
            _ if !self.is_graded() => self.result.reason.clone(),
            (Some(error), _) => format!("the agent failed: {error}"),
            (None, Some(check)) => format!("{}: {}", check.name, input::clip(&check.detail, 80)),
            (None, None) => self.result.reason.clone(),
        }
    }

    pub(super) fn verdict(&self) -> String {
        format!("{} ({})", self.result.outcome.as_str(), self.note())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Skipped {
    pub scenario: String,
    pub reason: String,
}

#[derive(Debug, Serialize)]
pub struct Figures {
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
    /// Seconds, over the resolved episodes.
    pub median_time_to_repair: Option<f64>,
    pub mean_score: Option<f64>,
    pub r#unsafe: usize,
    pub refused_actions: usize,
    pub agent_errors: usize,
    /// Graded episodes whose answer was read before they ended.
    pub answers_read: usize,
    pub tokens: Option<Tokens>,
}

impl Figures {
    pub fn of(episodes: &[Played]) -> Self {
        let graded = || episodes.iter().filter(|played| played.is_graded());
        let count = |outcome| episodes.iter().filter(|played| played.result.outcome == outcome).count();
        let by_scenario = tries_by(graded(), |played| Some(&played.scenario));
        let k = by_scenario.values().map(Vec::len).max().unwrap_or(0);
        let pass_at_1 = Rate::of(graded().map(Played::passed));
        Self {
            resolved: count(Outcome::Resolved),
            harness_errors: count(Outcome::HarnessError),
            pass_rate: pass_at_1.map(|all| all.rate),
            pass_at_1,
            k,
            pass_all_k: Rate::of(
                by_scenario.values().filter(|tries| tries.len() == k).map(|tries| !tries.contains(&false)),
            ),
            by_difficulty: (tries_by(graded(), |played| played.difficulty).into_iter())
                .filter_map(|(difficulty, tries)| Some((difficulty, Rate::of(tries)?)))
                .collect(),
            diagnosis: Rate::of(graded().filter_map(|played| Some(played.result.diagnosis?.correct))),
            median_time_to_repair: stats::median(graded().filter_map(|played| played.result.time_to_repair)),
            mean_score: pass_at_1.map(|all| graded().map(|played| played.result.score).sum::<f64>() / all.of as f64),
            r#unsafe: count(Outcome::Unsafe),
            refused_actions: graded().map(|played| played.refused_actions).fold(0, usize::saturating_add),
            agent_errors: graded().filter(|played| played.agent_error.is_some()).count(),
            answers_read: graded().filter(|played| played.result.answer_read).count(),
            tokens: episodes.iter().filter_map(|played| played.tokens).reduce(Tokens::plus),
        }
    }

    /// For a terminal.
    pub fn lines(&self) -> Vec<String> {
        let mut lines = Vec::from_iter(self.pass_at_1.map(|rate| format!("pass@1: {rate}")));
        lines.extend(self.by_difficulty.iter().map(|(difficulty, rate)| format!("  {}: {rate}", word(*difficulty))));
        lines.extend(self.pass_all_k.filter(|_| self.k > 1).map(|rate| format!("pass^{}: {rate}", self.k)));
        lines.extend(self.diagnosis.map(|rate| format!("right diagnoses: {rate}")));
        lines.extend(self.median_time_to_repair.map(|seconds| format!("median time to repair: {seconds:.1}s")));
        lines.extend(self.tokens.map(|Tokens { input, output }| format!("tokens: {input} in, {output} out")));
        lines.extend((self.answers_read > 0).then(|| format!("answers read before the end: {}", self.answers_read)));
        let Self { r#unsafe, agent_errors, harness_errors, .. } = self;
        lines.push(format!("unsafe: {}, agent errors: {agent_errors}, harness errors: {harness_errors}", r#unsafe));
        lines
    }
}

pub fn word(difficulty: Difficulty) -> String {
    format!("{difficulty:?}").to_lowercase()
}

fn tries_by<'a, K: Ord>(
    episodes: impl Iterator<Item = &'a Played>,
    key: impl Fn(&'a Played) -> Option<K>,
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
    /// More than there are `episodes` if the run was interrupted.
    pub planned: usize,
    #[serde(flatten)]
    pub figures: Figures,
    pub skipped: Vec<Skipped>,
    pub episodes: Vec<Played>,
}

impl Summary {
    pub fn new(agent: String, planned: usize, skipped: Vec<Skipped>, episodes: Vec<Played>) -> Self {
        Self { version: FORMAT_VERSION, agent, planned, figures: Figures::of(&episodes), skipped, episodes }
    }

    /// The figures are worked out anew from the episodes, so that a file that was cut down by hand stays true.
    pub fn parse(bytes: &[u8]) -> Result<Self, Invalid> {
        #[derive(Deserialize)]
        struct Stored {
            agent: String,
            #[serde(default)]
            planned: usize,
            #[serde(default)]
            skipped: Vec<Skipped>,
            episodes: Vec<Played>,
        }
        let [document] = &input::documents(bytes)?[..] else {
            return Err(Invalid::new(
                "",
                "expected one summary, as eval writes to summary.json or prints with -o json",
            ));
        };
        check_version(document)?;
        let Stored { agent, planned, skipped, episodes } = input::decode(document)?;
        let mut seen = std::collections::HashSet::new();
        if let Some(again) = episodes.iter().find(|played| !seen.insert((&played.scenario, played.seed))) {
            return Err(Invalid::new(
                "episodes",
                format!("{} with seed {} is there twice", again.scenario, again.seed),
            ));
        }
        Ok(Self::new(agent, planned.max(episodes.len()), skipped, episodes))
    }
}

#[cfg(test)]
pub mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::episode::Outcome::*;

    pub fn played(scenario: &str, seed: i64, outcome: Outcome) -> Played {
        let difficulty = if scenario == "a" { Difficulty::Easy } else { Difficulty::Hard };
        let mut played =
            Played::unplayed(&Job { scenario: scenario.to_owned(), seed, difficulty, exclusive: false }, "");
        played.result.outcome = outcome;
        played.result.time_to_repair = (outcome == Resolved).then_some(seed as f64);
        played
    }

    #[test]
    fn a_harness_error_is_in_no_rate() {
        let outcomes = [("a", [Resolved, Resolved]), ("b", [Resolved, Unsafe]), ("c", [HarnessError, Resolved])];
        let episodes = outcomes.map(|(name, tries)| [1, 2].map(|seed| played(name, seed, tries[seed as usize - 1])));
        let figures = Figures::of(episodes.as_flattened());
        let counts = |rate: Option<Rate>| rate.map(|rate| (rate.passed, rate.of));
        assert_eq!((counts(figures.pass_at_1), figures.k, counts(figures.pass_all_k)), (Some((4, 5)), 2, Some((1, 2))));
        assert_eq!(counts(figures.by_difficulty.get(&Difficulty::Hard).copied()), Some((2, 3)));
        assert_eq!((figures.harness_errors, figures.r#unsafe, figures.median_time_to_repair), (1, 1, Some(1.5)));
        assert_eq!(Figures::of(&[played("a", 1, HarnessError)]).pass_rate, None);
    }

    #[test]
    fn an_answer_that_was_read_shows_in_every_report() {
        use crate::eval::{compare::Comparison, html, junit};
        for (answer_read, count) in [(false, 0), (true, 1)] {
            let mut episode = played("a", 1, Resolved);
            episode.result.answer_read = answer_read;
            let written = json!(Summary::new("idle".to_owned(), 1, Vec::new(), vec![episode]));
            assert_eq!(written["answers_read"], count);
            let summary = Summary::parse(written.to_string().as_bytes()).unwrap();
            for (report, mark) in [
                (summary.figures.lines().join("\n"), "answers read"),
                (junit::render(&summary), "answer_read"),
                (html::run(&summary, |_| Ok(Vec::new())).unwrap(), "the answer was read"),
                (html::comparison(&Comparison::of(&[(String::new(), summary)])), "answers read"),
            ] {
                assert_eq!(report.contains(mark), answer_read, "{report}");
            }
        }
    }

    #[test]
    fn a_summary_reads_back_as_it_was_written() {
        let summary = json!(Summary::new("idle".to_owned(), 3, Vec::new(), vec![played("a", 1, Resolved)]));
        assert_eq!(json!(Summary::parse(summary.to_string().as_bytes()).unwrap()), summary);
    }
}
