//! Plain HTTP/1 requests, each on a connection of its own.
//!
//! A kept connection would stay with one pod, and hide what a Service does with new ones.

use std::time::Duration;

use bytes::Bytes;
use http::{Request, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};

pub const MAX_REPLY_BYTES: usize = 64 * 1024;

pub async fn send(
    request: http::request::Builder,
    body: impl Into<Bytes>,
    limit: Duration,
) -> Result<(StatusCode, Bytes), String> {
    let request: Request<Full<Bytes>> = request.body(Full::new(body.into())).map_err(|error| error.to_string())?;
    let client = Client::builder(TokioExecutor::new()).pool_max_idle_per_host(0).build_http();
    let exchange = async {
        let reply = client.request(request).await.map_err(|error| root_cause(&error))?;
        let status = reply.status();
        let body = Limited::new(reply.into_body(), MAX_REPLY_BYTES).collect().await;
        Ok((status, body.map_err(|error| root_cause(&*error))?.to_bytes()))
    };
    tokio::time::timeout(limit, exchange).await.unwrap_or_else(|_| Err(format!("no answer in {limit:?}")))
}

pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |cause| cause.source()).last().unwrap_or(error).to_string()
}
