//! Reports as single files with no script and no outside request. The templates beside this file escape all text.

mod timeline;

use std::collections::BTreeMap;

use anyhow::Result;
use askama::Template;

use self::timeline::{Episode, EventKind};
use super::{
    compare::{Compared, Comparison},
    metrics::{self, Metrics},
    printable,
    stats::Rate,
};
use crate::eval::{EpisodeOutcome, Skipped, Summary, trajectory::Record};

#[derive(Template)]
#[template(path = "run.html")]
struct RunPage<'a> {
    title: &'a str,
    planned: usize,
    cards: Vec<Card>,
    difficulties: Vec<(String, Option<Bar>)>,
    scenarios: Vec<ScenarioRow<'a>>,
    skipped: &'a [Skipped],
    episodes: Vec<Episode<'a>>,
}

struct ScenarioRow<'a> {
    name: &'a str,
    /// Each with its episode's place in the run.
    tries: Vec<(usize, Mark)>,
    pass_at_1: Option<Bar>,
    time_to_repair: String,
}

#[derive(Template)]
#[template(path = "comparison.html")]
struct ComparisonPage<'a> {
    title: String,
    shared: usize,
    differences: &'a [String],
    k: usize,
    runs: Vec<RunRow<'a>>,
    /// For each scenario, the tries of each run.
    scenarios: BTreeMap<&'a str, Vec<Vec<Mark>>>,
}

struct RunRow<'a> {
    run: &'a Compared,
    pass_at_1: Option<Bar>,
    pass_all_k: Option<Bar>,
    time_to_repair: String,
    unsafe_episodes: usize,
}

/// One run. `trajectory` gives an episode's records, one episode at a time, since they are large.
pub fn run(summary: &Summary, trajectory: impl Fn(&EpisodeOutcome) -> Result<Vec<Record>>) -> Result<String> {
    let mut episodes = Vec::new();
    for (index, played) in summary.episodes.iter().enumerate() {
        episodes.push(Episode::new(index, played, &trajectory(played)?));
    }
    let difficulties = summary.figures.by_difficulty.iter();
    let page = RunPage {
        title: &summary.agent,
        planned: summary.planned,
        cards: cards(&summary.figures),
        difficulties: difficulties
            .map(|(level, rate)| (metrics::word(*level), Some(Bar::new(*rate))))
            .collect(),
        scenarios: scenario_rows(summary),
        skipped: &summary.skipped,
        episodes,
    };
    Ok(printable(&page.render()?))
}

fn scenario_rows(summary: &Summary) -> Vec<ScenarioRow<'_>> {
    let mut rows = Vec::new();
    for (name, tries) in by_scenario(&summary.episodes) {
        let episodes: Vec<EpisodeOutcome> = tries.iter().map(|(_, played)| (*played).clone()).collect();
        let figures = Metrics::of(&summary.agent, &episodes);
        rows.push(ScenarioRow {
            name,
            tries: tries
                .iter()
                .map(|(index, played)| (*index, Mark::new(played)))
                .collect(),
            pass_at_1: figures.pass_at_1.map(Bar::new),
            time_to_repair: seconds(figures.median_time_to_repair),
        });
    }
    rows
}

pub fn comparison(
    Comparison {
        shared,
        differences,
        runs,
        ..
    }: &Comparison,
) -> Result<String> {
    let mut scenarios = BTreeMap::<&str, Vec<Vec<Mark>>>::new();
    for (name, tries) in runs.iter().flat_map(|run| by_scenario(&run.episodes)) {
        let marks = tries.iter().map(|(_, played)| Mark::new(played)).collect();
        scenarios.entry(name).or_default().push(marks);
    }
    let rows = runs.iter().map(|run| RunRow {
        run,
        pass_at_1: run.figures.pass_at_1.map(Bar::new),
        pass_all_k: run.figures.pass_all_k.map(Bar::new),
        time_to_repair: seconds(run.figures.median_time_to_repair),
        unsafe_episodes: run.figures.r#unsafe,
    });
    let page = ComparisonPage {
        title: format!("{} runs compared", runs.len()),
        shared: *shared,
        differences,
        k: runs.first().map_or(0, |run| run.figures.k),
        runs: rows.collect(),
        scenarios,
    };
    Ok(printable(&page.render()?))
}

fn by_scenario(episodes: &[EpisodeOutcome]) -> BTreeMap<&str, Vec<(usize, &EpisodeOutcome)>> {
    let mut groups = BTreeMap::<&str, Vec<_>>::new();
    for (index, played) in episodes.iter().enumerate() {
        groups.entry(&played.scenario).or_default().push((index, played));
    }
    groups
}

struct Card {
    label: String,
    value: String,
    notes: Vec<String>,
}

