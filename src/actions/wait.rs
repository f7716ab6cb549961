//! `wait`. It asks nothing of the cluster: the step does the waiting.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{ActionKind, Actor, Effect, Mode, Output, Scope, Target};
use crate::util::input::Invalid;

const MAX_WAIT_SECONDS: f64 = 30.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline, !deny_unknown_fields)]
pub struct Wait {
    /// 5 by default.
    #[schemars(range(min = 0, max = MAX_WAIT_SECONDS))]
    pub seconds: Option<f64>,
}

impl ActionKind for Wait {
    const DESCRIPTION: &str = "Lets time pass.";
    const EFFECT: Effect = Effect::Read;
    const SCOPE: Scope = Scope::Episode;
    const WAITS: bool = true;

    fn example() -> Value {
        json!({"seconds": 2})
    }

    fn target(&self) -> Target<'_> {
        Target::None
    }

    fn validate(&self) -> Result<(), Invalid> {
        if self
            .seconds
            .is_some_and(|seconds| !(0.0..=MAX_WAIT_SECONDS).contains(&seconds))
        {
            return Err(Invalid::new("seconds", format!("must be from 0 to {MAX_WAIT_SECONDS}")));
        }
        Ok(())
    }

    async fn run(&self, _: &mut Actor<'_>, _: Mode) -> Output {
        Ok(String::new())
    }
}

impl Wait {
    pub fn duration(&self) -> Duration {
        Duration::try_from_secs_f64(self.seconds.unwrap_or(5.0)).unwrap_or_default()
    }
}
