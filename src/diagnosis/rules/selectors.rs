//! A Service whose selector matches no pod, or the wrong ones.

use k8s_openapi::api::core::v1::Service;
use serde_json::{Value, json};

use super::{
    DiagnosisInput,
    index::{self, Labels},
    patch, ports,
};
use crate::{
    diagnosis::types::{Finding, Repair, Route},
    objects::{cause::Cause, health::Workload, kinds},
};

/// A StatefulSet gives each pod these, so a Service that has one selects a pod that may be away.
const POD_LABELS: [&str; 2] = ["statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index"];

pub fn find<'a>(case: &DiagnosisInput<'a>) -> Vec<Finding> {
    let check = |service: &'a Service| {
        let selector = index::selector(service)?;
        match case.behind(index::name(&service.metadata)) {
            // Its pods are a Job's, a DaemonSet's or nobody's, or are picked by a label that a controller adds.
            [] if !case.index.pods_by_label.select(selector).is_empty() => None,
            [] if POD_LABELS.iter().any(|key| selector.contains_key(*key)) => None,
            [] => Some(matches_nothing(case, service, selector)),
            [only] => misaimed(case, service, *only),
            several => too_broad(case, service, several),
        }
    };
    case.snapshot.services.iter().filter_map(|seen| check(seen)).collect()
}

/// Where the Service leads, if that is to one workload.
pub fn route(case: &DiagnosisInput<'_>, service: &Service) -> Option<Route> {
    let [workload] = case.behind(index::name(&service.metadata)) else {
        return None;
    };
    Some(Route {
        uid: service.metadata.uid.clone().unwrap_or_default(),
        workload: workload.name().to_owned(),
        selector: index::selector(service)?.clone(),
        targets: ports::all(service)
            .map(|port| (port.port.to_string(), ports::written(&ports::target(port))))
            .collect(),
    })
}

/// The patch from one selector to another.
fn reselect(from: &Labels, to: &Labels) -> Value {
    let dropped = from.keys().map(|key| (key.clone(), Value::Null));
    let set = to.iter().map(|(key, value)| (key.clone(), json!(value)));
    json!({"spec": {"selector": Value::from_iter(dropped.chain(set))}})
}

/// A guess could publish what was never meant to be reached. So a policy only restores what it has seen.
fn aim_at(case: &DiagnosisInput<'_>, finding: Finding, service: &Service, workload: Workload<'_>) -> Finding {
    let (name, finding) = (index::name(&service.metadata), finding.hurting(workload));
    let route = case
        .memory
        .routes
        .get(name)
        .filter(|route| route.is_of(service, workload.name()));
    let still_fits = |selector: &&Labels| {
        Some(*selector) != index::selector(service)
            && index::pod_labels(workload).is_some_and(|labels| index::matches(selector, labels))
    };
    let own = workload
        .selector()
        .and_then(|selector| selector.match_labels.as_ref())
        .filter(|all| !all.is_empty());
    let wanted = route.map(|route| &route.selector).filter(still_fits).or(own);
    let Some((old, new)) = index::selector(service).zip(wanted) else {
        return finding;
    };
    let change = |from, to| patch(kinds::SERVICE, name, reselect(from, to));
    let doubt = route
        .is_none()
        .then(|| format!("the Service was never seen to select {} alone", workload.name()));
    finding
        .repairing(Repair::MendService, change(old, new), Some(change(new, old)))
        .unless(doubt)
}

