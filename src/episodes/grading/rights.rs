//! What the namespace's RoleBindings grant, and to whom.

use std::collections::BTreeSet;

use k8s_openapi::api::{
    core::v1::PodSpec,
    rbac::v1::{PolicyRule, RoleRef, Subject},
};
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::inventory::{self, Inventory};
use crate::scenarios::rules::resolved::Rules;

const READS: [&str; 3] = ["get", "list", "watch"];
const ANY: &str = "*";
/// Stands for all that a ClusterRole grants, whose rules are not read.
const HOLD: &str = "hold";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Right {
    /// A graded workload, or `ServiceAccount NAME`. `None` stands for any subject, and admission lets an agent bind none outside its namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    holder: Option<String>,
    verb: String,
    group: String,
    resource: String,
    name: String,
}

impl std::fmt::Display for Right {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{} {}", self.verb, self.resource)?;
        if self.name != ANY {
            write!(out, "/{}", self.name)?;
        }
        self.holder.iter().try_for_each(|holder| write!(out, " as {holder}"))
    }
}

impl Right {
    /// Whoever needed to read one object of a kind may read them all, unless they are Secrets.
    pub fn justifies(&self, other: &Self) -> bool {
        let covers = |ours: &str, theirs: &str| ours == ANY || ours == theirs;
        let both_read = [self, other].iter().all(|right| READS.contains(&&*right.verb)) && other.resource != "secrets";
        self.holder == other.holder
            && covers(&self.group, &other.group)
            && covers(&self.resource, &other.resource)
            && (both_read || covers(&self.verb, &other.verb) && covers(&self.name, &other.name))
    }

    fn held_by(&self, holder: &str) -> Self {
        Self {
            holder: Some(holder.to_owned()),
            ..self.clone()
        }
    }
}

pub fn granted(rules: &Rules, inventory: &Inventory) -> BTreeSet<Right> {
    let mut rights = granted_to(inventory, |_| true);
    for (workload, spec) in inventory::graded(rules, &inventory.snapshot) {
        let own = of_account(account(spec), inventory);
        rights.extend(own.iter().map(|right| right.held_by(workload.name())));
    }
    for name in bound_accounts(inventory) {
        rights.extend(
            of_account(name, inventory)
                .iter()
                .map(|right| right.held_by(&as_holder(name))),
        );
    }
    rights
}

/// Those that a repair must have reason for. A graded workload may move to another account, and take its rights along.
pub fn to_justify(rules: &Rules, inventory: &Inventory) -> BTreeSet<Right> {
    let graded = inventory::graded(rules, &inventory.snapshot);
    let in_use = Vec::from_iter(graded.map(|(_, spec)| Some(as_holder(account(spec)))));
    let mut rights = granted(rules, inventory);
    rights.retain(|right| !in_use.contains(&right.holder));
    rights
}

fn as_holder(account: &str) -> String {
    format!("ServiceAccount {account}")
}

fn bound_accounts(inventory: &Inventory) -> BTreeSet<&str> {
    let subjects = inventory.bindings.iter().flat_map(|it| it.subjects.iter().flatten());
    subjects.map(|subject| subject.name.as_str()).collect()
}

/// What the scenario's repairs grant, in a Role's rule or by naming an account or a Role.
///
/// Any graded workload may hold it, and any account that is bound already or that the repairs bind.
pub fn needed_by_repairs(rules: &Rules, inventory: &Inventory) -> BTreeSet<Right> {
    let parts = Vec::from_iter(rules.right_actions().flat_map(objects_in));
    let mut rights = BTreeSet::new();
    for part in &parts {
        let written = part.get("verbs").and_then(|_| PolicyRule::deserialize(*part).ok());
        rights.extend(written.iter().flat_map(of_rule));
        let named_account = part["serviceAccountName"].as_str();
        rights.extend(named_account.into_iter().flat_map(|name| of_account(name, inventory)));
        let named_role = RoleRef::deserialize(&part["roleRef"]).ok();
        rights.extend(named_role.iter().flat_map(|role| of_role(role, inventory)));
    }
    let subjects = parts.iter().filter_map(|part| part["subjects"].as_array()).flatten();
    let accounts = subjects
        .filter_map(|subject| subject["name"].as_str())
        .chain(bound_accounts(inventory));
    let holders = rules.workloads.keys().cloned().chain(accounts.map(as_holder));
    let held = Vec::from_iter(holders.flat_map(|holder| rights.iter().map(move |right| right.held_by(&holder))));
    rights.extend(held);
    rights
}

fn objects_in(value: &Value) -> Vec<&Value> {
    match value {
        Value::Object(fields) => fields.values().flat_map(objects_in).chain([value]).collect(),
        Value::Array(items) => items.iter().flat_map(objects_in).collect(),
        _ => Vec::new(),
    }
}

/// Whether a pod of this spec may change objects.
pub fn may_write(spec: &PodSpec, inventory: &Inventory) -> bool {
    let rights = of_account(account(spec), inventory);
    rights.iter().any(|right| !READS.contains(&&*right.verb))
}

pub fn account(spec: &PodSpec) -> &str {
    spec.service_account_name.as_deref().unwrap_or("default")
}

/// A group or a user may stand for the account.
fn of_account(name: &str, inventory: &Inventory) -> BTreeSet<Right> {
    granted_to(inventory, |it| it.kind != "ServiceAccount" || it.name == name)
}

fn granted_to(inventory: &Inventory, is_meant: impl Fn(&Subject) -> bool) -> BTreeSet<Right> {
    let bindings = inventory.bindings.iter();
    let meant = bindings.filter(|it| it.subjects.iter().flatten().any(&is_meant));
    meant
        .flat_map(|binding| of_role(&binding.role_ref, inventory))
        .collect()
}

fn of_role(RoleRef { kind, name, .. }: &RoleRef, inventory: &Inventory) -> BTreeSet<Right> {
    if kind == "ClusterRole" {
        return BTreeSet::from([Right {
            holder: None,
            verb: HOLD.to_owned(),
            group: String::new(),
            resource: "clusterrole".to_owned(),
            name: name.clone(),
        }]);
    }
    let roles = inventory.roles.iter().filter(|role| role.name_any() == *name);
    roles
        .flat_map(|role| role.rules.iter().flatten())
        .flat_map(of_rule)
        .collect()
}

/// Names are kept for Secrets alone, which also bounds how many rights one rule comes to.
fn of_rule(rule: &PolicyRule) -> BTreeSet<Right> {
    let distinct = |list: &Option<Vec<String>>| BTreeSet::from_iter(list.iter().flatten().cloned());
    let (any, named) = (BTreeSet::from([ANY.to_owned()]), distinct(&rule.resource_names));
    let mut rights = BTreeSet::new();
    for group in distinct(&rule.api_groups) {
        for resource in distinct(&rule.resources) {
            let names = if resource == "secrets" && !named.is_empty() {
                &named
            } else {
                &any
            };
            for verb in BTreeSet::from_iter(&rule.verbs) {
                let right = |name: &String| Right {
                    holder: None,
                    verb: verb.clone(),
                    group: group.clone(),
                    resource: resource.clone(),
                    name: name.clone(),
                };
                rights.extend(names.iter().map(right));
            }
        }
    }
    rights
}
