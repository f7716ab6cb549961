//! A run's results by difficulty, topic, scenario and failed check.

use std::collections::BTreeMap;

use super::{Bar, Mark, seconds};
use crate::eval::{EpisodeOutcome, Summary, reports::metrics::Metrics};

/// An episode with its place in the run.
pub type Try<'a> = (usize, &'a EpisodeOutcome);

pub struct Table {
    /// What its rows are.
    pub of: &'static str,
    pub headings: [&'static str; 5],
    pub rows: Vec<Row>,
}

pub struct Row {
    pub name: String,
    pub tries: Vec<(usize, Mark)>,
    pub pass_at_1: Option<Bar>,
    pub time_to_repair: String,
    pub time: String,
    pub tokens: String,
    /// Its place when the table is sorted by each column. The page has no script, so its style sheet sorts by these.
    pub places: [usize; 4],
}

impl Table {
    pub fn new(of: &'static str, summary: &Summary, key: fn(&EpisodeOutcome) -> Option<String>) -> Self {
        let mut groups = Vec::from_iter(grouped(&summary.episodes, key));
        if of == "difficulty" {
            groups.sort_by_key(|(_, tries)| tries.first().map(|(_, played)| played.difficulty));
        }
        let figures_of = |tries: &[Try<'_>]| {
            Metrics::of(
                &summary.agent,
                &Vec::from_iter(tries.iter().map(|(_, it)| (*it).clone())),
            )
        };
        let figures = Vec::from_iter(groups.iter().map(|(_, tries)| figures_of(tries)));
        let columns = |it: &Metrics| {
            [
                it.pass_rate,
                it.median_time_to_repair,
                it.median_seconds,
                it.mean_tokens,
            ]
        };
        let row = |((name, tries), own): ((String, Vec<Try<'_>>), &Metrics)| Row {
            name,
            tries: marks(&tries),
            pass_at_1: own.pass_at_1.map(Bar::new),
            time_to_repair: seconds(own.median_time_to_repair),
            time: seconds(own.median_seconds),
            tokens: super::tokens(own.mean_tokens),
            places: std::array::from_fn(|at| figures.iter().filter(|it| columns(it)[at] < columns(own)[at]).count()),
        };
        Self {
            of,
            headings: [
                of,
                "pass@1, with its 95% interval",
                "time to repair",
                "time played",
                "tokens",
            ],
            rows: groups.into_iter().zip(&figures).map(row).collect(),
        }
    }
}

pub struct FailedCheck {
    pub name: String,
    pub tries: Vec<(usize, Mark)>,
}

/// The commonest first.
pub fn by_failed_check(summary: &Summary) -> Vec<FailedCheck> {
    let groups = grouped(&summary.episodes, |played| played.failed_check().map(str::to_owned));
    let mut rows = Vec::from_iter(groups.into_iter().map(|(name, tries)| FailedCheck {
        name,
        tries: marks(&tries),
    }));
    rows.sort_by_key(|row| std::cmp::Reverse(row.tries.len()));
    rows
}

pub fn grouped(
    episodes: &[EpisodeOutcome],
    key: fn(&EpisodeOutcome) -> Option<String>,
) -> BTreeMap<String, Vec<Try<'_>>> {
    let mut groups = BTreeMap::<String, Vec<_>>::new();
    for (name, one) in episodes.iter().enumerate().filter_map(|one| Some((key(one.1)?, one))) {
        groups.entry(name).or_default().push(one);
    }
    groups
}

fn marks(tries: &[Try<'_>]) -> Vec<(usize, Mark)> {
    tries
        .iter()
        .map(|(index, played)| (*index, Mark::new(played)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{episodes::types::Outcome::*, eval::reports::outcome::played};

    #[test]
    fn a_row_has_its_place_in_each_column_and_equal_rows_share_one() {
        let episodes = vec![
            played("a", 9, Resolved),
            played("b", 1, Unsafe),
            played("c", 2, Resolved),
        ];
        let summary = Summary::new("idle".to_owned(), 3, Vec::new(), episodes);
        let table = Table::new("scenario", &summary, |played| Some(played.scenario.clone()));
        assert_eq!(
            Vec::from_iter(table.rows.iter().map(|row| row.places)),
            [[1, 2, 0, 0], [0, 0, 0, 0], [1, 1, 0, 0]]
        );
    }
}
