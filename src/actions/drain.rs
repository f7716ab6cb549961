//! `drain_node`, for the pods of the caller's namespace.

use std::time::Duration;

use tokio::time::Instant;

use super::{
    Actor, Error, Mode, Output, cordon,
    types::{DrainNode, MAX_DRAIN_SECONDS},
};
use crate::{
    cluster::caches::Write,
    objects::{drain::Options, kinds},
};

pub async fn run(actor: &mut Actor<'_>, action: &DrainNode, mode: Mode) -> Output {
    let name = &action.node_name;
    let time_limit = Duration::from_secs(action.timeout_seconds.unwrap_or(MAX_DRAIN_SECONDS).into());
    let deadline = Instant::now() + time_limit;
    let cordoned = cordon::run(actor, name, true).await?;
    let (node, namespace, options) = (actor.node(name), Some(actor.namespace), Options::from(action));
    let drained = match mode {
        Mode::ForReal => node.drain(namespace, &options, deadline).await?,
        Mode::DryRun => node.evict_all(namespace, &options, Instant::now(), None).await?,
    };
    actor.writes.extend(drained.evicted.into_iter().map(|metadata| Write {
        kind: kinds::POD,
        metadata,
        deleted: true,
    }));
    if !drained.failures.is_empty() {
        return Err(Error::Refused(format!(
            "node/{name} stays cordoned, but was not drained: {}",
            drained.failures.join("; ")
        )));
    }
    Ok([vec![cordoned], drained.lines, vec![format!("node/{name} drained")]]
        .concat()
        .join("\n"))
}
