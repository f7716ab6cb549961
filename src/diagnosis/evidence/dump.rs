//! Reads the objects that kubectl wrote to files, in place of a cluster.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::inventory::Inventory;
use crate::{
    cluster::readable,
    objects::{certificate::TlsSecret, kinds},
    util::{
        clock::Time,
        input::{self, Invalid},
    },
};

/// Each kind that is read, with its group and its plural.
const KINDS: [(&str, &str, &str); 21] = [
    ("Pod", "", "pods"),
    ("Node", "", "nodes"),
    ("Namespace", "", "namespaces"),
    ("Service", "", "services"),
    ("ConfigMap", "", "configmaps"),
    ("Secret", "", "secrets"),
    ("Event", "", "events"),
    ("ResourceQuota", "", "resourcequotas"),
    ("PersistentVolumeClaim", "", "persistentvolumeclaims"),
    ("Deployment", "apps", "deployments"),
    ("StatefulSet", "apps", "statefulsets"),
    ("DaemonSet", "apps", "daemonsets"),
    ("ReplicaSet", "apps", "replicasets"),
    ("ControllerRevision", "apps", "controllerrevisions"),
    ("Job", "batch", "jobs"),
    ("CronJob", "batch", "cronjobs"),
    ("Ingress", "networking.k8s.io", "ingresses"),
    ("IngressClass", "networking.k8s.io", "ingressclasses"),
    ("PodDisruptionBudget", "policy", "poddisruptionbudgets"),
    ("HorizontalPodAutoscaler", "autoscaling", "horizontalpodautoscalers"),
    ("StackableScaler", "autoscaling.stackable.tech", "stackablescalers"),
];
/// The fields that say what has happened. A deletion time or an expiry can lie in the future.
const PAST: [&str; 8] = [
    "creationTimestamp",
    "lastTimestamp",
    "eventTime",
    "lastObservedTime",
    "lastTransitionTime",
    "lastHeartbeatTime",
    "finishedAt",
    "renewTime",
];

#[derive(Default)]
pub struct Dump {
    /// By kind, namespace and name, so that an object which two files have counts once.
    objects: BTreeMap<(&'static str, String, String), Value>,
    /// The latest time that any object tells of.
    pub latest: Time,
}

impl Dump {
    /// `namespace` is for the objects that name none.
    pub fn add(&mut self, bytes: &[u8], namespace: &str) -> Result<(), Invalid> {
        for (index, object) in input::flatten_lists(input::printed_documents(bytes)?)
            .into_iter()
            .enumerate()
        {
            self.keep(object, namespace)
                .map_err(|invalid| Invalid::new("", format!("object {}: {invalid}", index + 1)))?;
        }
        Ok(())
    }

    fn keep(&mut self, mut object: Value, namespace: &str) -> Result<(), Invalid> {
        let written = object["kind"]
            .as_str()
            .ok_or_else(|| Invalid::new("", "not a Kubernetes object: it has no kind"))?;
        self.latest = self.latest.max(latest(&object));
        let group = object["apiVersion"]
            .as_str()
            .map(|version| version.rsplit_once('/').map_or("", |(group, _)| group));
        let is_it = |(kind, its, _): &&(&str, &str, &str)| {
            kind.eq_ignore_ascii_case(written.trim()) && group.is_none_or(|it| it == *its)
        };
        let Some((kind, ..)) = KINDS.iter().find(is_it) else {
            return Ok(());
        };
        if *kind != written {
            return Err(Invalid::new("kind", input::unknown("kind", written, &[kind])));
        }
        let name = object["metadata"]["name"]
            .as_str()
            .ok_or_else(|| Invalid::new("metadata.name", "this field is required"))?;
        let (name, namespace) = (
            name.to_owned(),
            object["metadata"]["namespace"].as_str().unwrap_or(namespace).to_owned(),
        );
        object["metadata"]["namespace"] = namespace.clone().into();
        // What is read here has been the same in every version of these kinds.
        object.as_object_mut().map(|fields| fields.remove("apiVersion"));
        self.objects.insert((kind, namespace, name), object);
        Ok(())
    }

