//! `rollout_restart` and `rollout_undo`, as kubectl does them.

use kube::api::{DynamicObject, Patch};
use serde_json::json;

use super::{
    Actor, Error, Output, revisions,
    types::{RolloutRestart, RolloutUndo},
};
use crate::{
    objects::{health::restart_patch, kinds::Kind},
    util::{clock::Time, input},
};

pub async fn restart(actor: &mut Actor<'_>, RolloutRestart { deployment: name }: &RolloutRestart) -> Output {
    let (kind, _) = find_unpaused(actor, name).await?;
    actor
        .patch(kind, name, &Patch::Merge(restart_patch(Time::now())))
        .await?;
    Ok(format!("{kind}/{name} restarted"))
}

pub async fn undo(
    actor: &mut Actor<'_>,
    RolloutUndo {
        deployment: name,
        revision,
    }: &RolloutUndo,
) -> Output {
    let (kind, workload) = find_unpaused(actor, name).await?;
    let history = revisions::list(actor, kind, &workload).await?;
    let numbers: Vec<String> = history.iter().map(|revision| revision.number.to_string()).collect();
    let chosen = match revision.filter(|number| *number != 0) {
        None => history
            .iter()
            .nth_back(1)
            .ok_or_else(|| format!("{kind}/{name} has no earlier revision")),
        Some(wanted) => (history.iter().find(|revision| revision.number == i64::from(wanted)))
            .ok_or_else(|| input::unknown("revision", &wanted.to_string(), &numbers)),
    };
    let chosen = chosen.map_err(Error::Refused)?;
    let mut template = chosen.template.clone();
    template["$patch"] = "replace".into();
    let after = actor
        .patch(kind, name, &Patch::Strategic(json!({"spec": {"template": template}})))
        .await?;
    let verb = if after.metadata.generation == workload.metadata.generation {
        "is already at"
    } else {
        "rolled back to"
    };
    Ok(format!("{kind}/{name} {verb} revision {}", chosen.number))
}

async fn find_unpaused(actor: &Actor<'_>, name: &str) -> Result<(Kind, DynamicObject), Error> {
    let (kind, workload) = actor.find_workload(name).await?;
    if workload.data["spec"]["paused"] == true {
        return Err(Error::Refused(format!(
            "{kind}/{name} is paused: patch spec.paused to false first"
        )));
    }
    Ok((kind, workload))
}
