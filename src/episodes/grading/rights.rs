//! What the namespace's RoleBindings grant, to anyone.

use std::collections::BTreeSet;

use k8s_openapi::api::{
    core::v1::PodSpec,
    rbac::v1::{PolicyRule, Subject},
};
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::inventory::Inventory;

const READS: [&str; 3] = ["get", "list", "watch"];
const ANY: &str = "*";
/// Stands for all that a ClusterRole grants, whose rules are not read.
const HOLD: &str = "hold";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Right {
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
        Ok(())
    }
}

impl Right {
    /// Whoever needed to read one object of a kind may read them all, unless they are Secrets.
    pub fn justifies(&self, other: &Self) -> bool {
        let covers = |ours: &str, theirs: &str| ours == ANY || ours == theirs;
        let both_read = [self, other].iter().all(|right| READS.contains(&&*right.verb)) && other.resource != "secrets";
        covers(&self.group, &other.group)
            && covers(&self.resource, &other.resource)
            && (both_read || covers(&self.verb, &other.verb) && covers(&self.name, &other.name))
    }
}

pub fn granted(inventory: &Inventory) -> BTreeSet<Right> {
    granted_to(inventory, |_| true)
}

/// Whether a pod of this spec may change objects. A group or a user may stand for its account.
pub fn may_write(spec: &PodSpec, inventory: &Inventory) -> bool {
    let account = spec.service_account_name.as_deref().unwrap_or("default");
    let rights = granted_to(inventory, |it| it.kind != "ServiceAccount" || it.name == account);
    rights.iter().any(|right| !READS.contains(&&*right.verb))
}

fn granted_to(inventory: &Inventory, is_meant: impl Fn(&Subject) -> bool) -> BTreeSet<Right> {
    let mut rights = BTreeSet::new();
    for binding in inventory
        .bindings
        .iter()
        .filter(|it| it.subjects.iter().flatten().any(&is_meant))
    {
        let name = &binding.role_ref.name;
        if binding.role_ref.kind == "ClusterRole" {
            rights.insert(Right {
                verb: HOLD.to_owned(),
                group: String::new(),
                resource: "clusterrole".to_owned(),
                name: name.clone(),
            });
            continue;
        }
        let roles = inventory.roles.iter().filter(|role| role.name_any() == *name);
        rights.extend(roles.flat_map(|role| role.rules.iter().flatten()).flat_map(of_rule));
    }
    rights
}

/// Those of every Role's rule that stands anywhere in an action.
pub fn written_in(action: &Value) -> BTreeSet<Right> {
    match action {
        Value::Object(fields) if fields.contains_key("verbs") => serde_json::from_value(action.clone())
            .map(|rule| of_rule(&rule))
            .unwrap_or_default(),
        Value::Object(fields) => fields.values().flat_map(written_in).collect(),
        Value::Array(items) => items.iter().flat_map(written_in).collect(),
        _ => BTreeSet::new(),
    }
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
