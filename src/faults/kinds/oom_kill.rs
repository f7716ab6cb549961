//! `oom-kill`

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
    parameters: &[Parameter::Container],
    kills: Kills::Container,
    effect: "The kernel OOM-kills a container each time the container starts",
    observed_when: "The container ended, and the runtime or the cgroup's `oom_kill` counter confirms why",
    if_the_server_dies: WithoutServer::EndsOnTime,
    injector: &ProcessFault {
        task: |_, _, container| Ok(Task::OomKill { container }),
        no_harm: "no container was seen to be killed for memory",
    },
};
