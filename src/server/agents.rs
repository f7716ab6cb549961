//! The other ways in: OpenEnv, MCP and the dashboard.

use std::sync::Arc;

use aide::axum::ApiRouter;
use axum::{
    Router,
    routing::{get, post},
};
use serde_json::Value;

use super::{
    dashboard, mcp, openenv,
    service::{MAX_KEY_BYTES, Service},
};
use crate::util::input::Invalid;

/// A reset's `Idempotency-Key`, for clients that can set no header.
pub const KEY_FIELD: &str = "idempotency_key";

/// Removes the key from a reset's options.
pub fn take_key(options: &mut Value) -> Result<Option<String>, Invalid> {
    match options.as_object_mut().and_then(|fields| fields.remove(KEY_FIELD)) {
        None | Some(Value::Null) => Ok(None),
        Some(Value::String(key)) if (1..=MAX_KEY_BYTES).contains(&key.len()) => Ok(Some(key)),
        Some(_) => Err(Invalid::new(
            KEY_FIELD,
            format!("must be text of 1 to {MAX_KEY_BYTES} bytes"),
        )),
    }
}

/// Those that OpenAPI can describe.
pub fn documented() -> ApiRouter<Arc<Service>> {
    openenv::routes().merge(dashboard::routes())
}

pub fn routes(_: &Arc<Service>) -> Router<Arc<Service>> {
    dashboard::files()
        .route("/ws", get(openenv::socket::open))
        .route("/mcp", post(mcp::handle))
}
