//! A Service's port on which its pods do not listen.

use std::net::SocketAddr;

use k8s_openapi::{
    api::core::v1::{Container, Pod, Service, ServicePort},
    apimachinery::pkg::util::intstr::IntOrString,
};
use serde_json::json;

use super::{DiagnosisInput, index, patch, settings};
use crate::{
    diagnosis::types::{Answer, Finding, Repair},
    objects::{
        cause::Cause,
        health::{Workload, pod},
        kinds,
    },
    util::clock::Time,
};

/// A container with no readiness probe is ready before it listens, and kube-proxy routes a Service after it is made.
const SETTLES_WITHIN_SECONDS: u64 = 15;

pub fn all(service: &Service) -> impl Iterator<Item = &ServicePort> {
    service.spec.iter().flat_map(|spec| spec.ports.iter().flatten())
}

pub fn is_headless(service: &Service) -> bool {
    service.spec.as_ref().and_then(|spec| spec.cluster_ip.as_deref()) == Some("None")
}

/// A headless Service forwards nothing, so its port counts only if a container declares it too.
fn in_use<'a>(case: &DiagnosisInput<'a>, service: &'a Service) -> Vec<&'a ServicePort> {
    let is_declared = |port: &ServicePort| {
        case.behind(index::name(&service.metadata))
            .iter()
            .any(|it| has(*it, port))
    };
    let over_tcp = all(service).filter(|port| port.protocol.as_deref().is_none_or(|protocol| protocol == "TCP"));
    over_tcp
        .filter(|port| !is_headless(service) || is_declared(port))
        .collect()
}

pub fn target(port: &ServicePort) -> IntOrString {
    port.target_port.clone().unwrap_or(IntOrString::Int(port.port))
}

/// As a route keeps it.
pub fn written(target: &IntOrString) -> String {
    match target {
        IntOrString::Int(number) => number.to_string(),
        IntOrString::String(name) => name.clone(),
    }
}

fn containers(workload: Workload<'_>) -> impl Iterator<Item = &Container> {
    workload.pod_spec().into_iter().flat_map(pod::long_running)
}

fn resolve(workload: Workload<'_>, target: &IntOrString) -> Option<i32> {
    let mut declared = containers(workload).flat_map(|container| container.ports.iter().flatten());
    match target {
        IntOrString::Int(number) => Some(*number),
        IntOrString::String(name) => Some(declared.find(|port| port.name.as_ref() == Some(name))?.container_port),
    }
}

/// The ports on which a ready pod must be listening.
fn probed(workload: Workload<'_>) -> Vec<i32> {
    let probes = containers(workload).filter_map(|container| container.readiness_probe.as_ref());
    let ports = probes.filter_map(|probe| {
        let of_grpc = probe.grpc.as_ref().map(|grpc| IntOrString::Int(grpc.port));
        probe
            .http_get
            .as_ref()
            .map(|it| it.port.clone())
            .or(probe.tcp_socket.as_ref().map(|it| it.port.clone()))
            .or(of_grpc)
    });
    ports.filter_map(|port| resolve(workload, &port)).collect()
}

/// The ports that its containers declare or are probed on.
pub fn declared(workload: Workload<'_>) -> Vec<i32> {
    let listed = containers(workload).flat_map(|container| container.ports.iter().flatten());
    let mut ports: Vec<i32> = listed.map(|port| port.container_port).chain(probed(workload)).collect();
    ports.sort_unstable();
    ports.dedup();
    ports
}

pub fn has(workload: Workload<'_>, port: &ServicePort) -> bool {
    resolve(workload, &target(port)).is_some_and(|number| declared(workload).contains(&number))
}

fn pods<'a>(case: &DiagnosisInput<'a>, service: &'a Service) -> Vec<&'a Pod> {
    index::selector(service)
        .map(|selector| case.index.pods_by_label.select(selector))
        .unwrap_or_default()
}

pub struct Untested<'a> {
    pub service: &'a str,
    pub port: i32,
    /// The Service's own or, if it is headless, a ready pod's.
    pub address: SocketAddr,
}

