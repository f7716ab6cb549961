//! `cpu-stress`

use crate::faults::{
    descriptor::{AuthorRight, Family, FaultKind, Kills, Parameter, Targets, WithoutServer},
    helper::Task,
    process::ProcessFault,
};

pub static KIND: FaultKind = FaultKind {
    family: Family::Cpu,
    targets: Targets::Pods,
    author_right: AuthorRight::DeletePods,
    needs_helper: true,
    parameters: &[Parameter::Container, Parameter::Cores],
    kills: Kills::Nothing,
    effect: "Runs `cores` busy threads in a container's cgroup",
    observed_when: "The container is throttled, or its CPU use has risen",
    if_the_server_dies: WithoutServer::EndsOnTime,
    injector: &ProcessFault {
        task: |spec, _, container| {
            let cores = spec.cores.and_then(|cores| cores.try_into().ok()).unwrap_or(1);
            Ok(Task::CpuStress { container, cores })
        },
        no_harm: "the container was not throttled, and its CPU use did not rise",
    },
};
