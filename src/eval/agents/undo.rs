//! The `undo` agent: it rolls every workload back, and then restarts each, without looking for a cause.

use anyhow::Result;
use serde_json::json;

use crate::{eval::handle::EpisodeHandle, objects::labels, observation::types::Observation};

pub async fn play(handle: &EpisodeHandle) -> Result<()> {
    let seen: Observation = handle.get("/observation").await?;
    let workloads = || seen.deployments.iter().chain(&seen.statefulsets);
    // One that has no earlier revision is refused, which costs only a step.
    let undos = workloads().map(|it| ("rollout_undo", it));
    for (verb, workload) in undos.chain(workloads().map(|it| ("rollout_restart", it))) {
        let action = json!({"action_type": verb, "deployment": workload.identity.name});
        if workload.identity.name != labels::TOOLBOX && handle.step(action).await?.done {
            break;
        }
    }
    Ok(())
}
