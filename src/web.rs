//! Plain HTTP/1 requests, each on a connection of its own.
//!
//! A kept connection would stay with one pod, and hide what a Service does with new ones.

use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper_util::{client::legacy::Client, rt::TokioExecutor};

pub const MAX_REPLY_BYTES: usize = 64 * 1024;

pub async fn send(
    request: http::request::Builder,
    body: impl Into<Bytes>,
    limit: Duration,
) -> Result<(StatusCode, Bytes), String> {
    let body = body.into();
    within(limit, async {
        let reply = begin(request, body).await?;
        let status = reply.status();
        let body = Limited::new(reply.into_body(), MAX_REPLY_BYTES).collect().await;
        Ok((status, body.map_err(|error| root_cause(&*error))?.to_bytes()))
    })
    .await
}

/// For a page of someone else's app, which may be of any size.
pub async fn status_of(request: http::request::Builder, limit: Duration) -> Result<StatusCode, String> {
    within(limit, begin(request, Bytes::new())).await.map(|reply| reply.status())
}

async fn begin(request: http::request::Builder, body: Bytes) -> Result<Response<Incoming>, String> {
    let request: Request<Full<Bytes>> = request.body(Full::new(body)).map_err(|error| error.to_string())?;
    let client = Client::builder(TokioExecutor::new()).pool_max_idle_per_host(0).build_http();
    client.request(request).await.map_err(|error| root_cause(&error))
}

async fn within<T>(limit: Duration, exchange: impl Future<Output = Result<T, String>>) -> Result<T, String> {
    tokio::time::timeout(limit, exchange).await.unwrap_or_else(|_| Err(format!("no answer in {limit:?}")))
}

pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |cause| cause.source()).last().unwrap_or(error).to_string()
}
