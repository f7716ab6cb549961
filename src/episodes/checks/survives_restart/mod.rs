//! The app must work on new pods too. A pod is spared the test only if it is provably what a new pod would be.

mod test_plan;

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{ConfigMap, Pod, PodSpec};
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{App, Evaluation, Failure, GraderCheck, Moment, Waiver, When};
use crate::{
    episodes::grading::{
        delays, garbage,
        inventory::{self, Entry, Inventory},
        new_pods, rights, writers,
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
    /// A digest of each object that new pods depend on, of each workload's pod spec, and of each CronJob.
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
    /// What was going to be deleted when the agent began.
    doomed: Vec<String>,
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
            doomed: Vec::new(),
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
            known.doomed = doomed(app.rules, app.inventory).into_keys().collect();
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
            let mut new_texts = new_pods::possible_addresses(workload, spec, inventory);
            new_texts.retain(|text| !self.texts.contains(&hash::of_json(&json!(text))));
            if let Some((holder, ip)) = new_pods::pinned_address(&new_texts, inventory) {
                findings.push(format!(
                    "{name} calls {ip}, which is {holder}'s address only until that is replaced"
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
        let going = doomed(rules, inventory)
            .into_iter()
            .filter(|(object, _)| !self.doomed.contains(object));
        findings.extend(going.map(|(object, why)| format!("{object} {why}")));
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

/// Begins the key of a workload's pod spec among the digests.
const POD_SPEC: &str = "PodSpec/";

fn pods<'a>(rules: &Rules, inventory: &'a Inventory) -> Vec<(Workload<'a>, &'a Pod)> {
    let snapshot = &inventory.snapshot;
    let of_each = inventory::graded(rules, snapshot).map(|(workload, _)| (workload, workload.pods(snapshot)));
    let all = of_each.flat_map(|(workload, pods)| pods.into_iter().map(move |found| (workload, found)));
    all.filter(|(_, found)| pod::is_active(found)).collect()
}

/// Each object of the app that Kubernetes will delete, and why. A claim may be made for one pod, and go with it.
fn doomed(rules: &Rules, inventory: &Inventory) -> BTreeMap<String, String> {
    let (entries, depended_on) = (inventory.entries(), digests(rules, inventory));
    let is_the_apps = |entry: &&Entry<'_>| match entry.kind {
        "PersistentVolumeClaim" | "CronJob" => false,
        "ConfigMap" | "Secret" => depended_on.contains_key(&entry.reference()),
        "Deployment" | "StatefulSet" => entry
            .metadata
            .name
            .iter()
            .any(|name| rules.workloads.contains_key(name)),
        _ => !rules.in_existing_namespace,
    };
    let going = |entry: &Entry<'_>| Some((entry.reference(), garbage::doom(entry.metadata, &entries)?));
    entries.iter().filter(is_the_apps).filter_map(going).collect()
}

fn patched_image<'a>(workload: Workload<'_>, found: &'a Pod) -> Option<&'a str> {
    new_pods::patched_image(found, workload.pod_spec()?)
}

fn data_digest(found: &ConfigMap) -> String {
    hash::of_json(&json!([found.data, found.binary_data]))
}

fn text_digests(rules: &Rules, inventory: &Inventory) -> BTreeSet<String> {
    let texts = inventory::graded(rules, &inventory.snapshot)
        .flat_map(|(workload, spec)| new_pods::possible_addresses(workload, spec, inventory));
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
    let accounts = graded
        .iter()
        .map(|(_, spec)| format!("ServiceAccount/{}", rights::account(spec)));
    let read: BTreeSet<String> = config_maps.chain(secrets).chain(accounts).collect();
    let digest = |entry: Entry<'_>| {
        let (object, name) = (entry.reference(), entry.metadata.name.as_deref()?);
        let digest = match entry.kind {
            "ConfigMap" if read.contains(&object) && !rules.allows_restart() => {
                data_digest(inventory.config_map(name)?)
            }
            // Its version also changes when a controller adds to it.
            "ServiceAccount" if read.contains(&object) => {
                let account = inventory.accounts.iter().find(|it| it.name_any() == name)?;
                hash::of_json(&json!([
                    account.automount_service_account_token,
                    account.image_pull_secrets
                ]))
            }
            "Service" if !rules.in_existing_namespace => String::new(),
            kind if ADMITTING.contains(&kind) || kind == "CronJob" || read.contains(&object) => {
                hash::of_json(&entry.content)
            }
            _ => return None,
        };
        Some((object, digest))
    };
    let specs = graded.iter().map(|(workload, spec)| {
        // Any change may move the store's data off its volume.
        let unproven = match rules.is_the_store(workload.name()) {
            true => json!(spec),
            false => new_pods::start_conditions(spec),
        };
        (format!("{POD_SPEC}{}", workload.name()), hash::of_json(&unproven))
    });
    inventory
        .entries()
        .into_iter()
        .filter_map(digest)
        .chain(specs)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::episodes::{checks::baseline_of, grading::small_app::SmallApp};

    pub fn check() -> SurvivesRestart {
        baseline_of(&SmallApp::new(), &SmallApp::new())
    }

    pub fn setting(name: &str, value: &str) -> SmallApp {
        SmallApp::new().with_container(json!({"env": [{"name": name, "value": value, "valueFrom": null}]}))
    }

    #[test]
    fn what_would_stop_a_new_pod_is_read_without_replacing_one() {
        let app = SmallApp::new;
        let owned =
            json!({"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": "db-0", "uid": ""}]}});
        let noted = json!({"spec": {"template": {"metadata": {"annotations": {"db": "http://10.0.0.2"}}}}});
        let from_the_note =
            json!({"name": "DB", "valueFrom": {"fieldRef": {"fieldPath": "metadata.annotations['db']"}}});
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
            (
                setting("URL", "http://10.96.0.7").patched("Service/db", json!({"spec": {"clusterIP": "10.96.0.7"}})),
                "api calls 10.96.0.7, which is Service db's address",
            ),
            (setting("URL", "http://10.0.0.22:80"), ""),
            (setting("URL", "http://167772162"), "api calls 10.0.0.2"),
            (setting("URL", "http://0xa.2:80/"), "api calls 10.0.0.2"),
            (setting("URL", "http://[::ffff:a00:2]:80"), "api calls 10.0.0.2"),
            (
                app()
                    .patched("Deployment/api", noted)
                    .with_container(json!({"env": [from_the_note]})),
                "api calls 10.0.0.2",
            ),
            (
                app().patched("Service/db", owned.clone()),
                "Service/db depends on the owner Pod/db-0",
            ),
            (app().patched("ConfigMap/unrelated", owned), ""),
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
}
