//! The frontend and the api. Each passes records to its upstream, and keeps the recent ones in a fixed cache.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    num::NonZeroU32,
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, ensure};
use axum::{
    Router,
    body::Bytes,
    extract::{Query, State},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::get,
};
use http::{Method, Request, StatusCode, Uri, header::AUTHORIZATION};
use parking_lot::Mutex;
use rustix::time::{ClockId, clock_gettime};
use serde::Deserialize;
use tracing::info;

use super::{
    Role, failure,
    flags::Flags,
    pacer::Pacer,
    settings::{self, Size},
};
use crate::util::{units::HumanDuration, web};

const SLOT_BYTES: usize = 4096;
const REPORT_COST: Duration = Duration::from_millis(2);
const MAX_ASKED_COST: Duration = Duration::from_secs(1);
const REPORT_TURN: Duration = Duration::from_micros(250);
const WARM_STEP_BYTES: usize = 4 << 20;
/// A runtime can miss an OOM kill that comes in a container's first instant, and then reports a plain error.
const WARM_STEP_PAUSE: Duration = Duration::from_millis(25);

struct Relay {
    upstream: String,
    timeout: Duration,
    password: Option<String>,
    cache: Mutex<Cache>,
    pacer: Option<Mutex<Pacer>>,
    flags: Flags,
    report_cost: Duration,
}

/// Each slot holds a length, then a path and its record.
struct Cache(Vec<Box<[u8]>>);

pub async fn routes(role: Role) -> Result<Router> {
    let upstream: Uri = settings::required("UPSTREAM_URL")?;
    ensure!(
        upstream.scheme_str() == Some("http"),
        "UPSTREAM_URL is invalid: it must start with http://"
    );
    let HumanDuration(timeout) = settings::optional("UPSTREAM_TIMEOUT", HumanDuration::seconds(1))?;
    let password = (role == Role::Api)
        .then(|| settings::required("STORE_PASSWORD"))
        .transpose()?;
    let Size(size) = settings::optional("CACHE_SIZE", Size(0))?;
    let upstream = upstream.to_string().trim_end_matches('/').to_owned();
    let max_rate: u32 = settings::optional("MAX_RATE", 0)?;
    info!(upstream, ?timeout, max_rate, "configured");
    let pacer = NonZeroU32::new(max_rate).map(|rate| Mutex::new(Pacer::new(rate)));
    let HumanDuration(report_cost) = settings::optional("REPORT_COST", HumanDuration(REPORT_COST))?;
    let flags = match settings::optional("FLAGS_CONFIGMAP", String::new())? {
        name if name.is_empty() => Flags::default(),
        name => Flags::follow(name).await?,
    };
    let cache = Mutex::new(Cache::warm(size).await);
    let relay = Arc::new(Relay {
        upstream,
        timeout,
        password,
        pacer,
        flags,
        report_cost,
        cache,
    });
    let routes = Router::new()
        .route("/records/{key}", get(pass).put(pass))
        .route("/stats", get(pass))
        .route("/report", get(report));
    Ok(routes
        .layer(middleware::from_fn_with_state(relay.clone(), pace))
        .with_state(relay))
}

async fn pace(State(relay): State<Arc<Relay>>, request: axum::extract::Request, next: Next) -> Response {
    if let Some(why) = relay.flags.failure() {
        return failure(StatusCode::SERVICE_UNAVAILABLE, why);
    }
    match relay
        .pacer
        .as_ref()
        .map(|pacer| pacer.lock().admit(tokio::time::Instant::now()))
    {
        Some(None) => {
            return failure(
                StatusCode::SERVICE_UNAVAILABLE,
                "overloaded: the queue is full (MAX_RATE)".to_owned(),
            );
        }
        Some(Some(queued)) if !queued.is_zero() => tokio::time::sleep(queued).await,
        _ => {}
    }
    next.run(request).await
}

