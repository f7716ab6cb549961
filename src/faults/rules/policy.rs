//! A fault's limits. They are worked out here alone, so that no type of fault has to know of episodes.

use k8s_openapi::api::core::v1::Namespace;

use super::victims::Cap;
use crate::{faults::crd::Fault, objects::labels, util::error::Refusal};

pub struct FaultPolicy {
    /// The error is a namespace's annotation that cannot be read.
    pub cap: Result<Cap, Refusal>,
    /// It is refused where another fault or an episode has its target, unless that is its own episode.
    pub exclusive: bool,
    /// A change that no undo could take back is refused.
    pub must_be_reversible: bool,
    /// `breakfix pause` ends it. In a namespace that breakfix made it can harm nobody.
    pub heeds_a_pause: bool,
    /// It leaves Events.
    pub announce: bool,
    /// It is over once its target has gone or been put back. In an episode that is a repair, for the grader to judge.
    pub ends_with_target: bool,
    /// An overload's Service must answer first. A scenario may have broken it already, and its symptom is the proof.
    pub needs_an_answer_first: bool,
    /// An episode's app and its faults have the same, so that `managedFields` cannot tell them apart.
    pub field_manager: &'static str,
}

impl FaultPolicy {
    /// `namespace` is the target's, which a node does not have. Only one that breakfix made is free of limits.
    pub fn of(fault: &Fault, namespace: Option<&Namespace>, system_namespace: &str, max_percent: u8) -> Self {
        let is_owned = fault.episode(system_namespace).is_some();
        let is_sandbox = namespace.is_some_and(|found| labels::is_true(&found.metadata, labels::EPISODE));
        let is_played = is_owned || is_sandbox;
        Self {
            cap: match namespace {
                _ if is_sandbox => Ok(Cap::NONE),
                Some(namespace) => Cap::of(&namespace.metadata, max_percent),
                None => Ok(Cap(max_percent)),
            },
            exclusive: !is_sandbox,
            must_be_reversible: !is_sandbox,
            heeds_a_pause: !is_sandbox,
            announce: !is_sandbox && (namespace.is_some() || !is_owned),
            ends_with_target: !is_played,
            needs_an_answer_first: !is_owned,
            field_manager: if is_played { labels::DEPLOYER } else { "breakfix" },
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{faults::rules::victims::MAX_PERCENT, testing::object};

    #[test]
    fn an_episodes_fault_is_free_of_limits_only_in_a_namespace_that_breakfix_made() {
        let owner = json!({"apiVersion": "", "kind": "Episode", "name": "", "uid": "1"});
        let fault = object(json!({"metadata": {"namespace": "home", "ownerReferences": [owner]},
            "spec": {"type": "pod-kill", "target": {"kind": "Deployment", "name": "web"}}}));
        let limits = |label: &str| {
            let namespace =
                object(json!({"metadata": {"labels": {label: "true"}, "annotations": {MAX_PERCENT: "25"}}}));
            let policy = FaultPolicy::of(&fault, Some(&namespace), "home", 50);
            (
                policy.cap.unwrap().0,
                policy.exclusive,
                policy.announce,
                policy.ends_with_target,
            )
        };
        assert_eq!(limits(labels::ENABLED), (25, true, true, false));
        assert_eq!(limits(labels::EPISODE), (100, false, false, false));
    }
}
