//! Pods that may hold an earlier version of a ConfigMap or Secret.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Container, Pod, PodSpec};
use kube::ResourceExt;
use serde::Deserialize;

use super::{DiagnosisInput, addresses, restart, rollback};
use crate::{
    diagnosis::types::Finding,
    objects::{
        cause::Cause,
        health::{Workload, pod, revisions},
        kinds::{self, Kind},
        references,
    },
    util::clock::Time,
};

/// The objects of one file are written within this, in any order.
const ONE_APPLY: Duration = Duration::from_secs(2);

/// Kubernetes keeps the time of each writer's last write, and no earlier values. So none of these is certain.
pub fn find(case: &DiagnosisInput<'_>) -> Vec<Finding> {
    let suspect: Vec<String> = addresses::find(case)
        .into_iter()
        .map(|finding| finding.object)
        .collect();
    let check = |workload| {
        let mut stale = case
            .pods(workload)
            .into_iter()
            .filter_map(|found| Some((found, stale(case, found)?)));
        // A restart would spread a setting that is itself wrong.
        let (found, (source, changed)) = stale.find(|(_, (source, _))| !suspect.contains(source))?;
        let evidence = format!(
            "{source} was written at {changed}, after pod {} read it",
            found.name_any()
        );
        let finding = Finding::of(workload, Cause::StaleConfig, evidence).certain_if(false);
        let why = "a restart cannot be taken back, and the new value may be wrong";
        Some(finding.proposing(restart(workload)).hindered(why.to_owned()))
    };
    case.workloads().filter_map(check).collect()
}

/// The keys that the container takes from the object, unless it takes them all.
fn keys_read<'a>(container: &'a Container, kind: Kind, name: &str) -> Option<Vec<&'a str>> {
    let sources = container.env.iter().flatten().filter_map(|env| env.value_from.as_ref());
    let keys: Vec<&str> = sources
        .filter_map(|from| match kind {
            kinds::CONFIG_MAP => from.config_map_key_ref.as_ref().map(|it| (&it.name, &it.key)),
            _ => from.secret_key_ref.as_ref().map(|it| (&it.name, &it.key)),
        })
        .filter_map(|(object, key)| (object == name).then_some(key.as_str()))
        .collect();
    let is_taken_whole = container.env_from.iter().flatten().any(|from| match kind {
        kinds::CONFIG_MAP => from.config_map_ref.as_ref().is_some_and(|it| it.name == name),
        _ => from.secret_ref.as_ref().is_some_and(|it| it.name == name),
    });
    (!is_taken_whole && !keys.is_empty()).then_some(keys)
}

fn written_at(case: &DiagnosisInput<'_>, source: &str, keys: Option<Vec<&str>>) -> Option<Time> {
    match keys.zip(case.history.keys_changed.get(source)) {
        Some((keys, times)) => keys.iter().filter_map(|key| times.get(*key)).max().copied(),
        None => case.history.settings_changed.get(source).copied(),
    }
}

fn stale(case: &DiagnosisInput<'_>, found: &Pod) -> Option<(String, Time)> {
    found.spec.iter().flat_map(pod::long_running).find_map(|container| {
        let status = pod::container_statuses(found).find(|status| status.name == container.name)?;
        let started = Time::from(status.state.as_ref()?.running.as_ref()?.started_at.as_ref()?);
        pod::settings_of(found, container).into_iter().find_map(|(kind, name)| {
            let source = format!("{}/{name}", kind.name);
            let changed = written_at(case, &source, keys_read(container, kind, name))?;
            (changed > started).then_some((source, changed))
        })
    })
}

/// The workload's ConfigMaps and Secrets that were written after its present release began, the latest first.
pub fn changed_under(case: &DiagnosisInput<'_>, workload: Workload<'_>) -> Vec<String> {
    let known = workload.pod_spec().zip(rollback::released_at(case, workload));
    known
        .map(|(spec, began)| written_after(case, spec, began))
        .unwrap_or_default()
}

/// Those that the release before also reads, and that none of its pods is known to have started with.
pub fn untried_by_the_last_release<'a>(case: &DiagnosisInput<'a>, workload: Workload<'a>) -> Vec<String> {
    let Ok(earlier) = rollback::target(case, workload) else {
        return Vec::new();
    };
    let spec: PodSpec = Deserialize::deserialize(&earlier.template["spec"]).unwrap_or_default();
    let its_own = case
        .all_pods(workload)
        .into_iter()
        .filter(|it| revisions::of_pod(it) == Some(&earlier.name));
    let last_start = its_own
        .filter(|found| pod::is_ready(found))
        .map(pod::created_at)
        .max()
        .unwrap_or_default();
    written_after(case, &spec, last_start.max(earlier.created) + ONE_APPLY)
}

fn written_after(case: &DiagnosisInput<'_>, spec: &PodSpec, time: Time) -> Vec<String> {
    let maps = references::config_maps(spec).map(|(name, key)| (kinds::CONFIG_MAP, name, key));
    let secrets = references::secrets(spec).map(|name| (kinds::SECRET, name, None));
    let written = maps.chain(secrets).filter_map(|(kind, name, key)| {
        let source = format!("{}/{name}", kind.name);
        Some((
            written_at(case, &source, key.map(|key| vec![key])).filter(|at| *at > time)?,
            source,
        ))
    });
    let mut written: Vec<(Time, String)> = written.collect();
    written.sort();
    let mut sources: Vec<String> = written.into_iter().rev().map(|(_, source)| source).collect();
    sources.dedup();
    sources
}
