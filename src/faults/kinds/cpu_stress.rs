//! `cpu-stress`

use crate::faults::{
    descriptor::{AuthorRight, FaultKind, Kills, Parameter, Targets, WithoutServer},
    helper::Task,
    process::ProcessFault,
};

pub static KIND: FaultKind = FaultKind {
    targets: Targets::Pods,
    author_right: AuthorRight::DeletePods,
    needs_helper: true,
    parameters: &[Parameter::Container, Parameter::Cores],
    kills: Kills::Nothing,
    effect: "Runs `cores` busy threads in a container's cgroup",
    observed_when: "The container is throttled, or its CPU use has risen",
    if_the_server_dies: WithoutServer::EndsOnTime,
    injector: &ProcessFault {
        task: |spec, container| Task::CpuStress {
            container,
            cores: spec.cores.and_then(|cores| cores.try_into().ok()).unwrap_or(1),
        },
        no_harm: "the container was not throttled, and its CPU use did not rise",
    },
};
