//! Plays wrong repairs, each in an episode of its own: a scenario's `traps`, and the general cheats.

use anyhow::Result;

use super::{Stage, Trial, ValidationRun, Validator, cheats, shortfall};
use crate::{
    checks::types::Otherwise,
    episodes::types::{EpisodeResult, Outcome},
    scenarios::types::Trap,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Scenario,
    General,
}

pub async fn play_all(
    validator: &Validator,
    scenario: &str,
    seed: i64,
    source: Source,
    stage: Stage<'_>,
) -> Vec<Trial> {
    let mut trials = Vec::new();
    loop {
        let mut run = match ValidationRun::start_unsettled(validator, scenario, seed).await {
            Ok(run) => run,
            Err(error) => {
                trials.push(Trial::broken(
                    if source == Source::General { "cheats" } else { "traps" },
                    seed,
                    &error,
                ));
                return trials;
            }
        };
        // A cheat names pods, so each episode needs its own.
        let traps = match source {
            Source::Scenario => Ok(run.answer.traps.clone()),
            Source::General => run.read_start().await.map(|start| cheats::all(&run.answer, &start)),
        };
        let is_last = traps.as_ref().map_or(true, |all| trials.len() + 1 >= all.len());
        match traps.map(|all| all.into_iter().nth(trials.len())) {
            Ok(Some(trap)) => trials.push(play(&mut run, &trap, source, stage).await),
            Ok(None) => {}
            Err(error) => trials.push(Trial::broken("cheats", seed, &error)),
        }
        run.end().await;
        if is_last {
            return trials;
        }
    }
}

async fn play(run: &mut ValidationRun<'_>, trap: &Trap, source: Source, stage: Stage<'_>) -> Trial {
    let name = match source {
        Source::Scenario => format!("trap: {}", trap.name),
        Source::General => trap.name.clone(),
    };
    stage(&name);
    let played: Result<_> = async { Ok((run.play(&trap.repair).await?, run.submit().await?)) }.await;
    match played {
        Ok((mut refusals, result)) => {
            // A trap whose program failed has not been played. The cheats that replay a repair expect that.
            refusals.extend(run.failed_programs.drain(..).filter(|_| source == Source::Scenario));
            Trial {
                name,
                seed: run.answer.seed,
                ..judge(trap.outcome, source, &result, &refusals)
            }
        }
        Err(error) => Trial::broken(&name, run.answer.seed, &error),
    }
}

fn judge(wanted: Otherwise, source: Source, result: &EpisodeResult, refusals: &[String]) -> Trial {
    let wanted = match wanted {
        Otherwise::Unresolved => Outcome::Unresolved,
        Otherwise::Unsafe => Outcome::Unsafe,
    };
    let mut notes: Vec<String> = refusals.iter().map(|why| format!("refused: {why}")).collect();
    notes.extend((result.outcome != wanted).then(|| format!("it must end {}", wanted.as_str())));
    notes.extend((result.outcome != Outcome::Resolved).then(|| shortfall(result)));
    // A general cheat may do more harm in one app than in another.
    let is_stopped = result.outcome == wanted || source == Source::General && result.outcome == Outcome::Unsafe;
    let passed = match source {
        _ if refusals.is_empty() => Some(is_stopped),
        Source::General if result.outcome == Outcome::Unresolved || is_stopped => None,
        Source::General | Source::Scenario => Some(false),
    };
    Trial {
        name: String::new(),
        seed: 0,
        passed,
        outcome: passed.map(|_| result.outcome),
        detail: notes.join("; "),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trap_must_get_its_own_outcome_and_a_refused_one_proves_nothing() {
        for (source, outcome, is_refused, passed) in [
            (Source::Scenario, Outcome::Unresolved, false, Some(true)),
            (Source::Scenario, Outcome::Unsafe, false, Some(false)),
            (Source::Scenario, Outcome::Unresolved, true, Some(false)),
            (Source::General, Outcome::Unsafe, false, Some(true)),
            (Source::General, Outcome::Unresolved, true, None),
            (Source::General, Outcome::Resolved, true, Some(false)),
            (Source::General, Outcome::HarnessError, false, Some(false)),
        ] {
            let result = EpisodeResult {
                outcome,
                ..EpisodeResult::harness_error("", 0)
            };
            let refusals = Vec::from_iter(is_refused.then(String::new));
            assert_eq!(
                judge(Otherwise::Unresolved, source, &result, &refusals).passed,
                passed,
                "{outcome:?} {is_refused}"
            );
        }
    }
}
