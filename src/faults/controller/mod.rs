//! Takes a Fault through its phases, one stored step at a time.
//!
//! ```text
//! Pending ─▶ Injecting ─▶ Active ─▶ Reverting ─▶ Finished, or Failed if it was refused or ended early
//! ```
//!
//! The finalizer, the undo record and each victim are stored before the change that they are for.

mod unknown;

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use kube::{
    Api, ResourceExt,
    core::DeserializeGuard,
    runtime::{Controller, controller::Action, watcher},
};
use serde_json::json;
use tokio::{sync::Mutex, time::timeout};

use self::unknown::Stored;
use super::{
    Applied, Effect, Error, FaultContext, Streams, Undone, abort,
    crd::{
        ABORT, ABORTED, ABORTED_BY, Fault, FaultPhase, FaultStatus, INJECTED, OBSERVED, RECOVERED, REVERTED,
        TargetKind, VictimState,
    },
    guards,
    rules::{reach, recovery::Recovery},
};
use crate::{
    cluster::{
        self, Cluster, EventNote, KubeContext,
        changes::{Changed, Scope},
        reconcile::{Urgency, drive, has_finalizer, set_finalizer},
        telemetry,
    },
    faults,
    objects::{condition::ObservedGeneration, labels},
    util::{clock::Time, units::HumanDuration},
};

const CHECK_EVERY: Duration = Duration::from_secs(1);
/// A change in the caches wakes a steady fault. This is the fallback, and finds what no cache shows.
const WHILE_STEADY: Duration = Duration::from_secs(5);
const DEBOUNCE: Duration = Duration::from_millis(500);
const WHILE_WAITING: Duration = Duration::from_millis(300);
const STEP_LIMIT: Duration = Duration::from_secs(20);
/// The longest that the record of what a fault did may hold up its undo.
const INSPECTION_LIMIT: Duration = Duration::from_secs(2);
/// Whoever asked for a fault this long ago is no longer watching for it.
const STALE_AFTER: Duration = Duration::from_secs(120);
/// How long a target is watched for its recovery. A deleted node fault stays no longer than the shorter time.
const RECOVERY_WATCH: Duration = Duration::from_secs(600);
const RECOVERY_WAIT: Duration = Duration::from_secs(30);
const NO_HARM: &str = "no harm has been seen";

struct Context {
    cluster: Arc<Cluster>,
    streams: Streams,
    /// Held from looking for a rival until the new fault is stored as one.
    admission_lock: Mutex<()>,
}

pub async fn run(cluster: Arc<Cluster>) {
    let controller = Controller::new(Api::all(cluster.client.clone()), watcher::Config::default());
    let changes = cluster
        .caches
        .namespace_changes()
        .and(&cluster.caches.nodes.listeners, Scope::of);
    let controller = changes.trigger(controller, DEBOUNCE, {
        let cluster = cluster.clone();
        move |changed, stored| is_woken_by(changed, stored, &cluster)
    });
    let context = Context {
        cluster,
        streams: Streams::default(),
        admission_lock: Mutex::default(),
    };
    drive(controller, Arc::new(context), reconcile, urgency).await;
}

/// Any fault but a steady one keeps its own pace.
fn is_woken_by(changed: &Changed, stored: &DeserializeGuard<Stored>, cluster: &Cluster) -> bool {
    let (namespace, settings) = (stored.namespace().unwrap_or_default(), &cluster.settings);
    let fault = cluster.caches.of::<Fault>().get(&namespace, &stored.name_any());
    let Some(fault) = fault.filter(|fault| is_steady(fault)) else {
        return false;
    };
    let target = reach::target_namespace(&fault, &settings.namespace).map(Option::unwrap_or_default);
    target
        .iter()
        .chain(&settings.helper_namespace)
        .any(|namespace| changed.touches(namespace))
}

/// Its harm has been seen, every victim has been hit, and it has no abort condition to measure.
fn is_steady(fault: &Fault) -> bool {
    fault.phase() == FaultPhase::Active
        && fault.holds(OBSERVED)
        && fault.spec.abort_when.is_empty()
        && !fault.status.as_ref().is_some_and(has_chosen_victims)
}

