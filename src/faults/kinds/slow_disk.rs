//! `slow-disk`

use crate::faults::{
    crd::required,
    descriptor::{AuthorRight, Family, FaultKind, Kills, Parameter, Targets, WithoutServer},
    helper::Task,
    process::ProcessFault,
    rules::volumes,
};

pub static KIND: FaultKind = FaultKind {
    family: Family::DiskSpeed,
    targets: Targets::Pods,
    author_right: AuthorRight::DeletePods,
    needs_helper: true,
    parameters: &[Parameter::Disk, Parameter::Container],
    kills: Kills::Nothing,
    effect: "Throttles the container's reads and writes on the device behind `disk: {path, iops?, rate?}`",
    observed_when: "Test writes on the container's account have slowed",
    if_the_server_dies: WithoutServer::EndsOnTime,
    injector: &ProcessFault {
        task: |spec, victim, container| {
            let disk = required(&spec.disk)?;
            let volume = volumes::to_throttle(victim, &container, &disk.path)?;
            Ok(Task::SlowDisk {
                container,
                volume,
                iops: disk.iops,
                rate: disk.rate.map(|rate| rate.0),
            })
        },
        no_harm: "the test writes did not slow down",
    },
};
