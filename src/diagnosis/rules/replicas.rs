//! A scaler that has failed, and a workload that wants no replicas.

use kube::ResourceExt;
use serde_json::json;

use super::{DiagnosisInput, patch, scale};
use crate::{
    diagnosis::types::Finding,
    objects::{
        cause::Cause,
        health::Workload,
        kinds,
        scaler::{RETRY, Stage},
    },
};

pub fn find(case: &DiagnosisInput<'_>) -> Vec<Finding> {
    case.workloads().filter_map(|workload| check(case, workload)).collect()
}

fn check<'a>(case: &DiagnosisInput<'a>, workload: Workload<'a>) -> Option<Finding> {
    let scaler = case.scaler(workload);
    if let Some(scaler) = scaler.filter(|scaler| scaler.stage() == Stage::Failed) {
        let reason = scaler
            .status
            .as_ref()
            .and_then(|status| status.state.details.as_ref()?.reason.as_deref());
        let (name, evidence) = (
            scaler.name_any(),
            format!("the scaler failed: {}", reason.unwrap_or_default()),
        );
        let retry = patch(
            kinds::SCALER,
            &name,
            json!({"metadata": {"annotations": {RETRY: "true"}}}),
        );
        return Some(
            Finding::new(kinds::SCALER, &name, Cause::ScalerFailed, evidence)
                .hurting(workload)
                .proposing(retry),
        );
    }
    let is_idle = workload.counts().wanted == 0 && scaler.is_none_or(|scaler| scaler.spec.replicas == 0);
    let service = case
        .services(workload)
        .first()
        .filter(|_| is_idle && case.is_all_that_serves(workload))?;
    let evidence = format!("it wants no replicas, and Service {} selects it", service.name_any());
    let finding = Finding::of(workload, Cause::ScaledToZero, evidence).certain_if(false);
    Some(finding.proposing(scale(workload, last_size(case, workload).unwrap_or(1))))
}

/// Kubernetes words it as "Scaled down replica set web-5d from 2 to 0".
fn last_size(case: &DiagnosisInput<'_>, workload: Workload<'_>) -> Option<i32> {
    let events = case.events(workload.kind().name, workload.name());
    events
        .iter()
        .rev()
        .find_map(|event| event.message.strip_suffix(" to 0")?.rsplit(' ').next()?.parse().ok())
}
