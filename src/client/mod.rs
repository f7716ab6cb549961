//! Reaches the in-cluster server from outside, with a kubeconfig or with its address.

mod credentials;
mod gateway;
mod kubeconfig;
mod lender;
pub mod mcp;
mod port_forward;
pub mod proxy;
mod remote;
mod tunnel;

use std::time::Duration;

use anyhow::{Context, Result};
use backon::{ConstantBuilder, Retryable};
use bytes::Bytes;
pub use credentials::{Credentials, Role};
pub use gateway::Gateway;
use http::{Method, Request, header, request};
pub use kubeconfig::Address;
pub use lender::Lender;
pub use remote::Remote;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::Instant;
pub use tunnel::Tunnel;

use crate::{
    cluster,
    server::{
        extract::IDEMPOTENCY_KEY,
        problem::{Code, Problem},
    },
};

/// Where `breakfix up` installs the chart.
pub const SYSTEM_NAMESPACE: &str = "breakfix-system";
pub const SERVER_LABELS: &str = "app.kubernetes.io/name=breakfix,app.kubernetes.io/component=server";

/// Long enough for a killed server, or a killed API server, to be back.
const RETRY_FOR_SECONDS: u64 = 180;
const RETRY_EVERY: Duration = Duration::from_secs(2);

impl Tunnel {
    /// A refusal comes back as an error that holds the server's `Problem`.
    pub async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        token: &str,
        body: Option<Value>,
    ) -> Result<T> {
        self.exchange(head(method, path, token), body).await
    }

    /// For a reset or a step, which is sent again with the same `Idempotency-Key` until the server has answered it.
    pub async fn post_once<T: DeserializeOwned>(&self, path: &str, token: &str, body: Value) -> Result<T> {
        match self.post_with_a_key(path, token, &body).await {
            // The outage may be why the episode could not be staged, so another gets one try.
            (Err(error), true) if has_code(&error, Code::HarnessError) => {}
            (outcome, _) => return outcome,
        }
        self.post_with_a_key(path, token, &body).await.0
    }

    /// Also gives whether the server or the cluster failed meanwhile.
    async fn post_with_a_key<T: DeserializeOwned>(&self, path: &str, token: &str, body: &Value) -> (Result<T>, bool) {
        let key = format!("{:032x}", fastrand::u128(..));
        let mut has_failed = false;
        let mut deadline = cluster::after(RETRY_FOR_SECONDS);
        let send = || {
            let head = head(Method::POST, path, token).header(IDEMPOTENCY_KEY, &key);
            self.exchange(head, Some(body.clone()))
        };
        let outcome = send
            .retry(ConstantBuilder::new().with_delay(RETRY_EVERY).without_max_times())
            .when(|error| {
                // The server bounds a preparation, and a slow app's may take many minutes.
                if has_code(error, Code::StillPreparing) {
                    deadline = cluster::after(RETRY_FOR_SECONDS);
                }
                let goes_on = may_pass(error, has_failed) && Instant::now() < deadline;
                has_failed |= goes_on && !has_code(error, Code::StillPreparing);
                goes_on
            })
            .await;
        (outcome, has_failed)
    }

    async fn exchange<T: DeserializeOwned>(&self, head: request::Builder, body: Option<Value>) -> Result<T> {
        let request = head.body(body.map_or_else(Bytes::new, |body| body.to_string().into()))?;
        let path = request.uri().clone();
        let response = self.send(request).await?;
        let status = response.status();
        let target = response.headers().get(header::LOCATION).and_then(|it| it.to_str().ok());
        let target = target
            .map(|target| format!(", and points to {target}"))
            .unwrap_or_default();
        let foreign = || format!("the server answered {status} to {path}, and not as breakfix does{target}");
        if status.is_success() {
            // As kube reads it: `from_slice` would compile a second decoder for each kind.
            return serde_json::from_str(str::from_utf8(response.body()).with_context(foreign)?).with_context(foreign);
        }
        Err(serde_json::from_slice::<Problem>(response.body())
            .ok()
            .with_context(foreign)?
            .into())
    }
}

/// Without a token, `connect` lends its own.
fn head(method: Method, path: &str, token: &str) -> request::Builder {
    let head = (Request::builder().method(method).uri(path))
        .header(header::HOST, "breakfix")
        .header(header::CONTENT_TYPE, "application/json");
    match token {
        "" => head,
        token => head.header(header::AUTHORIZATION, format!("Bearer {token}")),
    }
}

/// Whether the same request with the same key may get another answer.
fn may_pass(error: &anyhow::Error, has_failed: bool) -> bool {
    match refusal_status(error) {
        // The same key would get the same failure again.
        Some(503) => !has_code(error, Code::HarnessError),
        // The first sending may still be under way.
        Some(429) => has_failed,
        Some(_) => false,
        None => true,
    }
}

fn has_code(error: &anyhow::Error, code: Code) -> bool {
    error
        .downcast_ref::<Problem>()
        .is_some_and(|problem| problem.code == Some(code))
}

/// The status with which the server refused a `call`, if it did.
pub fn refusal_status(error: &anyhow::Error) -> Option<u16> {
    error.downcast_ref::<Problem>().map(|problem| problem.status)
}
