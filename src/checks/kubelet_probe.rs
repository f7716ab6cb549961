//! Sends a container's probe as the kubelet would, so that nobody has to wait for the kubelet's own.

use std::{
    io::ErrorKind,
    net::{Ipv4Addr, SocketAddr},
};

use http::{Request, request};
use k8s_openapi::{
    api::core::v1::{Container, HTTPGetAction, Pod, Probe},
    apimachinery::pkg::util::intstr::IntOrString,
};
use tokio::{net::TcpStream, time::timeout};

use super::service_request::REQUEST_LIMIT;
use crate::util::web;

fn plain_http(probe: &Probe) -> Option<&HTTPGetAction> {
    probe
        .http_get
        .as_ref()
        .filter(|get| get.scheme.as_deref() != Some("HTTPS"))
}

fn request(get: &HTTPGetAction, address: SocketAddr) -> request::Builder {
    let path = get.path.as_deref().unwrap_or_default().trim_start_matches('/');
    let headers = get.http_headers.iter().flatten();
    headers.fold(Request::get(format!("http://{address}/{path}")), |request, header| {
        request.header(&header.name, &header.value)
    })
}

/// Not if it runs a command, speaks gRPC or TLS, names a host of its own, or has a path that the kubelet would escape.
pub fn can_be_sent(probe: &Probe) -> bool {
    let is_well_formed = |get| request(get, (Ipv4Addr::LOCALHOST, 80).into()).body(()).is_ok();
    plain_http(probe).is_some_and(|get| get.host.is_none() && is_well_formed(get))
        || probe.tcp_socket.as_ref().is_some_and(|socket| socket.host.is_none())
}

/// Why the probe fails, if it surely does. Silence is no proof: a NetworkPolicy stops the server and not the kubelet.
pub async fn failure(pod: &Pod, container: &Container, probe: &Probe) -> Option<String> {
    let get = probe.http_get.as_ref();
    let port = match get
        .map(|get| &get.port)
        .or(probe.tcp_socket.as_ref().map(|socket| &socket.port))?
    {
        IntOrString::Int(number) => *number,
        IntOrString::String(name) => {
            // The kubelet discards such a probe's result, so it kills nothing and guards nothing.
            let mut ports = container.ports.iter().flatten();
            let Some(named) = ports.find(|port| port.name.as_ref() == Some(name)) else {
                return Some(format!("the container has no port named {name}"));
            };
            named.container_port
        }
    };
    if !can_be_sent(probe) {
        return None;
    }
    let address = SocketAddr::new(
        pod.status.as_ref()?.pod_ip.as_ref()?.parse().ok()?,
        port.try_into().ok()?,
    );
    if let Err(error) = timeout(REQUEST_LIMIT, TcpStream::connect(address)).await.ok()? {
        return (error.kind() == ErrorKind::ConnectionRefused).then(|| format!("nothing listens on port {port}"));
    }
    let (request, path) = (request(get?, address), get?.path.as_deref().unwrap_or("/"));
    let status = web::status_of(request, REQUEST_LIMIT).await.ok()?;
    (status.as_u16() >= 400).then(|| format!("GET {path} is answered with {status}"))
}

#[cfg(test)]
mod tests {
    use axum::{Router, routing::get};
    use serde_json::json;
    use tokio::net::TcpListener;

    use super::*;
    use crate::testing::object;

    #[test]
    fn a_request_that_cannot_be_built_is_left_to_the_kubelet() {
        let is_sent = |path, value| {
            let headers = json!([{"name": "X-Probe", "value": value}]);
            can_be_sent(&object(
                json!({"httpGet": {"port": 80, "path": path, "httpHeaders": headers}}),
            ))
        };
        assert_eq!(
            [is_sent("/live", "a"), is_sent("/li ve", "a"), is_sent("/live", "a\nb")],
            [true, false, false]
        );
    }

    #[tokio::test]
    async fn a_probe_fails_on_a_wrong_path_a_closed_port_or_an_unknown_name() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        tokio::spawn(axum::serve(listener, Router::new().route("/live", get(async || "ok"))).into_future());
        let pod = object(json!({"status": {"podIP": "127.0.0.1"}}));
        let container = object(json!({"name": "main", "ports": [{"name": "http", "containerPort": port}]}));
        for (probe, expected) in [
            (json!({"httpGet": {"path": "/live", "port": "http"}}), None),
            (json!({"tcpSocket": {"port": port}}), None),
            (
                json!({"httpGet": {"path": "/healthz", "port": port}}),
                Some("GET /healthz is answered with 404 Not Found"),
            ),
            (json!({"tcpSocket": {"port": 1}}), Some("nothing listens on port 1")),
            (
                json!({"httpGet": {"port": "web", "scheme": "HTTPS"}}),
                Some("the container has no port named web"),
            ),
        ] {
            assert_eq!(
                failure(&pod, &container, &object(probe.clone())).await.as_deref(),
                expected,
                "{probe}"
            );
        }
    }
}
