//! `scale`

use kube::api::Patch;
use serde_json::json;

use super::{Actor, Output};
use crate::model::action::Scale;

pub async fn run(actor: &mut Actor<'_>, Scale { deployment: name, replicas }: &Scale) -> Output {
    let (kind, _) = actor.find_workload(name).await?;
    actor.patch(kind, name, &Patch::Merge(json!({"spec": {"replicas": replicas}}))).await?;
    Ok(format!("{kind}/{name} scaled to {replicas}"))
}
