//! The scaler's state machine. Each call gives one step, which is stored or done before the next.
//!
//! ```text
//! idle ─▶ preScaling ─▶ scaling ─▶ postScaling ─▶ idle
//!             └────────────┴────────────┴─▶ failed ─(retry)─▶ idle
//! ```

#[cfg(test)]
mod tests;

use std::time::Duration;

use kube::{ResourceExt, core::Selector};

use super::hook::{Direction, HookAnswer, HookCall, HookName, Reply};
use crate::{
    objects::{
        condition::ObservedGeneration,
        health::Workload,
        kinds::{self, Kind},
        labels,
        scaler::{
            CONTESTED, Details, FailedIn, MAX_REPLICAS, Operation, PutBack, READY, RETRY, ScalerStatus,
            StackableScaler, Stage, State,
        },
        snapshot::Shared,
    },
    util::clock::Time,
};

/// A further edit within the window stops the scaler. The window spans several of a slow GitOps loop's rounds.
const MAX_PUT_BACK: usize = 3;
const PUT_BACK_WINDOW: Duration = Duration::from_secs(3600);

/// What the machine knows of the workload.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub uid: String,
    pub generation: i64,
    pub replicas: i32,
    /// Exactly that many pods exist, and all are ready.
    pub converged: bool,
    pub selector: String,
}

impl Target {
    pub fn of(workload: Workload<'_>) -> Self {
        let counts = workload.counts();
        let selector = workload
            .selector()
            .and_then(|selector| Selector::try_from(selector.clone()).ok());
        Self {
            uid: workload.metadata().uid.clone().unwrap_or_default(),
            generation: workload.metadata().generation.unwrap_or(0),
            replicas: counts.wanted,
            converged: workload.generation_observed()
                && counts.existing == counts.wanted
                && counts.ready == counts.wanted,
            selector: selector.unwrap_or_default().to_string(),
        }
    }
}

/// Why the scaler may not or cannot act, as a condition's reason and message.
pub type Obstacle = (&'static str, String);

#[derive(Debug, PartialEq)]
pub enum Step {
    Rest,
    Store(Box<ScalerStatus>),
    RemoveRetry,
    CallHook(HookCall),
    /// `edit` is true when this puts someone else's edit back.
    SetReplicas {
        replicas: i32,
        edit: bool,
    },
}

/// The scaler that owns a workload. Of several that name it, that is the oldest.
pub fn owner<'a>(scalers: &'a [Shared<StackableScaler>], kind: Kind, name: &str) -> Option<&'a StackableScaler> {
    let aimed = scalers
        .iter()
        .map(|seen| &seen.object)
        .filter(|scaler| scaler.target() == (kind, name.to_owned()));
    // Creation times have whole seconds, so one that has already adopted the workload goes first.
    let adopted = |scaler: &StackableScaler| scaler.status.as_ref().is_some_and(|status| status.target_uid.is_some());
    aimed.min_by_key(|scaler| (!adopted(scaler), scaler.creation_timestamp(), scaler.name_any()))
}

pub fn next(scaler: &StackableScaler, target: Result<&Target, &Obstacle>, now: Time) -> Step {
    let mut status = scaler.status.clone().unwrap_or_default();
    status.last_transition_time.get_or_insert(now);
    let step = match target {
        Ok(target) => advance(scaler, &mut status, target, now),
        Err((reason, message)) => {
            status.conditions.set(READY, false, reason, message, now);
            fail(&mut status, message, now);
            Step::Rest
        }
    };
    // A new generation alone holds up no step. It is stored with the next change, or at rest.
    if step != Step::Rest && scaler.status.as_ref() == Some(&status) {
        return step;
    }
    status.observe(scaler.metadata.generation);
    if scaler.status.as_ref() == Some(&status) {
        Step::Rest
    } else {
        Step::Store(Box::new(status))
    }
}

