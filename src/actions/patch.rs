//! `patch`

use kube::api;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{ActionKind, Actor, Effect, Error, Mode, Output, Scope, Target, cordon};
use crate::objects::kinds::{self, Kind};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline, !deny_unknown_fields)]
pub struct Patch {
    pub resource_type: Kind,
    pub name: String,
    pub patch: Map<String, Value>,
}

impl ActionKind for Patch {
    const DESCRIPTION: &str = "Applies a strategic merge patch, as `kubectl patch` does.";
    const EFFECT: Effect = Effect::Repeatable;
    const SCOPE: Scope = Scope::Namespace;
    const WAITS: bool = false;

    fn example() -> Value {
        json!({"resource_type": "configmap", "name": "settings", "patch": {"data": {"log-level": "debug"}}})
    }

    fn target(&self) -> Target<'_> {
        Target::Object(self.resource_type, &self.name)
    }

    async fn run(&self, actor: &mut Actor<'_>, _: Mode) -> Output {
        let Self {
            resource_type: kind,
            name,
            patch,
        } = self;
        let before = actor.find(*kind, name).await?;
        let patch = Value::Object(patch.clone());
        if *kind == kinds::NODE {
            let adds_taints = patch["spec"]["taints"].as_array().into_iter().flatten().any(|taint| {
                let mut present = before.data["spec"]["taints"].as_array().into_iter().flatten();
                !present.any(|old| old["key"] == taint["key"] && old["effect"] == taint["effect"])
            });
            cordon::guard(actor, name, adds_taints || patch["spec"]["unschedulable"] == true).await?;
        }
        // Custom resources take no strategic merge.
        let patch = if *kind == kinds::SCALER {
            api::Patch::Merge(patch)
        } else {
            api::Patch::Strategic(patch)
        };
        let after = actor
            .patch(*kind, name, &patch)
            .await
            .map_err(|error| without_object(*kind, error))?;
        // A dry run leaves the version as it was in any case.
        let unchanged = after == before;
        Ok(format!(
            "{kind}/{name} patched{}",
            if unchanged { " (no change)" } else { "" }
        ))
    }
}

/// When it refuses a patch, the API server quotes the whole patched object: noise, and for a Secret its values.
fn without_object(kind: Kind, error: Error) -> Error {
    let Error::Refused(message) = error else { return error };
    Error::Refused(
        match message
            .split_once("patch: Invalid value: ")
            .and_then(|(_, rest)| rest.rsplit_once("\": "))
        {
            Some((_, cause)) => format!("the patch is invalid for a {kind}: {cause}"),
            None => message,
        },
    )
}
