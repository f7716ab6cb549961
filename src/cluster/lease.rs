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
    seen: Seen,
}

/// The lease's version as last seen, and since when. Clocks differ between nodes, so expiry is measured on ours.
#[derive(Default)]
struct Seen(Option<(Option<String>, Instant)>);

impl Seen {
    /// The other server that holds the lease at `now`. Without one, the lease may be claimed.
    fn rival(&mut self, lease: &Lease, identity: &str, now: Instant) -> Option<String> {
        let version = &lease.metadata.resource_version;
        let unchanged = self.0.take().filter(|(seen, _)| seen == version);
        let (_, since) = self.0.insert(unchanged.unwrap_or((version.clone(), now)));
        let holder = lease.spec.as_ref()?.holder_identity.clone()?;
        (holder != identity && now.duration_since(*since) < DURATION).then_some(holder)
    }
}

impl Candidate {
    pub fn new(api: Api<Lease>, identity: String, leader: watch::Sender<Leader>) -> Self {
        Self {
            api,
            identity,
            leader,
            seen: Seen::default(),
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
        let current = current.unwrap_or_default();
        if let Some(other) = self.seen.rival(&current, &self.identity, Instant::now()) {
            self.leader.send_replace(Leader::Other(other));
            return Ok(false);
        }
        let lease = Lease {
            metadata: ObjectMeta {
                name: Some(NAME.to_owned()),
                ..current.metadata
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Whether the server `me` must wait at each reading: its second, the lease's version and its holder.
    fn waits<const N: usize>(readings: [(u64, &str, Option<&str>); N]) -> [bool; N] {
        let (mut seen, start) = (Seen::default(), Instant::now());
        readings.map(|(second, version, holder)| {
            // The holder's clock is far behind ours.
            let spec = json!({"holderIdentity": holder, "renewTime": "2001-01-01T00:00:00.000000Z"});
            let lease = crate::testing::object(json!({"metadata": {"resourceVersion": version}, "spec": spec}));
            seen.rival(&lease, "me", start + Duration::from_secs(second)).is_some()
        })
    }

    #[test]
    fn a_lease_expires_once_it_has_been_seen_unchanged_for_its_duration() {
        let other = Some("other");
        assert_eq!(
            waits([(0, "1", other), (19, "1", other), (20, "1", other)]),
            [true, true, false]
        );
        assert_eq!(
            waits([(0, "1", other), (19, "2", other), (38, "2", other), (39, "2", other)]),
            [true, true, true, false]
        );
    }

    #[test]
    fn a_released_lease_and_our_own_are_claimed_at_once() {
        assert_eq!(waits([(0, "1", Some("other")), (1, "2", None)]), [true, false]);
        assert_eq!(waits([(0, "1", Some("me")), (60, "2", Some("other"))]), [false, true]);
        assert_eq!(Seen::default().rival(&Lease::default(), "me", Instant::now()), None);
    }

    #[test]
    fn a_holder_that_cannot_renew_stops_before_another_starts() {
        let (other, last_moment) = (Some("other"), (GIVE_UP_AFTER + RENEW_EVERY).as_secs());
        assert_eq!(waits([(0, "1", other), (last_moment, "1", other)]), [true, true]);
    }
}
