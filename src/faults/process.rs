//! The injector of the kinds in which a helper beside each victim acts on one container's processes.

use std::time::Duration;

use async_trait::async_trait;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use crate::{
    faults::{
        Applied, Effect, Error, FaultContext, Injector, Prepared, Trace, Undone,
        crd::{Fault, FaultSpec, OBSERVED, Victim},
        descriptor::Kills,
        helper::{self, Task},
        pods,
        rules::{recovery::Recovery, victims, volumes},
    },
    objects::{health::pod, snapshot::Snapshot},
    util::{clock::Time, error::Refusal},
};

/// 128 and SIGKILL's number.
const KILLED: i32 = 137;
/// A kubelet reports a kill well within this.
const KUBELET_LAG: Duration = Duration::from_secs(10);

pub struct ProcessFault {
    /// What the helper does to the named container.
    pub task: fn(&FaultSpec, &Pod, String) -> Result<Task, Refusal>,
    /// For the record of a fault that ended without harm.
    pub no_harm: &'static str,
}

impl ProcessFault {
    fn task(&self, spec: &FaultSpec, victim: &Pod) -> Result<Task, Refusal> {
        let container = victims::container(spec.container.as_deref(), &victim.metadata, victim.spec.as_ref())?;
        (self.task)(spec, victim, container)
    }
}

#[async_trait]
impl Injector for ProcessFault {
    async fn prepare(&self, ctx: FaultContext<'_>, others: &[Fault]) -> Result<Prepared, Error> {
        let prepared = pods::prepare(ctx, others, |victim| self.task(&ctx.fault.spec, victim).map(drop))?;
        volumes::check_not_shared(&ctx.fault.spec, &prepared.victims, ctx.snapshot()?)?;
        Ok(prepared)
    }

    async fn apply(&self, ctx: FaultContext<'_>) -> Result<Applied, Error> {
        if pods::is_target_gone(ctx).await? {
            return Ok(Applied::TargetGone);
        }
        Ok(helper::progress(
            &helper::ensure_helpers(ctx, |victim| self.task(&ctx.fault.spec, victim), &[]).await?,
        ))
    }

    async fn confirm(&self, ctx: FaultContext<'_>) -> Result<Effect, Error> {
        if pods::is_target_gone(ctx).await? {
            return Ok(Effect::TargetGone);
        }
        let spec = &ctx.fault.spec;
        let pairs = helper::ensure_helpers(ctx, |victim| self.task(spec, victim), &[]).await?;
        let seen = pairs
            .iter()
            .find_map(|(victim, helper)| harm(&self.task(spec, victim).ok()?, victim, helper));
        Ok(seen.map_or(Effect::NotYet, Effect::Observed))
    }

    /// The helper's word is enough here: it will be gone before the kubelet has reported the kill.
    async fn inspect(&self, ctx: FaultContext<'_>) -> Result<Trace, Error> {
        let spec = &ctx.fault.spec;
        let seen = move |victim: &Victim, helper: &Pod| {
            let found = ctx.snapshot.and_then(|snapshot| victim.pod(snapshot));
            let confirmed = found.and_then(|found| harm(&self.task(spec, found).ok()?, found, helper));
            confirmed.or_else(|| Some(format!("in pod {}, {}", victim.name, helper::evidence(helper)?)))
        };
        helper::inspect(ctx, seen, self.no_harm).await
    }

    async fn undo(&self, ctx: FaultContext<'_>) -> Result<Undone, Error> {
        helper::delete_helpers(ctx).await
    }

    async fn recovery(&self, ctx: FaultContext<'_>) -> Result<Recovery, Error> {
        if has_unreported_kill(ctx.fault, ctx.snapshot()?, Time::now()) {
            return Ok(Recovery::NotYet("the kubelet has not reported the kill yet".to_owned()));
        }
        ctx.recovery()
    }
}

