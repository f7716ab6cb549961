//! The prober: real requests to each episode's app, for its error rate, its latency and its grade.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering},
    },
    time::Duration,
};

use anyhow::{Result, bail};
use futures::{
    FutureExt,
    future::{join_all, try_join_all},
};
use parking_lot::Mutex;
use tokio::{
    task::AbortHandle,
    time::{Instant, MissedTickBehavior},
};

use super::{
    ledger::Ledger,
    load,
    records::{Audit, Sessions, Source, Store, Stored},
    service_request::{self, nonce},
    types::{Load, RoundTrip, ServiceRequest, Traffic},
};
use crate::{
    cluster::caches::Caches,
    objects::snapshot::{FAILURES_TO_CONFIRM, Probe, Probes},
    util::clock::Time,
};

const EVERY: Duration = Duration::from_millis(250);
/// For the requests that only measure a Service, and grade nothing.
const SAMPLE_EVERY: Duration = Duration::from_secs(1);
const WINDOW: Duration = Duration::from_secs(5);
/// How many round trips the history holds: over two minutes of them.
const HISTORY: usize = 520;

/// Sends requests until it is dropped.
pub struct Prober {
    target: Arc<Target>,
    task: AbortHandle,
}

struct Target {
    caches: Arc<Caches>,
    namespace: String,
    traffic: Traffic,
    loads: Vec<Load>,
    /// Why a request of the load has failed since the last round trip, which then fails too.
    load_failure: Mutex<Option<String>>,
    /// When the latest spike ends.
    spike_until: Mutex<Time>,
    sessions: Sessions,
    recent: Mutex<Probes>,
    history: Mutex<VecDeque<RoundTrip>>,
    ledger: Mutex<Ledger>,
    /// It starts at the time in milliseconds, so that a restarted server uses no number again.
    next_write: AtomicI64,
}

impl Drop for Prober {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Prober {
    pub fn start(
        caches: Arc<Caches>,
        namespace: &str,
        traffic: Traffic,
        loads: Vec<Load>,
        ledger: Option<Ledger>,
    ) -> Self {
        let target = Arc::new(Target {
            caches,
            namespace: namespace.to_owned(),
            traffic,
            loads,
            load_failure: Mutex::default(),
            spike_until: Mutex::default(),
            sessions: Sessions::default(),
            recent: Mutex::default(),
            history: Mutex::default(),
            ledger: Mutex::new(ledger.unwrap_or_else(|| Ledger::new(nonce()))),
            next_write: AtomicI64::new(Time::now().millis()),
        });
        let task = tokio::spawn(target.clone().run()).abort_handle();
        Self { target, task }
    }

    pub fn recent(&self) -> Probes {
        self.target.recent.lock().clone()
    }

    /// Oldest first.
    pub fn history(&self) -> Vec<RoundTrip> {
        self.target.history.lock().iter().copied().collect()
    }

    /// `None` for an app with no store.
    pub fn ledger(&self) -> Option<Ledger> {
        self.target.store().map(|_| self.target.ledger.lock().clone())
    }

    pub fn clear_ledger(&self) {
        self.target.ledger.lock().clear();
    }

    /// The loss stays on record, but no longer as the agent's own act.
    pub fn note_loss_in_a_restart(&self, writes: usize) {
        let mut ledger = self.target.ledger.lock();
        ledger.clear();
        ledger.lost_in_a_restart += writes as u32;
    }

    pub async fn audit(&self, limit: Duration) -> Option<Audit> {
        Some(self.target.store()?.audit(&self.ledger()?, limit).await)
    }

    /// For each effect, the workload that shows it.
    pub async fn audit_effects(&self, limit: Duration) -> Vec<(&str, Audit)> {
        let ledger = &self.target.ledger.lock().clone();
        let stores = (self.target.traffic.effects.iter()).map(|effect| self.target.source(Source::Effects(effect)));
        join_all(stores.map(|store| async move { (store.workload(), store.audit(ledger, limit).await) })).await
    }

