//! Takes a Fault through its phases, one stored step at a time.
//!
//! ```text
//! Pending ─▶ Injecting ─▶ Active ─▶ Reverting ─▶ Finished, or Failed if it was refused or lapsed
//! ```
//!
//! The finalizer and the undo record are stored before the first change.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use kube::{
    Api, ResourceExt,
    runtime::{Controller, controller::Action, watcher},
};

use super::set_finalizer;
use crate::{
    clock::Time,
    cluster::{self, Cluster, Doing},
    crd::fault::{Fault, FaultPhase, FaultStatus, INJECTED, OBSERVED, RECOVERED, REVERTED},
    faults::{self, Effect, Error, Site, Streams, Undone},
    safety::reach,
};

const CHECK_EVERY: Duration = Duration::from_secs(1);
const WHILE_REVERTING: Duration = Duration::from_millis(300);
/// How long a target is watched for its recovery. A deleted node fault stays no longer than the shorter time.
const RECOVERY_WATCH: Duration = Duration::from_secs(600);
const RECOVERY_WAIT: Duration = Duration::from_secs(30);

struct Context {
    cluster: Arc<Cluster>,
    streams: Streams,
}

pub async fn run(cluster: Arc<Cluster>) {
    let controller = Controller::new(Api::all(cluster.client.clone()), watcher::Config::default());
    super::drive(controller, Arc::new(Context { cluster, streams: Streams::default() }), reconcile).await;
}

async fn reconcile(cached: Fault, context: Arc<Context>) -> Result<Action> {
    let cluster = &context.cluster;
    let api = Api::<Fault>::namespaced(cluster.client.clone(), &cached.namespace().unwrap_or_default());
    // Live: acting on an old phase could inject a fault that has already been undone.
    let Some(mut fault) = api.get_opt(&cached.name_any()).await.doing("reading the fault")? else {
        return Ok(Action::await_change());
    };
    let mut status = fault.status.clone().unwrap_or_default();
    if status.phase == FaultPhase::Pending && !is_deleted(&fault) {
        fault = set_finalizer(&api, fault, true).await?;
    }
    let next = advance(&context, &fault, &mut status, Time::now()).await;
    if fault.status.as_ref() != Some(&status) {
        tracing::info!(fault = fault.name_any(), phase = ?status.phase, failure = status.failure, "fault");
        fault.status = Some(status.clone());
        fault = cluster::write_status(&api, &fault).await.doing("recording the fault")?;
    }
    let next = next?;
    let is_over = matches!(status.phase, FaultPhase::Finished | FaultPhase::Failed);
    if is_over && (next.is_none() || !holds_a_node(&fault)) {
        set_finalizer(&api, fault, false).await?;
    }
    Ok(next.map_or_else(Action::await_change, Action::requeue))
}

fn is_deleted(fault: &Fault) -> bool {
    fault.metadata.deletion_timestamp.is_some()
}

/// Whoever waits for a node fault to go is waiting for the node to be usable.
fn holds_a_node(fault: &Fault) -> bool {
    !fault.spec.target.kind.kind().is_namespaced()
}

/// Does the next thing, and returns when to look again.
async fn advance(
    Context { cluster, streams }: &Context,
    fault: &Fault,
    status: &mut FaultStatus,
    now: Time,
) -> Result<Option<Duration>, Error> {
    let deadline = *status.deadline.get_or_insert(now + fault.spec.duration.0);
    let namespace = match reach::target_namespace(fault, &cluster.settings.namespace) {
        Ok(namespace) => namespace.unwrap_or_default(),
        Err(why) => return Ok(refuse(status, why, now)),
    };
    let site = Site { cluster, streams, fault, namespace: &namespace, deadline };
    let injector = faults::injector(fault.spec.r#type);
    let is_due = is_deleted(fault) || now >= deadline;
    let undo = status.undo.clone().unwrap_or_default();
    match status.phase {
        FaultPhase::Pending if is_due => return Ok(refuse(status, "it ended before it was injected".to_owned(), now)),
        FaultPhase::Injecting | FaultPhase::Active if is_due => status.phase = FaultPhase::Reverting,
        FaultPhase::Pending => match injector.prepare(site).await {
            Ok(undo) => (status.phase, status.undo) = (FaultPhase::Injecting, Some(undo)),
            Err(Error::Refused(why)) => return Ok(refuse(status, why, now)),
            Err(transient) => return Err(transient),
        },
        FaultPhase::Injecting => match injector.apply(site, &undo).await {
            Ok(()) => {
                status.phase = FaultPhase::Active;
                status.conditions.set(INJECTED, true, "Applied", "", now);
                status.conditions.set(OBSERVED, false, "NotSeen", "no harm has been seen", now);
            }
            // An earlier attempt may have got further than this one.
            Err(Error::Refused(why)) => (status.phase, status.failure) = (FaultPhase::Reverting, Some(why)),
            Err(transient) => return Err(transient),
        },
        FaultPhase::Active => match injector.confirm(site).await? {
            Effect::Biting(how) if !status.conditions.holds(OBSERVED) => {
                status.conditions.set(OBSERVED, true, "Biting", &how, now)
            }
            Effect::Lapsed(why) => (status.phase, status.failure) = (FaultPhase::Reverting, Some(why)),
            Effect::Biting(_) | Effect::NotYet => {}
        },
        FaultPhase::Reverting => {
            revert(status, injector.undo(site, &undo).await, now)?;
            return Ok(Some(WHILE_REVERTING));
        }
        FaultPhase::Finished | FaultPhase::Failed => return watch_recovery(site, status, now),
    }
    Ok(Some(CHECK_EVERY.min(deadline.since(now))))
}

fn refuse(status: &mut FaultStatus, why: String, now: Time) -> Option<Duration> {
    status.conditions.set(INJECTED, false, "Refused", &why, now);
    (status.phase, status.failure) = (FaultPhase::Failed, Some(why));
    None
}

fn revert(status: &mut FaultStatus, undone: Result<Undone, Error>, now: Time) -> Result<(), Error> {
    match undone {
        Ok(Undone::Restored) => status.conditions.set(REVERTED, true, "Restored", "", now),
        Ok(Undone::Needless(reason)) => {
            status.conditions.set(REVERTED, true, reason, "nothing was left to restore", now)
        }
        Ok(Undone::Waiting(what)) => status.conditions.set(REVERTED, false, "Waiting", &what, now),
        Err(error) => {
            status.conditions.set(REVERTED, false, "UndoFailed", &error.to_string(), now);
            return Err(error);
        }
    }
    if status.conditions.holds(REVERTED) {
        status.phase = if status.failure.is_some() { FaultPhase::Failed } else { FaultPhase::Finished };
    }
    Ok(())
}

fn watch_recovery(site: Site<'_>, status: &mut FaultStatus, now: Time) -> Result<Option<Duration>, Error> {
    let limit = if is_deleted(site.fault) { RECOVERY_WAIT } else { RECOVERY_WATCH };
    let watching =
        status.conditions.get(REVERTED).is_some_and(|reverted| now.since(reverted.last_transition_time) < limit);
    if !watching || status.conditions.holds(RECOVERED) {
        return Ok(None);
    }
    let Some(recovered) = faults::injector(site.fault.spec.r#type).has_recovered(site)? else { return Ok(None) };
    status.conditions.set(RECOVERED, recovered, if recovered { "Healthy" } else { "Unhealthy" }, "", now);
    Ok((!recovered).then_some(CHECK_EVERY))
}
