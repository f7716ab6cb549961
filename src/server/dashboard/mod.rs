//! The dashboard: static files that need no token, and the one route that they need beside the public ones.

use std::sync::Arc;

use aide::axum::{ApiRouter, routing::get_with};
use axum::{Router, extract::State, routing::get};
use http::header;
use include_dir::{Dir, include_dir};

use super::{
    Reply, Shared, about, reply,
    service::{Caller, Service},
    types::overview::Overview,
};

static FILES: Dir<'static> = include_dir!("$CARGO_MANIFEST_DIR/src/server/dashboard/static");

/// No outside request, no inline script, no markup from a string, and no framing by a page that wants a click.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

pub fn routes() -> ApiRouter<Arc<Service>> {
    ApiRouter::new().api_route(
        "/v1/overview",
        get_with(overview, about("overview", "See the cluster at a glance")),
    )
}

async fn overview(State(service): Shared, caller: Caller) -> Reply<Overview> {
    reply(service.overview(&caller).await)
}

pub fn files() -> Router<Arc<Service>> {
    FILES.files().fold(Router::new(), |router, file| {
        let name = file.path().to_string_lossy();
        let media_type = match name.rsplit('.').next() {
            Some("html") => "text/html; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("js") => "text/javascript; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => return router,
        };
        let headers = [
            (header::CONTENT_TYPE, media_type),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::CACHE_CONTROL, "no-cache"),
        ];
        let path = if name == "index.html" {
            "/".to_owned()
        } else {
            format!("/static/{name}")
        };
        router.route(&path, get(async move || (headers, file.contents())))
    })
}
