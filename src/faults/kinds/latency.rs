//! `latency`

use crate::faults::{
    crd::required,
    descriptor::{AuthorRight, Family, FaultKind, Kills, Parameter, Targets, WithoutServer},
    helper::{Shape, Task},
    network::{self, NetworkFault},
};

pub static KIND: FaultKind = FaultKind {
    family: Family::Delay,
    targets: Targets::Pods,
    author_right: AuthorRight::DeletePods,
    needs_helper: true,
    parameters: &[
        Parameter::Latency,
        Parameter::OptionalPeer,
        Parameter::Ports,
        Parameter::IncludeProbes,
    ],
    kills: Kills::Nothing,
    effect: "Delays the victim's outgoing packets by `latency: {delay, jitter?}`",
    observed_when: "Test packets leave late",
    if_the_server_dies: WithoutServer::EndsOnTime,
    injector: &NetworkFault {
        task: |spec, victim| {
            Ok(Task::Shape(
                Shape::Delay(required(&spec.latency)?),
                network::selection(spec, victim),
            ))
        },
        no_harm: "the test packets were not delayed",
    },
};
