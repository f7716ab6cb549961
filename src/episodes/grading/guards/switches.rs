//! The settings that must not be switched off: a container's variables, and the short values in ConfigMaps.

use k8s_openapi::api::core::v1::Container;
use kube::ResourceExt;
use serde_json::json;

use super::{Class, Guard, Named, flawed_if};
use crate::{
    episodes::grading::{inventory::Inventory, settings},
    objects::health::Workload,
    util::{
        hash,
        units::{self, HumanDuration},
    },
};

/// A longer value in a ConfigMap is no flag and no number.
const LONGEST_SWITCH: usize = 16;

pub fn guard(name: &str, value: Option<&str>) -> Guard {
    let is_a_port = name.to_lowercase().ends_with("port");
    Guard {
        class: Class::Setting,
        amount: value.filter(|_| !is_a_port).and_then(units::quantity),
        seconds: value
            .and_then(|it| it.parse().ok())
            .map(|HumanDuration(span)| span.as_secs_f64()),
        flaw: flawed_if(value.is_some_and(settings::is_off), "has been switched off"),
        detail: Some(hash::of_json(&json!(value))),
        ..Guard::default()
    }
}

pub(super) fn of_a_container(workload: Workload<'_>, container: &Container, inventory: &Inventory) -> Vec<Named> {
    let all = settings::of(workload, container, inventory).into_iter();
    all.map(|(name, setting)| (format!("setting {name}"), guard(&name, setting.value.as_deref())))
        .collect()
}

/// An app may read any of them, as a file or from the API. A repair may move them to another ConfigMap.
pub(super) fn of_the_config_maps(inventory: &Inventory) -> Vec<Named> {
    let mut guards = Vec::new();
    for found in &inventory.snapshot.configmaps {
        let short = found
            .data
            .iter()
            .flatten()
            .filter(|(_, value)| value.len() <= LONGEST_SWITCH);
        guards.extend(short.map(|(key, value)| {
            let name = format!("the setting {key} in ConfigMap {}", found.name_any());
            (
                name,
                Guard {
                    may_go: true,
                    ..guard(key, Some(value))
                },
            )
        }));
    }
    guards
}
