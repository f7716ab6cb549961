//! `exec`

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt, client::UpgradeConnectionError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{ActionKind, Actor, Effect, Error, MAX_OUTPUT_CHARS, Mode, Output, Scope, Target};
use crate::{
    cluster::{
        self,
        caches::Write,
        exec::{End, Finished, OVERHEAD, Program},
    },
    objects::{health::pod, kinds},
    util::{
        input::{self, Invalid},
        turns::Turns,
    },
};

const DEFAULT_SECONDS: u32 = 10;
const MAX_SECONDS: u32 = 30;
const AWAIT_START: Duration = Duration::from_secs(5);
/// The command travels in a URL.
const MAX_COMMAND_BYTES: usize = 16 * 1024;
const MAX_STDIN_BYTES: usize = 256 * 1024;
const NOT_FOUND: i32 = 127;
/// In one namespace.
const MAX_AT_ONCE: usize = 4;
static RUNNING: Turns = Turns::new(MAX_AT_ONCE);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline, !deny_unknown_fields)]
pub struct Exec {
    /// Or a workload, as in `deployment/api`.
    pub pod_name: String,
    pub container: Option<String>,
    /// The program and its arguments. No shell reads them: for one, begin with `sh` and `-c`.
    #[schemars(length(min = 1))]
    pub command: Vec<String>,
    pub stdin: Option<String>,
    /// The program is killed after this long; 10 by default.
    #[schemars(range(min = 1, max = MAX_SECONDS))]
    pub timeout_seconds: Option<u32>,
}

impl Exec {
    fn limit(&self) -> Duration {
        Duration::from_secs(self.timeout_seconds.unwrap_or(DEFAULT_SECONDS).into())
    }

    /// The longest that the action takes, beside its requests to Kubernetes.
    pub fn duration(&self) -> Duration {
        AWAIT_START + self.limit() + OVERHEAD
    }
}

pub fn check_command(command: &[String], stdin: Option<&str>) -> Result<(), Invalid> {
    if command.first().is_none_or(String::is_empty) {
        Err(Invalid::new(
            "command",
            "give a program, as in [\"sh\", \"-c\", \"ls /\"]",
        ))
    } else if command.iter().any(|word| word.contains('\0')) {
        Err(Invalid::new("command", "an argument cannot hold a NUL"))
    } else if command.iter().map(|word| word.len() + 1).sum::<usize>() > MAX_COMMAND_BYTES {
        Err(Invalid::new("command", "is over 16 KiB: send a long script as stdin"))
    } else if stdin.is_some_and(|text| text.len() > MAX_STDIN_BYTES) {
        Err(Invalid::new("stdin", "is over 256 KiB"))
    } else {
        Ok(())
    }
}

impl ActionKind for Exec {
    const DESCRIPTION: &str = "Runs a program in a container, as `kubectl exec` does.";
    const EFFECT: Effect = Effect::Once;
    const SCOPE: Scope = Scope::Namespace;
    const WAITS: bool = true;

    fn example() -> Value {
        json!({"pod_name": "toolbox-0", "command": ["sh", "-c", "curl -si web"]})
    }

    fn target(&self) -> Target<'_> {
        Target::Pod(&self.pod_name)
    }

    fn validate(&self) -> Result<(), Invalid> {
        if self
            .timeout_seconds
            .is_some_and(|seconds| !(1..=MAX_SECONDS).contains(&seconds))
        {
            return Err(Invalid::new(
                "timeout_seconds",
                format!("must be from 1 to {MAX_SECONDS}"),
            ));
        }
        check_command(&self.command, self.stdin.as_deref())
    }

    async fn run(&self, actor: &mut Actor<'_>, mode: Mode) -> Output {
        if mode == Mode::DryRun {
            return Err(Error::Refused("a program cannot be run as a dry run".to_owned()));
        }
        // A pod that an earlier step has made may still be starting.
        let has_started = || async {
            match actor.find_pod(&self.pod_name).await {
                Ok(found) if pod::phase(&found) == "Pending" => Err(()),
                _ => Ok(()),
            }
        };
        let _ = cluster::poll(Instant::now() + AWAIT_START, Duration::from_millis(250), has_started).await;
        let (found, container) = actor.find_container(&self.pod_name, self.container.as_deref()).await?;
        if !pod::container_statuses(&found).any(|status| status.name == container && pod::is_running(status)) {
            return Err(Error::Refused(format!(
                "container {container} of pod {} is not running",
                self.pod_name
            )));
        }
        let crowded = || Error::Refused(format!("{MAX_AT_ONCE} programs are running in this namespace already"));
        let _turn = RUNNING.take(actor.namespace).ok_or_else(crowded)?;
        let program = Program {
            pod: &found.name_any(),
            container: &container,
            command: &self.command,
            stdin: self.stdin.as_deref(),
            limit: self.limit(),
        };
        let ran = program
            .run(&Api::namespaced(actor.client.clone(), actor.namespace))
            .await;
        let Finished { output, end } = ran.map_err(|error| refusal(&found, error))?;
        let note = match end {
            End::NotRun(why) if output.is_empty() => return Err(Error::Refused(why)),
            End::NotRun(why) => Some(why),
            End::Exited(NOT_FOUND) if self.command.first().is_some_and(|program| program.contains(' ')) => {
                actor.exit_code = Some(NOT_FOUND);
                Some("no shell reads the command: for one, begin with \"sh\", \"-c\"".to_owned())
            }
            End::Exited(code) => {
                actor.exit_code = Some(code);
                (output.chars().count() > MAX_OUTPUT_CHARS).then(|| "the rest of the output is left out".to_owned())
            }
            End::TimedOut => Some(format!("it did not end in {} s", self.limit().as_secs())),
            End::TooMuchOutput => Some("it printed over 1 MiB, and was not waited for".to_owned()),
        };
        // Nobody can tell what a program has changed.
        actor.writes.push(Write {
            kind: kinds::POD,
            metadata: found.metadata,
            deleted: false,
        });
        Ok(match note {
            Some(note) => format!("{}\n({note})", input::clip(&output, MAX_OUTPUT_CHARS - 500)),
            None => output,
        })
    }
}

fn refusal(found: &Pod, error: kube::Error) -> Error {
    match error {
        kube::Error::UpgradeConnection(UpgradeConnectionError::ProtocolSwitch(status)) => {
            Error::Refused(format!("pod {} could not be reached: {status}", found.name_any()))
        }
        other => match other.into() {
            Error::Refused(why) if why.contains("\"pods/exec\"") => {
                Error::Refused(format!("{why}; a live namespace needs the role breakfix-debugger"))
            }
            error => error,
        },
    }
}
