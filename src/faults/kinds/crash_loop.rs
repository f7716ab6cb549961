//! `crash-loop`

use crate::faults::{
    descriptor::{AuthorRight, Family, FaultKind, Kills, Parameter, Targets, WithoutServer},
    helper::Task,
    process::ProcessFault,
};

pub static KIND: FaultKind = FaultKind {
    family: Family::Processes,
    targets: Targets::Pods,
    author_right: AuthorRight::DeletePods,
    needs_helper: true,
    parameters: &[Parameter::Container, Parameter::Interval],
    kills: Kills::Container,
    effect: "Sends SIGKILL to a container's processes each time the container starts, or `interval` after that",
    observed_when: "The kubelet has seen a kill",
    if_the_server_dies: WithoutServer::EndsOnTime,
    injector: &ProcessFault {
        task: |spec, _, container| {
            let interval = spec.interval.map(|span| span.0).unwrap_or_default();
            Ok(Task::CrashLoop { container, interval })
        },
        no_harm: "no container was seen to be killed",
    },
};
