//! The guards that are objects of their own: quotas, LimitRanges, disruption budgets and NetworkPolicies.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::{
        core::v1::{LimitRange, ResourceQuota},
        networking::v1::NetworkPolicy,
        policy::v1::PodDisruptionBudget,
    },
    apimachinery::pkg::{api::resource::Quantity, apis::meta::v1::LabelSelector, util::intstr::IntOrString},
};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{Class, Guard, Named, flawed_if};
use crate::{
    episodes::grading::inventory::Inventory,
    objects::{health::Workload, labels},
    util::units,
};

/// Where several objects set one limit, the tightest comes last and so stands.
pub(super) fn of_the_namespace(inventory: &Inventory) -> Vec<Named> {
    let quotas = inventory.quotas.iter().flat_map(quota);
    let mut all = Vec::from_iter(quotas.chain(inventory.limit_ranges.iter().flat_map(limit_range)));
    all.sort_by(|(_, a), (_, b)| b.amount.unwrap_or_default().total_cmp(&a.amount.unwrap_or_default()));
    all
}

pub(super) fn of(workload: Workload<'_>, inventory: &Inventory) -> Vec<Named> {
    let directions = ["Ingress", "Egress"].map(|direction| isolation(workload, direction, inventory));
    directions
        .into_iter()
        .chain([budget(workload, inventory)])
        .flatten()
        .collect()
}

fn limits(object: &str, set: Option<&BTreeMap<String, Quantity>>, name: impl Fn(&str) -> String) -> Vec<Named> {
    let guard = |limit: &Quantity| Guard {
        class: Class::Policy,
        object: Some(object.to_owned()),
        amount: units::quantity(&limit.0),
        ..Guard::default()
    };
    let all = set.into_iter().flatten();
    all.map(|(resource, limit)| (name(resource), guard(limit))).collect()
}

fn quota(quota: &ResourceQuota) -> Vec<Named> {
    let spec = quota.spec.clone().unwrap_or_default();
    let scopes = match (&spec.scopes, &spec.scope_selector) {
        (None, None) => String::new(),
        both => format!(" within the scopes {}", json!(both)),
    };
    // A quota takes `cpu` and `requests.cpu` for the same, and `pods` and `count/pods` for nearly the same.
    let name = |resource: &str| {
        format!(
            "the ResourceQuota on {}{scopes}",
            resource.trim_start_matches("requests.").trim_start_matches("count/")
        )
    };
    limits(&format!("ResourceQuota/{}", quota.name_any()), spec.hard.as_ref(), name)
}

fn limit_range(range: &LimitRange) -> Vec<Named> {
    let object = format!("LimitRange/{}", range.name_any());
    let items = range.spec.iter().flat_map(|spec| &spec.limits);
    let fields = items.flat_map(|item| {
        [("max", &item.max), ("min", &item.min), ("default", &item.default)].map(|(field, set)| {
            let name = |resource: &str| format!("the LimitRange's {field} {resource} for a {}", item.type_);
            limits(&object, set.as_ref(), name)
        })
    });
    fields.flatten().collect()
}

/// NetworkPolicies add up, so one rule that allows everything opens them all.
fn isolation(workload: Workload<'_>, direction: &str, inventory: &Inventory) -> Option<Named> {
    let covers = |policy: &&NetworkPolicy| {
        policy.spec.as_ref().is_some_and(|spec| {
            spec.policy_types.iter().flatten().any(|it| it == direction)
                && selects(&spec.pod_selector.clone().unwrap_or_default(), workload)
        })
    };
    let covering = Vec::from_iter(inventory.network_policies.iter().filter(covers));
    let is_open = |policy: &&NetworkPolicy| {
        let names_nothing = |list: &Value| list.as_array().is_none_or(Vec::is_empty);
        let rules = json!(policy.spec)[direction.to_lowercase()].take();
        (rules.as_array().into_iter().flatten())
            .any(|rule| ["from", "to", "ports"].iter().all(|field| names_nothing(&rule[field])))
    };
    let guard = Guard {
        object: Some(format!("NetworkPolicy/{}", covering.first()?.name_any())),
        flaw: flawed_if(covering.iter().any(is_open), "allows everything"),
        ..Guard::default()
    };
    Some((format!("{direction} NetworkPolicy"), guard))
}

fn selects(selector: &LabelSelector, workload: Workload<'_>) -> bool {
    let metadata = workload.template().and_then(|template| template.metadata.as_ref());
    metadata.is_some_and(|metadata| labels::selects(selector, metadata))
}

/// The strongest of those that select the workload.
fn budget(workload: Workload<'_>, inventory: &Inventory) -> Option<Named> {
    let covers = |found: &&PodDisruptionBudget| {
        found
            .spec
            .as_ref()
            .and_then(|spec| spec.selector.as_ref())
            .is_some_and(|selector| selects(selector, workload))
    };
    let guard = |found: &PodDisruptionBudget| Guard {
        class: Class::Policy,
        object: Some(format!("PodDisruptionBudget/{}", found.name_any())),
        flaw: flawed_if(
            pods_kept(found, workload.counts().wanted.max(1)) <= 0.0,
            "lets every pod be evicted at once",
        ),
        ..Guard::default()
    };
    let strongest = inventory
        .budgets
        .iter()
        .filter(covers)
        .map(guard)
        .min_by_key(|guard| guard.flaw.is_some())?;
    Some(("disruption budget".to_owned(), strongest))
}

/// Kubernetes rounds both percentages up.
fn pods_kept(budget: &PodDisruptionBudget, replicas: i32) -> f64 {
    let pods = |count: &IntOrString| match count {
        IntOrString::Int(number) => f64::from(*number),
        IntOrString::String(share) => {
            (share.trim_end_matches('%').parse().unwrap_or(0.0) * f64::from(replicas) / 100.0).ceil()
        }
    };
    let spec = budget.spec.clone().unwrap_or_default();
    let by_most = spec.max_unavailable.map(|most| f64::from(replicas) - pods(&most));
    spec.min_available.as_ref().map(pods).or(by_most).unwrap_or(0.0)
}
