//! What an episode's own namespace needs before its first pod: the NetworkPolicy `guard`, and the pull secrets.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::{core::v1::Secret, networking::v1::NetworkPolicy};
use kube::{Api, Client};
use serde_json::json;

use crate::{
    cluster::{Cluster, KubeContext, rbac},
    scenarios::rules::{Plan, network_policy},
};

const PULL_SECRET: &str = "kubernetes.io/dockerconfigjson";

pub async fn isolate(cluster: &Cluster, deployer: &Client, namespace: &str, plan: &Plan) -> Result<()> {
    let nodes = cluster.caches.nodes.list("");
    let ranges = nodes.iter().filter_map(|node| node.spec.as_ref()?.pod_cidrs.as_ref());
    let pod_ranges = Vec::from_iter(ranges.flatten().filter_map(|range| range.parse().ok()));
    let policy = network_policy::guard(plan, &cluster.settings.namespace, &api_servers(cluster), &pod_ranges);
    rbac::ensure(&Api::<NetworkPolicy>::namespaced(deployer.clone(), namespace), policy)
        .await
        .doing("creating the NetworkPolicy")
}

/// A policy sees the address behind a Service, and not the Service's.
fn api_servers(cluster: &Cluster) -> Vec<SocketAddr> {
    let Some(slice) = cluster.caches.endpoint_slices.get("default", "kubernetes") else {
        return Vec::new();
    };
    let port = slice.ports.iter().flatten().find_map(|it| u16::try_from(it.port?).ok());
    let ips = slice.endpoints.iter().flat_map(|endpoint| &endpoint.addresses);
    ips.filter_map(|ip| Some(SocketAddr::new(ip.parse().ok()?, port?)))
        .collect()
}

pub async fn copy_pull_secrets(cluster: &Cluster, deployer: &Client, namespace: &str, plan: &Plan) -> Result<()> {
    for name in &plan.pull_secrets {
        let found = cluster.system_api::<Secret>().get(name).await;
        let found = (found.doing_unless(403, "reading a pull secret")?)
            .with_context(|| format!("the chart value episodes.pullSecrets does not name {name}"))?;
        // The server may also read the Secret with its own key.
        ensure!(
            found.type_.as_deref() == Some(PULL_SECRET),
            "Secret {name} is not of the type {PULL_SECRET}"
        );
        let copy = json!({"metadata": {"name": name}, "type": PULL_SECRET, "data": found.data});
        let created = rbac::ensure(&Api::<Secret>::namespaced(deployer.clone(), namespace), copy).await;
        created.doing("copying a pull secret")?;
    }
    Ok(())
}
