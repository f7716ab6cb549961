//! Whether a finding that has lasted is repaired now, later or not at all.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{PlanInput, actions, availability, fingerprint, is_within_the_hour};
use crate::{
    diagnosis::types::{Finding, Repair},
    objects::{
        cause::Cause,
        health::{Workload, node, pod},
        kinds,
        scaler::Stage,
    },
    remediation::crd::{Mode, Noted, Record, RemediationPolicySpec, RepairPhase},
};

/// Why the policy leaves a finding to people.
#[derive(Debug)]
pub struct Stop {
    pub reason: &'static str,
    pub message: String,
}

impl Stop {
    fn new(reason: &'static str, finding: &Finding, why: &str) -> Self {
        Self {
            reason,
            message: format!("{} ({}): {why}", finding.object, finding.cause.as_str()),
        }
    }
}

/// A fault that was asked for is no failure to repair, unless it says so.
pub fn for_a_fault(finding: &Finding, plan_input: &PlanInput<'_>) -> Option<Stop> {
    let fault = plan_input
        .faults
        .iter()
        .find(|fault| !fault.invites_repairs && fault.touches(&finding.object, &finding.workloads))?;
    Some(Stop::new(
        "Fault",
        finding,
        &format!("{} is in force there, or is being recovered from", fault.name),
    ))
}

/// Gives nothing for a repair that has to wait.
pub fn decide(
    spec: &RemediationPolicySpec,
    records: &[Record],
    finding: &Finding,
    noted: &Noted,
    plan_input: &PlanInput<'_>,
) -> Result<Option<Record>, Stop> {
    let (case, now) = (plan_input.case, plan_input.case.now);
    let workloads: Vec<String> = finding
        .workloads
        .iter()
        .filter(|name| spec.covers(name))
        .cloned()
        .collect();
    let is_related = |record: &&Record| {
        record.object == finding.object || record.workloads.iter().any(|name| workloads.contains(name))
    };
    if !finding.certain
        || records
            .iter()
            .filter(is_related)
            .any(|record| record.finished_at.is_none())
    {
        return Ok(None);
    }
    let Some(repair) = finding.repair else {
        let why = finding
            .obstacle
            .as_deref()
            .unwrap_or("no repair for this is made unattended");
        return Err(Stop::new("NoKnownRepair", finding, why));
    };
    if spec.mode == Mode::Suggest {
        return Ok(None);
    }
    let hurt: Vec<Workload<'_>> = workloads.iter().filter_map(|name| case.workload(name)).collect();
    let left = hurt
        .first()
        .filter(|_| repair == Repair::RollBack)
        .and_then(|found| case.revisions(*found).last());
    let fault = plan_input
        .faults
        .iter()
        .find(|fault| fault.touches(&finding.object, &finding.workloads));
    let ends = Vec::from_iter(
        records
            .iter()
            .filter(is_related)
            .filter_map(|record| record.finished_at),
    );
    let record = Record {
        object: finding.object.clone(),
        cause: finding.cause,
        repair,
        actions: if repair == Repair::MovePods {
            evictions(&hurt, finding, plan_input)
        } else {
            actions(finding)
        },
        undo: finding.undo.iter().map(|action| json!(action)).collect(),
        // Undoing the repair alone could bring back the value that the Fault has just taken away.
        edits: fault.and_then(|fault| fault.edit.clone()).into_iter().collect(),
        fault: fault.map(|fault| fault.uid.clone()),
        phase: RepairPhase::Intended,
        message: String::new(),
        since: noted.since,
        at: now,
        well_since: None,
        finished_at: None,
        time_to_repair: None,
        health_before: availability(case, &workloads),
        workloads,
        before: fingerprint(case.snapshot, &finding.object, Some(repair)),
        after: None,
        revision: left.map(|revision| revision.name.clone()),
    };
    check_limits(spec, records, &record, plan_input).map_err(|(reason, why)| Stop::new(reason, finding, &why))?;

    let is_cooling = ends.iter().any(|end| now.since(*end) < spec.cooldown.0);
    // A Service's fault and an overload show in no workload's health.
    let shows_in_health = !matches!(repair, Repair::MendService | Repair::AddReplicas);
    let is_over = shows_in_health && hurt.iter().all(|workload| case.health(*workload).healthy);
    let must_wait = is_cooling || is_over || hurt.iter().any(|workload| is_changing(*workload, finding, plan_input));
    Ok((!must_wait).then_some(record))
}