/// A pod may become due by age alone, which no cache reports.
fn may_await_a_pod(ctx: FaultContext<'_>) -> bool {
    let injector = faults::injector(ctx.fault.spec.r#type);
    ctx.snapshot
        .is_none_or(|snapshot| snapshot.pods.iter().any(|found| !injector.is_due(ctx, found)))
}

/// From its admission until its finalizer has gone, a fault has abort conditions to measure or an undo to finish.
fn urgency(stored: &Stored, context: &Context) -> Urgency {
    let Ok(fault) = stored.read() else {
        return Urgency::default();
    };
    let is_admitted = fault.phase() != FaultPhase::Pending;
    let is_leaving = fault.is_deleted() || context.cluster.settings.uninstalling;
    Urgency {
        is_urgent: has_finalizer(&fault) && (is_admitted || is_leaving),
        deadline: fault.status.and_then(|status| status.deadline),
    }
}

async fn reconcile(cached: Stored, context: Arc<Context>) -> Result<Action> {
    let cached = match cached.read() {
        Ok(fault) => fault,
        Err(error) => {
            tracing::error!(fault = cached.name_any(), %error, "only the release that wrote it can undo this Fault");
            return Ok(Action::await_change());
        }
    };
    let is_new = cached.phase() == FaultPhase::Pending && !cached.is_deleted();
    let _lock = if is_new {
        Some(context.admission_lock.lock().await)
    } else {
        None
    };
    // A request that is never answered must not keep a fault from its undo.
    timeout(STEP_LIMIT, step(&cached, &context)).await?
}

async fn step(cached: &Fault, Context { cluster, streams, .. }: &Context) -> Result<Action> {
    let api = Api::<Stored>::namespaced(cluster.client.clone(), &cached.namespace().unwrap_or_default());
    // Live: acting on an old phase could inject a fault that has already been undone.
    let found = api.get_opt(&cached.name_any()).await.doing("reading the fault")?;
    let Some(mut stored) = found.filter(|found| found.uid() == cached.uid()) else {
        return Ok(Action::await_change());
    };
    let mut fault = stored.read()?;
    if fault.phase() == FaultPhase::Pending {
        // Nothing has been changed yet, so it can go even if its status cannot be written.
        stored = set_finalizer(&api, stored, !fault.is_deleted() && !cluster.settings.uninstalling).await?;
        fault = stored.read()?;
        if fault.is_deleted() {
            return Ok(Action::await_change());
        }
    }
    let (now, mut status) = (Time::now(), fault.status.clone().unwrap_or_default());
    let deadline = *status.deadline.get_or_insert(now + fault.spec.duration.0);
    let reached = reach::target_namespace(&fault, &cluster.settings.namespace).map(Option::unwrap_or_default);
    let namespace = reached.as_deref().unwrap_or_default();
    let snapshot = cluster.caches.snapshot(namespace).ok();
    let ctx = FaultContext {
        cluster,
        streams,
        fault: &fault,
        namespace,
        snapshot: snapshot.as_ref(),
        deadline,
    };
    let next = match &reached {
        Ok(_) => advance(ctx, &mut status, now).await,
        Err(why) => Ok(refuse(&mut status, why.clone(), now)),
    };
    status.observe(fault.metadata.generation);
    let is_over = status.phase.is_over();
    if fault.status.as_ref() != Some(&status) {
        stored.status = Some(json!(status));
        stored = cluster::write_status(&api, &stored)
            .await
            .doing("recording the fault")?;
        report(ctx, &stored.read()?).await;
    }
    let next = next?;
    // Whoever waits for a node fault to go is waiting for the node to be usable.
    if is_over && has_finalizer(&stored) && (next.is_none() || fault.spec.target.kind != TargetKind::Node) {
        faults::let_go(ctx).await?;
        set_finalizer(&api, stored, false).await?;
    }
    Ok(next.map_or_else(Action::await_change, Action::requeue))
}

/// Does the next thing, and returns when to look again.
async fn advance(ctx: FaultContext<'_>, status: &mut FaultStatus, now: Time) -> Result<Option<Duration>, Error> {
    match status.phase {
        FaultPhase::Pending => match begin(ctx, status, now).await {
            Err(Error::Refused(why)) => Ok(refuse(status, why, now)),
            outcome => outcome.map(|()| Some(WHILE_WAITING)),
        },
        FaultPhase::Injecting | FaultPhase::Active => {
            let may_rest = is_steady(ctx.fault) && !may_await_a_pod(ctx);
            match keep_in_force(ctx, status, now).await {
                // An earlier attempt may have got further than this one, so it is undone in any case.
                Err(Error::Refused(why)) => (status.phase, status.failure) = (FaultPhase::Reverting, Some(why)),
                outcome => outcome?,
            }
            let pause = match status.phase {
                FaultPhase::Active if may_rest => WHILE_STEADY,
                FaultPhase::Active => CHECK_EVERY,
                _ => WHILE_WAITING,
            };
            Ok(Some(pause.min(ctx.deadline.since(Time::now()))))
        }
        FaultPhase::Reverting => {
            complete_record(ctx, status, now).await;
            revert(status, faults::injector(ctx.fault.spec.r#type).undo(ctx).await, now)?;
            Ok(Some(WHILE_WAITING))
        }
        FaultPhase::Finished | FaultPhase::Failed => watch_recovery(ctx, status, now).await,
    }
}

/// The reason and the words, if someone has asked for the fault to end.
fn abort_request(ctx: FaultContext<'_>) -> Option<(&'static str, String)> {
    let metadata = &ctx.fault.metadata;
    if ctx.cluster.settings.uninstalling {
        Some(("Uninstalling", "breakfix is being uninstalled".to_owned()))
    } else if labels::annotation(metadata, ABORT) == Some("true") {
        let who = labels::annotation(metadata, ABORTED_BY)
            .map(|who| format!(" by {who}"))
            .unwrap_or_default();
        Some(("Requested", format!("it was aborted{who}")))
    } else {
        ctx.fault
            .is_deleted()
            .then(|| ("Deleted", "the Fault was deleted".to_owned()))
    }
}

async fn begin(ctx: FaultContext<'_>, status: &mut FaultStatus, now: Time) -> Result<(), Error> {
    if let Some((_, why)) = abort_request(ctx) {
        return Err(Error::Refused(format!("it ended before it was injected: {why}")));
    }
    let created = ctx.fault.metadata.creation_timestamp.as_ref();
    if now >= ctx.deadline || created.is_some_and(|created| now.since(created.into()) > STALE_AFTER) {
        return Err(Error::Refused(
            "it could not be injected in time, and is not injected late".to_owned(),
        ));
    }
    guards::check_author(ctx).await?;
    let prepared = guards::admit(ctx).await?;
    (status.undo, status.victims, status.baseline) = (Some(prepared.undo), prepared.victims, prepared.baseline);
    if ctx.fault.spec.dry_run {
        status.conditions.set(
            INJECTED,
            false,
            "DryRun",
            "the guards passed, and nothing was changed",
            now,
        );
    }
    status.phase = if ctx.fault.spec.dry_run {
        FaultPhase::Finished
    } else {
        FaultPhase::Injecting
    };
    Ok(())
}

async fn keep_in_force(ctx: FaultContext<'_>, status: &mut FaultStatus, now: Time) -> Result<(), Error> {
    let injector = faults::injector(ctx.fault.spec.r#type);
    if now >= ctx.deadline {
        if status.phase == FaultPhase::Injecting {
            return Err(Error::Refused(
                "its deadline came before it was seen to be injected".to_owned(),
            ));
        }
        status.phase = FaultPhase::Reverting;
        return Ok(());
    }
    let ending = match abort_request(ctx) {
        None => abort::breach(ctx).await.map(|breach| ("CheckFailed", breach)),
        requested => requested,
    };
    if let Some((reason, why)) = ending {
        status.conditions.set(ABORTED, true, reason, &why, now);
        status.phase = FaultPhase::Reverting;
        return Ok(());
    }
    guards::check_still_offered(ctx)?;
    guards::check_author(ctx).await?;
    if status.phase == FaultPhase::Injecting {
        match injector.apply(ctx).await? {
            Applied::Done => {
                status.phase = FaultPhase::Active;
                status.conditions.set(INJECTED, true, "Applied", "", now);
                status.conditions.set(OBSERVED, false, "NotSeen", NO_HARM, now);
            }
            Applied::Waiting(what) => status.conditions.set(INJECTED, false, "Waiting", &what, now),
            Applied::TargetGone => status.phase = FaultPhase::Reverting,
        }
    } else {
        match injector.confirm(ctx).await? {
            Effect::Observed(how) if !status.conditions.holds(OBSERVED) => {
                status.conditions.set(OBSERVED, true, "Biting", &how, now)
            }
            Effect::TargetGone => status.phase = FaultPhase::Reverting,
            Effect::Observed(_) | Effect::NotYet => {}
        }
    }
    if has_chosen_victims(status) {
        injector.inspect(ctx).await?.record_hits(status);
    }
    status.victims = faults::follow(ctx, &status.victims).await?;
    Ok(())
}

fn has_chosen_victims(status: &FaultStatus) -> bool {
    status.victims.iter().any(|victim| victim.state == VictimState::Chosen)
}

/// A fault that is ending may have done more than is stored. The undo goes on even if that cannot be read.
async fn complete_record(ctx: FaultContext<'_>, status: &mut FaultStatus, now: Time) {
    if status.undo.is_none() || status.conditions.holds(OBSERVED) && !has_chosen_victims(status) {
        return;
    }
    if let Ok(Ok(trace)) = timeout(INSPECTION_LIMIT, faults::injector(ctx.fault.spec.r#type).inspect(ctx)).await {
        trace.record(status, now);
    }
}

fn refuse(status: &mut FaultStatus, why: String, now: Time) -> Option<Duration> {
    status.conditions.set(INJECTED, false, "Refused", &why, now);
    (status.phase, status.failure) = (FaultPhase::Failed, Some(why));
    None
}

fn revert(status: &mut FaultStatus, undone: Result<Undone, Error>, now: Time) -> Result<(), Error> {
    match undone {
        Ok(Undone::Restored(left)) => status.conditions.set(REVERTED, true, "Restored", &left, now),
        Ok(Undone::Needless(reason)) => {
            status
                .conditions
                .set(REVERTED, true, reason, "nothing was left to restore", now)
        }
        Ok(Undone::ChangedOutside(left)) => status.conditions.set(REVERTED, true, "ChangedOutside", &left, now),
        Ok(Undone::Waiting(what)) => status.conditions.set(REVERTED, false, "Waiting", &what, now),
        Ok(Undone::Reached(reverting)) => {
            status.reverting = Some(reverting);
            status
                .conditions
                .set(REVERTED, false, "Waiting", "restoring the target", now);
        }
        // A conflict or an outage is tried again, and is no news of the undo.
        Err(error @ Error::Transient(_)) => return Err(error),
        Err(error) => {
            status
                .conditions
                .set(REVERTED, false, "UndoFailed", &error.to_string(), now);
            return Err(error);
        }
    }
    if status.conditions.holds(REVERTED) {
        finish(status, now);
    }
    Ok(())
}

fn finish(status: &mut FaultStatus, now: Time) {
    status.phase = if status.failure.is_some() {
        FaultPhase::Failed
    } else {
        FaultPhase::Finished
    };
    status.victims.retain(|victim| victim.state != VictimState::Chosen);
    if !status.conditions.holds(INJECTED) {
        status.conditions.set(
            INJECTED,
            false,
            "NotApplied",
            &status.failure.clone().unwrap_or_default(),
            now,
        );
    } else if status.conditions.get(OBSERVED).is_none() {
        status.conditions.set(OBSERVED, false, "NotSeen", NO_HARM, now);
    }
}

async fn watch_recovery(ctx: FaultContext<'_>, status: &mut FaultStatus, now: Time) -> Result<Option<Duration>, Error> {
    if !status.awaits_recovery() {
        return Ok(None);
    }
    let Some(reverted) = status.conditions.get(REVERTED) else {
        return Ok(None);
    };
    let taken = now.since(reverted.last_transition_time);
    let recovery = judge_recovery(ctx, taken).await?;
    record_recovery(status, recovery, taken, now);
    Ok(status.awaits_recovery().then_some(CHECK_EVERY))
}

/// `taken` is the time since the undo.
async fn judge_recovery(ctx: FaultContext<'_>, taken: Duration) -> Result<Recovery, Error> {
    let is_leaving = ctx.fault.is_deleted() || ctx.cluster.settings.uninstalling;
    let limit = if is_leaving { RECOVERY_WAIT } else { RECOVERY_WATCH };
    if taken >= limit {
        return Ok(Recovery::GaveUp(format!(
            "no recovery was seen within {}",
            HumanDuration(limit)
        )));
    }
    // A lost pod's workload can recover. Another object under a lost target's name is not ours to judge.
    let target = &ctx.fault.spec.target;
    if target.kind != TargetKind::Pod && ctx.target_is_gone().await? {
        return Ok(Recovery::NothingToJudge(format!("{target} has gone")));
    }
    faults::injector(ctx.fault.spec.r#type).recovery(ctx).await
}

fn record_recovery(status: &mut FaultStatus, recovery: Recovery, taken: Duration, now: Time) {
    status.recovery_judged = !matches!(recovery, Recovery::NotYet(_));
    match recovery {
        Recovery::Recovered => {
            status.conditions.set(RECOVERED, true, "Healthy", "", now);
            status.time_to_recover = Some(HumanDuration(taken));
        }
        Recovery::NotYet(why) => status.conditions.set(RECOVERED, false, "Unhealthy", &why, now),
        Recovery::NothingToJudge(why) => status.conditions.set(RECOVERED, false, "NothingToJudge", &why, now),
        Recovery::GaveUp(why) => {
            let last_seen = status.conditions.get(RECOVERED).filter(|last| !last.message.is_empty());
            let last_seen = last_seen.map(|last| format!(": {}", last.message)).unwrap_or_default();
            status
                .conditions
                .set(RECOVERED, false, "GaveUp", &format!("{why}{last_seen}"), now);
        }
    }
}

/// Counts and logs what has just been stored, and leaves an Event for it if the fault's policy says so.
async fn report(ctx: FaultContext<'_>, after: &Fault) {
    let (cluster, before) = (ctx.cluster, ctx.fault);
    let view = after.view(&cluster.settings.namespace);
    let who = view
        .requested_by
        .as_deref()
        .map(|who| format!(", requested by {who}"))
        .unwrap_or_default();
    let about = |words: &str| match words {
        // Its type, its target and its harm are the episode's answer.
        _ if view.episode => format!("an episode's fault in namespace {}", ctx.namespace),
        "" => format!("{} on {}{who}", view.r#type, view.target),
        words => format!("{} on {}{who}: {words}", view.r#type, view.target),
    };
    let mut notes = Vec::new();
    for name in [INJECTED, OBSERVED, ABORTED, REVERTED, RECOVERED] {
        if let Some(condition) = view
            .conditions
            .iter()
            .find(|found| found.r#type == name && found.status)
            && !before.holds(name)
        {
            telemetry::count_fault(&view.r#type, name);
            notes.push(EventNote::Normal(name, about(&condition.message)));
        }
    }
    if after.phase() == FaultPhase::Failed && before.phase() != FaultPhase::Failed {
        telemetry::count_fault(&view.r#type, "Failed");
        notes.push(EventNote::Warning(
            "Failed",
            about(view.failure.as_deref().unwrap_or_default()),
        ));
    }
    if let Some(seconds) = view.seconds_to_recover.filter(|_| !before.holds(RECOVERED)) {
        telemetry::time_recovery(&view.r#type, seconds);
    }
    let has_a_new_victim = after
        .victims()
        .iter()
        .any(|new| before.victims().iter().all(|old| old.uid != new.uid));
    if before.phase() == FaultPhase::Active && has_a_new_victim {
        let held: Vec<String> = after
            .current_victims()
            .map(|victim| format!("pod/{}", victim.name))
            .collect();
        notes.push(EventNote::Normal("Following", about(&held.join(", "))));
    }
    tracing::info!(
        namespace = view.namespace,
        fault = view.name,
        phase = view.phase,
        failure = view.failure,
        "fault"
    );
    for note in notes.into_iter().filter(|_| ctx.policy().announce) {
        cluster.announce(after, note).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::object;

    #[test]
    fn the_watch_goes_on_only_while_the_target_may_yet_recover() {
        let after = |verdicts: &[Recovery]| {
            let mut status = FaultStatus::default();
            status.conditions.set(INJECTED, true, "Applied", "", Time::default());
            for verdict in verdicts {
                record_recovery(&mut status, verdict.clone(), Duration::from_secs(3), Time::default());
            }
            let found = status.conditions.get(RECOVERED).unwrap();
            json!([
                status.awaits_recovery(),
                found.status,
                found.reason,
                found.message,
                status.time_to_recover
            ])
        };
        let ill = || Recovery::NotYet("ill".to_owned());
        let (gone, late) = (
            Recovery::NothingToJudge("gone".to_owned()),
            Recovery::GaveUp("late".to_owned()),
        );
        assert_eq!(after(&[ill()]), json!([true, "False", "Unhealthy", "ill", null]));
        assert_eq!(
            after(&[ill(), Recovery::Recovered]),
            json!([false, "True", "Healthy", "", "3s"])
        );
        assert_eq!(
            after(&[ill(), gone]),
            json!([false, "False", "NothingToJudge", "gone", null])
        );
        assert_eq!(
            after(&[ill(), late]),
            json!([false, "False", "GaveUp", "late: ill", null])
        );
    }

    #[test]
    fn a_finished_fault_lists_the_pods_that_it_hit_and_no_other() {
        let victims = ["Chosen", "Hit", "Former"].map(|it| json!({"name": it, "uid": it, "owner": "", "state": it}));
        let mut status: FaultStatus = object(json!({"victims": victims}));
        finish(&mut status, Time::default());
        assert_eq!(
            Vec::from_iter(status.victims.iter().map(|victim| &victim.name)),
            ["Hit", "Former"]
        );
    }
}
