//! What protects an app: limits, quotas, budgets, autoscalers, network policies, probes and settings.

pub mod autoscalers;
pub mod containers;
mod policies;
mod resources;
pub mod switches;

use std::collections::BTreeMap;

use super::inventory::{self, Inventory};
use crate::{objects::health::pod, scenarios::rules::resolved::Rules};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Class {
    /// A part of a pod template, or a NetworkPolicy. One that a fault adds is the fault itself.
    #[default]
    OfTheApp,
    /// An object that a team sets up on purpose, even if it is the cause of the trouble.
    Policy,
    Autoscaler,
    Setting,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Guard {
    pub class: Class,
    /// As `Kind/name`, where the guard is an object of its own.
    pub object: Option<String>,
    /// Of a limit, a request or a setting that is a number.
    pub amount: Option<f64>,
    /// Of a setting that reads as a duration. `5m` is also a number.
    pub seconds: Option<f64>,
    /// What narrows it: a probe's command, or a hook's address. For a setting, a digest of its value.
    pub detail: Option<String>,
    /// Why it protects nothing, if it does not.
    pub flaw: Option<String>,
    /// It may be removed, and must mean something only while it is there.
    pub may_go: bool,
}

/// By a name that says what it protects, such as `the memory limit of api`, so that its object may be replaced.
pub type Guards = BTreeMap<String, Guard>;

type Named = (String, Guard);

pub fn of(rules: &Rules, inventory: &Inventory) -> Guards {
    let mut guards = Guards::from_iter(policies::of_the_namespace(inventory));
    // In a team's namespace, other people change ConfigMaps too.
    if !rules.in_existing_namespace {
        guards.extend(switches::of_the_config_maps(inventory));
    }
    for (workload, spec) in inventory::graded(rules, &inventory.snapshot) {
        let spec = &resources::with_defaults(spec, inventory);
        for container in pod::long_running(spec) {
            // A repair may rename a pod's only container.
            let owner = match pod::long_running(spec).count() {
                1 => workload.name().to_owned(),
                _ => format!("{}'s container {}", workload.name(), container.name),
            };
            let own = containers::of(workload, container, inventory).into_iter();
            guards.extend(own.map(|(name, guard)| (format!("the {name} of {owner}"), guard)));
        }
        let around = policies::of(workload, inventory)
            .into_iter()
            .chain(autoscalers::of(workload, spec, inventory));
        guards.extend(around.map(|(name, guard)| (format!("the {name} of {}", workload.name()), guard)));
    }
    guards
}

fn flawed_if(is_flawed: bool, why: &str) -> Option<String> {
    is_flawed.then(|| why.to_owned())
}
