//! Whether what stands behind a fault's target is healthy again.

use std::collections::BTreeSet;

use super::{
    harm,
    victims::{self, active_pods},
};
use crate::{
    faults::crd::{Target, TargetKind, Victim},
    objects::{
        health::{Workload, pod},
        references,
        snapshot::Snapshot,
    },
};

/// Each but the first with its reason, in words. Of several parts, the greatest is the verdict on the whole.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Recovery {
    Recovered,
    NothingToJudge(String),
    NotYet(String),
    /// The time for watching is up.
    GaveUp(String),
}

pub fn of_target(target: &Target, hit: &[Victim], snapshot: &Snapshot) -> Recovery {
    let verdicts = owners(target, hit, snapshot)
        .into_iter()
        .map(|owner| of_owner(&owner, snapshot));
    verdicts
        .max()
        .unwrap_or_else(|| Recovery::NothingToJudge(format!("no workload stands behind {target}")))
}

/// Each as `Deployment/web`.
fn owners(target: &Target, hit: &[Victim], snapshot: &Snapshot) -> BTreeSet<String> {
    let name = |workload: Workload<'_>| format!("{}/{}", workload.kind().name, workload.name());
    let workloads = victims::workloads(snapshot);
    match target.kind {
        TargetKind::Pod => hit.iter().map(|victim| victim.owner.clone()).collect(),
        TargetKind::ConfigMap => {
            // The undo may just have deleted a workload's only pod.
            let awaits_a_reader = |workload: &Workload<'_>| {
                let mut read = workload.pod_spec().into_iter().flat_map(references::config_maps);
                workload.counts().wanted > 0 && read.any(|(used, _)| used == target.name)
            };
            let readers = harm::readers(&target.name, snapshot).map(pod::owner);
            readers.chain(workloads.filter(awaits_a_reader).map(name)).collect()
        }
        TargetKind::Service => {
            let service = harm::service(&target.name, snapshot);
            let service = service.filter(|found| found.spec.as_ref().is_some_and(|spec| spec.selector.is_some()));
            workloads
                .filter(|workload| service.is_some_and(|service| workload.is_behind(service)))
                .map(name)
                .collect()
        }
        kind => [format!("{}/{}", kind.kind().name, target.name)].into(),
    }
}

fn of_owner(owner: &str, snapshot: &Snapshot) -> Recovery {
    if let Some(workload) = victims::workload_of(owner, snapshot) {
        let health = workload.health(snapshot);
        return match health.healthy {
            true => Recovery::Recovered,
            false => Recovery::NotYet(format!("{owner} is not healthy: {}", health.reasons.join("; "))),
        };
    }
    match active_pods(snapshot)
        .filter(|found| pod::owner(found) == owner)
        .map(pod::is_ready)
        .min()
    {
        Some(true) => Recovery::Recovered,
        Some(false) => Recovery::NotYet(format!("a pod of {owner} is not ready")),
        None => Recovery::NothingToJudge(format!("{owner} has gone, or has no pod")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        objects::snapshot::Cached,
        testing::{deployment, object},
    };

    #[test]
    fn pods_have_recovered_only_when_every_owner_is_seen_to_have() {
        let deployments = [deployment("web", 2, 2), deployment("db", 2, 1)]
            .map(Cached::share)
            .into();
        let snapshot = Snapshot {
            deployments,
            ..Snapshot::default()
        };
        let verdict = |owners: &[&str]| {
            let hit: Vec<Victim> = owners
                .iter()
                .map(|owner| object(json!({"name": "", "uid": "", "owner": owner})))
                .collect();
            of_target(&object(json!({"kind": "Pod", "selector": "tier"})), &hit, &snapshot)
        };
        assert_eq!(verdict(&["Deployment/web"]), Recovery::Recovered);
        let mixed = verdict(&["Deployment/web", "Deployment/db", "Pod/lost"]);
        assert!(matches!(mixed, Recovery::NotYet(why) if why.starts_with("Deployment/db is not healthy")));
        let lost = Recovery::NothingToJudge("Pod/lost has gone, or has no pod".to_owned());
        assert_eq!(verdict(&["Deployment/web", "Pod/lost"]), lost);
    }

    #[test]
    fn a_config_maps_reader_is_awaited_while_it_has_no_pod() {
        let verdict = |wanted, available| {
            let mut web = deployment("web", wanted, available);
            let volumes = json!([{"name": "v", "configMap": {"name": "settings"}}]);
            web.spec.as_mut().unwrap().template = object(json!({"spec": {"containers": [], "volumes": volumes}}));
            let snapshot = Snapshot {
                deployments: vec![Cached::share(web)],
                ..Snapshot::default()
            };
            of_target(
                &object(json!({"kind": "ConfigMap", "name": "settings"})),
                &[],
                &snapshot,
            )
        };
        assert!(matches!(verdict(1, 0), Recovery::NotYet(_)));
        assert!(matches!(verdict(0, 0), Recovery::NothingToJudge(_)));
    }
}
