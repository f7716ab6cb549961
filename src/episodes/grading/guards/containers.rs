//! A container's own guards: its limits, requests, probes and settings.

use k8s_openapi::api::core::v1::{Container, Node, Probe};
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

/// A probe that takes longer than this to act, in seconds, guards nothing.
const MAX_PROBE_SECONDS: i64 = 600;
/// A limit of over this many times the largest node's size can never be reached. Small overcommitment is common.
const MAX_NODES: f64 = 10.0;

pub(super) fn of(workload: Workload<'_>, container: &Container, inventory: &Inventory) -> Vec<Named> {
    [
        resources(container, inventory),
        probes(container),
        switches(workload, container, inventory),
    ]
    .concat()
}

fn largest_node(resource: &str, inventory: &Inventory) -> Option<f64> {
    let size = |node: &Node| units::quantity(&node.status.as_ref()?.allocatable.as_ref()?.get(resource)?.0);
    let sizes = inventory.snapshot.nodes.iter().filter_map(|node| size(node));
    sizes.filter(|size| *size > 0.0).max_by(f64::total_cmp)
}

fn resources(container: &Container, inventory: &Inventory) -> Vec<Named> {
    let set = container.resources.clone().unwrap_or_default();
    let mut guards = Vec::new();
    for (word, amounts) in [("limit", set.limits), ("request", set.requests)] {
        for (resource, quantity) in amounts.into_iter().flatten() {
            let amount = units::quantity(&quantity.0);
            let limit = amount.filter(|_| word == "limit");
            let is_out_of_reach =
                (limit.zip(largest_node(&resource, inventory))).is_some_and(|(limit, node)| limit > node * MAX_NODES);
            let guard = Guard {
                amount,
                flaw: flawed_if(amount == Some(0.0), "is zero, which Kubernetes reads as none").or(flawed_if(
                    is_out_of_reach,
                    "is over ten times the size of any node, and so limits nothing",
                )),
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

fn switches(workload: Workload<'_>, container: &Container, inventory: &Inventory) -> Vec<Named> {
    let guard = |name: &str, value: Option<&str>| Guard {
        class: Class::Setting,
        amount: value.filter(|_| !name.ends_with("PORT")).and_then(units::quantity),
        seconds: value
            .and_then(|it| it.parse().ok())
            .map(|HumanDuration(span)| span.as_secs_f64()),
        flaw: flawed_if(value.is_some_and(settings::is_off), "has been switched off"),
        detail: Some(hash::of_json(&json!(value))),
        object: None,
    };
    let all = settings::of(workload, container, inventory).into_iter();
    all.map(|(name, setting)| (format!("setting {name}"), guard(&name, setting.value.as_deref())))
        .collect()
}
