//! A container's own guards: its limits, requests, probes and settings.

use k8s_openapi::api::core::v1::{Container, Probe};

use super::{Guard, Named, resources, switches};
use crate::{episodes::grading::inventory::Inventory, objects::health::Workload};

/// A probe that takes longer than this to act, in seconds, guards nothing.
const MAX_PROBE_SECONDS: i64 = 600;

pub(super) fn of(workload: Workload<'_>, container: &Container, inventory: &Inventory) -> Vec<Named> {
    [
        resources::of(container, inventory),
        probes(container),
        switches::of_a_container(workload, container, inventory),
    ]
    .concat()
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
