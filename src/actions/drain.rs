//! `drain_node`, as kubectl does it, for the pods of the caller's namespace.

use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, EvictParams, ListParams, Preconditions},
};
use tokio::time::{Instant, sleep};

use super::{Actor, Error, Output, cordon};
use crate::{
    cluster::{self, caches::Write},
    health::{node, pod},
    model::{action::DrainNode, kinds},
    safety::drain,
};

const TIME_LIMIT: Duration = Duration::from_secs(15);
const RETRY_EVERY: Duration = Duration::from_secs(1);

pub async fn run(actor: &mut Actor<'_>, action: &DrainNode) -> Output {
    let name = &action.node_name;
    let deadline = (Instant::now() + TIME_LIMIT).min(actor.deadline - RETRY_EVERY);
    let is_ready = node::is_ready(&cordon::guard(actor, name, true).await?);
    let mut lines = vec![cordon::run(actor, name, true).await?];
    let failed = |why: String| Error::Refused(format!("node/{name} stays cordoned, but was not drained: {why}"));

    let api = Api::<Pod>::namespaced(actor.client.clone(), actor.namespace);
    let pods = api.list(&ListParams::default().fields(&format!("spec.nodeName={name}"))).await?.items;
    let plan = drain::plan(&pods, action).map_err(failed)?;
    lines.extend(plan.skipped.iter().map(|name| format!("pod/{name} skipped")));

    let mut failures = Vec::new();
    let mut evicted = Vec::new();
    for (pod, outcome) in plan.evict.iter().zip(join_all(plan.evict.iter().map(|pod| evict(&api, pod, deadline))).await)
    {
        match outcome {
            Ok(()) => evicted.push(*pod),
            Err(why) => failures.push(format!("pod/{}: {why}", pod.name_any())),
        }
    }
    for pod in evicted {
        actor.writes.push(Write { kind: kinds::POD, metadata: pod.metadata.clone(), deleted: true });
        let name = pod.name_any();
        if !is_ready && !pod::has_finished(pod) {
            // No kubelet will confirm it, and its controller has already made a replacement.
            lines.push(format!("pod/{name} evicted; it stays Terminating while the node is NotReady"));
        } else if wait_until_gone(actor, pod, deadline).await {
            lines.push(format!("pod/{name} evicted"));
        } else {
            failures.push(format!("pod/{name} was evicted, but has not gone in time"));
        }
    }
    if !failures.is_empty() {
        return Err(failed(failures.join("; ")));
    }
    lines.push(format!("node/{name} drained"));
    Ok(lines.join("\n"))
}

async fn evict(api: &Api<Pod>, pod: &Pod, deadline: Instant) -> Result<(), String> {
    let only_this = Preconditions { uid: pod.uid(), resource_version: None };
    let params =
        EvictParams { delete_options: Some(DeleteParams::default().preconditions(only_this)), ..Default::default() };
    loop {
        let Err(error) = api.evict(&pod.name_any(), &params).await else { return Ok(()) };
        match cluster::refusal_code(&error) {
            // Gone, or replaced by another pod of the same name.
            Some(404 | 409) => return Ok(()),
            // A disruption budget may allow it later. Two budgets on one pod give 500, and never will.
            Some(429) if Instant::now() + RETRY_EVERY < deadline => sleep(RETRY_EVERY).await,
            _ => return Err(cluster::explain(&error)),
        }
    }
}

async fn wait_until_gone(actor: &Actor<'_>, pod: &Pod, deadline: Instant) -> bool {
    let lingering =
        || actor.cluster.caches.pods.get(actor.namespace, &pod.name_any()).filter(|now| now.uid() == pod.uid());
    cluster::until(deadline, || lingering().map_or(Ok(()), Err)).await.is_ok()
}
