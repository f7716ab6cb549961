//! The decisions between a Fault's phases. They are given the time and what the injector found, and have no effects.

use std::time::Duration;

use crate::{
    faults::{
        Applied, Effect, Prepared, Undone,
        crd::{
            ABORT, ABORTED_BY, Fault, FaultPhase, FaultStatus, INJECTED, OBSERVED, RECOVERED, REVERTED, VictimState,
        },
        rules::recovery::Recovery,
    },
    objects::labels,
    util::{
        clock::Time,
        error::{Error, Refusal},
        units::HumanDuration,
    },
};

pub const CHECK_EVERY: Duration = Duration::from_secs(1);
/// A change in the caches wakes a steady fault. This is the fallback, and finds what no cache shows.
const WHILE_STEADY: Duration = Duration::from_secs(5);
pub const WHILE_WAITING: Duration = Duration::from_millis(300);
/// Whoever asked for a fault this long ago is no longer watching for it.
const STALE_AFTER: Duration = Duration::from_secs(120);
/// How long a target is watched for its recovery. A deleted node fault stays no longer than the shorter time.
const RECOVERY_WATCH: Duration = Duration::from_secs(600);
const RECOVERY_WAIT: Duration = Duration::from_secs(30);
const NO_HARM: &str = "no harm has been seen";

/// The reason and the words, if someone has asked for the fault to end.
pub fn abort_request(fault: &Fault, uninstalling: bool) -> Option<(&'static str, String)> {
    if uninstalling {
        Some(("Uninstalling", "breakfix is being uninstalled".to_owned()))
    } else if labels::annotation(&fault.metadata, ABORT) == Some("true") {
        let who = labels::annotation(&fault.metadata, ABORTED_BY)
            .map(|who| format!(" by {who}"))
            .unwrap_or_default();
        Some(("Requested", format!("it was aborted{who}")))
    } else {
        fault
            .is_deleted()
            .then(|| ("Deleted", "the Fault was deleted".to_owned()))
    }
}

pub fn check_may_begin(fault: &Fault, uninstalling: bool, deadline: Time, now: Time) -> Result<(), Refusal> {
    if let Some((_, why)) = abort_request(fault, uninstalling) {
        return Err(Refusal(format!("it ended before it was injected: {why}")));
    }
    let created = fault.metadata.creation_timestamp.as_ref();
    if now >= deadline || created.is_some_and(|created| now.since(created.into()) > STALE_AFTER) {
        return Err(Refusal::new(
            "it could not be injected in time, and is not injected late",
        ));
    }
    Ok(())
}

pub fn record_prepared(status: &mut FaultStatus, prepared: Prepared, dry_run: bool, now: Time) {
    (status.undo, status.victims, status.baseline) = (Some(prepared.undo), prepared.victims, prepared.baseline);
    if dry_run {
        let words = "the guards passed, and nothing was changed";
        status.conditions.set(INJECTED, false, "DryRun", words, now);
        status.phase = FaultPhase::Finished;
    } else {
        status.phase = FaultPhase::Injecting;
    }
}

pub fn has_run_its_time(phase: FaultPhase, deadline: Time, now: Time) -> Result<bool, Refusal> {
    if now >= deadline && phase == FaultPhase::Injecting {
        return Err(Refusal::new("its deadline came before it was seen to be injected"));
    }
    Ok(now >= deadline)
}

pub fn record_applied(status: &mut FaultStatus, applied: Applied, now: Time) {
    match applied {
        Applied::Done => {
            status.phase = FaultPhase::Active;
            status.conditions.set(INJECTED, true, "Applied", "", now);
            status.conditions.set(OBSERVED, false, "NotSeen", NO_HARM, now);
        }
        Applied::Waiting(what) => status.conditions.set(INJECTED, false, "Waiting", &what, now),
        Applied::TargetGone => status.phase = FaultPhase::Reverting,
    }
}

