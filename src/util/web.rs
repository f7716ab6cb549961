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
/// How much of a page is read, and so searched for a scenario's `contains`.
const MAX_PAGE_BYTES: usize = 1024 * 1024;

/// For a reply that is of use only when whole. A larger one than `MAX_REPLY_BYTES` is an error.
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

/// The status and the start of a page of someone else's app, which may be of any size.
pub async fn page(
    request: http::request::Builder,
    body: impl Into<Bytes>,
    limit: Duration,
) -> Result<(StatusCode, Bytes), String> {
    let body = body.into();
    within(limit, async {
        let (mut reply, mut start) = (begin(request, body).await?, Vec::new());
        while start.len() < MAX_PAGE_BYTES
            && let Some(frame) = reply.body_mut().frame().await
        {
            let frame = frame.map_err(|error| root_cause(&error))?;
            start.extend_from_slice(&frame.into_data().unwrap_or_default());
        }
        start.truncate(MAX_PAGE_BYTES);
        Ok((reply.status(), start.into()))
    })
    .await
}

/// The same without any of the page.
pub async fn status_of(request: http::request::Builder, limit: Duration) -> Result<StatusCode, String> {
    within(limit, begin(request, Bytes::new()))
        .await
        .map(|reply| reply.status())
}

async fn begin(request: http::request::Builder, body: Bytes) -> Result<Response<Incoming>, String> {
    let request: Request<Full<Bytes>> = request.body(Full::new(body)).map_err(|error| error.to_string())?;
    let client = Client::builder(TokioExecutor::new())
        .pool_max_idle_per_host(0)
        .build_http();
    client.request(request).await.map_err(|error| root_cause(&error))
}

async fn within<T>(limit: Duration, exchange: impl Future<Output = Result<T, String>>) -> Result<T, String> {
    tokio::time::timeout(limit, exchange)
        .await
        .unwrap_or_else(|_| Err(format!("no answer in {limit:?}")))
}

pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |cause| cause.source())
        .last()
        .unwrap_or(error)
        .to_string()
}

#[cfg(test)]
mod tests {
    use axum::{Router, extract::Path, routing::get};

    use super::*;

    #[tokio::test]
    async fn a_page_of_any_size_is_served_and_only_its_start_is_kept() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let pages = Router::new().route("/{size}", get(async |Path(size): Path<usize>| "a".repeat(size)));
        tokio::spawn(axum::serve(listener, pages).into_future());
        let (request, limit) = (
            |size| Request::get(format!("http://{address}/{size}")),
            Duration::from_secs(60),
        );
        for (size, kept) in [(0, 0), (100 << 10, 100 << 10), (3 << 20, 1 << 20)] {
            let (status, start) = page(request(size), "", limit).await.unwrap();
            assert_eq!((status, start.len()), (StatusCode::OK, kept));
            assert_eq!(status_of(request(size), limit).await, Ok(StatusCode::OK));
        }
        assert!(send(request(100 << 10), "", limit).await.is_err());
    }
}
