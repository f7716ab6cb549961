//! Diagnoses a policy's namespace, stores what is to be done, and then does it.
//!
//! While the namespace is unchanged, a pass works from the caches and the last reading. If such a pass finds anything
//! to store or to do, it starts again with a live reading.

mod readings;
mod repair;

use std::{sync::Arc, time::Duration};

use anyhow::{Result, anyhow};
use k8s_openapi::api::rbac::v1::RoleBinding;
use kube::{
    Api, Resource, ResourceExt,
    api::ListParams,
    runtime::{Controller, controller::Action, watcher},
};
use serde_json::{Value, json};

use self::readings::{NamespaceState, Reading, Readings};
use super::{
    crd::{HEALTHY, Mode, PolicyStatus, READY, Record, RemediationPolicy, RepairPhase, STOPPED},
    rules::{self, PendingRepair, PlanInput, faults::Reach},
};
use crate::{
    actions::types::Move,
    cluster::{
        self, Cluster, EventNote, KubeContext, authors,
        changes::Scope,
        holds::{self, Place},
        rbac,
        reconcile::{Urgency, drive},
    },
    diagnosis::{self, evidence, rules::DiagnosisInput},
    faults::crd::{Fault, TargetKind},
    objects::{
        condition::{ObservedGeneration, Truth},
        labels, namespaces,
        snapshot::{History, Snapshot},
    },
    util::clock::Time,
};

const WHILE_TROUBLED: Duration = Duration::from_secs(2);
/// CPU use and open ports are measured, and no cache reports a change of them.
const WHILE_WELL: Duration = Duration::from_secs(5);
const WHILE_NOT_IN_FORCE: Duration = Duration::from_secs(10);
/// Each pass in a changing namespace takes a live reading.
const DEBOUNCE: Duration = WHILE_TROUBLED;
/// The chart's role, which the server holds only in namespaces that have a policy.
const ROLE: &str = "breakfix-remediation";

