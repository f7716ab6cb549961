//! What a policy does next, given the findings.
//!
//! ```text
//! Intended ──▶ Verifying ──▶ Repaired ──▶ Reverted, if something puts the old spec back
//!                  ├──▶ Failed
//!                  └──▶ Undoing ──▶ Undone, if it did not help or its Fault has ended
//! ```
//!
//! A record is stored as `Intended` before its action, and one that is found so is never acted on again.

mod choose;
pub mod faults;
mod health;
mod learn;
#[cfg(test)]
mod tests;
mod verify;

use std::time::Duration;

pub use learn::memory;
use serde_json::{Value, json};

use super::crd::{HEALTHY, Noted, PolicyStatus, RemediationPolicySpec, RepairPhase, STOPPED};
use crate::{
    diagnosis::{
        rules::{Ceilings, DiagnosisInput},
        types::{Finding, Findings, Repair},
    },
    objects::{health::Workload, kinds, snapshot::Snapshot},
    scalers,
    util::{clock::Time, hash::sha256, units},
};

const HOUR: Duration = Duration::from_secs(3600);
const MAX_FINDINGS: usize = 20;
/// More than an hour's cap of actions, so that none that counts is forgotten.
const MAX_RECORDS: usize = 64;
const FLICKER: Duration = Duration::from_secs(6);
/// Each status write causes another pass, so a time that moved in every pass would keep the controller spinning.
const RENEW_AFTER: Duration = Duration::from_secs(1);

/// To be done once the status is stored, for the record at this index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PendingRepair {
    Repair(usize),
    Undo(usize),
}

pub struct PlanInput<'a> {
    pub case: &'a DiagnosisInput<'a>,
    pub report: &'a Findings,
    /// The Faults whose harm may still show.
    pub faults: &'a [faults::Reach],
    /// The older policies of the namespace that are in mode Auto.
    pub seniors: &'a [&'a RemediationPolicySpec],
}

pub fn ceilings(spec: &RemediationPolicySpec) -> Ceilings {
    Ceilings {
        memory_bytes: units::quantity(&spec.max_memory).unwrap_or_default(),
        replicas: spec.max_replicas,
    }
}

pub fn next(
    spec: &RemediationPolicySpec,
    old: &PolicyStatus,
    plan_input: &PlanInput<'_>,
) -> (PolicyStatus, Option<PendingRepair>) {
    let (now, mut status) = (plan_input.case.now, old.clone());
    let covered = plan_input
        .report
        .findings
        .iter()
        .filter(|finding| is_covered(spec, finding));
    let findings: Vec<&Finding> = covered.take(MAX_FINDINGS).collect();
    status.findings = note(spec, &old.findings, &findings, plan_input);
    status.healthy_revisions = learn::healthy_revisions(spec, &old.healthy_revisions, plan_input);
    status.routes = learn::routes(spec, &old.routes, plan_input);

    let surplus = status.repairs.len().saturating_sub(MAX_RECORDS - 1);
    status.repairs.drain(..surplus);
    let mut pending_repair = None;
    for (index, record) in status.repairs.iter_mut().enumerate() {
        verify::advance(spec, record, plan_input);
        // The latest first, since it may have been made on top of an earlier one.
        pending_repair = (record.phase == RepairPhase::Undoing)
            .then_some(PendingRepair::Undo(index))
            .or(pending_repair);
    }
    status.last_time_to_repair = status.repairs.iter().rev().find_map(|record| record.time_to_repair);

    let mut stops: Vec<choose::Stop> = findings
        .iter()
        .filter_map(|finding| choose::for_a_fault(finding, plan_input))
        .collect();
    let due = |finding: &&Finding| {
        status
            .findings
            .iter()
            .find(|noted| is_of(noted, finding))
            .filter(|noted| noted.due)
            .cloned()
    };
    let due: Vec<(&Finding, Noted)> = findings
        .iter()
        .filter_map(|finding| Some((*finding, due(finding)?)))
        .collect();
    for (finding, noted) in due {
        match choose::decide(spec, &status.repairs, finding, &noted, plan_input) {
            Err(stop) => stops.push(stop),
            Ok(Some(record)) if pending_repair.is_none() => {
                pending_repair = Some(PendingRepair::Repair(status.repairs.len()));
                status.repairs.push(record);
            }
            Ok(_) => {}
        }
    }
    let (healthy, reason, message) = health::judge(spec, &status.findings, plan_input);
    status.conditions.set_to(HEALTHY, healthy, reason, &message, now);
    let flickers = status
        .findings
        .iter()
        .any(|noted| noted.due && noted.missing_since.is_some());
    if !stops.is_empty() || !flickers {
        let words: Vec<&str> = stops.iter().map(|stop| &*stop.message).collect();
        status.conditions.set(
            STOPPED,
            !stops.is_empty(),
            stops.first().map_or("Free", |stop| stop.reason),
            &words.join("; "),
            now,
        );
    }
    (status, pending_repair)
}

