//! `http`

use crate::faults::{
    crd::required,
    descriptor::{AuthorRight, Family, FaultKind, Kills, Parameter, Targets, WithoutServer},
    helper::Task,
    network::{self, NetworkFault},
};

pub static KIND: FaultKind = FaultKind {
    family: Family::Http,
    targets: Targets::Pods,
    author_right: AuthorRight::DeletePods,
    needs_helper: true,
    parameters: &[Parameter::Http, Parameter::IncludeProbes],
    kills: Kills::Nothing,
    effect: "Answers, delays or resets plain HTTP requests to the victim, by `http: {port, path?, exactPath?, method?, percent?, status?, delay?, abort?}`",
    observed_when: "A request gets the fault's treatment",
    if_the_server_dies: WithoutServer::EndsOnTime,
    injector: &NetworkFault {
        task: |spec, victim| Ok(Task::Http(required(&spec.http)?, network::selection(spec, victim))),
        no_harm: "no request was intercepted",
    },
};
