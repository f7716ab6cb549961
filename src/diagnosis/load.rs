//! A healthy workload that gets more than it can serve.

use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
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
    if let Some(hpa) = autoscaler
        && let Some(bare) = containers.iter().find(|container| {
            needs_cpu_request(hpa, &container.name) && request(container, "cpu").or(limit(container, "cpu")).is_none()
        })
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

/// Utilization is a share of the request. An average value needs none.
fn needs_cpu_request(hpa: &HorizontalPodAutoscaler, container: &str) -> bool {
    hpa.spec.iter().flat_map(|spec| spec.metrics.iter().flatten()).any(|metric| {
        let of_pods = metric.resource.iter().map(|source| (&source.name, &source.target));
        let of_container = metric.container_resource.iter().filter(|source| source.container == container);
        let mut targets = of_pods.chain(of_container.map(|source| (&source.name, &source.target)));
        targets.any(|(resource, target)| resource == "cpu" && target.type_ == "Utilization")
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_share_of_this_containers_cpu_needs_its_request() {
        let needs = |metrics: serde_json::Value| {
            let spec =
                json!({"maxReplicas": 2, "scaleTargetRef": {"kind": "Deployment", "name": "a"}, "metrics": metrics});
            needs_cpu_request(&serde_json::from_value(json!({"spec": spec})).unwrap(), "main")
        };
        let of_pods = |name, kind| json!({"type": "Resource", "resource": {"name": name, "target": {"type": kind}}});
        let of = |container| {
            json!([{"type": "ContainerResource",
                "containerResource": {"name": "cpu", "container": container, "target": {"type": "Utilization"}}}])
        };
        assert!(needs(json!([of_pods("cpu", "Utilization")])) && needs(of("main")));
        assert!(!needs(json!([of_pods("cpu", "AverageValue"), of_pods("memory", "Utilization")])));
        assert!(!needs(of("sidecar")));
    }
}