pub fn record_effect(status: &mut FaultStatus, effect: Effect, now: Time) {
    match effect {
        Effect::Observed(how) if !status.conditions.holds(OBSERVED) => {
            status.conditions.set(OBSERVED, true, "Biting", &how, now)
        }
        Effect::TargetGone => status.phase = FaultPhase::Reverting,
        Effect::Observed(_) | Effect::NotYet => {}
    }
}

/// Its harm has been seen, every victim has been hit, and it has no check to measure.
pub fn is_steady(fault: &Fault) -> bool {
    fault.phase() == FaultPhase::Active
        && fault.holds(OBSERVED)
        && fault.spec.abort_when.is_empty()
        && fault.spec.checks.is_empty()
        && !fault.status.as_ref().is_some_and(has_chosen_victims)
}

pub fn has_chosen_victims(status: &FaultStatus) -> bool {
    status.victims.iter().any(|victim| victim.state == VictimState::Chosen)
}

/// Until the next check of a fault in force.
pub fn pause(phase: FaultPhase, may_rest: bool, deadline: Time, now: Time) -> Duration {
    let pause = match phase {
        FaultPhase::Active if may_rest => WHILE_STEADY,
        FaultPhase::Active => CHECK_EVERY,
        _ => WHILE_WAITING,
    };
    pause.min(deadline.since(now))
}

pub fn refuse(status: &mut FaultStatus, why: String, now: Time) -> Option<Duration> {
    status.conditions.set(INJECTED, false, "Refused", &why, now);
    (status.phase, status.failure) = (FaultPhase::Failed, Some(why));
    None
}

pub fn revert(status: &mut FaultStatus, undone: Result<Undone, Error>, now: Time) -> Result<(), Error> {
    match undone {
        Ok(Undone::Restored(left)) => status.conditions.set(REVERTED, true, "Restored", &left, now),
        Ok(Undone::Needless(reason)) => {
            status
                .conditions
                .set(REVERTED, true, reason, "nothing was left to restore", now)
        }
        Ok(Undone::ChangedOutside(left)) => status.conditions.set(REVERTED, true, "ChangedOutside", &left, now),
        Ok(Undone::Waiting(what)) => status.conditions.set(REVERTED, false, "Waiting", &what, now),
        Ok(Undone::Reached(reverting)) => {
            status.reverting = Some(reverting);
            status
                .conditions
                .set(REVERTED, false, "Waiting", "restoring the target", now);
        }
        // A conflict or an outage is tried again, and is no news of the undo.
        Err(error @ Error::Transient(_)) => return Err(error),
        Err(error) => {
            status
                .conditions
                .set(REVERTED, false, "UndoFailed", &error.to_string(), now);
            return Err(error);
        }
    }
    if status.conditions.holds(REVERTED) {
        finish(status, now);
    }
    Ok(())
}

fn finish(status: &mut FaultStatus, now: Time) {
    status.phase = if status.failure.is_some() {
        FaultPhase::Failed
    } else {
        FaultPhase::Finished
    };
    status.victims.retain(|victim| victim.state != VictimState::Chosen);
    if !status.conditions.holds(INJECTED) {
        status.conditions.set(
            INJECTED,
            false,
            "NotApplied",
            &status.failure.clone().unwrap_or_default(),
            now,
        );
    } else if status.conditions.get(OBSERVED).is_none() {
        status.conditions.set(OBSERVED, false, "NotSeen", NO_HARM, now);
    }
}

/// The verdict, if the target has been watched for long enough. `taken` is the time since the undo.
pub fn give_up(fault: &Fault, uninstalling: bool, taken: Duration) -> Option<Recovery> {
    let is_leaving = fault.is_deleted() || uninstalling;
    let limit = if is_leaving { RECOVERY_WAIT } else { RECOVERY_WATCH };
    (taken >= limit).then(|| Recovery::GaveUp(format!("no recovery was seen within {}", HumanDuration(limit))))
}

