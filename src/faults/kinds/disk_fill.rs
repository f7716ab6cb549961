//! `disk-fill`

use crate::faults::{
    crd::required,
    descriptor::{AuthorRight, Family, FaultKind, Kills, Parameter, Targets, WithoutServer},
    helper::Task,
    process::ProcessFault,
    rules::volumes,
};

pub static KIND: FaultKind = FaultKind {
    family: Family::DiskSpace,
    targets: Targets::Pods,
    author_right: AuthorRight::DeletePods,
    needs_helper: true,
    parameters: &[Parameter::Disk, Parameter::Container],
    kills: Kills::Nothing,
    effect: "Fills the volume at `disk: {path, percent}`, which must have a size of its own",
    observed_when: "The volume is that full",
    if_the_server_dies: WithoutServer::EndsOnTime,
    injector: &ProcessFault {
        task: |spec, victim, container| {
            let disk = required(&spec.disk)?;
            let volume = volumes::to_fill(victim, &container, &disk.path)?;
            Ok(Task::DiskFill {
                container,
                volume,
                percent: required(&disk.percent)?,
            })
        },
        no_harm: "the volume was that full already, or could not be filled",
    },
};
