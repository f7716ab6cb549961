//! Which scenarios `eval` plays.

use std::{collections::BTreeMap, path::PathBuf};

use clap::Args;

use crate::{
    cli::{BadInput, output, scenarios::Filter},
    eval::Skipped,
    scenarios::types::{Difficulty, ScenarioSummary, Split},
    util::input,
};

/// A scenario is played if it meets every filter.
#[derive(Args)]
pub struct Choice {
    /// A scenario to play; repeatable [default: all that the cluster can play]
    #[arg(long = "scenario", value_name = "NAME")]
    pub scenarios: Vec<String>,
    /// This file's Scenarios, which only eval puts into the cluster, for the time of its run; - is standard input
    #[arg(short = 'f', long = "filename", value_name = "FILE")]
    pub file: Option<PathBuf>,
    #[command(flatten)]
    pub filter: Filter,
    /// Only scenarios of this difficulty; repeatable
    #[arg(long, value_enum, value_delimiter = ',')]
    difficulty: Vec<Difficulty>,
    /// Only scenarios that these actions can repair
    #[arg(long, value_enum, default_value = "all")]
    actions: Actions,
    /// Only this part of the library
    #[arg(long, value_enum)]
    split: Option<Split>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Actions {
    All,
    Core,
}

impl Choice {
    /// `offered` has a scenario once for each cluster. One that is asked for by name is never skipped, since a gate
    /// must not pass without it.
    pub fn among<'a>(
        &self,
        offered: &[&'a ScenarioSummary],
    ) -> Result<(Vec<&'a ScenarioSummary>, Vec<Skipped>), BadInput> {
        let mut all = BTreeMap::new();
        for scenario in offered {
            if scenario.unavailable.is_none() || !all.contains_key(&scenario.name) {
                all.insert(&scenario.name, *scenario);
            }
        }
        let of_the_suite = self.filter.suite.iter().flat_map(|suite| &suite.scenarios);
        if let Some(wrong) = self
            .scenarios
            .iter()
            .chain(of_the_suite)
            .find(|name| !all.contains_key(name))
        {
            return Err(BadInput(input::unknown("scenario", wrong, &Vec::from_iter(all.keys()))));
        }
        let (mut chosen, mut skipped) = (Vec::new(), Vec::new());
        for scenario in all.into_values().filter(|scenario| self.wants(scenario)) {
            match scenario.unavailable.clone().filter(|_| self.scenarios.is_empty()) {
                Some(reason) => {
                    output::note(&format!("skipping {}: {reason}", scenario.name));
                    skipped.push(Skipped {
                        scenario: scenario.name.clone(),
                        reason,
                    });
                }
                None => chosen.push(scenario),
            }
        }
        if chosen.is_empty() {
            return Err(BadInput(
                "no scenario that can be played meets the filters: see `breakfix scenarios list`".into(),
            ));
        }
        Ok((chosen, skipped))
    }

    pub fn wants(&self, scenario: &ScenarioSummary) -> bool {
        // Nobody should break a team's own app without asking for it by name.
        let is_offered = scenario.existing_namespace.is_none() && self.filter.counts(scenario);
        (self.scenarios.is_empty() && is_offered || self.scenarios.contains(&scenario.name))
            && self.filter.allows(scenario)
            && (self.difficulty.is_empty() || self.difficulty.contains(&scenario.difficulty))
            && (self.actions == Actions::All || scenario.core_actions)
            && self.split.is_none_or(|split| split == scenario.split)
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;
    use serde_json::json;

    use super::*;

    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        choice: Choice,
    }

    /// The names that are played, and after a slash those that are skipped.
    fn choose(flags: &str) -> Result<String, String> {
        let offered = [
            ("a", "easy", true, "train", None),
            ("b", "hard", false, "test", Some("not on the first cluster")),
            ("c", "hard", true, "test", Some("on no cluster")),
            ("b", "hard", false, "test", None),
        ];
        let offered: [ScenarioSummary; 4] = offered.map(|(name, difficulty, core, split, unavailable)| {
            crate::testing::object(
                json!({"name": name, "difficulty": difficulty, "core_actions": core, "split": split,
                "unavailable": unavailable, "exclusive": false, "description": "", "max_steps": 1, "time_limit": 1}),
            )
        });
        let line = Line::parse_from(format!("eval {flags}").split_whitespace());
        let (chosen, skipped) = line.choice.among(&offered.each_ref()).map_err(|error| error.0)?;
        let skipped = skipped.iter().map(|skipped| skipped.scenario.as_str());
        Ok(chosen
            .iter()
            .map(|scenario| scenario.name.as_str())
            .chain(["/"])
            .chain(skipped)
            .collect())
    }

    #[test]
    fn filters_narrow_together_and_only_an_unnamed_scenario_is_skipped() {
        for (flags, expected) in [
            ("", "ab/c"),
            ("--difficulty easy", "a/"),
            ("--difficulty easy,hard --actions core", "a/c"),
            ("--split test", "b/c"),
            ("--scenario c --scenario a", "ac/"),
        ] {
            assert_eq!(choose(flags).unwrap(), expected, "{flags}");
        }
        assert!(
            choose("--scenario a --split test")
                .unwrap_err()
                .contains("meets the filters")
        );
        assert!(choose("--suite classic").unwrap_err().contains("blocked-drain"));
        assert!(choose("--scenario d").unwrap_err().ends_with("there are: a, b, c"));
    }
}
