//! `oom-kill`, `crash-loop` and `cpu-stress`: a helper beside each victim acts on one container's processes.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::{
    Applied, Attempt, Effect, Injector, Prepared, Site, Undone,
    helper::{self, Task},
    pods,
};
use crate::{
    crd::fault::{Fault, FaultSpec, FaultType},
    health::pod,
    safety::victims,
};

/// 128 and SIGKILL's number.
const KILLED: i32 = 137;

pub struct ProcessFault;

impl Injector for ProcessFault {
    fn prepare<'a>(&self, site: Site<'a>, others: &'a [Fault]) -> Attempt<'a, Prepared> {
        Box::pin(async move { pods::prepare(site, others, |victim| task(&site.fault.spec, victim).map(drop)) })
    }

    fn apply<'a>(&self, site: Site<'a>) -> Attempt<'a, Applied> {
        Box::pin(async move {
            if pods::is_moot(site).await? {
                return Ok(Applied::Moot);
            }
            Ok(helper::progress(&helper::attend(site, |victim| task(&site.fault.spec, victim), &[]).await?))
        })
    }

    fn confirm<'a>(&self, site: Site<'a>) -> Attempt<'a, Effect> {
        Box::pin(async move {
            if pods::is_moot(site).await? {
                return Ok(Effect::Moot);
            }
            let spec = &site.fault.spec;
            let pairs = helper::attend(site, |victim| task(spec, victim), &[]).await?;
            let seen = pairs.iter().find_map(|(victim, helper)| harm(&task(spec, victim).ok()?, victim, helper));
            Ok(seen.map_or(Effect::NotYet, Effect::Biting))
        })
    }

    fn undo<'a>(&self, site: Site<'a>) -> Attempt<'a, Undone> {
        Box::pin(helper::dismiss(site))
    }
}

fn task(spec: &FaultSpec, victim: &Pod) -> Result<Task, String> {
    let container = victims::container(spec.container.as_deref(), &victim.metadata, victim.spec.as_ref())?;
    Ok(match spec.r#type {
        FaultType::OomKill => Task::OomKill { container },
        FaultType::CpuStress => {
            Task::CpuStress { container, cores: spec.cores.and_then(|cores| cores.try_into().ok()).unwrap_or(1) }
        }
        _ => Task::CrashLoop { container },
    })
}

/// A kill counts once the kubelet has seen it too. Exit 137 alone is no proof of its cause.
fn harm(task: &Task, victim: &Pod, helper: &Pod) -> Option<String> {
    let (name, evidence) = (victim.name_any(), helper::evidence(helper));
    let (Task::OomKill { container } | Task::CrashLoop { container }) = task else {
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
    Some(format!("container {container} of pod {name} ended as {reason}: {evidence}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing;

    #[test]
    fn an_oom_kill_needs_a_new_termination_and_a_witness() {
        let bites = |reason: &str, second: u8, counted: bool| {
            let end = json!({"exitCode": 137, "reason": reason, "finishedAt": format!("2030-01-01T00:00:{second}Z")});
            let victim = testing::pod("web", json!({"lastState": {"terminated": end}}));
            let annotations = counted.then(|| json!({helper::EVIDENCE: "oom_kill rose"}));
            let helper =
                json!({"metadata": {"annotations": annotations}, "status": {"startTime": "2030-01-01T00:00:20Z"}});
            harm(&Task::OomKill { container: "main".to_owned() }, &victim, &testing::object(helper)).is_some()
        };
        assert!(bites("OOMKilled", 30, false) && bites("Error", 30, true));
        assert!(!bites("OOMKilled", 10, true) && !bites("Error", 30, false));
    }
}
