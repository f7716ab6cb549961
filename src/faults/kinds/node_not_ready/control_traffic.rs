//! Which of a node's traffic is between its kubelet and the API server.

use std::{collections::BTreeSet, net::SocketAddr};

use http::Uri;
use k8s_openapi::api::{
    core::v1::{ConfigMap, Node},
    discovery::v1::EndpointSlice,
};
use kube::{Api, Client, ResourceExt, api::ListParams, config::Kubeconfig};

use crate::{cluster::Cluster, faults::Error, util::error::Refusal};

/// The ConfigMaps in which installers publish the kubeconfig that nodes use, by namespace and name.
const PUBLISHED_KUBECONFIGS: [(&str, &str); 2] = [("kube-public", "cluster-info"), ("kube-system", "kube-proxy")];

#[derive(Debug, PartialEq)]
pub struct ControlTraffic {
    /// Each is `HOST:PORT`.
    pub api_servers: BTreeSet<String>,
    pub kubelet_port: u16,
}

impl ControlTraffic {
    pub async fn find(cluster: &Cluster, node: &Node) -> Result<Self, Error> {
        let of_the_service = ListParams::default().labels("kubernetes.io/service-name=kubernetes");
        let slices = Api::<EndpointSlice>::namespaced(cluster.client.clone(), "default")
            .list(&of_the_service)
            .await?;
        // A kubelet often goes through a load balancer, which is none of the Service's endpoints.
        let front_ends = match cluster
            .usage
            .kubelet_metrics(node)
            .await
            .map(|page| servers_called(&page))
        {
            Ok(called) if !called.is_empty() => called,
            // As when the kubelet's certificate is not trusted.
            _ => published_servers(&cluster.client).await?,
        };
        Ok(Self::of(node, &slices.items, front_ends)?)
    }

    fn of(node: &Node, slices: &[EndpointSlice], front_ends: Vec<String>) -> Result<Self, Refusal> {
        let api_servers: BTreeSet<String> = slices.iter().flat_map(endpoints).chain(front_ends).collect();
        if api_servers.is_empty() {
            return Err(Refusal::new(
                "the API server's addresses are unknown: Service default/kubernetes has no endpoints",
            ));
        }
        let kubelet = node
            .status
            .as_ref()
            .and_then(|status| status.daemon_endpoints.as_ref()?.kubelet_endpoint.as_ref());
        let port = kubelet
            .and_then(|endpoint| u16::try_from(endpoint.port).ok())
            .filter(|port| *port != 0);
        let kubelet_port =
            port.ok_or_else(|| Refusal(format!("node {} does not report its kubelet's port", node.name_any())))?;
        Ok(Self {
            api_servers,
            kubelet_port,
        })
    }
}

fn endpoints(slice: &EndpointSlice) -> Vec<String> {
    let ports: Vec<u16> = slice
        .ports
        .iter()
        .flatten()
        .filter_map(|port| port.port?.try_into().ok())
        .collect();
    let addresses = slice.endpoints.iter().flat_map(|endpoint| &endpoint.addresses);
    addresses
        .filter_map(|address| address.parse().ok())
        .flat_map(|address| {
            ports
                .iter()
                .map(move |port| SocketAddr::new(address, *port).to_string())
        })
        .collect()
}

/// The kubelet counts its requests to the API server by the host that it sends them to.
fn servers_called(metrics: &str) -> Vec<String> {
    let series = metrics
        .lines()
        .filter_map(|line| line.strip_prefix("rest_client_requests_total{"));
    let labels = series.flat_map(|labels| labels.split(','));
    labels
        .filter_map(|label| host_and_port(label.strip_prefix("host=\"")?.split('"').next()?))
        .collect()
}

async fn published_servers(client: &Client) -> Result<Vec<String>, Error> {
    let mut servers = Vec::new();
    for (namespace, name) in PUBLISHED_KUBECONFIGS {
        match Api::<ConfigMap>::namespaced(client.clone(), namespace)
            .get(name)
            .await
            .map_err(Error::from)
        {
            Ok(published) => servers.extend(published.data.iter().flatten().flat_map(|(_, text)| servers_in(text))),
            // Not every cluster has it, or lets it be read.
            Err(Error::Refused(_)) => {}
            Err(transient) => return Err(transient),
        }
    }
    Ok(servers)
}

/// There are none in text that is no kubeconfig.
fn servers_in(kubeconfig: &str) -> Vec<String> {
    let clusters = Kubeconfig::from_yaml(kubeconfig).unwrap_or_default().clusters;
    clusters
        .into_iter()
        .filter_map(|named| host_and_port(&named.cluster?.server?))
        .collect()
}

/// From a URL, or from its host and port alone.
fn host_and_port(server: &str) -> Option<String> {
    let url: Uri = server.parse().ok()?;
    Some(format!("{}:{}", url.host()?, url.port_u16().unwrap_or(443)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::object;

    fn node(port: i32) -> Node {
        object(json!({"metadata": {"name": "n"}, "status": {"daemonEndpoints": {"kubeletEndpoint": {"Port": port}}}}))
    }

    fn slice(addresses: &[&str]) -> EndpointSlice {
        let endpoints = Vec::from_iter(addresses.iter().map(|address| json!({"addresses": [address]})));
        object(json!({"metadata": {}, "addressType": "IPv4", "endpoints": endpoints, "ports": [{"port": 443}]}))
    }

    #[test]
    fn each_endpoint_and_front_end_is_named_with_its_port() {
        let slices = [slice(&["10.0.0.1", "10.0.0.2"]), slice(&["fd00::1"])];
        let found = ControlTraffic::of(&node(10250), &slices, vec!["api.example:6443".to_owned()]).unwrap();
        assert_eq!(
            Vec::from_iter(found.api_servers),
            ["10.0.0.1:443", "10.0.0.2:443", "[fd00::1]:443", "api.example:6443"]
        );
        assert_eq!(found.kubelet_port, 10250);
    }

    #[test]
    fn the_fault_is_refused_without_an_address_or_the_kubelets_port() {
        let refusal = |port, addresses| ControlTraffic::of(&node(port), &[slice(addresses)], Vec::new()).unwrap_err();
        assert!(refusal(10250, &[]).0.contains("addresses are unknown"));
        assert!(refusal(0, &["10.0.0.1"]).0.contains("kubelet's port"));
    }

    #[test]
    fn the_kubelets_metrics_name_the_servers_that_it_calls() {
        let metrics = r#"# TYPE rest_client_requests_total counter
rest_client_requests_total{code="200",host="api.example",method="GET"} 57
rest_client_requests_total{code="<error>",host="[fd00::1]:6443",method="POST"} 1
another_total{code="200",host="registry.example",method="GET"} 1"#;
        assert_eq!(servers_called(metrics), ["api.example:443", "[fd00::1]:6443"]);
    }

    #[test]
    fn a_published_kubeconfig_gives_its_servers_and_other_text_gives_none() {
        let kubeconfig = |server| format!("clusters:\n- name: ''\n  cluster: {{server: '{server}'}}\nusers: null\n");
        assert_eq!(servers_in(&kubeconfig("https://api.example")), ["api.example:443"]);
        assert_eq!(
            servers_in(&kubeconfig("https://[fd00::1]:6443/prefix")),
            ["[fd00::1]:6443"]
        );
        for other in [
            "",
            "eyJhbGci..90Tm",
            "kind: KubeProxyConfiguration",
            &kubeconfig("not a URL"),
        ] {
            assert_eq!(servers_in(other), [""; 0], "{other}");
        }
    }
}
