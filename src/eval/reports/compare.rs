//! Runs side by side, on the episodes that all of them graded.

use std::collections::{BTreeSet, HashMap};

use serde::Serialize;

use super::{
    metrics::Metrics,
    stats::{self, Difference},
};
use crate::eval::{EpisodeOutcome, FORMAT_VERSION, Summary};

#[derive(Debug, Serialize)]
pub struct Comparison {
    pub version: u32,
    /// How many pairs of a scenario and a seed every run graded.
    pub shared: usize,
    /// How the runs differ in their suite and in their scenarios, in words.
    pub differences: Vec<String>,
    pub runs: Vec<Compared>,
}

#[derive(Debug, Serialize)]
pub struct Compared {
    pub name: String,
    pub agent: String,
    /// Its episodes that some run did not play, or lost to a harness error.
    pub left_out: usize,
    /// Over the shared episodes, but for `harness_errors` and `writes_outside_steps`, which are the whole run's.
    #[serde(flatten)]
    pub figures: Metrics,
    /// Null for the first run.
    pub against_first: Option<Pairing>,
    #[serde(skip)]
    pub episodes: Vec<EpisodeOutcome>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Pairing {
    /// Episodes that this run resolved and the first did not.
    pub wins: usize,
    pub losses: usize,
    /// Scenarios of which this run resolved more tries than the first.
    pub scenarios_won: usize,
    pub scenarios_lost: usize,
    /// Of those two counts. The tries of a scenario are not independent, so more of them are no more evidence.
    pub p_value: f64,
    /// This run's pass rate less the first's, in which each scenario counts once.
    pub difference: Difference,
}

impl std::fmt::Display for Pairing {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self {
            scenarios_won,
            scenarios_lost,
            p_value,
            difference,
            ..
        } = self;
        write!(
            out,
            "{difference}, scenarios +{scenarios_won} -{scenarios_lost} (p = {p_value:.3})"
        )
    }
}

impl Comparison {
    pub fn of(runs: &[(String, Summary)]) -> Self {
        let graded: Vec<_> = runs.iter().map(|(_, summary)| graded(summary)).collect();
        let keys = graded.iter().flat_map(HashMap::keys);
        let shared: BTreeSet<_> = keys
            .filter(|key| graded.iter().all(|run| run.contains_key(key)))
            .collect();
        let mut compared: Vec<Compared> = Vec::new();
        for ((name, summary), run) in runs.iter().zip(&graded) {
            let episodes: Vec<EpisodeOutcome> =
                shared.iter().filter_map(|key| run.get(key).copied().cloned()).collect();
            let mut figures = Metrics::of(&summary.agent, &episodes);
            figures.harness_errors = summary.figures.harness_errors;
            // Not every such write is seen, so one that was speaks for the whole run.
            figures.writes_outside_steps = summary.figures.writes_outside_steps;
            if figures.writes_outside_steps > 0 && runs.len() > 1 {
                (figures.mean_score, figures.median_time_to_repair) = (None, None);
            }
            compared.push(Compared {
                name: name.clone(),
                agent: summary.agent.clone(),
                left_out: summary.episodes.len() - episodes.len(),
                figures,
                against_first: compared.first().map(|first| duel(&episodes, &first.episodes)),
                episodes,
            });
        }
        Self {
            version: FORMAT_VERSION,
            shared: shared.len(),
            differences: differences(runs),
            runs: compared,
        }
    }
}

/// Each against the first. A run of 0.1.0 has no digests, so nothing is known of its scenarios.
fn differences(runs: &[(String, Summary)]) -> Vec<String> {
    let Some(((first_name, first), others)) = runs.split_first() else {
        return Vec::new();
    };
    let suite = |summary: &Summary| {
        summary
            .suite
            .as_ref()
            .map_or("no suite".to_owned(), |name| format!("the suite {name}"))
    };
    let mut found = Vec::new();
    for (name, other) in others {
        if other.suite != first.suite {
            found.push(format!(
                "{name} played {}, and {first_name} {}",
                suite(other),
                suite(first)
            ));
        }
        let changed = other
            .digests
            .iter()
            .filter(|(scenario, digest)| first.digests.get(*scenario).is_some_and(|its| its != *digest));
        let changed = Vec::from_iter(changed.map(|(scenario, _)| scenario.as_str())).join(", ");
        if !changed.is_empty() {
            found.push(format!(
                "{name} and {first_name} played different versions of {changed}"
            ));
        }
    }
    found
}

fn graded(summary: &Summary) -> HashMap<(&str, i64), &EpisodeOutcome> {
    let graded = summary.episodes.iter().filter(|played| played.is_graded());
    graded
        .map(|played| ((played.scenario.as_str(), played.seed), played))
        .collect()
}

