//! An address in a workload's settings that names no Service.

use serde_json::json;

use super::{DiagnosisInput, calls::Call, index, patch, ports, restart};
use crate::{
    actions::types::{Action, Apply},
    diagnosis::types::Finding,
    objects::{
        cause::Cause,
        health::{Workload, pod},
        kinds,
    },
};

pub fn find(case: &DiagnosisInput<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for workload in case.workloads().filter(|_| case.can_read("services")) {
        for call in case
            .calls(workload)
            .iter()
            .filter(|call| case.service(call.service).is_none())
        {
            findings.extend(missing(case, workload, call).or_else(|| misspelt(case, workload, call)));
        }
        findings.extend(ungoverned(case, workload));
    }
    findings
}

/// The StatefulSet's `serviceName`.
fn governor(workload: Workload<'_>) -> Option<&str> {
    let Workload::StatefulSet(set) = workload else {
        return None;
    };
    set.spec.as_ref()?.service_name.as_deref()
}

/// A bare name may also be one of the nodes' search domain, so nothing here is certain while the caller works.
fn fails<'a>(case: &DiagnosisInput<'a>, caller: Workload<'a>) -> bool {
    case.error_rate(caller).is_some_and(|rate| rate > 0.0) || case.pods(caller).into_iter().any(pod::is_crashing)
}

fn missing<'a>(case: &DiagnosisInput<'a>, caller: Workload<'a>, call: &Call<'_>) -> Option<Finding> {
    let name = call.service;
    let governed = || {
        case.snapshot
            .statefulsets
            .iter()
            .map(|set| Workload::StatefulSet(set))
            .find(|it| governor(*it) == Some(name))
    };
    let meant = case
        .workload(name)
        .or_else(governed)
        .filter(|found| found.name() != caller.name())?;
    if !(call.is_explicit || call.port.is_some() && fails(case, caller)) {
        return None;
    }
    let evidence = format!("{} calls {name}, and there is no such Service", caller.name());
    let finding = Finding::new(kinds::SERVICE, name, Cause::MissingService, evidence).hurting(caller);
    let mut finding = finding.certain_if(call.is_explicit && fails(case, caller));
    if governor(meant) == Some(name) {
        finding = finding.seeing(format!("it is the serviceName of StatefulSet {}", meant.name()));
    }
    let selector = meant.selector().and_then(|selector| selector.match_labels.as_ref());
    let (Some(selector), [port]) = (selector, &ports::declared(meant)[..]) else {
        return Some(finding);
    };
    let manifest = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": {
        "selector": selector, "ports": [{"port": call.port.map_or(*port, i32::from), "targetPort": port}]}});
    Some(finding.proposing(Action::Apply(Apply { manifest })))
}

/// Many a StatefulSet never had its Service and needs none. So this takes a sign that it is missed.
fn ungoverned<'a>(case: &DiagnosisInput<'a>, workload: Workload<'a>) -> Option<Finding> {
    let name = governor(workload).filter(|name| !name.is_empty() && case.service(name).is_none())?;
    let is_unreachable = case.services(workload).is_empty() && !ports::declared(workload).is_empty();
    let is_missed = case.memory.routes.contains_key(name) || is_unreachable && case.is_another_crashing(workload);
    let evidence = format!(
        "it is the serviceName of StatefulSet {}, and does not exist",
        workload.name()
    );
    is_missed.then(|| {
        Finding::new(kinds::SERVICE, name, Cause::MissingService, evidence)
            .hurting(workload)
            .certain_if(false)
    })
}

fn misspelt<'a>(case: &DiagnosisInput<'a>, caller: Workload<'a>, call: &Call<'_>) -> Option<Finding> {
    let (host, (map, key)) = (call.service, call.source.filter(|_| call.is_explicit)?);
    let names = case.snapshot.services.iter().map(|seen| index::name(&seen.metadata));
    let near = names.filter(|name| host.contains(name) || strsim::damerau_levenshtein(name, host) <= 2);
    let nearest = near.max_by_key(|name| name.len())?;
    let evidence = format!("{} calls {host}, and there is no such Service", caller.name());
    let finding = Finding::new(kinds::CONFIG_MAP, map, Cause::BadSetting, evidence).hurting(caller);
    let finding = finding.certain_if(fails(case, caller));
    let written = case.index.config_maps.get(map)?.data.as_ref()?.get(key)?;
    // An address with a password in it would be repeated in the action.
    if written.contains(['@', '=']) {
        return Some(finding);
    }
    let (scheme, rest) = written.split_at(written.find("://").unwrap_or(0));
    let mended = format!("{scheme}{}", rest.replacen(host, nearest, 1));
    let finding = finding.proposing(patch(kinds::CONFIG_MAP, map, json!({"data": {key: mended}})));
    Some(Finding {
        then: vec![restart(caller)],
        ..finding
    })
}