    /// A kind of which there is no object counts as not read, so nothing is concluded from its absence.
    pub fn inventory(self) -> Result<Inventory, Invalid> {
        let present: BTreeSet<&str> = self.objects.keys().map(|(kind, ..)| *kind).collect();
        let has_replicas = |object: &Value| object["status"]["replicas"].as_u64() > Some(0);
        if present.is_empty() || !present.contains("Pod") && self.objects.values().any(has_replicas) {
            return Err(Invalid::new("", "the input holds no pods"));
        }
        let mut inventory = Inventory::default();
        for ((kind, namespace, name), object) in self.objects {
            place(&mut inventory, kind, &object)
                .map_err(|invalid| Invalid::new("", format!("{kind} {namespace}/{name}: {invalid}")))?;
        }
        let absent = KINDS.iter().filter(|(kind, ..)| !present.contains(kind));
        inventory.objects.history.unreadable = absent.map(|(.., plural)| (*plural).to_owned()).collect();
        Ok(inventory)
    }
}

fn latest(value: &Value) -> Time {
    let of_field = |(key, field): (&String, &Value)| match PAST.contains(&key.as_str()) {
        true => Deserialize::deserialize(field).unwrap_or_default(),
        false if ["annotations", "data", "spec"].contains(&key.as_str()) => Time::default(),
        false => latest(field),
    };
    let of_fields = value.as_object().into_iter().flatten().map(of_field);
    of_fields
        .chain(value.as_array().into_iter().flatten().map(latest))
        .max()
        .unwrap_or_default()
}

/// In two steps, so that an error names its field.
fn decode<K: DeserializeOwned>(object: &Value) -> Result<K, Invalid> {
    input::decode(&readable::decode(object).map_err(|error| Invalid::new("", error.to_string()))?)
}

fn place(inventory: &mut Inventory, kind: &str, object: &Value) -> Result<(), Invalid> {
    let all = &mut inventory.objects;
    let others = &mut all.history.other_kinds;
    match kind {
        "Pod" => all.pods.push(decode(object)?),
        "Node" => all.nodes.push(decode(object)?),
        "Namespace" => inventory.namespaces.push(decode(object)?),
        "Service" => all.services.push(decode(object)?),
        "Event" => all.events.push(decode(object)?),
        "ResourceQuota" => all.history.quotas.push(decode(object)?),
        "PersistentVolumeClaim" => others.claims.push(decode(object)?),
        "Deployment" => all.deployments.push(decode(object)?),
        "StatefulSet" => all.statefulsets.push(decode(object)?),
        "DaemonSet" => others.daemonsets.push(decode(object)?),
        "ReplicaSet" => all.history.replica_sets.push(decode(object)?),
        "ControllerRevision" => all.history.controller_revisions.push(decode(object)?),
        "Job" => others.jobs.push(decode(object)?),
        "CronJob" => others.cronjobs.push(decode(object)?),
        "Ingress" => others.ingresses.push(decode(object)?),
        "IngressClass" => others
            .ingress_classes
            .get_or_insert_default()
            .push(decode(&object["metadata"]["name"])?),
        "PodDisruptionBudget" => others.budgets.push(decode(object)?),
        "HorizontalPodAutoscaler" => all.hpas.push(decode(object)?),
        "StackableScaler" => all.scalers.push(decode(object)?),
        "ConfigMap" => {
            inventory
                .settings
                .push((kinds::CONFIG_MAP, decode(&object["metadata"])?));
            all.configmaps.push(decode(object)?);
        }
        // People blank a Secret's values before they share a dump, and a decoder's error could quote one.
        _ => {
            let secret = decode::<Secret>(object).ok();
            let read = secret.iter().map(|it| {
                (
                    (it.namespace().unwrap_or_default(), it.name_any()),
                    TlsSecret::of(Some(it)),
                )
            });
            inventory
                .tls_secrets
                .extend(read.filter(|(_, read)| matches!(read, TlsSecret::Holds(_))));
            inventory.settings.push((kinds::SECRET, decode(&object["metadata"])?));
        }
    }
    Ok(())
}
