//! Sends a steady stream of real requests to a Service. The server sends them, so they stop when it dies.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use http::Request;
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::task::{AbortHandle, JoinSet};

use super::{Applied, Attempt, Effect, Error, Injector, Prepared, Site, Undone};
use crate::{
    clock::Time,
    crd::fault::{Fault, Load, Undo},
    safety::harm,
    traffic, web,
};

const REQUEST_LIMIT: Duration = Duration::from_secs(4);
/// Fewer could be a rollout's or a restart's.
const FAILURES_THAT_SHOW_HARM: u32 = 10;

pub struct Overload;

/// The streams under way, by their Fault's UID.
#[derive(Default)]
pub struct Streams(Mutex<HashMap<String, Stream>>);

struct Stream {
    task: AbortHandle,
    failures: Arc<AtomicU32>,
}

impl Injector for Overload {
    fn prepare<'a>(&self, site: Site<'a>, _: &'a [Fault]) -> Attempt<'a, Prepared> {
        Box::pin(async move {
            let (name, load) = (&site.fault.spec.target.name, load(site)?);
            let service = harm::service(name, site.snapshot()?).ok_or(Error::Refused(format!("no Service {name}")))?;
            traffic::service_url(service, load.port, &load.path).map_err(Error::Refused)?;
            let undo = Undo { target_uid: service.uid().unwrap_or_default(), changes: Vec::new() };
            Ok(Prepared { undo, ..Prepared::default() })
        })
    }

    fn apply<'a>(&self, site: Site<'a>) -> Attempt<'a, Applied> {
        Box::pin(async move { keep_sending(site).map(|_| Applied::Done) })
    }

    /// Also starts the stream again after a restart of the server.
    fn confirm<'a>(&self, site: Site<'a>) -> Attempt<'a, Effect> {
        Box::pin(async move {
            if site.policy().ends_with_target && site.target_is_gone().await? {
                return Ok(Effect::Moot);
            }
            Ok(match keep_sending(site)? {
                failures @ FAILURES_THAT_SHOW_HARM.. => Effect::Biting(format!("{failures} requests have failed")),
                _ => Effect::NotYet,
            })
        })
    }

    fn undo<'a>(&self, site: Site<'a>) -> Attempt<'a, Undone> {
        if let Some(stream) = site.streams.0.lock().remove(&site.fault.uid().unwrap_or_default()) {
            stream.task.abort();
        }
        Box::pin(site.nothing_to_restore())
    }
}

fn load(site: Site<'_>) -> Result<Load, Error> {
    site.fault.spec.load.clone().ok_or(Error::Refused("a fault of type overload needs spec.load".to_owned()))
}

/// Returns how many requests have failed so far.
fn keep_sending(site: Site<'_>) -> Result<u32, Error> {
    let load = load(site)?;
    let mut streams = site.streams.0.lock();
    streams.retain(|_, stream| !stream.task.is_finished());
    let stream = streams.entry(site.fault.uid().unwrap_or_default()).or_insert_with(|| start(site, load));
    Ok(stream.failures.load(Ordering::Relaxed))
}

/// Open loop, as users are: the rate does not fall when answers slow down.
fn start(site: Site<'_>, Load { port, path, requests_per_second }: Load) -> Stream {
    let (caches, fault, namespace) = (site.cluster.caches.clone(), site.fault.clone(), site.namespace.to_owned());
    let (deadline, failures) = (site.deadline, Arc::new(AtomicU32::new(0)));
    let counted = failures.clone();
    // A load that outlasts its target goes on calling a Service that has been made anew.
    let only = site.policy().ends_with_target.then(|| site.record().target_uid);
    let task = tokio::spawn(async move {
        let mut ticks = tokio::time::interval(Duration::from_secs(1) / requests_per_second.unsigned_abs().max(1));
        let mut in_flight = JoinSet::new();
        // A Fault whose finalizer was removed by hand is never undone, so the stream checks for itself.
        while Time::now() < deadline
            && caches.faults.get(&fault.namespace().unwrap_or_default(), &fault.name_any()).is_some()
        {
            if ticks.tick().await.elapsed() > Duration::from_secs(1) {
                ticks.reset();
            }
            let service = caches.services.get(&namespace, &fault.spec.target.name);
            let service = service.filter(|found| only.is_none() || found.metadata.uid == only);
            if let Some(url) = service.and_then(|service| traffic::service_url(&service, port, &path).ok()) {
                in_flight.spawn(web::send(Request::get(url), "", REQUEST_LIMIT));
            }
            while let Some(reply) = in_flight.try_join_next() {
                let served = matches!(reply, Ok(Ok((status, _))) if status.as_u16() < 429);
                counted.fetch_add(u32::from(!served), Ordering::Relaxed);
            }
        }
    });
    Stream { task: task.abort_handle(), failures }
}