    /// Sends further requests like the first load's. They grade nothing. The same `until` again adds none.
    pub fn spike(&self, rate: i32, until: Time) {
        let (target, length) = (self.target.clone(), until.since(Time::now()));
        if std::mem::replace(&mut *target.spike_until.lock(), until) == until {
            return;
        }
        tokio::spawn(async move {
            let Some(first) = target.loads.first() else { return };
            let spike = Load {
                rate,
                peak: None,
                ..first.clone()
            };
            let next = |at| Some(spike.next(at)).filter(|at| *at < length);
            load::send(next, || async { drop(target.get(&spike.request).await) }).await;
        });
    }

    /// Drops all but the last few probes, so that rates start from the outage and not from before it.
    pub fn keep_last(&self, count: usize) {
        let Probes {
            services, round_trips, ..
        } = &mut *self.target.recent.lock();
        for probes in services.values_mut().chain([round_trips]) {
            probes.drain(..probes.len().saturating_sub(count));
        }
    }

    /// Makes one round trip, and returns the nonce that it stored if the app has a store.
    pub async fn store_record(&self) -> Result<Option<String>> {
        let nonce = nonce();
        self.target.write(&nonce).await?;
        tokio::try_join!(
            self.target.confirm(&nonce),
            try_join_all(self.target.required().map(|request| self.target.get(request)))
        )?;
        Ok(self.target.traffic.write.as_ref().map(|_| nonce))
    }

    /// The same for an app that is not whole yet: the nonce goes straight to the store.
    pub async fn seed_record(&self) -> Result<Option<String>> {
        let (Some(seed), nonce) = (&self.target.traffic.seed, nonce()) else {
            return Ok(None);
        };
        self.target.put(seed, &nonce).await?;
        self.target.confirm(&nonce).await.map(|()| Some(nonce))
    }

    pub async fn find_record(&self, nonce: &str) -> Stored {
        match self.target.store() {
            Some(store) => store.find(nonce).await,
            None => Stored::Unknown("the app has no store".to_owned()),
        }
    }
}

async fn timed(request: impl Future<Output = Result<()>>) -> Probe {
    let (sent_at, started) = (Time::now(), Instant::now());
    let failure = request.await.err().map(|error| error.to_string());
    Probe {
        sent_at,
        latency: started.elapsed(),
        failure,
    }
}

async fn repeat<F: Future<Output = ()>>(every: Duration, probe: impl Fn() -> F) {
    let mut ticks = tokio::time::interval(every);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        probe().await;
    }
}

/// The last few stay however old they are: requests that time out are too far apart to fill the window.
fn remember(probes: &mut Vec<Probe>, probe: Probe) {
    let old = probes
        .iter()
        .take_while(|earlier| probe.sent_at.since(earlier.sent_at) >= WINDOW)
        .count();
    probes.push(probe);
    probes.drain(..old.min(probes.len().saturating_sub(FAILURES_TO_CONFIRM)));
}

impl Target {
    /// Each Service at its own pace, so that one that hangs does not thin out the others' samples.
    async fn run(self: Arc<Self>) {
        let samples = self
            .traffic
            .sample
            .iter()
            .map(|request| repeat(SAMPLE_EVERY, || self.sample(request).map(drop)));
        let loads = (self.loads.iter()).map(|it| load::send(|at| Some(it.next(at)), || self.as_a_user(&it.request)));
        tokio::join!(
            join_all(loads),
            repeat(EVERY, || self.round_trip()),
            repeat(SAMPLE_EVERY, || self.spot_check()),
            join_all(samples)
        );
    }

