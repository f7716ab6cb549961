//! The prober: real requests to each episode's app, for its error rate, its latency and its grade.
//!
//! Addresses come from the caches, never from DNS or a reply, so requests stay inside the episode's namespace.

use std::{
    collections::HashMap,
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use futures::future::{join_all, try_join_all};
use http::{Request, StatusCode, header::AUTHORIZATION};
use k8s_openapi::api::core::v1::Service;
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::{
    task::AbortHandle,
    time::{Instant, MissedTickBehavior},
};

use super::types::{PodRequest, ServiceRequest, Traffic};
use crate::{
    cluster::caches::Caches,
    objects::{
        health::pod,
        snapshot::{FAILURES_TO_CONFIRM, Probe, Probes},
    },
    util::{clock::Time, error::Refusal, input, web},
};

const EVERY: Duration = Duration::from_millis(250);
/// For the requests that only measure a Service, and grade nothing.
const SAMPLE_EVERY: Duration = Duration::from_secs(1);
const REQUEST_LIMIT: Duration = Duration::from_secs(2);
const WINDOW: Duration = Duration::from_secs(5);

/// Sends requests until it is dropped.
pub struct Prober {
    target: Arc<Target>,
    task: AbortHandle,
}

struct Target {
    caches: Arc<Caches>,
    namespace: String,
    traffic: Traffic,
    recent: Mutex<Probes>,
}

/// What the store's own pods say of a record.
#[derive(Debug, PartialEq, Eq)]
pub enum Stored {
    Yes,
    /// Every one of them answered, and none has it.
    No,
    Unknown(String),
}

impl Drop for Prober {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Prober {
    pub fn start(caches: Arc<Caches>, namespace: &str, traffic: Traffic) -> Self {
        let target = Arc::new(Target {
            caches,
            namespace: namespace.to_owned(),
            traffic,
            recent: Mutex::default(),
        });
        let task = tokio::spawn(target.clone().run()).abort_handle();
        Self { target, task }
    }

    pub fn recent(&self) -> Probes {
        self.target.recent.lock().clone()
    }

    /// Drops all but the last few probes, so that rates start from the outage and not from before it.
    pub fn keep_last(&self, count: usize) {
        let Probes { services, round_trips } = &mut *self.target.recent.lock();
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
        self.target.find(nonce).await
    }
}

fn nonce() -> String {
    format!("{:032x}", fastrand::u128(..))
}

/// The key is only half of the nonce, so that a store that echoes what it is asked for does not pass.
fn key(nonce: &str) -> &str {
    nonce.get(..16).unwrap_or(nonce)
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
            .map(|request| repeat(SAMPLE_EVERY, || self.sample(request)));
        tokio::join!(repeat(EVERY, || self.round_trip()), join_all(samples));
    }

    async fn sample(&self, request: &ServiceRequest) {
        let probe = timed(self.get(request)).await;
        remember(
            self.recent.lock().services.entry(request.service.clone()).or_default(),
            probe,
        );
    }

    async fn round_trip(&self) {
        let nonce = nonce();
        let write = timed(self.write(&nonce)).await;
        let failure = match &write.failure {
            None => tokio::try_join!(
                self.confirm(&nonce),
                try_join_all(self.required().map(|request| self.get(request)))
            )
            .err()
            .map(|error| error.to_string()),
            failed => failed.clone(),
        };
        let mut recent = self.recent.lock();
        if let Some(entry) = self.traffic.entry() {
            remember(recent.services.entry(entry.service.clone()).or_default(), write.clone());
        }
        remember(&mut recent.round_trips, Probe { failure, ..write });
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
        let request = ServiceRequest {
            path: format!("{}/{}", place.path, key(nonce)),
            ..place.clone()
        };
        self.call(Request::put, &request, nonce.to_owned()).await
    }

    /// Those that follow the write.
    fn required(&self) -> impl Iterator<Item = &ServiceRequest> {
        self.traffic.require.iter().skip(self.traffic.write.is_none().into())
    }

    async fn get(&self, request: &ServiceRequest) -> Result<()> {
        self.call(Request::get, request, String::new()).await
    }

    async fn call(
        &self,
        method: fn(String) -> http::request::Builder,
        request: &ServiceRequest,
        body: String,
    ) -> Result<()> {
        let name = &request.service;
        let service = self
            .caches
            .services
            .get(&self.namespace, name)
            .with_context(|| format!("no Service {name}"))?;
        let url = service_url(&service, request.port, &request.path)?;
        let bearer = request.bearer.iter().map(|token| format!("Bearer {token}"));
        let head = bearer.fold(method(url), |head, bearer| head.header(AUTHORIZATION, bearer));
        match web::page(head, body, REQUEST_LIMIT).await {
            Ok((status, body)) if status.is_success() => match &request.contains {
                Some(words) if !String::from_utf8_lossy(&body).contains(words) => {
                    bail!("Service {name} answered {} without the expected text", request.path)
                }
                _ => Ok(()),
            },
            Ok((status, body)) => bail!(
                "Service {name} answered {status}: {}",
                input::clip(String::from_utf8_lossy(&body).trim(), 200)
            ),
            Err(cause) => bail!("Service {name}: {cause}"),
        }
    }

    async fn confirm(&self, nonce: &str) -> Result<()> {
        let Some(store) = &self.traffic.read else { return Ok(()) };
        match self.find(nonce).await {
            Stored::Yes => Ok(()),
            Stored::No => bail!("the write was acknowledged, but {} does not have it", store.workload),
            Stored::Unknown(why) => bail!(why),
        }
    }

    /// A record that is being moved between the store's pods can slip between one round's questions.
    async fn find(&self, nonce: &str) -> Stored {
        match self.ask_each_pod(nonce).await {
            Stored::No => self.ask_each_pod(nonce).await,
            answer => answer,
        }
    }

    async fn ask_each_pod(&self, nonce: &str) -> Stored {
        let Some(PodRequest { workload, port, path }) = &self.traffic.read else {
            return Stored::Unknown("the app has no store".to_owned());
        };
        let urls: HashMap<String, String> = (self.caches.pods.list(&self.namespace).iter())
            .filter(|seen| pod::workload(seen).is_some_and(|(_, name)| name == workload) && pod::is_active(seen))
            .filter_map(|seen| {
                let ip = seen.status.as_ref()?.pod_ip.as_deref();
                Some((
                    seen.metadata.name.clone()?,
                    url(ip, *port, &format!("{path}/{}", key(nonce)))?,
                ))
            })
            .collect();
        let replies = join_all(urls.values().map(|url| web::page(Request::get(url), "", REQUEST_LIMIT))).await;
        let mut verdict = if urls.is_empty() {
            Stored::Unknown(format!("{workload} has no pods"))
        } else {
            Stored::No
        };
        for (name, reply) in urls.keys().zip(replies) {
            match reply {
                Ok((StatusCode::OK, body)) if body == nonce => return Stored::Yes,
                Ok((StatusCode::OK | StatusCode::NOT_FOUND, _)) => {}
                Ok((status, _)) => verdict = Stored::Unknown(format!("pod {name} answered {status}")),
                Err(cause) => verdict = Stored::Unknown(format!("pod {name}: {cause}")),
            }
        }
        verdict
    }
}

/// Only for a Service that selects its own namespace's pods: hand-made endpoints could lead anywhere.
pub fn service_url(service: &Service, port: i32, path: &str) -> Result<String, Refusal> {
    let spec = service
        .spec
        .as_ref()
        .filter(|spec| spec.selector.as_ref().is_some_and(|selector| !selector.is_empty()));
    url(spec.and_then(|spec| spec.cluster_ip.as_deref()), port, path).ok_or_else(|| {
        Refusal(format!(
            "Service {} must have a cluster IP and a selector",
            service.name_any()
        ))
    })
}

fn url(ip: Option<&str>, port: i32, path: &str) -> Option<String> {
    let address = SocketAddr::new(ip?.parse::<IpAddr>().ok()?, port.try_into().ok()?);
    Some(format!("http://{address}/{}", path.trim_start_matches('/')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_window_keeps_enough_slow_probes_to_confirm_an_outage() {
        for (apart, kept) in [(EVERY, 20), (REQUEST_LIMIT, FAILURES_TO_CONFIRM)] {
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
