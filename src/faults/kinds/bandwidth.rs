//! `bandwidth`

use crate::faults::{
    crd::required,
    descriptor::{AuthorRight, Family, FaultKind, Kills, Parameter, Targets, WithoutServer},
    helper::{Shape, Task},
    network::{self, NetworkFault},
};

pub static KIND: FaultKind = FaultKind {
    family: Family::Bandwidth,
    targets: Targets::Pods,
    author_right: AuthorRight::DeletePods,
    needs_helper: true,
    parameters: &[
        Parameter::Bandwidth,
        Parameter::OptionalPeer,
        Parameter::Ports,
        Parameter::IncludeProbes,
    ],
    kills: Kills::Nothing,
    effect: "Limits the victim's outgoing packets to `bandwidth: {rate, burst?, limit?}`",
    observed_when: "Test packets leave more slowly than they were sent",
    if_the_server_dies: WithoutServer::EndsOnTime,
    injector: &NetworkFault {
        task: |spec, victim| {
            Ok(Task::Shape(
                Shape::Limit(required(&spec.bandwidth)?),
                network::selection(spec, victim),
            ))
        },
        no_harm: "the test packets could not be sent faster than the limit",
    },
};