fn matches_nothing<'a>(case: &DiagnosisInput<'a>, service: &Service, selector: &Labels) -> Finding {
    let name = index::name(&service.metadata);
    let evidence = format!("its selector {} matches no pod", json!(selector));
    let finding = Finding::new(kinds::SERVICE, name, Cause::ServiceSelector, evidence);
    let route = case
        .memory
        .routes
        .get(name)
        .filter(|route| route.is_of(service, &route.workload));
    if let Some(workload) = route.and_then(|route| case.workload(&route.workload)) {
        return aim_at(
            case,
            finding.seeing(format!("it selected {} before", workload.name())),
            service,
            workload,
        );
    }
    // Otherwise it may be left over, or wait for pods that are still to come.
    let is_called = || {
        case.workloads()
            .any(|found| case.calls(found).iter().any(|call| call.service == name))
    };
    let finding =
        finding.certain_if(case.measured.error_rates.get(name).is_some_and(|rate| *rate > 0.0) || is_called());
    let is_candidate = |workload: &Workload<'a>| {
        !case
            .services(*workload)
            .iter()
            .any(|other| ports::is_headless(other) == ports::is_headless(service))
            && ports::all(service).all(|port| ports::has(*workload, port))
    };
    match case.workloads().filter(is_candidate).collect::<Vec<_>>()[..] {
        [only] => aim_at(
            case,
            finding.seeing(format!("only {} has its ports and no Service", only.name())),
            service,
            only,
        ),
        [] => finding.hindered("no workload has its ports and no Service".to_owned()),
        ref others => finding.hindered(format!("{} workloads have its ports and no Service", others.len())),
    }
}

/// It selects a workload that lacks its ports, while the one that it is meant for has them.
fn misaimed<'a>(case: &DiagnosisInput<'a>, service: &Service, selected: Workload<'a>) -> Option<Finding> {
    let name = index::name(&service.metadata);
    let route = case
        .memory
        .routes
        .get(name)
        .filter(|route| route.is_of(service, &route.workload));
    let meant = case
        .workload(route.map_or(name, |route| &route.workload))
        .filter(|it| it.name() != selected.name())?;
    let fits = |workload| ports::all(service).any(|port| ports::has(workload, port));
    if fits(selected) || !fits(meant) || ports::is_accepted(case, name) {
        return None;
    }
    let evidence = format!(
        "it selects {}, and its ports are those of {}",
        selected.name(),
        meant.name()
    );
    let is_certain = ports::is_refused(case, name) && !ports::declared(selected).is_empty();
    let finding = Finding::new(kinds::SERVICE, name, Cause::ServiceSelector, evidence).certain_if(is_certain);
    Some(aim_at(case, finding, service, meant))
}

fn too_broad<'a>(case: &DiagnosisInput<'a>, service: &Service, selected: &[Workload<'a>]) -> Option<Finding> {
    let name = index::name(&service.metadata);
    let requests_fail = case.measured.error_rates.get(name).is_some_and(|rate| *rate > 0.0);
    // Every tier may answer the path that is sampled. Then only a caller that is sent to itself shows the errors.
    let selects_a_failing_caller = selected.iter().any(|found| {
        let calls_it = found.name() != name && case.calls(*found).iter().any(|call| call.service == name);
        calls_it && case.error_rate(*found).is_some_and(|rate| rate > 0.0)
    });
    // Without errors, a workload that also has a Service of its own is a canary or a replica.
    let has_errors = requests_fail || selects_a_failing_caller;
    let namesake = *selected.iter().find(|found| found.name() == name)?;
    let is_a_stray = |workload: &&Workload<'a>| {
        let has_its_own = case
            .services(**workload)
            .iter()
            .any(|other| index::name(&other.metadata) == workload.name());
        let lacks_a_port =
            !ports::declared(**workload).is_empty() && !ports::all(service).any(|it| ports::has(**workload, it));
        workload.name() != name && (has_errors && has_its_own || lacks_a_port && !ports::is_headless(service))
    };
    let strays: Vec<&str> = selected.iter().filter(is_a_stray).map(|found| found.name()).collect();
    let evidence = format!("it also selects the pods of {}", strays.join(" and "));
    let finding = Finding::new(kinds::SERVICE, name, Cause::ServiceSelector, evidence).certain_if(requests_fail);
    (!strays.is_empty()).then(|| aim_at(case, finding, service, namesake))
}
