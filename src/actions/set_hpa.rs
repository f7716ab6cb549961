//! `set_hpa`

use kube::{
    ResourceExt,
    api::{ListParams, Patch},
};
use serde_json::json;

use super::{Actor, Error, Output};
use crate::model::{action::SetHpa, kinds};

pub async fn run(actor: &mut Actor<'_>, action: &SetHpa) -> Output {
    let SetHpa { deployment: target, min_replicas, max_replicas, cpu_target_percent } = action;
    let (kind, _) = actor.find_workload(target).await?;
    let reference = json!({"apiVersion": kind.api_version, "kind": kind.name, "name": target});
    // Two autoscalers on one workload stop each other, so one that exists is changed whatever its name.
    let existing = actor.api(kinds::HPA).list(&ListParams::default()).await?;
    let ours = existing.iter().find(|hpa| {
        let aimed_at = &hpa.data["spec"]["scaleTargetRef"];
        aimed_at["kind"] == reference["kind"] && aimed_at["name"] == reference["name"]
    });
    if ours.is_none() && existing.iter().any(|hpa| hpa.name_any() == *target) {
        return Err(Error::Refused(format!("the HorizontalPodAutoscaler named {target} scales something else")));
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
    Ok(format!("{kind}/{target} autoscales from {min_replicas} to {max_replicas} at {cpu_target_percent}% CPU"))
}
