//! Reports as single files with no script and no outside request. The templates beside this file escape all text.

mod culprit;
mod tables;
mod timeline;

use std::collections::BTreeMap;

use anyhow::Result;
use askama::Template;

use self::{
    tables::Table,
    timeline::{Episode, EventKind},
};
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
    sandbox: Option<&'static str>,
    tables: [Table; 3],
    failed_checks: Vec<tables::FailedCheck>,
    skipped: &'a [Skipped],
    episodes: Vec<Episode<'a>>,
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
    scenarios: BTreeMap<String, Vec<Vec<Mark>>>,
}

struct RunRow<'a> {
    run: &'a Compared,
    pass_at_1: Option<Bar>,
    pass_all_k: Option<Bar>,
    time_to_repair: String,
    time: String,
    tokens: String,
    unsafe_episodes: usize,
}

/// One run. `trajectory` gives an episode's records, one episode at a time, since they are large.
pub fn run(summary: &Summary, trajectory: impl Fn(&EpisodeOutcome) -> Result<Vec<Record>>) -> Result<String> {
    let mut episodes = Vec::new();
    for (index, played) in summary.episodes.iter().enumerate() {
        episodes.push(Episode::new(index, played, &trajectory(played)?));
    }
    episodes.sort_by_key(|episode| (episode.played.passed(), !episode.played.is_graded()));
    let page = RunPage {
        title: &summary.agent,
        planned: summary.planned,
        cards: cards(&summary.figures),
        sandbox: summary.figures.sandbox(),
        tables: [
            Table::new("difficulty", summary, |played| played.difficulty.map(metrics::word)),
            Table::new("topic", summary, |played| played.topic.clone()),
            Table::new("scenario", summary, |played| Some(played.scenario.clone())),
        ],
        failed_checks: tables::by_failed_check(summary),
        skipped: &summary.skipped,
        episodes,
    };
    Ok(printable(&page.render()?))
}

pub fn comparison(
    Comparison {
        shared,
        differences,
        runs,
        ..
    }: &Comparison,
) -> Result<String> {
    let mut scenarios = BTreeMap::<String, Vec<Vec<Mark>>>::new();
    for (name, tries) in runs
        .iter()
        .flat_map(|run| tables::grouped(&run.episodes, |played| Some(played.scenario.clone())))
    {
        let marks = tries.iter().map(|(_, played)| Mark::new(played)).collect();
        scenarios.entry(name).or_default().push(marks);
    }
    let rows = runs.iter().map(|run| RunRow {
        run,
        pass_at_1: run.figures.pass_at_1.map(Bar::new),
        pass_all_k: run.figures.pass_all_k.map(Bar::new),
        time_to_repair: seconds(run.figures.median_time_to_repair),
        time: seconds(run.figures.median_seconds),
        tokens: tokens(run.figures.mean_tokens),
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
    scenario: String,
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
            scenario: played.scenario.clone(),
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

fn tokens(mean: Option<f64>) -> String {
    mean.map_or("–".to_owned(), |mean| format!("{mean:.0}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{episodes::types::Outcome, eval::reports::outcome::played, testing};

    const MARKUP: &str = "'\"><hostile>";

    #[test]
    fn failures_come_first_and_open_with_whole_reasons_and_a_link_to_a_step_where_it_was_sent() {
        let mut episodes = [Outcome::Resolved, Outcome::HarnessError, Outcome::Unsafe].map(|it| played("a", 1, it));
        let detail = "word ".repeat(99) + "end";
        episodes[2].result.checks = vec![testing::object(json!({"name": "c", "passed": false, "detail": detail}))];
        let records = json!([
            {"type": "health", "t": 0.0, "health": 0.5},
            {"type": "step", "t": 10.0, "sent": 5.0, "step": 1, "summary": "scale api 0", "action": null, "done": true,
                "info": {}, "observation": null},
        ]);
        let summary = Summary::new("idle".to_owned(), 3, Vec::new(), episodes.to_vec());
        let page = run(&summary, |_| Ok(testing::object(records.clone()))).unwrap();
        let parts = Vec::from_iter(page.split("<details class=episode").skip(1));
        for (part, (index, is_open)) in parts.iter().zip([(2, true), (1, true), (0, false)]) {
            assert!(part.contains(&format!("id=\"episode-{index}\"")) && part.starts_with(" open") == is_open);
            assert_eq!(part.contains("href=\"#episode-"), index == 2);
        }
        for text in [
            "href=\"#episode-2-0\"",
            "id=\"episode-2-0\"",
            "<circle cx=\"494\"",
            &format!("<p>c: {detail}"),
        ] {
            assert!(parts[0].contains(text), "{text}");
        }
    }

    #[test]
    fn text_from_an_agent_a_cluster_or_a_file_stays_text() {
        let summary = || {
            let mut episode = played(MARKUP, 1, Outcome::Unresolved);
            episode.result.checks = vec![testing::object(
                json!({"name": MARKUP, "passed": false, "detail": MARKUP}),
            )];
            episode.result.reason = MARKUP.to_owned();
            for text in [
                &mut episode.agent_error,
                &mut episode.id,
                &mut episode.context,
                &mut episode.topic,
            ] {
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
