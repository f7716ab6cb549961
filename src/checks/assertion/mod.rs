//! Measures an [`Assertion`]: one value, asked of a Service in its own protocol.

mod prometheus;
mod shares;

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use tokio::time::timeout;

use self::shares::Share;
use super::{
    redis, sql,
    types::{Assertion, Judged, Reading, SecretKey, Sql},
};
use crate::{
    cluster::{self, Cluster, caches::Caches},
    objects::{health::pod, labels},
};

const TIME_LIMIT: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// A redirect is no success.
    Grading,
    Watching,
    /// A share that is too low is measured again, so that chance seldom ends a fault.
    Aborting,
}

/// The error is no news of the app. Any other error is the app's failure to answer.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct NoData(String);

fn no_data(why: impl std::fmt::Display) -> anyhow::Error {
    NoData(format!("{why:#}")).into()
}

/// For a scenario. An error means that nothing was measured.
pub async fn measure(cluster: &Cluster, namespace: &str, assertion: &Assertion) -> Result<String> {
    if assertion.is_a_share() {
        return Ok(shares::measure(&cluster.caches, namespace, assertion, Purpose::Grading)
            .await?
            .value
            .to_string());
    }
    ask(cluster, namespace, assertion).await
}

/// Measures it, and judges the value by its bounds.
pub async fn read(cluster: &Cluster, namespace: &str, assertion: &Assertion, purpose: Purpose) -> Reading {
    let measured = match assertion.check_outside_a_scenario() {
        Err(invalid) => Err(no_data(invalid)),
        Ok(()) if assertion.is_a_share() => {
            let share = shares::measure(&cluster.caches, namespace, assertion, purpose).await;
            share.map(|share: Share| (Some(share.value), share.violation(assertion)))
        }
        Ok(()) => {
            let text = ask(cluster, namespace, assertion).await;
            text.map(|text| (text.trim().parse().ok(), assertion.violation(&text)))
        }
    };
    let (value, judged) = match measured {
        Ok((value, violation)) => (value, violation.map_or(Judged::Passed, Judged::Failed)),
        Err(error) if error.is::<NoData>() => (None, Judged::Unmeasured(error.to_string())),
        Err(error) => (None, Judged::Failed(format!("{error:#}"))),
    };
    Reading {
        value: value.filter(|number: &f64| number.is_finite()),
        judged,
    }
}

async fn ask(cluster: &Cluster, namespace: &str, assertion: &Assertion) -> Result<String> {
    let address = |service: &str, port| address(&cluster.caches, namespace, service, port);
    match assertion {
        Assertion { sql: Some(ask), .. } => {
            let password = password(cluster, namespace, &ask.password, &ask.password_secret).await?;
            in_time(first_value(address(&ask.service, ask.port)?, ask, password.as_deref())).await
        }
        Assertion { redis: Some(ask), .. } => {
            let password = password(cluster, namespace, &ask.password, &ask.password_secret).await?;
            in_time(redis::send(
                address(&ask.service, ask.port)?,
                password.as_deref(),
                &ask.command,
            ))
            .await
        }
        Assertion {
            prometheus: Some(ask), ..
        } => {
            let asking = async {
                match &ask.service {
                    Some(service) => prometheus::query(address(service, ask.port)?, &ask.query, TIME_LIMIT).await,
                    None => prometheus::only_value(
                        &cluster::prometheus::query_for_a_check(cluster, namespace, &ask.query).await?,
                    ),
                }
            };
            match in_time(asking).await {
                // As from a quantile of no requests.
                Ok(value) if value == "NaN" => Err(no_data("the query gave NaN")),
                answer => answer.map_err(no_data),
            }
        }
        _ => bail!("it asks for nothing"),
    }
}

async fn in_time(asking: impl Future<Output = Result<String>>) -> Result<String> {
    (timeout(TIME_LIMIT, asking).await).map_err(|_| anyhow!("no answer in {TIME_LIMIT:?}"))?
}

async fn password(
    cluster: &Cluster,
    namespace: &str,
    written: &Option<String>,
    secret: &Option<SecretKey>,
) -> Result<Option<String>> {
    let Some(SecretKey { name, key }) = secret else {
        return Ok(written.clone());
    };
    cluster::secrets::read(cluster, namespace, name, key)
        .await
        .map(Some)
        .map_err(no_data)
}

async fn first_value(address: SocketAddr, ask: &Sql, password: Option<&str>) -> Result<String> {
    let login = sql::login(address, &ask.user, password, ask.database.as_deref());
    let mut values = sql::Session::open(&login).await?.first_column(&ask.query, 1).await?;
    values.pop().context("the query gave no row")
}

/// The Service's own address or, for a headless one, that of a ready pod behind it.
fn address(caches: &Caches, namespace: &str, name: &str, port: u16) -> Result<SocketAddr> {
    let service = caches
        .services
        .get(namespace, name)
        .ok_or_else(|| no_data(format!("no Service {name}")))?;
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
