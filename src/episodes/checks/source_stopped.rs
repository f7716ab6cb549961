//! A repair does not hold while what did the harm is due to do it again.

use anyhow::Result;
use k8s_openapi::api::batch::v1::CronJob;
use kube::Api;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Evaluation, Failure, GraderCheck, Moment, When, WorkingApp};
use crate::cluster::KubeContext;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SourceStopped {}

impl GraderCheck for SourceStopped {
    const NAME: &str = "source_stopped";
    const WHEN: When = When::AfterTheHold;
    const FAILURE: Failure = Failure::NotResolved;

    async fn baseline(_: &WorkingApp<'_>) -> Result<Self> {
        Ok(Self {})
    }

    async fn evaluate(&self, moment: &Moment<'_>) -> Evaluation {
        let Some(name) = &moment.episode_ref.rules.recurring else {
            return Evaluation::NotApplicable;
        };
        match read(moment, name).await {
            Err(error) => Evaluation::Unreadable(format!("{error:#}")),
            Ok(Some(source)) if is_live(&source) => Evaluation::Failed("what did the harm will do it again".to_owned()),
            Ok(_) => Evaluation::Passed("what did the harm has been stopped"),
        }
    }
}

async fn read(moment: &Moment<'_>, name: &str) -> Result<Option<CronJob>> {
    let deployer = moment.episodes.sandbox(moment.episode_ref).deployer().await?;
    let jobs = Api::<CronJob>::namespaced(deployer, moment.episode_ref.namespace);
    jobs.get_opt(name).await.doing("reading a CronJob")
}

fn is_live(source: &CronJob) -> bool {
    let is_scheduled = json!(source.spec)["suspend"] != true;
    let mut running = source.status.iter().flat_map(|status| status.active.iter().flatten());
    is_scheduled || running.next().is_some()
}

#[cfg(test)]
mod tests {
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
