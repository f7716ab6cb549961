//! What a run came to, as `summary.json` stores it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{metrics::Metrics, outcome::EpisodeOutcome};
use crate::{
    eval::{FORMAT_VERSION, check_version},
    util::input::{self, Invalid},
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Skipped {
    pub scenario: String,
    pub reason: String,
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
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{episodes::types::Outcome::*, eval::reports::outcome::played};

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
