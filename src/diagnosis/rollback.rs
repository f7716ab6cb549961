//! Which revision to go back to: the last that was healthy, which need not be the previous one.

use serde_json::Value;

use super::Case;
use crate::{
    health::{
        Workload, pod,
        revisions::{self, Revision},
    },
    model::{
        action::{Action, RolloutUndo},
        finding::{Finding, Repair},
        kinds,
    },
};

/// The kubelet's and the scheduler's reasons for a pod that does not come up.
const FAILURES: [&str; 4] = ["BackOff", "Failed", "FailedScheduling", "FailedMount"];

/// A restart makes a revision, and changes nothing.
pub fn release(revision: &Revision) -> Value {
    let mut template = revision.template.clone();
    if let Some(metadata) = template["metadata"].as_object_mut() {
        metadata.remove("creationTimestamp");
        let annotations = metadata.entry("annotations").or_insert(serde_json::json!({}));
        annotations.as_object_mut().map(|all| all.remove("kubectl.kubernetes.io/restartedAt"));
    }
    template
}

pub fn target(case: &Case<'_>, workload: Workload<'_>) -> Result<Revision, String> {
    let mut earlier = case.revisions(workload);
    let current = earlier.pop().ok_or("its revisions cannot be read")?;
    let is_known = |revision: &Revision| case.memory.healthy.contains(&revision.name);
    let is_the_same = |revision: &Revision| release(revision) == release(&current);
    if is_known(&current) || earlier.iter().any(|revision| is_known(revision) && is_the_same(revision)) {
        return Err("this release has been healthy, so the cause lies elsewhere".to_owned());
    }
    let failed: Vec<Value> = (earlier.iter())
        .filter(|revision| case.memory.failed.contains(&revision.name) && !is_known(revision))
        .map(release)
        .collect();
    earlier.retain(|revision| !is_the_same(revision) && !failed.contains(&release(revision)));

    let pods = workload.pods(case.snapshot);
    let serves = |revision: &Revision| {
        let mut own = pods.iter().filter(|found| revisions::of_pod(found) == Some(&revision.name));
        own.any(|found| pod::is_active(found) && pod::is_ready(found) && pod::restarts(found) == 0)
    };
    // A Deployment's pods are named after their ReplicaSet, and their events outlast them.
    let left_warnings = |revision: &Revision| {
        let prefix = format!("{}-", revision.name);
        let events = case.events(|kind, name| kind == kinds::POD.name && name.starts_with(&prefix));
        events.iter().any(|event| FAILURES.contains(&&*event.reason) || event.message.contains("will be restarted"))
    };
    let rank = |revision: &Revision| {
        let is_proven = is_known(revision) || serves(revision);
        (is_proven, is_proven || !left_warnings(revision), revision.number)
    };
    earlier.into_iter().max_by_key(rank).ok_or_else(|| "it has no earlier release that may work".to_owned())
}

pub fn propose(case: &Case<'_>, workload: Workload<'_>, finding: Finding) -> Finding {
    let to = |revision: &Revision| {
        let (deployment, revision) = (workload.name().to_owned(), revision.number.try_into().ok());
        Action::RolloutUndo(RolloutUndo { deployment, revision })
    };
    match target(case, workload) {
        Ok(revision) => {
            let finding = finding.repairing(Repair::RollBack, to(&revision), case.revisions(workload).last().map(to));
            Finding { then: case.free_stuck_pods(workload), ..finding }
        }
        Err(why) => finding.hindered(why),
    }
}
