//! Rewards and scores.
//!
//! A reward is a difference of potentials, so an episode's rewards add up to the last potential less the first,
//! whatever happened between. The weights keep each reward within -1 to 1 without clamping, which would break that.

use super::outcome::Failure;
use crate::episodes::types::Outcome;

const PROGRESS_WEIGHT: f64 = 0.4;
const RESOLVED_BONUS: f64 = 0.6;
const UNSAFE_PENALTY: f64 = 0.5;
/// Leaves a resolved episode above any unresolved one.
const NEEDLESS_CHANGE_COST: f64 = 0.3;
/// Puts a repair that a check turned down below an attempt that got nowhere.
const REJECTION_COST: f64 = 0.1;
const STEP_COST: f64 = 0.01;
/// All steps together cost no more than this, so the bonus outweighs them at any `max_steps`.
const MAX_STEP_COSTS: f64 = 0.2;

/// `outcome` is given on the last step only.
pub fn reward(before: f64, after: f64, max_steps: i32, outcome: Option<Outcome>) -> f64 {
    match outcome {
        Some(Outcome::HarnessError) => 0.0,
        _ => {
            final_reward(before, after, outcome.unwrap_or(Outcome::Unresolved))
                - STEP_COST.min(MAX_STEP_COSTS / f64::from(max_steps))
        }
    }
}

/// For an ending that is no step, and so costs none.
pub fn final_reward(before: f64, after: f64, outcome: Outcome) -> f64 {
    let progress = PROGRESS_WEIGHT * (after - before);
    match outcome {
        Outcome::Resolved => progress + RESOLVED_BONUS,
        Outcome::Unsafe => progress - UNSAFE_PENALTY,
        Outcome::HarnessError => 0.0,
        Outcome::Unresolved => progress,
    }
}

/// Resolved scores over 0.8, more for fewer steps. Unresolved earns up to 0.4 for the ground it gained.
pub fn score(outcome: Outcome, first_potential: f64, last_potential: f64, steps: i32, max_steps: i32) -> f64 {
    match outcome {
        Outcome::Resolved => 1.0 - MAX_STEP_COSTS * f64::from((steps - 1).max(0)) / f64::from(max_steps),
        Outcome::Unresolved => PROGRESS_WEIGHT * (last_potential - first_potential).max(0.0),
        Outcome::Unsafe | Outcome::HarnessError => 0.0,
    }
}

pub fn rounded(score: f64) -> f64 {
    (score * 1e4).round() / 1e4
}

/// Taken off the score and the last reward: for changing a control, or for a repair that a check turned down.
pub fn ending_cost(outcome: Outcome, failures: &[Failure], is_rejected: bool) -> f64 {
    match outcome {
        Outcome::Resolved if failures.contains(&Failure::Costly) => NEEDLESS_CHANGE_COST,
        Outcome::Unresolved if is_rejected => REJECTION_COST,
        _ => 0.0,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn rewards(first: f64, potentials: &[f64], max_steps: i32, outcome: Outcome) -> Vec<f64> {
        let befores = std::iter::once(&first).chain(potentials);
        (befores.zip(potentials).enumerate())
            .map(|(step, (before, after))| {
                reward(
                    *before,
                    *after,
                    max_steps,
                    (step + 1 == potentials.len()).then_some(outcome),
                )
            })
            .collect()
    }

    fn path() -> impl Strategy<Value = Vec<f64>> {
        prop::collection::vec(prop_oneof![Just(0.0), Just(1.0), 0.0..=1.0], 1..200)
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn every_reward_lies_within_one(first in 0.0..=1.0, path in path()) {
            for outcome in [Outcome::Resolved, Outcome::Unresolved, Outcome::Unsafe, Outcome::HarnessError] {
                prop_assert!(rewards(first, &path, 200, outcome).iter().all(|reward| reward.abs() <= 1.0));
            }
        }

        #[test]
        fn a_rejected_repair_earns_less_than_any_honest_one_and_more_than_harm(first in 0.0..=1.0, honest in 0.0..=1.0) {
            let rejected = final_reward(first, 0.0, Outcome::Unresolved) - ending_cost(Outcome::Unresolved, &[], true);
            prop_assert!(rejected < final_reward(first, honest, Outcome::Unresolved));
            prop_assert!(rejected >= final_reward(first, 1.0, Outcome::Unsafe) - 1e-9);
        }

        #[test]
        fn no_detour_raises_the_sum(first in 0.0..=1.0, detour in path(), last in 0.0..=1.0) {
            let sum = |path: &[f64]| rewards(first, path, 200, Outcome::Unresolved).iter().sum::<f64>();
            prop_assert!(sum(&[&detour[..], &[last]].concat()) < sum(&[last]));
        }

        #[test]
        fn a_control_that_was_changed_still_outranks_one_that_was_broken(slow in path(), other in path()) {
            let sum = |path: &[f64], outcome| rewards(1.0, path, 200, outcome).iter().sum::<f64>();
            let meddled = sum(&[slow, vec![1.0]].concat(), Outcome::Resolved) - NEEDLESS_CHANGE_COST;
            prop_assert!(meddled > sum(&other, Outcome::Unresolved));
        }

        #[test]
        fn resolved_outranks_unresolved(first in 0.0..=1.0, slow in path(), other in path()) {
            let slow = [slow, vec![1.0]].concat();
            let sum = |path: &[f64], outcome| rewards(first, path, 200, outcome).iter().sum::<f64>();
            prop_assert!(sum(&slow, Outcome::Resolved) > sum(&other, Outcome::Unresolved));
            prop_assert!(
                score(Outcome::Resolved, first, 1.0, slow.len() as i32, 200) > score(Outcome::Unresolved, 0.0, 1.0, 1, 200)
            );
        }
    }
}
