//! Whether a finding that has lasted is repaired now, later or not at all.

use kube::ResourceExt;
use serde_json::{Value, json};

use super::{World, actions, availability, fingerprint, is_within_the_hour};
use crate::{
    crd::{
        policy::{Mode, Noted, Record, RemediationPolicySpec, RepairPhase},
        scaler::Stage,
    },
    health::{Workload, node, pod},
    model::{
        cause::Cause,
        finding::{Finding, Repair},
        kinds,
    },
    scaling,
};

/// Why the policy leaves a finding to people.
#[derive(Debug)]
pub struct Stop {
    pub reason: &'static str,
    pub message: String,
}

/// Gives nothing for a repair that has to wait.
pub fn decide(
    spec: &RemediationPolicySpec,
    records: &[Record],
    finding: &Finding,
    noted: &Noted,
    world: &World<'_>,
) -> Result<Option<Record>, Stop> {
    let (case, now) = (world.case, world.case.now);
    let stop = |reason, why: &str| {
        Err(Stop { reason, message: format!("{} ({}): {why}", finding.object, finding.cause.as_str()) })
    };
    let workloads: Vec<String> = finding.workloads.iter().filter(|name| spec.covers(name)).cloned().collect();
    let related = || {
        let shares = |record: &&Record| {
            record.object == finding.object || record.workloads.iter().any(|name| workloads.contains(name))
        };
        records.iter().filter(shares)
    };
    if !finding.certain || related().any(|record| record.finished_at.is_none()) {
        return Ok(None);
    }
    let Some(repair) = finding.repair else {
        return stop("NoKnownRepair", finding.obstacle.as_deref().unwrap_or("no repair for this is made unattended"));
    };
    if spec.mode == Mode::Suggest {
        return Ok(None);
    }
    let before = fingerprint(case.snapshot, &finding.object, Some(repair));
    let recent = || related().filter(|record| is_within_the_hour(record.at, now));
    let failures =
        recent().filter(|record| record.object == finding.object && record.phase != RepairPhase::Repaired).count();
    let (nodes, down) =
        (case.snapshot.nodes.len(), case.snapshot.nodes.iter().filter(|seen| !node::is_ready(seen)).count());
    let taken = records.iter().filter(|record| is_within_the_hour(record.at, now)).count();
    let was_taken_back = |phase| {
        related().any(|record| {
            record.phase == phase
                && record.object == finding.object
                && record.repair == repair
                && record.before == before
        })
    };
    if !spec.repairs.contains(&repair) {
        return stop(
            "NotAllowed",
            &format!("spec.repairs does not have {}", json!(repair).as_str().unwrap_or_default()),
        );
    } else if world.seniors.iter().any(|senior| workloads.iter().any(|name| senior.covers(name))) {
        return stop("Overlap", "an older policy in mode Auto covers the same workload");
    } else if down > (nodes / 5).max(1) {
        return stop(
            "TooManyNodesDown",
            &format!("{down} of {nodes} nodes are down, and repairs could make that worse"),
        );
    } else if was_taken_back(RepairPhase::Reverted) {
        return stop("Reverted", "something put the old spec back after a repair: mend it at its source");
    } else if repair != Repair::RollBack && was_taken_back(RepairPhase::Undone) {
        return stop("OutOfTries", "the only known repair made health worse");
    } else if failures >= spec.max_attempts.unsigned_abs() as usize {
        return stop("OutOfTries", &format!("{failures} repairs have failed within an hour"));
    } else if taken >= spec.max_actions_per_hour.unsigned_abs() as usize {
        return stop("RateLimited", &format!("{taken} repairs have been made within an hour"));
    }
    let hurt: Vec<Workload<'_>> = workloads.iter().filter_map(|name| Workload::named(case.snapshot, name)).collect();
    let is_cooling = related().filter_map(|record| record.finished_at).any(|end| now.since(end) < spec.cooldown.0);
    if is_cooling || hurt.iter().any(|workload| is_changing(*workload, finding, world)) {
        return Ok(None);
    }
    let left = hurt.first().filter(|_| repair == Repair::RollBack).and_then(|workload| case.revisions(*workload).pop());
    let actions = if repair == Repair::MovePods { evictions(&hurt, finding, world) } else { actions(finding) };
    if actions.is_empty() {
        return stop("NoKnownRepair", "only a StatefulSet's pods are left on the node");
    }
    Ok(Some(Record {
        object: finding.object.clone(),
        cause: finding.cause,
        repair,
        actions,
        undo: finding.undo.iter().map(|action| json!(action)).collect(),
        edits: Vec::new(),
        phase: RepairPhase::Intended,
        message: String::new(),
        since: noted.since,
        at: now,
        well_since: None,
        finished_at: None,
        time_to_repair: None,
        health_before: availability(case.snapshot, &workloads),
        workloads,
        before,
        after: None,
        revision: left.map(|revision| revision.name),
    }))
}

/// Whether someone else is at work on it. A rollout whose own pods fail is going nowhere.
fn is_changing(workload: Workload<'_>, finding: &Finding, world: &World<'_>) -> bool {
    let counts = workload.counts();
    let is_paused = matches!(workload, Workload::Deployment(found) if json!(found.spec)["paused"] == true);
    let scaler = scaling::owner(&world.case.snapshot.scalers, workload.kind(), workload.name());
    let is_scaling = scaler.is_some_and(|scaler| !matches!(scaler.stage(), Stage::Idle | Stage::Failed));
    let is_rolling = counts.updated < counts.wanted || counts.existing > counts.updated;
    let can_wait = matches!(
        finding.cause,
        Cause::StaleConfig | Cause::Overload | Cause::CpuLimit | Cause::ServiceSelector | Cause::ServicePort
    );
    is_paused || !workload.generation_observed() || can_wait && (is_rolling || is_scaling)
}

/// A lost node takes no new pods, so it needs no cordon, and the policy no right to nodes.
fn evictions(hurt: &[Workload<'_>], finding: &Finding, world: &World<'_>) -> Vec<Value> {
    let node = finding.object.strip_prefix("Node/");
    let stateless = hurt.iter().filter(|workload| workload.kind() == kinds::DEPLOYMENT);
    let pods = stateless.flat_map(|workload| workload.pods(world.case.snapshot));
    let stranded = pods.filter(|found| pod::is_active(found) && pod::node_name(found) == node);
    stranded.map(|found| json!({"action_type": "delete_pod", "pod_name": found.name_any()})).collect()
}
