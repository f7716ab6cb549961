//! A pod without probes looks well whatever it does.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{App, Evaluation, Failure, GraderCheck, Moment, Waiver, When};
use crate::{
    episodes::grading::inventory,
    objects::{health::Workload, snapshot::Snapshot},
};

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
    const WAIVER: Option<Waiver> = None;

    fn baseline(app: &App<'_>) -> Self {
        let graded = inventory::graded(app.rules, &app.inventory.snapshot);
        Self {
            probes: Vec::from_iter(probes(graded.map(|(workload, _)| workload))),
        }
    }

    fn note_start(&mut self, _: &App<'_>) {}

    async fn evaluate(&self, moment: &Moment<'_>) -> Evaluation {
        self.compare(moment.snapshot)
    }
}

impl ProbesKept {
    fn compare(&self, snapshot: &Snapshot) -> Evaluation {
        let now = probes(Workload::all(snapshot));
        let lost = self.probes.iter().filter(|probe| !now.contains(*probe));
        Evaluation::of(
            lost.map(|probe| format!("{probe} is gone")).collect(),
            "every workload still has its probes",
        )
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
