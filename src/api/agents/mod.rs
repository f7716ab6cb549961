//! The other ways in: OpenEnv, MCP and the dashboard.

use std::sync::Arc;

use axum::Router;

use crate::service::Service;

pub fn routes(_: &Arc<Service>) -> Router<Arc<Service>> {
    Router::new()
}
