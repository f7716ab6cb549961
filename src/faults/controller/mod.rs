//! Takes a Fault through its phases, one stored step at a time.
//!
//! ```text
//! Pending ─▶ Injecting ─▶ Active ─▶ Reverting ─▶ Finished, or Failed if it was refused or ended early
//! ```
//!
//! The finalizer, the undo record and each victim are stored before the change that they are for.

mod phases;
mod unknown;

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use kube::{
    Api, ResourceExt,
    runtime::{Controller, controller::Action, watcher},
};
use serde_json::json;
use tokio::{sync::Mutex, time::timeout};

use self::{
    phases::{CHECK_EVERY, WHILE_WAITING, has_chosen_victims, is_steady},
    unknown::Stored,
};
use super::{
    Error, FaultContext, Streams, checks,
    crd::{ABORTED, Fault, FaultPhase, FaultStatus, INJECTED, OBSERVED, RECOVERED, REVERTED, TargetKind},
    guards,
    rules::{reach, recovery::Recovery},
};
use crate::{
    cluster::{
        self, Cluster, EventNote, KubeContext,
        changes::{Changed, Scope},
        decoding::DeserializeGuard,
        pause,
        reconcile::{Urgency, drive, has_finalizer, set_finalizer},
        telemetry,
    },
    faults,
    objects::condition::ObservedGeneration,
    util::clock::Time,
};

const DEBOUNCE: Duration = Duration::from_millis(500);
/// Longer than the two rounds of an abort condition's slowest requests.
const STEP_LIMIT: Duration = Duration::from_secs(30);
/// The longest that the record of what a fault did may hold up its undo.
const INSPECTION_LIMIT: Duration = Duration::from_secs(2);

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
    drive(
        controller,
        context.cluster.clock.clone(),
        Arc::new(context),
        reconcile,
        urgency,
    )
    .await;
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
        || pause::seen(cluster).is_some()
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
    let (now, mut status) = (cluster.clock.now(), fault.status.clone().unwrap_or_default());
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
        Err(why) => Ok(phases::refuse(&mut status, why.to_string(), now)),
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
            Err(Error::Refused(why)) => Ok(phases::refuse(status, why, now)),
            outcome => outcome.map(|()| Some(WHILE_WAITING)),
        },
        FaultPhase::Injecting | FaultPhase::Active => {
            let may_rest = is_steady(ctx.fault) && !may_await_a_pod(ctx);
            match keep_in_force(ctx, status, now).await {
                // An earlier attempt may have got further than this one, so it is undone in any case.
                Err(Error::Refused(why)) => (status.phase, status.failure) = (FaultPhase::Reverting, Some(why)),
                outcome => outcome?,
            }
            let now = ctx.cluster.clock.now();
            let pause = phases::pause(status.phase, may_rest, ctx.deadline, now);
            let measurement = status.checks.first().filter(|_| status.phase == FaultPhase::Active);
            Ok(Some(measurement.map_or(pause, |tally| tally.due_in(now).min(pause))))
        }
        FaultPhase::Reverting => {
            complete_record(ctx, status, now).await;
            phases::revert(status, faults::injector(ctx.fault.spec.r#type).undo(ctx).await, now)?;
            Ok(Some(WHILE_WAITING))
        }
        FaultPhase::Finished | FaultPhase::Failed => watch_recovery(ctx, status, now).await,
    }
}

async fn begin(ctx: FaultContext<'_>, status: &mut FaultStatus, now: Time) -> Result<(), Error> {
    phases::check_may_begin(ctx.fault, ctx.cluster.settings.uninstalling, ctx.deadline, now)?;
    guards::check_author(ctx).await?;
    let prepared = guards::admit(ctx).await?;
    phases::record_prepared(status, prepared, ctx.fault.spec.dry_run, now);
    Ok(())
}

async fn keep_in_force(ctx: FaultContext<'_>, status: &mut FaultStatus, now: Time) -> Result<(), Error> {
    let injector = faults::injector(ctx.fault.spec.r#type);
    if phases::has_run_its_time(status.phase, ctx.deadline, now)? {
        status.phase = FaultPhase::Reverting;
        return Ok(());
    }
    let paused = pause::seen(ctx.cluster).filter(|_| ctx.policy().heeds_a_pause);
    let requested = phases::abort_request(ctx.fault, ctx.cluster.settings.uninstalling);
    let ending = match requested.or(paused.map(|pause| ("Paused", pause.to_string()))) {
        None => checks::watch(ctx, status, now)
            .await
            .map(|breach| ("CheckFailed", breach)),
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
        phases::record_applied(status, injector.apply(ctx).await?, now);
    } else {
        phases::record_effect(status, injector.confirm(ctx).await?, now);
    }
    if has_chosen_victims(status) {
        injector.inspect(ctx).await?.record_hits(status);
    }
    status.victims = faults::follow(ctx, &status.victims).await?;
    Ok(())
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

async fn watch_recovery(ctx: FaultContext<'_>, status: &mut FaultStatus, now: Time) -> Result<Option<Duration>, Error> {
    if !status.awaits_recovery() {
        return Ok(None);
    }
    let Some(reverted) = status.conditions.get(REVERTED) else {
        return Ok(None);
    };
    let taken = now.since(reverted.last_transition_time);
    let recovery = judge_recovery(ctx, taken).await?;
    phases::record_recovery(status, recovery, taken, now);
    Ok(status.awaits_recovery().then_some(CHECK_EVERY))
}

/// `taken` is the time since the undo.
async fn judge_recovery(ctx: FaultContext<'_>, taken: Duration) -> Result<Recovery, Error> {
    if let Some(gave_up) = phases::give_up(ctx.fault, ctx.cluster.settings.uninstalling, taken) {
        return Ok(gave_up);
    }
    // A lost pod's workload can recover. Another object under a lost target's name is not ours to judge.
    let target = &ctx.fault.spec.target;
    if target.kind != TargetKind::Pod && ctx.target_is_gone().await? {
        return Ok(Recovery::NothingToJudge(format!("{target} has gone")));
    }
    faults::injector(ctx.fault.spec.r#type).recovery(ctx).await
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
