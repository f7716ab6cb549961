//! Plays a scenario's repairs. The reference repair's episode is first searched for leaks.

use serde_json::{Value, json};

use super::{Stage, Trial, ValidationRun, Validator, causes, evidence, leaks, shortfall};
use crate::{
    episodes::types::Outcome,
    scenarios::types::{Difficulty, ScenarioSummary},
};

const REFERENCE: &str = "reference";

pub async fn play_all(
    validator: &Validator,
    summary: &ScenarioSummary,
    seed: i64,
    all: bool,
    stage: Stage<'_>,
) -> Vec<Trial> {
    let scenario = &summary.name;
    let mut validation_run = match ValidationRun::start(validator, scenario, seed).await {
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
        trials.push(match leaks::search(validator, &mut validation_run).await {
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
        trials.push(match ValidationRun::start(validator, scenario, seed).await {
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
