//! A healthy workload that gets more than it can serve.

use kube::ResourceExt;
use serde_json::json;

use super::{
    Case,
    case::{limit, request},
    patch_container, rollback, scale,
};
use crate::{
    health::Workload,
    model::{
        cause::Cause,
        finding::{Finding, Repair},
    },
    units,
};

/// Of its CPU limit.
const SATURATED: f64 = 0.85;
/// Cores. A pod that fails requests while it uses less has some other trouble.
const BUSY: f64 = 0.015;

pub fn find(case: &Case<'_>) -> Vec<Finding> {
    case.workloads()
        .filter(|found| found.health(case.snapshot).healthy)
        .filter_map(|found| check(case, found))
        .collect()
}

fn check<'a>(case: &Case<'a>, workload: Workload<'a>) -> Option<Finding> {
    let containers = &workload.pod_spec()?.containers;
    let fails = case.is_where_errors_begin(workload);
    let autoscaler = case.autoscaler(workload);
    if let Some(hpa) = autoscaler.filter(|hpa| json!(hpa.spec)["metrics"].to_string().contains("\"Utilization\""))
        && json!(hpa.spec)["metrics"].to_string().contains("\"cpu\"")
        && let Some(bare) =
            containers.iter().find(|container| request(container, "cpu").or(limit(container, "cpu")).is_none())
    {
        let evidence = format!("container {} has no CPU request, which autoscaler {} needs", bare.name, hpa.name_any());
        let wish = json!({"name": bare.name, "resources": {"requests": {"cpu": "10m"}}});
        return Some(Finding::of(workload, Cause::MissingRequest, evidence).proposing(patch_container(
            workload,
            "containers",
            wish,
        )));
    }

    // Every pod must have been measured, or new ones would be asked for before the last have shown their worth.
    let used: Vec<f64> =
        case.pods(workload).iter().map(|pod| case.measured.cpu.get(&pod.name_any()).copied()).collect::<Option<_>>()?;
    let mean = used.iter().sum::<f64>() / used.len().max(1) as f64;
    let ceiling: Option<f64> = containers.iter().map(|container| limit(container, "cpu")).sum();
    let is_saturated = ceiling.is_some_and(|ceiling| mean >= SATURATED * ceiling);
    let requested: f64 = containers.iter().filter_map(|container| request(container, "cpu")).sum();
    if !(is_saturated && case.services(workload).next().is_some() || fails && mean >= requested.max(BUSY)) {
        return None;
    }
    let of_limit =
        ceiling.map(|ceiling| format!(", of a limit of {}m", units::millicores(ceiling))).unwrap_or_default();
    let evidence = format!("its pods use {}m of CPU each{of_limit}", units::millicores(mean));
    if is_saturated && has_lost_cpu(case, workload, ceiling) {
        return Some(rollback::propose(case, workload, Finding::of(workload, Cause::CpuLimit, evidence)));
    }
    let finding = Finding::of(workload, Cause::Overload, evidence).certain_if(is_saturated);
    let (now, most) = (workload.counts().wanted, case.ceilings.replicas);
    Some(match autoscaler {
        Some(hpa) => finding.hindered(format!("autoscaler {} owns its replicas", hpa.name_any())),
        None if now >= most => finding.hindered(format!("the ceiling for replicas is {most}")),
        None => finding.repairing(
            Repair::AddReplicas,
            scale(workload, now.saturating_mul(2).min(most)),
            Some(scale(workload, now)),
        ),
    })
}

/// Whether the release before gave its pods more CPU.
fn has_lost_cpu(case: &Case<'_>, workload: Workload<'_>, now: Option<f64>) -> bool {
    rollback::target(case, workload).is_ok_and(|earlier| {
        let containers = earlier.template["spec"]["containers"].as_array().into_iter().flatten();
        let before: Option<f64> =
            containers.map(|one| units::quantity(one["resources"]["limits"]["cpu"].as_str()?)).sum();
        before.is_none() || before > now
    })
}
