//! What the first release wrote, and the tests that today's types read all of it.
//!
//! `tests/compatibility` holds the schemas and the commands to the same release.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{
    episodes::crd::Episode,
    eval::{Agent, Folder, Job, Summary},
    faults::crd::Fault,
    node_pools::crd::NodePool,
    objects::scaler::StackableScaler,
    remediation::crd::RemediationPolicy,
    scenarios::{self, crd::Scenario, types::Difficulty},
};

fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/fixtures/released/0.1.0")
        .join(name)
}

pub fn read(name: &str) -> Vec<u8> {
    fs::read(path(name)).unwrap()
}

/// A custom resource, as the API server gave it.
pub fn resource(name: &str) -> Value {
    serde_json::from_slice(&read(&format!("resources/{name}.json"))).unwrap()
}

fn names_in(folder: &str) -> impl Iterator<Item = String> {
    fs::read_dir(path(folder))
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
}

/// Each value of `old` that `new` lacks or has changed. `new` may have more fields.
fn losses(place: &str, old: &Value, new: &Value) -> Vec<String> {
    match (old, new) {
        (Value::Object(fields), Value::Object(_)) => fields
            .iter()
            .flat_map(|(key, old)| losses(&format!("{place}.{key}"), old, &new[key]))
            .collect(),
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => old
            .iter()
            .zip(new)
            .flat_map(|(old, new)| losses(&format!("{place}[]"), old, new))
            .collect(),
        // The API server writes 1.0 as 1, and the last bit of a fraction depends on the parser.
        (Value::Number(old), Value::Number(new)) if (old.as_f64().unwrap() - new.as_f64().unwrap()).abs() < 1e-9 => {
            Vec::new()
        }
        (Value::Array(old), Value::Null) if old.is_empty() => Vec::new(),
        _ if old == new => Vec::new(),
        _ => vec![format!("{place}: {old} became {new}")],
    }
}

#[track_caller]
fn assert_whole(place: &str, old: &Value, new: &Value) {
    let lost = losses(place, old, new);
    assert!(lost.is_empty(), "{lost:#?}");
}

fn round_trip<K: DeserializeOwned + Serialize>(stored: &Value) -> Value {
    json!(super::object::<K>(stored.clone()))
}

#[test]
fn a_dropped_or_changed_value_is_a_loss_and_a_new_field_is_none() {
    let old = json!({"a": [{"b": 1, "c": "x"}], "d": true, "e": null});
    let new = json!({"a": [{"b": 1.0, "c": "y"}], "f": 2});
    assert_eq!(
        losses("", &old, &new),
        [r#".a[].c: "x" became "y""#, ".d: true became null"]
    );
}

#[test]
fn every_stored_resource_is_read_and_written_back_whole() {
    let mut kinds = std::collections::BTreeSet::new();
    for file in names_in("resources") {
        let stored = resource(file.trim_end_matches(".json"));
        let kind = stored["kind"].as_str().unwrap();
        let written = match kind {
            "Episode" => round_trip::<Episode>(&stored),
            "Fault" => round_trip::<Fault>(&stored),
            "NodePool" => round_trip::<NodePool>(&stored),
            "RemediationPolicy" => round_trip::<RemediationPolicy>(&stored),
            "Scenario" => round_trip::<Scenario>(&stored),
            "StackableScaler" => round_trip::<StackableScaler>(&stored),
            other => panic!("{file} is a {other}"),
        };
        assert!(stored["status"].is_object(), "{file} has no status");
        assert_whole(&file, &stored, &written);
        kinds.insert(kind.to_owned());
    }
    assert_eq!(kinds.len(), 6);
}

#[test]
fn a_scenario_file_means_what_it_meant_and_stored_scenarios_are_still_valid() {
    let from_file = scenarios::rules::file::read(&read("scenarios.yaml")).unwrap();
    assert_whole(
        "spec",
        &resource("scenario-of-a-user")["spec"],
        &json!(from_file[0].spec),
    );
    for name in ["scenario-of-a-user", "scenario-built-in"] {
        scenarios::rules::validate(&super::object::<Scenario>(resource(name)).spec).unwrap();
    }
}

#[test]
fn every_summary_and_trajectory_is_read_whole() {
    for run in ["runs/finished", "runs/interrupted"] {
        let bytes = read(&format!("{run}/summary.json"));
        let summary = Summary::parse(&bytes).unwrap();
        let mut stored: Value = serde_json::from_slice(&bytes).unwrap();
        if summary.agent == "reference" {
            // That figure was right by construction, and is now left out. Each episode keeps its verdict.
            stored["diagnosis"] = Value::Null;
        }
        assert_whole(run, &stored, &json!(summary));

        for file in names_in(&format!("{run}/trajectories")) {
            let bytes = read(&format!("{run}/trajectories/{file}"));
            let lines: Value = serde_json::Deserializer::from_slice(&bytes)
                .into_iter::<Value>()
                .flatten()
                .collect();
            // An unfinished trajectory is in no summary, and differs in name from the finished one by its seed.
            let mut played = summary.episodes[0].clone();
            played.seed = lines[0]["seed"].as_i64().unwrap();
            assert_whole(&file, &lines, &json!(Folder::records(&path(run), &played).unwrap()));
        }
    }
}

/// The seeds that `eval --out` would not play again, of the first two.
fn resume(run: &str, agent: &str) -> Vec<i64> {
    let copy = tempfile::tempdir().unwrap();
    fs::create_dir(copy.path().join("trajectories")).unwrap();
    let trajectories = names_in(&format!("{run}/trajectories"))
        .map(|file| format!("trajectories/{file}"))
        .collect();
    for file in [trajectories, vec!["run.json".to_owned()]].concat() {
        fs::write(copy.path().join(&file), read(&format!("{run}/{file}"))).unwrap();
    }
    let folder = Folder::open(copy.path(), &agent.parse::<Agent>().unwrap(), None, 99).unwrap();
    assert_eq!(folder.seed(), 1);
    let job = |seed| Job {
        scenario: "wrong-port".to_owned(),
        seed,
        difficulty: Difficulty::Medium,
        exclusive: false,
        digest: None,
        topic: None,
    };
    [1, 2]
        .into_iter()
        .filter(|seed| folder.finished(&job(*seed)).unwrap().is_some())
        .collect()
}

#[test]
fn a_run_resumes_with_its_seed_and_keeps_only_its_finished_episodes() {
    assert_eq!(resume("runs/finished", "reference"), [1]);
    assert_eq!(resume("runs/interrupted", "exec:echo looking; sleep 5"), [1]);
}