/// The ports that only a connection can vouch for: they lead to ready pods, and no readiness probe tries them.
pub fn to_test<'a>(case: &DiagnosisInput<'a>) -> Vec<Untested<'a>> {
    let mut found = Vec::new();
    for service in case.snapshot.services.iter().map(|seen| &seen.object) {
        let name = index::name(&service.metadata);
        let behind = case.behind(name);
        let is_probed = |port: &ServicePort| {
            let probes = |it: &Workload<'_>| resolve(*it, &target(port)).is_some_and(|to| probed(*it).contains(&to));
            !behind.is_empty() && behind.iter().all(probes)
        };
        let Some(ready) = pods(case, service)
            .into_iter()
            .find(|it| pod::is_active(it) && pod::is_ready(it))
        else {
            continue;
        };
        let address = |port: &ServicePort| {
            let (ip, number) = match is_headless(service) {
                true => (
                    ready.status.as_ref()?.pod_ip.as_ref()?,
                    resolve(*behind.first()?, &target(port))?,
                ),
                false => (service.spec.as_ref()?.cluster_ip.as_ref()?, port.port),
            };
            Some(SocketAddr::new(ip.parse().ok()?, number.try_into().ok()?))
        };
        let unprobed = in_use(case, service).into_iter().filter(|port| !is_probed(port));
        found.extend(unprobed.filter_map(|port| {
            Some(Untested {
                service: name,
                port: port.port,
                address: address(port)?,
            })
        }));
    }
    found
}

fn answer(case: &DiagnosisInput<'_>, service: &str, port: i32) -> Option<Answer> {
    case.measured
        .connections
        .iter()
        .find(|test| test.service == service && test.port == port)
        .map(|test| test.answer)
}

pub fn is_accepted(case: &DiagnosisInput<'_>, service: &str) -> bool {
    case.measured
        .connections
        .iter()
        .any(|test| test.service == service && test.answer == Answer::Accepted)
}

pub fn is_refused(case: &DiagnosisInput<'_>, service: &str) -> bool {
    case.measured
        .connections
        .iter()
        .any(|test| test.service == service && test.answer == Answer::Refused)
}

pub fn find(case: &DiagnosisInput<'_>) -> Vec<Finding> {
    let services = case.snapshot.services.iter();
    services
        .filter_map(|service| {
            in_use(case, service)
                .into_iter()
                .find_map(|port| check(case, service, port))
        })
        .collect()
}

fn check<'a>(case: &DiagnosisInput<'a>, service: &'a Service, port: &ServicePort) -> Option<Finding> {
    let name = index::name(&service.metadata);
    let (answer, rate) = (answer(case, name, port.port), case.measured.error_rates.get(name));
    if answer == Some(Answer::Accepted) || rate == Some(&0.0) {
        return None;
    }
    let mut running = case
        .behind(name)
        .iter()
        .copied()
        .filter(|workload| workload.counts().wanted > 0);
    let only = running.next().filter(|_| running.next().is_none());
    let is_absent = |workload: &Workload<'_>| {
        resolve(*workload, &target(port)).is_none() || !has(*workload, port) && !declared(*workload).is_empty()
    };
    let finding = match only.filter(is_absent) {
        Some(workload) => misdirected(case, service, port, workload),
        None if answer == Some(Answer::Refused) => unheard(case, name, port),
        None => return None,
    };
    // An app may listen on a port that it does not declare, and that cannot be tested until it is up.
    let is_too_early = |workload: Workload<'a>| {
        let its_pods = case.pods(workload);
        its_pods
            .iter()
            .any(|found| is_settling(case, found) || !pod::is_ready(found) && case.is_starting(found))
            || its_pods.is_empty() && case.is_new(workload.metadata())
    };
    let is_untested = !finding.certain && answer.is_none() && only.is_some_and(is_too_early);
    let pods_settle = pods(case, service).iter().any(|found| is_settling(case, found));
    let may_lack_a_route = (service.metadata.creation_timestamp.as_ref()).is_some_and(|at| is_recent(case, at.into()));
    let resolves = only.is_none_or(|workload| resolve(workload, &target(port)).is_some());
    let rests_on_a_connection = resolves && answer.is_some() && rate.is_none();
    let may_pass =
        finding.repair.is_none() && pods_settle || rests_on_a_connection && (pods_settle || may_lack_a_route);
    Some(finding.starting_if(is_untested || may_pass))
}

