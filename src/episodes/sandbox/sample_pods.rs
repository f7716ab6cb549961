//! Has the sample app's pods forget an episode: their memory, and the store's records.

use std::{
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http::{Method, Request, header::AUTHORIZATION};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use tokio::time::Instant;

use crate::{cluster, util::web};

const PORT: u16 = 8080;
const REQUEST_LIMIT: Duration = Duration::from_secs(5);
const ASK_EVERY: Duration = Duration::from_millis(100);

/// Returns once the program has started anew, and answers.
pub async fn restart(pod: &Pod, deadline: Instant) -> Result<()> {
    let old = &ask(pod, Method::POST, "/restart", "").await?;
    cluster::poll(deadline, ASK_EVERY, || async {
        ensure!(
            ask(pod, Method::GET, "/restart", "").await? != *old,
            "pod {} did not restart",
            pod.name_any()
        );
        Ok(())
    })
    .await
}

/// Fails if the volume holds anything but the store's own journal.
pub async fn clear_store(pod: &Pod, password: &str) -> Result<()> {
    ask(pod, Method::DELETE, "/records", password).await.map(drop)
}

async fn ask(pod: &Pod, method: Method, path: &str, password: &str) -> Result<Bytes> {
    let name = pod.name_any();
    let ip = pod
        .status
        .as_ref()
        .and_then(|status| status.pod_ip.as_ref()?.parse::<IpAddr>().ok());
    let address = SocketAddr::new(ip.with_context(|| format!("pod {name} has no address"))?, PORT);
    let request = (Request::builder().method(method).uri(format!("http://{address}{path}")))
        .header(AUTHORIZATION, format!("Bearer {password}"));
    let (status, body) = web::send(request, "", REQUEST_LIMIT)
        .await
        .with_context(|| format!("pod {name}"))?;
    ensure!(status.is_success(), "pod {name} answered {path} with {status}");
    Ok(body)
}
