//! Whether what a workload calls is there to be called.

use super::{DiagnosisInput, index, ports};
use crate::objects::health::{Workload, pod};

/// The first thing that it calls which is down, as `Kind/name`.
pub fn broken<'a>(case: &DiagnosisInput<'a>, workload: Workload<'a>) -> Option<String> {
    // Two that call each other would otherwise excuse each other.
    let calls_back = |upstream| {
        case.upstreams(upstream)
            .iter()
            .any(|other| other.name() == workload.name())
    };
    let mut upstreams = case.upstreams(workload).into_iter();
    if let Some(down) = upstreams.find(|upstream| case.is_down(*upstream) && !calls_back(*upstream)) {
        return Some(format!("{}/{}", down.kind().name, down.name()));
    }
    let mut of_others = case.calls(workload).iter().filter(|call| {
        call.service != workload.name() && !case.behind(call.service).iter().any(|it| it.name() == workload.name())
    });
    let call = of_others.find(|call| match case.service(call.service) {
        None => {
            (call.is_explicit || call.port.is_some())
                && case.can_read("services")
                && case.workload(call.service).is_some()
        }
        Some(service) => {
            let pods = index::selector(service).map(|selector| case.index.pods_by_label.select(selector));
            let is_empty = pods.is_some_and(|pods| !pods.into_iter().any(pod::is_active));
            is_empty || ports::is_refused(case, call.service)
        }
    })?;
    Some(format!("Service/{}", call.service))
}

/// These workloads, and all that call them, however indirectly.
pub fn with_callers<'a>(case: &DiagnosisInput<'a>, mut names: Vec<&'a str>) -> Vec<&'a str> {
    loop {
        let calls_one = |found: &Workload<'a>| case.upstreams(*found).iter().any(|it| names.contains(&it.name()));
        let callers = case
            .workloads()
            .filter(|found| !names.contains(&found.name()))
            .filter(calls_one);
        let callers: Vec<&str> = callers.map(Workload::name).collect();
        if callers.is_empty() {
            return names;
        }
        names.extend(callers);
    }
}
