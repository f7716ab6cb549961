//! The other ways in: OpenEnv, MCP and the dashboard.

mod dashboard;
pub mod mcp;
mod openenv;

use std::sync::Arc;

use aide::axum::ApiRouter;
use axum::{
    Router,
    routing::{get, post},
};

use crate::service::Service;

/// Those that OpenAPI can describe.
pub fn documented() -> ApiRouter<Arc<Service>> {
    openenv::routes().merge(dashboard::routes())
}

pub fn routes(_: &Arc<Service>) -> Router<Arc<Service>> {
    dashboard::files().route("/ws", get(openenv::socket::open)).route("/mcp", post(mcp::handle))
}
