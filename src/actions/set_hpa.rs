//! `set_hpa`

use kube::{
    ResourceExt,
    api::{ListParams, Patch},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{ActionKind, Actor, Effect, Error, Mode, Output, Scope, Target};
use crate::{objects::kinds, util::input::Invalid};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline, !deny_unknown_fields)]
pub struct SetHpa {
    pub deployment: String,
    #[schemars(range(min = 1))]
    pub min_replicas: u16,
    #[schemars(range(min = 1))]
    pub max_replicas: u16,
    #[schemars(range(min = 1))]
    pub cpu_target_percent: u16,
}

impl ActionKind for SetHpa {
    const DESCRIPTION: &str = "Creates or changes a workload's HorizontalPodAutoscaler.";
    const EFFECT: Effect = Effect::Repeatable;
    const SCOPE: Scope = Scope::Namespace;
    const WAITS: bool = false;

    fn example() -> Value {
        json!({"deployment": "api", "min_replicas": 2, "max_replicas": 6, "cpu_target_percent": 60})
    }

    fn target(&self) -> Target<'_> {
        Target::Workload(&self.deployment)
    }

    fn validate(&self) -> Result<(), Invalid> {
        if self.min_replicas == 0 {
            return Err(Invalid::new("min_replicas", "must be at least 1"));
        }
        if self.max_replicas < self.min_replicas {
            return Err(Invalid::new("max_replicas", "must not be below min_replicas"));
        }
        if self.cpu_target_percent == 0 {
            return Err(Invalid::new("cpu_target_percent", "must be at least 1"));
        }
        Ok(())
    }

    async fn run(&self, actor: &mut Actor<'_>, _: Mode) -> Output {
        let Self {
            deployment: target,
            min_replicas,
            max_replicas,
            cpu_target_percent,
        } = self;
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
}
