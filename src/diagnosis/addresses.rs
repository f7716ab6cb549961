//! A URL in a workload's environment that names no Service.

use k8s_openapi::api::core::v1::EnvVar;
use kube::ResourceExt;
use serde_json::json;

use super::{Case, patch, restart, services};
use crate::{
    health::Workload,
    model::{
        action::{Action, Apply},
        cause::Cause,
        finding::Finding,
        kinds,
    },
    snapshot::Snapshot,
};

pub struct Address {
    /// A bare name, which only a Service of the namespace can have.
    pub host: String,
    url: http::Uri,
    /// The ConfigMap and the key that it is read from.
    source: Option<(String, String)>,
}

pub fn of(snapshot: &Snapshot, workload: Workload<'_>) -> Vec<Address> {
    let read = |env: &EnvVar| {
        let reference = env.value_from.as_ref().and_then(|from| from.config_map_key_ref.as_ref());
        let stored = reference.and_then(|reference| {
            snapshot.configmaps.iter().find(|map| map.name_any() == reference.name)?.data.as_ref()?.get(&reference.key)
        });
        let url: http::Uri = env.value.as_ref().or(stored).filter(|text| text.contains("://"))?.parse().ok()?;
        let host = url.host().filter(|host| *host != "localhost" && !host.contains(['.', ':']))?.to_owned();
        Some(Address { host, url, source: reference.map(|reference| (reference.name.clone(), reference.key.clone())) })
    };
    let containers = workload.pod_spec().into_iter().flat_map(|spec| &spec.containers);
    containers.flat_map(|container| container.env.iter().flatten()).filter_map(read).collect()
}

pub fn find(case: &Case<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for workload in case.workloads().filter(|_| case.can_read("services")) {
        let is_served = |address: &Address| case.snapshot.services.iter().any(|seen| seen.name_any() == address.host);
        let dead = of(case.snapshot, workload).into_iter().filter(|address| !is_served(address));
        findings.extend(dead.filter_map(|address| explain(case, workload, &address)));
    }
    findings
}

/// A bare name may also be one of the nodes' search domain, so nothing here is certain while requests succeed.
fn explain<'a>(case: &Case<'a>, caller: Workload<'a>, Address { host, url, source }: &Address) -> Option<Finding> {
    let evidence = format!("{} calls {host}, and there is no such Service", caller.name());
    let certain = case.error_rate(caller).is_some_and(|rate| rate > 0.0);
    if let Some(namesake) = Workload::named(case.snapshot, host) {
        let finding = Finding::new(kinds::SERVICE, host, Cause::MissingService, evidence);
        let finding = finding.hurting(caller).certain_if(certain);
        let [port] = services::listens_on(namesake)[..] else { return Some(finding) };
        let manifest = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": host}, "spec": {
            "selector": namesake.selector()?.match_labels.as_ref()?,
            "ports": [{"port": url.port_u16().unwrap_or(if url.scheme_str() == Some("https") { 443 } else { 80 }), "targetPort": port}]}});
        return Some(finding.proposing(Action::Apply(Apply { manifest })));
    }
    let names = case.snapshot.services.iter().map(|seen| seen.name_any());
    let nearest = names
        .filter(|name| host.contains(name) || strsim::damerau_levenshtein(name, host) <= 2)
        .max_by_key(String::len)?;
    let (map, key) = source.as_ref()?;
    let finding = Finding::new(kinds::CONFIG_MAP, map, Cause::BadSetting, evidence).hurting(caller).certain_if(certain);
    let written = case.snapshot.configmaps.iter().find(|seen| seen.name_any() == *map)?.data.as_ref()?.get(key)?;
    // A URL with a password in it would be repeated in the action.
    if written.contains('@') {
        return Some(finding);
    }
    let mended = written.replacen(&format!("://{host}"), &format!("://{nearest}"), 1);
    Some(Finding {
        then: vec![restart(caller)],
        ..finding.proposing(patch(kinds::CONFIG_MAP, map, json!({"data": {key: mended}})))
    })
}
