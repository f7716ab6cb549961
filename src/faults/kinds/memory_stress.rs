//! `memory-stress`

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use crate::{
    faults::{
        crd::{FaultSpec, required},
        descriptor::{AuthorRight, Family, FaultKind, Kills, Parameter, Targets, WithoutServer},
        helper::Task,
        process::ProcessFault,
    },
    objects::health::pod,
    util::{error::Refusal, units},
};

pub static KIND: FaultKind = FaultKind {
    family: Family::Memory,
    targets: Targets::Pods,
    author_right: AuthorRight::DeletePods,
    needs_helper: true,
    parameters: &[Parameter::MemoryStress, Parameter::Container],
    kills: Kills::Nothing,
    effect: "Holds `memoryStress: {percent}` of the container's memory limit, or `{size}`, short of a kill",
    observed_when: "The container's memory use has risen",
    if_the_server_dies: WithoutServer::EndsOnTime,
    injector: &ProcessFault {
        task,
        no_harm: "the container's memory use did not rise",
    },
};

fn task(spec: &FaultSpec, victim: &Pod, container: String) -> Result<Task, Refusal> {
    let stress = required(&spec.memory_stress)?;
    let own = victim
        .spec
        .iter()
        .flat_map(pod::long_running)
        .find(|found| found.name == container);
    let limit = own.and_then(|own| units::quantity(&own.resources.as_ref()?.limits.as_ref()?.get("memory")?.0));
    let limit = limit.filter(|limit| *limit > 0.0).ok_or_else(|| {
        Refusal(format!(
            "container {container} of pod {} has no memory limit, so the stress would be its node's",
            victim.name_any()
        ))
    })?;
    let bytes = match stress.size {
        Some(size) => size.0,
        None => (limit * f64::from(required(&stress.percent)?) / 100.0) as u64,
    };
    Ok(Task::MemoryStress { container, bytes })
}
