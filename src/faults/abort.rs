//! Measures a fault's abort conditions. One that cannot be measured has not passed.

use std::time::Duration;

use futures::future::join_all;
use http::Request;

use super::Site;
use crate::{
    cluster::caches::SHORT_GAP,
    crd::fault::{AbortCondition, HttpCheck},
    health::Workload,
    safety::harm,
    snapshot::Snapshot,
    traffic, web,
};

const REQUESTS: usize = 5;
const REQUEST_LIMIT: Duration = Duration::from_secs(2);

/// The first condition that is below its bound, in words.
pub async fn breach(site: Site<'_>) -> Option<String> {
    let checks = site.fault.spec.abort_when.iter().map(|condition| async move {
        match measure(site, condition).await {
            Ok((_, value)) if value >= condition.below => None,
            Ok((what, value)) => Some(format!("{what} is {value:.2}, below {}", condition.below)),
            Err(why) => Some(format!("no data: {why}")),
        }
    });
    join_all(checks).await.into_iter().flatten().next()
}

async fn measure(site: Site<'_>, condition: &AbortCondition) -> Result<(String, f64), String> {
    let namespace = condition.namespace.as_deref().unwrap_or(site.namespace);
    if namespace.is_empty() {
        return Err("the abort condition of a node's fault must name its namespace".to_owned());
    }
    let snapshot = site.cluster.caches.workloads(namespace, SHORT_GAP).map_err(|stale| stale.to_string())?;
    if let Some(check) = &condition.http {
        let what = format!("the share of requests that {}:{}{} serves", check.service, check.port, check.path);
        return Ok((what, share_served(check, &snapshot).await?));
    }
    let name = condition.workload.as_deref().unwrap_or_default();
    let workload = Workload::named(&snapshot, name).ok_or_else(|| format!("there is no workload {name}"))?;
    Ok((format!("the health score of {name}"), workload.health(&snapshot).score))
}

async fn share_served(HttpCheck { service, port, path }: &HttpCheck, snapshot: &Snapshot) -> Result<f64, String> {
    let found = harm::service(service, snapshot).ok_or_else(|| format!("there is no Service {service}"))?;
    let url = traffic::service_url(found, *port, path)?;
    let replies = join_all((0..REQUESTS).map(|_| web::status_of(Request::get(&url), REQUEST_LIMIT))).await;
    let served = replies.iter().filter(|reply| reply.as_ref().is_ok_and(|status| status.as_u16() < 400)).count();
    Ok(served as f64 / REQUESTS as f64)
}
