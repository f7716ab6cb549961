//! `drain_node`, for the pods of the caller's namespace.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{ActionKind, Actor, Effect, Error, Mode, Output, Scope, Target, cordon};
use crate::{
    cluster::caches::Write,
    objects::{drain::Options, kinds},
    util::input::Invalid,
};

const MAX_DRAIN_SECONDS: u16 = 15;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline, !deny_unknown_fields)]
pub struct DrainNode {
    pub node_name: String,
    /// Also evict pods that nothing would recreate.
    #[serde(default)]
    pub force: bool,
    /// Also evict pods whose emptyDir data would be lost.
    #[serde(default)]
    pub delete_emptydir_data: bool,
    /// When false, a DaemonSet's pod stops the drain. True by default.
    pub ignore_daemonsets: Option<bool>,
    /// Shortens longer grace periods.
    #[schemars(range(min = 1))]
    pub grace_period_seconds: Option<u16>,
    /// 15 by default.
    #[schemars(range(min = 1, max = MAX_DRAIN_SECONDS))]
    pub timeout_seconds: Option<u16>,
}

impl ActionKind for DrainNode {
    const DESCRIPTION: &str = "Cordons a node and evicts the namespace's pods from it.";
    const EFFECT: Effect = Effect::Repeatable;
    const SCOPE: Scope = Scope::Node;
    const WAITS: bool = true;

    fn example() -> Value {
        json!({"node_name": "breakfix-worker"})
    }

    fn target(&self) -> Target<'_> {
        Target::None
    }

    fn validate(&self) -> Result<(), Invalid> {
        if self
            .timeout_seconds
            .is_some_and(|seconds| !(1..=MAX_DRAIN_SECONDS).contains(&seconds))
        {
            return Err(Invalid::new(
                "timeout_seconds",
                format!("must be from 1 to {MAX_DRAIN_SECONDS}"),
            ));
        }
        if self.grace_period_seconds == Some(0) {
            return Err(Invalid::new("grace_period_seconds", "must be at least 1"));
        }
        Ok(())
    }

    async fn run(&self, actor: &mut Actor<'_>, mode: Mode) -> Output {
        let name = &self.node_name;
        let time_limit = Duration::from_secs(self.timeout_seconds.unwrap_or(MAX_DRAIN_SECONDS).into());
        let deadline = Instant::now() + time_limit;
        let cordoned = cordon::run(actor, name, true).await?;
        let (node, namespace, options) = (actor.node(name), Some(actor.namespace), Options::from(self));
        let drained = match mode {
            Mode::ForReal => node.drain(namespace, &options, deadline).await?,
            Mode::DryRun => node.evict_all(namespace, &options, Instant::now(), None).await?,
        };
        actor.writes.extend(drained.evicted.into_iter().map(|metadata| Write {
            kind: kinds::POD,
            metadata,
            deleted: true,
        }));
        if !drained.failures.is_empty() {
            return Err(Error::Refused(format!(
                "node/{name} stays cordoned, but was not drained: {}",
                drained.failures.join("; ")
            )));
        }
        Ok([vec![cordoned], drained.lines, vec![format!("node/{name} drained")]]
            .concat()
            .join("\n"))
    }
}

impl From<&DrainNode> for Options {
    fn from(action: &DrainNode) -> Self {
        Self {
            removes_node: false,
            force: action.force,
            delete_local_data: action.delete_emptydir_data,
            stop_at_daemon_sets: action.ignore_daemonsets == Some(false),
            grace_limit: action.grace_period_seconds.map(u32::from),
        }
    }
}
