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
        return Ok(shortfall(&what, share_served(check, &snapshot).await?, condition.below));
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

async fn share_served(HttpCheck { service, port, path }: &HttpCheck, snapshot: &Snapshot) -> Result<f64, Refusal> {
    let found = harm::service(service, snapshot).ok_or_else(|| Refusal(format!("there is no Service {service}")))?;
    let url = traffic::service_url(found, *port, path)?;
    let replies = join_all((0..REQUESTS).map(|_| web::status_of(Request::get(&url), REQUEST_LIMIT))).await;
    let served = replies
        .iter()
        .filter(|reply| reply.as_ref().is_ok_and(|status| status.as_u16() < 400))
        .count();
    Ok(served as f64 / REQUESTS as f64)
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

    #[test]
    fn a_bound_of_one_takes_full_health() {
        let mut web = deployment("web", 2, 2);
        assert_eq!(breach(&web, 1.0), None);
        web.metadata.generation = Some(2);
        assert_eq!(breach(&web, 0.99), None);
        assert!(breach(&web, 1.0).unwrap().starts_with("web is not healthy"));
    }
}