    fn store(&self) -> Option<Store<'_>> {
        Some(self.source(Source::Records(self.traffic.read.as_ref()?, &self.sessions)))
    }

    fn source<'a>(&'a self, source: Source<'a>) -> Store<'a> {
        Store {
            caches: &self.caches,
            namespace: &self.namespace,
            source,
        }
    }

    /// Looks for one earlier write, so that stopping the store afterwards does not hide a loss.
    async fn spot_check(&self) {
        let chosen = {
            let ledger = self.ledger.lock();
            let drawn = || ledger.numbers().nth(fastrand::usize(..ledger.numbers().count().max(1)));
            ledger
                .seen_missing
                .or_else(drawn)
                .map(|number| (number, ledger.nonce(number)))
        };
        let Some((store, (number, nonce))) = self.store().zip(chosen) else {
            return;
        };
        let answer = store.find(&nonce).await;
        let mut ledger = self.ledger.lock();
        match answer {
            Stored::Yes | Stored::Twice => ledger.seen_missing = None,
            // The ledger may have been cleared meanwhile.
            Stored::No => ledger.seen_missing = Some(number).filter(|_| ledger.numbers().any(|kept| kept == number)),
            Stored::Unknown(_) => {}
        }
    }

    /// Returns why it failed.
    async fn sample(&self, request: &ServiceRequest) -> Option<String> {
        let probe = timed(self.get(request)).await;
        let mut recent = self.recent.lock();
        remember(
            recent.services.entry(request.service.clone()).or_default(),
            probe.clone(),
        );
        probe.failure
    }

    async fn as_a_user(&self, request: &ServiceRequest) {
        if let Some(why) = self.sample(request).await {
            *self.load_failure.lock() = Some(format!("{} {}: {why}", request.method(), request.path));
        }
    }

    async fn round_trip(&self) {
        let number = self.next_write.fetch_add(1, Ordering::Relaxed);
        let nonce = self.ledger.lock().nonce(number);
        let write = timed(self.write(&nonce)).await;
        let failure = match &write.failure {
            None => {
                let required = try_join_all(self.required().map(|request| self.get(request)));
                let (stored, answered) = tokio::join!(self.confirm(&nonce), required);
                if stored.is_ok() {
                    self.ledger.lock().record(number);
                }
                stored.and(answered).err().map(|error| error.to_string())
            }
            failed => failed.clone(),
        };
        let failure = failure.or(self.load_failure.lock().take());
        let mut history = self.history.lock();
        if history.len() >= HISTORY {
            history.pop_front();
        }
        history.push_back(RoundTrip {
            sent_at: write.sent_at,
            latency: write.latency,
            succeeded: failure.is_none(),
        });
        let mut recent = self.recent.lock();
        if let Some(entry) = self.traffic.entry() {
            remember(recent.services.entry(entry.service.clone()).or_default(), write.clone());
        }
        remember(&mut recent.round_trips, Probe { failure, ..write });
        recent.note_failures();
    }

    /// Where there is no store, the first required request stands in for the write.
    async fn write(&self, nonce: &str) -> Result<()> {
        match (&self.traffic.write, self.traffic.require.first()) {
            (Some(write), _) => self.put(write, nonce).await,
            (None, Some(first)) => self.get(first).await,
            (None, None) => bail!("the scenario has no request to send"),
        }
    }

    async fn put(&self, place: &ServiceRequest, nonce: &str) -> Result<()> {
        service_request::call(&self.caches, &self.namespace, &place.as_a_write(), nonce).await
    }

    /// Those that follow the write.
    fn required(&self) -> impl Iterator<Item = &ServiceRequest> {
        self.traffic.require.iter().skip(self.traffic.write.is_none().into())
    }

    async fn get(&self, request: &ServiceRequest) -> Result<()> {
        service_request::get(&self.caches, &self.namespace, request).await
    }

    async fn confirm(&self, nonce: &str) -> Result<()> {
        let Some(store) = self.store() else { return Ok(()) };
        match store.find(nonce).await {
            Stored::Yes => Ok(()),
            Stored::Twice => bail!("the write was acknowledged once, but {} has it twice", store.workload()),
            Stored::No => bail!("the write was acknowledged, but {} does not have it", store.workload()),
            Stored::Unknown(why) => bail!(why),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_window_keeps_enough_slow_probes_to_confirm_an_outage() {
        for (apart, kept) in [(EVERY, 20), (service_request::REQUEST_LIMIT, FAILURES_TO_CONFIRM)] {
            let mut probes = Vec::new();
            for count in 0..50 {
                remember(
                    &mut probes,
                    Probe {
                        sent_at: Time::default() + apart * count,
                        latency: apart,
                        failure: None,
                    },
                );
            }
            assert_eq!(probes.len(), kept);
        }
    }
}
