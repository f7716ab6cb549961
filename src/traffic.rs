//! The prober: real requests to each episode's app, for its error rate, its latency and its grade.
//!
//! Addresses come from the caches, never from DNS or a reply, so requests stay inside the episode's namespace.

use std::{
    collections::HashMap,
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use futures::future::{join_all, try_join_all};
use http::{Request, StatusCode};
use k8s_openapi::api::core::v1::Service;
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::{
    task::AbortHandle,
    time::{Instant, MissedTickBehavior},
};

use crate::{
    clock::Time,
    cluster::caches::Caches,
    crd::scenario::{PodRequest, ServiceRequest, Traffic},
    health::pod,
    input,
    observation::FAILURES_TO_CONFIRM,
    snapshot::{Probe, Probes},
    web,
};

const EVERY: Duration = Duration::from_millis(250);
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
        let target = Arc::new(Target { caches, namespace: namespace.to_owned(), traffic, recent: Mutex::default() });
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

    /// Stores a new record through the app, and returns its nonce.
    pub async fn store_record(&self) -> Result<String, String> {
        let nonce = nonce();
        self.target.write(&nonce).await?;
        self.target.confirm(&nonce).await.map(|()| nonce)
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

async fn timed(request: impl Future<Output = Result<(), String>>) -> Probe {
    let (sent_at, started) = (Time::now(), Instant::now());
    let failure = request.await.err();
    Probe { sent_at, latency: started.elapsed(), failure }
}

async fn repeat<F: Future<Output = ()>>(probe: impl Fn() -> F) {
    let mut ticks = tokio::time::interval(EVERY);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        probe().await;
    }
}

/// The last few stay however old they are: requests that time out are too far apart to fill the window.
fn remember(probes: &mut Vec<Probe>, probe: Probe) {
    let old = probes.iter().take_while(|earlier| probe.sent_at.since(earlier.sent_at) >= WINDOW).count();
    probes.push(probe);
    probes.drain(..old.min(probes.len().saturating_sub(FAILURES_TO_CONFIRM)));
}

impl Target {
    /// Each Service at its own pace, so that one that hangs does not thin out the others' samples.
    async fn run(self: Arc<Self>) {
        let samples = self.traffic.sample.iter().map(|request| repeat(|| self.sample(request)));
        tokio::join!(repeat(|| self.round_trip()), join_all(samples));
    }

    async fn sample(&self, request: &ServiceRequest) {
        let probe = timed(self.call(Request::get, request, String::new())).await;
        remember(self.recent.lock().services.entry(request.service.clone()).or_default(), probe);
    }

    async fn round_trip(&self) {
        let nonce = nonce();
        let write = timed(self.write(&nonce)).await;
        let failure = match &write.failure {
            None => {
                let required =
                    self.traffic.require.iter().map(|request| self.call(Request::get, request, String::new()));
                tokio::try_join!(self.confirm(&nonce), try_join_all(required)).err()
            }
            failed => failed.clone(),
        };
        let mut recent = self.recent.lock();
        remember(recent.services.entry(self.traffic.write.service.clone()).or_default(), write.clone());
        remember(&mut recent.round_trips, Probe { failure, ..write });
    }

    async fn write(&self, nonce: &str) -> Result<(), String> {
        let request = ServiceRequest {
            path: format!("{}/{}", self.traffic.write.path, key(nonce)),
            ..self.traffic.write.clone()
        };
        self.call(Request::put, &request, nonce.to_owned()).await
    }

    async fn call(
        &self,
        method: fn(String) -> http::request::Builder,
        request: &ServiceRequest,
        body: String,
    ) -> Result<(), String> {
        let name = &request.service;
        let service = self.caches.services.get(&self.namespace, name).ok_or_else(|| format!("no Service {name}"))?;
        let url = service_url(&service, request.port, &request.path)?;
        match web::send(method(url), body, REQUEST_LIMIT).await {
            Ok((status, _)) if status.is_success() => Ok(()),
            Ok((status, body)) => Err(format!(
                "Service {name} answered {status}: {}",
                input::clip(String::from_utf8_lossy(&body).trim(), 200)
            )),
            Err(cause) => Err(format!("Service {name}: {cause}")),
        }
    }

    async fn confirm(&self, nonce: &str) -> Result<(), String> {
        match self.find(nonce).await {
            Stored::Yes => Ok(()),
            Stored::No => {
                Err(format!("the write was acknowledged, but {} does not have it", self.traffic.read.workload))
            }
            Stored::Unknown(why) => Err(why),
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
        let PodRequest { workload, port, path } = &self.traffic.read;
        let urls: HashMap<String, String> = (self.caches.pods.list(&self.namespace).iter())
            .filter(|seen| pod::workload(seen).is_some_and(|(_, name)| name == workload) && pod::is_active(seen))
            .filter_map(|seen| {
                let ip = seen.status.as_ref()?.pod_ip.as_deref();
                Some((seen.metadata.name.clone()?, url(ip, *port, &format!("{path}/{}", key(nonce)))?))
            })
            .collect();
        let replies = join_all(urls.values().map(|url| web::send(Request::get(url), "", REQUEST_LIMIT))).await;
        let mut verdict = if urls.is_empty() { Stored::Unknown(format!("{workload} has no pods")) } else { Stored::No };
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
pub fn service_url(service: &Service, port: i32, path: &str) -> Result<String, String> {
    let spec = service.spec.as_ref().filter(|spec| spec.selector.as_ref().is_some_and(|selector| !selector.is_empty()));
    url(spec.and_then(|spec| spec.cluster_ip.as_deref()), port, path)
        .ok_or_else(|| format!("Service {} must have a cluster IP and a selector", service.name_any()))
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
                    Probe { sent_at: Time::default() + apart * count, latency: apart, failure: None },
                );
            }
            assert_eq!(probes.len(), kept);
        }
    }
}
