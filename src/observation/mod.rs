//! From a snapshot and measurements to what an agent sees.

mod containers;
mod events;
mod stale;
pub mod startup;
pub mod symptom;
pub mod text;
pub mod types;

use std::collections::BTreeMap;

pub use events::{view as event, views as event_views};
use k8s_openapi::{
    api::{
        autoscaling::v2::HorizontalPodAutoscaler,
        core::v1::{Node, Service},
    },
    apimachinery::pkg::api::resource::Quantity,
};
use kube::{Resource, ResourceExt};
pub use stale::drop_stale_warnings;
pub use symptom::{hindrances, missing_symptom};

use self::types::{
    ConfigMapView, HpaView, Identity, NodeView, Observation, PortView, ScalerView, ServiceView, Strings, WorkloadView,
};
use crate::{
    objects::{
        alert::Alert,
        health::{self, Workload},
        kinds, labels,
        scaler::{READY, StackableScaler},
        snapshot::{self, Cached, Probe, Probes, Snapshot, UsageSamples},
    },
    util::{clock::Time, units},
};

/// Kubernetes puts this in every namespace. It is a kilobyte that no repair needs.
const ROOT_CERTIFICATE: &str = "kube-root-ca.crt";

/// Events that last happened before `since` are left out: nodes carry them over from earlier episodes.
pub fn build(snapshot: &Snapshot, usage: &UsageSamples, probes: &Probes, since: Time) -> Observation {
    let hpa: Vec<HpaView> = snapshot.hpas.iter().filter_map(|seen| hpa(seen, snapshot)).collect();
    let workload = |workload, identity| self::workload(workload, identity, snapshot, &hpa);
    Observation {
        nodes: snapshot.nodes.iter().map(|seen| node(seen, snapshot, usage)).collect(),
        pods: snapshot
            .pods
            .iter()
            .map(|seen| containers::pod(seen, identity(seen), usage))
            .collect(),
        deployments: snapshot
            .deployments
            .iter()
            .map(|seen| workload(Workload::Deployment(seen), identity(seen)))
            .collect(),
        statefulsets: (snapshot.statefulsets.iter())
            .map(|seen| workload(Workload::StatefulSet(seen), identity(seen)))
            .collect(),
        services: snapshot
            .services
            .iter()
            .map(|seen| service(seen, snapshot, probes))
            .collect(),
        configmaps: (snapshot.configmaps.iter())
            .filter(|seen| seen.name_any() != ROOT_CERTIFICATE)
            .map(|seen| ConfigMapView {
                identity: identity(seen),
                data: seen.data.clone().unwrap_or_default(),
            })
            .collect(),
        events: events::views(snapshot, since, None),
        scalers: snapshot.scalers.iter().map(|seen| scaler(seen)).collect(),
        hpa,
        alerts: Vec::from_iter(failing_requests(probes)),
        ..Observation::default()
    }
}

/// It does not say why, since the grader's reasons are more than a user would see.
fn failing_requests(probes: &Probes) -> Option<Alert> {
    let failed = probes
        .round_trips
        .iter()
        .filter(|probe| probe.failure.is_some())
        .count();
    Some(Alert {
        name: "RequestsFailing".to_owned(),
        severity: "critical".to_owned(),
        since: probes.failing_since?,
        summary: format!(
            "{failed} of the last {} checks of the app failed",
            probes.round_trips.len()
        ),
        labels: Strings::new(),
    })
}

fn identity<K: Resource>(seen: &Cached<K>) -> Identity {
    Identity {
        name: seen.name_any(),
        namespace: seen.namespace().unwrap_or_default(),
        last_updated: seen.last_updated,
    }
}

fn amount(amounts: Option<&BTreeMap<String, Quantity>>, resource: &str) -> Option<f64> {
    units::quantity(&amounts?.get(resource)?.0)
}

fn rounded(value: f64) -> f64 {
    (value * 100.0).round() / 100.0
}

