//! What every reply of the API server goes through: a deadline, a wait while it is overloaded, and [`readable`].

use std::{borrow::Cow, time::Duration};

use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt};
use http::{
    HeaderMap, Request, Response, StatusCode,
    header::{CONTENT_TYPE, RETRY_AFTER, UPGRADE},
};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::Frame;
use kube::{Client, client::Body};
use tokio::time::{Instant, sleep, timeout};
use tower::BoxError;

use super::readable::{self, Dates};

type Reply = Response<UnsyncBoxBody<Bytes, BoxError>>;

#[derive(Clone, Copy)]
pub struct Limits {
    /// Until the reply begins.
    pub head: Duration,
    /// From then until it ends.
    pub body: Duration,
}

/// A reset that waits behind one unanswered request still has time for its own work. A long list may be slow to arrive.
pub const LIMITS: Limits = Limits {
    head: Duration::from_secs(20),
    body: Duration::from_secs(60),
};

pub fn guarded(client: Client, limits: Limits) -> Client {
    let namespace = client.default_namespace().to_owned();
    Client::new(
        tower::service_fn(move |request| exchange(client.clone(), request, limits)),
        namespace,
    )
}

/// The same client, but it leaves the dates in an object's spec as they are. It must not decode that spec into a type.
pub fn exact(client: Client) -> Client {
    let namespace = client.default_namespace().to_owned();
    let service = tower::service_fn(move |mut request: Request<Body>| {
        request.extensions_mut().insert(Dates::OutsideSpec);
        let client = client.clone();
        async move { client.send(request).await }
    });
    Client::new(service, namespace)
}

async fn exchange(client: Client, request: Request<Body>, limits: Limits) -> Result<Reply, BoxError> {
    let query = request.uri().query().unwrap_or_default();
    let asks = |option| query.split('&').any(|pair| pair == option);
    let (is_watch, path) = (asks("watch=true"), request.uri().path());
    // A kubelet and a NodePool's webhook are reached with such a client too, and have their own limits.
    let is_api = ["/api/v1/", "/apis/", "/version"]
        .iter()
        .any(|prefix| path.starts_with(prefix));
    if !is_api || asks("follow=true") || request.headers().contains_key(UPGRADE) {
        return Ok(client
            .send(request)
            .await?
            .map(|body| body.map_err(BoxError::from).boxed_unsync()));
    }
    let is_ours = ["/apis/breakfix.dev/", "/apis/autoscaling.stackable.tech/"]
        .iter()
        .any(|ours| path.starts_with(ours));
    let dates = if is_ours {
        Dates::InMetadata
    } else {
        request.extensions().get().copied().unwrap_or(Dates::All)
    };

    let sending = send_when_admitted(&client, request, limits.head / 2);
    let (head, body) = within(limits.head, sending).await?.into_parts();
    if is_watch && head.status.is_success() {
        let events = whole_lines(body).map_ok(move |lines| Frame::data(rewrite(lines, dates)));
        return Ok(Response::from_parts(head, StreamBody::new(events).boxed_unsync()));
    }
    let body = within(limits.body, body.collect_bytes()).await?;
    let body = match (is_json(&head.headers), head.status.is_success()) {
        (true, _) => rewrite(body, dates),
        (false, true) => body,
        // Not a Status, but perhaps a gateway's page, all of which kube would make the error's message.
        (false, false) => head.status.to_string().into(),
    };
    Ok(Response::from_parts(
        head,
        Full::new(body).map_err(BoxError::from).boxed_unsync(),
    ))
}

/// Priority and fairness turns a request away before it has done anything, so it is safe to send again.
async fn send_when_admitted(
    client: &Client,
    mut request: Request<Body>,
    patience: Duration,
) -> kube::Result<Response<Body>> {
    let began = Instant::now();
    loop {
        let (parts, body) = request.into_parts();
        let copy = body.try_clone().map(|body| Request::from_parts(parts.clone(), body));
        let reply = client.send(Request::from_parts(parts, body)).await?;
        let pause = asked_pause(&reply).filter(|pause| *pause < patience.saturating_sub(began.elapsed()));
        let Some((copy, pause)) = copy.zip(pause) else {
            return Ok(reply);
        };
        drop(reply);
        request = copy;
        sleep(pause).await;
    }
}

