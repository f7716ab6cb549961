//! `packet-loss`

use crate::faults::{
    crd::required,
    descriptor::{AuthorRight, Family, FaultKind, Kills, Parameter, Targets, WithoutServer},
    helper::{Shape, Task},
    network::{self, NetworkFault},
};

pub static KIND: FaultKind = FaultKind {
    family: Family::Loss,
    targets: Targets::Pods,
    author_right: AuthorRight::DeletePods,
    needs_helper: true,
    parameters: &[
        Parameter::Loss,
        Parameter::OptionalPeer,
        Parameter::Ports,
        Parameter::IncludeProbes,
    ],
    kills: Kills::Nothing,
    effect: "Drops the share `loss: {percent}` of the victim's outgoing packets",
    observed_when: "Test packets are lost",
    if_the_server_dies: WithoutServer::EndsOnTime,
    injector: &NetworkFault {
        task: |spec, victim| {
            Ok(Task::Shape(
                Shape::Lose(required(&spec.loss)?),
                network::selection(spec, victim),
            ))
        },
        no_harm: "no test packet was lost",
    },
};