fn node(seen: &Cached<Node>, snapshot: &Snapshot, usage: &UsageSamples) -> NodeView {
    let name = seen.name_any();
    let capacity = |resource| {
        amount(
            seen.status.as_ref().and_then(|status| status.capacity.as_ref()),
            resource,
        )
    };
    let (cores, bytes) = (capacity("cpu").unwrap_or(0.0), capacity("memory").unwrap_or(0.0));
    let percent = |used: f64, total: f64| {
        if total > 0.0 {
            rounded((100.0 * used / total).clamp(0.0, 100.0))
        } else {
            0.0
        }
    };
    let used = usage.nodes.get(&name);
    let taints = seen.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
    NodeView {
        last_updated: seen.last_updated,
        status: health::node::status(seen),
        cpu_capacity: cores as u64,
        mem_capacity: (bytes / units::MEBIBYTE) as u64,
        cpu_usage: used.map_or(0.0, |used| percent(used.cores, cores)),
        mem_usage: used.map_or(0.0, |used| percent(used.bytes, bytes)),
        usage_measured_at: used.map(|used| used.measured_at),
        pods: (snapshot.pods.iter())
            .filter(|pod| health::pod::node_name(pod) == Some(&name))
            .map(|pod| pod.name_any())
            .collect(),
        taints: taints
            .map(|taint| match taint.value.as_deref().unwrap_or_default() {
                "" => format!("{}:{}", taint.key, taint.effect),
                value => format!("{}={value}:{}", taint.key, taint.effect),
            })
            .collect(),
        name,
    }
}

fn workload(workload: Workload<'_>, identity: Identity, snapshot: &Snapshot, hpas: &[HpaView]) -> WorkloadView {
    let container = workload.pod_spec().and_then(|spec| spec.containers.first());
    let pair = |(name, value)| Strings::from([("name".to_owned(), name), ("value".to_owned(), value)]);
    WorkloadView {
        desired_replicas: workload.counts().wanted.unsigned_abs(),
        available_replicas: workload.counts().available.unsigned_abs(),
        image: container
            .and_then(|container| container.image.clone())
            .unwrap_or_default(),
        env_vars: container.into_iter().flat_map(containers::env).map(pair).collect(),
        resources: container.map(containers::resources).unwrap_or_default(),
        hpa: hpas.iter().find(|hpa| hpa.target_deployment == identity.name).cloned(),
        health: workload.health(snapshot),
        identity,
    }
}

fn service(seen: &Cached<Service>, snapshot: &Snapshot, probes: &Probes) -> ServiceView {
    let identity = identity(seen);
    let spec = seen.spec.clone().unwrap_or_default();
    let service_type = spec.type_.unwrap_or_else(|| "ClusterIP".to_owned());
    let sampled = probes
        .services
        .get(&identity.name)
        .map(Vec::as_slice)
        .unwrap_or_default();
    let balancer = seen
        .status
        .as_ref()
        .and_then(|status| status.load_balancer.as_ref()?.ingress.as_ref()?.first());
    // A dual-stack Service lists each pod once for each address family.
    let family = spec.ip_families.iter().flatten().next();
    let ready_endpoints = (snapshot.endpoint_slices.iter())
        .filter(|slice| labels::label(&slice.metadata, "kubernetes.io/service-name") == Some(&identity.name))
        .filter(|slice| family.is_none_or(|family| *family == slice.address_type))
        .flat_map(|slice| &slice.endpoints)
        .filter(|endpoint| endpoint.conditions.as_ref().and_then(|conditions| conditions.ready) != Some(false))
        .count();
    ServiceView {
        r#type: service_type.clone(),
        service_type,
        selector: spec.selector.unwrap_or_default(),
        ports: (spec.ports.into_iter().flatten())
            .map(|port| PortView {
                name: port.name,
                port: port.port,
                target_port: port
                    .target_port
                    .map_or(port.port.into(), |target| serde_json::json!(target)),
                protocol: port.protocol.unwrap_or_else(|| "TCP".to_owned()),
            })
            .collect(),
        cluster_ip: spec.cluster_ip,
        external_ip: (balancer.and_then(|ingress| ingress.ip.clone().or_else(|| ingress.hostname.clone())))
            .or_else(|| spec.external_ips.into_iter().flatten().next()),
        ready_endpoints: ready_endpoints as u32,
        error_rate: snapshot::success_share(sampled).map_or(0.0, |share| rounded(1.0 - share)),
        latency_p95: latency_p95(sampled),
        requests_sampled: sampled.len() as u32,
        identity,
    }
}

/// By nearest rank, in milliseconds.
fn latency_p95(probes: &[Probe]) -> f64 {
    let mut latencies: Vec<_> = probes.iter().map(|probe| probe.latency).collect();
    latencies.sort_unstable();
    let rank = (latencies.len() * 95).div_ceil(100);
    latencies
        .get(rank.saturating_sub(1))
        .map_or(0.0, |latency| rounded(latency.as_secs_f64() * 1000.0))
}

