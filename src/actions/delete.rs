//! `delete`

use kube::api::{DeleteParams, Preconditions};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{ActionKind, Actor, Effect, Error, Mode, Output, Scope, Target};
use crate::{cluster::caches::Write, objects::kinds::Kind};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline, !deny_unknown_fields)]
pub struct Delete {
    pub resource_type: Kind,
    pub name: String,
}

impl ActionKind for Delete {
    const DESCRIPTION: &str = "Deletes an object.";
    const EFFECT: Effect = Effect::Once;
    const SCOPE: Scope = Scope::Namespace;
    const WAITS: bool = false;

    fn example() -> Value {
        json!({"resource_type": "hpa", "name": "api"})
    }

    fn target(&self) -> Target<'_> {
        Target::Object(self.resource_type, &self.name)
    }

    async fn run(&self, actor: &mut Actor<'_>, _: Mode) -> Output {
        delete(actor, self.resource_type, &self.name).await
    }
}

pub async fn delete(actor: &mut Actor<'_>, kind: Kind, name: &str) -> Output {
    if !kind.is_namespaced() {
        return Err(Error::Refused(format!(
            "a {kind} cannot be deleted: use cordon_node or drain_node"
        )));
    }
    let metadata = actor.find(kind, name).await?.metadata;
    let only_this = Preconditions {
        uid: metadata.uid.clone(),
        resource_version: None,
    };
    actor
        .api(kind)
        .delete(name, &DeleteParams::background().preconditions(only_this))
        .await?;
    actor.writes.push(Write {
        kind,
        metadata,
        deleted: true,
    });
    Ok(format!("{kind}/{name} deleted"))
}
