//! The parts of a proof that have been played, so that an interrupted proof can go on.

use std::{
    fs::{self, File},
    io::{Read, Write},
    path::Path,
};

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Part, Trial};
use crate::scenarios::types::ScenarioSummary;

const FILE: &str = "trials.jsonl";

#[derive(Deserialize)]
struct Line {
    part: Value,
    trials: Vec<Trial>,
}

pub struct Journal {
    file: File,
    earlier: Vec<Line>,
}

fn key(scenario: &ScenarioSummary, part: Part, seed: i64) -> Value {
    json!({"scenario": scenario.name, "digest": scenario.digest, "seed": seed, "kind": part.to_string(),
        "whole": part != Part::Repairs { all: false }})
}

impl Journal {
    pub fn open(folder: &Path) -> Result<Self> {
        fs::create_dir_all(folder)?;
        let mut file = File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(folder.join(FILE))?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        // A killed run may have left half a line. Its part is played again.
        if bytes.last().is_some_and(|last| *last != b'\n') {
            file.write_all(b"\n")?;
        }
        let lines = bytes.split(|byte| *byte == b'\n');
        let earlier = lines.filter_map(|line| serde_json::from_slice(line).ok()).collect();
        Ok(Self { file, earlier })
    }

    /// The trials of this part, if it passed when it was last played and the scenario has not changed.
    pub fn take_passed(&mut self, scenario: &ScenarioSummary, part: Part, seed: i64) -> Option<Vec<Trial>> {
        let key = key(scenario, part, seed);
        let last = self.earlier.iter().rposition(|line| line.part == key)?;
        let trials = self.earlier.remove(last).trials;
        trials.iter().all(|trial| trial.passed != Some(false)).then_some(trials)
    }

    pub fn record(&mut self, scenario: &ScenarioSummary, part: Part, seed: i64, trials: &[Trial]) -> Result<()> {
        let line = json!({"part": key(scenario, part, seed), "trials": trials});
        Ok(self.file.write_all(format!("{line}\n").as_bytes())?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::object;

    #[test]
    fn only_what_passed_on_the_same_scenario_is_not_played_again() {
        let scenario = |digest: &str| -> ScenarioSummary {
            object(
                json!({"name": "a", "exclusive": false, "difficulty": "easy", "description": "",
                "max_steps": 20, "time_limit": "1m", "digest": digest}),
            )
        };
        let trial =
            |passed: bool| -> [Trial; 1] { object(json!([{"name": "t", "seed": 1, "passed": passed, "detail": ""}])) };
        let folder = tempfile::tempdir().unwrap();
        let mut first = Journal::open(folder.path()).unwrap();
        first.record(&scenario("1"), Part::Traps, 1, &trial(false)).unwrap();
        first.record(&scenario("1"), Part::Cheats, 1, &trial(false)).unwrap();
        first.file.write_all(br#"{"part": {"scen"#).unwrap();
        let mut second = Journal::open(folder.path()).unwrap();
        second.record(&scenario("1"), Part::Traps, 1, &trial(true)).unwrap();

        let mut third = Journal::open(folder.path()).unwrap();
        assert!(third.take_passed(&scenario("2"), Part::Traps, 1).is_none());
        assert!(third.take_passed(&scenario("1"), Part::Traps, 2).is_none());
        assert!(third.take_passed(&scenario("1"), Part::Cheats, 1).is_none());
        assert_eq!(third.take_passed(&scenario("1"), Part::Traps, 1).unwrap().len(), 1);
    }
}
