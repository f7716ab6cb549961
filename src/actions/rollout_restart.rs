//! `rollout_restart`, as kubectl does it.

use kube::api::Patch;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{ActionKind, Actor, Effect, Mode, Output, Scope, Target};
use crate::{objects::health::restart_patch, util::clock::Time};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline, !deny_unknown_fields)]
pub struct RolloutRestart {
    pub deployment: String,
}

impl ActionKind for RolloutRestart {
    const DESCRIPTION: &str = "Replaces a workload's pods, as `kubectl rollout restart` does.";
    const EFFECT: Effect = Effect::Once;
    const SCOPE: Scope = Scope::Namespace;
    const WAITS: bool = false;

    fn example() -> Value {
        json!({"deployment": "api"})
    }

    fn target(&self) -> Target<'_> {
        Target::Workload(&self.deployment)
    }

    async fn run(&self, actor: &mut Actor<'_>, _: Mode) -> Output {
        let name = &self.deployment;
        let (kind, _) = actor.find_unpaused(name).await?;
        actor
            .patch(kind, name, &Patch::Merge(restart_patch(Time::now())))
            .await?;
        Ok(format!("{kind}/{name} restarted"))
    }
}