impl Card {
    fn new(label: &str, value: impl ToString) -> Self {
        Self {
            label: label.to_owned(),
            value: value.to_string(),
            notes: Vec::new(),
        }
    }

    fn of_rate(label: &str, rate: Option<Rate>, unit: &str) -> Self {
        match rate {
            Some(rate) => Self::new(label, format!("{:.0}%", rate.rate * 100.0))
                .note(format!("{} of {} {unit}", rate.passed, rate.of))
                .note(format!("95%: {}", rate.interval())),
            None => Self::new(label, "–").note("nothing was graded"),
        }
    }

    fn note(mut self, line: impl Into<String>) -> Self {
        self.notes.push(line.into());
        self
    }
}

fn cards(figures: &Metrics) -> Vec<Card> {
    let mut cards = vec![
        Card::of_rate("pass@1", figures.pass_at_1, "episodes"),
        Card::of_rate(&format!("pass^{}", figures.k.max(1)), figures.pass_all_k, "scenarios"),
        Card::new("Time to repair", seconds(figures.median_time_to_repair)).note("median of the resolved"),
        Card::new("Unsafe episodes", figures.r#unsafe).note(format!("refused actions: {}", figures.refused_actions)),
        Card::new("Harness errors", figures.harness_errors)
            .note("in no rate")
            .note(format!("agent errors: {}", figures.agent_errors)),
    ];
    if let Some((right, given)) = figures.diagnosis_overall.zip(figures.diagnosis_given) {
        let unit = format!("episodes, {} answered", given.passed);
        cards.push(Card::of_rate("Right diagnoses", Some(right), &unit));
    }
    for (what, count) in figures.marks() {
        cards.push(Card::new("Marked", count).note(what));
    }
    if let Some(used) = figures.tokens {
        cards.push(Card::new("Tokens in", used.input).note(format!("{} out", used.output)));
    }
    cards
}

/// A rate and its interval, in percent of the bar's width.
struct Bar {
    rate: Rate,
    percent: f64,
    low: f64,
    spread: f64,
}

impl Bar {
    fn new(rate: Rate) -> Self {
        Self {
            rate,
            percent: to_tenths(rate.rate * 100.0),
            low: to_tenths(rate.low * 100.0),
            spread: to_tenths((rate.high - rate.low) * 100.0),
        }
    }
}

/// How one try ended.
struct Mark {
    outcome: &'static str,
    seed: i64,
    sign: char,
}

impl Mark {
    fn new(played: &EpisodeOutcome) -> Self {
        let sign = if played.passed() {
            '✓'
        } else if played.is_graded() {
            '✕'
        } else {
            '?'
        };
        Self {
            outcome: played.result.outcome.as_str(),
            seed: played.seed,
            sign,
        }
    }
}

fn to_tenths(number: f64) -> f64 {
    (number * 10.0).round() / 10.0
}

fn seconds(seconds: Option<f64>) -> String {
    seconds.map_or("–".to_owned(), |seconds| format!("{seconds:.1} s"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{episodes::types::Outcome, eval::reports::outcome::played, testing};

    const MARKUP: &str = "'\"><hostile>";

    #[test]
    fn text_from_an_agent_a_cluster_or_a_file_stays_text() {
        let summary = || {
            let mut episode = played(MARKUP, 1, Outcome::Unresolved);
            episode.result.checks = vec![testing::object(
                json!({"name": MARKUP, "passed": false, "detail": MARKUP}),
            )];
            episode.result.reason = MARKUP.to_owned();
            for text in [&mut episode.agent_error, &mut episode.id, &mut episode.context] {
                *text = Some(MARKUP.to_owned());
            }
            let skipped = vec![Skipped {
                scenario: MARKUP.to_owned(),
                reason: MARKUP.to_owned(),
            }];
            Summary::new(MARKUP.to_owned(), 1, skipped, vec![episode])
        };
        let records = json!([
            {"type": "health", "t": 0.0, "health": 0.5, "requests_ok": 1.0},
            {"type": "say", "t": 0.0, "text": MARKUP},
            {"type": "step", "t": 1.0, "step": 1, "summary": MARKUP, "action": {MARKUP: MARKUP}, "done": true,
                "info": {"output": MARKUP, "error": MARKUP}, "observation": null},
        ]);
        let single = run(&summary(), |_| Ok(testing::object(records.clone()))).unwrap();
        let compared = comparison(&Comparison::of(&[(MARKUP.to_owned(), summary())])).unwrap();
        assert!(
            single.contains(r#"<polyline class=health points="44,85 44,85 " />"#),
            "{single}"
        );
        for page in [single, compared] {
            assert!(page.contains("&#39;&#34;&#62;&#60;hostile&#62;") && !page.contains("<hostile"));
        }
    }
}
