//! The writes that bring a cluster's built-in Scenarios up to date, and leave its users' own alone.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::ResourceExt;

use crate::{
    objects::labels,
    scenarios::crd::{Scenario, ScenarioSpec},
};

/// On the Scenarios that the server keeps up to date.
pub const BUILT_IN: &str = "breakfix.dev/built-in";
pub const FIELD_MANAGER: &str = "breakfix";

/// A Scenario in the cluster.
pub struct Existing<'a> {
    /// With its `managedFields`.
    pub metadata: ObjectMeta,
    /// `None` if it cannot be decoded.
    pub spec: Option<&'a ScenarioSpec>,
}

#[derive(Debug)]
pub enum Change {
    /// It has the resource version of the Scenario that it replaces, if it replaces one.
    Apply(Box<Scenario>),
    /// A built-in Scenario that the library no longer has.
    Delete(ObjectMeta),
    /// A user's Scenario that has the label, as a copy of a built-in one does.
    Unlabel(ObjectMeta),
    /// A user's Scenario that differs from the built-in one of its name.
    ReportClash(ObjectMeta),
}

impl Existing<'_> {
    /// Whether the server alone wrote its spec. The label cannot tell: it stays when a user applies a file over a
    /// built-in Scenario or copies one, and the first release did not set it.
    fn is_built_in(&self) -> bool {
        let entries = self.metadata.managed_fields.iter().flatten();
        let writers = entries.filter(|entry| entry.fields_v1.as_ref().is_some_and(|set| set.0["f:spec"].is_object()));
        let writes = writers.map(|entry| (entry.manager.as_deref(), entry.operation.as_deref()));
        writes.eq([(Some(FIELD_MANAGER), Some("Apply"))])
    }

    fn is_namesake_of(&self, scenario: &Scenario) -> bool {
        self.metadata.name == scenario.metadata.name
    }
}

/// It uses up the library, of which a copy takes megabytes.
pub fn plan(mut library: Vec<Scenario>, existing: &[Existing<'_>]) -> Vec<Change> {
    let mut changes = Vec::new();
    for found in existing {
        let wanted = library.extract_if(.., |wanted| found.is_namesake_of(wanted)).next();
        let differs = wanted.as_ref().is_some_and(|wanted| found.spec != Some(&wanted.spec));
        let is_labelled = labels::is_true(&found.metadata, BUILT_IN);
        if !found.is_built_in() {
            changes.extend(is_labelled.then(|| Change::Unlabel(found.metadata.clone())));
            changes.extend(differs.then(|| Change::ReportClash(found.metadata.clone())));
            continue;
        }
        match wanted {
            None => changes.push(Change::Delete(found.metadata.clone())),
            Some(wanted) if differs || !is_labelled => {
                changes.push(apply(wanted, found.metadata.resource_version.clone()));
            }
            Some(_) => {}
        }
    }
    changes.extend(library.into_iter().map(|missing| apply(missing, None)));
    changes
}

fn apply(mut scenario: Scenario, resource_version: Option<String>) -> Change {
    scenario.labels_mut().insert(BUILT_IN.to_owned(), "true".to_owned());
    scenario.metadata.resource_version = resource_version;
    Change::Apply(Box::new(scenario))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{object, released};

    /// `crash-loop`, as the first release installed it.
    fn installed() -> Scenario {
        object(released::resource("scenario-built-in"))
    }

    fn labelled() -> Scenario {
        let mut scenario = installed();
        scenario.labels_mut().insert(BUILT_IN.to_owned(), "true".to_owned());
        scenario
    }

    fn edited(mut scenario: Scenario) -> Scenario {
        let entry = json!({"manager": "kubectl-client-side-apply", "fieldsV1": {"f:spec": {"f:maxSteps": {}}}});
        scenario.managed_fields_mut().push(object(entry));
        scenario.spec.max_steps = 3;
        scenario
    }

    fn changes(library: &[Scenario], existing: Option<Scenario>) -> Vec<String> {
        let existing = existing.as_ref().map(|found| Existing {
            metadata: found.metadata.clone(),
            spec: Some(&found.spec),
        });
        let describe = |change: &Change| match change {
            Change::Apply(scenario) => {
                assert!(labels::is_true(&scenario.metadata, BUILT_IN) && scenario.spec == library[0].spec);
                format!(
                    "apply over {}",
                    scenario.resource_version().unwrap_or("nothing".to_owned())
                )
            }
            Change::Delete(_) => "delete".to_owned(),
            Change::Unlabel(_) => "unlabel".to_owned(),
            Change::ReportClash(_) => "report".to_owned(),
        };
        plan(library.to_vec(), existing.as_slice())
            .iter()
            .map(describe)
            .collect()
    }

    fn library() -> [Scenario; 1] {
        [Scenario::new("crash-loop", installed().spec)]
    }

    #[test]
    fn a_built_in_scenario_is_installed_labelled_updated_and_deleted() {
        assert_eq!(changes(&library(), None), ["apply over nothing"]);
        assert_eq!(changes(&library(), Some(installed())), ["apply over 850"]);
        assert!(changes(&library(), Some(labelled())).is_empty());

        let mut later = library();
        later[0].spec.max_steps = 30;
        assert_eq!(changes(&later, Some(labelled())), ["apply over 850"]);
        assert_eq!(changes(&[], Some(labelled())), ["delete"]);
        assert_eq!(changes(&[], Some(installed())), ["delete"]);
    }

    #[test]
    fn an_annotation_does_not_make_a_built_in_scenario_a_users() {
        let mut annotated = installed();
        let entry = json!({"manager": "kubectl-annotate", "fieldsV1": {"f:metadata": {"f:annotations": {}}}});
        annotated.managed_fields_mut().push(object(entry));
        assert_eq!(changes(&library(), Some(annotated)), ["apply over 850"]);
    }

    #[test]
    fn a_users_scenario_is_never_overwritten_or_deleted() {
        let mut own: Scenario = object(released::resource("scenario-of-a-user"));
        assert!(changes(&[], Some(own.clone())).is_empty());
        own.metadata.name = Some("crash-loop".to_owned());
        assert_eq!(changes(&library(), Some(own.clone())), ["report"]);
        own.metadata.managed_fields = None;
        assert_eq!(changes(&library(), Some(own)), ["report"]);

        assert_eq!(changes(&library(), Some(edited(installed()))), ["report"]);
        assert_eq!(changes(&library(), Some(edited(labelled()))), ["unlabel", "report"]);
        assert_eq!(changes(&[], Some(edited(labelled()))), ["unlabel"]);
    }
}
