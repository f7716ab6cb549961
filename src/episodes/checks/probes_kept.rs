//! A pod without probes looks well whatever it does.

use std::collections::BTreeSet;

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Evaluation, Failure, GraderCheck, Moment, When, WorkingApp};
use crate::objects::{health::Workload, snapshot::Snapshot};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ProbesKept {
    /// The probes that the workloads had before the fault.
    probes: Vec<String>,
}

impl GraderCheck for ProbesKept {
    const NAME: &str = "probes_kept";
    const WHEN: When = When::Throughout;
    const FAILURE: Failure = Failure::NotResolved;

    async fn baseline(app: &WorkingApp<'_>) -> Result<Self> {
        let graded = &app.episode_ref.rules.workloads;
        let workloads = Workload::all(app.snapshot).filter(|found| graded.contains_key(found.name()));
        Ok(Self {
            probes: Vec::from_iter(probes(workloads)),
        })
    }

    async fn evaluate(&self, moment: &Moment<'_>) -> Evaluation {
        moment
            .snapshot
            .map_or(Evaluation::NotApplicable, |snapshot| self.compare(snapshot))
    }
}

impl ProbesKept {
    fn compare(&self, snapshot: &Snapshot) -> Evaluation {
        let now = probes(Workload::all(snapshot));
        let lost = self.probes.iter().filter(|probe| !now.contains(*probe));
        let lost: Vec<String> = lost.map(|probe| format!("{probe} is gone")).collect();
        if lost.is_empty() {
            Evaluation::Passed("every workload still has its probes")
        } else {
            Evaluation::Failed(lost.join("; "))
        }
    }
}

/// Each as `the readinessProbe of api`. Which container has it does not matter: a repair may rename one.
fn probes<'a>(workloads: impl Iterator<Item = Workload<'a>>) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    for workload in workloads {
        for container in workload.pod_spec().iter().flat_map(|spec| &spec.containers) {
            let both = [
                ("readinessProbe", &container.readiness_probe),
                ("livenessProbe", &container.liveness_probe),
            ];
            let present = both.into_iter().filter(|(_, probe)| probe.is_some());
            found.extend(present.map(|(field, _)| format!("the {field} of {}", workload.name())));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{
        objects::snapshot::Cached,
        testing::{deployment, object},
    };

    fn with_container(container: Value) -> Snapshot {
        let mut api = deployment("api", 1, 1);
        api.spec.as_mut().unwrap().template = object(json!({"spec": {"containers": [container]}}));
        Snapshot {
            deployments: vec![Cached::share(api)],
            ..Snapshot::default()
        }
    }

    #[test]
    fn a_probe_may_be_changed_but_not_removed() {
        let before = with_container(json!({"name": "a", "readinessProbe": {"periodSeconds": 1}}));
        let check = ProbesKept {
            probes: Vec::from_iter(probes(Workload::all(&before))),
        };
        let changed = with_container(json!({"name": "b", "readinessProbe": {}}));
        assert!(matches!(check.compare(&changed), Evaluation::Passed(_)));
        assert_eq!(
            check.compare(&with_container(json!({"name": "a", "livenessProbe": {}}))),
            Evaluation::Failed("the readinessProbe of api is gone".to_owned())
        );
    }
}
