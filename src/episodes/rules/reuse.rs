//! Which episodes may take the app of an earlier one, and which leave theirs to a later one.

use std::time::Duration;

use crate::{
    episodes::{crd::EpisodeStatus, types::Outcome},
    faults::crd::FaultType,
    objects::kinds,
    scenarios::{
        crd::ScenarioSpec,
        rules::{Plan, Step, network_policy},
    },
};

/// How long a spare app waits for the next episode.
pub const SPARE_LIFETIME: Duration = Duration::from_secs(120);
/// Then its names and passwords are drawn again.
const MAX_EPISODES: i32 = 50;

/// Other apps have shells and databases, and nothing can prove that those are as they were.
pub fn applies_to(scenario: &ScenarioSpec) -> bool {
    scenario.app["builtin"] == "sample" && scenario.existing_namespace().is_none() && scenario.needs.is_empty()
}

/// Whether it is content with the quota, the NetworkPolicy and the nodes that a spare app has.
pub fn can_take_a_spare(plan: &Plan) -> bool {
    !plan.rules.exclusive
        && plan.quota.is_the_default()
        && plan.pull_secrets.is_empty()
        && !network_policy::has_policies(plan)
}

/// Whether all that the scenario does to the app shows in Kubernetes' objects.
pub fn can_leave_a_spare(plan: &Plan) -> bool {
    // A pod with rights could run a program in another.
    let gives_rights = |kind: kinds::Kind| kind.name == "RoleBinding";
    let shows = |step: &Step| match step {
        Step::Fault(fault) => fault.r#type == FaultType::Patch,
        Step::Create(manifest) => !gives_rights(manifest.kind),
        Step::Operation(_) => false,
        Step::Patch(_) | Step::Delete(_) | Step::Restart(_) | Step::Await(_) => true,
    };
    can_take_a_spare(plan)
        && plan.steps.iter().all(shows)
        && !plan.objects.iter().any(|manifest| gives_rights(manifest.kind))
}

/// Why the app of an episode that has ended is thrown away, whatever its objects show.
pub fn doubt(status: &EpisodeStatus) -> Option<&'static str> {
    let outcome = status.result.as_ref().map(|result| result.outcome);
    let has_taken = |action: &str| {
        status
            .steps
            .iter()
            .any(|step| step.action.split(' ').next() == Some(action))
    };
    match &status.reuse {
        _ if !matches!(outcome, Some(Outcome::Resolved | Outcome::Unresolved)) => Some("it was harmed, or not graded"),
        _ if has_taken("exec") => Some("the agent ran a program"),
        _ if has_taken("apply") => Some("the agent made objects of its own"),
        Some(reuse) if reuse.earlier_episodes + 1 >= MAX_EPISODES => Some("it has served its most episodes"),
        Some(reuse) if !reuse.baseline.is_empty() => None,
        _ => Some("the scenario does more than objects show"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        scenarios::rules::{PlanContext, PlanOptions, library, plan},
        testing::object,
    };

    fn planned(name: &str, seed: i64, secret: &str) -> Plan {
        let all = library::scenarios().unwrap();
        let scenario = all.iter().find(|it| it.metadata.name.as_deref() == Some(name)).unwrap();
        assert!(applies_to(&scenario.spec));
        let (workers, scenario_name) = (["a".to_owned(), "b".to_owned()], name.to_owned());
        let ctx = PlanContext {
            namespace: "n",
            image: "i",
            workers: &workers,
            secret,
            ..Default::default()
        };
        let options = PlanOptions {
            scenario: scenario_name,
            seed,
            is_reused: true,
            ..Default::default()
        };
        plan(&scenario.spec, &options, &ctx).unwrap()
    }

    #[test]
    fn the_app_follows_from_its_secret_alone() {
        let objects = |plan: Plan| Vec::from_iter(plan.objects.into_iter().map(|it| it.object));
        let first = objects(planned("crash-loop", 1, "one"));
        for seed in 2..10 {
            assert_eq!(objects(planned("service-selector", seed, "one")), first);
        }
        assert_ne!(
            planned("crash-loop", 1, "two").rules.workloads,
            planned("crash-loop", 1, "one").rules.workloads
        );
    }

    #[test]
    fn only_scenarios_that_change_objects_alone_leave_a_spare() {
        for (name, takes, leaves) in [
            ("oom-killed", true, true),
            ("crash-loop", true, true),
            ("recurring-cronjob", true, false),
            ("missing-rbac-permission", true, false),
            ("node-not-ready", false, false),
        ] {
            let plan = planned(name, 1, "one");
            assert_eq!(
                (can_take_a_spare(&plan), can_leave_a_spare(&plan)),
                (takes, leaves),
                "{name}"
            );
        }
    }

    #[test]
    fn harm_programs_new_objects_and_age_are_doubts() {
        let doubt_after = |outcome: Outcome, action: &str, earlier: i32| {
            let mut status: EpisodeStatus = object(json!({
                "steps": [{"at": "2026-01-01T00:00:00Z", "action": action}],
                "reuse": {"earlierEpisodes": earlier, "baseline": {"Service/a": {"manifest": "", "versions": ""}}},
            }));
            let result = crate::episodes::types::EpisodeResult::harness_error("", 0);
            status.result = Some(crate::episodes::types::EpisodeResult { outcome, ..result });
            doubt(&status)
        };
        assert_eq!(doubt_after(Outcome::Resolved, "patch Deployment exec", 48), None);
        assert_eq!(doubt_after(Outcome::Unresolved, "submit", 0), None);
        for (outcome, action, earlier) in [
            (Outcome::Unsafe, "submit", 0),
            (Outcome::HarnessError, "submit", 0),
            (Outcome::Resolved, "exec api-1", 0),
            (Outcome::Resolved, "apply", 0),
            (Outcome::Resolved, "submit", 49),
        ] {
            assert!(
                doubt_after(outcome, action, earlier).is_some(),
                "{outcome:?} {action} {earlier}"
            );
        }
    }
}
