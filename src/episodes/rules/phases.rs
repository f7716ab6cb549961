//! What the controller does next with an Episode.

use std::time::Duration;

use crate::{
    episodes::{crd::Episode, types::Phase},
    util::clock::Time,
};

/// The controller's watch on Faults may run ahead of the cache that it reads them from.
const RECHECK_EVERY: Duration = Duration::from_secs(2);

/// What the Episode itself does not say.
#[derive(Default)]
pub struct Facts {
    pub has_finalizer: bool,
    /// Whether a fault of a running episode is no longer in force.
    pub fault_ended_early: bool,
    pub nodes_lack_marks: bool,
    /// Whether a prepared episode can no longer be given to a reset.
    pub is_expired: bool,
    pub retention: Duration,
}

#[derive(Debug, PartialEq)]
pub enum Next {
    Wait(Duration),
    Admit,
    Prepare,
    MarkNodes,
    /// Its time is up, or nobody came back for its verdict.
    Grade,
    /// End it as it stands. If its fault has lapsed, that is a harness error.
    Abandon,
    CleanUp,
    /// With the namespace, if that was kept.
    RemoveFinalizer,
    Delete,
}

pub fn next(episode: &Episode, facts: Facts, now: Time) -> Next {
    match episode.phase() {
        Phase::Finished => after_the_end(episode, &facts, now),
        _ if episode.metadata.deletion_timestamp.is_some() => Next::Abandon,
        Phase::Pending => Next::Admit,
        Phase::Preparing => Next::Prepare,
        Phase::Prepared if facts.is_expired => Next::Delete,
        Phase::Prepared => Next::Wait(RECHECK_EVERY),
        Phase::Running => while_running(episode, facts, now),
    }
}

fn while_running(episode: &Episode, facts: Facts, now: Time) -> Next {
    let status = episode.status.as_ref();
    let left = |time: Option<Time>| time.map_or(RECHECK_EVERY, |time| time.since(now));
    let awaited = status
        .and_then(|status| status.awaits_verdict)
        .map(|it| it.asked_for_until);
    let left_to_play = left(awaited.or(status.and_then(|status| status.deadline)));
    if facts.fault_ended_early || left(status.and_then(|status| status.awaits_reset_until)).is_zero() {
        Next::Abandon
    } else if left_to_play.is_zero() {
        Next::Grade
    } else if facts.nodes_lack_marks {
        Next::MarkNodes
    } else {
        Next::Wait(left_to_play.min(RECHECK_EVERY))
    }
}

fn after_the_end(episode: &Episode, facts: &Facts, now: Time) -> Next {
    let finished_at = episode.status.as_ref().and_then(|status| status.finished_at);
    let kept_for = finished_at.map_or(Duration::ZERO, |end| (end + facts.retention).since(now));
    let is_due = kept_for.is_zero() || episode.metadata.deletion_timestamp.is_some();
    if !episode.is_cleaned_up() {
        Next::CleanUp
    } else if facts.has_finalizer && (is_due || !episode.keeps_namespace()) {
        // A kept namespace holds the finalizer until the Episode is deleted or its retention ends.
        Next::RemoveFinalizer
    } else if is_due {
        Next::Delete
    } else {
        Next::Wait(kept_for)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::object;

    fn at(seconds: u64) -> Time {
        Time::default() + Duration::from_secs(seconds)
    }

    fn episode(status: Value, is_deleted: bool) -> Episode {
        let metadata = json!({"deletionTimestamp": is_deleted.then(|| at(0))});
        object(json!({"metadata": metadata, "spec": {"scenario": "a", "seed": 1}, "status": status}))
    }

    #[test]
    fn deleting_an_episode_ends_it_in_any_phase() {
        for (phase, otherwise) in [
            ("Pending", Next::Admit),
            ("Preparing", Next::Prepare),
            ("Prepared", Next::Wait(RECHECK_EVERY)),
            ("Running", Next::Wait(RECHECK_EVERY)),
        ] {
            let of = |is_deleted| next(&episode(json!({"phase": phase}), is_deleted), Facts::default(), at(0));
            assert_eq!((of(false), of(true)), (otherwise, Next::Abandon), "{phase}");
        }
    }

    #[test]
    fn a_running_episode_ends_with_its_fault_its_time_or_its_lost_reset() {
        let running = episode(json!({"phase": "Running", "deadline": at(100)}), false);
        assert_eq!(
            next(&running, Facts::default(), at(99)),
            Next::Wait(Duration::from_secs(1))
        );
        assert_eq!(next(&running, Facts::default(), at(100)), Next::Grade);
        let lapsed = Facts {
            fault_ended_early: true,
            ..Facts::default()
        };
        assert_eq!(next(&running, lapsed, at(100)), Next::Abandon);

        let unclaimed = episode(
            json!({"phase": "Running", "deadline": at(100), "awaitsResetUntil": at(60)}),
            false,
        );
        assert_eq!(next(&unclaimed, Facts::default(), at(59)), Next::Wait(RECHECK_EVERY));
        assert_eq!(next(&unclaimed, Facts::default(), at(60)), Next::Abandon);
    }

    #[test]
    fn a_verdict_is_left_to_the_client_that_awaits_it_even_past_the_time_limit() {
        let awaited = json!({"since": at(90), "submitted": true, "askedForUntil": at(160)});
        let running = episode(
            json!({"phase": "Running", "deadline": at(100), "awaitsVerdict": awaited}),
            false,
        );
        let then = [101, 160].map(|second| next(&running, Facts::default(), at(second)));
        assert_eq!(then, [Next::Wait(RECHECK_EVERY), Next::Grade]);
    }

    #[test]
    fn a_kept_namespace_holds_the_finalizer_until_the_retention_ends() {
        let cleaned =
            json!([{"type": "CleanedUp", "status": "True", "reason": "", "message": "", "lastTransitionTime": at(0)}]);
        let wait = || Next::Wait(Duration::from_secs(50));
        for (conditions, is_kept, has_finalizer, second, expected) in [
            (&json!([]), false, true, 10, Next::CleanUp),
            (&cleaned, false, true, 10, Next::RemoveFinalizer),
            (&cleaned, false, false, 10, wait()),
            (&cleaned, true, true, 10, wait()),
            (&cleaned, true, true, 60, Next::RemoveFinalizer),
            (&cleaned, false, false, 60, Next::Delete),
        ] {
            let status =
                json!({"phase": "Finished", "finishedAt": at(0), "namespaceKept": is_kept, "conditions": conditions});
            let facts = Facts {
                has_finalizer,
                retention: Duration::from_secs(60),
                ..Facts::default()
            };
            assert_eq!(
                next(&episode(status.clone(), false), facts, at(second)),
                expected,
                "{status} at {second}"
            );
        }
    }
}
