//! From a namespace's objects to its root causes, each with its evidence and a repair.
//!
//! Rules run in order, causes before their symptoms. A workload that one finding explains gets no second one.

mod addresses;
mod calls;
mod case;
mod changes;
mod creation;
pub mod dependencies;
mod index;
mod load;
pub mod logs;
mod memory;
mod nodes;
pub mod ports;
mod replicas;
mod rollback;
mod scheduling;
pub mod selectors;
mod settings;
mod startup;
#[cfg(test)]
pub mod tests;
mod unexplained;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashSet},
};

pub use case::{Ceilings, DiagnosisInput, Measurements, Memory};
use serde_json::Value;
use unexplained::Leftover;

use super::types::{Finding, Findings, Repair, Symptom};
use crate::{
    actions::{self, types::Action},
    objects::{cause::Cause, health::Workload, kinds::Kind},
    util::input,
};

type Rule = fn(&DiagnosisInput<'_>) -> Vec<Finding>;

const RULES: &[Rule] = &[
    nodes::find,
    replicas::find,
    creation::find,
    scheduling::find,
    memory::find,
    selectors::find,
    ports::find,
    addresses::find,
    startup::find,
    settings::find,
    load::find,
    changes::find,
];

/// All that is wrong, and all that is too early to judge.
pub fn diagnose(case: &DiagnosisInput<'_>, namespace: &str) -> Findings {
    let (starting, findings): (Vec<Finding>, Vec<Finding>) = suspects(case).into_iter().partition(|it| it.is_starting);
    let hurt: HashSet<&str> = findings
        .iter()
        .chain(&starting)
        .flat_map(|it| &it.workloads)
        .map(String::as_str)
        .collect();
    let mut named: HashSet<String> = findings.iter().chain(&starting).map(|it| it.object.clone()).collect();
    named.extend(
        hurt.iter()
            .filter_map(|name| case.workload(name))
            .map(|it| format!("{}/{}", it.kind().name, it.name())),
    );

    let as_symptom = |it: &Finding| Symptom {
        object: it.object.clone(),
        evidence: it.evidence.clone(),
        log: None,
    };
    let (mut unexplained, mut in_progress) = (Vec::new(), Vec::from_iter(starting.iter().map(as_symptom)));
    for workload in case.workloads().filter(|workload| !hurt.contains(workload.name())) {
        match unexplained::of_workload(case, workload, &named) {
            Some(Leftover::Failing(symptom)) => unexplained.push(symptom),
            Some(Leftover::InProgress(symptom)) => in_progress.push(symptom),
            None => {}
        }
    }
    unexplained.extend(unexplained::of_other_pods(case));
    let (connections, withheld) = (case.measured.connections.clone(), case.history.unreadable.clone());
    Findings {
        namespace: namespace.to_owned(),
        findings,
        unexplained,
        in_progress,
        connections,
        withheld,
    }
}

/// The findings, with those that may be only a normal start.
///
/// Findings about workloads that receive traffic come first. Within each group, certain ones come first.
pub fn suspects(case: &DiagnosisInput<'_>) -> Vec<Finding> {
    let mut suspects = Suspects::default();
    for finding in RULES.iter().flat_map(|rule| rule(case)) {
        if !suspects.already_explain(&finding) {
            suspects.add(finding);
        }
    }
    let mut findings = suspects.findings;
    findings.sort_by_cached_key(|finding| (Reverse(receives_traffic(case, finding)), Reverse(finding.certain)));
    findings
}

/// What the rules have found so far.
#[derive(Default)]
struct Suspects {
    findings: Vec<Finding>,
    /// The index of the finding for each object and cause.
    places: BTreeMap<(String, Cause), usize>,
    /// The workloads that have a finding of their own.
    explained: HashSet<String>,
    /// The workloads that a Service's finding hurts.
    cut_off: HashSet<String>,
}

impl Suspects {
    fn already_explain(&self, finding: &Finding) -> bool {
        // A Service's fault is its own, whatever else ails the pods behind it. Only a wrong selector hides a port.
        if finding.is_of_a_service() {
            let selector = (finding.object.clone(), Cause::ServiceSelector);
            return finding.cause == Cause::ServicePort && self.places.contains_key(&selector);
        }
        let is_explained = |workload: &String| {
            self.explained.contains(workload) || finding.is_inferred_from_errors() && self.cut_off.contains(workload)
        };
        !finding.workloads.is_empty() && finding.workloads.iter().all(is_explained)
    }

    fn add(&mut self, finding: Finding) {
        // What may be only a normal start explains nothing yet.
        if !finding.is_starting {
            let hurt = if finding.is_of_a_service() {
                &mut self.cut_off
            } else {
                &mut self.explained
            };
            hurt.extend(finding.workloads.iter().cloned());
        }
        let key = (finding.object.clone(), finding.cause);
        let place = *self.places.entry(key).or_insert(self.findings.len());
        match self.findings.get_mut(place) {
            Some(same) => same.merge(finding),
            None => self.findings.push(finding),
        }
    }
}

fn receives_traffic(case: &DiagnosisInput<'_>, finding: &Finding) -> bool {
    let mut hurt = finding.workloads.iter().filter_map(|name| case.workload(name));
    finding.is_of_a_service() || hurt.any(|workload| !case.services(workload).is_empty())
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

impl Symptom {
    fn new(object: &str, evidence: &str) -> Self {
        Self {
            object: object.to_owned(),
            evidence: vec![input::clip(evidence, 400)],
            log: None,
        }
    }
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
            log: None,
            is_starting: false,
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
        Self {
            action: Some(action),
            ..self
        }
    }

    /// An action that a policy may take.
    fn repairing(self, repair: Repair, action: Action, undo: Option<Action>) -> Self {
        Self {
            repair: Some(repair),
            undo,
            ..self.proposing(action)
        }
    }

    fn hindered(self, why: String) -> Self {
        Self {
            obstacle: Some(why),
            ..self
        }
    }

    /// With a reason for doubt, the repair is only a proposal.
    fn unless(self, doubt: Option<String>) -> Self {
        match doubt {
            Some(why) => Self {
                repair: None,
                ..self.hindered(why)
            },
            None => self,
        }
    }

    /// The same cause, seen from another workload.
    fn merge(&mut self, mut other: Self) {
        if other.certain && !self.certain {
            std::mem::swap(self, &mut other);
        }
        other.workloads.retain(|name| !self.workloads.contains(name));
        self.workloads.append(&mut other.workloads);
    }

    fn is_of_a_service(&self) -> bool {
        matches!(
            self.cause,
            Cause::ServiceSelector | Cause::ServicePort | Cause::MissingService
        )
    }

    /// Whether failing requests are its main evidence, which any other finding explains better.
    fn is_inferred_from_errors(&self) -> bool {
        let is_vague = matches!(
            self.cause,
            Cause::Overload | Cause::CpuLimit | Cause::BadSetting | Cause::DnsPolicy
        );
        is_vague && !self.certain && self.log.is_none()
    }
}

fn patch(kind: Kind, name: &str, patch: Value) -> Action {
    let patch = patch.as_object().cloned().unwrap_or_default();
    Action::Patch(actions::types::Patch {
        resource_type: kind,
        name: name.to_owned(),
        patch,
    })
}

fn patch_container(workload: Workload<'_>, list: &str, container: Value) -> Action {
    patch(
        workload.kind(),
        workload.name(),
        serde_json::json!({"spec": {"template": {"spec": {list: [container]}}}}),
    )
}

fn restart(workload: Workload<'_>) -> Action {
    Action::RolloutRestart(actions::types::RolloutRestart {
        deployment: workload.name().to_owned(),
    })
}

fn scale(workload: Workload<'_>, replicas: i32) -> Action {
    let replicas = replicas.clamp(0, u16::MAX.into()) as u16;
    Action::Scale(actions::types::Scale {
        deployment: workload.name().to_owned(),
        replicas,
    })
}
