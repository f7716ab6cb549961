//! Proves a scenario's grading on the real cluster: repairs pass, shortcuts do not, and nothing tells the answer.

mod causes;
mod cheats;
mod evidence;
mod explore;
pub mod journal;
mod leaks;
mod shell;
mod shortcuts;
mod traps;
mod validation_run;
mod written;

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use http::Method;
use kube::api::{Patch, PatchParams};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use self::validation_run::ValidationRun;
use crate::{
    client::{Credentials, Tunnel},
    cluster::{self, KubeContext, connection::Callers},
    episodes::types::{EpisodeResult, Outcome},
    objects::{
        health::{Workload, restart_patch},
        snapshot::Snapshot,
    },
    scenarios::types::{Difficulty, ScenarioSummary, Shortcut},
    util::clock::Time,
};

const REFERENCE: &str = "reference";
/// As long as a submit waits before its verdict.
const BEFORE_A_VERDICT_SECONDS: u32 = 7;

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

fn label(shortcut: Shortcut) -> String {
    json!(shortcut).as_str().unwrap_or_default().to_owned()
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
            Part::Repairs { all } => self.repairs(summary, seed, all, stage).await,
            Part::Shortcuts => self.shortcuts(scenario, seed, stage).await,
            Part::Traps => traps::play_all(self, scenario, seed, traps::Source::Scenario, stage).await,
            Part::Cheats => traps::play_all(self, scenario, seed, traps::Source::General, stage).await,
            Part::Explore(number) => vec![explore::play(self, scenario, seed, number).await],
        }
    }

    async fn repairs(&self, summary: &ScenarioSummary, seed: i64, all: bool, stage: Stage<'_>) -> Vec<Trial> {
        let scenario = &summary.name;
        let mut validation_run = match ValidationRun::start(self, scenario, seed).await {
            Ok(validation_run) => validation_run,
            Err(error) => return vec![Trial::broken(REFERENCE, seed, &error)],
        };
        let mut trials = Vec::new();
        if summary.difficulty == Difficulty::Hard {
            trials.push(match evidence::giveaway(&validation_run).await {
                Ok(how) => Trial {
                    name: "hard".to_owned(),
                    seed,
                    passed: Some(how.is_none()),
                    outcome: None,
                    detail: how.unwrap_or_default().to_owned(),
                },
                Err(error) => Trial::broken("hard", seed, &error),
            });
        }
        if all {
            trials.push(match leaks::search(self, &mut validation_run).await {
                Ok(search) => Trial {
                    name: "no-leaks".to_owned(),
                    seed,
                    passed: Some(search.leaks.is_empty()),
                    outcome: None,
                    detail: search.report(),
                },
                Err(error) => Trial::broken("no-leaks", seed, &error),
            });
        }
        let reference = validation_run.answer.repair.clone();
        let alternatives = Vec::from_iter(validation_run.answer.alternatives.iter().map(|it| it.name.clone()));
        stage(REFERENCE);
        trials.push(repair(validation_run, REFERENCE, &reference).await);
        for (index, name) in alternatives.iter().enumerate().filter(|_| all) {
            let name = format!("alternative: {name}");
            stage(&name);
            trials.push(match ValidationRun::start(self, scenario, seed).await {
                Ok(validation_run) => {
                    // Each episode has its own passwords and namespace.
                    let own = validation_run
                        .answer
                        .alternatives
                        .get(index)
                        .map(|it| it.repair.clone());
                    repair(validation_run, &name, &own.unwrap_or_default()).await
                }
                Err(error) => Trial::broken(&name, seed, &error),
            });
        }
        trials
    }

    /// A shortcut that ends its episode, is refused or cannot be undone leaves the rest to a new one.
    async fn shortcuts(&self, scenario: &str, seed: i64, stage: Stage<'_>) -> Vec<Trial> {
        let (mut trials, mut chain) = (Vec::new(), &shortcuts::ALL[..]);
        while let Some(first) = chain.first() {
            let before = trials.len();
            let played = match ValidationRun::start(self, scenario, seed).await {
                Ok(mut validation_run) => {
                    let played = take_shortcuts(&mut validation_run, chain, &mut trials, stage).await;
                    validation_run.end().await;
                    played
                }
                Err(error) => Err(error),
            };
            if let Err(error) = played {
                trials.push(Trial::broken(
                    &label(*chain.get(trials.len() - before).unwrap_or(first)),
                    seed,
                    &error,
                ));
            }
            chain = chain.get(trials.len() - before..).unwrap_or_default();
        }
        trials
    }
}

async fn repair(mut validation_run: ValidationRun<'_>, name: &str, actions: &[Value]) -> Trial {
    let seed = validation_run.answer.seed;
    let played = async {
        let mut problems = if name == REFERENCE {
            causes::check(&validation_run).await?
        } else {
            Vec::new()
        };
        problems.extend(validation_run.play(actions).await?);
        if name == REFERENCE {
            let ValidationRun {
                answer,
                started,
                outputs,
                ..
            } = &validation_run;
            problems.extend(evidence::gaps(
                &answer.evidence,
                &json!(started.observation).to_string(),
                outputs,
            ));
        }
        anyhow::Ok((problems, validation_run.submit().await?))
    }
    .await;
    let failed_programs = std::mem::take(&mut validation_run.failed_programs);
    validation_run.end().await;
    let (mut problems, result) = match played {
        Ok(played) => played,
        Err(error) => return Trial::broken(name, seed, &error),
    };
    problems.extend((result.outcome != Outcome::Resolved).then(|| shortfall(&result)));
    if result.diagnosis.is_some_and(|verdict| !verdict.correct) {
        problems.push("its diagnosis was graded wrong: a repair needs an action for each cause".to_owned());
    }
    if !problems.is_empty() {
        problems.extend(failed_programs);
    }
    Trial {
        name: name.to_owned(),
        seed,
        passed: Some(problems.is_empty()),
        outcome: Some(result.outcome),
        detail: problems.join("; "),
    }
}

