//! `dns`

use crate::faults::{
    crd::required,
    descriptor::{AuthorRight, Family, FaultKind, Kills, Parameter, Targets, WithoutServer},
    helper::Task,
    network::NetworkFault,
    rules::victims,
};

pub static KIND: FaultKind = FaultKind {
    family: Family::Dns,
    targets: Targets::Pods,
    author_right: AuthorRight::DeletePods,
    needs_helper: true,
    parameters: &[Parameter::Dns],
    kills: Kills::Nothing,
    effect: "Answers the victim's queries for `dns: {names, answer}`",
    observed_when: "A query for one of the names gets that answer",
    if_the_server_dies: WithoutServer::EndsOnTime,
    injector: &NetworkFault {
        task: |spec, victim| {
            let container = victims::container(None, &victim.metadata, victim.spec.as_ref())?;
            Ok(Task::Dns {
                container,
                dns: required(&spec.dns)?,
            })
        },
        no_harm: "no query got the fault's answer",
    },
};