/// The step that follows a hook's answer.
pub fn answered(scaler: &StackableScaler, answer: &HookAnswer, now: Time) -> Step {
    let mut status = scaler.status.clone().unwrap_or_default();
    let limit = scaler.hook(scaler.stage()).map(|hook| hook.timeout);
    match (answer.status, limit) {
        (Reply::Done, _) => finish_stage(&mut status, now),
        (Reply::Error, _) => fail(&mut status, &format!("the hook failed: {}", answer.message), now),
        (Reply::InProgress, Some(limit)) if in_stage(&status, now) >= limit.0 => {
            fail(
                &mut status,
                &format!("the hook was not done within {limit}: {}", answer.message),
                now,
            );
        }
        (Reply::InProgress, _) => return Step::Rest,
    }
    Step::Store(Box::new(status))
}

/// Changes the status, or else returns something to do.
fn advance(scaler: &StackableScaler, status: &mut ScalerStatus, target: &Target, now: Time) -> Step {
    status.selector = Some(target.selector.clone());
    if status.target_uid.as_ref() != Some(&target.uid) {
        fail(status, "the workload was replaced", now);
        // A hook is told every ordinal between the two counts.
        if target.replicas > MAX_REPLICAS {
            let message = format!("the workload has more than {MAX_REPLICAS} replicas");
            status.conditions.set(READY, false, "TargetTooLarge", &message, now);
            return Step::Rest;
        }
        (status.target_uid, status.replicas) = (Some(target.uid.clone()), target.replicas);
        (status.operation, status.put_back) = (None, Vec::new());
        return Step::Rest;
    }
    let is_stopped = status.state.state == Stage::Failed || status.conditions.holds(CONTESTED);
    if labels::annotation(&scaler.metadata, RETRY) == Some("true") {
        // The annotation goes only once the reset is stored, so that a crash between the two loses no retry.
        if is_stopped {
            retry(status, scaler.spec.replicas, now);
        }
        return Step::RemoveRetry;
    }
    if status.conditions.holds(CONTESTED) {
        return Step::Rest;
    }
    match status
        .state
        .details
        .as_ref()
        .and_then(|details| details.reason.as_deref())
    {
        Some(reason) => status.conditions.set(READY, false, "Failed", reason, now),
        None => status
            .conditions
            .set(READY, true, "Following", "the workload follows this scaler", now),
    }
    if target.replicas != status.replicas {
        return set_replicas(status, target, now);
    }
    if let Some(operation) = status
        .operation
        .as_mut()
        .filter(|operation| operation.to == status.replicas)
    {
        operation.applied = true;
    }
    match (status.state.state, status.operation) {
        (Stage::Idle, Some(_)) => enter(status, Stage::Scaling, now),
        (Stage::Idle, None) if scaler.spec.replicas != status.replicas => {
            status.operation = Some(Operation {
                from: status.replicas,
                to: scaler.spec.replicas,
                applied: false,
            });
            enter(status, Stage::PreScaling, now);
        }
        (Stage::Idle | Stage::Failed, _) => {}
        (Stage::Scaling, _) if target.converged => finish_stage(status, now),
        (Stage::Scaling, _) if in_stage(status, now) >= scaler.spec.scaling_timeout.0 => {
            fail(
                status,
                &format!("the workload did not converge within {}", scaler.spec.scaling_timeout),
                now,
            );
        }
        (Stage::Scaling, _) => {}
        (stage, Some(operation)) if scaler.hook(stage).is_some() => return Step::CallHook(call(scaler, operation)),
        (Stage::PreScaling | Stage::PostScaling, _) => finish_stage(status, now),
    }
    Step::Rest
}

