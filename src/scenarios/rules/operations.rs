//! The entries that change no object: a program, new pods, or a burst of requests. The grader can repeat them.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    actions::exec::check_command,
    checks::types::MAX_RATE,
    util::{
        input::{self, Invalid},
        units::HumanDuration,
    },
};

const MAX_SPIKE: HumanDuration = HumanDuration::seconds(15);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "lowercase")]
pub enum Operation {
    Exec(Exec),
    Replace(Replace),
    Spike(Spike),
}

/// In one ready pod of the workload.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Exec {
    pub workload: String,
    pub container: Option<String>,
    pub command: Vec<String>,
    pub stdin: Option<String>,
}

/// Deletes the workload's pods, and leaves no revision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Replace {
    pub workload: String,
}

/// Further requests like those of the app's first load.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spike {
    pub rate: i32,
    pub duration: HumanDuration,
}

impl Operation {
    pub const VERBS: [&str; 3] = ["exec", "replace", "spike"];

    /// `None` for another verb.
    pub fn read(verb: &str, fields: &Value) -> Option<Result<Self, Invalid>> {
        let operation = match verb {
            "exec" => input::decode_as_yaml(fields).map(Self::Exec),
            "replace" => input::decode_as_yaml(fields).map(Self::Replace),
            "spike" => input::decode(fields).map(Self::Spike),
            _ => return None,
        };
        Some(operation.and_then(|operation| operation.check().map(|()| operation)))
    }

    fn check(&self) -> Result<(), Invalid> {
        match self {
            Self::Exec(exec) => check_command(&exec.command, exec.stdin.as_deref()),
            Self::Spike(spike) if !(1..=MAX_RATE).contains(&spike.rate) => {
                Err(Invalid::new("rate", format!("must be from 1 to {MAX_RATE}")))
            }
            Self::Spike(spike) if spike.duration.0.is_zero() || spike.duration > MAX_SPIKE => Err(Invalid::new(
                "duration",
                format!("must be more than 0, and {MAX_SPIKE} at most"),
            )),
            Self::Spike(_) | Self::Replace(_) => Ok(()),
        }
    }

    pub fn workload(&self) -> Option<&str> {
        match self {
            Self::Exec(Exec { workload, .. }) | Self::Replace(Replace { workload }) => Some(workload),
            Self::Spike(_) => None,
        }
    }

    /// What happened, for a check's detail.
    pub fn summary(&self) -> String {
        match self {
            Self::Exec(exec) => format!("a program ran in {}", exec.workload),
            Self::Replace(replace) => format!("the pods of {} were replaced", replace.workload),
            Self::Spike(_) => "requests spiked".to_owned(),
        }
    }
}
