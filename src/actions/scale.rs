//! `scale`

use kube::{ResourceExt, api::Patch};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{ActionKind, Actor, Effect, Mode, Output, Scope, Target};
use crate::{
    cluster,
    objects::{health::Workload, kinds, scaler::Stage},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline, !deny_unknown_fields)]
pub struct Scale {
    pub deployment: String,
    pub replicas: u16,
}

impl ActionKind for Scale {
    const DESCRIPTION: &str = "Sets the replica count of a Deployment or StatefulSet.";
    const EFFECT: Effect = Effect::Repeatable;
    const SCOPE: Scope = Scope::Namespace;
    const WAITS: bool = false;

    fn example() -> Value {
        json!({"deployment": "api", "replicas": 3})
    }

    fn target(&self) -> Target<'_> {
        Target::Workload(&self.deployment)
    }

    async fn run(&self, actor: &mut Actor<'_>, mode: Mode) -> Output {
        let Self {
            deployment: name,
            replicas,
        } = self;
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
}
