//! `delete_pod`

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{ActionKind, Actor, Effect, Mode, Output, Scope, Target, delete::delete};
use crate::objects::kinds;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline, !deny_unknown_fields)]
pub struct DeletePod {
    pub pod_name: String,
}

impl ActionKind for DeletePod {
    const DESCRIPTION: &str = "Deletes one pod.";
    const EFFECT: Effect = Effect::Once;
    const SCOPE: Scope = Scope::Namespace;
    const WAITS: bool = false;

    fn example() -> Value {
        json!({"pod_name": "store-0"})
    }

    fn target(&self) -> Target<'_> {
        Target::Pod(&self.pod_name)
    }

    async fn run(&self, actor: &mut Actor<'_>, _: Mode) -> Output {
        delete(actor, kinds::POD, &self.pod_name).await
    }
}
