//! CPU and memory usage: from metrics.k8s.io where something serves it, else from the kubelets.

mod kubelet;

use std::{
    collections::HashMap,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Context, Result};
use futures::future::join_all;
use http::Request;
use k8s_openapi::api::core::v1::Node;
use kube::{Client, Config, ResourceExt};
use parking_lot::RwLock;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::timeout;

use super::{KubeContext, caches::Caches, connection};
use crate::{
    objects::{
        health,
        snapshot::{Usage, UsageSamples},
    },
    util::units,
};

const EVERY: Duration = Duration::from_secs(3);
const REQUEST_LIMIT: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Sampler {
    latest: RwLock<Arc<UsageSamples>>,
    /// This server is the one behind metrics.k8s.io, so asking it would only echo the last samples.
    serving: AtomicBool,
    another_serves: AtomicBool,
    /// How to reach a kubelet, but for its address.
    kubelet_config: Option<Config>,
}

impl Sampler {
    /// `trust_kubelets` skips the check of their certificates, which on kind the cluster's CA did not sign.
    pub fn start(client: Client, mut config: Config, trust_kubelets: bool, caches: Arc<Caches>) -> Arc<Self> {
        config.accept_invalid_certs |= trust_kubelets;
        config.tls_server_name = None;
        let sampler = Arc::new(Self {
            kubelet_config: Some(config.clone()),
            ..Self::default()
        });
        let shared = sampler.clone();
        tokio::spawn(async move {
            let mut kubelets = Kubelets {
                config,
                by_address: HashMap::new(),
            };
            loop {
                let served = if shared.serving.load(Relaxed) {
                    None
                } else {
                    from_metrics_api(&client).await.ok()
                };
                shared.another_serves.store(served.is_some(), Relaxed);
                let samples = match served {
                    Some(samples) => samples,
                    None => kubelets.sample(&caches).await,
                };
                *shared.latest.write() = Arc::new(samples);
                tokio::time::sleep(EVERY).await;
            }
        });
        sampler
    }

    pub fn latest(&self) -> Arc<UsageSamples> {
        self.latest.read().clone()
    }

    /// The kubelet's `/metrics`, which are about the kubelet itself.
    pub async fn kubelet_metrics(&self, node: &Node) -> Result<String> {
        let (config, address) = self
            .kubelet_config
            .as_ref()
            .zip(address(node))
            .context("the node has no address")?;
        get(&kubelet_client(config, address)?, "/metrics").await
    }

    pub fn set_serving(&self, serving: bool) {
        self.serving.store(serving, Relaxed);
    }

    /// Whether an HPA can work.
    pub fn has_metrics_api(&self) -> bool {
        self.serving.load(Relaxed) || self.another_serves.load(Relaxed)
    }
}

async fn get(client: &Client, path: &str) -> Result<String> {
    timeout(REQUEST_LIMIT, client.request_text(Request::get(path).body(Vec::new())?))
        .await?
        .doing("reading usage")
}

async fn list(client: &Client, path: &str) -> Result<Vec<Value>> {
    let mut list: Value = serde_json::from_str(&get(client, &format!("/apis/metrics.k8s.io/v1beta1/{path}")).await?)?;
    Ok(Deserialize::deserialize(
        &list.get_mut("items").map(Value::take).unwrap_or_default(),
    )?)
}

async fn from_metrics_api(client: &Client) -> Result<UsageSamples> {
    Ok(read_metrics(
        &list(client, "nodes").await?,
        &list(client, "pods").await?,
    ))
}

/// For a command, which has no sampler.
pub async fn of_pods(client: &Client, namespace: Option<&str>) -> Result<UsageSamples> {
    let path = namespace.map_or("pods".to_owned(), |name| format!("namespaces/{name}/pods"));
    Ok(read_metrics(&[], &list(client, &path).await?))
}

