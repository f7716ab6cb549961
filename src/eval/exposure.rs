//! Finds the scenarios whose answer lies in an `exec:` agent's working folder.

use std::{
    collections::{BTreeSet, VecDeque},
    fs,
    path::Path,
};

/// The search goes level by level, and a home folder can hold millions of files.
const MAX_ENTRIES: usize = 20_000;
const BUILD_FOLDERS: [&str; 2] = ["target", "node_modules"];

/// Those of the scenarios that have their file, or a trajectory of another run, in the folder or below it.
pub fn answers_in(folder: &Path, scenarios: &BTreeSet<&str>) -> BTreeSet<String> {
    let (mut folders, mut budget, mut found) = (VecDeque::from([folder.to_owned()]), MAX_ENTRIES, BTreeSet::new());
    while let Some(folder) = folders.pop_front() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten().take(budget) {
            budget -= 1;
            let name = entry.file_name().to_string_lossy().into_owned();
            if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                found.extend(answered(&entry.path(), &name, scenarios).map(str::to_owned));
            } else if !name.starts_with('.') && !BUILD_FOLDERS.contains(&name.as_str()) {
                folders.push_back(entry.path());
            }
        }
    }
    found
}

/// The scenario whose answer the file holds.
fn answered<'a>(path: &Path, name: &'a str, scenarios: &BTreeSet<&str>) -> Option<&'a str> {
    match name.rsplit_once('.')? {
        (scenario, "yaml" | "yml") if scenarios.contains(scenario) && path.is_file() => fs::read_to_string(path)
            .ok()?
            .contains("kind: Scenario")
            .then_some(scenario),
        (episode, "jsonl") => {
            let (scenario, seed) = episode.rsplit_once('.')?;
            (scenarios.contains(scenario) && seed.parse::<i64>().is_ok()).then_some(scenario)
        }
        _ => None,
    }
}

/// Whether the path exists, and is the folder or lies below it.
pub fn is_inside(path: &Path, folder: &Path) -> bool {
    let resolved = path.canonicalize().ok().zip(folder.canonicalize().ok());
    resolved.is_some_and(|(path, folder)| path.starts_with(folder))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scenarios_file_and_a_trajectory_hold_answers_and_their_namesakes_do_not() {
        let scratch = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("breakfix/scenarios/a.yaml", "kind: Scenario"),
            ("runs/old/trajectories/b.7.jsonl", ""),
            ("c.yaml", "kind: Deployment"),
            ("c.notes.jsonl", ""),
            ("unplayed.yaml", "kind: Scenario"),
        ] {
            let path = scratch.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        assert_eq!(
            Vec::from_iter(answers_in(scratch.path(), &["a", "b", "c"].into())),
            ["a", "b"]
        );
        let runs = scratch.path().join("runs");
        assert!(is_inside(&runs.join("old"), &runs) && !is_inside(&runs.join("../breakfix"), &runs));
    }
}
