//! What can be read of whether a new pod would be like the one that runs.

use std::{
    collections::BTreeSet,
    net::{IpAddr, Ipv6Addr},
};

use k8s_openapi::api::core::v1::{Container, Pod, PodSpec, PodTemplateSpec};
use kube::ResourceExt;
use serde_json::{Value, json};
use url::Host;

use super::{inventory::Inventory, settings};
use crate::objects::{
    health::{Workload, pod},
    references,
};

/// A shorter text cannot be a pod's address, in any notation.
const SHORTEST_ADDRESS: usize = 8;

/// Each thing that a pod of this spec needs in order to start, and that is not there.
pub fn missing(spec: &PodSpec, inventory: &Inventory) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    search(&json!(spec), inventory, &mut found);
    let is_usable = |name: &str| {
        inventory
            .claim(name)
            .is_some_and(|claim| claim.metadata.deletion_timestamp.is_none())
    };
    found.extend(
        references::claims(spec)
            .filter(|name| !is_usable(name))
            .map(|name| format!("PersistentVolumeClaim {name}")),
    );
    // Kubernetes makes the default account again by itself.
    let account = spec
        .service_account_name
        .as_ref()
        .filter(|name| !["", "default"].contains(&name.as_str()));
    let lost = account.filter(|name| inventory.accounts.iter().all(|found| found.name_any() != **name));
    found.extend(lost.map(|name| format!("ServiceAccount {name}")));
    found
}

/// A pod's spec refers to ConfigMaps and Secrets under these six field names, all of one shape.
fn search(part: &Value, inventory: &Inventory, found: &mut BTreeSet<String>) {
    for item in part.as_array().into_iter().flatten() {
        search(item, inventory, found);
    }
    for (field, reference) in part.as_object().into_iter().flatten() {
        let name = reference["name"].as_str().or(reference["secretName"].as_str());
        let (kind, object) = match (field.as_str(), name) {
            ("configMap" | "configMapRef" | "configMapKeyRef", Some(name)) => {
                ("ConfigMap", json!(inventory.config_map(name)))
            }
            ("secret" | "secretRef" | "secretKeyRef", Some(name)) if inventory.secrets.is_some() => {
                ("Secret", json!(inventory.secret(name)))
            }
            _ => {
                search(reference, inventory, found);
                continue;
            }
        };
        let name = name.unwrap_or_default();
        if reference["optional"] == true {
            continue;
        }
        if object.is_null() {
            found.insert(format!("{kind} {name}"));
            continue;
        }
        let items = reference["items"].as_array().into_iter().flatten();
        let keys = items.chain([reference]).filter_map(|item| item["key"].as_str());
        let lost = keys.filter(|key| object["data"][key].is_null() && object["binaryData"][key].is_null());
        found.extend(lost.map(|key| format!("the key {key} of {kind} {name}")));
    }
}

/// An image that was set on the running pod, where its template has another.
pub fn patched_image<'a>(running: &'a Pod, template: &PodSpec) -> Option<&'a str> {
    let all = |spec: &'a PodSpec| spec.containers.iter().chain(spec.init_containers.iter().flatten());
    let wanted = template
        .containers
        .iter()
        .chain(template.init_containers.iter().flatten());
    let mut containers = running.spec.iter().flat_map(all);
    let patched = containers.find(|it| {
        wanted
            .clone()
            .any(|other| other.name == it.name && other.image != it.image)
    })?;
    patched.image.as_deref()
}

/// The keys of the labels on which the pod and its template differ.
pub fn relabelled(running: &Pod, template: &PodTemplateSpec) -> BTreeSet<String> {
    let wanted = template
        .metadata
        .as_ref()
        .and_then(|metadata| metadata.labels.clone())
        .unwrap_or_default();
    let keys = wanted.keys().chain(running.labels().keys());
    keys.filter(|key| wanted.get(*key) != running.labels().get(*key))
        .cloned()
        .collect()
}

/// Every text by which a pod of this spec could be told where another pod is.
pub fn possible_addresses(workload: Workload<'_>, spec: &PodSpec, inventory: &Inventory) -> BTreeSet<String> {
    let mut texts = BTreeSet::new();
    collect_texts(&json!([spec.host_aliases, spec.dns_config, spec.volumes]), &mut texts);
    for container in spec.containers.iter().chain(spec.init_containers.iter().flatten()) {
        collect_texts(
            &json!([container.command, container.args, container.lifecycle]),
            &mut texts,
        );
        let written = container
            .env
            .iter()
            .flatten()
            .filter_map(|variable| variable.value.clone());
        let resolved = settings::of(workload, container, inventory)
            .into_values()
            .filter_map(|setting| setting.value);
        texts.extend(written.chain(resolved));
    }
    texts.retain(|text| text.len() >= SHORTEST_ADDRESS);
    texts
}

fn collect_texts(part: &Value, texts: &mut BTreeSet<String>) {
    match part {
        Value::String(text) => drop(texts.insert(text.clone())),
        Value::Array(items) => items.iter().for_each(|item| collect_texts(item, texts)),
        Value::Object(fields) => fields.values().for_each(|field| collect_texts(field, texts)),
        _ => {}
    }
}

/// The running pod or the Service whose IP address stands in one of the texts, as `pod NAME`, and that address.
pub fn pinned_address<'a>(texts: &BTreeSet<String>, inventory: &'a Inventory) -> Option<(String, &'a str)> {
    let written = BTreeSet::from_iter(texts.iter().flat_map(|text| addresses_in(text)));
    let pods = inventory.snapshot.pods.iter().map(|seen| &seen.object);
    let of_pods = pods
        .filter(|it| pod::is_active(it) && it.spec.as_ref().is_none_or(|spec| spec.host_network != Some(true)))
        .filter_map(|it| Some((format!("pod {}", it.name_any()), it.status.as_ref()?.pod_ip.as_deref()?)));
    let of_services = (inventory.snapshot.services.iter()).filter_map(|it| {
        Some((
            format!("Service {}", it.name_any()),
            it.spec.as_ref()?.cluster_ip.as_deref()?,
        ))
    });
    of_pods
        .chain(of_services)
        .find(|(_, ip)| ip.parse().is_ok_and(|ip| written.contains(&ip)))
}

/// In every notation that a URL allows: `10.0.0.2` is also `167772162`, `0xa.2` and `[::ffff:a00:2]`.
fn addresses_in(text: &str) -> impl Iterator<Item = IpAddr> {
    let words = |joiners: &'static str| text.split(move |c: char| !c.is_ascii_alphanumeric() && !joiners.contains(c));
    let numbers = words(".").filter(|word| word.starts_with(|c: char| c.is_ascii_digit()));
    let v4 = numbers.filter_map(|word| match Host::parse(word) {
        Ok(Host::Ipv4(ip)) => Some(IpAddr::V4(ip)),
        _ => None,
    });
    v4.chain(words(".:").filter_map(|word| Some(word.parse::<Ipv6Addr>().ok()?.to_canonical())))
}

/// All of a pod's spec that a running pod does not prove: what its scheduling and its start depend on.
pub fn start_conditions(spec: &PodSpec) -> Value {
    let mut conditions = json!(spec);
    let of_a_container = |it: &Container| json!([it.lifecycle, it.volume_mounts]);
    conditions["containers"] = spec.containers.iter().map(of_a_container).collect();
    conditions
}
