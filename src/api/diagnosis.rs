//! The diagnosis routes.

use std::sync::Arc;

use aide::axum::ApiRouter;

use crate::service::Service;

pub fn routes() -> ApiRouter<Arc<Service>> {
    ApiRouter::new()
}
