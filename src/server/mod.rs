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
use axum::{Extension, Json, Router, extract::State, middleware::from_fn_with_state, routing::get};
use http::{StatusCode, Uri};

use self::{
    forwarding::Replicas,
    problem::Problem,
    rest::{episodes, live, operations},
    service::Service,
};

type Shared = State<Arc<Service>>;
type Reply<T> = Result<Json<T>, Problem>;

pub fn router(service: Arc<Service>, replicas: Arc<Replicas>) -> Router {
    let (router, openapi) = documented();
    let patterns = Arc::new(operations::patterns(&openapi));
    let openapi = Json(serde_json::json!(openapi));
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