pub fn record_recovery(status: &mut FaultStatus, recovery: Recovery, taken: Duration, now: Time) {
    status.recovery_judged = !matches!(recovery, Recovery::NotYet(_));
    match recovery {
        Recovery::Recovered => {
            status.conditions.set(RECOVERED, true, "Healthy", "", now);
            status.time_to_recover = Some(HumanDuration(taken));
        }
        Recovery::NotYet(why) => status.conditions.set(RECOVERED, false, "Unhealthy", &why, now),
        Recovery::NothingToJudge(why) => status.conditions.set(RECOVERED, false, "NothingToJudge", &why, now),
        Recovery::GaveUp(why) => {
            let last_seen = status.conditions.get(RECOVERED).filter(|last| !last.message.is_empty());
            let last_seen = last_seen.map(|last| format!(": {}", last.message)).unwrap_or_default();
            status
                .conditions
                .set(RECOVERED, false, "GaveUp", &format!("{why}{last_seen}"), now);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{testing::object, util::clock::Clock};

    const SECOND: Duration = Duration::from_secs(1);

    /// Created at the Unix epoch, where a stopped clock starts.
    fn fault(mut metadata: Value) -> Fault {
        metadata["creationTimestamp"] = json!(Time::default());
        let spec = json!({"type": "pod-kill", "target": {"kind": "Deployment", "name": "web"}});
        object(json!({"metadata": metadata, "spec": spec}))
    }

    fn deleted() -> Fault {
        fault(json!({"deletionTimestamp": Time::default()}))
    }

    #[test]
    fn a_fault_is_not_injected_late() {
        let may_begin = |seconds: u32, duration: u32| {
            let (clock, fault) = (Clock::stopped(), fault(json!({})));
            let deadline = clock.now() + duration * SECOND;
            clock.step(seconds * SECOND);
            check_may_begin(&fault, false, deadline, clock.now()).is_ok()
        };
        assert!(may_begin(59, 60) && !may_begin(60, 60));
        assert!(may_begin(120, 600) && !may_begin(121, 600));
    }

    #[test]
    fn an_abort_a_deletion_and_an_uninstall_each_keep_a_fault_from_beginning() {
        let aborted = fault(json!({"annotations": {ABORT: "true", ABORTED_BY: "ann"}}));
        for (fault, uninstalling, words) in [
            (aborted, false, "it was aborted by ann"),
            (deleted(), false, "the Fault was deleted"),
            (fault(json!({})), true, "breakfix is being uninstalled"),
        ] {
            let refusal = check_may_begin(&fault, uninstalling, Time::default() + SECOND, Time::default());
            assert_eq!(
                refusal.unwrap_err().0,
                format!("it ended before it was injected: {words}")
            );
        }
    }

    #[test]
    fn a_fault_goes_through_its_phases_and_its_undo_begins_on_the_deadline() {
        for (may_rest, expected_checks) in [(false, 12), (true, 3)] {
            let (clock, mut status) = (Clock::stopped(), FaultStatus::default());
            let deadline = clock.now() + 12 * SECOND;
            record_prepared(&mut status, Prepared::default(), false, clock.now());
            record_applied(&mut status, Applied::Waiting("a helper".to_owned()), clock.now());
            assert!(status.phase == FaultPhase::Injecting && status.undo.is_some());
            clock.step(pause(status.phase, may_rest, deadline, clock.now()));
            record_applied(&mut status, Applied::Done, clock.now());

            let mut checks = 0;
            while !has_run_its_time(status.phase, deadline, clock.now()).unwrap() {
                record_effect(&mut status, Effect::Observed(format!("check {checks}")), clock.now());
                clock.step(pause(status.phase, may_rest, deadline, clock.now()));
                checks += 1;
            }
            assert_eq!((clock.now(), checks), (deadline, expected_checks));
            assert_eq!(status.conditions.get(OBSERVED).unwrap().message, "check 0");

            revert(&mut status, Ok(Undone::Restored(String::new())), clock.now()).unwrap();
            assert!(status.phase == FaultPhase::Finished && status.awaits_recovery());
        }
    }

    #[test]
    fn a_fault_that_is_still_injecting_at_its_deadline_is_refused() {
        assert!(has_run_its_time(FaultPhase::Injecting, Time::default(), Time::default()).is_err());
    }

    #[test]
    fn a_dry_run_finishes_without_being_injected() {
        let mut status = FaultStatus::default();
        record_prepared(&mut status, Prepared::default(), true, Time::default());
        assert!(status.phase == FaultPhase::Finished && !status.awaits_recovery());
    }

    #[test]
    fn a_fault_with_an_abort_condition_or_without_harm_is_never_steady() {
        let mut fault = fault(json!({}));
        record_applied(fault.status.get_or_insert_default(), Applied::Done, Time::default());
        assert!(!is_steady(&fault));
        let harm = Effect::Observed(String::new());
        record_effect(fault.status.get_or_insert_default(), harm, Time::default());
        assert!(is_steady(&fault));
        fault.spec.abort_when = object(json!([{"workload": "web"}]));
        assert!(!is_steady(&fault));
    }

    #[test]
    fn an_undo_that_fails_leaves_the_fault_reverting() {
        for (error, reason) in [
            (Error::Transient(String::new()), None),
            (Error::Refused(String::new()), Some("UndoFailed")),
        ] {
            let mut status: FaultStatus = object(json!({"phase": "Reverting"}));
            assert!(revert(&mut status, Err(error), Time::default()).is_err());
            assert_eq!(status.phase, FaultPhase::Reverting);
            assert_eq!(status.conditions.get(REVERTED).map(|found| &*found.reason), reason);
        }
    }

    #[test]
    fn a_fault_that_is_leaving_waits_less_for_its_recovery() {
        let gives_up_at = |fault: &Fault, uninstalling| {
            (0..1000).find(|seconds| give_up(fault, uninstalling, *seconds * SECOND).is_some())
        };
        assert_eq!(gives_up_at(&fault(json!({})), false), Some(600));
        assert_eq!(gives_up_at(&fault(json!({})), true), Some(30));
        assert_eq!(gives_up_at(&deleted(), false), Some(30));
    }

    #[test]
    fn the_watch_goes_on_only_while_the_target_may_yet_recover() {
        let after = |verdicts: &[Recovery]| {
            let mut status = FaultStatus::default();
            status.conditions.set(INJECTED, true, "Applied", "", Time::default());
            for verdict in verdicts {
                record_recovery(&mut status, verdict.clone(), Duration::from_secs(3), Time::default());
            }
            let found = status.conditions.get(RECOVERED).unwrap();
            json!([
                status.awaits_recovery(),
                found.status,
                found.reason,
                found.message,
                status.time_to_recover
            ])
        };
        let ill = || Recovery::NotYet("ill".to_owned());
        let (gone, late) = (
            Recovery::NothingToJudge("gone".to_owned()),
            Recovery::GaveUp("late".to_owned()),
        );
        assert_eq!(after(&[ill()]), json!([true, "False", "Unhealthy", "ill", null]));
        assert_eq!(
            after(&[ill(), Recovery::Recovered]),
            json!([false, "True", "Healthy", "", "3s"])
        );
        assert_eq!(
            after(&[ill(), gone]),
            json!([false, "False", "NothingToJudge", "gone", null])
        );
        assert_eq!(
            after(&[ill(), late]),
            json!([false, "False", "GaveUp", "late: ill", null])
        );
    }

    #[test]
    fn a_finished_fault_lists_the_pods_that_it_hit_and_no_other() {
        let victims = ["Chosen", "Hit", "Former"].map(|it| json!({"name": it, "uid": it, "owner": "", "state": it}));
        let mut status: FaultStatus = object(json!({"victims": victims}));
        finish(&mut status, Time::default());
        assert_eq!(
            Vec::from_iter(status.victims.iter().map(|victim| &victim.name)),
            ["Hit", "Former"]
        );
    }
}