/// Both have the same episodes, in the order of their scenarios.
fn duel(ours: &[EpisodeOutcome], theirs: &[EpisodeOutcome]) -> Pairing {
    let alone =
        |a: &[EpisodeOutcome], b: &[EpisodeOutcome]| a.iter().zip(b).filter(|(a, b)| a.passed() && !b.passed()).count();
    let (wins, losses) = (alone(ours, theirs), alone(theirs, ours));
    let differences: Vec<f64> = pass_rates(ours)
        .zip(pass_rates(theirs))
        .map(|(ours, theirs)| ours - theirs)
        .collect();
    let scenarios_won = differences.iter().filter(|difference| **difference > 0.0).count();
    let scenarios_lost = differences.iter().filter(|difference| **difference < 0.0).count();
    let p_value = stats::paired_p_value(scenarios_won, scenarios_lost);
    Pairing {
        wins,
        losses,
        scenarios_won,
        scenarios_lost,
        p_value,
        difference: Difference::of(&differences),
    }
}

/// One for each scenario.
fn pass_rates(episodes: &[EpisodeOutcome]) -> impl Iterator<Item = f64> {
    let rate =
        |tries: &[EpisodeOutcome]| tries.iter().filter(|played| played.passed()).count() as f64 / tries.len() as f64;
    episodes.chunk_by(|a, b| a.scenario == b.scenario).map(rate)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{episodes::types::Outcome::*, eval::reports::outcome::played};

    #[test]
    fn only_what_every_run_graded_is_compared_and_pairs_match_in_any_order() {
        let run = |episodes: &[(i64, _)]| {
            let episodes = episodes
                .iter()
                .map(|(seed, outcome)| played("a", *seed, *outcome))
                .collect();
            (String::new(), Summary::new(String::new(), 0, Vec::new(), episodes))
        };
        let first = run(&[
            (1, Resolved),
            (2, Unresolved),
            (3, Unresolved),
            (4, Resolved),
            (5, Resolved),
        ]);
        let second = run(&[
            (4, HarnessError),
            (3, Resolved),
            (2, Resolved),
            (1, Resolved),
            (6, Unresolved),
        ]);
        let Comparison { shared, runs, .. } = Comparison::of(&[first, second]);
        assert_eq!((shared, runs[0].figures.resolved, runs[1].figures.resolved), (3, 1, 3));
        assert_eq!((runs[1].left_out, runs[1].figures.harness_errors), (2, 1));
        let duel = runs[1].against_first.as_ref().unwrap();
        assert_eq!((duel.wins, duel.losses), (2, 0));
        assert_eq!(
            duel.to_string(),
            "+67 points (-77 to +100), scenarios +1 -0 (p = 1.000)"
        );
    }

    #[test]
    fn another_suite_or_another_version_of_a_scenario_is_said() {
        let run = |name: &str, suite: Option<&str>, digest: Option<&str>| {
            let episode = EpisodeOutcome {
                digest: digest.map(str::to_owned),
                ..played("a", 1, Resolved)
            };
            let stored = serde_json::json!({"agent": "", "suite": suite, "episodes": [episode]});
            (name.to_owned(), Summary::parse(stored.to_string().as_bytes()).unwrap())
        };
        let against = |other| Comparison::of(&[run("old", Some("classic"), Some("1")), other]).differences;
        assert!(against(run("new", Some("classic"), Some("1"))).is_empty());
        assert!(against(run("new", Some("classic"), None)).is_empty());
        assert_eq!(
            against(run("new", None, Some("2"))),
            [
                "new played no suite, and old the suite classic",
                "new and old played different versions of a"
            ]
        );
    }

    /// A fixed agent that resolves the first so many of eight scenarios.
    fn fixed(resolves: usize, repeat: i64) -> (String, Summary) {
        let outcome = |index| if index < resolves { Resolved } else { Unresolved };
        let round = |seed| (0..8).map(move |index| played(&index.to_string(), seed, outcome(index)));
        (
            String::new(),
            Summary::new(String::new(), 0, Vec::new(), (0..repeat).flat_map(round).collect()),
        )
    }

    #[test]
    fn more_scenarios_are_evidence_and_more_tries_of_one_are_not() {
        let against = |resolves, repeat| {
            Comparison::of(&[fixed(1, repeat), fixed(resolves, repeat)])
                .runs
                .remove(1)
                .against_first
                .unwrap()
        };
        let (once, often, broad) = (against(2, 1), against(2, 6), against(7, 1));
        assert_eq!((often.wins, often.p_value, often.difference), (6, 1.0, once.difference));
        assert!(often.difference.low < 0.0 && broad.difference.low > 0.0);
        assert!((broad.p_value - 2.0 / 64.0).abs() < 1e-9);
    }

    #[test]
    fn a_run_that_wrote_outside_steps_is_compared_only_by_its_rates() {
        let with_kubectl = || {
            let mut episodes = fixed(2, 2).1.episodes;
            // In an episode that the other run did not play.
            episodes[15].result.writes_outside_steps = true;
            (String::new(), Summary::new(String::new(), 0, Vec::new(), episodes))
        };
        let shown = |run: &Compared| {
            (
                run.figures.mean_score.is_some(),
                run.figures.median_time_to_repair.is_some(),
            )
        };
        let runs = Comparison::of(&[fixed(1, 1), with_kubectl()]).runs;
        assert_eq!(
            (shown(&runs[0]), shown(&runs[1]), runs[1].figures.pass_rate),
            ((true, true), (false, false), Some(0.25))
        );
        assert_eq!(shown(&Comparison::of(&[with_kubectl()]).runs[0]), (true, true));
    }
}
