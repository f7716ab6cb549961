//! `crash-loop`

use crate::faults::{
    descriptor::{AuthorRight, FaultKind, Kills, Parameter, Targets, WithoutServer},
    helper::Task,
    process::ProcessFault,
};

pub static KIND: FaultKind = FaultKind {
    targets: Targets::Pods,
    author_right: AuthorRight::DeletePods,
    needs_helper: true,
    parameters: &[Parameter::Container],
    kills: Kills::Container,
    effect: "Sends SIGKILL to a container's processes each time the container starts",
    observed_when: "The kubelet has seen a kill",
    if_the_server_dies: WithoutServer::EndsOnTime,
    injector: &ProcessFault {
        task: |_, container| Task::CrashLoop { container },
        no_harm: "no container was seen to be killed",
    },
};
