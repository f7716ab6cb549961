//! `drain_node`, for the pods of the caller's namespace.

use std::time::Duration;

use tokio::time::Instant;

use super::{Actor, Error, Output, cordon};
use crate::{
    cluster::caches::Write,
    model::{
        action::{DrainNode, MAX_DRAIN_SECONDS},
        kinds,
    },
    safety::drain::Options,
};

pub async fn run(actor: &mut Actor<'_>, action: &DrainNode) -> Output {
    let name = &action.node_name;
    let time_limit = Duration::from_secs(action.timeout_seconds.unwrap_or(MAX_DRAIN_SECONDS).into());
    let deadline = Instant::now() + time_limit;
    let cordoned = cordon::run(actor, name, true).await?;
    let drained = actor.node(name).drain(Some(actor.namespace), &Options::from(action), deadline).await?;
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
    Ok([vec![cordoned], drained.lines, vec![format!("node/{name} drained")]].concat().join("\n"))
}
