//! `submit`. It asks nothing of the cluster: the step ends the episode.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{ActionKind, Actor, Effect, Mode, Output, Scope, Target};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline, !deny_unknown_fields)]
pub struct Submit {}

impl ActionKind for Submit {
    const DESCRIPTION: &str = "Ends the episode and has it graded.";
    const EFFECT: Effect = Effect::Repeatable;
    const SCOPE: Scope = Scope::Episode;
    const WAITS: bool = true;

    fn example() -> Value {
        json!({})
    }

    fn target(&self) -> Target<'_> {
        Target::None
    }

    async fn run(&self, _: &mut Actor<'_>, _: Mode) -> Output {
        Ok(String::new())
    }
}
