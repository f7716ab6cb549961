//! What Deployments and StatefulSets have in common.

use k8s_openapi::{
    api::{
        apps::v1::{Deployment, DeploymentCondition, StatefulSet},
        core::v1::{Pod, PodSpec, PodTemplateSpec, Service},
    },
    apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta},
};
use serde_json::{Value, json};

use super::{
    pod,
    state::{Health, State},
    stateful_set,
};
use crate::{
    objects::{
        kinds::{self, Kind},
        labels,
        snapshot::Snapshot,
    },
    util::clock::Time,
};

#[derive(Clone, Copy, Debug)]
pub enum Workload<'a> {
    Deployment(&'a Deployment),
    StatefulSet(&'a StatefulSet),
}

/// A Deployment counts no terminating pod. A StatefulSet counts one as existing, and perhaps as ready and available.
#[derive(Clone, Copy, Debug)]
pub struct Counts {
    pub wanted: i32,
    pub existing: i32,
    pub updated: i32,
    /// The replicas of an earlier revision that a partition or `OnDelete` leaves as they are.
    pub held: i32,
    pub ready: i32,
    pub available: i32,
}

impl Counts {
    /// Whether an update has reached all the replicas that it is meant to.
    pub fn is_updated(self) -> bool {
        self.updated >= self.wanted - self.held
    }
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
        let pods = self.template().and_then(|template| template.metadata.as_ref());
        pods.is_some_and(|pods| labels::service_selects(service, pods))
    }

    pub fn selector(self) -> Option<&'a LabelSelector> {
        match self {
            Self::Deployment(deployment) => deployment.spec.as_ref().map(|spec| &spec.selector),
            Self::StatefulSet(set) => set.spec.as_ref().map(|spec| &spec.selector),
        }
    }

    /// Selectors may overlap, so a pod that names another owner is not ours. A Job's pod often has its app's labels.
    pub fn owns(self, found: &Pod) -> bool {
        let may_be_ours = match pod::workload(found) {
            Some(owner) => owner == (self.kind(), self.name()),
            None => pod::controller(found).is_none_or(|owner| owner.kind == kinds::REPLICA_SET.name),
        };
        may_be_ours
            && found.metadata.namespace == self.metadata().namespace
            && self
                .selector()
                .is_some_and(|selector| labels::selects(selector, &found.metadata))
    }

    pub fn pods(self, snapshot: &Snapshot) -> Vec<&Pod> {
        snapshot
            .pods
            .iter()
            .map(|seen| &seen.object)
            .filter(|pod| self.owns(pod))
            .collect()
    }

    /// A StatefulSet replaces no pod that is not ready, even when its template has been mended.
    pub fn is_stuck(self, found: &Pod) -> bool {
        let Self::StatefulSet(set) = self else { return false };
        self.generation_observed()
            && stateful_set::awaits_update(set, found)
            && pod::is_active(found)
            && !pod::is_ready(found)
    }

    pub fn health(self, snapshot: &Snapshot) -> Health {
        let events = snapshot.events.iter().map(|seen| &seen.object);
        super::assess_with_events(self, &self.pods(snapshot), events, super::VERSION_ANNOTATION)
    }

    /// For a grade, which needs the template on every replica: a partition or `OnDelete` could hide a broken one.
    pub fn rolled_out_health(self, snapshot: &Snapshot) -> Health {
        let (mut health, counts) = (self.health(snapshot), self.counts());
        if counts.held > 0 {
            health.healthy = false;
            health.score = health
                .score
                .min(super::available_share(&[self]) * super::discount(State::DuringDeploy));
            health.reasons.push(format!(
                "the update strategy keeps {} replicas on an earlier template",
                counts.held
            ));
        }
        health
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
                (deployment.status.as_ref()).map(|now| {
                    [
                        now.replicas,
                        now.updated_replicas,
                        now.ready_replicas,
                        now.available_replicas,
                    ]
                }),
            ),
            Self::StatefulSet(set) => (
                set.spec.as_ref().and_then(|spec| spec.replicas),
                set.status.as_ref().map(|now| {
                    let available = now.available_replicas.or(now.ready_replicas);
                    // Old versions of Kubernetes counted a finished update's pods as current only.
                    let finished = now
                        .current_replicas
                        .filter(|_| now.current_revision == now.update_revision);
                    [
                        Some(now.replicas),
                        now.updated_replicas.max(finished),
                        now.ready_replicas,
                        available,
                    ]
                }),
            ),
        };
        let [existing, updated, ready, available] = rest.unwrap_or_default().map(|count| count.unwrap_or(0).max(0));
        let wanted = wanted.unwrap_or(1).max(0);
        let held = match self {
            Self::Deployment(_) => 0,
            Self::StatefulSet(set) => (existing.min(wanted) - updated).clamp(0, stateful_set::exempt_replicas(set)),
        };
        Counts {
            wanted,
            existing,
            updated,
            held,
            ready,
            available,
        }
    }

    pub fn is_paused(self) -> bool {
        matches!(self, Self::Deployment(found) if found.spec.as_ref().is_some_and(|spec| spec.paused == Some(true)))
    }

    pub fn condition(self, name: &str) -> Option<&'a DeploymentCondition> {
        let Self::Deployment(deployment) = self else {
            return None;
        };
        deployment
            .status
            .as_ref()?
            .conditions
            .iter()
            .flatten()
            .find(|condition| condition.type_ == name)
    }

    pub fn replica_failure(self) -> Option<&'a str> {
        let failure = self
            .condition("ReplicaFailure")
            .filter(|condition| condition.status == "True")?;
        Some(failure.message.as_deref().unwrap_or_default())
    }
}

/// The patch of `kubectl rollout restart`.
pub fn restart_patch(now: Time) -> Value {
    json!({"spec": {"template": {"metadata": {"annotations": {"kubectl.kubernetes.io/restartedAt": now}}}}})
}
