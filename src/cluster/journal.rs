//! A layer on a client that has the undo of each write stored before the write is made. So no action has code for it.

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode, request::Parts};
use kube::{Client, client::Body};
use serde_json::{Value, json};
use tower::BoxError;

use super::connection;
use crate::{
    objects::{
        kinds::Kind,
        undo::{self, record::Edit},
    },
    util::clock::Time,
};

/// How often an object is read again because something else wrote to it in the same moment.
const TRIES: usize = 10;

/// A write that is about to be made.
pub struct Intent {
    pub edit: Edit,
    /// The object as it is, and as a dry run says that it will be. Null where there is none.
    pub before: Value,
    pub after: Value,
}

/// Why a write is not made.
#[derive(Debug, thiserror::Error)]
pub enum NotRecorded {
    #[error("{0}")]
    Refused(String),
    #[error("{0:#}")]
    Unavailable(#[from] anyhow::Error),
}

/// The same client. Each write to a kind that can be put back waits for `record`, and fails if that does.
pub fn recording<F>(client: Client, record: impl Fn(Intent) -> F + Clone + Send + Sync + 'static) -> Client
where
    F: Future<Output = Result<(), NotRecorded>> + Send + 'static,
{
    let service = tower::service_fn(move |request: Request<Body>| {
        let (client, record) = (client.clone(), record.clone());
        async move {
            let Some(kind) = written_kind(&request) else {
                return Ok::<_, BoxError>(client.send(request).await?);
            };
            let (parts, body) = request.into_parts();
            let body = body.collect_bytes().await?;
            let recorded = match preview(&client, kind, &parts, &body).await? {
                Preview::Refused(reply) => return Ok(reply),
                Preview::NoChange => Ok(()),
                Preview::Change(intent) => record(*intent).await,
            };
            match recorded {
                Ok(()) => Ok(client.send(Request::from_parts(parts, body.into())).await?),
                Err(NotRecorded::Refused(why)) => failure(StatusCode::FORBIDDEN, &why),
                Err(NotRecorded::Unavailable(error)) => failure(StatusCode::SERVICE_UNAVAILABLE, &format!("{error:#}")),
            }
        }
    });
    Client::new(service, "default")
}

fn written_kind(request: &Request<Body>) -> Option<Kind> {
    let is_dry = request
        .uri()
        .query()
        .is_some_and(|query| query.split('&').any(|pair| pair == "dryRun=All"));
    let segments: Vec<&str> = request.uri().path().rsplit('/').collect();
    let [_name, plural, _namespace, "namespaces", ..] = segments[..] else {
        return None;
    };
    undo::KINDS
        .into_iter()
        .find(|kind| kind.plural == plural && request.method() != Method::GET && !is_dry)
}

enum Preview {
    Refused(Response<Body>),
    NoChange,
    Change(Box<Intent>),
}

async fn preview(client: &Client, kind: Kind, parts: &Parts, body: &Bytes) -> Result<Preview, BoxError> {
    let dry = connection::dry_running(client.clone());
    for _ in 0..TRIES {
        let before = match client.send(Request::get(parts.uri.path()).body(Body::empty())?).await? {
            reply if reply.status().is_success() => Some(object(reply).await?),
            reply if reply.status() == StatusCode::NOT_FOUND => None,
            reply => return Ok(Preview::Refused(reply)),
        };
        let after = match dry
            .send(Request::from_parts(parts.clone(), body.clone().into()))
            .await?
        {
            reply if !reply.status().is_success() => return Ok(Preview::Refused(reply)),
            _ if parts.method == Method::DELETE => None,
            reply => Some(object(reply).await?),
        };
        // A dry run keeps the version that it started from. Another version could hold another writer's change.
        let version = |object: &Value| object["metadata"]["resourceVersion"].clone();
        if before
            .as_ref()
            .zip(after.as_ref())
            .is_some_and(|(before, after)| version(before) != version(after))
        {
            continue;
        }
        let Some(edit) = undo::edit(kind, before.as_ref(), after.as_ref(), Time::now()) else {
            return Ok(Preview::NoChange);
        };
        let (before, after) = (before.unwrap_or_default(), after.unwrap_or_default());
        return Ok(Preview::Change(Box::new(Intent { edit, before, after })));
    }
    failure(
        StatusCode::SERVICE_UNAVAILABLE,
        "the object keeps changing, so no undo could be recorded",
    )
    .map(Preview::Refused)
}

async fn object(reply: Response<Body>) -> Result<Value, BoxError> {
    Ok(serde_json::from_slice(&reply.into_body().collect_bytes().await?)?)
}

/// In the API server's own form, so that a caller treats it as any other.
fn failure(code: StatusCode, message: &str) -> Result<Response<Body>, BoxError> {
    let status =
        json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code.as_u16(), "message": message});
    Ok(Response::builder()
        .status(code)
        .body(status.to_string().into_bytes().into())?)
}
