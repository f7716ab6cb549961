//! `metrics.k8s.io`, served from the kubelets' samples as an aggregated API, for HPAs and `kubectl top`.

mod registration;
mod tls;

use std::{net::SocketAddr, sync::Arc};

use anyhow::Result;
use axum::{
    Json, Router,
    extract::{Path, Query, State},
    response::{IntoResponse, Response},
    routing::get,
};
use http::StatusCode;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::core::{SelectorExt, Status};
use serde::Deserialize;
use serde_json::{Value, json};

pub use self::registration::withdraw;
use crate::{
    cluster::Cluster,
    objects::{selector, snapshot::Usage},
    util::units::HumanDuration,
};

const GROUP_VERSION: &str = "metrics.k8s.io/v1beta1";

/// Listens and registers the APIService, unless another is there. What it returns serves for ever.
pub async fn start(cluster: Arc<Cluster>, listen: SocketAddr) -> Result<impl Future<Output = Result<()>>> {
    let identity = tls::Identity::generate(&format!("{}.{}.svc", registration::SERVICE, cluster.settings.namespace))?;
    let routes = Router::new()
        .route("/", get(discovery))
        .route("/nodes", get(nodes))
        .route("/nodes/{name}", get(nodes))
        .route("/pods", get(pods))
        .route("/namespaces/{namespace}/pods", get(pods))
        .route("/namespaces/{namespace}/pods/{name}", get(pods));
    let router = Router::new()
        .nest(&format!("/apis/{GROUP_VERSION}"), routes)
        .with_state(cluster.clone());
    let certificate = identity.certificate_pem.clone();
    let listener = tls::listen(listen, identity, cluster.caches.clone()).await?;
    registration::check(&cluster, &certificate, listen.port()).await;
    Ok(async move {
        tokio::select! {
            served = axum::serve(listener, router) => Ok(served?),
            () = registration::maintain(&cluster, &certificate, listen.port()) => Ok(()),
        }
    })
}

async fn discovery() -> Json<Value> {
    let resource = |name, kind, namespaced| json!({"name": name, "singularName": "", "kind": kind, "namespaced": namespaced, "verbs": ["get", "list"]});
    Json(
        json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": GROUP_VERSION,
        "resources": [resource("nodes", "NodeMetrics", false), resource("pods", "PodMetrics", true)]}),
    )
}

#[derive(Default, Deserialize)]
struct Scope {
    namespace: Option<String>,
    name: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Filter {
    label_selector: String,
    field_selector: String,
    watch: String,
}

async fn nodes(
    State(cluster): State<Arc<Cluster>>,
    scope: Option<Path<Scope>>,
    Query(filter): Query<Filter>,
) -> Response {
    let samples = cluster.usage.latest();
    let measured = samples.nodes.iter().filter_map(|(name, usage)| {
        Some((
            cluster.caches.nodes.get("", name)?.metadata.clone(),
            *usage,
            json!({"usage": amounts(usage)}),
        ))
    });
    answer(
        "NodeMetrics",
        &scope.map(|scope| scope.0).unwrap_or_default(),
        &filter,
        measured,
    )
}

async fn pods(
    State(cluster): State<Arc<Cluster>>,
    scope: Option<Path<Scope>>,
    Query(filter): Query<Filter>,
) -> Response {
    let (samples, scope) = (cluster.usage.latest(), scope.map(|scope| scope.0).unwrap_or_default());
    let in_scope = samples
        .pods
        .iter()
        .filter(|((namespace, _), _)| scope.namespace.as_ref().is_none_or(|wanted| wanted == namespace));
    let measured = in_scope.filter_map(|((namespace, name), containers)| {
        let pod = cluster.caches.pods.get(namespace, name)?;
        // With a container missing, an HPA would take the pod for idler than it is.
        pod.spec
            .as_ref()?
            .containers
            .iter()
            .all(|container| containers.contains_key(&container.name))
            .then_some(())?;
        let oldest = containers.values().min_by_key(|usage| usage.measured_at)?;
        let listed: Vec<Value> = containers
            .iter()
            .map(|(name, usage)| json!({"name": name, "usage": amounts(usage)}))
            .collect();
        Some((pod.metadata.clone(), *oldest, json!({"containers": listed})))
    });
    answer("PodMetrics", &scope, &filter, measured)
}

fn amounts(usage: &Usage) -> Value {
    json!({"cpu": format!("{}n", (usage.cores * 1e9) as u64), "memory": format!("{}Ki", (usage.bytes / 1024.0) as u64)})
}

fn answer(
    kind: &str,
    scope: &Scope,
    filter: &Filter,
    measured: impl Iterator<Item = (ObjectMeta, Usage, Value)>,
) -> Response {
    if matches!(filter.watch.as_str(), "true" | "1") {
        return refusal(
            StatusCode::METHOD_NOT_ALLOWED,
            "MethodNotAllowed",
            "metrics cannot be watched",
        );
    }
    let (labels, fields) = match (
        selector::parse(&filter.label_selector),
        selector::parse_fields(&filter.field_selector),
    ) {
        (Ok(labels), Ok(fields)) => (labels, fields),
        (Err(why), _) | (_, Err(why)) => return refusal(StatusCode::BAD_REQUEST, "BadRequest", &why.0),
    };
    let mut measured: Vec<_> = measured
        .filter(|(metadata, ..)| scope.name.is_none() || scope.name == metadata.name)
        .filter(|(metadata, ..)| {
            labels.matches(&metadata.labels.clone().unwrap_or_default()) && fields.matches(&selector::fields(metadata))
        })
        .collect();
    measured.sort_by(|(a, ..), (b, ..)| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
    let mut items = measured.into_iter().map(
        |(
            ObjectMeta {
                name,
                namespace,
                labels,
                creation_timestamp,
                ..
            },
            usage,
            mut item,
        )| {
            item["kind"] = kind.into();
            item["apiVersion"] = GROUP_VERSION.into();
            item["metadata"] = json!(ObjectMeta {
                name,
                namespace,
                labels,
                creation_timestamp,
                ..ObjectMeta::default()
            });
            item["timestamp"] = json!(usage.measured_at);
            item["window"] = json!(HumanDuration(usage.window));
            item
        },
    );
    match &scope.name {
        None => Json(json!({"kind": format!("{kind}List"), "apiVersion": GROUP_VERSION, "metadata": {}, "items": items.collect::<Value>()})).into_response(),
        Some(name) => match items.next() {
            Some(item) => Json(item).into_response(),
            None => refusal(StatusCode::NOT_FOUND, "NotFound", &format!("no metrics for {name:?} yet")),
        },
    }
}

fn refusal(code: StatusCode, reason: &str, message: &str) -> Response {
    let mut status = json!(Status::failure(message, reason).with_code(code.as_u16()));
    status["kind"] = "Status".into();
    status["apiVersion"] = "v1".into();
    (code, Json(status)).into_response()
}
