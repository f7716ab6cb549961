//! `rollout_undo`, as kubectl does it.

use kube::api::Patch;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{ActionKind, Actor, Effect, Error, Mode, Output, Scope, Target, revisions};
use crate::util::input;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline, !deny_unknown_fields)]
pub struct RolloutUndo {
    pub deployment: String,
    pub revision: Option<u32>,
}

impl ActionKind for RolloutUndo {
    const DESCRIPTION: &str = "Returns a workload to an earlier revision: by default the previous one, healthy or not.";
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
        let Self {
            deployment: name,
            revision,
        } = self;
        let (kind, workload) = actor.find_unpaused(name).await?;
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
}