#[derive(Deserialize)]
struct Report {
    /// Set by the caller, so that no setting of the app can make its load lighter.
    cost: Option<HumanDuration>,
}

/// The expensive request. It takes turns with the others, so that probes are answered.
async fn report(State(relay): State<Arc<Relay>>, Query(asked): Query<Report>) -> &'static str {
    let cost = asked.cost.map_or(relay.report_cost, |cost| cost.0.min(MAX_ASKED_COST));
    let mut spent = Duration::ZERO;
    while spent < cost {
        spent += spin(REPORT_TURN);
        tokio::task::yield_now().await;
    }
    "done"
}

/// By the thread's CPU clock, so that a load is as heavy on a fast processor as on a slow one. Gives what it took.
fn spin(least: Duration) -> Duration {
    let used = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
    let began = used();
    loop {
        let spent = used().saturating_sub(began);
        if spent >= least {
            return spent;
        }
    }
}

async fn pass(State(relay): State<Arc<Relay>>, method: Method, uri: Uri, body: Bytes) -> Response {
    let path = uri.path();
    if method == Method::GET
        && let Some(record) = relay.cache.lock().get(path)
    {
        return record.into_response();
    }
    let mut request = Request::builder()
        .method(&method)
        .uri(format!("{}{path}", relay.upstream));
    if let Some(password) = &relay.password {
        request = request.header(AUTHORIZATION, format!("Bearer {password}"));
    }
    match web::send(request, body.clone(), relay.timeout).await {
        Ok((status, reply)) if status.is_success() || status == StatusCode::NOT_FOUND && method == Method::GET => {
            if method == Method::PUT {
                relay.cache.lock().put(path, &body);
            }
            (status, reply).into_response()
        }
        Ok((status, reply)) => failure(
            StatusCode::BAD_GATEWAY,
            format!(
                "{} answered {status}: {}",
                relay.upstream,
                String::from_utf8_lossy(&reply)
            ),
        ),
        Err(cause) => failure(
            StatusCode::BAD_GATEWAY,
            format!("{} is unreachable: {cause}", relay.upstream),
        ),
    }
}

impl Cache {
    /// Writes to every page, so that the whole cache counts against the container's memory from the start.
    async fn warm(size: usize) -> Self {
        info!("warming the cache: {} MiB (CACHE_SIZE)", size >> 20);
        let mut slots = Vec::new();
        for count in 1..=size / SLOT_BYTES {
            slots.push(vec![0xFF; SLOT_BYTES].into_boxed_slice());
            if (count * SLOT_BYTES).is_multiple_of(WARM_STEP_BYTES) {
                info!("cache at {} of {} MiB", (count * SLOT_BYTES) >> 20, size >> 20);
                tokio::time::sleep(WARM_STEP_PAUSE).await;
            }
        }
        Self(slots)
    }

    fn slot(&mut self, path: &str) -> Option<&mut Box<[u8]>> {
        let mut hasher = DefaultHasher::new();
        path.hash(&mut hasher);
        let index = (hasher.finish() as usize).checked_rem(self.0.len())?;
        self.0.get_mut(index)
    }

    fn put(&mut self, path: &str, record: &[u8]) {
        let entry = [path.as_bytes(), b"\n", record].concat();
        let Some((length, room)) = self.slot(path).and_then(|slot| slot.split_first_chunk_mut()) else {
            return;
        };
        *length = u16::try_from(entry.len()).unwrap_or(u16::MAX).to_be_bytes();
        if let Some(room) = room.get_mut(..entry.len()) {
            room.copy_from_slice(&entry);
        }
    }

    /// A length that does not fit the slot marks it empty.
    fn get(&mut self, path: &str) -> Option<Vec<u8>> {
        let (length, room) = self.slot(path)?.split_first_chunk()?;
        let entry = room.get(..u16::from_be_bytes(*length).into())?;
        Some(entry.strip_prefix(path.as_bytes())?.strip_prefix(b"\n")?.to_vec())
    }
}
