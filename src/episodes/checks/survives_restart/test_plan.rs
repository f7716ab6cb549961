//! Which pods the grader must replace, and which CronJobs it must run, to know that a repair lasts.

use k8s_openapi::api::{
    batch::v1::CronJob,
    core::v1::{Node, Pod},
};
use kube::ResourceExt;
use serde_json::json;

use super::{POD_SPEC, SurvivesRestart, digests, pods, text_digests};
use crate::{
    episodes::{
        crd::{NodeRecord, RestartTest},
        grading::{
            inventory::{self, Inventory},
            new_pods,
        },
    },
    objects::{
        health::{Workload, pod},
        labels,
    },
    scenarios::rules::resolved::Rules,
    util::hash,
};

impl SurvivesRestart {
    /// Differs once a test no longer speaks for the app.
    pub fn digest(&self, rules: &Rules, inventory: &Inventory) -> String {
        let templates = inventory::graded(rules, &inventory.snapshot).map(|(workload, _)| workload.template());
        hash::of_json(&json!([digests(rules, inventory), Vec::from_iter(templates)]))
    }

    pub fn may_store_have_changed(&self, rules: &Rules, inventory: &Inventory) -> bool {
        let (Some(known), Some(store)) = (&self.before_the_fault, &rules.traffic.read) else {
            return false;
        };
        let key = format!("{POD_SPEC}{}", store.workload);
        let spec = Workload::named(&inventory.snapshot, &store.workload).and_then(Workload::pod_spec);
        known.digests.get(&key) != digests(rules, inventory).get(&key)
            || spec.is_some_and(|it| rules.may_have_a_shell(it))
    }

    /// `done` is the test so far, if nothing has changed since it began.
    pub fn pods_to_replace<'a>(
        &self,
        rules: &Rules,
        nodes: &[NodeRecord],
        inventory: &'a Inventory,
        done: Option<&RestartTest>,
    ) -> Vec<&'a Pod> {
        let Some(known) = self.before_the_fault.as_ref().filter(|_| rules.allows_restart()) else {
            return Vec::new();
        };
        let now = digests(rules, inventory);
        let has_changed = |object: &str| known.digests.get(object) != now.get(object);
        let is_shared_by_all = |object: &&String| !object.starts_with("CronJob/") && !object.starts_with(POD_SPEC);
        let all_in_doubt = now
            .keys()
            .chain(known.digests.keys())
            .filter(is_shared_by_all)
            .any(|object| has_changed(object))
            || text_digests(rules, inventory)
                .iter()
                .any(|text| !known.texts.contains(text))
            || may_have_been_changed_from_a_shell(rules, inventory);
        let is_in_doubt = |(workload, found): &(Workload<'_>, &Pod)| {
            let is_relabelled = |template| {
                new_pods::relabelled(found, template)
                    .iter()
                    .any(|key| !known.added_labels.contains(key))
            };
            let node = inventory
                .snapshot
                .nodes
                .iter()
                .find(|node| pod::node_name(found) == node.metadata.name.as_deref());
            let has_a_reason = all_in_doubt
                || has_changed(&format!("{POD_SPEC}{}", workload.name()))
                || node.is_some_and(|node| may_refuse_pods(node, nodes));
            let has_been_tested = done.is_some_and(|test| !test.replaced.is_empty());
            has_a_reason && !has_been_tested
                || workload.template().is_some_and(is_relabelled) && !rules.in_existing_namespace
        };
        let mut doubtful: Vec<_> = pods(rules, inventory).into_iter().filter(is_in_doubt).collect();
        doubtful.retain(|(workload, _)| !(known.store_is_volatile && rules.is_the_store(workload.name())));
        doubtful.retain(|(workload, _)| !labels::is_third_party(workload.name()));
        if rules.in_existing_namespace {
            doubtful.dedup_by_key(|(workload, _)| workload.name());
        }
        let mut chosen: Vec<&Pod> = doubtful.into_iter().map(|(_, found)| found).collect();
        if all_in_doubt && !chosen.is_empty() && !rules.in_existing_namespace {
            // The app may lean on a pod that the agent started, or on a program that it left running in the toolbox.
            let others = inventory
                .snapshot
                .pods
                .iter()
                .map(|seen| &seen.object)
                .filter(|found| is_foreign(rules, found))
                .filter(|found| !known.owners.contains(&pod::owner(found)) || is_the_toolbox(found));
            chosen.extend(others);
        }
        chosen
    }

    /// Those that are due to run, and that were not seen to be harmless before the fault.
    pub fn cron_jobs_to_run<'a>(&self, rules: &Rules, inventory: &'a Inventory) -> Vec<&'a CronJob> {
        let Some(known) = self.before_the_fault.as_ref().filter(|_| !rules.in_existing_namespace) else {
            return Vec::new();
        };
        let now = digests(rules, inventory);
        let is_in_doubt = |found: &&CronJob| {
            let (name, object) = (found.name_any(), format!("CronJob/{}", found.name_any()));
            let is_suspect = rules.recurring == Some(name) || known.digests.get(&object) != now.get(&object);
            is_suspect && !inventory::is_suspended(found)
        };
        inventory.cron_jobs.iter().filter(is_in_doubt).collect()
    }
}

