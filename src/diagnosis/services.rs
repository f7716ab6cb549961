//! A Service whose selector or port fits no pod.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{Service, ServicePort},
    apimachinery::pkg::util::intstr::IntOrString,
};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{Case, patch};
use crate::{
    health::{Workload, pod},
    model::{
        cause::Cause,
        finding::{Finding, Repair},
        kinds,
    },
    snapshot::Snapshot,
};

type Labels = BTreeMap<String, String>;

pub fn find(case: &Case<'_>) -> Vec<Finding> {
    let check = |service: &Service| {
        let selector = selector(service)?;
        let is_picked = |labels: &Labels| selector.iter().all(|(key, value)| labels.get(key) == Some(value));
        match case.workloads().filter(|found| selects(service, *found)).collect::<Vec<_>>()[..] {
            // Its pods are a Job's, a DaemonSet's or nobody's, or are picked by a label that a controller adds.
            [] if case.snapshot.pods.iter().any(|seen| pod::is_active(seen) && is_picked(seen.labels())) => None,
            [] => Some(matches_nothing(case, service)),
            [only] => wrong_port(case, service, only),
            ref several => too_broad(case, service, several),
        }
    };
    case.snapshot.services.iter().filter_map(|seen| check(seen)).collect()
}

fn selector(service: &Service) -> Option<&Labels> {
    service.spec.as_ref()?.selector.as_ref().filter(|selector| !selector.is_empty())
}

pub fn selects(service: &Service, workload: Workload<'_>) -> bool {
    selector(service).is_some() && workload.is_behind(service)
}

fn ports(service: &Service) -> impl Iterator<Item = &ServicePort> {
    service.spec.iter().flat_map(|spec| spec.ports.iter().flatten())
}

fn target(port: &ServicePort) -> IntOrString {
    port.target_port.clone().unwrap_or(IntOrString::Int(port.port))
}

/// The ports that its containers declare or are probed on.
pub fn listens_on(workload: Workload<'_>) -> Vec<i32> {
    let mut ports = Vec::new();
    for container in workload.pod_spec().iter().flat_map(|spec| &spec.containers) {
        ports.extend(container.ports.iter().flatten().map(|port| port.container_port));
        let probe = json!(container.readiness_probe);
        ports.extend(
            ["httpGet", "tcpSocket"].iter().filter_map(|kind| i32::try_from(probe[kind]["port"].as_i64()?).ok()),
        );
    }
    ports.sort_unstable();
    ports.dedup();
    ports
}

fn has_port(workload: Workload<'_>, port: &ServicePort) -> bool {
    let containers = workload.pod_spec().into_iter().flat_map(|spec| &spec.containers);
    let mut declared = containers.flat_map(|container| container.ports.iter().flatten());
    match target(port) {
        IntOrString::Int(number) => listens_on(workload).contains(&number),
        IntOrString::String(name) => declared.any(|port| port.name.as_ref() == Some(&name)),
    }
}

fn undeclared<'a>(service: &'a Service, workload: Workload<'_>) -> Option<&'a ServicePort> {
    let is_tcp = |port: &&ServicePort| port.protocol.as_deref().is_none_or(|protocol| protocol == "TCP");
    ports(service).filter(is_tcp).find(|port| !has_port(workload, port)).filter(|_| !listens_on(workload).is_empty())
}

/// A pod may listen on a port that it does not declare, so only a connection tells whether these are wrong.
pub fn doubtful_ports(snapshot: &Snapshot) -> Vec<(&Service, i32)> {
    let doubt = |service| {
        let mut serving =
            Workload::all(snapshot).filter(|found| selects(service, *found) && found.counts().available > 0);
        Some((service, undeclared(service, serving.next()?)?.port))
    };
    snapshot.services.iter().filter_map(|seen| doubt(&seen.object)).collect()
}

/// The patch from one selector to another.
fn reselect(from: &Labels, to: &Labels) -> Value {
    let dropped = from.keys().map(|key| (key.clone(), Value::Null));
    json!({"spec": {"selector": Value::from_iter(dropped.chain(to.iter().map(|(key, value)| (key.clone(), json!(value)))))}})
}

fn aim_at(finding: Finding, service: &Service, workload: Workload<'_>) -> Finding {
    let wanted = workload.selector().and_then(|selector| selector.match_labels.as_ref()).filter(|all| !all.is_empty());
    let Some((old, new)) = selector(service).zip(wanted) else { return finding.hurting(workload) };
    let change = |from, to| patch(kinds::SERVICE, &service.name_any(), reselect(from, to));
    finding.hurting(workload).repairing(Repair::MendService, change(old, new), Some(change(new, old)))
}

fn matches_nothing(case: &Case<'_>, service: &Service) -> Finding {
    let evidence = format!("its selector {} matches no pod", json!(selector(service)));
    let finding = Finding::new(kinds::SERVICE, &service.name_any(), Cause::ServiceSelector, evidence);
    let is_headless = |service: &Service| json!(service.spec)["clusterIP"] == "None";
    let is_candidate = |workload: &Workload<'_>| {
        let mut others = case.snapshot.services.iter().filter(|other| selects(other, *workload));
        ports(service).all(|port| has_port(*workload, port))
            && !others.any(|other| is_headless(other) == is_headless(service))
    };
    match case.workloads().filter(is_candidate).collect::<Vec<_>>()[..] {
        [only] => aim_at(finding.seeing(format!("only {} has its ports and no Service", only.name())), service, only),
        ref others => finding.hindered(format!("{} workloads have its ports and no Service", others.len())),
    }
}

fn too_broad(case: &Case<'_>, service: &Service, selected: &[Workload<'_>]) -> Option<Finding> {
    let name = service.name_any();
    let rate = case.measured.error_rates.get(&name).filter(|rate| **rate > 0.0);
    let namesake = *selected.iter().find(|found| found.name() == name)?;
    // Those have callers of their own, unlike a canary.
    let has_its_own = |workload: &&Workload<'_>| {
        case.snapshot.services.iter().any(|other| other.name_any() == workload.name() && selects(other, **workload))
    };
    let strays: Vec<&str> =
        selected.iter().filter(has_its_own).map(|found| found.name()).filter(|other| *other != name).collect();
    let evidence = format!("it also selects the pods of {}", strays.join(" and "));
    let finding = Finding::new(kinds::SERVICE, &name, Cause::ServiceSelector, evidence).certain_if(rate.is_some());
    (!strays.is_empty()).then(|| aim_at(finding, service, namesake))
}

fn wrong_port(case: &Case<'_>, service: &Service, workload: Workload<'_>) -> Option<Finding> {
    let (name, port, open) = (service.name_any(), undeclared(service, workload)?, listens_on(workload));
    let rate = case.measured.error_rates.get(&name);
    if rate.is_some_and(|rate| *rate == 0.0) {
        return None;
    }
    let evidence =
        format!("port {} leads to {}, and {} listens on {open:?}", port.port, json!(target(port)), workload.name());
    let finding = Finding::new(kinds::SERVICE, &name, Cause::ServicePort, evidence).hurting(workload);
    let finding = finding.certain_if(rate.is_some() || matches!(target(port), IntOrString::String(_)));
    let lead_to = |to: IntOrString| {
        patch(kinds::SERVICE, &name, json!({"spec": {"ports": [{"port": port.port, "targetPort": to}]}}))
    };
    Some(match open[..] {
        [only] => finding.repairing(Repair::MendService, lead_to(IntOrString::Int(only)), Some(lead_to(target(port)))),
        _ => finding.hindered(format!("{} ports could be meant", open.len())),
    })
}
