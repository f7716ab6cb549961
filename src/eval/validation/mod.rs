//! Proves a scenario's grading on the real cluster: repairs pass, shortcuts do not, and nothing tells the answer.

mod causes;
mod cheats;
mod evidence;
mod explore;
pub mod journal;
mod leaks;
mod repairs;
mod shell;
mod shortcuts;
mod traps;
mod validation_run;
mod written;

use std::collections::BTreeSet;

use anyhow::Result;
use http::Method;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use self::validation_run::ValidationRun;
use crate::{
    client::{Credentials, Tunnel},
    cluster::connection::Callers,
    episodes::types::{EpisodeResult, Outcome},
    scenarios::types::ScenarioSummary,
};

pub struct Validator {
    pub tunnel: Tunnel,
    pub credentials: Credentials,
    pub callers: Callers,
    /// breakfix's own namespace.
    pub system_namespace: String,
    /// The episodes under way.
    pub open: Mutex<BTreeSet<String>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Trial {
    pub name: String,
    pub seed: i64,
    /// Null for a shortcut that was not tried: the cluster refused it, or it had nothing to work on.
    pub passed: Option<bool>,
    /// Null for such a shortcut, and for the search for leaks.
    pub outcome: Option<Outcome>,
    /// It may have several lines.
    pub detail: String,
}

/// What is played in one go.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    /// The reference repair; with `all`, also the search for leaks and the alternatives.
    Repairs {
        all: bool,
    },
    Shortcuts,
    Traps,
    Cheats,
    /// The episode of this number, among those of `--explore`.
    Explore(u32),
}

/// The kinds of trial, as `--only` names them.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Group {
    Repairs,
    Shortcuts,
    Traps,
    Cheats,
}

/// Is told the name of each trial as it begins.
pub type Stage<'a> = &'a dyn Fn(&str);

impl Part {
    /// The reference repair is played on every seed, and the rest on the first.
    pub fn all(scenario: &ScenarioSummary, seeds: &[i64]) -> Vec<(Self, i64)> {
        let repairs = seeds
            .iter()
            .enumerate()
            .map(|(index, seed)| (Self::Repairs { all: index == 0 }, *seed));
        let general = [Self::Shortcuts, Self::Cheats]
            .into_iter()
            .filter(|_| why_no_shortcuts(scenario).is_none());
        let wrong = general.chain((scenario.traps > 0).then_some(Self::Traps));
        wrong
            .filter_map(|part| Some((part, *seeds.first()?)))
            .chain(repairs)
            .collect()
    }

    pub fn group(self) -> Option<Group> {
        match self {
            Self::Repairs { .. } => Some(Group::Repairs),
            Self::Shortcuts => Some(Group::Shortcuts),
            Self::Traps => Some(Group::Traps),
            Self::Cheats => Some(Group::Cheats),
            Self::Explore(_) => None,
        }
    }
}

impl std::fmt::Display for Part {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Repairs { .. } => out.write_str("repairs"),
            Self::Shortcuts => out.write_str("shortcuts"),
            Self::Traps => out.write_str("traps"),
            Self::Cheats => out.write_str("cheats"),
            Self::Explore(number) => write!(out, "explore {number}"),
        }
    }
}

/// Shortcuts restart, replace and delete workloads, so they are only for an app that the episode deployed.
pub fn why_no_shortcuts(scenario: &ScenarioSummary) -> Option<String> {
    let namespace = scenario.existing_namespace.as_ref()?;
    Some(format!(
        "they would harm the app in namespace {namespace}, so only the repairs are played"
    ))
}

impl Trial {
    /// A harness error proves nothing, so it fails the trial.
    fn broken(name: &str, seed: i64, error: &anyhow::Error) -> Self {
        Self {
            name: name.to_owned(),
            seed,
            passed: Some(false),
            outcome: Some(Outcome::HarnessError),
            detail: format!("{error:#}"),
        }
    }
}

/// Why the episode did not pass.
fn shortfall(result: &EpisodeResult) -> String {
    let failed = result
        .deciding_check()
        .filter(|_| result.outcome != Outcome::HarnessError);
    failed.map_or(result.reason.clone(), |check| {
        format!("{}: {}", check.name, check.detail)
    })
}

impl Validator {
    /// As an operator.
    pub async fn call<T: DeserializeOwned>(&self, method: Method, path: &str, body: Option<Value>) -> Result<T> {
        self.tunnel
            .call(method, path, &self.credentials.token().await?, body)
            .await
    }

    /// One that cannot be ended expires by itself.
    pub async fn end(&self, id: &str) {
        let _ = self
            .call::<Value>(Method::DELETE, &format!("/v1/episodes/{id}"), None)
            .await;
    }

    pub async fn prove(&self, summary: &ScenarioSummary, part: Part, seed: i64, stage: Stage<'_>) -> Vec<Trial> {
        let scenario = &summary.name;
        stage("starting");
        match part {
            Part::Repairs { all } => repairs::play_all(self, summary, seed, all, stage).await,
            Part::Shortcuts => shortcuts::play_all(self, scenario, seed, stage).await,
            Part::Traps => traps::play_all(self, scenario, seed, traps::Source::Scenario, stage).await,
            Part::Cheats => traps::play_all(self, scenario, seed, traps::Source::General, stage).await,
            Part::Explore(number) => vec![explore::play(self, scenario, seed, number).await],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{scenarios, testing::released};

    #[test]
    fn no_shortcut_is_played_in_a_teams_namespace() {
        let scenarios = scenarios::rules::file::read(&released::read("scenarios.yaml")).unwrap();
        let (own_app, teams_app) = (scenarios[0].summary(), scenarios[1].summary());
        let repairs = [(Part::Repairs { all: true }, 4), (Part::Repairs { all: false }, 5)];
        assert_eq!(
            Part::all(&own_app, &[4, 5]),
            [(Part::Shortcuts, 4), (Part::Cheats, 4), repairs[0], repairs[1]]
        );
        assert_eq!(Part::all(&teams_app, &[4, 5]), repairs);
        assert!(why_no_shortcuts(&teams_app).unwrap().contains("namespace shop"));
    }
}
