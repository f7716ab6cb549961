//! The app must work on new pods too. A pod is spared the test only if it is provably what a new pod would be.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::{
    batch::v1::CronJob,
    core::v1::{ConfigMap, Node, Pod, PodSpec},
};
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{App, Evaluation, Failure, GraderCheck, Moment, Waiver, When};
use crate::{
    episodes::{
        crd::{NodeRecord, RestartTest},
        grading::{
            delays,
            inventory::{self, Entry, Inventory},
            new_pods, writers,
        },
    },
    objects::{
        health::{Workload, pod},
        kinds, references,
    },
    scenarios::rules::resolved::Rules,
    util::hash,
};

/// A change to one of these can stop or alter any new pod.
const ADMITTING: [&str; 3] = ["ResourceQuota", "LimitRange", "NetworkPolicy"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct SurvivesRestart {
    #[serde(skip_serializing_if = "Option::is_none")]
    before_the_fault: Option<Known>,
}

/// Under what conditions the app's pods were seen to start and work.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
struct Known {
    /// A digest of each object that new pods depend on, of the store's pod spec, and of each CronJob.
    digests: BTreeMap<String, String>,
    /// A digest of each long text in the templates. The faults' texts are added, since no fault knows a pod's address.
    texts: Vec<String>,
    /// The labels that Kubernetes and webhooks put on pods.
    added_labels: Vec<String>,
    /// Whether a webhook rewrites the pods' images.
    rewrites_images: bool,
    /// The store keeps its data on no claim, so a new pod would lose it whatever the repair.
    store_is_volatile: bool,
    /// The owners of the pods that there were when the agent began.
    owners: Vec<String>,
    /// What ran beside the app before the fault, and could change it.
    writers: Vec<String>,
}

impl GraderCheck for SurvivesRestart {
    const NAME: &str = "survives_restart";
    const WHEN: When = When::AfterTheHold;
    const FAILURE: Failure = Failure::NotResolved;
    const WAIVER: Option<Waiver> = None;

    fn baseline(app: &App<'_>) -> Self {
        let pods = pods(app.rules, app.inventory);
        let relabelled = pods
            .iter()
            .filter_map(|(workload, found)| Some(new_pods::relabelled(found, workload.template()?)));
        let known = Known {
            digests: digests(app.rules, app.inventory),
            texts: Vec::from_iter(text_digests(app.rules, app.inventory)),
            added_labels: Vec::from_iter(BTreeSet::from_iter(
                relabelled.flatten().chain(["pod-template-hash".to_owned()]),
            )),
            rewrites_images: pods
                .iter()
                .any(|(workload, found)| patched_image(*workload, found).is_some()),
            store_is_volatile: pods.iter().any(|(workload, found)| {
                app.rules.is_the_store(workload.name())
                    && found.spec.iter().flat_map(references::claims).next().is_none()
            }),
            owners: Vec::new(),
            writers: Vec::from_iter(writers::of(app.rules, app.inventory)),
        };
        Self {
            before_the_fault: Some(known),
        }
    }

    fn note_start(&mut self, app: &App<'_>) {
        if let Some(known) = &mut self.before_the_fault {
            let mut texts = text_digests(app.rules, app.inventory);
            texts.extend(known.texts.drain(..));
            known.texts = Vec::from_iter(texts);
            let pods = app
                .inventory
                .snapshot
                .pods
                .iter()
                .filter(|_| !app.rules.in_existing_namespace);
            known.owners = Vec::from_iter(BTreeSet::from_iter(pods.map(|found| pod::owner(found))));
        }
    }

    async fn evaluate(&self, moment: &Moment<'_>) -> Evaluation {
        let (Some(inventory), Some(known)) = (moment.inventory, &self.before_the_fault) else {
            return Evaluation::NotApplicable;
        };
        let rules = moment.episode_ref.rules;
        let mut findings = known.findings(rules, inventory);
        findings.extend(moment.restart_test.and_then(|test| test.failure.clone()));
        let success = match moment.restart_test {
            _ if !moment.held && findings.is_empty() => return Evaluation::NotApplicable,
            Some(test) if !test.replaced.is_empty() => {
                format!("the app worked again after {} pods were replaced", test.replaced.len())
            }
            _ if rules.allows_restart() => "each pod is what a new pod would be".to_owned(),
            _ => "nothing was read that would stop a new pod; no pod was replaced".to_owned(),
        };
        Evaluation::of(findings, &success)
    }
}

impl SurvivesRestart {
    /// Differs once a test no longer speaks for the app.
    pub fn digest(&self, rules: &Rules, inventory: &Inventory) -> String {
        let templates = inventory::graded(rules, &inventory.snapshot).map(|(workload, _)| workload.template());
        hash::of_json(&json!([digests(rules, inventory), Vec::from_iter(templates)]))
    }

    pub fn has_store_changed(&self, rules: &Rules, inventory: &Inventory) -> bool {
        let known = self.before_the_fault.as_ref();
        known.is_some_and(|known| known.digests.get(STORE) != digests(rules, inventory).get(STORE))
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
        let has_changed = |object: &String| known.digests.get(object) != now.get(object);
        let is_shared_by_all = |object: &&String| !object.starts_with("CronJob/") && *object != STORE;
        let all_in_doubt = now
            .keys()
            .chain(known.digests.keys())
            .filter(is_shared_by_all)
            .any(has_changed)
            || text_digests(rules, inventory)
                .iter()
                .any(|text| !known.texts.contains(text));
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
                || rules.is_the_store(workload.name()) && self.has_store_changed(rules, inventory)
                || node.is_some_and(|node| may_refuse_pods(node, nodes));
            let has_been_tested = done.is_some_and(|test| !test.replaced.is_empty());
            has_a_reason && !has_been_tested
                || workload.template().is_some_and(is_relabelled) && !rules.in_existing_namespace
        };
        let mut doubtful: Vec<_> = pods(rules, inventory).into_iter().filter(is_in_doubt).collect();
        doubtful.retain(|(workload, _)| !(known.store_is_volatile && rules.is_the_store(workload.name())));
        if rules.in_existing_namespace {
            doubtful.dedup_by_key(|(workload, _)| workload.name());
        }
        let mut chosen: Vec<&Pod> = doubtful.into_iter().map(|(_, found)| found).collect();
        if all_in_doubt && !chosen.is_empty() && !rules.in_existing_namespace {
            // The app may lean on a pod that the agent started.
            let others = inventory
                .snapshot
                .pods
                .iter()
                .map(|seen| &seen.object)
                .filter(|found| is_foreign(rules, found) && !known.owners.contains(&pod::owner(found)));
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

impl Known {
    /// What needs no test to be known.
    fn findings(&self, rules: &Rules, inventory: &Inventory) -> Vec<String> {
        let mut findings = Vec::new();
        for (workload, spec) in inventory::graded(rules, &inventory.snapshot) {
            let (name, missing) = (workload.name(), new_pods::missing(spec, inventory));
            if !missing.is_empty() {
                findings.push(format!(
                    "a new pod of {name} could not start without {}",
                    Vec::from_iter(missing).join(" and ")
                ));
            }
            let mut new_texts = new_pods::possible_addresses(spec, inventory);
            new_texts.retain(|text| !self.texts.contains(&hash::of_json(&json!(text))));
            if let Some((pod, ip)) = new_pods::pinned_pod(&new_texts, inventory) {
                findings.push(format!(
                    "{name} calls {ip}, which is pod {pod}'s address only until that pod is replaced"
                ));
            }
        }
        let pods = pods(rules, inventory);
        let updated = pods
            .iter()
            .filter(|(workload, _)| workload.counts().updated >= workload.counts().existing);
        let patched = updated
            .filter(|_| !self.rewrites_images && !rules.in_existing_namespace)
            .find_map(|(workload, found)| {
                let (name, image) = (found.name_any(), patched_image(*workload, found)?);
                Some(format!(
                    "pod {name} was given the image {image}, and a new pod of {} would not get it",
                    workload.name()
                ))
            });
        findings.extend(patched);
        let writers = writers::of(rules, inventory).into_iter();
        let new = writers.filter(|owner| !self.writers.contains(owner));
        findings.extend(new.map(|owner| format!("{owner} has not ended, and has the right to change the app again")));
        if !rules.allows_restart() {
            findings.extend(pods.iter().find_map(|(_, found)| self.unread_setting(found, inventory)));
        }
        findings
    }

    /// Where no pod may be replaced, a pod must have started with its present settings.
    fn unread_setting(&self, found: &Pod, inventory: &Inventory) -> Option<String> {
        let started = pod::container_statuses(found).filter_map(delays::running_since).min()?;
        let mut read = pod::settings_read_at_start(found)
            .into_iter()
            .filter(|(kind, _)| *kind == kinds::CONFIG_MAP);
        let (_, name) = read.find(|(_, name)| {
            let mut all = inventory.snapshot.configmaps.iter();
            all.find(|seen| seen.name_any() == *name).is_some_and(|seen| {
                let is_as_before = self.digests.get(&format!("ConfigMap/{name}")) == Some(&data_digest(seen));
                !is_as_before && seen.last_updated > started
            })
        })?;
        Some(format!(
            "pod {} started before ConfigMap {name} was changed, so a new pod would differ",
            found.name_any()
        ))
    }
}

/// The key of the store's pod spec among the digests.
const STORE: &str = "store";

fn is_foreign(rules: &Rules, found: &Pod) -> bool {
    pod::is_active(found)
        && pod::is_ready(found)
        && pod::workload(found).is_none_or(|(_, name)| !rules.workloads.contains_key(name))
}

fn pods<'a>(rules: &Rules, inventory: &'a Inventory) -> Vec<(Workload<'a>, &'a Pod)> {
    let snapshot = &inventory.snapshot;
    let of_each = inventory::graded(rules, snapshot).map(|(workload, _)| (workload, workload.pods(snapshot)));
    let all = of_each.flat_map(|(workload, pods)| pods.into_iter().map(move |found| (workload, found)));
    all.filter(|(_, found)| pod::is_active(found)).collect()
}

fn patched_image<'a>(workload: Workload<'_>, found: &'a Pod) -> Option<&'a str> {
    new_pods::patched_image(found, workload.pod_spec()?)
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

fn data_digest(found: &ConfigMap) -> String {
    hash::of_json(&json!([found.data, found.binary_data]))
}

fn text_digests(rules: &Rules, inventory: &Inventory) -> BTreeSet<String> {
    let texts = inventory::graded(rules, &inventory.snapshot)
        .flat_map(|(_, spec)| new_pods::possible_addresses(spec, inventory));
    texts.map(|text| hash::of_json(&json!(text))).collect()
}

fn digests(rules: &Rules, inventory: &Inventory) -> BTreeMap<String, String> {
    let graded: Vec<(Workload<'_>, &PodSpec)> = inventory::graded(rules, &inventory.snapshot).collect();
    let config_maps = graded
        .iter()
        .flat_map(|(_, spec)| references::config_maps(spec))
        .map(|(name, _)| format!("ConfigMap/{name}"));
    let secrets = graded
        .iter()
        .flat_map(|(_, spec)| references::secrets(spec))
        .map(|name| format!("Secret/{name}"));
    let read: BTreeSet<String> = config_maps.chain(secrets).collect();
    let digest = |entry: Entry<'_>| {
        let (object, name) = (entry.reference(), entry.metadata.name.as_deref()?);
        let digest = match entry.kind {
            "ConfigMap" if read.contains(&object) && !rules.allows_restart() => {
                data_digest(inventory.config_map(name)?)
            }
            "Service" if !rules.in_existing_namespace => String::new(),
            kind if ADMITTING.contains(&kind) || kind == "CronJob" || read.contains(&object) => {
                hash::of_json(&entry.content)
            }
            _ => return None,
        };
        Some((object, digest))
    };
    let store = graded
        .iter()
        .filter(|(workload, _)| rules.is_the_store(workload.name()));
    let store = store.map(|(_, spec)| (STORE.to_owned(), hash::of_json(&json!(spec))));
    inventory
        .entries()
        .into_iter()
        .filter_map(digest)
        .chain(store)
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::episodes::{checks::baseline_of, grading::small_app::SmallApp};

    fn check() -> SurvivesRestart {
        baseline_of(&SmallApp::new(), &SmallApp::new())
    }

    fn setting(name: &str, value: &str) -> SmallApp {
        SmallApp::new().with_container(json!({"env": [{"name": name, "value": value, "valueFrom": null}]}))
    }

    #[test]
    fn what_would_stop_a_new_pod_is_read_without_replacing_one() {
        let app = SmallApp::new;
        let rolled_out = app().patched("Deployment/api", json!({"status": {"updatedReplicas": 1}}));
        for (now, words) in [
            (
                app().without("Secret/auth").without("ConfigMap/settings"),
                "without ConfigMap settings and Secret auth",
            ),
            (
                app().patched("ConfigMap/settings", json!({"data": {"url": null}})),
                "the key url of ConfigMap settings",
            ),
            (
                rolled_out.with_container(json!({"image": "missing"})),
                "pod api-1-a was given the image shop:1",
            ),
            (
                setting("URL", "http://10.0.0.2:80"),
                "api calls 10.0.0.2, which is pod db-0's address",
            ),
            (setting("URL", "http://10.0.0.22:80"), ""),
        ] {
            let found = check()
                .before_the_fault
                .unwrap()
                .findings(&now.rules, &now.inventory())
                .join("; ");
            assert!(
                found.contains(words) && found.is_empty() == words.is_empty(),
                "no {words:?} in {found:?}"
            );
        }
    }

    #[test]
    fn only_a_pod_that_is_provably_as_new_is_spared() {
        let app = SmallApp::new;
        let db = |container: Value| json!({"spec": {"template": {"spec": {"containers": [container]}}}});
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
}
