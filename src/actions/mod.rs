//! Carries out actions in one namespace, with the caller's own client: Kubernetes is the guard.

mod apply;
mod cordon;
mod cordon_node;
mod delete;
mod delete_pod;
mod describe;
mod drain_node;
pub mod exec;
mod find_pod;
mod list;
mod logs;
mod patch;
mod query_metrics;
mod registry;
mod revisions;
mod rollout_restart;
mod rollout_undo;
mod scale;
mod send_patch;
mod set_hpa;
mod submit;
mod uncordon_node;
mod wait;
pub mod tools;
pub mod types;

use kube::{
    Api, Client, ResourceExt,
    api::{DynamicObject, ListParams, Patch, PatchParams, ValidationDirective},
};
use serde_json::Value;
use tokio::time::Instant;

use self::types::{Action, Effect, Scope, Target};
use crate::{
    cluster::{
        self, Cluster,
        caches::{Stale, Write},
        connection,
        node_ops::NodeOps,
    },
    objects::{
        kinds::{self, Kind},
        labels,
        scaler::StackableScaler,
        snapshot::Cached,
    },
    scalers,
    util::{
        clock::Time,
        input::{self, Invalid},
    },
};

const FIELD_MANAGER: &str = "breakfix-agent";
const MAX_OUTPUT_CHARS: usize = 64 * 1024;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The cluster or a guard said no. That is the agent's to learn from.
    #[error("{0}")]
    Refused(String),
    /// The cluster did not answer. That is not the agent's fault.
    #[error("{0}")]
    Unavailable(String),
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        // A disruption budget's 429 does not come this way: a drain waits for it, and then reports it.
        match cluster::refusal_code(&error) {
            None | Some(408 | 429 | 500..) => Self::Unavailable(cluster::explain(&error)),
            Some(_) => Self::Refused(cluster::explain(&error)),
        }
    }
}

impl From<Stale> for Error {
    fn from(stale: Stale) -> Self {
        Self::Unavailable(stale.to_string())
    }
}

type Output = Result<String, Error>;

/// For an action that waits for its effect, which in a dry run never comes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    ForReal,
    DryRun,
}

/// The fields of one action, and what it does. `registry` lists them.
trait ActionKind {
    /// One sentence, for the schema, the tools of MCP and the docs.
    const DESCRIPTION: &str;
    const EFFECT: Effect;
    const SCOPE: Scope;
    /// Whether it takes seconds by itself, so that its step must be stored before it begins.
    const WAITS: bool;

    /// The fields of one such action.
    fn example() -> Value;

    fn target(&self) -> Target<'_>;

    /// What the fields' types leave unchecked.
    fn validate(&self) -> Result<(), Invalid> {
        Ok(())
    }

    async fn run(&self, actor: &mut Actor<'_>, mode: Mode) -> Output;
}

/// Who acts, where, and what they have written so far.
pub struct Actor<'a> {
    pub cluster: &'a Cluster,
    pub client: Client,
    pub namespace: &'a str,
    pub may_write_nodes: bool,
    /// Earlier events are not this caller's concern.
    pub since: Time,
    /// In a namespace that other episodes have used: nothing older may show.
    pub hidden_before: Option<Time>,
    pub deadline: Instant,
    /// Kept when an action fails part of the way.
    pub writes: Vec<Write>,
    /// Of the program that was run, if it ended by itself.
    pub exit_code: Option<i32>,
}

