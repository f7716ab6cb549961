//! The health of everything in a snapshot, in time that grows in step with its size.

use std::collections::{BTreeMap, HashMap, HashSet};

use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{Event, Pod, Service},
};
use serde::Serialize;

use super::{NO_REPLICAS, PodIndex, VERSION_ANNOTATION, Workload, other_pods, pod, state::Health};
use crate::objects::{labels, snapshot::Snapshot};

#[derive(Debug, Serialize)]
pub struct Row {
    pub name: String,
    pub namespace: String,
    pub kind: String,
    #[serde(flatten)]
    pub health: Health,
}

pub struct Options<'a> {
    /// The label whose value is a Deployment's identity.
    pub group_by: Option<&'a str>,
    pub version_annotation: &'a str,
    /// If not, a pod that names an absent Deployment or StatefulSet was left out with it.
    pub has_all_workloads: bool,
    /// If not, nothing says that a workload with no replicas is not needed.
    pub has_all_services: bool,
}

impl Default for Options<'_> {
    fn default() -> Self {
        Self {
            group_by: None,
            version_annotation: VERSION_ANNOTATION,
            has_all_workloads: true,
            has_all_services: true,
        }
    }
}

/// A row for each Deployment and StatefulSet, and for each other owner with a pod in trouble. Sorted by name.
pub fn rows(snapshot: &Snapshot, options: &Options<'_>) -> Vec<Row> {
    let reporter = Reporter::new(snapshot, options);
    let mut rows = Vec::new();
    let mut groups: BTreeMap<(&str, &str), Vec<&Deployment>> = BTreeMap::new();
    for workload in Workload::all(snapshot) {
        match (
            workload,
            options.group_by.and_then(|key| labels::label(workload.metadata(), key)),
        ) {
            (Workload::Deployment(member), Some(identity)) => {
                groups.entry((namespace(workload), identity)).or_default().push(member);
            }
            _ => rows.push(reporter.row(workload)),
        }
    }
    rows.extend(groups.into_iter().map(|((namespace, identity), members)| Row {
        name: identity.to_owned(),
        namespace: namespace.to_owned(),
        kind: "Deployment".to_owned(),
        health: reporter.group_health(&members),
    }));
    rows.extend(
        other_pods::troubled(&reporter.other_pods())
            .into_iter()
            .map(|(owner, health)| Row {
                name: owner.name.to_owned(),
                namespace: owner.namespace.to_owned(),
                kind: owner.kind.to_owned(),
                health,
            }),
    );
    rows.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
    rows
}

fn namespace(workload: Workload<'_>) -> &str {
    workload.metadata().namespace.as_deref().unwrap_or_default()
}

struct Reporter<'a> {
    snapshot: &'a Snapshot,
    options: &'a Options<'a>,
    pods: PodIndex<'a>,
    /// By the name of the object that they are about.
    events: HashMap<Option<&'a str>, Vec<&'a Event>>,
    unserved: ServiceIndex<'a>,
}

impl<'a> Reporter<'a> {
    fn new(snapshot: &'a Snapshot, options: &'a Options<'a>) -> Self {
        let mut events: HashMap<_, Vec<&Event>> = HashMap::new();
        for event in &snapshot.events {
            events
                .entry(event.involved_object.name.as_deref())
                .or_default()
                .push(&event.object);
        }
        let pods = PodIndex::new(snapshot.pods.iter().map(|seen| &seen.object));
        Self {
            snapshot,
            options,
            pods,
            events,
            unserved: ServiceIndex::unserved(snapshot),
        }
    }

    fn row(&self, workload: Workload<'a>) -> Row {
        Row {
            name: workload.name().to_owned(),
            namespace: namespace(workload).to_owned(),
            kind: workload.kind().name.to_owned(),
            health: self.health(workload),
        }
    }

    fn health(&self, workload: Workload<'a>) -> Health {
        let events = self.events.get(&Some(workload.name())).into_iter().flatten().copied();
        let pods = self.pods.of(workload);
        let health = super::assess_with_events(workload, &pods, events, self.options.version_annotation);
        let is_idle = health.reasons == [NO_REPLICAS]
            && self.options.has_all_services
            && self.unserved.selecting(workload).next().is_none();
        if is_idle {
            Health {
                healthy: true,
                score: 1.0,
                reasons: Vec::new(),
                ..health
            }
        } else {
            health
        }
    }

    fn group_health(&self, members: &[&'a Deployment]) -> Health {
        if let [only] = members {
            return self.health(Workload::Deployment(only));
        }
        let pods: Vec<&Pod> = members
            .iter()
            .flat_map(|member| self.pods.of(Workload::Deployment(member)))
            .collect();
        super::assess_group(members, &pods, self.options.version_annotation)
    }

    /// The pods that no workload's row answers for.
    fn other_pods(&self) -> Vec<&'a Pod> {
        let identity = |found: &'a Pod| (&found.metadata.namespace, &found.metadata.name);
        // A workload's counts leave out a pod that only matches its selector, so its row shows no more than a crash.
        let answered_for: HashSet<_> = Workload::all(self.snapshot)
            .flat_map(|workload| self.pods.of(workload))
            .filter(|found| pod::workload(found).is_some() || pod::is_crashing(found))
            .map(identity)
            .collect();
        let all = self.snapshot.pods.iter().map(|seen| &seen.object);
        all.filter(|found| !answered_for.contains(&identity(found)))
            .filter(|found| self.options.has_all_workloads || pod::workload(found).is_none())
            .collect()
    }
}

/// Services by their namespace and one label of their selector.
#[derive(Default)]
struct ServiceIndex<'a>(HashMap<(&'a str, (&'a String, &'a String)), Vec<&'a Service>>);

impl<'a> ServiceIndex<'a> {
    fn new(services: &[&'a Service]) -> Self {
        let selector = |service: &'a Service| {
            let namespace = service.metadata.namespace.as_deref().unwrap_or_default();
            let labels = service.spec.iter().flat_map(|spec| spec.selector.iter().flatten());
            labels.map(move |label| (namespace, label))
        };
        let mut uses: HashMap<_, usize> = HashMap::new();
        for key in services.iter().copied().flat_map(selector) {
            *uses.entry(key).or_default() += 1;
        }
        let mut index = Self::default();
        for &service in services {
            // The rarest, since all of a release's Services may share one.
            if let Some(key) = selector(service).min_by_key(|key| uses.get(key)) {
                index.0.entry(key).or_default().push(service);
            }
        }
        index
    }

    /// The Services that select no workload which wants replicas.
    fn unserved(snapshot: &'a Snapshot) -> Self {
        let identity = |service: &'a Service| (&service.metadata.namespace, &service.metadata.name);
        let mut services: Vec<&Service> = snapshot.services.iter().map(|seen| &seen.object).collect();
        let all = Self::new(&services);
        let running = Workload::all(snapshot).filter(|workload| workload.counts().wanted > 0);
        let served: HashSet<_> = running
            .flat_map(|workload| all.selecting(workload))
            .map(identity)
            .collect();
        services.retain(|service| !served.contains(&identity(service)));
        Self::new(&services)
    }

    fn selecting(&self, workload: Workload<'a>) -> impl Iterator<Item = &'a Service> {
        let labels = workload
            .template()
            .and_then(|template| template.metadata.as_ref()?.labels.as_ref());
        let candidates = labels
            .into_iter()
            .flatten()
            .filter_map(move |label| self.0.get(&(namespace(workload), label)));
        candidates
            .flatten()
            .copied()
            .filter(move |service| workload.is_behind(service))
    }
}
