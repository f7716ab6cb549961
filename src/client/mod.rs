//! Reaches the in-cluster server from outside, with nothing but a kubeconfig.

mod credentials;
mod kubeconfig;
pub mod mcp;
pub mod proxy;
mod tunnel;

use anyhow::{Context, Result};
use bytes::Bytes;
pub use credentials::{Credentials, Role};
use http::{Method, Request, header};
pub use kubeconfig::Address;
use serde::de::DeserializeOwned;
use serde_json::Value;
pub use tunnel::Tunnel;

use crate::api::problem::Problem;

/// Where `breakfix up` installs the chart.
pub const HOME_NAMESPACE: &str = "breakfix-system";
pub const SERVER_LABELS: &str = "app.kubernetes.io/name=breakfix,app.kubernetes.io/component=server";

impl Tunnel {
    /// A refusal comes back as an error that holds the server's `Problem`.
    pub async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        token: &str,
        body: Option<Value>,
    ) -> Result<T> {
        let request = (Request::builder().method(method).uri(path))
            .header(header::HOST, "breakfix")
            .header(header::AUTHORIZATION, format!("Bearer {token}"))
            .header(header::CONTENT_TYPE, "application/json")
            .body(body.map_or_else(Bytes::new, |body| body.to_string().into()))?;
        let response = self.send(request).await?;
        let unreadable = || format!("reading the server's answer ({}) to {path}", response.status());
        if response.status().is_success() {
            return serde_json::from_slice(response.body()).with_context(unreadable);
        }
        Err(serde_json::from_slice::<Problem>(response.body()).with_context(unreadable)?.into())
    }
}

/// The status with which the server refused a `call`, if it did.
pub fn refusal_status(error: &anyhow::Error) -> Option<u16> {
    error.downcast_ref::<Problem>().map(|problem| problem.status)
}
