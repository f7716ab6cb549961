//! Whose pods each Service leads to.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{Pod, Service};
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::inventory;
use crate::{
    objects::{
        health::{Workload, pod},
        labels,
        snapshot::Snapshot,
    },
    scenarios::rules::resolved::Rules,
    util::hash,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Route {
    /// The graded workloads whose templates it selects.
    pub workloads: Vec<String>,
    /// The owners of all that it selects, as `Kind/name`.
    pub owners: Vec<String>,
    /// A digest of its ports.
    pub ports: String,
    /// A fault deleted it, so a repair may do without its name.
    pub is_optional: bool,
}

/// By the Service's name.
pub type Routes = BTreeMap<String, Route>;

pub fn of(rules: &Rules, snapshot: &Snapshot) -> Routes {
    let route = |service: &Service| {
        let behind: Vec<Workload<'_>> = Workload::all(snapshot).filter(|it| it.is_behind(service)).collect();
        let graded = behind.iter().filter(|it| rules.workloads.contains_key(it.name()));
        let owners: BTreeSet<String> = behind
            .iter()
            .copied()
            .map(reference)
            .chain(selected(service, snapshot).map(owner))
            .collect();
        Route {
            workloads: graded.map(|it| it.name().to_owned()).collect(),
            owners: Vec::from_iter(owners),
            ports: hash::of_json(&json!(service.spec.as_ref().map(|spec| &spec.ports))),
            is_optional: false,
        }
    };
    snapshot
        .services
        .iter()
        .map(|service| (service.name_any(), route(service)))
        .collect()
}

/// Each way in which requests can now leave the `known` routes.
pub fn deviations(known: &Routes, rules: &Rules, snapshot: &Snapshot) -> Vec<String> {
    let (now, mut found) = (of(rules, snapshot), Vec::new());
    for (name, route) in known.iter().filter(|(_, route)| !route.workloads.is_empty()) {
        let Some(present) = now.get(name) else {
            found.extend((!route.is_optional).then(|| format!("Service {name} is gone")));
            continue;
        };
        let lost = route
            .workloads
            .iter()
            .filter(|workload| !present.workloads.contains(workload));
        found.extend(lost.map(|workload| format!("Service {name} does not select the pod template of {workload}")));
    }
    let graded: Vec<String> = inventory::graded(rules, snapshot)
        .map(|(workload, _)| reference(workload))
        .collect();
    for (name, present) in &now {
        let earlier = known.get(name);
        let is_foreign = |owner: &&String| match earlier {
            // In a team's namespace, other people deploy too.
            _ if rules.in_existing_namespace && !graded.contains(owner) => false,
            Some(route) if route.owners.contains(owner) => false,
            Some(route) => !route.workloads.is_empty() || !graded.contains(owner),
            None => !graded.contains(owner),
        };
        let foreign = present.owners.iter().filter(is_foreign);
        found.extend(foreign.map(|owner| format!("Service {name} leads to {owner}, which is no part of that route")));
    }
    found
}

fn selected<'a>(service: &Service, snapshot: &'a Snapshot) -> impl Iterator<Item = &'a Pod> {
    let pods = snapshot.pods.iter().map(|seen| &seen.object);
    pods.filter(|found| pod::is_active(found) && labels::service_selects(service, &found.metadata))
}

fn reference(workload: Workload<'_>) -> String {
    format!("{}/{}", workload.kind().name, workload.name())
}

/// The runs of one CronJob count as one owner.
fn owner(found: &Pod) -> String {
    let owner = pod::owner(found);
    match owner.starts_with("Job/") {
        true => owner
            .trim_end_matches(|c: char| c.is_ascii_digit())
            .trim_end_matches('-')
            .to_owned(),
        false => owner,
    }
}