fn is_covered(spec: &RemediationPolicySpec, finding: &Finding) -> bool {
    spec.workloads.is_empty() || finding.workloads.iter().any(|name| spec.covers(name))
}

fn is_of(noted: &Noted, finding: &Finding) -> bool {
    (&noted.object, noted.cause) == (&finding.object, finding.cause)
}

fn actions(finding: &Finding) -> Vec<Value> {
    finding
        .action
        .iter()
        .chain(&finding.then)
        .map(|action| json!(action))
        .collect()
}

fn note(spec: &RemediationPolicySpec, old: &[Noted], findings: &[&Finding], plan_input: &PlanInput<'_>) -> Vec<Noted> {
    let (case, now) = (plan_input.case, plan_input.case.now);
    let seen = findings.iter().map(|finding| {
        let fingerprint = fingerprint(case.snapshot, &finding.object, None);
        let earlier = old
            .iter()
            .find(|noted| is_of(noted, finding) && noted.fingerprint == fingerprint);
        let earlier = earlier.filter(|noted| noted.certain || !finding.certain || now.since(noted.since) < FLICKER);
        // What a Fault has caused must last anew once the Fault is over.
        let is_a_faults = choose::for_a_fault(finding, plan_input).is_some();
        let lasting = earlier.filter(|noted| !is_a_faults || now.since(noted.since) < RENEW_AFTER);
        let since = lasting.map_or(now, |noted| noted.since);
        let (certain, as_before) = (
            finding.certain,
            earlier.filter(|noted| noted.certain == finding.certain),
        );
        Noted {
            object: finding.object.clone(),
            cause: finding.cause,
            evidence: as_before.map_or(&finding.evidence, |noted| &noted.evidence).clone(),
            certain,
            actions: actions(finding),
            since,
            fingerprint,
            due: certain && !is_a_faults && now.since(since) >= spec.after.0,
            missing_since: None,
        }
    });
    let missing = old
        .iter()
        .filter(|noted| !findings.iter().any(|finding| is_of(noted, finding)));
    let missing = missing.map(|noted| Noted {
        missing_since: noted.missing_since.or(Some(now)),
        ..noted.clone()
    });
    seen.chain(missing.filter(|noted| noted.missing_since.is_some_and(|since| now.since(since) < FLICKER)))
        .collect()
}

/// Stands for what a repair changes of the object: its replicas for one that adds some, and else its pods or routes.
pub fn fingerprint(snapshot: &Snapshot, object: &str, repair: Option<Repair>) -> String {
    let Ok((kind, name)) = kinds::parse_reference(object) else {
        return String::new();
    };
    let service = snapshot
        .services
        .iter()
        .find(|seen| kind == kinds::SERVICE && seen.metadata.name.as_deref() == Some(name));
    let spec = match (Workload::find(snapshot, kind, name), service) {
        (Some(workload), _) if repair == Some(Repair::AddReplicas) => {
            let scaler = scalers::rules::owner(&snapshot.scalers, kind, name);
            json!([
                workload.metadata().uid,
                scaler.map_or(workload.counts().wanted, |scaler| scaler.spec.replicas)
            ])
        }
        (Some(workload), _) => json!([workload.metadata().uid, workload.template()]),
        (None, Some(service)) => json!([service.metadata.uid, service.spec]),
        (None, None) => return String::new(),
    };
    sha256(spec.to_string().as_bytes())[..16].to_owned()
}

/// The mean share of wanted replicas that are available.
fn availability(case: &DiagnosisInput<'_>, workloads: &[String]) -> f64 {
    let share = |name: &String| {
        let counts = case.workload(name)?.counts();
        Some(f64::from(counts.available.min(counts.wanted)) / f64::from(counts.wanted.max(1)))
    };
    workloads.iter().filter_map(share).fold(0.0, |sum, share| sum + share) / workloads.len().max(1) as f64
}

fn is_within_the_hour(at: Time, now: Time) -> bool {
    now.since(at) < HOUR
}
