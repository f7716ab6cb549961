//! What an Experiment asks for, and its record.

use std::{collections::BTreeSet, time::Duration};

use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    checks::types::{Assertion, Tally},
    faults::crd::FaultSpec,
    objects::{
        condition::{Conditions, ObservedGeneration},
        schema::DNS_LABEL,
    },
    util::{
        clock::Time,
        input::{Invalid, each},
        units::HumanDuration,
    },
};

pub const COMPLETE: &str = "Complete";
pub const PAUSED: &str = "Paused";
const MAX_STEPS: usize = 20;
pub const MAX_BRANCHES: usize = 5;
const MAX_CHECKS: usize = 10;

/// Faults in order, and the checks that must hold meanwhile.
#[derive(Clone, Debug, PartialEq, CustomResource, Serialize, Deserialize, KubeSchema)]
#[kube(
    group = "breakfix.dev",
    version = "v1alpha1",
    kind = "Experiment",
    namespaced,
    status = "ExperimentStatus",
    category = "breakfix",
    doc = "A game day: faults in order, checks throughout, and a verdict.",
    validation = Rule::new("self.spec == oldSelf.spec").message("an Experiment's spec is immutable").field_path(".spec"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Verdict", type_ = "string", json_path = ".status.verdict"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.reason")
)]
#[x_kube(validation = Rule::new("duration(self.recoverWithin) >= duration('1s') && duration(self.recoverWithin) <= duration('10m')")
    .message("recoverWithin must be from 1s to 10m").field_path(".recoverWithin"))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ExperimentSpec {
    /// They must hold before, throughout and after.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_CHECKS))]
    pub checks: Vec<Assertion>,
    /// They must hold before and after, and may fail during the steps.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_CHECKS))]
    pub recovery_checks: Vec<Assertion>,
    /// Where the checks measure. Only an Experiment in breakfix's namespace may name another than its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), regex(pattern = DNS_LABEL))]
    pub check_namespace: Option<String>,
    #[schemars(length(min = 1, max = MAX_STEPS))]
    pub steps: Vec<Step>,
    /// How soon after the last step every target must be healthy, and every check must hold.
    #[serde(default = "one_minute")]
    pub recover_within: HumanDuration,
}

fn one_minute() -> HumanDuration {
    HumanDuration::seconds(60)
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(
    validation = Rule::new("[has(self.fault), has(self.wait), has(self.parallel)].exists_one(given, given)")
        .message("give one of fault, wait and parallel"),
    validation = Rule::new("!has(self.wait) || duration(self.wait) <= duration('2h')").message("a wait is 2h at most")
)]
#[serde(deny_unknown_fields)]
pub struct Step {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fault: Option<FaultSpec>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait: Option<HumanDuration>,
    /// The step ends with the last of these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = MAX_BRANCHES))]
    pub parallel: Vec<Branch>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Branch {
    pub fault: FaultSpec,
}

impl Step {
    pub fn faults(&self) -> impl Iterator<Item = &FaultSpec> {
        self.fault
            .iter()
            .chain(self.parallel.iter().map(|branch| &branch.fault))
    }

    pub fn length(&self) -> Duration {
        self.faults()
            .map(|fault| fault.duration)
            .chain(self.wait)
            .max()
            .map_or(Duration::ZERO, |span| span.0)
    }

    pub fn title(&self) -> String {
        let faults = self
            .faults()
            .map(|fault| format!("{} on {}", fault.r#type, fault.target));
        Vec::from_iter(faults.chain(self.wait.map(|span| format!("wait {span}")))).join(", and ")
    }

    fn check(&self) -> Result<(), Invalid> {
        let given = [self.fault.is_some(), self.wait.is_some(), !self.parallel.is_empty()];
        if given.iter().filter(|is_given| **is_given).count() != 1 {
            return Err(Invalid::new("", "give one of fault, wait and parallel"));
        }
        let check = |fault: &FaultSpec| {
            let checked = match fault.dry_run {
                true => Err(Invalid::new(
                    "dryRun",
                    "a dry run has no verdict: use `breakfix inject --dry-run`",
                )),
                false => fault.check_against_its_type(),
            };
            checked.map_err(|invalid| invalid.within("fault"))
        };
        self.fault.iter().try_for_each(check)?;
        each("parallel", &self.parallel, |branch| check(&branch.fault)).map(drop)
    }
}

impl ExperimentSpec {
    pub fn of_steps(steps: Vec<Step>) -> Self {
        Self {
            checks: Vec::new(),
            recovery_checks: Vec::new(),
            check_namespace: None,
            steps,
            recover_within: one_minute(),
        }
    }

    /// In the order of the status.
    pub fn all_checks(&self) -> impl Iterator<Item = &Assertion> {
        self.checks.iter().chain(&self.recovery_checks)
    }

    /// Of its steps.
    pub fn length(&self) -> Duration {
        self.steps.iter().map(Step::length).sum()
    }

    /// What the CRD's rules leave out.
    pub fn check(&self) -> Result<(), Invalid> {
        each("checks", &self.checks, Assertion::check_outside_a_scenario)?;
        each(
            "recoveryChecks",
            &self.recovery_checks,
            Assertion::check_outside_a_scenario,
        )?;
        each("steps", &self.steps, Step::check)?;
        let mut names = BTreeSet::new();
        match self
            .all_checks()
            .map(Assertion::title)
            .find(|name| !names.insert(name.clone()))
        {
            Some(name) => Err(Invalid::new("checks", format!("two checks are named {name}"))),
            None => Ok(()),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    #[default]
    Pending,
    Checking,
    Running,
    Recovering,
    Finished,
}

/// Of several, the greatest stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Verdict {
    Passed,
    Inconclusive,
    Failed,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExperimentStatus {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    #[serde(default)]
    pub phase: Phase,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verdict: Option<Verdict>,
    /// The first problem that gave the verdict.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub steps_ended_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Time>,
    /// Its faults are being aborted, and no further step begins.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stopping: bool,
    /// Those that have begun. Each is stored before its Faults are created.
    #[serde(default)]
    pub steps: Vec<StepRecord>,
    #[serde(default)]
    pub checks: Vec<CheckRecord>,
    #[serde(default)]
    pub problems: Vec<Problem>,
    #[serde(default)]
    pub conditions: Conditions,
}

impl ObservedGeneration for ExperimentStatus {
    fn generation_and_conditions(&mut self) -> (&mut Option<i64>, &mut Conditions) {
        (&mut self.observed_generation, &mut self.conditions)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    pub verdict: Verdict,
    /// `check/NAME`, `step/NUMBER`, `recovery` or `experiment`.
    pub subject: String,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StepRecord {
    pub started_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Time>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub faults: Vec<FaultRecord>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FaultRecord {
    pub name: String,
    /// Once it has been, it is never created again.
    #[serde(default)]
    pub created: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub injected_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Time>,
    /// The harm that was measured.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CheckRecord {
    #[serde(flatten)]
    pub tally: Tally,
    /// The present step's measurements, or those before the first step.
    #[serde(default)]
    pub period: Period,
    /// Since the steps ended.
    #[serde(default)]
    pub passes_in_a_row: u32,
    /// At most 120. A point stands for the worst measurement of `secondsPerPoint`.
    #[serde(default)]
    pub points: Vec<Point>,
    #[serde(default)]
    pub seconds_per_point: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Period {
    pub count: u32,
    pub sum: f64,
    /// The time that they stand for.
    pub seconds: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Point {
    /// Seconds since `startedAt`.
    pub at: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<f64>,
    /// It failed, or gave no data.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub bad: bool,
}
