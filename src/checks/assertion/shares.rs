//! The checks that measure a share: of requests, of connections, or of replicas.

use std::time::Duration;

use anyhow::{Result, anyhow};
use futures::future::join_all;
use tokio::{net::TcpStream, time::timeout};

use super::{Purpose, address, no_data};
use crate::{
    checks::{
        service_request,
        types::{Assertion, ServiceRequest},
    },
    cluster::caches::{Caches, SHORT_GAP},
    objects::{health::Workload, snapshot::Snapshot},
};

const REQUESTS: usize = 10;
const REQUESTS_BEFORE_AN_ABORT: usize = 5;
/// A Service picks a pod at random, so a few requests can all meet the one that is down.
const REQUESTS_TO_CONFIRM: usize = 45;
const CONNECT_LIMIT: Duration = Duration::from_secs(2);

pub struct Share {
    pub value: f64,
    /// Of what.
    of: String,
    /// Why one request failed, or why the workload is not healthy.
    flaw: Option<String>,
}

impl Share {
    /// A bound of 1 tolerates nothing, so of a workload it also takes full health.
    pub fn violation(&self, assertion: &Assertion) -> Option<String> {
        let Self { value, of, flaw } = self;
        let bound = least(assertion);
        if *value < bound {
            let example = flaw
                .as_ref()
                .filter(|_| assertion.is_sampled())
                .map(|why| format!(" ({why})"));
            return Some(format!(
                "the share of {of} is {value:.2}, below {bound}{}",
                example.unwrap_or_default()
            ));
        }
        (assertion.violation(&value.to_string())).or_else(|| flaw.clone().filter(|_| bound >= 1.0))
    }
}

fn least(assertion: &Assertion) -> f64 {
    assertion
        .at_least
        .unwrap_or(if assertion.has_bounds() { 0.0 } else { 1.0 })
}

pub async fn measure(caches: &Caches, namespace: &str, assertion: &Assertion, purpose: Purpose) -> Result<Share> {
    let confirm_below = (purpose == Purpose::Aborting).then(|| least(assertion));
    if let Some(request) = &assertion.http {
        if purpose != Purpose::Grading {
            check_reachable(caches, namespace, request)?;
        }
        let send = || async {
            match purpose {
                Purpose::Grading => service_request::get(caches, namespace, request).await,
                _ => service_request::get_or_be_redirected(caches, namespace, request).await,
            }
        };
        let of = format!(
            "requests that {}:{}{} serves",
            request.service, request.port, request.path
        );
        return Ok(sample(of, confirm_below, send).await);
    }
    if let Some(ask) = &assertion.tcp {
        let missing = || no_data(format!("there is no Service {}", ask.service));
        caches.services.get(namespace, &ask.service).ok_or_else(missing)?;
        let connect = || async {
            let connecting = TcpStream::connect(address(caches, namespace, &ask.service, ask.port)?);
            let connected = timeout(CONNECT_LIMIT, connecting).await;
            Ok(connected
                .map_err(|_| anyhow!("no answer in {CONNECT_LIMIT:?}"))?
                .map(drop)?)
        };
        let of = format!("connections that {}:{} accepts", ask.service, ask.port);
        return Ok(sample(of, confirm_below, connect).await);
    }
    let snapshot = caches.workloads(namespace, SHORT_GAP).map_err(no_data)?;
    let name = assertion.workload.as_deref().unwrap_or_default();
    let workload = Workload::named(&snapshot, name).ok_or_else(|| no_data(format!("there is no workload {name}")))?;
    Ok(available(workload, &snapshot))
}

fn check_reachable(caches: &Caches, namespace: &str, request: &ServiceRequest) -> Result<()> {
    let missing = || no_data(format!("there is no Service {}", request.service));
    let service = caches.services.get(namespace, &request.service).ok_or_else(missing)?;
    service_request::service_url(&service, request.port, "")
        .map(drop)
        .map_err(no_data)
}

/// By replicas, as the cap on faults counts.
fn available(workload: Workload<'_>, snapshot: &Snapshot) -> Share {
    let (name, counts, health) = (workload.name(), workload.counts(), workload.health(snapshot));
    Share {
        value: f64::from(counts.available.min(counts.wanted)) / f64::from(counts.wanted.max(1)),
        of: format!("available replicas of {name}"),
        flaw: (!health.healthy).then(|| format!("{name} is not healthy: {}", health.reasons.join("; "))),
    }
}

async fn sample<F: Future<Output = Result<()>>>(of: String, confirm_below: Option<f64>, send: impl Fn() -> F) -> Share {
    let share = |replies: &[Result<()>]| replies.iter().flatten().count() as f64 / replies.len() as f64;
    let first = confirm_below.map_or(REQUESTS, |_| REQUESTS_BEFORE_AN_ABORT);
    let mut replies = join_all((0..first).map(|_| send())).await;
    if confirm_below.is_some_and(|bound| share(&replies) < bound) {
        replies.extend(join_all((0..REQUESTS_TO_CONFIRM).map(|_| send())).await);
    }
    Share {
        value: share(&replies),
        of,
        flaw: replies.into_iter().find_map(Result::err).map(|error| error.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::apps::v1::Deployment;

    use super::*;
    use crate::testing::{deployment, object};

    fn breach(web: &Deployment, bound: f64) -> Option<String> {
        let assertion = object(serde_json::json!({"workload": "web", "atLeast": bound}));
        available(Workload::Deployment(web), &Snapshot::default()).violation(&assertion)
    }

    #[test]
    fn a_hit_that_the_default_cap_allows_stays_within_the_default_bound() {
        for size in 2..20 {
            let left = size - size / 2;
            assert_eq!(breach(&deployment("web", size, left), 0.5), None);
            assert!(breach(&deployment("web", size, left - 1), 0.5).is_some());
        }
        for wanted in [0, 1] {
            let words = breach(&deployment("web", wanted, 0), 0.5).unwrap();
            assert_eq!(words, "the share of available replicas of web is 0.00, below 0.5");
        }
    }

    #[tokio::test]
    async fn chance_seldom_aborts_a_fault_and_an_outage_does() {
        let rng = parking_lot::Mutex::new(fastrand::Rng::with_seed(1));
        for (truth, bound, aborts) in [
            (0.5, 0.3, 0..=5),
            (1.0, 1.0, 0..=0),
            (0.1, 0.3, 850..=1000),
            (0.0, 0.1, 1000..=1000),
        ] {
            let mut below = 0;
            for _ in 0..1000 {
                let send = || std::future::ready((rng.lock().f64() < truth).then_some(()).ok_or(anyhow!("down")));
                below += i32::from(sample(String::new(), Some(bound), send).await.value < bound);
            }
            assert!(aborts.contains(&below), "{below} aborts when {truth} are served");
        }
    }

    #[test]
    fn a_bound_of_one_takes_full_health() {
        let mut web = deployment("web", 2, 2);
        assert_eq!(breach(&web, 1.0), None);
        web.metadata.generation = Some(2);
        assert_eq!(breach(&web, 0.99), None);
        assert!(breach(&web, 1.0).unwrap().starts_with("web is not healthy"));
    }
}
