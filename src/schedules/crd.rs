//! What a Schedule asks for, and what it last did.

#![expect(
    clippy::duplicated_attributes,
    reason = "two printer columns may well have the same type"
)]

use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    experiments::crd::ExperimentSpec,
    faults::crd::FaultSpec,
    objects::{
        condition::{Conditions, ObservedGeneration},
        window::Window,
    },
    util::clock::Time,
};

pub const READY: &str = "Ready";

/// When a Fault or an Experiment runs.
#[derive(Clone, Debug, PartialEq, CustomResource, Serialize, Deserialize, KubeSchema)]
#[kube(
    group = "breakfix.dev",
    version = "v1alpha1",
    kind = "Schedule",
    namespaced,
    status = "ScheduleStatus",
    category = "breakfix",
    doc = "Runs a Fault or an Experiment at set times.",
    printcolumn(name = "Cron", type_ = "string", json_path = ".spec.cron"),
    printcolumn(
        name = "State",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].reason"
    ),
    printcolumn(name = "Last", type_ = "string", json_path = ".status.lastRun"),
    printcolumn(name = "Next", type_ = "string", json_path = ".status.nextScheduleTime"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[x_kube(validation = Rule::new("has(self.fault) != has(self.experiment)").message("give fault or experiment, and not both"))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ScheduleSpec {
    /// Five fields, as in a CronJob.
    #[schemars(
        length(max = 200),
        regex(pattern = r"^\s*(@(hourly|daily|midnight|weekly|monthly)|\S+(\s+\S+){4})\s*$")
    )]
    pub cron: String,
    /// For `cron` and `windows`, as `Europe/Berlin`. UTC by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub time_zone: Option<String>,
    /// Begins no further run.
    #[serde(default)]
    pub suspend: bool,
    /// A run is skipped unless its steps fit within these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 20))]
    pub windows: Vec<Window>,
    /// How many finished runs are kept.
    #[serde(default = "five")]
    #[schemars(range(min = 0, max = 100))]
    pub history_limit: i32,
    /// By default a failed run stops the schedule, until that run is deleted or the spec is changed.
    #[serde(default)]
    pub continue_after_failure: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fault: Option<FaultSpec>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub experiment: Option<ExperimentSpec>,
}

fn five() -> i32 {
    5
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScheduleStatus {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The last time that was due, whether it was run or skipped. It is stored before the run is created.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_schedule_time: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_schedule_time: Option<Time>,
    /// The name of the last Fault or Experiment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_run: Option<String>,
    /// The last time that was skipped, and why.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_skipped: Option<String>,
    #[serde(default)]
    pub conditions: Conditions,
}

impl ObservedGeneration for ScheduleStatus {
    fn generation_and_conditions(&mut self) -> (&mut Option<i64>, &mut Conditions) {
        (&mut self.observed_generation, &mut self.conditions)
    }
}