/// kubectl leaves no sign that it has run a program. In a control there was nothing to mend that way.
fn may_have_been_changed_from_a_shell(rules: &Rules, inventory: &Inventory) -> bool {
    let ready = inventory.snapshot.pods.iter().filter(|found| pod::is_ready(found));
    !rules.control
        && ready
            .filter_map(|found| found.spec.as_ref())
            .any(|spec| rules.may_have_a_shell(spec))
}

fn is_the_toolbox(found: &Pod) -> bool {
    pod::workload(found).is_some_and(|(_, name)| name == labels::TOOLBOX)
}

fn is_foreign(rules: &Rules, found: &Pod) -> bool {
    pod::is_active(found)
        && pod::is_ready(found)
        && pod::workload(found).is_none_or(|(_, name)| !rules.workloads.contains_key(name))
}

/// For a node that the episode may change.
fn may_refuse_pods(node: &Node, records: &[NodeRecord]) -> bool {
    let spec = node.spec.clone().unwrap_or_default();
    let mut records = records.iter().filter(|record| record.name == node.name_any());
    records.any(|record| {
        spec.unschedulable == Some(true)
            || spec.taints.iter().flatten().next().is_some()
            || record.labels != *node.labels()
    })
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::episodes::{
        checks::{
            baseline_of,
            survives_restart::tests::{check, setting},
        },
        grading::small_app::SmallApp,
    };

    #[test]
    fn only_a_pod_that_is_provably_as_new_is_spared() {
        let app = SmallApp::new;
        let db = |container: Value| json!({"spec": {"template": {"spec": {"containers": [container]}}}});
        let api_pods = |spec: Value| app().patched("Deployment/api", json!({"spec": {"template": {"spec": spec}}}));
        let quota = json!({"kind": "ResourceQuota", "metadata": {"name": "team"}});
        for (now, replaced) in [
            (
                app().with_container(json!({"resources": {"limits": {"memory": "1Gi"}}})),
                "",
            ),
            (setting("MAX_RATE", "60"), ""),
            (app().patched("ConfigMap/unrelated", json!({"data": {"a": "b"}})), ""),
            (setting("URL", "http://167772162"), "api-1-a db-0"),
            (app().patched("ConfigMap/settings", json!({})), "api-1-a db-0"),
            (app().with(quota), "api-1-a db-0"),
            (api_pods(json!({"initContainers": [{"name": "await"}]})), "api-1-a"),
            (api_pods(json!({"affinity": {"podAffinity": {}}})), "api-1-a"),
            (
                app().patched(
                    "StatefulSet/db",
                    db(json!({"name": "main", "env": [{"name": "DIR", "value": "/tmp"}]})),
                ),
                "db-0",
            ),
            (
                app().patched("Pod/api-1-a", json!({"metadata": {"labels": {"may-call": "db"}}})),
                "api-1-a",
            ),
        ] {
            let inventory = now.inventory();
            let chosen = check().pods_to_replace(&now.rules, &[], &inventory, None);
            assert_eq!(
                Vec::from_iter(chosen.iter().map(|found| found.name_any())).join(" "),
                replaced
            );
        }
    }

    #[test]
    fn a_store_that_never_had_a_claim_is_not_emptied_by_the_test() {
        let volatile = SmallApp::new().patched("Pod/db-0", json!({"spec": {"volumes": null}}));
        let inventory = volatile.clone().patched("ConfigMap/settings", json!({})).inventory();
        let chosen = baseline_of::<SurvivesRestart>(&volatile, &volatile).pods_to_replace(
            &volatile.rules,
            &[],
            &inventory,
            None,
        );
        assert_eq!(Vec::from_iter(chosen.iter().map(|found| found.name_any())), ["api-1-a"]);
    }

    #[test]
    fn in_a_teams_namespace_no_pod_is_replaced_without_leave() {
        let mut now = setting("URL", "http://elsewhere");
        now.rules.in_existing_namespace = true;
        assert!(
            check()
                .pods_to_replace(&now.rules, &[], &now.inventory(), None)
                .is_empty()
        );
    }

    #[test]
    fn a_cron_job_is_run_whatever_its_name_or_schedule_unless_it_is_suspended() {
        let job = |name: &str, suspend: bool| json!({"kind": "CronJob", "metadata": {"name": name}, "spec": {"schedule": "0 0 1 1 *", "suspend": suspend, "jobTemplate": {}}});
        let before = SmallApp::new().with(job("backup", false));
        let inventory = before
            .clone()
            .with(job("copy", false))
            .with(job("stopped", true))
            .inventory();
        let due = baseline_of::<SurvivesRestart>(&before, &before).cron_jobs_to_run(&before.rules, &inventory);
        assert_eq!(Vec::from_iter(due.iter().map(|found| found.name_any())), ["copy"]);
    }

    #[test]
    fn every_pod_is_replaced_where_an_image_may_have_a_shell() {
        let replaced = |own_image: &str, control| {
            let mut app = SmallApp::new();
            app.rules.variables.insert("image".to_owned(), own_image.to_owned());
            app.rules.control = control;
            let check: SurvivesRestart = baseline_of(&app, &app);
            check.pods_to_replace(&app.rules, &[], &app.inventory(), None).len()
        };
        assert_eq!(
            [
                replaced("shop:1", false),
                replaced("other", false),
                replaced("other", true)
            ],
            [0, 2, 0]
        );
    }
}