fn scaler(seen: &Cached<StackableScaler>) -> ScalerView {
    let status = seen.status.clone().unwrap_or_default();
    let details = status.state.details.unwrap_or_default();
    let word = |value: serde_json::Value| value.as_str().map(str::to_owned);
    let not_ready = status.conditions.get(READY).filter(|_| !status.conditions.holds(READY));
    ScalerView {
        identity: identity(seen),
        target: seen.target().1,
        desired_replicas: seen.spec.replicas.unsigned_abs(),
        replicas: status.replicas.unsigned_abs(),
        state: word(serde_json::json!(status.state.state)).unwrap_or_default(),
        failed_in: word(serde_json::json!(details.failed_in)),
        reason: details.reason.or(not_ready.map(|condition| condition.message.clone())),
    }
}

fn hpa(seen: &Cached<HorizontalPodAutoscaler>, snapshot: &Snapshot) -> Option<HpaView> {
    let spec = seen.spec.as_ref()?;
    let resources = spec
        .metrics
        .iter()
        .flatten()
        .filter_map(|metric| metric.resource.as_ref());
    let cpu_target = resources
        .filter(|metric| metric.name == "cpu")
        .find_map(|cpu| cpu.target.average_utilization);
    let target = &spec.scale_target_ref;
    let scaler = snapshot
        .scalers
        .iter()
        .find(|scaler| target.kind == kinds::SCALER.name && scaler.name_any() == target.name);
    Some(HpaView {
        identity: identity(seen),
        target_deployment: scaler.map_or(target.name.clone(), |scaler| scaler.target().1),
        min_replicas: spec.min_replicas.unwrap_or(1).unsigned_abs(),
        max_replicas: spec.max_replicas.unsigned_abs(),
        current_replicas: seen
            .status
            .as_ref()
            .and_then(|status| status.current_replicas)
            .unwrap_or(0)
            .unsigned_abs(),
        cpu_target_percent: cpu_target.unwrap_or(0).unsigned_abs(),
    })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::json;

    use super::*;
    use crate::testing;

    #[test]
    fn what_was_not_measured_or_set_is_zero_null_or_empty() {
        let snapshot = Snapshot {
            pods: vec![Cached::share(testing::pod("web", json!({})))],
            services: vec![Cached::share(testing::object(json!({"metadata": {"name": "web"}})))],
            ..Snapshot::default()
        };
        let seen = json!(build(
            &snapshot,
            &UsageSamples::default(),
            &Probes::default(),
            Time::default()
        ));
        let fields = [
            "cpu_request",
            "cpu_limit",
            "mem_usage",
            "usage_measured_at",
            "env_vars",
            "resources",
        ];
        assert_eq!(
            json!(fields.map(|field| &seen["pods"][0][field])),
            json!([0, null, 0, null, {}, {"limits": {}, "requests": {}}])
        );
        let fields = ["error_rate", "latency_p95", "requests_sampled", "selector"];
        assert_eq!(
            json!(fields.map(|field| &seen["services"][0][field])),
            json!([0.0, 0.0, 0, {}])
        );
    }

    #[test]
    fn the_hindrances_name_each_pod_that_is_not_ready_and_the_last_event() {
        let event = |at: &str, reason: &str| {
            Cached::share(testing::object(
                json!({"metadata": {}, "lastTimestamp": at, "reason": reason,
                "message": "waiting", "involvedObject": {"kind": "PersistentVolumeClaim", "name": "data"}}),
            ))
        };
        let stuck = json!({"state": {"waiting": {"reason": "ContainerCreating"}}});
        let mut ready = testing::pod("web", json!({"ready": true}));
        ready.status.as_mut().unwrap().conditions = testing::object(json!([{"type": "Ready", "status": "True"}]));
        let snapshot = Snapshot {
            pods: vec![Cached::share(testing::pod("store", stuck)), Cached::share(ready)],
            events: vec![
                event("2026-01-01T00:00:09Z", "Provisioning"),
                event("2026-01-01T00:00:01Z", "Made"),
            ],
            ..Snapshot::default()
        };
        assert_eq!(
            hindrances(&build(
                &snapshot,
                &UsageSamples::default(),
                &Probes::default(),
                Time::default()
            )),
            [
                "pod store-0 is ContainerCreating on no node",
                "the last event, of PersistentVolumeClaim/data, is Provisioning: waiting"
            ]
        );
    }

    #[test]
    fn p95_leaves_out_the_slowest_twentieth() {
        let probe = |millis| Probe {
            sent_at: Time::default(),
            latency: Duration::from_millis(millis),
            failure: None,
        };
        assert_eq!(latency_p95(&(1..=20).rev().map(probe).collect::<Vec<_>>()), 19.0);
        assert_eq!(latency_p95(&[probe(7)]), 7.0);
    }
}
