//! `uncordon_node`

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{ActionKind, Actor, Effect, Mode, Output, Scope, Target, cordon};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline, !deny_unknown_fields)]
pub struct UncordonNode {
    pub node_name: String,
}

impl ActionKind for UncordonNode {
    const DESCRIPTION: &str = "Marks a node schedulable.";
    const EFFECT: Effect = Effect::Repeatable;
    const SCOPE: Scope = Scope::Node;
    const WAITS: bool = false;

    fn example() -> Value {
        json!({"node_name": "breakfix-worker"})
    }

    fn target(&self) -> Target<'_> {
        Target::None
    }

    async fn run(&self, actor: &mut Actor<'_>, _: Mode) -> Output {
        cordon::run(actor, &self.node_name, false).await
    }
}
