//! What a Fault may have broken, so that a policy does not take it for a real failure.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use crate::{
    diagnosis::rules::{DiagnosisInput, dependencies},
    faults::{
        crd::{Fault, INJECTED, RECOVERED, REVERTED, Target, TargetKind},
        rules::{reach, victims},
    },
    objects::{
        health::{Workload, pod},
        references,
        undo::record::Edit,
    },
};

/// A container waits five minutes at most before its next start.
const LONGEST_RECOVERY: Duration = Duration::from_secs(360);
/// The workloads that call a recovered one need a moment more, and so do the samples of CPU use.
const AFTER_RECOVERY: Duration = Duration::from_secs(30);

pub struct Reach {
    pub uid: String,
    /// In words.
    pub name: String,
    /// It is in force, and has `allowRepairs`.
    pub invites_repairs: bool,
    pub edit: Option<Edit>,
    object: String,
    workloads: Vec<String>,
}

impl Reach {
    /// `None` for a Fault that cannot show in this namespace, or no longer can.
    pub fn of(fault: &Fault, system_namespace: &str, namespace: &str, case: &DiagnosisInput<'_>) -> Option<Self> {
        let is_here = reach::target_namespace(fault, system_namespace)
            .ok()?
            .is_none_or(|target| target == namespace);
        let since = |name: &str| {
            let condition = fault
                .status
                .as_ref()?
                .conditions
                .get(name)
                .filter(|_| fault.holds(name))?;
            Some(case.now.since(condition.last_transition_time))
        };
        let lingers = match since(RECOVERED) {
            Some(time) => time < AFTER_RECOVERY,
            None => fault.holds(INJECTED) && since(REVERTED).is_some_and(|time| time < LONGEST_RECOVERY),
        };
        let is_over = fault.phase().is_over();
        if !is_here || fault.spec.dry_run || is_over && !lingers {
            return None;
        }
        let target = &fault.spec.target;
        let mut hit = hit(target, case);
        let owners = fault
            .victims()
            .iter()
            .filter_map(|victim| victims::workload_of(&victim.owner, case.snapshot));
        hit.extend(owners.map(Workload::name));
        hit.extend(fault.spec.peer.iter().flat_map(|peer| self::hit(peer, case)));
        Some(Self {
            uid: fault.uid().unwrap_or_default(),
            // An episode's Fault is its secret.
            name: fault
                .episode(system_namespace)
                .map_or(format!("Fault {}", fault.name_any()), |_| "an episode".to_owned()),
            invites_repairs: fault.spec.allow_repairs && !is_over,
            edit: fault.edit(),
            object: format!("{}/{}", target.kind.kind().name, target.name),
            workloads: dependencies::with_callers(case, hit)
                .into_iter()
                .map(str::to_owned)
                .collect(),
        })
    }

    pub fn touches(&self, object: &str, workloads: &[String]) -> bool {
        self.object == object || workloads.iter().any(|name| self.workloads.contains(name))
    }
}

fn hit<'a>(target: &Target, case: &DiagnosisInput<'a>) -> Vec<&'a str> {
    let owners = |pods: Vec<&'a Pod>| {
        pods.into_iter()
            .filter_map(pod::workload)
            .map(|(_, name)| name)
            .collect()
    };
    let reads = |found: &Workload<'_>| {
        found
            .pod_spec()
            .into_iter()
            .flat_map(references::config_maps)
            .any(|it| it.0 == target.name)
    };
    match target.kind {
        TargetKind::Deployment | TargetKind::StatefulSet => {
            Vec::from_iter(case.workload(&target.name).map(Workload::name))
        }
        TargetKind::Pod | TargetKind::DaemonSet | TargetKind::Job => {
            owners(victims::pods_of(target, case.snapshot).unwrap_or_default())
        }
        TargetKind::ConfigMap => case.workloads().filter(reads).map(Workload::name).collect(),
        TargetKind::Service => {
            let before = case
                .memory
                .routes
                .get(&target.name)
                .and_then(|route| case.workload(&route.workload));
            case.behind(&target.name)
                .iter()
                .copied()
                .chain(before)
                .map(Workload::name)
                .collect()
        }
        TargetKind::Node => {
            let pods = case.snapshot.pods.iter().map(|seen| &seen.object);
            owners(
                pods.filter(|found| pod::node_name(found) == Some(&target.name))
                    .collect(),
            )
        }
    }
}
