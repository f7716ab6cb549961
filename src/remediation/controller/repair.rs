//! Makes a policy's repair, tries it as a dry run, or takes it back.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client, ResourceExt, api::EvictParams};

use parking_lot::Mutex;

use super::nodes;
use crate::{
    actions::{
        self, Actor,
        types::{Action, Move},
    },
    cluster::{
        self, Cluster, KubeContext, connection,
        journal::{self, Intent, NotRecorded},
        undo::{Progress, Undoer},
    },
    diagnosis::types::Repair,
    remediation::{
        crd::{PolicyStatus, Record, RemediationPolicy, RepairPhase},
        rules::{self, PendingRepair, proposals, rights},
    },
    util::{clock::Time, input},
};

const LIMIT_SECONDS: u64 = 20;
const NOT_SHOWN: &str = "the write would no longer be the one that was approved";

/// Returns the status with what came of it.
pub async fn perform(
    cluster: &Arc<Cluster>,
    policy: &RemediationPolicy,
    mut status: PolicyStatus,
    pending_repair: PendingRepair,
) -> Result<PolicyStatus> {
    let namespace = policy.namespace().unwrap_or_default();
    let (PendingRepair::Repair(index)
    | PendingRepair::Undo(index)
    | PendingRepair::Preview(index)
    | PendingRepair::NodeStep(index)) = pending_repair;
    let Some(record) = status.repairs.get_mut(index) else {
        return Ok(status);
    };
    if record.repair == Repair::ReplaceNode {
        if pending_repair == PendingRepair::Undo(index) {
            nodes::undo(cluster, record).await?;
            record.finish(RepairPhase::Undone, record.message.clone(), cluster.clock.now());
        } else {
            nodes::step(cluster, &policy.name_any(), record).await?;
            record.phase = RepairPhase::Verifying;
        }
        return Ok(status);
    }
    if pending_repair == PendingRepair::Undo(index) {
        let why = record.message.clone();
        match undo(cluster, &namespace, record).await {
            Ok(left) => record.finish(
                RepairPhase::Undone,
                [vec![why], left].concat().join("; "),
                cluster.clock.now(),
            ),
            Err(error) => record.finish(
                RepairPhase::Failed,
                format!("{why}, and the undo failed: {error}"),
                cluster.clock.now(),
            ),
        }
        record.edits.clear();
        return Ok(status);
    }
    let (api, name) = (
        Api::<RemediationPolicy>::namespaced(cluster.client.clone(), &namespace),
        policy.name_any(),
    );
    let outcome = act(cluster, recording(cluster, &api, &name, index), &namespace, record).await;
    let stored = api
        .get(&name)
        .await
        .doing("reading the policy")?
        .status
        .unwrap_or_default();
    record.edits = stored
        .repairs
        .into_iter()
        .nth(index)
        .map(|stored| stored.edits)
        .unwrap_or_default();
    let after = rules::fingerprint(
        &cluster.caches.snapshot(&namespace)?,
        &record.object,
        Some(record.repair),
    );
    // Taking a restart's time stamp away would only be another restart.
    if record.fault.is_none()
        && record
            .actions
            .iter()
            .any(|action| action["action_type"] == "rollout_restart")
    {
        record.edits.clear();
    }
    record.diff.clear();
    match outcome {
        Err(error) if error.to_string().contains(NOT_SHOWN) => {
            record.finish(RepairPhase::Void, NOT_SHOWN, cluster.clock.now())
        }
        Err(error) if after == record.before => {
            record.finish(RepairPhase::Failed, error.to_string(), cluster.clock.now())
        }
        outcome => {
            (record.phase, record.after) = (RepairPhase::Verifying, Some(after));
            record.undoable = !record.edits.is_empty();
            record.message = outcome
                .err()
                .map(|error| input::clip(&error.to_string(), 400))
                .unwrap_or_default();
        }
    }
    Ok(status)
}

