//! The store: records that are written once, shared among a StatefulSet's pods.
//!
//! A record's home is its key's hash modulo the number of members. Any pod takes any request, and a read that misses
//! asks the others, so a record that is away from home is still found. The scaler's hooks bring records home.

mod hooks;
mod records;

use std::{collections::HashMap, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use axum::{
    Json, Router,
    body::Bytes,
    extract::{DefaultBodyLimit, Path, State},
    response::{IntoResponse, Response},
    routing::{delete, get, post},
};
use futures::future::join_all;
use http::{HeaderMap, Method, Request, StatusCode, Uri, header};
use parking_lot::Mutex;
use ring::digest;
use serde_json::{Value, json};
use tracing::info;

use self::records::Records;
use super::{failure, settings};
use crate::util::web;

const MAX_RECORD_BYTES: usize = 16 * 1024;
const PEER_LIMIT: Duration = Duration::from_secs(1);

type Batch = HashMap<String, String>;
type Shared = State<Arc<Store>>;

struct Store {
    password: String,
    records: Mutex<Records>,
    /// The StatefulSet's name and this pod's ordinal.
    name: String,
    ordinal: u32,
    /// The headless Service and the port. Without it this pod stands alone.
    peers: Option<String>,
    /// One rebalancing at a time.
    moving: tokio::sync::Mutex<()>,
}

struct Refusal(StatusCode, String);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        failure(self.0, self.1)
    }
}

impl From<std::io::Error> for Refusal {
    fn from(error: std::io::Error) -> Self {
        Self(
            StatusCode::INSUFFICIENT_STORAGE,
            format!("writing the journal: {error}"),
        )
    }
}

pub fn routes() -> Result<Router> {
    let password = settings::required("STORE_PASSWORD")?;
    let path = settings::required::<PathBuf>("DATA_DIR")?.join("records.jsonl");
    let records = Records::open(&path).with_context(|| format!("opening {} (DATA_DIR)", path.display()))?;
    // Without the count, which in a reused app would tell how long it took to put back.
    info!(path = %path.display(), "loaded the journal");
    let host = settings::optional("HOSTNAME", String::new())?;
    let (name, ordinal) = host
        .rsplit_once('-')
        .and_then(|(name, ordinal)| Some((name, ordinal.parse().ok()?)))
        .unwrap_or(("", 0));
    let peers = Some(settings::optional("PEERS", String::new())?).filter(|peers| !peers.is_empty());
    let store = Store {
        password,
        records: Mutex::new(records),
        name: name.to_owned(),
        ordinal,
        peers,
        moving: Default::default(),
    };
    Ok(Router::new()
        .route(
            "/records/{key}",
            get(read).put(write).layer(DefaultBodyLimit::max(MAX_RECORD_BYTES)),
        )
        .route("/records", delete(clear))
        .route("/local/{key}", get(read_local))
        .route("/local", post(write_local))
        .route("/stats", get(stats))
        .route("/members", post(hooks::rebalance))
        .route("/hooks/scale", post(hooks::scale))
        .with_state(Arc::new(store)))
}

fn owner(key: &str, members: u32) -> u32 {
    let hash = digest::digest(&digest::SHA256, key.as_bytes());
    hash.as_ref()
        .first_chunk()
        .map_or(0, |bytes| u32::from_be_bytes(*bytes))
        % members.max(1)
}

impl Store {
    fn authorize(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let matches = headers
            .get(header::AUTHORIZATION)
            .is_some_and(|given| *given == format!("Bearer {}", self.password));
        matches.then_some(()).ok_or(Refusal(
            StatusCode::UNAUTHORIZED,
            "the password does not match STORE_PASSWORD".to_owned(),
        ))
    }

    /// Under the lock that guards `members`, so that nothing lands on a pod once it has been told to leave.
    fn keep(&self, batch: Batch) -> Result<(), Refusal> {
        let mut records = self.records.lock();
        if records.members().is_some_and(|members| self.ordinal >= members) {
            return Err(Refusal(
                StatusCode::SERVICE_UNAVAILABLE,
                format!("pod {} is not a member", self.ordinal),
            ));
        }
        for (key, value) in batch {
            if !records.all().contains_key(&key) {
                records.insert(key, value)?;
            }
        }
        Ok(())
    }

