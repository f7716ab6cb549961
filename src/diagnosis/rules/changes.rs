//! Requests that fail at a healthy workload, whose latest release is then the suspect.

use super::{DiagnosisInput, rollback};
use crate::{
    diagnosis::types::Finding,
    objects::{cause::Cause, health::Workload},
};

pub fn find(case: &DiagnosisInput<'_>) -> Vec<Finding> {
    case.workloads()
        .filter(|found| case.is_where_errors_begin(*found))
        .filter_map(|found| check(case, found))
        .collect()
}

fn check<'a>(case: &DiagnosisInput<'a>, workload: Workload<'a>) -> Option<Finding> {
    let earlier = rollback::target(case, workload)
        .ok()
        .filter(|_| case.health(workload).healthy)?;
    let now = serde_json::json!(workload.pod_spec());
    let differs = |field: &str| earlier.template["spec"][field] != now[field];
    let cause = if differs("dnsPolicy") || differs("dnsConfig") {
        Cause::DnsPolicy
    } else {
        Cause::BadSetting
    };
    let evidence = format!(
        "{:.0}% of its requests fail, those of what it calls do not, and it has changed since revision {}",
        case.error_rate(workload)? * 100.0,
        earlier.number
    );
    Some(rollback::propose(
        case,
        workload,
        Finding::of(workload, cause, evidence).certain_if(false),
    ))
}
