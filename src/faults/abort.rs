//! Measures a fault's abort conditions. One that cannot be measured has not passed.

use std::time::Duration;

use futures::future::join_all;
use http::Request;

use super::{
    FaultContext,
    crd::{AbortCondition, HttpCheck},
    rules::harm,
};
use crate::{
    checks::traffic,
    cluster::caches::SHORT_GAP,
    objects::{health::Workload, snapshot::Snapshot},
    util::{error::Refusal, web},
};

const REQUESTS: usize = 5;
/// A Service picks a pod at random, so a few requests can all meet the one that is down.
const REQUESTS_TO_CONFIRM: usize = 45;
const REQUEST_LIMIT: Duration = Duration::from_secs(2);

/// The first condition that is below its bound, in words.
pub async fn breach(ctx: FaultContext<'_>) -> Option<String> {
    let checks = ctx.fault.spec.abort_when.iter().map(|condition| check(ctx, condition));
    let mut outcomes = join_all(checks).await.into_iter();
    outcomes.find_map(|outcome| outcome.unwrap_or_else(|why| Some(format!("no data: {why}"))))
}

/// The breach, if there is one. The error says why nothing could be measured.
async fn check(ctx: FaultContext<'_>, condition: &AbortCondition) -> Result<Option<String>, Refusal> {
    let namespace = condition.namespace.as_deref().unwrap_or(ctx.namespace);
    if namespace.is_empty() {
        return Err(Refusal::new(
            "the abort condition of a node's fault must name its namespace",
        ));
    }
    let snapshot = ctx
        .cluster
        .caches
        .workloads(namespace, SHORT_GAP)
        .map_err(|stale| Refusal(stale.to_string()))?;
    if let Some(check) = &condition.http {
        let what = format!("requests that {}:{}{} serves", check.service, check.port, check.path);
        let url = url(check, &snapshot)?;
        let share = share_served(condition.below, |requests| count_served(&url, requests)).await;
        return Ok(shortfall(&what, share, condition.below));
    }
    let name = condition.workload.as_deref().unwrap_or_default();
    let workload = Workload::named(&snapshot, name).ok_or_else(|| Refusal(format!("there is no workload {name}")))?;
    Ok(workload_breach(workload, &snapshot, condition.below))
}

fn shortfall(what: &str, share: f64, bound: f64) -> Option<String> {
    (share < bound).then(|| format!("the share of {what} is {share:.2}, below {bound}"))
}

/// By replicas, as the cap counts. A bound of 1 tolerates nothing, so it also takes full health.
fn workload_breach(workload: Workload<'_>, snapshot: &Snapshot, bound: f64) -> Option<String> {
    let (name, counts) = (workload.name(), workload.counts());
    let share = f64::from(counts.available.min(counts.wanted)) / f64::from(counts.wanted.max(1));
    shortfall(&format!("available replicas of {name}"), share, bound).or_else(|| {
        let health = workload.health(snapshot);
        (bound >= 1.0 && !health.healthy).then(|| format!("{name} is not healthy: {}", health.reasons.join("; ")))
    })
}

fn url(HttpCheck { service, port, path }: &HttpCheck, snapshot: &Snapshot) -> Result<String, Refusal> {
    let found = harm::service(service, snapshot).ok_or_else(|| Refusal(format!("there is no Service {service}")))?;
    traffic::service_url(found, *port, path)
}

/// `send` makes so many requests, and counts those that were served.
async fn share_served<F: Future<Output = usize>>(bound: f64, mut send: impl FnMut(usize) -> F) -> f64 {
    let first = send(REQUESTS).await as f64;
    if first / REQUESTS as f64 >= bound {
        return first / REQUESTS as f64;
    }
    (first + send(REQUESTS_TO_CONFIRM).await as f64) / (REQUESTS + REQUESTS_TO_CONFIRM) as f64
}

async fn count_served(url: &str, requests: usize) -> usize {
    let replies = join_all((0..requests).map(|_| web::status_of(Request::get(url), REQUEST_LIMIT))).await;
    replies.iter().flatten().filter(|status| status.as_u16() < 400).count()
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::apps::v1::Deployment;

    use super::*;
    use crate::{faults::rules::victims::Cap, testing::deployment};

    fn breach(web: &Deployment, bound: f64) -> Option<String> {
        workload_breach(Workload::Deployment(web), &Snapshot::default(), bound)
    }

    #[test]
    fn a_hit_that_the_default_cap_allows_stays_within_the_default_bound() {
        for size in 2..20 {
            let left = size - Cap(50).allowance(size as usize) as i32;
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
        let mut rng = fastrand::Rng::with_seed(1);
        for (truth, bound, aborts) in [
            (0.5, 0.3, 0..=5),
            (1.0, 1.0, 0..=0),
            (0.1, 0.3, 850..=1000),
            (0.0, 0.1, 1000..=1000),
        ] {
            let mut below = 0;
            for _ in 0..1000 {
                let send = |requests| std::future::ready((0..requests).filter(|_| rng.f64() < truth).count());
                below += i32::from(share_served(bound, send).await < bound);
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
