//! One server at a time reconciles and plays episodes: the one that holds the lease.

use std::time::Duration;

use anyhow::{Result, bail};
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use kube::{
    Api,
    api::{ObjectMeta, PostParams},
};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout, timeout_at},
};

use super::KubeContext;
use crate::util::clock::Time;

const NAME: &str = "breakfix";
const DURATION: Duration = Duration::from_secs(20);
/// Shorter than `DURATION`, so that a holder stops before another can start.
const GIVE_UP_AFTER: Duration = Duration::from_secs(15);
const RENEW_EVERY: Duration = Duration::from_secs(2);
const REQUEST_LIMIT: Duration = Duration::from_secs(4);

/// Who answers the requests that only the lease holder may.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Leader {
    /// Nobody has held the lease since this server started.
    Unknown,
    /// The pod that held the lease when it was last read.
    Other(String),
    /// This server, which has also finished starting.
    Here,
}

pub struct Candidate {
    api: Api<Lease>,
    identity: String,
    leader: watch::Sender<Leader>,
    /// The version last seen, and since when. Clocks differ between nodes, so expiry is measured on ours.
    seen: Option<(Option<String>, Instant)>,
}

impl Candidate {
    pub fn new(api: Api<Lease>, identity: String, leader: watch::Sender<Leader>) -> Self {
        Self {
            api,
            identity,
            leader,
            seen: None,
        }
    }

    pub async fn acquire(&mut self) {
        loop {
            match self.claim().await {
                Ok(true) => return,
                Ok(false) => {}
                Err(error) => tracing::warn!("{error:#}"),
            }
            sleep(Duration::from_millis(400)).await;
        }
    }

    /// Returns only when the lease is lost.
    pub async fn hold(&mut self) -> Result<()> {
        let mut renewed = Instant::now();
        loop {
            sleep(RENEW_EVERY).await;
            let attempt = Instant::now();
            match timeout_at(renewed + GIVE_UP_AFTER, self.claim()).await {
                Ok(Ok(true)) => renewed = attempt,
                Ok(Ok(false)) => bail!("another server took the lease"),
                Ok(Err(error)) if renewed.elapsed() < GIVE_UP_AFTER => tracing::warn!("{error:#}"),
                _ => bail!("the lease could not be renewed for {GIVE_UP_AFTER:?}"),
            }
        }
    }

    pub async fn exists(&self) -> Result<bool> {
        Ok(timeout(REQUEST_LIMIT, self.api.get_opt(NAME))
            .await?
            .doing("reading the lease")?
            .is_some())
    }

    /// Lets the next server start at once.
    pub async fn release(&self) -> Result<()> {
        let found = timeout(REQUEST_LIMIT, self.api.get_opt(NAME))
            .await?
            .doing("reading the lease")?;
        let Some(mut lease) = found else { return Ok(()) };
        if lease.spec.take().and_then(|spec| spec.holder_identity).as_ref() == Some(&self.identity) {
            timeout(REQUEST_LIMIT, self.api.replace(NAME, &PostParams::default(), &lease))
                .await?
                .doing("releasing the lease")?;
        }
        Ok(())
    }

    async fn claim(&mut self) -> Result<bool> {
        let current = timeout(REQUEST_LIMIT, self.api.get_opt(NAME))
            .await?
            .doing("reading the lease")?;
        let exists = current.is_some();
        let Lease { metadata, spec } = current.unwrap_or_default();
        let unchanged = self
            .seen
            .take()
            .filter(|(version, _)| *version == metadata.resource_version);
        let (_, since) = self
            .seen
            .insert(unchanged.unwrap_or((metadata.resource_version.clone(), Instant::now())));
        let holder = spec.and_then(|spec| spec.holder_identity);
        if let Some(other) = holder.filter(|holder| *holder != self.identity && since.elapsed() < DURATION) {
            self.leader.send_replace(Leader::Other(other));
            return Ok(false);
        }
        let lease = Lease {
            metadata: ObjectMeta {
                name: Some(NAME.to_owned()),
                ..metadata
            },
            spec: Some(LeaseSpec {
                holder_identity: Some(self.identity.clone()),
                lease_duration_seconds: Some(DURATION.as_secs() as i32),
                renew_time: Some(Time::now().to_micro_time()),
                ..LeaseSpec::default()
            }),
        };
        let params = PostParams::default();
        let write = async {
            if exists {
                self.api.replace(NAME, &params, &lease).await
            } else {
                self.api.create(&params, &lease).await
            }
        };
        timeout(REQUEST_LIMIT, write).await?.doing("claiming the lease")?;
        Ok(true)
    }
}
