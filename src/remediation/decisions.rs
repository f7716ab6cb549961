//! Lists repairs and decides on them, with a person's own client. The command line and the API both come here.

use std::time::Duration;

use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, Patch, PatchParams},
};
use serde_json::json;

use super::{
    crd::{DECISION, READY, Record, RemediationPolicy, RepairPhase, STOPPED, Verb},
    rules::proposals,
    types::RepairView,
};
use crate::{cluster, cluster::decoding::DeserializeGuard, objects::labels};

/// The longest that an undo takes.
const WAIT_SECONDS: u64 = 44;
const EVERY: Duration = Duration::from_millis(200);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The repair is in no state for it.
    #[error("{0}")]
    Conflict(String),
    #[error("the decision is stored, but no server has taken it up yet")]
    NotTakenUp,
    #[error("{}", cluster::explain(.0))]
    Cluster(#[from] kube::Error),
}

/// Oldest first. `None` is every namespace.
pub async fn list(client: &Client, namespace: Option<&str>) -> kube::Result<Vec<RepairView>> {
    let api: Api<DeserializeGuard<RemediationPolicy>> =
        namespace.map_or(Api::all(client.clone()), |name| Api::namespaced(client.clone(), name));
    let mut views = Vec::new();
    for policy in api
        .list(&ListParams::default())
        .await?
        .into_iter()
        .filter_map(|guard| guard.0.ok())
    {
        views.extend(
            policy
                .status
                .iter()
                .flat_map(|status| &status.repairs)
                .map(|it| RepairView::of(&policy, it)),
        );
    }
    views.sort_by_key(|view| view.at);
    Ok(views)
}

fn record<'a>(policy: &'a RemediationPolicy, name: &str) -> Result<&'a Record, Error> {
    let found = policy
        .status
        .iter()
        .flat_map(|status| &status.repairs)
        .find(|record| record.name == name);
    found.ok_or_else(|| Error::Conflict(format!("the policy no longer has the repair {name}")))
}

/// Returns once the repair has been made or undone, or is seen to have to wait. Its message then says for what.
pub async fn decide(client: &Client, repair: &RepairView, verb: Verb, who: &str) -> Result<RepairView, Error> {
    let api = Api::<RemediationPolicy>::namespaced(client.clone(), &repair.namespace);
    let deadline = cluster::after(WAIT_SECONDS);
    let is_occupied = |policy: &RemediationPolicy| labels::annotation(&policy.metadata, DECISION).is_some();
    // The outer error is tried again: the policy holds one decision at a time, and its status may change meanwhile.
    let write = || async {
        let policy = match api.get(&repair.policy).await {
            Ok(policy) if is_occupied(&policy) => {
                return Err(Error::Conflict(
                    "no server has yet taken up an earlier decision".to_owned(),
                ));
            }
            Ok(policy) => policy,
            Err(error) => return Ok(Err(error.into())),
        };
        if let Err(error) = record(&policy, &repair.name)
            .and_then(|it| proposals::obstacle(it, verb).map_or(Ok(()), |why| Err(Error::Conflict(why))))
        {
            return Ok(Err(error));
        }
        let annotations = json!({DECISION: format!("{} {} {who}", verb.as_str(), repair.name)});
        let patch = json!({"metadata": {"resourceVersion": policy.resource_version(), "annotations": annotations}});
        match api
            .patch(&repair.policy, &PatchParams::default(), &Patch::Merge(patch))
            .await
        {
            Err(error) if cluster::refusal_code(&error) == Some(409) => Err(error.into()),
            outcome => Ok(outcome.map(drop).map_err(Error::from)),
        }
    };
    cluster::poll(deadline, EVERY, write).await??;

    let outcome = || async {
        let policy = api.get(&repair.policy).await.map_err(|error| Err(error.into()))?;
        let found = record(&policy, &repair.name).map_err(Err)?;
        let mut view = RepairView::of(&policy, found);
        if found.decision(verb).is_none() {
            let why = proposals::obstacle(found, verb);
            return why.map(|why| Err(Error::Conflict(why))).ok_or(Err(Error::NotTakenUp));
        }
        let conditions = policy.status.as_ref().map(|status| &status.conditions);
        let holding = conditions.and_then(|all| match all.holds(READY) {
            true => all
                .get(STOPPED)
                .filter(|it| found.phase == RepairPhase::Approved && it.message.contains(&found.object)),
            false => all.get(READY),
        });
        match (found.phase, holding) {
            (RepairPhase::Approved, None) if found.well_since.is_some() => {}
            (RepairPhase::Approved | RepairPhase::Undoing, Some(condition)) => {
                view.message.clone_from(&condition.message)
            }
            (RepairPhase::Approved | RepairPhase::Intended | RepairPhase::Undoing, _) => return Err(Ok(view)),
            _ => {}
        }
        Ok(Ok(view))
    };
    cluster::poll(deadline, EVERY, outcome)
        .await
        .unwrap_or_else(|last| last)
}
