//! Whether a fault did what was asked of it, by its record alone.

use crate::faults::{
    crd::{ABORTED, Fault, FaultStatus, INJECTED, OBSERVED, RECOVERED, REVERTED, TargetKind},
    descriptor::Kills,
};

/// A line for each thing that the record does not show. Only a fault that was `awaited` must be over.
pub fn shortfalls(fault: &Fault, awaited: bool) -> Vec<String> {
    let status = fault.status.clone().unwrap_or_default();
    let conditions = &status.conditions;
    if fault.spec.dry_run {
        return Vec::new();
    }
    if !conditions.holds(INJECTED) {
        return vec![format!("it was never injected: {}", ending(&status))];
    }
    if !awaited {
        return Vec::new();
    }
    let mut lines = of_the_fault_itself(fault);
    if !conditions.holds(RECOVERED) {
        let why = message(&status, RECOVERED).unwrap_or("the server gave no verdict");
        lines.push(format!("it is not known to have recovered: {why}"));
    }
    lines
}

/// The same without the recovery, for a fault that is over.
pub fn of_the_fault_itself(fault: &Fault) -> Vec<String> {
    let (status, mut lines) = (fault.status.clone().unwrap_or_default(), Vec::new());
    if !ran_its_course(fault, &status) {
        lines.push(format!("it did not last to its deadline: {}", ending(&status)));
    }
    if !status.conditions.holds(OBSERVED) {
        lines.push(message(&status, OBSERVED).unwrap_or("no harm was seen").to_owned());
    }
    lines
}

fn message<'a>(status: &'a FaultStatus, condition: &str) -> Option<&'a str> {
    status
        .conditions
        .get(condition)
        .map(|found| &*found.message)
        .filter(|words| !words.is_empty())
}

fn ran_its_course(fault: &Fault, status: &FaultStatus) -> bool {
    let spec = &fault.spec;
    // That pod's going is all that such a fault has to do.
    let kills_a_named_pod =
        spec.r#type.kind().kills == Kills::Pod && spec.target.kind == TargetKind::Pod && spec.target.is_named();
    let was_undone_on_time = status.conditions.get(REVERTED).is_some_and(|reverted| {
        reverted.reason == "Restored" && status.deadline.is_some_and(|due| reverted.last_transition_time >= due)
    });
    !status.conditions.holds(ABORTED) && (was_undone_on_time || kills_a_named_pod)
}

fn ending(status: &FaultStatus) -> String {
    if let Some(aborted) = status.conditions.get(ABORTED) {
        return aborted.message.clone();
    }
    match status.conditions.get(REVERTED).map_or("", |reverted| &reverted.reason) {
        "TargetGone" => "its target has gone".to_owned(),
        "RevertedOutside" => "someone else put the target back".to_owned(),
        "ChangedOutside" => "someone else changed the same fields".to_owned(),
        reason => format!("it ended as {reason}"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{testing::object, util::clock::Time};

    /// A `pod-kill` that bit and was undone at its deadline, with these conditions on top.
    fn fault(kind: &str, conditions: &[(&str, bool, &str, &str)]) -> Fault {
        let spec = json!({"type": "pod-kill", "target": {"kind": kind, "name": "web"}});
        let mut status = FaultStatus {
            deadline: Some(Time::default()),
            ..FaultStatus::default()
        };
        let usual = [
            (INJECTED, true, "Applied", ""),
            (OBSERVED, true, "Biting", ""),
            (REVERTED, true, "Restored", ""),
        ];
        for (name, holds, reason, message) in usual.iter().chain(conditions) {
            status.conditions.set(name, *holds, reason, message, Time::default());
        }
        object(json!({"metadata": {}, "spec": spec, "status": status}))
    }

    #[test]
    fn success_takes_harm_the_deadline_and_a_recovery_and_each_lack_is_named() {
        let (well, gone) = ((RECOVERED, true, "Healthy", ""), (REVERTED, true, "TargetGone", ""));
        for (conditions, expected) in [
            (vec![well], ""),
            (vec![], "it is not known to have recovered: the server gave no verdict"),
            (
                vec![well, (OBSERVED, false, "NotSeen", "no harm was seen: why")],
                "no harm was seen: why",
            ),
            (
                vec![well, (ABORTED, true, "CheckFailed", "why")],
                "it did not last to its deadline: why",
            ),
            (
                vec![well, (REVERTED, true, "RevertedOutside", "")],
                "it did not last to its deadline: someone else put the target back",
            ),
            (
                vec![gone, (RECOVERED, false, "NothingToJudge", "why")],
                "it did not last to its deadline: its target has gone|it is not known to have recovered: why",
            ),
        ] {
            assert_eq!(shortfalls(&fault("Deployment", &conditions), true).join("|"), expected);
            assert!(shortfalls(&fault("Deployment", &conditions), false).is_empty());
        }
        assert!(shortfalls(&fault("Pod", &[well, gone]), true).is_empty());
    }

    #[test]
    fn a_fault_that_was_never_injected_is_no_success_even_unawaited() {
        let missed = fault(
            "Deployment",
            &[(INJECTED, false, "NotApplied", ""), (REVERTED, true, "TargetGone", "")],
        );
        assert_eq!(
            shortfalls(&missed, false),
            ["it was never injected: its target has gone"]
        );
    }
}
