//! `freeze`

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
    kills: Kills::Nothing,
    effect: "Stops a container's processes while its sockets stay open",
    observed_when: "Every thread of the container is stopped",
    if_the_server_dies: WithoutServer::EndsOnTime,
    injector: &ProcessFault {
        task: |_, _, container| Ok(Task::Freeze { container }),
        no_harm: "the container's threads were not seen to stop",
    },
};
