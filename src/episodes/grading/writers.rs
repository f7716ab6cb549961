//! What still runs beside the app, and has the right to change it. A repair that it may undo is not known to last.

use std::collections::BTreeSet;

use k8s_openapi::api::{batch::v1::Job, core::v1::PodSpec};
use kube::ResourceExt;
use serde_json::json;

use super::{
    inventory::{Inventory, is_suspended},
    rights,
};
use crate::{
    objects::health::{Workload, pod},
    scenarios::rules::resolved::Rules,
};

/// Each as `Kind/name`.
pub fn of(rules: &Rules, inventory: &Inventory) -> BTreeSet<String> {
    let snapshot = &inventory.snapshot;
    let jobs = inventory.jobs.iter().filter(|job| may_still_run(job));
    let jobs = jobs.filter_map(|job| Some((format!("Job/{}", job.name_any()), template(job)?)));
    let beside =
        Workload::all(snapshot).filter(|it| !rules.workloads.contains_key(it.name()) && it.counts().wanted > 0);
    let beside = beside.filter_map(|it| Some((format!("{}/{}", it.kind().name, it.name()), it.pod_spec()?)));
    let is_graded = |found| pod::workload(found).is_some_and(|(_, name)| rules.workloads.contains_key(name));
    let pods = snapshot
        .pods
        .iter()
        .filter(|found| pod::is_active(found) && !is_graded(found));
    let pods = pods.filter_map(|found| Some((pod::owner(found), found.spec.as_ref()?)));
    // The Jobs were listed a moment before the pods.
    let is_listed = |name| inventory.jobs.iter().any(|job| job.name_any() == name);
    let pods = pods.filter(|(owner, _)| owner.strip_prefix("Job/").map(str::to_owned).is_none_or(is_listed));
    let scheduled = inventory.jobs.iter().filter(|job| is_an_ordinary_run(job, inventory));
    let scheduled = BTreeSet::from_iter(scheduled.map(|job| format!("Job/{}", job.name_any())));
    let all = jobs.chain(beside).chain(pods);
    all.filter(|(owner, spec)| !scheduled.contains(owner) && rights::may_write(spec, inventory))
        .map(|(owner, _)| owner)
        .collect()
}

fn template(job: &Job) -> Option<&PodSpec> {
    job.spec.as_ref()?.template.spec.as_ref()
}

fn may_still_run(job: &Job) -> bool {
    let mut conditions = job.status.iter().flat_map(|status| status.conditions.iter().flatten());
    !conditions.any(|it| ["Complete", "Failed", "Suspended"].contains(&&*it.type_) && it.status == "True")
}

/// The grader runs a CronJob's template to see what it does, which speaks for this run too.
fn is_an_ordinary_run(job: &Job, inventory: &Inventory) -> bool {
    inventory.cron_jobs.iter().any(|cron_job| {
        let spec = json!(cron_job.spec);
        !is_suspended(cron_job) && spec["jobTemplate"]["spec"]["template"]["spec"] == json!(template(job))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::episodes::grading::small_app::SmallApp;

    #[test]
    fn only_what_may_write_and_has_not_ended_and_is_no_ordinary_run_is_a_writer() {
        let runs_as = |account: &str| json!({"template": {"spec": {"serviceAccountName": account, "containers": []}}});
        let job = |account, status: Value| json!({"kind": "Job", "metadata": {"name": "j"}, "spec": runs_as(account), "status": status});
        let cron_job = |suspend: bool| json!({"kind": "CronJob", "metadata": {"name": "c"}, "spec": {"suspend": suspend, "jobTemplate": {"spec": runs_as("api")}}});
        let patching = json!({"rules": [{"apiGroups": [""], "resources": ["services"], "verbs": ["patch"]}]});
        let app = || SmallApp::new().patched("Role/reader", patching.clone());
        let running = || app().with(job("api", json!({})));
        for (app, is_one) in [
            (running(), true),
            (running().with(cron_job(true)), true),
            (running().with(cron_job(false)), false),
            (app().with(job("other", json!({}))), false),
            (
                app().with(job(
                    "api",
                    json!({"conditions": [{"type": "Complete", "status": "True"}]}),
                )),
                false,
            ),
            (SmallApp::new().with(job("api", json!({}))), false),
        ] {
            assert_eq!(
                Vec::from_iter(of(&app.rules, &app.inventory())),
                Vec::from_iter(is_one.then_some("Job/j"))
            );
        }
    }
}
