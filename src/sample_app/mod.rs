//! The app that episodes break: frontend → api → store. It knows nothing of faults, and fails for real reasons.

mod chores;
mod flags;
mod pacer;
mod relay;
mod restart;
mod settings;
mod store;
mod stub;

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use axum::{
    extract::{Request, State},
    middleware::{self, Next},
    response::Response,
    routing::get,
};
use parking_lot::Mutex;
use tokio::time::Instant;
use tracing::{Level, debug, error, info, warn};

use crate::util::{listen, signals};

const SUMMARY_EVERY: Duration = Duration::from_secs(10);
/// Failures logged one by one in each summary's period. An outage would otherwise push all else out of the log.
const FAILURES_LOGGED: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Role {
    Frontend,
    Api,
    Store,
    /// Answers every request with success, and calls nothing
    Stub,
    /// Waits until WAIT_FOR answers, as an init container does
    Wait,
    /// Patches the Service SERVICE with PATCH, as a scheduled job might
    Sync,
}

/// Why a request failed, for the log.
#[derive(Clone)]
struct Cause(String);

#[derive(Default)]
struct Tally {
    served: u32,
    failed: u32,
}

/// Logs its own failure, and returns whether it ended well.
pub async fn run(role: Role) -> bool {
    let level = settings::optional("LOG_LEVEL", Level::INFO);
    tracing_subscriber::fmt()
        .with_target(false)
        .with_max_level(*level.as_ref().unwrap_or(&Level::INFO))
        .init();
    let outcome = tokio::select! {
        biased;
        stopped = signals::stop() => stopped.inspect(|()| info!("shutting down")),
        served = async { level?; serve(role).await } => served,
    };
    outcome.inspect_err(|error| error!("cannot start: {error:#}")).is_ok()
}

async fn serve(role: Role) -> Result<()> {
    let release: String = settings::optional("RELEASE", "dev".to_owned())?;
    info!(?role, release, "starting");
    let port: u16 = settings::optional("PORT", 8080)?;
    let routes = match role {
        Role::Wait => return chores::wait().await,
        Role::Sync => return chores::sync().await,
        Role::Stub => stub::routes(),
        Role::Store => store::routes()?,
        Role::Frontend | Role::Api => relay::routes(role).await?,
    };
    let tally = Arc::new(Mutex::new(Tally::default()));
    let app = (routes.layer(middleware::from_fn_with_state(tally.clone(), log_request)))
        .route("/live", get(async || "ok"))
        .route("/ready", get(async || "ok"))
        .route("/restart", restart::route());
    let listener = listen::bind(([0, 0, 0, 0], port).into())
        .await
        .with_context(|| format!("listening on port {port}"))?;
    info!(port, "ready");
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(SUMMARY_EVERY).await;
            let Tally { served, failed } = std::mem::take(&mut *tally.lock());
            info!(served, failed, "requests in the last {SUMMARY_EVERY:?}");
        }
    });
    Ok(axum::serve(listener, app).await?)
}

async fn log_request(State(tally): State<Arc<Mutex<Tally>>>, request: Request, next: Next) -> Response {
    let (line, began) = (format!("{} {}", request.method(), request.uri().path()), Instant::now());
    let response = next.run(request).await;
    let (status, ms) = (response.status().as_u16(), began.elapsed().as_millis());
    let mut tally = tally.lock();
    match response.extensions().get::<Cause>() {
        None => {
            tally.served += 1;
            debug!(status, ms, "{line}");
        }
        Some(Cause(cause)) => {
            tally.failed += 1;
            if tally.failed <= FAILURES_LOGGED {
                warn!(status, ms, cause, "{line} failed");
            }
        }
    }
    response
}

fn failure(status: http::StatusCode, cause: String) -> Response {
    axum::response::IntoResponse::into_response((status, axum::Extension(Cause(cause.clone())), cause))
}
