//! `StackableScaler`: owns a workload's replica count, and calls hooks around each change of it.

#![expect(
    clippy::duplicated_attributes,
    reason = "two printer columns may well have the same type"
)]

use kube::{CustomResource, KubeSchema, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    condition::{Conditions, ObservedGeneration},
    kinds::{self, Kind},
};
use crate::{
    objects::schema::URL_PATH,
    util::{clock::Time, units::HumanDuration},
};

pub const RETRY: &str = "autoscaling.stackable.tech/retry";
pub const MAX_REPLICAS: i32 = 65535;
pub const READY: &str = "Ready";
pub const CONTESTED: &str = "Contested";

/// The wanted count, the workload and the hooks.
#[derive(Clone, Debug, PartialEq, CustomResource, Serialize, Deserialize, KubeSchema)]
#[kube(
    group = "autoscaling.stackable.tech",
    version = "v1alpha1",
    kind = "StackableScaler",
    namespaced,
    status = "ScalerStatus",
    doc = "Owns a workload's replica count, and calls hooks before and after each change of it.",
    scale(
        spec_replicas_path = ".spec.replicas",
        status_replicas_path = ".status.replicas",
        label_selector_path = ".status.selector"
    ),
    printcolumn(name = "Desired", type_ = "integer", json_path = ".spec.replicas"),
    printcolumn(name = "Replicas", type_ = "integer", json_path = ".status.replicas"),
    printcolumn(name = "State", type_ = "string", json_path = ".status.state.state"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].status"
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[x_kube(validation = Rule::new("has(self.targetRef) == has(oldSelf.targetRef) && (!has(self.targetRef) || self.targetRef == oldSelf.targetRef)")
    .message("targetRef is immutable"))]
#[serde(rename_all = "camelCase")]
pub struct StackableScalerSpec {
    #[schemars(range(min = 0, max = MAX_REPLICAS))]
    pub replicas: i32,
    /// By default the StatefulSet of the scaler's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_ref: Option<TargetRef>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hooks: Option<Hooks>,
    /// How long the workload may take to converge.
    #[serde(default = "ten_minutes")]
    pub scaling_timeout: HumanDuration,
}

fn ten_minutes() -> HumanDuration {
    HumanDuration::seconds(600)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum WorkloadKind {
    #[default]
    StatefulSet,
    Deployment,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TargetRef {
    /// May be given, as in an HPA.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 7), regex(pattern = "^apps/v1$"))]
    pub api_version: Option<String>,
    #[serde(default)]
    pub kind: WorkloadKind,
    #[schemars(length(max = 253), regex(pattern = r"^[a-z0-9][a-z0-9.-]*$"))]
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Hooks {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pre_scale: Option<Hook>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub post_scale: Option<Hook>,
}

/// An HTTP POST to a ClusterIP Service of the scaler's namespace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Hook {
    #[schemars(length(max = 63), regex(pattern = r"^[a-z0-9][a-z0-9-]*$"))]
    pub service: String,
    #[serde(default = "crate::objects::schema::http_port")]
    #[schemars(range(min = 1, max = 65535))]
    pub port: i32,
    #[serde(default = "crate::objects::schema::root_path")]
    #[schemars(length(max = 1000), regex(pattern = URL_PATH))]
    pub path: String,
    /// How long the hook may take to answer that it is done.
    #[serde(default = "ten_minutes")]
    pub timeout: HumanDuration,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    #[default]
    Idle,
    PreScaling,
    Scaling,
    PostScaling,
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum FailedIn {
    PreScaling,
    Scaling,
    PostScaling,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct State {
    pub state: Stage,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub details: Option<Details>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Details {
    /// In scaling and postScaling.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous_replicas: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_in: Option<FailedIn>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// One change of the count, frozen on leaving idle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Operation {
    pub from: i32,
    pub to: i32,
    /// The workload has been seen at `to`. Any other count after that is someone else's edit.
    #[serde(default)]
    pub applied: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ScalerStatus {
    /// The `metadata.generation` that this status is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The count that the workload is set to. It changes only on entering scaling.
    pub replicas: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<String>,
    pub last_transition_time: Option<Time>,
    pub state: State,
    /// Under way, or still owed after a failure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation: Option<Operation>,
    /// The workload whose count was adopted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_uid: Option<String>,
    /// The recent direct edits of the workload's count that were put back.
    pub put_back: Vec<PutBack>,
    pub conditions: Conditions,
}

impl ObservedGeneration for ScalerStatus {
    fn generation_and_conditions(&mut self) -> (&mut Option<i64>, &mut Conditions) {
        (&mut self.observed_generation, &mut self.conditions)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PutBack {
    pub at: Time,
    /// The workload's generation, so that one edit is counted once.
    pub generation: i64,
}

impl StackableScaler {
    pub fn target(&self) -> (Kind, String) {
        match &self.spec.target_ref {
            Some(TargetRef {
                kind: WorkloadKind::Deployment,
                name,
                ..
            }) => (kinds::DEPLOYMENT, name.clone()),
            Some(TargetRef { name, .. }) => (kinds::STATEFUL_SET, name.clone()),
            None => (kinds::STATEFUL_SET, self.name_any()),
        }
    }

    pub fn stage(&self) -> Stage {
        self.status
            .as_ref()
            .map(|status| status.state.state)
            .unwrap_or_default()
    }

    pub fn hook(&self, stage: Stage) -> Option<&Hook> {
        let hooks = self.spec.hooks.as_ref()?;
        match stage {
            Stage::PreScaling => hooks.pre_scale.as_ref(),
            Stage::PostScaling => hooks.post_scale.as_ref(),
            Stage::Idle | Stage::Scaling | Stage::Failed => None,
        }
    }
}
