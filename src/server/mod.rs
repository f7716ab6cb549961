//! The REST API and its OpenAPI description, from the same types. It holds no rules.

pub mod agents;
pub mod controllers;
pub mod crds;
mod dashboard;
pub mod extract;
pub mod forwarding;
pub mod mcp;
pub mod metrics_api;
mod openenv;
pub mod pod_metrics;
pub mod problem;
mod rest;
pub mod service;
pub mod tls;
mod types;

use std::sync::Arc;

use aide::{
    axum::ApiRouter,
    openapi::{OpenApi, SecurityScheme},
    transform::TransformOperation,
};
use axum::{
    Extension, Json, Router,
    extract::{Request, State},
    middleware::{Next, from_fn, from_fn_with_state},
    response::Response,
    routing::get,
};
use bytes::Bytes;
use http::{StatusCode, Uri, header};
use tracing::Instrument;

use self::{
    forwarding::Replicas,
    problem::Problem,
    rest::{episodes, live, operations},
    service::Service,
};
use crate::util::input;

type Shared = State<Arc<Service>>;
type Reply<T> = Result<Json<T>, Problem>;

pub fn router(service: Arc<Service>, replicas: Arc<Replicas>) -> Router {
    let (router, openapi) = documented();
    let patterns = Arc::new(operations::patterns(&openapi));
    // As bytes, since each request copies its handler.
    let json = [(header::CONTENT_TYPE, "application/json")];
    let openapi = (json, Bytes::from(serde_json::json!(openapi).to_string()));
    router
        .merge(agents::routes(&service))
        .route("/metrics", get(operations::metrics))
        .route("/openapi.json", get(move || async move { openapi }))
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this route takes another method")
        })
        .fallback(async |uri: Uri| {
            Problem::new(
                StatusCode::NOT_FOUND,
                format!("no route {}; see /openapi.json", uri.path()),
            )
        })
        .with_state(service)
        .layer(from_fn_with_state(replicas.clone(), forwarding::route))
        .layer(from_fn_with_state(patterns, operations::time))
        .layer(Extension(replicas))
        .layer(from_fn(in_span))
}

/// The query, the headers and the body stay out of the span, since each may hold a token.
async fn in_span(request: Request, next: Next) -> Response {
    let span = tracing::info_span!(
        "request",
        id = format!("{:08x}", fastrand::u32(..)),
        method = input::clip(request.method().as_str(), 20),
        path = input::clip(request.uri().path(), 200),
    );
    let response = next.run(request).instrument(span.clone()).await;
    span.in_scope(|| tracing::debug!(status = response.status().as_u16(), "answered"));
    response
}

pub fn openapi() -> OpenApi {
    documented().1
}

fn documented() -> (Router<Arc<Service>>, OpenApi) {
    let bearer = SecurityScheme::Http {
        scheme: "bearer".to_owned(),
        bearer_format: None,
        description: Some("A Kubernetes token.".to_owned()),
        extensions: Default::default(),
    };
    let mut openapi = OpenApi::default();
    let router = ApiRouter::new()
        .merge(episodes::routes())
        .merge(live::routes())
        .merge(operations::routes())
        .finish_api_with(&mut openapi, |api| {
            (api.title("breakfix")
                .version(env!("CARGO_PKG_VERSION"))
                .description(env!("CARGO_PKG_DESCRIPTION")))
            .security_scheme(extract::SECURITY_SCHEME, bearer)
        });
    (router, openapi)
}

fn about(id: &'static str, summary: &'static str) -> impl FnOnce(TransformOperation<'_>) -> TransformOperation<'_> {
    move |operation| operation.id(id).summary(summary)
}

fn reply<T>(outcome: Result<T, service::Error>) -> Reply<T> {
    outcome.map(Json).map_err(Problem::from)
}

#[cfg(test)]
mod tests {
    use tower::ServiceExt;

    use super::*;
    use crate::cluster::telemetry;

    #[tokio::test]
    async fn a_handlers_line_names_the_request_and_none_of_its_secrets() {
        let log = tempfile::NamedTempFile::new().unwrap();
        let _logging = tracing::subscriber::set_default(telemetry::log_to(log.reopen().unwrap()));
        let router = Router::new()
            .route("/here", get(async || tracing::error!("handling")))
            .layer(from_fn(in_span));
        let request = http::Request::get("/here?token=hidden").header("authorization", "Bearer hidden");
        let request = request.body(axum::body::Body::from("hidden")).unwrap();
        router.oneshot(request).await.unwrap();
        let text = std::fs::read_to_string(log.path()).unwrap();
        assert!(text.contains(r#""path":"/here""#) && !text.contains("hidden"), "{text}");
    }
}
