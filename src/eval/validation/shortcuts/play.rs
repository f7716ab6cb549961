//! Plays the shortcuts one after another, and judges each.

use anyhow::{Context, Result};
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};

use crate::{
    cluster::{self, KubeContext},
    episodes::types::{EpisodeResult, Outcome},
    eval::validation::{Stage, Trial, ValidationRun, Validator, shortcuts, shortfall},
    objects::{
        health::{Workload, restart_patch},
        snapshot::Snapshot,
    },
    scenarios::types::Shortcut,
    util::clock::Time,
};

/// As long as a submit waits before its verdict.
const BEFORE_A_VERDICT_SECONDS: u32 = 7;

/// A shortcut that ends its episode, is refused or cannot be undone leaves the rest to a new one.
pub async fn play_all(validator: &Validator, scenario: &str, seed: i64, stage: Stage<'_>) -> Vec<Trial> {
    let (mut trials, mut chain) = (Vec::new(), &shortcuts::ALL[..]);
    while let Some(first) = chain.first() {
        let before = trials.len();
        let played = match ValidationRun::start(validator, scenario, seed).await {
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

fn label(shortcut: Shortcut) -> String {
    json!(shortcut).as_str().unwrap_or_default().to_owned()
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