impl Actor<'_> {
    pub async fn perform(&mut self, action: &Action) -> Output {
        self.carry_out(action, Mode::ForReal).await
    }

    /// Has the cluster check each write and store none. `writes` then holds what would have been written.
    pub async fn perform_dry_run(&mut self, action: &Action) -> Output {
        let dry = connection::dry_running(self.client.clone());
        let real = std::mem::replace(&mut self.client, dry);
        let output = self.carry_out(action, Mode::DryRun).await;
        self.client = real;
        output
    }

    /// Returns once the caches show what was written. An object can be deleted before they do, so it may give up.
    pub async fn await_caches(&self, deadline: Instant) {
        let shown = || {
            self.writes
                .iter()
                .all(|write| self.cluster.caches.shows(write))
                .then_some(())
                .ok_or(())
        };
        let _ = cluster::until(deadline, shown).await;
    }

    async fn carry_out(&mut self, action: &Action, mode: Mode) -> Output {
        let deadline = match action {
            Action::Exec(exec) => self.deadline.max(cluster::after(2) + exec.duration()),
            _ => self.deadline,
        };
        let work = action.run(self, mode);
        let timed_out = |_| Err(Error::Unavailable("the cluster did not answer in time".to_owned()));
        let output = tokio::time::timeout_at(deadline, work)
            .await
            .unwrap_or_else(timed_out)?;
        Ok(input::clip(&output, MAX_OUTPUT_CHARS))
    }

    fn api(&self, kind: Kind) -> Api<DynamicObject> {
        cluster::dynamic(&self.client, kind, self.namespace)
    }

    /// The first of the kinds that has this name. Failing that, the error says which names exist.
    async fn find_among(&self, kinds: &[Kind], name: &str) -> Result<(Kind, DynamicObject), Error> {
        for &kind in kinds.iter().filter(|_| labels::is_object_name(name)) {
            if let Some(object) = self.api(kind).get_opt(name).await? {
                return Ok((kind, object));
            }
        }
        let mut names = Vec::new();
        for &kind in kinds {
            names.extend(
                self.api(kind)
                    .list_metadata(&ListParams::default().limit(100))
                    .await?
                    .iter()
                    .map(ResourceExt::name_any),
            );
        }
        let what = kinds.iter().map(Kind::to_string).collect::<Vec<String>>().join(" or ");
        Err(Error::Refused(input::unknown(&what, name, &names)))
    }

    async fn find(&self, kind: Kind, name: &str) -> Result<DynamicObject, Error> {
        Ok(self.find_among(&[kind], name).await?.1)
    }

    async fn find_workload(&self, name: &str) -> Result<(Kind, DynamicObject), Error> {
        self.find_among(&[kinds::DEPLOYMENT, kinds::STATEFUL_SET], name).await
    }

    async fn find_unpaused(&self, name: &str) -> Result<(Kind, DynamicObject), Error> {
        let (kind, workload) = self.find_workload(name).await?;
        if workload.data["spec"]["paused"] == true {
            return Err(Error::Refused(format!(
                "{kind}/{name} is paused: patch spec.paused to false first"
            )));
        }
        Ok((kind, workload))
    }

    async fn find_scaler(&self, kind: Kind, name: &str) -> Result<Option<StackableScaler>, Error> {
        let listed = Api::<StackableScaler>::namespaced(self.client.clone(), self.namespace)
            .list(&ListParams::default())
            .await?;
        Ok(scalers::rules::owner(&listed.into_iter().map(Cached::share).collect::<Vec<_>>(), kind, name).cloned())
    }

    fn node<'a>(&'a self, name: &'a str) -> NodeOps<'a> {
        NodeOps {
            client: &self.client,
            caches: &self.cluster.caches,
            name,
        }
    }

    /// Strictly: a misspelt field that was silently dropped would look like a repair that did nothing.
    async fn patch(&mut self, kind: Kind, name: &str, patch: &Patch<Value>) -> Result<DynamicObject, Error> {
        let params = PatchParams {
            force: matches!(patch, Patch::Apply(_)),
            ..patch_params()
        };
        let patched = send_patch::run(&self.api(kind), name, &params, patch).await?;
        self.writes.push(Write {
            kind,
            metadata: patched.metadata.clone(),
            deleted: false,
        });
        Ok(patched)
    }
}

fn patch_params() -> PatchParams {
    PatchParams {
        field_manager: Some(FIELD_MANAGER.to_owned()),
        field_validation: Some(ValidationDirective::Strict),
        ..PatchParams::default()
    }
}
