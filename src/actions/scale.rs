//! `scale`

use kube::{ResourceExt, api::Patch};
use serde_json::json;

use super::{Actor, Mode, Output, types::Scale};
use crate::{
    cluster,
    objects::{health::Workload, kinds, scaler::Stage},
};

pub async fn run(
    actor: &mut Actor<'_>,
    Scale {
        deployment: name,
        replicas,
    }: &Scale,
    mode: Mode,
) -> Output {
    let (kind, _) = actor.find_workload(name).await?;
    let patch = Patch::Merge(json!({"spec": {"replicas": replicas}}));
    let Some(scaler) = actor.find_scaler(kind, name).await? else {
        actor.patch(kind, name, &patch).await?;
        return Ok(format!("{kind}/{name} scaled to {replicas}"));
    };
    actor.patch(kinds::SCALER, &scaler.name_any(), &patch).await?;
    // An idle scaler with quick hooks passes the count on in a moment, and the observation can then show it.
    let patience = if scaler.stage() == Stage::Idle && mode == Mode::ForReal {
        5
    } else {
        0
    };
    let is_passed_on = || {
        let snapshot = actor.cluster.caches.snapshot(actor.namespace).map_err(drop)?;
        Workload::named(&snapshot, name)
            .filter(|found| found.counts().wanted == i32::from(*replicas))
            .map(drop)
            .ok_or(())
    };
    Ok(match cluster::until(cluster::after(patience), is_passed_on).await {
        Ok(()) => format!("{kind}/{name} scaled to {replicas} through its scaler"),
        Err(()) => format!(
            "stackablescaler/{} now wants {replicas}; {kind}/{name} follows when the scaler gets there",
            scaler.name_any()
        ),
    })
}
