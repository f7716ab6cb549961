//! Runs side by side, on the episodes that all of them graded.

use std::collections::{BTreeSet, HashMap};

use serde::Serialize;

use super::{FORMAT_VERSION, Played, Summary, stats, summary::Figures};

#[derive(Debug, Serialize)]
pub struct Comparison {
    pub version: u32,
    /// How many pairs of a scenario and a seed every run graded.
    pub shared: usize,
    pub runs: Vec<Compared>,
}

#[derive(Debug, Serialize)]
pub struct Compared {
    pub name: String,
    pub agent: String,
    /// Its episodes that some run did not play, or lost to a harness error.
    pub left_out: usize,
    /// Over the shared episodes, but for `harness_errors`, which are the whole run's.
    #[serde(flatten)]
    pub figures: Figures,
    /// Null for the first run.
    pub against_first: Option<Duel>,
    #[serde(skip)]
    pub episodes: Vec<Played>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Duel {
    /// Episodes that this run resolved and the first did not.
    pub wins: usize,
    pub losses: usize,
    pub p_value: f64,
}

impl std::fmt::Display for Duel {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "+{} -{} (p = {:.3})", self.wins, self.losses, self.p_value)
    }
}

impl Comparison {
    pub fn of(runs: &[(String, Summary)]) -> Self {
        let graded: Vec<_> = runs.iter().map(|(_, summary)| graded(summary)).collect();
        let keys = graded.iter().flat_map(HashMap::keys);
        let shared: BTreeSet<_> = keys.filter(|key| graded.iter().all(|run| run.contains_key(key))).collect();
        let mut compared: Vec<Compared> = Vec::new();
        for ((name, summary), run) in runs.iter().zip(&graded) {
            let episodes: Vec<Played> = shared.iter().filter_map(|key| run.get(key).copied().cloned()).collect();
            compared.push(Compared {
                name: name.clone(),
                agent: summary.agent.clone(),
                left_out: summary.episodes.len() - episodes.len(),
                figures: Figures { harness_errors: summary.figures.harness_errors, ..Figures::of(&episodes) },
                against_first: compared.first().map(|first| duel(&episodes, &first.episodes)),
                episodes,
            });
        }
        Self { version: FORMAT_VERSION, shared: shared.len(), runs: compared }
    }
}

fn graded(summary: &Summary) -> HashMap<(&str, i64), &Played> {
    let graded = summary.episodes.iter().filter(|played| played.is_graded());
    graded.map(|played| ((played.scenario.as_str(), played.seed), played)).collect()
}

fn duel(ours: &[Played], theirs: &[Played]) -> Duel {
    let alone = |a: &[Played], b: &[Played]| a.iter().zip(b).filter(|(a, b)| a.passed() && !b.passed()).count();
    let (wins, losses) = (alone(ours, theirs), alone(theirs, ours));
    Duel { wins, losses, p_value: stats::paired_p_value(wins, losses) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{eval::summary::tests::played, model::episode::Outcome::*};

    #[test]
    fn only_what_every_run_graded_is_compared_and_pairs_match_in_any_order() {
        let run = |episodes: &[(i64, _)]| {
            let episodes = episodes.iter().map(|(seed, outcome)| played("a", *seed, *outcome)).collect();
            (String::new(), Summary::new(String::new(), 0, Vec::new(), episodes))
        };
        let first = run(&[(1, Resolved), (2, Unresolved), (3, Unresolved), (4, Resolved), (5, Resolved)]);
        let second = run(&[(4, HarnessError), (3, Resolved), (2, Resolved), (1, Resolved), (6, Unresolved)]);
        let Comparison { shared, runs, .. } = Comparison::of(&[first, second]);
        assert_eq!((shared, runs[0].figures.resolved, runs[1].figures.resolved), (3, 1, 3));
        assert_eq!((runs[1].left_out, runs[1].figures.harness_errors), (2, 1));
        assert_eq!(runs[1].against_first.as_ref().unwrap().to_string(), "+2 -0 (p = 0.500)");
    }
}
