//! The two ends of an episode's grading: how things stood at its start, and its result.

use std::time::Duration;

use anyhow::Result;
use tokio::time::Instant;

use super::{Verdict, grade_now};
use crate::episodes::{
    EpisodeRef, Episodes,
    checks::{App, Baselines, Graded, Moment, When},
    crd::EpisodeStatus,
    grading::{
        self, diagnosis,
        inventory::spec_digests,
        outcome::{self, Failure},
    },
    inventory, other_objects, outside_writes,
    types::{EpisodeResult, Outcome},
};

/// A store that the fault has cut off must not hold up the reset.
const AUDIT_AT_START: Duration = Duration::from_millis(500);

/// Once the symptom has been seen. Returns the change to the status.
pub async fn note_start(
    episodes: &Episodes,
    episode_ref: EpisodeRef<'_>,
    deadline: Instant,
) -> Result<impl Fn(&mut EpisodeStatus) + use<>> {
    let verdict = grade_now(episodes, episode_ref, false).await?;
    let (inventory, prober) = (
        &inventory::read(episodes, episode_ref, deadline).await?,
        episodes.prober(episode_ref),
    );
    let mut baselines: Baselines = episode_ref.status.baselines.clone();
    baselines.note_start(&App {
        rules: episode_ref.rules,
        inventory,
        nonce: None,
        created: episode_ref.created(),
    });
    let snapshot = &inventory.snapshot;
    let moment = Moment {
        episodes,
        episode_ref,
        snapshot,
        inventory: Some(inventory),
        held: false,
        restart_test: None,
    };
    let potential = verdict.measured_potential(episode_ref.status);
    let mut graded: Graded = verdict.graded;
    baselines.evaluate(When::AfterTheHold, &moment, &mut graded).await;
    let (harm, audit) = tokio::join!(baselines.harm_at_the_start(&moment), prober.audit(AUDIT_AT_START));
    let failing = Vec::from_iter(graded.failures.into_iter().map(|(name, _)| name).chain(harm));
    // What the faults lost, or may have, is not the agent's doing.
    if audit.is_some_and(|audit| audit.missing + audit.repeated > 0) {
        prober.clear_ledger();
    }
    let other_objects = other_objects::list(episodes, episode_ref).await;
    let ledger = prober.ledger();
    let digests = if episode_ref.rules.faults > 0 {
        spec_digests(snapshot)
    } else {
        Default::default()
    };
    Ok(move |status: &mut EpisodeStatus| {
        (status.first_potential, status.potential) = (potential, potential);
        status.baselines.clone_from(&baselines);
        status.failing_at_start.clone_from(&failing);
        status.specs_at_start.clone_from(&digests);
        status.ledger.clone_from(&ledger);
        status.other_objects.clone_from(&other_objects);
    })
}

pub struct Conclusion {
    pub result: EpisodeResult,
    pub potential: f64,
    /// What is to be taken off the last reward, beside what the outcome costs.
    pub cost: f64,
}

/// `reason` is why the episode ended.
pub async fn conclude(
    episodes: &Episodes,
    episode_ref: EpisodeRef<'_>,
    verdict: &mut Verdict,
    reason: &str,
) -> Conclusion {
    let EpisodeRef { status, rules, .. } = episode_ref;
    if verdict.inspected.is_none() {
        verdict.inspect(episodes, episode_ref, Instant::now()).await;
    }
    let (graded, writes_outside_steps) = tokio::join!(
        verdict.graded_at_the_end(episodes, episode_ref),
        outside_writes::were_made(&episodes.cluster, episode_ref)
    );
    let mut checks = graded.checks;
    let has_failed = |name: &str, how: Failure| graded.failures.contains(&(name.to_owned(), how));
    let broke_in_the_test = verdict.restart_test.as_ref().is_some_and(|test| test.failure.is_some());
    checks.sort_by_key(|check| {
        let explains_the_rest = broke_in_the_test && has_failed(&check.name, Failure::NotResolved);
        (!has_failed(&check.name, Failure::Unsafe), !explains_the_rest)
    });
    let failures = Vec::from_iter(graded.failures.into_iter().map(|(_, failure)| failure));
    let fault_ended_early = episodes.fault_ended_early(episode_ref);
    let (outcome, own_reason) = outcome::outcome(verdict.held(), &failures, fault_ended_early.as_deref());
    let cost = grading::ending_cost(outcome, &failures, verdict.is_rejected(status, false));
    let (steps, potential) = (status.steps.len() as i32, verdict.potential(status, false));
    let score = grading::score(outcome, status.first_potential, potential, steps, rules.max_steps);
    let repaired_at = verdict.held_since.filter(|_| outcome == Outcome::Resolved);
    let result = EpisodeResult {
        outcome,
        score: grading::rounded((score - cost).max(0.0)),
        steps,
        time_to_repair: repaired_at
            .zip(status.started_at)
            .map(|(end, start)| end.since(start).as_secs_f64()),
        checks,
        reason: own_reason.unwrap_or_else(|| reason.to_owned()),
        final_reward: None,
        diagnosis: diagnosis::grade(
            &rules.causes,
            status.steps.iter().filter_map(|step| step.diagnosis.as_ref()),
        ),
        answer_read: status.answer_read,
        writes_outside_steps,
        no_cause: rules.causes.is_empty(),
    };
    Conclusion {
        result,
        potential,
        cost,
    }
}
