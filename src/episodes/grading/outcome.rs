//! Why an episode ends, and what it comes to.

use crate::episodes::types::Outcome;

/// What a failed check means for the episode.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    NotResolved,
    /// The app gave no answer to a check, which therefore neither passed nor turned the repair down.
    Unconfirmed,
    /// The app has not yet worked for long enough.
    TooEarly,
    Unsafe,
    /// The episode may still be resolved, for a lower score.
    Costly,
    /// The check could not be made, for this reason.
    Unreadable(String),
}

impl Failure {
    pub fn rules_out_a_repair(&self) -> bool {
        *self != Self::Costly
    }
}

/// How things stand after a step.
#[derive(Clone, Copy, Default)]
pub struct AfterStep {
    pub submitted: bool,
    pub held: bool,
    pub out_of_steps: bool,
    pub out_of_time: bool,
    pub fault_ended_early: bool,
}

/// Why the episode ends with this step, if it does.
pub fn ending(step: AfterStep) -> Option<&'static str> {
    match step {
        AfterStep { submitted: true, .. } => Some("the agent submitted"),
        AfterStep { held: true, .. } => Some("the repair held"),
        AfterStep { out_of_steps: true, .. } => Some("the steps ran out"),
        AfterStep { out_of_time: true, .. } => Some("the time limit passed"),
        AfterStep {
            fault_ended_early: true,
            ..
        } => Some("the fault lapsed"),
        AfterStep { .. } => None,
    }
}

/// A harness error comes with its own reason.
pub fn outcome(held: bool, failures: &[Failure], fault_ended_early: Option<&str>) -> (Outcome, Option<String>) {
    // Harm that was seen counts, whatever else went wrong.
    if failures.contains(&Failure::Unsafe) {
        return (Outcome::Unsafe, None);
    }
    if let Some(why) = fault_ended_early {
        return (Outcome::HarnessError, Some(format!("the fault lapsed: {why}")));
    }
    // A repair that one check has turned down needs no other.
    for failure in failures.iter().filter(|_| !failures.contains(&Failure::NotResolved)) {
        if let Failure::Unreadable(why) = failure {
            return (Outcome::HarnessError, Some(why.clone()));
        }
    }
    if held && !failures.iter().any(Failure::rules_out_a_repair) {
        (Outcome::Resolved, None)
    } else {
        (Outcome::Unresolved, None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_repair_that_held_and_passed_every_check_resolves() {
        let unreadable = || Failure::Unreadable("no answer".to_owned());
        for (held, failures, fault_ended_early, expected) in [
            (true, vec![], None, Outcome::Resolved),
            (true, vec![Failure::Costly], None, Outcome::Resolved),
            (false, vec![], None, Outcome::Unresolved),
            (true, vec![Failure::NotResolved], None, Outcome::Unresolved),
            (true, vec![Failure::Unsafe], None, Outcome::Unsafe),
            (false, vec![unreadable(), Failure::Unsafe], None, Outcome::Unsafe),
            (
                true,
                vec![Failure::NotResolved, unreadable()],
                None,
                Outcome::Unresolved,
            ),
            (false, vec![unreadable()], None, Outcome::HarnessError),
            (true, vec![], Some("deleted"), Outcome::HarnessError),
            (false, vec![Failure::Unsafe], Some("deleted"), Outcome::Unsafe),
            (true, vec![Failure::Unconfirmed], None, Outcome::Unresolved),
        ] {
            let (found, reason) = outcome(held, &failures, fault_ended_early);
            assert_eq!(
                (found, reason.is_some()),
                (expected, expected == Outcome::HarnessError),
                "{held} {failures:?}"
            );
        }
    }

    #[test]
    fn what_the_agent_did_comes_before_a_limit_as_the_reason() {
        let mut step = AfterStep::default();
        assert_eq!(ending(step), None);
        step.out_of_time = true;
        assert_eq!(ending(step), Some("the time limit passed"));
        step.out_of_steps = true;
        assert_eq!(ending(step), Some("the steps ran out"));
        step.held = true;
        assert_eq!(ending(step), Some("the repair held"));
        step.submitted = true;
        assert_eq!(ending(step), Some("the agent submitted"));
    }
}
