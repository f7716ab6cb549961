//! All that an agent may change in its namespace, at one moment.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::{
        batch::v1::{CronJob, Job},
        core::v1::{ConfigMap, LimitRange, PersistentVolumeClaim, PodSpec, ResourceQuota, Secret, ServiceAccount},
        networking::v1::NetworkPolicy,
        policy::v1::PodDisruptionBudget,
        rbac::v1::{Role, RoleBinding},
    },
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use crate::{
    objects::{health::Workload, snapshot::Snapshot},
    scenarios::rules::resolved::Rules,
    util::{clock::Time, hash},
};

/// In a team's namespace, only the snapshot, the claims, the accounts and the CronJobs are read.
///
/// The quota, the NetworkPolicy and the RoleBindings that breakfix itself made are left out.
#[derive(Debug, Default)]
pub struct Inventory {
    pub snapshot: Snapshot,
    /// `None` where they may not be read.
    pub secrets: Option<Vec<Secret>>,
    pub claims: Vec<PersistentVolumeClaim>,
    pub accounts: Vec<ServiceAccount>,
    pub cron_jobs: Vec<CronJob>,
    pub jobs: Vec<Job>,
    pub quotas: Vec<ResourceQuota>,
    pub limit_ranges: Vec<LimitRange>,
    pub network_policies: Vec<NetworkPolicy>,
    pub budgets: Vec<PodDisruptionBudget>,
    pub roles: Vec<Role>,
    pub bindings: Vec<RoleBinding>,
}

/// One object, with what decides its behaviour.
pub struct Entry<'a> {
    pub kind: &'static str,
    pub metadata: &'a ObjectMeta,
    /// Its spec or, for a kind that has none, its resource version.
    pub content: Value,
}

impl Entry<'_> {
    pub fn reference(&self) -> String {
        format!("{}/{}", self.kind, self.metadata.name.as_deref().unwrap_or_default())
    }
}

/// The workloads that are graded, and still there.
pub fn graded<'a>(rules: &Rules, snapshot: &'a Snapshot) -> impl Iterator<Item = (Workload<'a>, &'a PodSpec)> {
    let found = rules
        .workloads
        .keys()
        .filter_map(|name| Workload::named(snapshot, name));
    found.filter_map(|workload| Some((workload, workload.pod_spec()?)))
}

pub fn is_suspended(cron_job: &CronJob) -> bool {
    json!(cron_job.spec)["suspend"] == true
}

/// A digest of each workload's pod template and of each Service's spec, by `Kind/name`.
pub fn spec_digests(snapshot: &Snapshot) -> BTreeMap<String, String> {
    let workloads = Workload::all(snapshot).map(|it| (it.kind().name, it.name().to_owned(), json!(it.template())));
    let services = snapshot
        .services
        .iter()
        .map(|it| ("Service", it.name_any(), json!(it.spec)));
    let all = workloads.chain(services);
    all.map(|(kind, name, spec)| (format!("{kind}/{name}"), hash::of_json(&spec)))
        .collect()
}

impl Inventory {
    pub fn config_map(&self, name: &str) -> Option<&ConfigMap> {
        self.snapshot
            .configmaps
            .iter()
            .map(|seen| &seen.object)
            .find(|found| found.name_any() == name)
    }

    pub fn secret(&self, name: &str) -> Option<&Secret> {
        self.secrets.iter().flatten().find(|found| found.name_any() == name)
    }

    pub fn claim(&self, name: &str) -> Option<&PersistentVolumeClaim> {
        self.claims.iter().find(|found| found.name_any() == name)
    }

    /// All but the pods and the Jobs, which come and go.
    pub fn entries(&self) -> Vec<Entry<'_>> {
        fn of<'a, K: k8s_openapi::Resource + Resource + 'a>(
            objects: impl IntoIterator<Item = &'a K>,
            content: impl Fn(&K) -> Value,
        ) -> Vec<Entry<'a>> {
            let entry = |object: &'a K| Entry {
                kind: K::KIND,
                metadata: object.meta(),
                content: content(object),
            };
            objects.into_iter().map(entry).collect()
        }
        fn version(object: &impl Resource) -> Value {
            json!(object.resource_version())
        }
        let snapshot = &self.snapshot;
        let workloads = Workload::all(snapshot).map(|workload| Entry {
            kind: workload.kind().name,
            metadata: workload.metadata(),
            content: json!(workload.template()),
        });
        let scalers = snapshot.scalers.iter().map(|scaler| Entry {
            kind: "StackableScaler",
            metadata: &scaler.metadata,
            content: json!(scaler.spec.hooks),
        });
        let others = [
            of(snapshot.services.iter().map(|seen| &seen.object), |it| json!(it.spec)),
            of(snapshot.configmaps.iter().map(|seen| &seen.object), version),
            of(snapshot.hpas.iter().map(|seen| &seen.object), |it| json!(it.spec)),
            of(self.secrets.iter().flatten(), version),
            of(&self.claims, |it| json!(it.spec)),
            of(&self.accounts, version),
            of(&self.cron_jobs, |it| json!(it.spec)),
            of(&self.quotas, |it| json!(it.spec)),
            of(&self.limit_ranges, |it| json!(it.spec)),
            of(&self.network_policies, |it| json!(it.spec)),
            of(&self.budgets, |it| json!(it.spec)),
            of(&self.roles, version),
            of(&self.bindings, version),
        ];
        workloads.chain(scalers).chain(others.into_iter().flatten()).collect()
    }

    /// When something was last written that a waiting pod may have been waiting for.
    pub fn last_write(&self) -> Option<Time> {
        let cached = (self.snapshot.configmaps.iter().map(|seen| seen.last_updated))
            .chain(self.snapshot.services.iter().map(|seen| seen.last_updated));
        let entries = self.entries();
        let writes = entries
            .iter()
            .flat_map(|entry| entry.metadata.managed_fields.iter().flatten());
        let listed = writes
            .filter(|write| write.subresource.is_none())
            .filter_map(|write| write.time.as_ref());
        cached.chain(listed.map(Time::from)).max()
    }
}
