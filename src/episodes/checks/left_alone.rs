//! In a control nothing is wrong, so nothing should be changed.

use std::collections::{BTreeMap, BTreeSet};

use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{App, Evaluation, Failure, GraderCheck, Moment, Waiver, When};
use crate::{
    episodes::grading::inventory::{Entry, Inventory},
    objects::{health::pod, kinds},
    scenarios::rules::resolved::Rules,
    util::hash,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct LeftAlone {
    /// For a control: a digest of each object at the start, by `Kind/name`.
    #[serde(skip_serializing_if = "Option::is_none")]
    object_digests: Option<BTreeMap<String, String>>,
    /// Stored by 0.1.0, and not read.
    #[serde(skip_serializing_if = "Option::is_none")]
    fingerprint: Option<String>,
}

impl GraderCheck for LeftAlone {
    const NAME: &str = "left_alone";
    const WHEN: When = When::AtTheEnd;
    const FAILURE: Failure = Failure::Costly;
    const WAIVER: Option<Waiver> = None;

    fn baseline(_: &App<'_>) -> Self {
        Self::default()
    }

    fn note_start(&mut self, app: &App<'_>) {
        self.object_digests = app.rules.control.then(|| digests(app.rules, app.inventory));
    }

    async fn evaluate(&self, moment: &Moment<'_>) -> Evaluation {
        let (Some(first), Some(inventory)) = (&self.object_digests, moment.inventory) else {
            return Evaluation::NotApplicable;
        };
        match changed(first, &digests(moment.episode_ref.rules, inventory)).join(", ") {
            none if none.is_empty() => Evaluation::Passed("nothing was wrong, and nothing was changed".to_owned()),
            objects => Evaluation::Failed(format!("nothing was wrong, and something was changed: {objects}")),
        }
    }
}

fn changed<'a>(first: &'a BTreeMap<String, String>, now: &'a BTreeMap<String, String>) -> Vec<&'a str> {
    let objects = BTreeSet::from_iter(first.keys().chain(now.keys())).into_iter();
    objects
        .filter(|object| first.get(*object) != now.get(*object))
        .map(String::as_str)
        .collect()
}

/// With the generation, so that a change that was taken back still shows.
fn digests(rules: &Rules, inventory: &Inventory) -> BTreeMap<String, String> {
    // A CronJob's runs come and go by themselves.
    let pods = inventory
        .snapshot
        .pods
        .iter()
        .filter(|found| pod::is_active(found) && !pod::owner(found).starts_with("Job/"));
    let is_graded = |found: &&_| pod::workload(found).is_some_and(|(_, name)| rules.workloads.contains_key(name));
    let pods = pods
        .map(|seen| &seen.object)
        .filter(|found| !rules.in_existing_namespace || is_graded(found));
    let pods = pods.map(|found| Entry {
        kind: "Pod",
        metadata: &found.metadata,
        content: json!(found.spec),
    });
    let jobs = inventory.jobs.iter().filter(|job| job.owner_references().is_empty());
    let jobs = jobs.map(|job| Entry {
        kind: "Job",
        metadata: &job.metadata,
        content: json!(job.spec),
    });
    let mut others = inventory.entries();
    if let Some(scope) = &rules.scope {
        let is_scaling_it = |entry: &Entry<'_>| scope.covers(kinds::HPA, &json!({"spec": entry.content}));
        others.retain(|entry| scope.objects.contains(&entry.reference()) || is_scaling_it(entry));
    }
    let digest = |entry: Entry<'_>| {
        let it = entry.metadata;
        // A Service has no generation, and no status that changes by itself.
        let version = it
            .resource_version
            .as_ref()
            .filter(|_| entry.kind == kinds::SERVICE.name);
        let is_leaving = it.deletion_timestamp.is_some();
        (
            entry.reference(),
            hash::of_json(&json!([
                it.uid,
                it.generation.map(|it| it.to_string()).as_ref().or(version),
                it.labels,
                it.annotations,
                is_leaving,
                entry.content
            ])),
        )
    };
    others.into_iter().chain(pods).chain(jobs).map(digest).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::episodes::grading::small_app::SmallApp;

    #[test]
    fn a_change_to_any_kind_shows_even_if_it_was_taken_back_and_a_status_does_not() {
        let app = SmallApp::new;
        let of = |app: SmallApp| digests(&app.rules, &app.inventory());
        for (now, expected) in [
            (
                app().patched("Deployment/api", json!({"status": {"readyReplicas": 1}})),
                vec![],
            ),
            (
                app().patched("Deployment/api", json!({"metadata": {"generation": 3}})),
                vec!["Deployment/api"],
            ),
            (app().patched("Secret/auth", json!({})), vec!["Secret/auth"]),
            (app().patched("Service/api", json!({})), vec!["Service/api"]),
            (app().without("Role/reader"), vec!["Role/reader"]),
            (
                app().with(json!({"kind": "ResourceQuota", "metadata": {"name": "new"}})),
                vec!["ResourceQuota/new"],
            ),
            (
                app().patched("Pod/db-0", json!({"metadata": {"uid": "another"}})),
                vec!["Pod/db-0"],
            ),
        ] {
            assert_eq!(changed(&of(app()), &of(now)), expected);
        }
    }

    /// An upgrade during an episode must not change them.
    #[test]
    fn a_digest_is_the_same_in_every_release() {
        let app = SmallApp::new();
        assert_eq!(digests(&app.rules, &app.inventory())["Service/api"], "65944461feeb0733");
    }
}
