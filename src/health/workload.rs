//! What Deployments and StatefulSets have in common.

use k8s_openapi::{
    api::{
        apps::v1::{Deployment, DeploymentCondition, StatefulSet},
        core::v1::{Pod, PodSpec, PodTemplateSpec, Service},
    },
    apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta},
};

use crate::{
    model::{
        health::Health,
        kinds::{self, Kind},
        labels,
    },
    snapshot::Snapshot,
};

#[derive(Clone, Copy, Debug)]
pub enum Workload<'a> {
    Deployment(&'a Deployment),
    StatefulSet(&'a StatefulSet),
}

/// Terminating pods are in none of these.
#[derive(Clone, Copy, Debug)]
pub struct Counts {
    pub wanted: i32,
    pub existing: i32,
    pub updated: i32,
    pub ready: i32,
    pub available: i32,
}

impl<'a> Workload<'a> {
    pub fn all(snapshot: &'a Snapshot) -> impl Iterator<Item = Self> {
        let deployments = snapshot.deployments.iter().map(|seen| Self::Deployment(seen));
        deployments.chain(snapshot.statefulsets.iter().map(|seen| Self::StatefulSet(seen)))
    }

    pub fn named(snapshot: &'a Snapshot, name: &str) -> Option<Self> {
        Self::all(snapshot).find(|workload| workload.name() == name)
    }

    pub fn find(snapshot: &'a Snapshot, kind: Kind, name: &str) -> Option<Self> {
        Self::all(snapshot).find(|workload| workload.kind() == kind && workload.name() == name)
    }

    pub fn kind(self) -> Kind {
        match self {
            Self::Deployment(_) => kinds::DEPLOYMENT,
            Self::StatefulSet(_) => kinds::STATEFUL_SET,
        }
    }

    pub fn metadata(self) -> &'a ObjectMeta {
        match self {
            Self::Deployment(deployment) => &deployment.metadata,
            Self::StatefulSet(set) => &set.metadata,
        }
    }

    pub fn name(self) -> &'a str {
        self.metadata().name.as_deref().unwrap_or_default()
    }

    pub fn template(self) -> Option<&'a PodTemplateSpec> {
        match self {
            Self::Deployment(deployment) => deployment.spec.as_ref().map(|spec| &spec.template),
            Self::StatefulSet(set) => set.spec.as_ref().map(|spec| &spec.template),
        }
    }

    pub fn pod_spec(self) -> Option<&'a PodSpec> {
        self.template()?.spec.as_ref()
    }

    /// Whether the Service selects this workload's pods.
    pub fn is_behind(self, service: &Service) -> bool {
        let match_labels = service.spec.as_ref().and_then(|spec| spec.selector.clone());
        let pods = self.template().and_then(|template| template.metadata.as_ref());
        pods.is_some_and(|pods| labels::selects(&LabelSelector { match_labels, match_expressions: None }, pods))
    }

    pub fn selector(self) -> Option<&'a LabelSelector> {
        match self {
            Self::Deployment(deployment) => deployment.spec.as_ref().map(|spec| &spec.selector),
            Self::StatefulSet(set) => set.spec.as_ref().map(|spec| &spec.selector),
        }
    }

    /// Two workloads' selectors may overlap, so a pod that names another owner is not ours.
    pub fn owns(self, pod: &Pod) -> bool {
        pod.metadata.namespace == self.metadata().namespace
            && self.selector().is_some_and(|selector| labels::selects(selector, &pod.metadata))
            && super::pod::workload(pod).is_none_or(|owner| owner == (self.kind(), self.name()))
    }

    pub fn pods(self, snapshot: &Snapshot) -> Vec<&Pod> {
        snapshot.pods.iter().map(|seen| &seen.object).filter(|pod| self.owns(pod)).collect()
    }

    /// A StatefulSet replaces no pod that is not ready, even when its template has been mended.
    pub fn stuck_pods(self, snapshot: &Snapshot) -> Vec<&Pod> {
        self.stuck_among(self.pods(snapshot))
    }

    /// The same, given its pods.
    pub fn stuck_among(self, mut pods: Vec<&Pod>) -> Vec<&Pod> {
        let Self::StatefulSet(set) = self else { return Vec::new() };
        let wanted = set.status.as_ref().and_then(|status| status.update_revision.as_deref());
        let is_outdated = |pod: &Pod| labels::label(&pod.metadata, "controller-revision-hash") != wanted;
        pods.retain(|pod| {
            self.generation_observed() && is_outdated(pod) && super::pod::is_active(pod) && !super::pod::is_ready(pod)
        });
        pods
    }

    pub fn health(self, snapshot: &Snapshot) -> Health {
        super::assess(self, &self.pods(snapshot), super::VERSION_ANNOTATION)
    }

    pub fn generation_observed(self) -> bool {
        let observed = match self {
            Self::Deployment(deployment) => deployment.status.as_ref().and_then(|status| status.observed_generation),
            Self::StatefulSet(set) => set.status.as_ref().and_then(|status| status.observed_generation),
        };
        observed >= self.metadata().generation
    }

    pub fn counts(self) -> Counts {
        let (wanted, rest) = match self {
            Self::Deployment(deployment) => (
                deployment.spec.as_ref().and_then(|spec| spec.replicas),
                (deployment.status.as_ref())
                    .map(|now| [now.replicas, now.updated_replicas, now.ready_replicas, now.available_replicas]),
            ),
            Self::StatefulSet(set) => (
                set.spec.as_ref().and_then(|spec| spec.replicas),
                set.status.as_ref().map(|now| {
                    let available = now.available_replicas.or(now.ready_replicas);
                    // Old versions of Kubernetes counted a finished update's pods as current only.
                    let finished = now.current_replicas.filter(|_| now.current_revision == now.update_revision);
                    [Some(now.replicas), now.updated_replicas.max(finished), now.ready_replicas, available]
                }),
            ),
        };
        let [existing, updated, ready, available] = rest.unwrap_or_default().map(|count| count.unwrap_or(0).max(0));
        Counts { wanted: wanted.unwrap_or(1).max(0), existing, updated, ready, available }
    }

    pub fn condition(self, name: &str) -> Option<&'a DeploymentCondition> {
        let Self::Deployment(deployment) = self else { return None };
        deployment.status.as_ref()?.conditions.iter().flatten().find(|condition| condition.type_ == name)
    }

    pub fn replica_failure(self) -> Option<&'a str> {
        let failure = self.condition("ReplicaFailure").filter(|condition| condition.status == "True")?;
        Some(failure.message.as_deref().unwrap_or_default())
    }
}