fn read_metrics(nodes: &[Value], pods: &[Value]) -> UsageSamples {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let usage = |holder: &Value, item: &Value| {
        Some(Usage {
            cores: units::quantity(holder["usage"]["cpu"].as_str()?)?,
            bytes: units::quantity(holder["usage"]["memory"].as_str()?)?,
            measured_at: Deserialize::deserialize(&item["timestamp"]).ok()?,
            // Only samples that this server serves need it.
            window: Duration::ZERO,
        })
    };
    let containers = |pod: &Value| {
        let listed = pod["containers"].as_array().into_iter().flatten();
        listed
            .filter_map(|container| Some((text(&container["name"]), usage(container, pod)?)))
            .collect()
    };
    UsageSamples {
        nodes: nodes
            .iter()
            .filter_map(|node| Some((text(&node["metadata"]["name"]), usage(node, node)?)))
            .collect(),
        pods: (pods.iter())
            .map(|pod| {
                (
                    (text(&pod["metadata"]["namespace"]), text(&pod["metadata"]["name"])),
                    containers(pod),
                )
            })
            .collect(),
    }
}

struct Kubelets {
    config: Config,
    by_address: HashMap<SocketAddr, Kubelet>,
}

struct Kubelet {
    node: String,
    client: Client,
    counters: kubelet::Counters,
    answered: bool,
}

impl Kubelets {
    async fn sample(&mut self, caches: &Caches) -> UsageSamples {
        let mut known = std::mem::take(&mut self.by_address);
        for node in caches.nodes.list("").iter().filter(|node| health::node::is_ready(node)) {
            let Some(address) = address(node) else { continue };
            let kept = known.remove(&address).filter(|kubelet| kubelet.node == node.name_any());
            match kept.map_or_else(|| self.connect(node, address), Ok) {
                Ok(kubelet) => drop(self.by_address.insert(address, kubelet)),
                Err(error) => tracing::warn!("{error:#}"),
            }
        }
        let pages = join_all(
            self.by_address
                .values()
                .map(|kubelet| get(&kubelet.client, "/metrics/resource")),
        )
        .await;
        let mut samples = UsageSamples::default();
        for (kubelet, page) in self.by_address.values_mut().zip(pages) {
            match &page {
                Ok(page) => kubelet.counters.read(page, &kubelet.node, &mut samples),
                Err(error) if kubelet.answered => {
                    tracing::warn!(node = kubelet.node, "no usage from the kubelet: {error:#}")
                }
                Err(_) => {}
            }
            kubelet.answered = page.is_ok();
        }
        samples
    }

    fn connect(&self, node: &Node, address: SocketAddr) -> Result<Kubelet> {
        let client = kubelet_client(&self.config, address)?;
        Ok(Kubelet {
            node: node.name_any(),
            client,
            counters: kubelet::Counters::default(),
            answered: true,
        })
    }
}

fn kubelet_client(config: &Config, address: SocketAddr) -> Result<Client> {
    let mut config = config.clone();
    config.cluster_url = format!("https://{address}").parse().context("a kubelet's address")?;
    connection::client(config)
}

fn address(node: &Node) -> Option<SocketAddr> {
    let status = node.status.as_ref()?;
    let internal = status
        .addresses
        .iter()
        .flatten()
        .find(|address| address.type_ == "InternalIP")?;
    let port = status.daemon_endpoints.as_ref()?.kubelet_endpoint.as_ref()?.port;
    Some(SocketAddr::new(internal.address.parse().ok()?, port.try_into().ok()?))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_metrics_api_gives_cores_and_bytes() {
        let at = "2026-01-01T00:00:00Z";
        let usage = json!({"cpu": "250000000n", "memory": "2048Ki"});
        let samples = read_metrics(
            &[json!({"metadata": {"name": "n"}, "timestamp": at, "usage": usage})],
            &[json!({"metadata": {"name": "p", "namespace": "ns"}, "timestamp": at,
                "containers": [{"name": "c", "usage": usage}]})],
        );
        assert_eq!(
            (samples.nodes["n"].cores, samples.nodes["n"].bytes),
            (0.25, 2_097_152.0)
        );
        assert_eq!(
            samples.pods[&("ns".to_owned(), "p".to_owned())]["c"],
            samples.nodes["n"]
        );
    }
}
