//! What an operator's tools ask of the server: probes and metrics.

use std::sync::Arc;

use aide::{
    axum::{ApiRouter, routing::get_with},
    openapi::OpenApi,
};
use axum::{
    Extension, Json,
    extract::{Request, State},
    middleware::Next,
    response::{IntoResponse, Response},
};
use http::{StatusCode, header::CONTENT_TYPE};
use schemars::JsonSchema;
use serde::Serialize;
use tokio::time::Instant;

use crate::{
    cluster::{lease::Leader, telemetry},
    server::{
        Problem, Reply, Shared, about,
        forwarding::Replicas,
        reply,
        service::{Caller, Service},
    },
};

/// The server's own state.
#[derive(JsonSchema, Serialize)]
struct ServerStatus {
    status: &'static str,
}

pub fn routes() -> ApiRouter<Arc<Service>> {
    ApiRouter::new()
        .api_route(
            "/health",
            get_with(
                async || Json(ServerStatus { status: "healthy" }),
                about("health", "Liveness"),
            ),
        )
        .api_route(
            "/readyz",
            get_with(ready, about("ready", "Whether the caches are current")),
        )
}

async fn ready(State(service): Shared, Extension(replicas): Extension<Arc<Replicas>>) -> Reply<ServerStatus> {
    if !replicas.has_known_a_leader() {
        return Err(Problem::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "no server holds the lease yet",
        ));
    }
    reply(service.check_ready().map(|()| ServerStatus { status: "ready" }))
}

pub async fn metrics(
    State(service): Shared,
    Extension(replicas): Extension<Arc<Replicas>>,
    caller: Caller,
) -> Result<impl IntoResponse, Problem> {
    let page = service
        .live
        .metrics_page(&caller, replicas.leader() == Leader::Here)
        .await?;
    Ok(([(CONTENT_TYPE, telemetry::MEDIA_TYPE)], page))
}

/// The routes by which requests are counted.
pub fn patterns(openapi: &OpenApi) -> Vec<String> {
    let documented = openapi.paths.iter().flat_map(|paths| paths.paths.keys().cloned());
    documented
        .chain(["/", "/metrics", "/openapi.json", "/mcp", "/ws"].map(str::to_owned))
        .collect()
}

fn pattern_of<'a>(path: &str, patterns: &'a [String]) -> &'a str {
    let fits = |pattern: &&String| {
        let mut pairs = pattern.split('/').zip(path.split('/'));
        pattern.split('/').count() == path.split('/').count()
            && pairs.all(|(wanted, found)| wanted == found || wanted.starts_with('{'))
    };
    patterns.iter().find(fits).map_or("other", String::as_str)
}

pub async fn time(State(patterns): State<Arc<Vec<String>>>, request: Request, next: Next) -> Response {
    let (route, arrived) = (pattern_of(request.uri().path(), &patterns), Instant::now());
    let response = next.run(request).await;
    telemetry::time_request(route, response.status().as_u16(), arrived.elapsed().as_secs_f64());
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_of_a_callers_becomes_a_label() {
        let patterns = patterns(&crate::server::openapi());
        assert_eq!(
            pattern_of("/v1/namespaces/shop/faults/x/abort", &patterns),
            "/v1/namespaces/{ns}/faults/{name}/abort"
        );
        assert_eq!(pattern_of("/v1/namespaces/shop/x", &patterns), "other");
    }
}
