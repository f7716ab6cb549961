//! `set_hpa`

use kube::{
    ResourceExt,
    api::{ListParams, Patch},
};
use serde_json::json;

use super::{Actor, Error, Output, types::SetHpa};
use crate::objects::kinds;

pub async fn run(actor: &mut Actor<'_>, action: &SetHpa) -> Output {
    let SetHpa {
        deployment: target,
        min_replicas,
        max_replicas,
        cpu_target_percent,
    } = action;
    let (kind, _) = actor.find_workload(target).await?;
    let direct = (kind, target.clone());
    let scaled = actor
        .find_scaler(kind, target)
        .await?
        .map_or(direct.clone(), |scaler| (kinds::SCALER, scaler.name_any()));
    let reference = json!({"apiVersion": scaled.0.api_version, "kind": scaled.0.name, "name": scaled.1});
    // Two autoscalers on one workload stop each other, so one that exists is changed whatever its name.
    let existing = actor.api(kinds::HPA).list(&ListParams::default()).await?;
    let ours = existing.iter().find(|hpa| {
        let aimed_at = &hpa.data["spec"]["scaleTargetRef"];
        [&direct, &scaled]
            .iter()
            .any(|(kind, name)| aimed_at["kind"] == kind.name && aimed_at["name"] == *name)
    });
    if ours.is_none() && existing.iter().any(|hpa| hpa.name_any() == *target) {
        return Err(Error::Refused(format!(
            "the HorizontalPodAutoscaler named {target} scales something else"
        )));
    }
    let name = ours.map_or_else(|| target.clone(), ResourceExt::name_any);
    let hpa = json!({
        "apiVersion": kinds::HPA.api_version,
        "kind": kinds::HPA.name,
        "metadata": {"name": name},
        "spec": {"scaleTargetRef": reference, "minReplicas": min_replicas, "maxReplicas": max_replicas, "metrics": [{
            "type": "Resource",
            "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": cpu_target_percent}},
        }]},
    });
    actor.patch(kinds::HPA, &name, &Patch::Apply(hpa)).await?;
    Ok(format!(
        "{kind}/{target} autoscales from {min_replicas} to {max_replicas} at {cpu_target_percent}% CPU"
    ))
}