/// Until then the pod's status is from before the kill, and would read as healthy.
fn has_unreported_kill(fault: &Fault, snapshot: &Snapshot, now: Time) -> bool {
    let observed = fault.status.as_ref().and_then(|status| status.conditions.get(OBSERVED));
    let is_recent = observed.is_some_and(|observed| now.since(observed.last_transition_time) < KUBELET_LAG);
    let pods = fault.victims().iter().filter_map(|victim| victim.pod(snapshot));
    let mut ends = pods.flat_map(pod::container_statuses).filter_map(pod::last_termination);
    let is_reported = ends.any(|end| end.finished_at >= fault.metadata.creation_timestamp);
    fault.spec.r#type.kind().kills == Kills::Container && fault.holds(OBSERVED) && is_recent && !is_reported
}

/// A kill counts once the kubelet has seen it too. Exit 137 alone is no proof of its cause.
fn harm(task: &Task, victim: &Pod, helper: &Pod) -> Option<String> {
    let (name, evidence) = (victim.name_any(), helper::evidence(helper));
    let (Task::OomKill { container } | Task::CrashLoop { container, .. }) = task else {
        return evidence.map(|measured| format!("in pod {name}, {measured}"));
    };
    let status = pod::container_statuses(victim).find(|status| status.name == *container)?;
    // Both times are from the clock of the node that the two share.
    let began = helper.status.as_ref()?.start_time.as_ref()?;
    let end = pod::last_termination(status).filter(|end| end.finished_at.as_ref() >= Some(began))?;
    let reason = pod::termination_reason(end);
    let evidence = evidence.filter(|_| end.exit_code == KILLED || reason == "OOMKilled");
    let evidence = evidence
        .or((matches!(task, Task::OomKill { .. }) && reason == "OOMKilled").then_some("the runtime saw the kill"))?;
    Some(format!(
        "container {container} of pod {name} ended as {reason}: {evidence}"
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{objects::snapshot::Cached, testing};

    #[test]
    fn an_oom_kill_needs_a_new_termination_and_a_witness() {
        let is_observed = |reason: &str, second: u8, counted: bool| {
            let end = json!({"exitCode": 137, "reason": reason, "finishedAt": format!("2030-01-01T00:00:{second}Z")});
            let victim = testing::pod("web", json!({"lastState": {"terminated": end}}));
            let annotations = counted.then(|| json!({helper::EVIDENCE: "oom_kill rose"}));
            let helper =
                json!({"metadata": {"annotations": annotations}, "status": {"startTime": "2030-01-01T00:00:20Z"}});
            harm(
                &Task::OomKill {
                    container: "main".to_owned(),
                },
                &victim,
                &testing::object(helper),
            )
            .is_some()
        };
        assert!(is_observed("OOMKilled", 30, false) && is_observed("Error", 30, true));
        assert!(!is_observed("OOMKilled", 10, true) && !is_observed("Error", 30, false));
    }

    #[test]
    fn a_status_from_before_the_kill_is_no_recovery() {
        let at = |second: u8| format!("2030-01-01T00:00:{second}Z");
        let observed =
            json!({"type": OBSERVED, "status": "True", "reason": "", "message": "", "lastTransitionTime": at(25)});
        let fault = testing::object(json!({"metadata": {"creationTimestamp": at(20)},
            "spec": {"type": "crash-loop", "target": {"kind": "Deployment", "name": "web"}},
            "status": {"conditions": [observed], "victims": [{"name": "web-0", "uid": "web-0", "owner": ""}]}}));
        let waits = |ended: u8, now: u8| {
            let end = json!({"lastState": {"terminated": {"exitCode": 137, "finishedAt": at(ended)}}});
            let snapshot = Snapshot {
                pods: vec![Cached::share(testing::pod("web", end))],
                ..Snapshot::default()
            };
            has_unreported_kill(&fault, &snapshot, testing::object(json!(at(now))))
        };
        assert_eq!([waits(10, 26), waits(24, 26), waits(10, 40)], [true, false, false]);
    }
}