/// The error is a reason of the condition `Stopped`, and its message.
fn check_limits(
    spec: &RemediationPolicySpec,
    records: &[Record],
    next: &Record,
    PlanInput { case, seniors, .. }: &PlanInput<'_>,
) -> Result<(), (&'static str, String)> {
    let nodes = &case.snapshot.nodes;
    let down = nodes.iter().filter(|seen| !node::is_ready(seen)).count();
    let recent = || records.iter().filter(|record| is_within_the_hour(record.at, case.now));
    // One that worked, and went with its Fault, is no failure.
    let has_failed =
        |it: &Record| it.phase != RepairPhase::Repaired && (it.fault.is_none() || it.time_to_repair.is_none());
    let failures = recent()
        .filter(|record| record.object == next.object && has_failed(record))
        .count();
    let same = || {
        let is_same = |it: &&Record| (&it.object, it.repair, &it.before) == (&next.object, next.repair, &next.before);
        records
            .iter()
            .filter(is_same)
            .filter(|record| record.fault == next.fault)
    };
    // A larger limit or count is another repair. A revision's number changes with each rollback.
    let is_alike = |record: &Record| next.repair == Repair::RollBack || record.actions.first() == next.actions.first();

    Err(if !spec.repairs.contains(&next.repair) {
        (
            "NotAllowed",
            format!(
                "spec.repairs does not have {}",
                json!(next.repair).as_str().unwrap_or_default()
            ),
        )
    } else if seniors
        .iter()
        .any(|senior| next.workloads.iter().any(|name| senior.covers(name)))
    {
        (
            "Overlap",
            "an older policy in mode Auto covers the same workload".to_owned(),
        )
    } else if down > (nodes.len() / 5).max(1) {
        (
            "TooManyNodesDown",
            format!(
                "{down} of {} nodes are down, and repairs could make that worse",
                nodes.len()
            ),
        )
    } else if next.actions.is_empty() {
        (
            "NoKnownRepair",
            "the pods that are left on the node keep data".to_owned(),
        )
    } else if same().any(|record| record.phase == RepairPhase::Reverted) {
        (
            "Reverted",
            "something put the old spec back after a repair: mend it at its source".to_owned(),
        )
    } else if same().any(|record| record.phase == RepairPhase::Undone && is_alike(record)) {
        ("OutOfTries", "the only known repair did not help".to_owned())
    } else if failures >= spec.max_attempts.unsigned_abs() as usize {
        ("OutOfTries", format!("{failures} repairs have failed within an hour"))
    } else if recent().count() >= spec.max_actions_per_hour.unsigned_abs() as usize {
        (
            "RateLimited",
            format!("{} repairs have been made within an hour", recent().count()),
        )
    } else {
        return Ok(());
    })
}

/// Whether someone else is at work on it. A rollout whose own pods fail is going nowhere.
fn is_changing(workload: Workload<'_>, finding: &Finding, plan_input: &PlanInput<'_>) -> bool {
    let counts = workload.counts();
    let is_paused = matches!(workload, Workload::Deployment(found) if json!(found.spec)["paused"] == true);
    let scaler = plan_input.case.scaler(workload);
    let is_scaling = scaler.is_some_and(|scaler| !matches!(scaler.stage(), Stage::Idle | Stage::Failed));
    let is_rolling = !counts.is_updated() || counts.existing > counts.updated + counts.held;
    let can_wait = matches!(
        finding.cause,
        Cause::StaleConfig | Cause::Overload | Cause::CpuLimit | Cause::ServiceSelector | Cause::ServicePort
    );
    is_paused || !workload.generation_observed() || can_wait && (is_rolling || is_scaling)
}

/// A lost node takes no new pods, so it needs no cordon, and the policy no right to nodes.
fn evictions(hurt: &[Workload<'_>], finding: &Finding, plan_input: &PlanInput<'_>) -> Vec<Value> {
    let node = finding.object.strip_prefix("Node/");
    let stateless = hurt.iter().filter(|workload| workload.kind() == kinds::DEPLOYMENT);
    let pods = stateless.flat_map(|workload| workload.pods(plan_input.case.snapshot));
    // An eviction cannot be taken back, so it is only for a pod that loses nothing by it.
    let keeps_data = |found: &Pod| {
        let mut volumes = found.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
        volumes.any(|it| {
            it.empty_dir.is_some()
                || it.host_path.is_some()
                || it.persistent_volume_claim.is_some()
                || it.ephemeral.is_some()
        })
    };
    let stranded = pods.filter(|found| pod::is_active(found) && pod::node_name(found) == node && !keeps_data(found));
    stranded
        .map(|found| json!({"action_type": "delete_pod", "pod_name": found.name_any()}))
        .collect()
}
