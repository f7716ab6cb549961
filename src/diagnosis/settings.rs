//! Pods that hold an earlier version of a ConfigMap or Secret.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::{Case, addresses, restart};
use crate::{
    clock::Time,
    health::{Workload, pod},
    model::{
        cause::Cause,
        finding::{Finding, Repair},
    },
};

pub fn find(case: &Case<'_>) -> Vec<Finding> {
    let suspect: Vec<String> = addresses::find(case).into_iter().map(|finding| finding.object).collect();
    let check = |workload| {
        let mut stale = case.pods(workload).into_iter().filter_map(|found| Some((found, stale(case, found)?)));
        // A restart would spread a setting that is itself wrong.
        let (found, (source, changed)) = stale.find(|(_, (source, _))| !suspect.contains(source))?;
        let evidence = format!("{source} was changed at {changed}, after pod {} read it", found.name_any());
        Some(Finding::of(workload, Cause::StaleConfig, evidence).repairing(Repair::Restart, restart(workload), None))
    };
    case.workloads().filter_map(check).collect()
}

fn changes<'a>(
    case: &'a Case<'_>,
    read: Vec<(crate::model::kinds::Kind, &'a str)>,
) -> impl Iterator<Item = (String, Time)> {
    read.into_iter().filter_map(|(kind, name)| {
        let source = format!("{}/{name}", kind.name);
        case.history.settings_changed.get(&source).map(|changed| (source, *changed))
    })
}

fn stale(case: &Case<'_>, found: &Pod) -> Option<(String, Time)> {
    found.spec.iter().flat_map(|spec| &spec.containers).find_map(|container| {
        let status = pod::container_statuses(found).find(|status| status.name == container.name)?;
        let started = Time::from(status.state.as_ref()?.running.as_ref()?.started_at.as_ref()?);
        changes(case, pod::settings_of(found, container)).find(|(_, changed)| *changed > started)
    })
}

/// A ConfigMap or Secret of the workload's that is newer than its present release.
pub fn changed_under(case: &Case<'_>, workload: Workload<'_>) -> Option<String> {
    let revisions = case.revisions(workload);
    let current = super::rollback::release(revisions.last()?);
    let began = revisions
        .iter()
        .filter(|revision| super::rollback::release(revision) == current)
        .map(|revision| revision.created)
        .min()?;
    let read = pod::settings_read_at_start(case.pods(workload).first()?);
    changes(case, read).find(|(_, changed)| *changed > began).map(|(source, _)| source)
}
