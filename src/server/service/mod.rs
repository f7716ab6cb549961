//! What the API can do, and who may. Transports add nothing to these rules.

mod access;
mod episodes;
pub mod live;
mod loan;
pub mod overview;

use std::{sync::Arc, time::Duration};

pub use access::Caller;
pub use episodes::{Client, MAX_KEY_BYTES, Resend, sessions};
pub use loan::Loan;
use tokio::time::Instant;

use self::{access::Authorizer, episodes::EpisodeService, live::LiveService};
use crate::{
    cluster::{self, Cluster, caches::Stale},
    episodes::Episodes,
    util::input::Invalid,
};

/// Clients commonly give up after a minute. Reset and step answer within 50 s, and this leaves time to do so.
const ANSWER_WITHIN: Duration = Duration::from_secs(48);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(#[from] Invalid),
    #[error("{0}")]
    Unauthenticated(String),
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    NotFound(String),
    /// The episode or the cluster is not in a state that allows it.
    #[error("{0}")]
    Conflict(String),
    /// It would have to queue.
    #[error("{0}")]
    Busy(String),
    #[error("the episode is still being prepared: send the same reset again within 60 s, and it gets this episode")]
    StillPreparing,
    #[error("harness error in episode {id}: {reason}")]
    NotStaged { id: String, reason: String },
    /// The cluster or the harness failed.
    #[error("{0:#}")]
    Unavailable(#[from] anyhow::Error),
}

impl From<Stale> for Error {
    fn from(stale: Stale) -> Self {
        Self::Unavailable(stale.into())
    }
}

pub struct Service {
    pub access: Arc<Authorizer>,
    pub episodes: Arc<EpisodeService>,
    pub live: LiveService,
    cluster: Arc<Cluster>,
}

impl Service {
    pub fn new(episodes: Arc<Episodes>) -> Self {
        let cluster = episodes.cluster.clone();
        let access = Arc::new(Authorizer::new(cluster.clone()));
        Self {
            episodes: Arc::new(EpisodeService::new(episodes, access.clone())),
            live: LiveService::new(cluster.clone(), access.clone()),
            access,
            cluster,
        }
    }

    pub fn check_ready(&self) -> Result<(), Error> {
        Ok(self.cluster.caches.check_fresh()?)
    }
}

/// For work whose own waits end sooner, in case the API server takes a request and never answers.
async fn in_time<T>(arrived: Instant, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let late = |_| Err(anyhow::anyhow!("the cluster did not answer in time").into());
    tokio::time::timeout_at(arrived + ANSWER_WITHIN + Duration::from_millis(1500), work)
        .await
        .unwrap_or_else(late)
}

/// A watch that has only just broken is usually back within a moment.
async fn await_fresh(cluster: &Cluster) -> Result<(), Error> {
    Ok(cluster::until(cluster::after(3), || cluster.caches.check_fresh()).await?)
}
