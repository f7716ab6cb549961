//! From a namespace's objects to its root causes, each with its evidence and a repair.
//!
//! Rules run in order, causes before their symptoms. A workload that one finding explains gets no second one.

mod addresses;
mod case;
mod changes;
mod load;
mod memory;
mod nodes;
mod quota;
mod replicas;
mod rollback;
mod scheduling;
mod services;
mod settings;
mod startup;
#[cfg(test)]
pub mod tests;

pub use case::{Case, Ceilings, Measurements, Memory};
use serde_json::Value;
pub use services::doubtful_ports;

use crate::{
    health::Workload,
    input,
    model::{
        action::{self, Action},
        cause::Cause,
        finding::{Finding, Repair},
        kinds::Kind,
    },
};

type Rule = fn(&Case<'_>) -> Vec<Finding>;

const RULES: &[Rule] = &[
    nodes::find,
    replicas::find,
    quota::find,
    scheduling::find,
    memory::find,
    services::find,
    addresses::find,
    startup::find,
    settings::find,
    load::find,
    changes::find,
];

/// What takes requests comes first, and of that what is certain.
pub fn diagnose(case: &Case<'_>) -> Vec<Finding> {
    let mut findings: Vec<Finding> = Vec::new();
    // A Service's fault is its own, whatever else ails the pods behind it.
    let is_a_services = |finding: &Finding| finding.object.starts_with("Service/");
    for finding in RULES.iter().flat_map(|rule| rule(case)) {
        let is_explained = |name: &String| {
            let hides = |earlier: &&Finding| !is_a_services(earlier) || finding.is_inferred_from_errors();
            findings.iter().filter(hides).any(|earlier| earlier.workloads.contains(name))
        };
        if is_a_services(&finding) || finding.workloads.is_empty() || !finding.workloads.iter().all(is_explained) {
            match findings.iter_mut().find(|same| (&same.object, same.cause) == (&finding.object, finding.cause)) {
                Some(same) => same.workloads.extend(finding.workloads),
                None => findings.push(finding),
            }
        }
    }
    findings.sort_by_key(|finding| (!is_a_services(finding) && !case.takes_requests(finding), !finding.certain));
    findings
}

impl Finding {
    fn new(kind: Kind, name: &str, cause: Cause, evidence: impl AsRef<str>) -> Self {
        Self {
            object: format!("{}/{name}", kind.name),
            cause,
            evidence: Vec::new(),
            certain: true,
            workloads: Vec::new(),
            action: None,
            then: Vec::new(),
            undo: None,
            repair: None,
            obstacle: None,
        }
        .seeing(evidence)
    }

    fn of(workload: Workload<'_>, cause: Cause, evidence: impl AsRef<str>) -> Self {
        Self::new(workload.kind(), workload.name(), cause, evidence).hurting(workload)
    }

    fn seeing(mut self, evidence: impl AsRef<str>) -> Self {
        self.evidence.push(input::clip(evidence.as_ref().trim(), 400));
        self
    }

    fn hurting(mut self, workload: Workload<'_>) -> Self {
        self.workloads.push(workload.name().to_owned());
        self
    }

    fn certain_if(self, certain: bool) -> Self {
        Self { certain, ..self }
    }

    /// An action for a person or an agent to weigh.
    fn proposing(self, action: Action) -> Self {
        Self { action: Some(action), ..self }
    }

    /// An action that a policy may take.
    fn repairing(self, repair: Repair, action: Action, undo: Option<Action>) -> Self {
        Self { repair: Some(repair), undo, ..self.proposing(action) }
    }

    fn hindered(self, why: String) -> Self {
        Self { obstacle: Some(why), ..self }
    }

    /// Whether failing requests are its main evidence, which any other finding explains better.
    fn is_inferred_from_errors(&self) -> bool {
        !self.certain && matches!(self.cause, Cause::Overload | Cause::CpuLimit | Cause::BadSetting | Cause::DnsPolicy)
    }
}

fn patch(kind: Kind, name: &str, patch: Value) -> Action {
    let patch = patch.as_object().cloned().unwrap_or_default();
    Action::Patch(action::Patch { resource_type: kind, name: name.to_owned(), patch })
}

fn patch_container(workload: Workload<'_>, list: &str, container: Value) -> Action {
    patch(workload.kind(), workload.name(), serde_json::json!({"spec": {"template": {"spec": {list: [container]}}}}))
}

fn restart(workload: Workload<'_>) -> Action {
    Action::RolloutRestart(action::RolloutRestart { deployment: workload.name().to_owned() })
}

fn scale(workload: Workload<'_>, replicas: i32) -> Action {
    let replicas = replicas.clamp(0, u16::MAX.into()) as u16;
    Action::Scale(action::Scale { deployment: workload.name().to_owned(), replicas })
}
