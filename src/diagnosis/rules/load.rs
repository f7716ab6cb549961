//! A healthy workload that gets more than it can serve.

use k8s_openapi::api::{autoscaling::v2::HorizontalPodAutoscaler, core::v1::PodSpec};
use kube::ResourceExt;
use serde::Deserialize;
use serde_json::json;

use super::{
    DiagnosisInput,
    case::{limit, request},
    patch_container, rollback, scale,
};
use crate::{
    diagnosis::types::{Finding, Repair},
    objects::{
        cause::Cause,
        health::{Workload, pod},
        kinds,
    },
    util::units,
};

/// Of its CPU limit.
const SATURATED: f64 = 0.85;
/// Cores. A pod that fails requests while it uses less has some other trouble.
const BUSY: f64 = 0.015;

pub fn find(case: &DiagnosisInput<'_>) -> Vec<Finding> {
    case.workloads()
        .filter(|found| case.health(*found).healthy)
        .filter_map(|found| check(case, found))
        .collect()
}

fn check<'a>(case: &DiagnosisInput<'a>, workload: Workload<'a>) -> Option<Finding> {
    let containers = Vec::from_iter(pod::long_running(workload.pod_spec()?));
    let fails = case.is_where_errors_begin(workload);
    let autoscaler = case.autoscaler(workload);
    if let Some(hpa) = autoscaler
        && let Some(bare) = containers.iter().find(|container| {
            needs_cpu_request(hpa, &container.name) && request(container, "cpu").or(limit(container, "cpu")).is_none()
        })
    {
        let evidence = format!(
            "container {} has no CPU request, which autoscaler {} needs",
            bare.name,
            hpa.name_any()
        );
        let requests = json!({"name": bare.name, "resources": {"requests": {"cpu": "10m"}}});
        let list = if bare.restart_policy.is_some() {
            "initContainers"
        } else {
            "containers"
        };
        let action = patch_container(workload, list, requests);
        return Some(Finding::of(workload, Cause::MissingRequest, evidence).proposing(action));
    }

    // Every pod must have been measured, or new ones would be asked for before the last have shown their worth.
    let used: Vec<f64> = case
        .pods(workload)
        .iter()
        .map(|found| case.measured.cpu.get(&found.name_any()).copied())
        .collect::<Option<_>>()?;
    let mean = used.iter().sum::<f64>() / used.len().max(1) as f64;
    let ceiling: Option<f64> = containers.iter().map(|container| limit(container, "cpu")).sum();
    let is_saturated = ceiling.is_some_and(|ceiling| mean >= SATURATED * ceiling);
    let requested: f64 = containers
        .iter()
        .filter_map(|container| request(container, "cpu"))
        .sum();
    if !(is_saturated && !case.services(workload).is_empty() || fails && mean >= requested.max(BUSY)) {
        return None;
    }
    let of_limit = ceiling
        .map(|ceiling| format!(", of a limit of {}m", units::millicores(ceiling)))
        .unwrap_or_default();
    let evidence = format!("its pods use {}m of CPU each{of_limit}", units::millicores(mean));
    if is_saturated && has_lost_cpu(case, workload, ceiling) {
        return Some(rollback::propose(
            case,
            workload,
            Finding::of(workload, Cause::CpuLimit, evidence),
        ));
    }
    let finding = Finding::of(workload, Cause::Overload, evidence).certain_if(is_saturated);
    let (now, most) = (workload.counts().wanted, case.ceilings.replicas);
    Some(match autoscaler {
        Some(hpa) => finding.hindered(format!("autoscaler {} owns its replicas", hpa.name_any())),
        None if now >= most => finding.hindered(format!("the ceiling for replicas is {most}")),
        None => {
            let more = scale(workload, now.saturating_mul(case.growth(&finding.object)).min(most));
            let doubt = may_split_data(case, workload).map(str::to_owned);
            finding
                .repairing(Repair::AddReplicas, more, Some(scale(workload, now)))
                .unless(doubt)
        }
    })
}

/// A new replica takes its share of the connections at once, with none of the others' data.
fn may_split_data(case: &DiagnosisInput<'_>, workload: Workload<'_>) -> Option<&'static str> {
    let scaler = case.scaler(workload);
    let hooks = scaler.and_then(|scaler| scaler.spec.hooks.as_ref());
    let mut volumes = workload
        .pod_spec()
        .into_iter()
        .flat_map(|spec| spec.volumes.iter().flatten());
    let keeps_data = volumes.any(|volume| volume.persistent_volume_claim.is_some() || volume.host_path.is_some());
    if hooks.is_some_and(|hooks| hooks.pre_scale.is_some() || hooks.post_scale.is_some()) {
        None
    } else if keeps_data || workload.kind() == kinds::STATEFUL_SET {
        Some("it keeps data, and has no scaler with hooks to share that with a new replica")
    } else {
        (scaler.is_none() && workload.counts().wanted < 2).then_some("it has one replica, and may not work with two")
    }
}

/// Utilization is a share of the request. An average value needs none.
fn needs_cpu_request(hpa: &HorizontalPodAutoscaler, container: &str) -> bool {
    hpa.spec
        .iter()
        .flat_map(|spec| spec.metrics.iter().flatten())
        .any(|metric| {
            let of_pods = metric.resource.iter().map(|source| (&source.name, &source.target));
            let of_container = metric
                .container_resource
                .iter()
                .filter(|source| source.container == container);
            let mut targets = of_pods.chain(of_container.map(|source| (&source.name, &source.target)));
            targets.any(|(resource, target)| resource == "cpu" && target.type_ == "Utilization")
        })
}

/// Whether the release before gave its pods more CPU.
fn has_lost_cpu<'a>(case: &DiagnosisInput<'a>, workload: Workload<'a>, now: Option<f64>) -> bool {
    rollback::target(case, workload).is_ok_and(|earlier| {
        let spec: PodSpec = Deserialize::deserialize(&earlier.template["spec"]).unwrap_or_default();
        let before: Option<f64> = pod::long_running(&spec).map(|one| limit(one, "cpu")).sum();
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
        assert!(!needs(json!([
            of_pods("cpu", "AverageValue"),
            of_pods("memory", "Utilization")
        ])));
        assert!(!needs(of("sidecar")));
    }
}