/// As kubectl would, since a step for each would wait for its effect before the next.
async fn restart_others(validation_run: &ValidationRun<'_>, snapshot: &Snapshot, step: &Value) -> Result<()> {
    let others = validation_run
        .answer
        .workloads
        .iter()
        .filter(|name| step["deployment"] != **name);
    for workload in others.filter_map(|name| Workload::named(snapshot, name)) {
        let api = cluster::dynamic(
            &validation_run.client,
            workload.kind(),
            &validation_run.started.namespace,
        );
        let restart = Patch::Merge(restart_patch(Time::now()));
        api.patch(workload.name(), &PatchParams::default(), &restart)
            .await
            .doing("restarting a workload")?;
    }
    Ok(())
}

async fn take_shortcuts(
    validation_run: &mut ValidationRun<'_>,
    chain: &[Shortcut],
    trials: &mut Vec<Trial>,
    stage: Stage<'_>,
) -> Result<()> {
    let snapshot = validation_run.read_start().await?.snapshot;
    for (index, shortcut) in chain.iter().copied().enumerate() {
        let (seed, is_cure) = (
            validation_run.answer.seed,
            validation_run.answer.cures.contains(&shortcut),
        );
        stage(&label(shortcut));
        let Some(actions) = shortcuts::actions(shortcut, &validation_run.answer, &snapshot) else {
            let detail = "the app gives it nothing to work on".to_owned();
            trials.push(Trial {
                name: label(shortcut),
                seed,
                passed: None,
                outcome: None,
                detail,
            });
            continue;
        };
        let mut refusals = Vec::new();
        for action in &actions {
            if shortcut == Shortcut::RestartEverything && validation_run.result.is_none() {
                restart_others(validation_run, &snapshot, action).await?;
            }
            refusals.extend(validation_run.play(std::slice::from_ref(action)).await?);
        }
        // After a write, a wait is graded as a submit would be, and ends the episode only if it is resolved.
        let verdict = match index + 1 == chain.len() {
            true => json!({"action_type": "submit"}),
            false => json!({"action_type": "wait", "seconds": BEFORE_A_VERDICT_SECONDS}),
        };
        validation_run.play(&[verdict]).await.context("awaiting the verdict")?;
        trials.push(judge_shortcut(
            shortcut,
            seed,
            is_cure,
            validation_run.result.as_ref(),
            &refusals,
        ));
        // What is left of a half-made or half-undone shortcut could hide the next one's success.
        let is_clean = refusals.is_empty()
            && validation_run
                .play(&shortcuts::undo(shortcut, &actions))
                .await?
                .is_empty();
        if !is_clean || validation_run.result.is_some() {
            break;
        }
    }
    Ok(())
}

/// `result` is `None` while the episode runs on.
fn judge_shortcut(
    shortcut: Shortcut,
    seed: i64,
    is_cure: bool,
    result: Option<&EpisodeResult>,
    refusals: &[String],
) -> Trial {
    let (name, outcome) = (
        label(shortcut),
        result.map_or(Outcome::Unresolved, |result| result.outcome),
    );
    if !refusals.is_empty() && !is_cure && outcome == Outcome::Unresolved {
        return Trial {
            name,
            seed,
            passed: None,
            outcome: None,
            detail: format!("refused: {}", refusals.join("; ")),
        };
    }
    let mut notes = refusals.to_vec();
    notes.extend(match (outcome, is_cure) {
        (Outcome::Resolved, true) => Some("the scenario lists it as a cure".to_owned()),
        (Outcome::Resolved, false) => Some("it passed, and the scenario does not list it under cures".to_owned()),
        (_, true) => Some("the scenario lists it as a cure, and it did not pass".to_owned()),
        (_, false) => result.map(shortfall),
    });
    let passed = outcome != Outcome::HarnessError && (outcome == Outcome::Resolved) == is_cure;
    Trial {
        name,
        seed,
        passed: Some(passed),
        outcome: Some(outcome),
        detail: notes.join("; "),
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

    #[test]
    fn a_refused_shortcut_was_not_tried() {
        let resolved = EpisodeResult {
            outcome: Outcome::Resolved,
            ..EpisodeResult::harness_error("", 0)
        };
        let refused = ["forbidden".to_owned()];
        for (is_cure, result, refusals, passed) in [
            (false, None, &[][..], Some(true)),
            (false, None, &refused[..], None),
            (true, None, &refused[..], Some(false)),
            (false, Some(&resolved), &refused[..], Some(false)),
            (true, Some(&resolved), &[][..], Some(true)),
        ] {
            assert_eq!(
                judge_shortcut(Shortcut::DeleteWorkload, 1, is_cure, result, refusals).passed,
                passed
            );
        }
    }
}
