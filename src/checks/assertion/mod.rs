//! Measures an [`Assertion`]: one value, asked of a Service in its own protocol.

mod prometheus;

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, Result, bail};
use futures::future::join_all;
use tokio::time::timeout;

use super::{
    redis, sql, traffic,
    types::{Assertion, ServiceRequest, Sql},
};
use crate::{
    cluster::caches::Caches,
    objects::{health::pod, labels},
};

const TIME_LIMIT: Duration = Duration::from_secs(3);
const HTTP_REQUESTS: usize = 10;

/// An error means that nothing was measured.
pub async fn measure(caches: &Caches, namespace: &str, assertion: &Assertion) -> Result<String> {
    let address = |service: &str, port| address(caches, namespace, service, port);
    let measuring = async {
        match assertion {
            Assertion {
                http: Some(request), ..
            } => Ok(success_share(caches, namespace, request).await.to_string()),
            Assertion { sql: Some(ask), .. } => first_value(address(&ask.service, ask.port)?, ask).await,
            Assertion { redis: Some(ask), .. } => {
                redis::send(address(&ask.service, ask.port)?, ask.password.as_deref(), &ask.command).await
            }
            Assertion {
                prometheus: Some(ask), ..
            } => prometheus::query(address(&ask.service, ask.port)?, &ask.query, TIME_LIMIT).await,
            _ => bail!("it asks for nothing"),
        }
    };
    timeout(TIME_LIMIT, measuring)
        .await
        .ok()
        .with_context(|| format!("no answer in {TIME_LIMIT:?}"))?
}

async fn first_value(address: SocketAddr, ask: &Sql) -> Result<String> {
    let login = sql::login(address, &ask.user, ask.password.as_deref(), ask.database.as_deref());
    let mut values = sql::Session::open(&login).await?.first_column(&ask.query, 1).await?;
    values.pop().context("the query gave no row")
}

async fn success_share(caches: &Caches, namespace: &str, request: &ServiceRequest) -> f64 {
    let replies = join_all((0..HTTP_REQUESTS).map(|_| traffic::get(caches, namespace, request))).await;
    replies.iter().filter(|reply| reply.is_ok()).count() as f64 / HTTP_REQUESTS as f64
}

/// The Service's own address or, for a headless one, that of a ready pod behind it.
fn address(caches: &Caches, namespace: &str, name: &str, port: u16) -> Result<SocketAddr> {
    let service = caches
        .services
        .get(namespace, name)
        .with_context(|| format!("no Service {name}"))?;
    let behind = (caches.pods.list(namespace).into_iter())
        .find(|found| labels::service_selects(&service, &found.metadata) && pod::is_ready(found))
        .with_context(|| format!("Service {name} selects no ready pod"))?;
    let own = service
        .spec
        .as_ref()
        .and_then(|spec| spec.cluster_ip.as_ref()?.parse().ok());
    let ip = own.or_else(|| behind.status.as_ref()?.pod_ip.as_ref()?.parse().ok());
    Ok(SocketAddr::new(
        ip.with_context(|| format!("Service {name} has no address"))?,
        port,
    ))
}
