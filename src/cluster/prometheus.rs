//! The cluster's Prometheus, as one namespace may see it.

use std::time::Duration;

use http::{Request, header::CONTENT_TYPE, request::Builder};
use parking_lot::RwLock;
use serde_json::Value;

use super::Cluster;
use crate::{
    objects::alert::Alert,
    util::{
        error::Refusal,
        promql,
        turns::Turns,
        web::{self, Trust},
    },
};

const TIME_LIMIT: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: usize = 8 << 20;
const READ_ALERTS_EVERY: Duration = Duration::from_secs(2);
/// For one namespace.
const MAX_ALERTS: usize = 50;
static QUERIES: Turns = Turns::new(4);

/// The alerts of all namespaces, as last read.
#[derive(Default)]
pub struct Alerts(RwLock<Vec<Alert>>);

impl Alerts {
    pub fn of(&self, namespace: &str) -> Vec<Alert> {
        let all = self.0.read();
        all.iter()
            .filter(|alert| alert.is_in(namespace))
            .take(MAX_ALERTS)
            .cloned()
            .collect()
    }
}

/// Runs for ever. A Prometheus that does not answer has no alerts.
pub async fn follow_alerts(cluster: &Cluster) {
    loop {
        let reply = async { send(Request::get(url(cluster, "alerts")?), String::new()).await };
        let reply = reply.await.unwrap_or_default();
        let items = reply["data"]["alerts"].as_array().into_iter().flatten();
        let mut firing = Vec::from_iter(items.filter_map(Alert::firing));
        firing.sort_by(|a, b| (&a.name, &a.labels).cmp(&(&b.name, &b.labels)));
        *cluster.alerts.0.write() = firing;
        tokio::time::sleep(READ_ALERTS_EVERY).await;
    }
}

/// Gives Prometheus' whole reply. `times` are its parameters `time`, or `start`, `end` and `step`.
pub async fn query(
    cluster: &Cluster,
    namespace: &str,
    query: &str,
    times: &[(&str, String)],
) -> Result<Value, Refusal> {
    let _turn =
        (QUERIES.take(namespace)).ok_or_else(|| Refusal::new("four queries of this namespace are running already"))?;
    ask(cluster, namespace, query, times).await
}

/// For the server's own checks, which a caller's queries must not crowd out.
pub async fn query_for_a_check(cluster: &Cluster, namespace: &str, query: &str) -> Result<Value, Refusal> {
    ask(cluster, namespace, query, &[]).await
}

async fn ask(cluster: &Cluster, namespace: &str, query: &str, times: &[(&str, String)]) -> Result<Value, Refusal> {
    let is_a_range = times.iter().any(|(name, _)| *name == "start");
    let url = url(cluster, if is_a_range { "query_range" } else { "query" })?;
    // The parser compiles each regular expression, which can take a while.
    let (query, owned) = (query.to_owned(), namespace.to_owned());
    let confined = tokio::task::spawn_blocking(move || promql::confine(&query, &owned)).await;
    let confined = confined.map_err(|_| Refusal::new("not valid PromQL"))??;
    let form = url::form_urlencoded::Serializer::new(String::new())
        .append_pair("query", &confined)
        .append_pair("timeout", "5s")
        .extend_pairs(times)
        .finish();
    let reply = send(
        Request::post(url).header(CONTENT_TYPE, "application/x-www-form-urlencoded"),
        form,
    )
    .await?;
    match reply["error"].as_str() {
        Some(why) => Err(Refusal(format!("Prometheus refused the query: {why}"))),
        None => Ok(reply),
    }
}

fn url(cluster: &Cluster, route: &str) -> Result<String, Refusal> {
    let unset = || Refusal::new("this installation has no Prometheus: the chart value prometheus.url names one");
    let base = cluster.settings.incidents.prometheus_url.as_ref().ok_or_else(unset)?;
    if cluster.awaits_apps_image() {
        return Err(Refusal::new(
            "Prometheus is not installed yet: `breakfix up --apps` installs it",
        ));
    }
    Ok(format!("{}/api/v1/{route}", base.trim_end_matches('/')))
}

async fn send(request: Builder, body: String) -> Result<Value, Refusal> {
    let sent = async {
        web::Client::new(Trust::Nobody, None)?
            .send(request, body, TIME_LIMIT, MAX_REPLY_BYTES)
            .await
    };
    let reply = sent
        .await
        .map_err(|error| Refusal(format!("asking Prometheus: {error}")))?;
    serde_json::from_slice(reply.body())
        .map_err(|_| Refusal(format!("Prometheus answered {}, and not in JSON", reply.status())))
}