fn is_recent(case: &DiagnosisInput<'_>, at: Time) -> bool {
    case.now.since(at).as_secs() < SETTLES_WITHIN_SECONDS
}

/// A deletion's time is the end of its grace period. A pod that is stuck past it takes no connections.
fn is_settling(case: &DiagnosisInput<'_>, found: &Pod) -> bool {
    let deleted = found.metadata.deletion_timestamp.as_ref();
    is_recent(case, deleted.map_or(pod::ready_changed_at(found), Into::into))
}

/// The Service fits its pods' spec, so the cause is inside the app, where it cannot be seen.
fn unheard(case: &DiagnosisInput<'_>, service: &str, port: &ServicePort) -> Finding {
    let evidence = format!(
        "a connection to port {} was refused: no pod listens on {}",
        port.port,
        written(&target(port))
    );
    let mut finding = Finding::new(kinds::SERVICE, service, Cause::ServicePort, evidence).certain_if(false);
    for workload in case.behind(service) {
        finding = finding.hurting(*workload);
        for source in settings::changed_under(case, *workload) {
            finding = finding.seeing(format!(
                "{source} was written after {}'s release began",
                workload.name()
            ));
        }
    }
    finding.hindered("it is not known where the app listens instead".to_owned())
}

fn misdirected(case: &DiagnosisInput<'_>, service: &Service, port: &ServicePort, workload: Workload<'_>) -> Finding {
    let (name, leads_to, open) = (index::name(&service.metadata), target(port), declared(workload));
    let evidence = format!(
        "port {} leads to {}, and {} declares {open:?}",
        port.port,
        written(&leads_to),
        workload.name()
    );
    let (test, is_seen) = match (answer(case, name, port.port), case.measured.error_rates.get(name)) {
        (Some(Answer::Refused), _) => ("a connection to it was refused", true),
        (_, Some(_)) => ("requests to it fail", true),
        (Some(_), None) => ("a connection to it got no answer", false),
        (None, None) => ("no connection was tested", false),
    };
    let before = case
        .memory
        .routes
        .get(name)
        .filter(|route| route.is_of(service, workload.name()));
    let before = before.and_then(|route| route.targets.get(&port.port.to_string()));
    let has_worked_so = before == Some(&written(&leads_to));
    let finding = Finding::new(kinds::SERVICE, name, Cause::ServicePort, evidence)
        .seeing(test)
        .hurting(workload);
    let finding = finding.certain_if(is_seen && !has_worked_so || resolve(workload, &leads_to).is_none());

    let remembered = before.map(|text| text.parse().map_or(IntOrString::String(text.clone()), IntOrString::Int));
    let remembered = remembered.filter(|to| !has_worked_so && resolve(workload, to).is_some());
    // Otherwise the selector may be what is wrong, or the port may be one that outsiders must not reach.
    let is_its_own = name == workload.name() && json!(service.spec)["type"].as_str().is_none_or(|it| it == "ClusterIP");
    let (to, doubt) = match (remembered, &open[..]) {
        (Some(to), _) => (to, None),
        (None, [only]) if has_worked_so => (IntOrString::Int(*only), Some("the Service has worked as it is")),
        (None, [only]) if is_its_own => (IntOrString::Int(*only), None),
        (None, [only]) => (
            IntOrString::Int(*only),
            Some("the Service was never seen to lead to that port"),
        ),
        (None, _) => return finding.hindered(format!("{} ports could be meant", open.len())),
    };
    let lead_to = |to| {
        patch(
            kinds::SERVICE,
            name,
            json!({"spec": {"ports": [{"port": port.port, "targetPort": to}]}}),
        )
    };
    finding
        .repairing(Repair::MendService, lead_to(to), Some(lead_to(leads_to)))
        .unless(doubt.map(str::to_owned))
}
