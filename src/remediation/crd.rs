//! `RemediationPolicy`: which repairs may be made unattended in a namespace, and how often.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    diagnosis::types::{Repair, Route},
    objects::{
        cause::Cause,
        condition::{Conditions, ObservedGeneration},
        schema::any_objects,
        undo::record::Edit,
    },
    util::{clock::Time, units::HumanDuration},
};

/// The policy is in force.
pub const READY: &str = "Ready";
/// Every covered workload is healthy, and nothing has been found.
pub const HEALTHY: &str = "Healthy";
/// Something is wrong that the policy will not repair.
pub const STOPPED: &str = "Stopped";

/// What may be repaired, how soon and how often.
#[derive(Clone, Debug, PartialEq, CustomResource, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "breakfix.dev",
    version = "v1alpha1",
    kind = "RemediationPolicy",
    plural = "remediationpolicies",
    namespaced,
    status = "PolicyStatus",
    category = "breakfix",
    doc = "Diagnoses a namespace, and suggests repairs or makes them.",
    printcolumn(name = "Mode", type_ = "string", json_path = ".spec.mode"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].status"),
    printcolumn(name = "Healthy", type_ = "string", json_path = ".status.conditions[?(@.type=='Healthy')].status"),
    printcolumn(name = "Stopped", type_ = "string", json_path = ".status.conditions[?(@.type=='Stopped')].status"),
    printcolumn(name = "Last repair took", type_ = "string", json_path = ".status.lastTimeToRepair"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    validation = Rule::new("duration(self.spec.verifyFor) >= duration('10s') && duration(self.spec.verifyFor) <= duration('30m')")
        .message("verifyFor must be from 10s to 30m"),
    validation = Rule::new("duration(self.spec.cooldown) <= duration('1h')").message("cooldown must be at most 1h")
)]
#[serde(rename_all = "camelCase", default)]
pub struct RemediationPolicySpec {
    pub mode: Mode,
    /// Deployments and StatefulSets, by name. All of the namespace's when it is empty.
    #[schemars(length(max = 100))]
    pub workloads: Vec<String>,
    #[schemars(length(max = 6))]
    pub repairs: Vec<Repair>,
    /// How long a finding must last.
    pub after: HumanDuration,
    /// The least time from the end of one repair to the next of the same workload.
    pub cooldown: HumanDuration,
    /// How long a repair has to bring health back.
    pub verify_for: HumanDuration,
    #[schemars(range(min = 1, max = 60))]
    pub max_actions_per_hour: i32,
    /// Repairs of one object that may fail in an hour.
    #[schemars(range(min = 1, max = 10))]
    pub max_attempts: i32,
    /// No memory limit is raised above this.
    #[schemars(regex(pattern = r"^[1-9][0-9]{0,5}(Mi|Gi|M|G)$"))]
    pub max_memory: String,
    /// No workload is scaled above this.
    #[schemars(range(min = 1, max = 1000))]
    pub max_replicas: i32,
}

impl Default for RemediationPolicySpec {
    fn default() -> Self {
        use Repair::*;
        Self {
            mode: Mode::Suggest,
            workloads: Vec::new(),
            repairs: vec![RaiseMemory, RollBack, MovePods, AddReplicas, Restart, MendService],
            after: HumanDuration::seconds(30),
            cooldown: HumanDuration::seconds(120),
            verify_for: HumanDuration::seconds(180),
            max_actions_per_hour: 10,
            max_attempts: 3,
            max_memory: "2Gi".to_owned(),
            max_replicas: 10,
        }
    }
}

impl RemediationPolicySpec {
    pub fn covers(&self, workload: &str) -> bool {
        self.workloads.is_empty() || self.workloads.iter().any(|name| name == workload)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Mode {
    Suggest,
    Auto,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct PolicyStatus {
    /// The `metadata.generation` that this status is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// What is wrong now, the most pressing first.
    pub findings: Vec<Noted>,
    /// The latest repairs, oldest first.
    pub repairs: Vec<Record>,
    /// For each workload, the ReplicaSet or ControllerRevision that was last seen healthy.
    pub healthy_revisions: BTreeMap<String, String>,
    /// For each Service, where it led when it last worked.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub routes: BTreeMap<String, Route>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_time_to_repair: Option<HumanDuration>,
    pub conditions: Conditions,
}

impl ObservedGeneration for PolicyStatus {
    fn generation_and_conditions(&mut self) -> (&mut Option<i64>, &mut Conditions) {
        (&mut self.observed_generation, &mut self.conditions)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Noted {
    pub object: String,
    pub cause: Cause,
    /// As it was first seen.
    pub evidence: Vec<String>,
    pub certain: bool,
    /// The proposed actions.
    #[schemars(schema_with = "any_objects")]
    pub actions: Vec<Value>,
    pub since: Time,
    /// Stands for the object's spec. When that changes, the finding starts anew.
    pub fingerprint: String,
    /// Whether it has lasted long enough to count.
    pub due: bool,
    /// When it stopped being seen. A crashing container is up now and then, so it is kept for a moment.
    pub missing_since: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RepairPhase {
    Intended,
    Verifying,
    Undoing,
    Repaired,
    /// The cluster refused it, or health did not come back and it stays.
    Failed,
    /// It was taken back, because it did not help or because its Fault has ended.
    Undone,
    /// Something else took the change back.
    Reverted,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub object: String,
    pub cause: Cause,
    pub repair: Repair,
    pub workloads: Vec<String>,
    #[schemars(schema_with = "any_objects")]
    pub actions: Vec<Value>,
    /// The actions by which a person would take it back. A repair without any is never undone.
    #[schemars(schema_with = "any_objects")]
    pub undo: Vec<Value>,
    /// Each write, stored before it is made. Kept until the repair has been judged, and its Fault has ended.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub edits: Vec<Edit>,
    pub phase: RepairPhase,
    pub message: String,
    /// When the finding was first seen.
    pub since: Time,
    pub at: Time,
    pub well_since: Option<Time>,
    pub finished_at: Option<Time>,
    /// From the finding to the return of health.
    pub time_to_repair: Option<HumanDuration>,
    /// The share of the workloads' wanted replicas that were available.
    pub health_before: f64,
    /// The object's fingerprint before the repair, and after it.
    pub before: String,
    pub after: Option<String>,
    /// The revision that a rollback left.
    pub revision: Option<String>,
    /// The UID of the Fault that it was made because of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<String>,
}