/// Why a policy is not in force, as the reason and the message of `Ready`.
struct Obstacle(&'static str, String);

struct Context {
    cluster: Arc<Cluster>,
    readings: Readings,
}

pub async fn run(cluster: Arc<Cluster>) {
    let controller = Controller::new(Api::all(cluster.client.clone()), watcher::Config::default());
    let changes = cluster
        .caches
        .namespace_changes()
        .and(&cluster.caches.of::<Fault>().listeners, scope_of_fault);
    let controller = changes.trigger(controller, DEBOUNCE, |changed, policy| {
        changed.touches_namespace_of(policy)
    });
    let context = Context {
        cluster,
        readings: Readings::default(),
    };
    drive(
        controller,
        context.cluster.clock.clone(),
        Arc::new(context),
        reconcile,
        urgency,
    )
    .await;
}

fn scope_of_fault(fault: &Fault) -> Scope {
    match &fault.spec.target.namespace {
        _ if fault.spec.target.kind == TargetKind::Node => Scope::Everywhere,
        Some(namespace) => Scope::Namespace(namespace.clone()),
        None => Scope::of(fault),
    }
}

/// A repair keeps its edits for as long as it may have to be undone.
fn urgency(policy: &RemediationPolicy, _: &Context) -> Urgency {
    let mut repairs = policy.status.iter().flat_map(|status| &status.repairs);
    Urgency::urgent_if(repairs.any(|record| record.finished_at.is_none() || !record.edits.is_empty()))
}

async fn reconcile(cached: RemediationPolicy, context: Arc<Context>) -> Result<Action> {
    let (cluster, namespace) = (&context.cluster, cached.namespace().unwrap_or_default());
    cluster.caches.check_fresh()?;
    let state = NamespaceState {
        digest: cluster.caches.digest(&namespace),
        has_an_episode: holds::is_held_by_an_episode(cluster, Place::Namespace(&namespace)),
        is_paused: cluster::pause::seen(cluster).is_some(),
    };
    if let Some(reading) = context.readings.current(&cached, state, cluster.clock.now()) {
        let Some(history) = &reading.history else {
            return Ok(Action::requeue(WHILE_NOT_IN_FORCE));
        };
        let snapshot = cluster.caches.snapshot(&namespace)?;
        let (status, pending_repair) = plan(cluster, &cached, &reading.policies, &snapshot, history).await;
        if pending_repair.is_none() && cached.status.as_ref() == Some(&status) {
            return Ok(Action::requeue(pause(&status)));
        }
    }
    reconcile_live(&cached, &context, state).await
}

/// An old status could have a repair made twice, so the policy too is read anew.
async fn reconcile_live(cached: &RemediationPolicy, context: &Context, state: NamespaceState) -> Result<Action> {
    let (cluster, namespace) = (&context.cluster, cached.namespace().unwrap_or_default());
    let api = Api::<RemediationPolicy>::namespaced(cluster.client.clone(), &namespace);
    let listed = api.list(&ListParams::default()).await.doing("reading the policies")?;
    let Some(mut policy) = listed.iter().find(|found| found.uid() == cached.uid()).cloned() else {
        return Ok(Action::await_change());
    };
    let mut reading = Reading {
        at: cluster.clock.now(),
        namespace: state,
        policies: listed.items,
        history: None,
    };
    if let Some(obstacle) = find_obstacle(cluster, &policy).await? {
        let status = not_in_force(&policy, &obstacle, cluster.clock.now());
        store(cluster, &api, &mut policy, status).await?;
        context.readings.keep(&policy, reading);
        return Ok(Action::requeue(WHILE_NOT_IN_FORCE));
    }

    let snapshot = cluster.caches.snapshot(&namespace)?;
    let history = evidence::history(&cluster.client, &namespace, &snapshot)
        .await
        .doing("reading the namespace")?;
    if !history.unreadable.is_empty() {
        bind(cluster, &policy).await?;
        let status = awaiting_rights(&policy, cluster.clock.now());
        store(cluster, &api, &mut policy, status).await?;
        return Ok(Action::requeue(WHILE_TROUBLED));
    }

    let (status, pending_repair) = plan(cluster, &policy, &reading.policies, &snapshot, &history).await;
    store(cluster, &api, &mut policy, status.clone()).await?;
    if let Some(pending_repair) = pending_repair {
        let status = repair::perform(cluster, &policy, status.clone(), pending_repair).await?;
        // The spec may have been edited meanwhile.
        policy = api.get(&policy.name_any()).await.doing("reading the policy")?;
        store(cluster, &api, &mut policy, status).await?;
    } else {
        reading.history = Some(history);
        context.readings.keep(&policy, reading);
    }
    Ok(Action::requeue(pause(&status)))
}

fn pause(status: &PolicyStatus) -> Duration {
    let is_troubled = !status.findings.is_empty() || status.repairs.iter().any(|record| record.finished_at.is_none());
    if is_troubled { WHILE_TROUBLED } else { WHILE_WELL }
}

async fn find_obstacle(cluster: &Cluster, policy: &RemediationPolicy) -> Result<Option<Obstacle>> {
    let name = policy.namespace().unwrap_or_default();
    let namespace = cluster
        .caches
        .namespaces
        .get("", &name)
        .ok_or_else(|| anyhow!("its namespace is not seen yet"))?;
    let has_an_episode = holds::is_held_by_an_episode(cluster, Place::Namespace(&name));
    let checked = authors::check(cluster, policy)
        .await
        .doing("reading the installation")?;
    Ok(if let Err(why) = checked {
        Some(Obstacle(authors::NOT_CHECKED, why.0))
    } else if let Some(paused) = cluster::pause::read(cluster).await.doing("reading the pause")? {
        Some(Obstacle("Paused", paused.to_string()))
    } else if has_an_episode || labels::is_true(&namespace.metadata, labels::EPISODE) {
        Some(Obstacle("Episode", "an episode is played in this namespace".to_owned()))
    } else if namespace.metadata.deletion_timestamp.is_some() {
        Some(Obstacle(
            "NamespaceTerminating",
            "the namespace is being deleted".to_owned(),
        ))
    } else {
        namespaces::may_change(&namespace)
            .err()
            .map(|why| Obstacle("NamespaceNotEnabled", why.0))
    })
}

fn not_in_force(policy: &RemediationPolicy, Obstacle(reason, why): &Obstacle, now: Time) -> PolicyStatus {
    let mut status = policy.status.clone().unwrap_or_default();
    status.findings.clear();
    // Its status is no more to be trusted than its spec.
    let unfinished = status.repairs.iter_mut().filter(|record| record.finished_at.is_none());
    for record in unfinished.filter(|_| *reason == authors::NOT_CHECKED) {
        record.finish(RepairPhase::Failed, "breakfix was uninstalled meanwhile", now);
    }
    status.conditions.set(READY, false, reason, why, now);
    status.conditions.set_to(HEALTHY, Truth::Unknown, "NotInForce", "", now);
    status.observe(policy.metadata.generation);
    status
}

fn awaiting_rights(policy: &RemediationPolicy, now: Time) -> PolicyStatus {
    let (mut status, why) = (
        policy.status.clone().unwrap_or_default(),
        format!("the role {ROLE} is being bound"),
    );
    status.conditions.set(READY, false, "AwaitingRights", &why, now);
    status.observe(policy.metadata.generation);
    status
}

/// Asks nothing of the API server.
async fn plan(
    cluster: &Cluster,
    policy: &RemediationPolicy,
    all: &[RemediationPolicy],
    snapshot: &Snapshot,
    history: &History,
) -> (PolicyStatus, Option<PendingRepair>) {
    let (namespace, now) = (policy.namespace().unwrap_or_default(), cluster.clock.now());
    let mut old = policy.status.clone().unwrap_or_default();
    old.conditions.set(READY, true, "InForce", "", now);
    let memory = rules::memory(&old, now);
    let mut case = DiagnosisInput::new(snapshot, history, &memory, now);
    case.ceilings = rules::ceilings(&policy.spec);
    case.measured = evidence::measure(&case, &cluster.usage.latest()).await;
    let (faults, system_namespace) = (cluster.caches.of::<Fault>().all(), &cluster.settings.namespace);
    let faults: Vec<Reach> = faults
        .iter()
        .filter_map(|fault| Reach::of(fault, system_namespace, &namespace, &case))
        .collect();
    let age = |policy: &RemediationPolicy| (policy.creation_timestamp(), policy.name_any());
    let seniors = all
        .iter()
        .filter(|other| other.spec.mode == Mode::Auto && age(other) < age(policy));
    let seniors: Vec<_> = seniors.map(|other| &other.spec).collect();
    let report = diagnosis::rules::diagnose(&case, &namespace);
    let plan_input = PlanInput {
        case: &case,
        report: &report,
        faults: &faults,
        seniors: &seniors,
    };
    let (mut status, pending_repair) = rules::next(&policy.spec, &old, &plan_input);
    status.observe(policy.metadata.generation);
    (status, pending_repair)
}

/// The binding is the policy's, and goes with it.
async fn bind(cluster: &Cluster, policy: &RemediationPolicy) -> Result<()> {
    let name = format!("{ROLE}-{}", policy.uid().unwrap_or_default());
    let metadata = json!({"name": name, "ownerReferences": [policy.owner_ref(&())]});
    let binding = rbac::binding(cluster, metadata, rbac::cluster_role(ROLE), &[rbac::SERVER_ACCOUNT]);
    let api = Api::<RoleBinding>::namespaced(cluster.client.clone(), &policy.namespace().unwrap_or_default());
    rbac::ensure(&api, binding).await.doing("binding the policy's role")
}

async fn store(
    cluster: &Cluster,
    api: &Api<RemediationPolicy>,
    policy: &mut RemediationPolicy,
    new: PolicyStatus,
) -> Result<()> {
    let old = policy.status.replace(new.clone());
    if old.as_ref() != Some(&new) {
        *policy = cluster::write_status(api, policy).await.doing("recording the policy")?;
        for note in news(&old.unwrap_or_default(), &new) {
            cluster.announce(policy, note).await;
        }
    }
    Ok(())
}

fn news(old: &PolicyStatus, new: &PolicyStatus) -> Vec<EventNote> {
    let summary = |actions: &[Value]| {
        let words = actions
            .iter()
            .filter_map(|action| Some(Move::parse(action).ok()?.action.summary()));
        Some(words.collect::<Vec<String>>().join(", "))
            .filter(|words| !words.is_empty())
            .unwrap_or("none".to_owned())
    };
    let mut notes = Vec::new();
    for noted in new.findings.iter().filter(|noted| noted.due) {
        if !old
            .findings
            .iter()
            .any(|was| was.due && (&was.object, was.cause) == (&noted.object, noted.cause))
        {
            let (cause, evidence) = (noted.cause.as_str(), noted.evidence.join("; "));
            notes.push(EventNote::Warning(
                "Found",
                format!(
                    "{}: {cause}. Proposed: {}. {evidence}",
                    noted.object,
                    summary(&noted.actions)
                ),
            ));
        }
    }
    let is_same = |a: &Record, b: &Record| (a.at, &a.object, a.phase) == (b.at, &b.object, b.phase);
    for record in new
        .repairs
        .iter()
        .filter(|record| !old.repairs.iter().any(|was| is_same(was, record)))
    {
        let words = |rest: &str| {
            format!(
                "{} for {} ({}){rest}",
                summary(&record.actions),
                record.object,
                record.cause.as_str()
            )
        };
        let why = words(&format!(": {}", record.message));
        notes.extend(match (record.phase, record.time_to_repair) {
            (RepairPhase::Intended, _) => Some(EventNote::Normal("Repairing", words(""))),
            (RepairPhase::Repaired, Some(took)) => Some(EventNote::Normal("Repaired", words(&format!(", in {took}")))),
            (RepairPhase::Failed, _) => Some(EventNote::Warning("RepairFailed", why)),
            (RepairPhase::Undone, _) => Some(EventNote::Warning("RepairUndone", why)),
            (RepairPhase::Reverted, _) => Some(EventNote::Warning("RepairReverted", why)),
            _ => None,
        });
    }
    let stop = |status: &PolicyStatus| {
        let condition = status
            .conditions
            .get(STOPPED)
            .filter(|_| status.conditions.holds(STOPPED))?;
        Some(format!("{}: {}", condition.reason, condition.message))
    };
    notes.extend(
        stop(new)
            .filter(|now| Some(now) != stop(old).as_ref())
            .map(|words| EventNote::Warning(STOPPED, words)),
    );
    notes
}
