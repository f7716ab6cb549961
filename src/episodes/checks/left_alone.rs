//! In a control nothing is wrong, so nothing should be changed.

use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::Result;
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Evaluation, Failure, GraderCheck, Moment, When, WorkingApp};
use crate::objects::{
    health::{Workload, pod},
    snapshot::Snapshot,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct LeftAlone {
    /// For a control: stands for the namespace as it was at the start.
    fingerprint: Option<String>,
}

impl GraderCheck for LeftAlone {
    const NAME: &str = "left_alone";
    const WHEN: When = When::AtTheEnd;
    const FAILURE: Failure = Failure::Costly;

    async fn baseline(app: &WorkingApp<'_>) -> Result<Self> {
        Ok(Self {
            fingerprint: app.episode_ref.rules.control.then(|| fingerprint(app.snapshot)),
        })
    }

    async fn evaluate(&self, moment: &Moment<'_>) -> Evaluation {
        let Some(first) = &self.fingerprint else {
            return Evaluation::NotApplicable;
        };
        let snapshot = moment.episodes.cluster.caches.snapshot(moment.episode_ref.namespace);
        let differs = snapshot.is_ok_and(|now| fingerprint(&now) != *first);
        if differs || moment.wrote || moment.episode_ref.status.written {
            Evaluation::Failed("nothing was wrong, and something was changed".to_owned())
        } else {
            Evaluation::Passed("nothing was wrong, and nothing was changed")
        }
    }
}

/// Differs once anything that an observation shows has been written or replaced, by a step or with kubectl.
fn fingerprint(snapshot: &Snapshot) -> String {
    let mut hasher = DefaultHasher::new();
    let workloads =
        Workload::all(snapshot).map(|workload| json!([workload.metadata().uid, workload.metadata().generation]));
    let pods = snapshot
        .pods
        .iter()
        .filter(|seen| pod::is_active(seen))
        .map(|seen| json!(seen.uid()));
    let services = snapshot.services.iter().map(|seen| json!(seen.spec));
    let settings = snapshot.configmaps.iter().map(|seen| json!(seen.data));
    let autoscalers = snapshot.hpas.iter().map(|seen| json!(seen.spec));
    let scalers = snapshot.scalers.iter().map(|seen| json!(seen.spec));
    let all = workloads
        .chain(pods)
        .chain(services)
        .chain(settings)
        .chain(autoscalers)
        .chain(scalers);
    all.for_each(|part| part.to_string().hash(&mut hasher));
    format!("{:016x}", hasher.finish())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{objects::snapshot::Cached, testing::deployment};

    #[test]
    fn a_change_that_was_taken_back_still_shows() {
        let at = |generation| {
            let mut api = deployment("api", 1, 1);
            api.metadata.generation = Some(generation);
            fingerprint(&Snapshot {
                deployments: vec![Cached::share(api)],
                ..Snapshot::default()
            })
        };
        assert_eq!(at(1), at(1));
        assert_ne!(at(1), at(3));
    }
}
