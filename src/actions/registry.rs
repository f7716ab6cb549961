//! The `Action` enum, with its parser, its schema and its dispatch, made from one line for each action.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::{ActionKind, Actor, Effect, Mode, Output, Scope, Target};
use crate::util::input::{self, Invalid};

macro_rules! register {
    ($($tag:literal => $module:ident::$name:ident,)*) => {
        #[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
        #[serde(tag = "action_type")]
        pub enum Action {
            $(
                #[serde(rename = $tag)]
                #[schemars(description = super::$module::$name::DESCRIPTION)]
                $name(super::$module::$name)
            ),*
        }

        impl Action {
            /// Each action's name and effect, in the order of the schema's alternatives.
            pub const EFFECTS: &[(&str, Effect)] = &[$(($tag, super::$module::$name::EFFECT)),*];

            /// One of each action, in the same order.
            pub fn examples() -> Vec<Value> {
                vec![$({
                    let mut example = super::$module::$name::example();
                    example["action_type"] = $tag.into();
                    example
                }),*]
            }

            // serde's own tagged enums lose the path of a wrong field.
            pub(super) fn decode(action_type: &str, fields: &Value) -> Result<Self, Invalid> {
                match action_type {
                    $($tag => {
                        let action: super::$module::$name = input::decode(fields)?;
                        action.validate()?;
                        Ok(Self::$name(action))
                    })*
                    wrong => Err(Invalid::new("action_type", input::unknown("action", wrong, &[$($tag),*]))),
                }
            }

            pub fn action_type(&self) -> &'static str {
                match self { $(Self::$name(_) => $tag),* }
            }

            pub fn effect(&self) -> Effect {
                match self { $(Self::$name(_) => super::$module::$name::EFFECT),* }
            }

            pub fn scope(&self) -> Scope {
                match self { $(Self::$name(_) => super::$module::$name::SCOPE),* }
            }

            pub fn waits(&self) -> bool {
                match self { $(Self::$name(_) => super::$module::$name::WAITS),* }
            }

            pub fn target(&self) -> Target<'_> {
                match self { $(Self::$name(action) => action.target()),* }
            }

            pub(super) async fn run(&self, actor: &mut Actor<'_>, mode: Mode) -> Output {
                match self { $(Self::$name(action) => action.run(actor, mode).await),* }
            }
        }
    };
}

// The first seven are the core actions.
register! {
    "scale" => scale::Scale,
    "delete_pod" => delete_pod::DeletePod,
    "patch" => patch::Patch,
    "rollout_restart" => rollout_restart::RolloutRestart,
    "set_hpa" => set_hpa::SetHpa,
    "drain_node" => drain_node::DrainNode,
    "describe" => describe::Describe,
    "rollout_undo" => rollout_undo::RolloutUndo,
    "logs" => logs::Logs,
    "list" => list::List,
    "delete" => delete::Delete,
    "apply" => apply::Apply,
    "cordon_node" => cordon_node::CordonNode,
    "uncordon_node" => uncordon_node::UncordonNode,
    "exec" => exec::Exec,
    "query_metrics" => query_metrics::QueryMetrics,
    "wait" => wait::Wait,
    "submit" => submit::Submit,
}
