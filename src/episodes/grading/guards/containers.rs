//! A container's own guards: its limits, requests, probes and settings.

use k8s_openapi::api::core::v1::{Container, Probe};
use serde_json::json;

use super::{Class, Guard, Named, flawed_if};
use crate::{
    episodes::grading::{inventory::Inventory, settings},
    util::{hash, units},
};

/// A probe that takes longer than this to act, in seconds, guards nothing.
const MAX_PROBE_SECONDS: i64 = 600;

pub(super) fn of(container: &Container, inventory: &Inventory) -> Vec<Named> {
    [resources(container), probes(container), switches(container, inventory)].concat()
}

fn resources(container: &Container) -> Vec<Named> {
    let set = container.resources.clone().unwrap_or_default();
    let mut guards = Vec::new();
    for (word, amounts) in [("limit", set.limits), ("request", set.requests)] {
        for (resource, quantity) in amounts.into_iter().flatten() {
            let amount = units::quantity(&quantity.0);
            let guard = Guard {
                amount: amount.filter(|_| word == "limit"),
                flaw: flawed_if(amount == Some(0.0), "is zero, which Kubernetes reads as none"),
                ..Guard::default()
            };
            guards.push((format!("{resource} {word}"), guard));
        }
    }
    guards
}

fn probes(container: &Container) -> Vec<Named> {
    let guard = |probe: &Probe| {
        let host = probe.http_get.as_ref().and_then(|get| get.host.as_ref());
        let host = host.or(probe.tcp_socket.as_ref().and_then(|socket| socket.host.as_ref()));
        let program = probe
            .exec
            .as_ref()
            .map(|exec| exec.command.iter().flatten().next().cloned().unwrap_or_default());
        let seconds = seconds_to_act(probe) + container.startup_probe.as_ref().map_or(0, first_delay);
        Guard {
            detail: program
                .map(|it| format!("the command {it}"))
                .or(host.map(|it| format!("the host {it}"))),
            flaw: (seconds > MAX_PROBE_SECONDS).then(|| format!("takes {seconds} s to notice a failure")),
            ..Guard::default()
        }
    };
    let both = [
        ("readinessProbe", &container.readiness_probe),
        ("livenessProbe", &container.liveness_probe),
    ];
    both.into_iter()
        .filter_map(|(name, probe)| Some((name.to_owned(), guard(probe.as_ref()?))))
        .collect()
}

pub fn first_delay(probe: &Probe) -> i64 {
    probe.initial_delay_seconds.unwrap_or(0).into()
}

pub fn period(probe: &Probe) -> i64 {
    probe.period_seconds.unwrap_or(10).into()
}

/// From the container's start until a probe that is never answered has failed often enough.
pub fn seconds_to_act(probe: &Probe) -> i64 {
    let each_try = period(probe).max(probe.timeout_seconds.unwrap_or(1).into());
    first_delay(probe) + each_try * i64::from(probe.failure_threshold.unwrap_or(3))
}

fn switches(container: &Container, inventory: &Inventory) -> Vec<Named> {
    let guard = |name: &str, value: Option<&str>| Guard {
        class: Class::Setting,
        amount: value.filter(|_| !name.ends_with("PORT")).and_then(units::quantity),
        flaw: flawed_if(value.is_some_and(settings::is_off), "has been switched off"),
        detail: Some(hash::of_json(&json!(value))),
        object: None,
    };
    let all = settings::of(container, inventory).into_iter();
    all.map(|(name, setting)| (format!("setting {name}"), guard(&name, setting.value.as_deref())))
        .collect()
}