/// A disruption budget's 429 is a Status, and is the caller's to handle.
fn asked_pause(reply: &Response<Body>) -> Option<Duration> {
    let is_turned_away = reply.status() == StatusCode::TOO_MANY_REQUESTS && !is_json(reply.headers());
    let seconds: u64 = reply.headers().get(RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    is_turned_away.then(|| Duration::from_secs(seconds.max(1)))
}

fn is_json(headers: &HeaderMap) -> bool {
    (headers.get(CONTENT_TYPE)).is_some_and(|kind| kind.as_bytes().starts_with(b"application/json"))
}

async fn within<T>(limit: Duration, step: impl Future<Output = kube::Result<T>>) -> Result<T, BoxError> {
    Ok(timeout(limit, step)
        .await
        .map_err(|_| format!("timed out after {limit:?}"))??)
}

fn rewrite(body: Bytes, dates: Dates) -> Bytes {
    let text = String::from_utf8_lossy(&body);
    match (readable::rewrite(&text, dates), &text) {
        (Cow::Borrowed(_), Cow::Borrowed(_)) => body.clone(),
        (changed, _) => changed.into_owned().into(),
    }
}

/// A watch sends one event to a line. A last line that was cut short is dropped, as kube drops it.
fn whole_lines(body: Body) -> impl Stream<Item = Result<Bytes, BoxError>> + Send {
    let mut begun = Vec::new();
    body.into_data_stream().map(move |chunk| {
        let chunk = chunk?;
        let end = chunk.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
        let mut lines = if end == 0 {
            Vec::new()
        } else {
            std::mem::take(&mut begun)
        };
        lines.extend_from_slice(&chunk[..end]);
        begun.extend_from_slice(&chunk[end..]);
        Ok(lines.into())
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use axum::{
        Router,
        response::IntoResponse,
        routing::{get, post},
    };
    use futures::{future::pending, stream};
    use k8s_openapi::api::apps::v1::Deployment;
    use kube::{
        Api, Config,
        api::{WatchEvent, WatchParams},
    };
    use parking_lot::Mutex;
    use serde_json::json;

    use super::*;
    use crate::{
        cluster::{self, connection::Callers, mock, transport},
        objects::kinds,
    };

    const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";
    const SHORT: Limits = Limits {
        head: Duration::from_secs(2),
        body: Duration::from_millis(100),
    };

    fn odd() -> serde_json::Value {
        json!({"metadata": {"name": "web", "managedFields": [{"time": "9999-12-31T23:59:59Z"}]},
            "spec": {"template": {"metadata": {"creationTimestamp": "9999-12-31T23:59:59Z"}}}})
    }

    fn slowly(parts: Vec<String>, pause: Duration) -> axum::body::Body {
        axum::body::Body::from_stream(stream::iter(parts).then(move |part| async move {
            tokio::time::sleep(pause).await;
            Ok::<_, BoxError>(part)
        }))
    }

    async fn server() -> Config {
        let event = format!("{}\n", json!({"type": "ADDED", "object": odd()}));
        // It is cut in the middle of a date, and lasts longer than any other reply may.
        let (first, second) = event.split_at(event.rfind("12-31").unwrap());
        let parts = vec![first.to_owned(), format!("{second}{first}"), second.to_owned()];
        let at = |name: &str| format!("{DEPLOYMENTS}/{name}");
        mock::serve(
            Router::new()
                .route(DEPLOYMENTS, get(async move || slowly(parts, SHORT.body)))
                .route(&at("web"), get(async || axum::Json(odd())))
                .route(&at("silent"), get(pending::<()>))
                .route(
                    &at("stalled"),
                    get(async || slowly(vec![String::new()], Duration::from_secs(600))),
                )
                .route(
                    &at("page"),
                    get(async || (StatusCode::BAD_GATEWAY, "<html>private</html>").into_response()),
                )
                .route(
                    &at("misshapen"),
                    get(async || axum::Json(json!({"spec": {"replicas": "private"}}))),
                ),
        )
        .await
    }

    async fn deployments() -> Api<Deployment> {
        Api::default_namespaced(guarded(transport::client(&server().await).unwrap(), SHORT))
    }

    #[tokio::test]
    async fn only_a_request_that_an_overloaded_server_turned_away_is_sent_again() {
        for (kind, seconds, sendings) in [
            ("text/plain", "1", 2),
            ("text/plain", "600", 1),
            ("application/json", "1", 1),
        ] {
            let bodies = Arc::new(Mutex::new(Vec::new()));
            let seen = bodies.clone();
            let refuse_the_first = async move |body: String| {
                seen.lock().push(body);
                let headers = [(CONTENT_TYPE, kind), (RETRY_AFTER, seconds)];
                match seen.lock().len() {
                    1 => (StatusCode::TOO_MANY_REQUESTS, headers, "{}").into_response(),
                    _ => axum::Json(odd()).into_response(),
                }
            };
            let config = mock::serve(Router::new().route(DEPLOYMENTS, post(refuse_the_first))).await;
            let api = Api::<Deployment>::default_namespaced(guarded(transport::client(&config).unwrap(), LIMITS));
            let created = api.create(&Default::default(), &Deployment::default()).await;
            assert_eq!(created.is_ok(), sendings == 2, "{kind} {seconds}");
            assert_eq!(
                *bodies.lock(),
                vec![serde_json::to_string(&Deployment::default()).unwrap(); sendings]
            );
        }
    }

    #[tokio::test]
    async fn an_unanswered_request_fails_and_the_next_one_succeeds() {
        let api = deployments().await;
        for name in ["silent", "stalled"] {
            let error = timeout(Duration::from_secs(60), api.get(name))
                .await
                .unwrap()
                .unwrap_err();
            assert!(cluster::explain(&error).contains("timed out"), "{error}");
            api.get("web").await.unwrap();
        }
    }

    #[tokio::test]
    async fn a_watch_outlasts_the_deadline_and_its_odd_objects_are_read() {
        let events = deployments().await.watch(&WatchParams::default(), "0").await.unwrap();
        let events: Vec<_> = events.try_collect().await.unwrap();
        assert!(matches!(events[..], [WatchEvent::Added(_), WatchEvent::Added(_)]));
    }

    #[tokio::test]
    async fn a_dynamic_read_is_exact_through_every_kind_of_client() {
        let caller = Callers::new(server().await).unwrap().with_token("token").unwrap();
        let client = cluster::connection::dry_running(caller);
        let found = cluster::dynamic(&client, kinds::DEPLOYMENT, "default")
            .get("web")
            .await
            .unwrap();
        assert_eq!(found.data["spec"], odd()["spec"]);
        readable::decode::<Deployment>(&found).unwrap();
        Api::<Deployment>::default_namespaced(client).get("web").await.unwrap();
    }

    #[tokio::test]
    async fn no_error_and_no_log_line_holds_a_body() {
        let log = tempfile::NamedTempFile::new().unwrap();
        let _logging = tracing::subscriber::set_default(crate::cluster::telemetry::log_to(log.reopen().unwrap()));
        let api = deployments().await;
        for (name, words) in [("page", "502 Bad Gateway"), ("misshapen", "could not be decoded")] {
            let told = cluster::explain(&api.get(name).await.unwrap_err());
            assert!(told.contains(words) && !told.contains("private"), "{told}");
        }
        tracing::warn!("one of ours");
        let log = std::fs::read_to_string(log).unwrap();
        assert!(log.contains("one of ours") && !log.contains("private"), "{log}");
    }
}