    async fn ask(&self, ordinal: u32, path: &str, body: &Value, limit: Duration) -> Result<Bytes> {
        let pod = format!("{}-{ordinal}", self.name);
        let url = format!(
            "http://{pod}.{}{path}",
            self.peers.as_ref().context("PEERS is not set")?
        );
        let request = (Request::builder().method(Method::POST).uri(url))
            .header(header::AUTHORIZATION, format!("Bearer {}", self.password))
            .header(header::CONTENT_TYPE, "application/json");
        match web::send(request, body.to_string(), limit).await {
            Ok((status, reply)) if status.is_success() => Ok(reply),
            Ok((status, reply)) => bail!("{pod} answered {status}: {}", String::from_utf8_lossy(&reply)),
            Err(cause) => bail!("{pod}: {cause}"),
        }
    }

    async fn search_peers(&self, path: &str) -> Result<Option<Bytes>> {
        let Some(peers) = &self.peers else { return Ok(None) };
        let addresses = tokio::net::lookup_host(peers)
            .await
            .map_err(|error| anyhow!("looking up {peers}: {error}"))?;
        let ask = |address| web::send(Request::get(format!("http://{address}{path}")), "", PEER_LIMIT);
        let mut outcome = Ok(None);
        for reply in join_all(addresses.map(ask)).await {
            match reply {
                Ok((StatusCode::OK, record)) => return Ok(Some(record)),
                Ok(_) => {}
                Err(cause) => outcome = Err(anyhow!("a peer: {cause}")),
            }
        }
        outcome
    }
}

async fn read_local(State(store): Shared, Path(key): Path<String>) -> Result<String, StatusCode> {
    store
        .records
        .lock()
        .all()
        .get(&key)
        .cloned()
        .ok_or(StatusCode::NOT_FOUND)
}

async fn read(State(store): Shared, key: Path<String>, uri: Uri) -> Result<Response, Refusal> {
    if let Ok(record) = read_local(State(store.clone()), key).await {
        return Ok(record.into_response());
    }
    // A record that moves can slip between one round's questions.
    let path = uri.path().replacen("/records/", "/local/", 1);
    let found = match store.search_peers(&path).await {
        Ok(Some(record)) => Some(record),
        _ => store
            .search_peers(&path)
            .await
            .map_err(|why| Refusal(StatusCode::BAD_GATEWAY, why.to_string()))?,
    };
    Ok(found.ok_or(StatusCode::NOT_FOUND).into_response())
}

async fn write_local(State(store): Shared, headers: HeaderMap, Json(batch): Json<Batch>) -> Result<(), Refusal> {
    store.authorize(&headers)?;
    store.keep(batch)
}

async fn write(
    State(store): Shared,
    Path(key): Path<String>,
    headers: HeaderMap,
    value: String,
) -> Result<StatusCode, Refusal> {
    store.authorize(&headers)?;
    let members = store.records.lock().members();
    let away = members
        .map(|members| owner(&key, members))
        .filter(|owner| *owner != store.ordinal);
    let batch = Batch::from([(key, value)]);
    // An owner that is down is no reason to refuse a write. The next rebalancing takes the record there.
    match away {
        Some(owner) if store.ask(owner, "/local", &json!(batch), PEER_LIMIT).await.is_ok() => {}
        _ => store.keep(batch)?,
    }
    Ok(StatusCode::NO_CONTENT)
}

async fn clear(State(store): Shared, headers: HeaderMap) -> Result<(), Refusal> {
    store.authorize(&headers)?;
    Ok(store.records.lock().clear()?)
}

async fn stats(State(store): Shared) -> Json<Value> {
    let records = store.records.lock();
    Json(json!({"records": records.all().len(), "members": records.members()}))
}