fn set_replicas(status: &mut ScalerStatus, target: &Target, now: Time) -> Step {
    let is_ours = status
        .operation
        .is_some_and(|operation| operation.to == status.replicas && !operation.applied);
    if !is_ours
        && status
            .put_back
            .last()
            .is_none_or(|last| last.generation != target.generation)
    {
        status
            .put_back
            .retain(|earlier| now.since(earlier.at) < PUT_BACK_WINDOW);
        if status.put_back.len() < MAX_PUT_BACK {
            status.put_back.push(PutBack {
                at: now,
                generation: target.generation,
            });
        } else {
            let message =
                format!("something keeps setting the workload's replicas: stop it, then annotate {RETRY}=true");
            status.conditions.set(CONTESTED, true, "RepeatedEdits", &message, now);
            status.conditions.set(READY, false, CONTESTED, &message, now);
        }
    }
    Step::SetReplicas {
        replicas: status.replicas,
        edit: !is_ours,
    }
}

fn retry(status: &mut ScalerStatus, wanted: i32, now: Time) {
    if status.conditions.holds(CONTESTED) {
        status.conditions.set(CONTESTED, false, "Retried", "", now);
        status.put_back.clear();
        // The time spent stopped is not held against the stage.
        status.last_transition_time = Some(now);
    }
    let Some(failed_in) = status.state.details.as_ref().and_then(|details| details.failed_in) else {
        return;
    };
    // A post hook is owed in any case. A count that could not be reached is not insisted on once it is unwanted.
    let is_owed = match failed_in {
        FailedIn::PreScaling => false,
        FailedIn::Scaling => wanted == status.replicas,
        FailedIn::PostScaling => true,
    };
    status.operation = status.operation.filter(|_| is_owed);
    enter(status, Stage::Idle, now);
}

/// When the stage that is under way times out.
pub fn stage_deadline(scaler: &StackableScaler) -> Option<Time> {
    let limit = match scaler.stage() {
        Stage::Scaling => scaler.spec.scaling_timeout,
        stage => scaler.hook(stage)?.timeout,
    };
    Some(scaler.status.as_ref()?.last_transition_time? + limit.0)
}

fn in_stage(status: &ScalerStatus, now: Time) -> Duration {
    now.since(status.last_transition_time.unwrap_or(now))
}

fn enter(status: &mut ScalerStatus, stage: Stage, now: Time) {
    let previous = status
        .operation
        .map(|operation| operation.from)
        .filter(|_| matches!(stage, Stage::Scaling | Stage::PostScaling));
    let details = previous.map(|count| Details {
        previous_replicas: Some(count),
        ..Details::default()
    });
    status.state = State { state: stage, details };
    status.last_transition_time = Some(now);
}

fn finish_stage(status: &mut ScalerStatus, now: Time) {
    match (status.state.state, status.operation) {
        (Stage::PreScaling, Some(operation)) => {
            status.replicas = operation.to;
            enter(status, Stage::Scaling, now);
        }
        (Stage::Scaling, _) => enter(status, Stage::PostScaling, now),
        _ => {
            status.operation = None;
            enter(status, Stage::Idle, now);
        }
    }
}

/// Fails the stage that is under way, if one is.
fn fail(status: &mut ScalerStatus, reason: &str, now: Time) {
    let failed_in = match status.state.state {
        Stage::PreScaling => FailedIn::PreScaling,
        Stage::Scaling => FailedIn::Scaling,
        Stage::PostScaling => FailedIn::PostScaling,
        Stage::Idle | Stage::Failed => return,
    };
    enter(status, Stage::Failed, now);
    status.state.details = Some(Details {
        failed_in: Some(failed_in),
        reason: Some(reason.to_owned()),
        ..Details::default()
    });
}

fn call(scaler: &StackableScaler, Operation { from, to, .. }: Operation) -> HookCall {
    let (kind, target) = scaler.target();
    HookCall {
        hook: if scaler.stage() == Stage::PreScaling {
            HookName::PreScale
        } else {
            HookName::PostScale
        },
        namespace: scaler.namespace().unwrap_or_default(),
        scaler: scaler.name_any(),
        target,
        old_replicas: from,
        new_replicas: to,
        direction: if to > from { Direction::Up } else { Direction::Down },
        ordinals: if kind == kinds::STATEFUL_SET {
            (from.min(to)..from.max(to)).collect()
        } else {
            Vec::new()
        },
    }
}
