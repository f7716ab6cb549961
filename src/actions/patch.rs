//! `patch`

use kube::api;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{ActionKind, Actor, Effect, Error, Mode, Output, Scope, Target, cordon};
use crate::{
    cluster,
    objects::kinds::{self, Kind},
    util::units,
};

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
        let sent = if *kind == kinds::SCALER {
            api::Patch::Merge(patch.clone())
        } else {
            api::Patch::Strategic(patch.clone())
        };
        let after = match actor.patch(*kind, name, &sent).await {
            Err(Error::Refused(message)) => return Err(Error::Refused(self.explain(actor, &patch, message).await)),
            patched => patched?,
        };
        // A dry run leaves the version as it was in any case.
        let unchanged = after == before;
        Ok(format!(
            "{kind}/{name} patched{}",
            if unchanged { " (no change)" } else { "" }
        ))
    }
}

impl Patch {
    /// The API server names the field of a wrong type only for a plain merge patch, so a dry run of one asks.
    async fn explain(&self, actor: &Actor<'_>, patch: &Value, message: String) -> String {
        let Some(cause) = without_object(&message) else {
            return message;
        };
        let named = if cause.starts_with("quantities must match") {
            wrong_quantity(patch, "").map(|field| format!("{field} is not a quantity, such as 500m or 128Mi"))
        } else {
            let (api, params) = (actor.api(self.resource_type), api::PatchParams::default().dry_run());
            let as_merge = api.patch(&self.name, &params, &api::Patch::Merge(patch)).await.err();
            as_merge.and_then(|error| wrong_type(without_object(&cluster::explain(&error))?))
        };
        format!(
            "the patch is invalid for a {}: {}",
            self.resource_type,
            named.as_deref().unwrap_or(cause)
        )
    }
}

/// When it refuses a patch, the API server quotes the whole patched object: noise, and for a Secret its values.
fn without_object(message: &str) -> Option<&str> {
    Some(message.split_once("patch: Invalid value: ")?.1.rsplit_once("\": ")?.1)
}

/// From Go's "cannot unmarshal string into Go struct field DeploymentSpec.spec.replicas of type int32".
fn wrong_type(cause: &str) -> Option<String> {
    let (given, rest) = cause
        .split_once("cannot unmarshal ")?
        .1
        .split_once(" into Go struct field ")?;
    let (field, wanted) = rest.split_once('.')?.1.split_once(" of type ")?;
    Some(format!("{field} takes {wanted}, and not this {given}"))
}

fn wrong_quantity(value: &Value, path: &str) -> Option<String> {
    let mut names = path.rsplit('.');
    match value {
        Value::Object(fields) => fields
            .iter()
            .find_map(|(name, field)| wrong_quantity(field, &format!("{path}.{name}"))),
        Value::Array(items) => {
            (items.iter().zip(0..)).find_map(|(item, at)| wrong_quantity(item, &format!("{path}[{at}]")))
        }
        Value::String(text) if names.any(|name| ["limits", "requests", "hard", "sizeLimit"].contains(&name)) => {
            units::quantity(text)
                .is_none()
                .then(|| path.trim_start_matches('.').to_owned())
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_type_and_a_wrong_quantity_are_told_by_their_field() {
        let cause = "json: cannot unmarshal string into Go struct field DeploymentSpec.spec.replicas of type int32";
        assert_eq!(
            wrong_type(cause).unwrap(),
            "spec.replicas takes int32, and not this string"
        );
        let patch = json!({"containers": [{"name": "a", "resources": {"limits": {"cpu": "1", "memory": "1 GB"}}}]});
        assert_eq!(
            wrong_quantity(&patch, "").unwrap(),
            "containers[0].resources.limits.memory"
        );
    }
}