/// The server's client, with each write first added to the repair's record.
fn recording(cluster: &Cluster, api: &Api<RemediationPolicy>, name: &str, index: usize) -> Client {
    let (api, name) = (api.clone(), name.to_owned());
    journal::recording(cluster.client.clone(), move |Intent { edit, .. }| {
        let (api, name) = (api.clone(), name.clone());
        async move {
            let mut policy = api.get(&name).await.doing("reading the policy")?;
            let record = policy.status.as_mut().and_then(|status| status.repairs.get_mut(index));
            let record = record.context("the repair's record has gone")?;
            if !proposals::was_shown(record, &edit) {
                return Err(NotRecorded::Refused(NOT_SHOWN.to_owned()));
            }
            record.edits.push(edit);
            Ok(cluster::write_status(&api, &policy)
                .await
                .doing("recording the change")
                .map(drop)?)
        }
    })
}

fn actor<'a>(cluster: &'a Cluster, client: Client, namespace: &'a str) -> Actor<'a> {
    Actor {
        cluster,
        client,
        namespace,
        may_write_nodes: false,
        since: Time::default(),
        hidden_before: None,
        deadline: cluster::after(LIMIT_SECONDS),
        writes: Vec::new(),
        exit_code: None,
    }
}

/// Gives a proposal its diff. One that the cluster would refuse is void from the start.
pub async fn preview(cluster: &Cluster, namespace: &str, record: &mut Record) -> Result<()> {
    let edits = Arc::new(Mutex::new(Vec::new()));
    let kept = edits.clone();
    let client = journal::recording(
        connection::dry_running(cluster.client.clone()),
        move |intent: Intent| {
            kept.lock().push(intent.edit);
            std::future::ready(Ok(()))
        },
    );
    let mut actor = actor(cluster, client, namespace);
    for written in &record.actions {
        let action = Move::parse(written)?.action;
        if matches!(action, Action::DeletePod(_) | Action::DrainNode(_)) {
            continue;
        }
        match actor.perform(&action).await {
            Err(actions::Error::Refused(why)) => {
                record.finish(
                    RepairPhase::Void,
                    format!("a dry run was refused: {why}"),
                    cluster.clock.now(),
                );
                return Ok(());
            }
            outcome => drop(outcome?),
        }
    }
    record.diff = std::mem::take(&mut edits.lock());
    Ok(())
}

/// Returns once the caches show what was written.
async fn act(cluster: &Cluster, client: Client, namespace: &str, record: &Record) -> Result<()> {
    let mut actor = actor(cluster, client, namespace);
    let outcome = async {
        for written in &record.actions {
            match Move::parse(written)?.action {
                Action::DeletePod(pod) if rights::evicts(record.repair) => {
                    let pods = Api::<Pod>::namespaced(cluster.client.clone(), namespace);
                    pods.evict(&pod.pod_name, &EvictParams::default())
                        .await
                        .doing_unless(404, "evicting a pod")?;
                }
                action => drop(actor.perform(&action).await?),
            }
        }
        Ok(())
    }
    .await;
    actor.await_caches(cluster::after(5)).await;
    outcome
}

/// Returns what it had to leave, once the caches show the undo. The next diagnosis must not be of the undone repair.
async fn undo(cluster: &Cluster, namespace: &str, record: &Record) -> Result<Vec<String>> {
    ensure!(!record.edits.is_empty(), "no change of the repair was recorded");
    let undoer = Undoer {
        client: &cluster.client,
        namespace,
        field_manager: "breakfix",
        edits: &record.edits,
    };
    let (deadline, every) = (cluster::after(LIMIT_SECONDS), Duration::from_millis(300));
    let restore = || async { undoer.restore_objects().await.doing("restoring the object") };
    let restored = cluster::poll(deadline, every, restore).await?;
    let replace = || async {
        match undoer.replace_pods(restored.at).await.doing("replacing pods")? {
            Progress::Waiting(what) => Err(anyhow!(what)),
            Progress::Done(_) => Ok(()),
        }
    };
    cluster::poll(deadline, every, replace).await?;
    let is_shown = || {
        let snapshot = cluster.caches.snapshot(namespace).map_err(drop)?;
        let present = rules::fingerprint(&snapshot, &record.object, Some(record.repair));
        (record.after != Some(present)).then_some(()).ok_or(())
    };
    // The undo stands even if the cache lags.
    let _ = cluster::until(cluster::after(5), is_shown).await;
    Ok(restored.left)
}
