//! A repair does not hold while what did the harm will do it again.
//!
//! In the episode's own namespace the grader runs the CronJob, and sees. In a team's, it can only read it.

use k8s_openapi::api::batch::v1::CronJob;
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{App, Evaluation, Failure, GraderCheck, Moment, Waiver, When};
use crate::episodes::grading::inventory::is_suspended;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SourceStopped {}

impl GraderCheck for SourceStopped {
    const NAME: &str = "source_stopped";
    const WHEN: When = When::AfterTheHold;
    const FAILURE: Failure = Failure::NotResolved;
    const WAIVER: Option<Waiver> = None;

    fn baseline(_: &App<'_>) -> Self {
        Self {}
    }

    fn note_start(&mut self, _: &App<'_>) {}

    async fn evaluate(&self, moment: &Moment<'_>) -> Evaluation {
        let rules = moment.episode_ref.rules;
        let (Some(name), Some(inventory)) = (&rules.recurring, moment.inventory) else {
            return Evaluation::NotApplicable;
        };
        let came_back = moment
            .restart_test
            .filter(|test| !test.cron_jobs.is_empty())
            .and_then(|test| test.failure.clone());
        let source = inventory.cron_jobs.iter().find(|found| found.name_any() == *name);
        match came_back {
            Some(how) => Evaluation::Failed(how),
            None if rules.recurring_must_run && source.is_none_or(is_suspended) => {
                Evaluation::Failed(format!("CronJob {name} must go on running"))
            }
            None if !source.is_some_and(is_live) => Evaluation::Passed("what did the harm has been stopped".to_owned()),
            None if rules.in_existing_namespace || source.is_some_and(is_suspended) => {
                Evaluation::Failed("what did the harm will do it again".to_owned())
            }
            None if moment.held => Evaluation::Passed("what did the harm ran again, and did none".to_owned()),
            None => Evaluation::NotApplicable,
        }
    }
}

fn is_live(source: &CronJob) -> bool {
    let mut running = source.status.iter().flat_map(|status| status.active.iter().flatten());
    !is_suspended(source) || running.next().is_some()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::object;

    #[test]
    fn a_source_is_stopped_only_when_it_is_suspended_and_idle() {
        for (suspend, active, live) in [(true, 0, false), (false, 0, true), (true, 1, true)] {
            let spec = json!({"schedule": "", "jobTemplate": {}, "suspend": suspend});
            let source = object(json!({"spec": spec, "status": {"active": vec![json!({}); active]}}));
            assert_eq!(is_live(&source), live, "{suspend} {active}");
        }
    }
}
