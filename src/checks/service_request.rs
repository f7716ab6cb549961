//! One request to an app's Service.
//!
//! Addresses come from the caches, never from DNS or a reply, so requests stay inside the episode's namespace.

use std::{
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::Service;
use kube::ResourceExt;

use super::types::{ServiceRequest, fill};
use crate::{
    cluster::caches::Caches,
    util::{error::Refusal, input, web},
};

pub(super) const REQUEST_LIMIT: Duration = Duration::from_secs(2);

pub(super) fn nonce() -> String {
    format!("{:032x}", fastrand::u128(..))
}

pub(super) async fn get(caches: &Caches, namespace: &str, request: &ServiceRequest) -> Result<()> {
    call(caches, namespace, request, &nonce()).await
}

/// The same, but a redirect is an answer too.
pub(super) async fn get_or_be_redirected(caches: &Caches, namespace: &str, request: &ServiceRequest) -> Result<()> {
    call_expecting(caches, namespace, request, &nonce(), 200..400).await
}

pub(super) async fn call(caches: &Caches, namespace: &str, request: &ServiceRequest, nonce: &str) -> Result<()> {
    call_expecting(caches, namespace, request, nonce, 200..300).await
}

async fn call_expecting(
    caches: &Caches,
    namespace: &str,
    request: &ServiceRequest,
    nonce: &str,
    successes: std::ops::Range<u16>,
) -> Result<()> {
    let is_expected = |status: u16| {
        request
            .status
            .map_or(successes.contains(&status), |wanted| wanted == status)
    };
    let name = &request.service;
    let service = caches
        .services
        .get(namespace, name)
        .with_context(|| format!("no Service {name}"))?;
    let head = request.head(service_url(&service, request.port, &fill(&request.path, nonce))?);
    let body = fill(request.body.as_deref().unwrap_or_default(), nonce);
    match web::page(head, body, request.within.map_or(REQUEST_LIMIT, |limit| limit.0)).await {
        Ok((status, body)) if is_expected(status.as_u16()) => match &request.contains {
            Some(words) if !String::from_utf8_lossy(&body).contains(words) => {
                bail!("Service {name} answered {} without the expected text", request.path)
            }
            _ => Ok(()),
        },
        Ok((status, body)) => bail!(
            "Service {name} answered {status}: {}",
            input::clip(String::from_utf8_lossy(&body).trim(), 200)
        ),
        Err(cause) => bail!("Service {name}: {cause}"),
    }
}

/// Only for a Service that selects its own namespace's pods: hand-made endpoints could lead anywhere.
pub fn service_url(service: &Service, port: i32, path: &str) -> Result<String, Refusal> {
    let spec = service
        .spec
        .as_ref()
        .filter(|spec| spec.selector.as_ref().is_some_and(|selector| !selector.is_empty()));
    let address = address(spec.and_then(|spec| spec.cluster_ip.as_deref()), port);
    address.map(|address| url_at(address, path)).ok_or_else(|| {
        Refusal(format!(
            "Service {} must have a cluster IP and a selector",
            service.name_any()
        ))
    })
}

pub(super) fn address(ip: Option<&str>, port: i32) -> Option<SocketAddr> {
    Some(SocketAddr::new(ip?.parse::<IpAddr>().ok()?, port.try_into().ok()?))
}

pub(super) fn url_at(address: SocketAddr, path: &str) -> String {
    format!("http://{address}/{}", path.trim_start_matches('/'))
}
