//! Compares a reused app with its baseline. Kubernetes gives an object a new resource version with each change, so an
//! object is untouched if it and all that it owns have the versions that they had.

use std::collections::BTreeMap;

use k8s_openapi::{api::core::v1::PodSpec, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use serde::Deserialize;
use serde_json::json;

use crate::{
    actions::types::Manifest,
    episodes::crd::Digests,
    objects::{
        kinds::{self, Kind},
        references,
    },
    util::hash,
};

/// Kubernetes makes these in each namespace, and again if they are deleted.
pub const MADE_BY_KUBERNETES: [&str; 2] = ["ConfigMap/kube-root-ca.crt", "ServiceAccount/default"];

pub struct Object {
    pub kind: Kind,
    pub metadata: ObjectMeta,
}

impl Object {
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn reference(&self) -> String {
        reference(self.kind, self.name())
    }
}

pub fn reference(kind: Kind, name: &str) -> String {
    format!("{}/{name}", kind.name)
}

/// The objects by the one at the top of their owners. A StatefulSet's claims go with it, though it does not own them.
pub fn by_owner(objects: &[Object]) -> BTreeMap<String, Vec<&Object>> {
    let owner = |object: &Object| {
        let uid = object
            .metadata
            .owner_references
            .iter()
            .flatten()
            .next()
            .map(|it| &it.uid);
        let stem = object.name().rsplit_once('-').map_or("", |(stem, _)| stem);
        objects.iter().find(|other| match uid {
            Some(uid) => other.metadata.uid.as_ref() == Some(uid),
            None => {
                (object.kind, other.kind) == (kinds::CLAIM, kinds::STATEFUL_SET)
                    && stem.ends_with(&format!("-{}", other.name()))
            }
        })
    };
    let mut groups: BTreeMap<String, Vec<&Object>> = BTreeMap::new();
    for object in objects {
        // An agent can make owners a ring.
        let top = std::iter::successors(Some(object), |it| owner(it)).take(4).last();
        groups
            .entry(top.unwrap_or(object).reference())
            .or_default()
            .push(object);
    }
    groups
}

pub fn versions(group: &[&Object]) -> String {
    let versions = BTreeMap::from_iter(group.iter().map(|it| (it.reference(), &it.metadata.resource_version)));
    hash::of_json(&json!(versions))
}

/// A digest for each object that a later episode could use. A workload's covers the settings that its pods read.
pub fn manifests(all: &[Manifest], image: &str) -> BTreeMap<String, String> {
    let digest = |manifest: &Manifest| match manifest.kind {
        kinds::SERVICE | kinds::CONFIG_MAP | kinds::SECRET => Some(hash::of_json(&manifest.object)),
        kinds::DEPLOYMENT | kinds::STATEFUL_SET => {
            let spec: PodSpec = Deserialize::deserialize(&manifest.object["spec"]["template"]["spec"]).ok()?;
            let is_read = |other: &&Manifest| match other.kind {
                kinds::CONFIG_MAP => references::config_maps(&spec).any(|(name, _)| name == other.name),
                kinds::SECRET => references::secrets(&spec).any(|name| name == other.name),
                _ => false,
            };
            let settings = Vec::from_iter(all.iter().filter(is_read).map(|it| &it.object));
            can_start_anew(&spec, image).then(|| hash::of_json(&json!([manifest.object, settings])))
        }
        _ => None,
    };
    let own = all
        .iter()
        .filter_map(|it| Some((reference(it.kind, &it.name), digest(it)?)));
    own.chain(MADE_BY_KUBERNETES.map(|name| (name.to_owned(), String::new())))
        .collect()
}

/// Whether the pod's only state is that of one program of the sample app.
fn can_start_anew(spec: &PodSpec, image: &str) -> bool {
    let [container] = &spec.containers[..] else {
        return false;
    };
    let runs = |role: &str| {
        container
            .args
            .as_ref()
            .is_some_and(|args| *args == ["sample-app", role])
    };
    container.image.as_deref() == Some(image)
        && container.command.is_none()
        && ["frontend", "api", "store"].into_iter().any(runs)
        && spec.init_containers.iter().flatten().next().is_none()
        && spec.volumes.iter().flatten().next().is_none()
}

pub fn baseline(manifests: BTreeMap<String, String>, objects: &[Object]) -> BTreeMap<String, Digests> {
    let groups = by_owner(objects);
    let with_versions = manifests.into_iter().filter_map(|(name, manifest)| {
        let versions = versions(groups.get(&name)?);
        Some((name, Digests { manifest, versions }))
    });
    with_versions.collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::object;

    /// Each as its kind, its name and its owner's name.
    fn app() -> Vec<Object> {
        let made = |(kind, name, owner): (Kind, &str, &str)| {
            let owners = (!owner.is_empty()).then(|| json!([{"apiVersion": "", "kind": "", "name": "", "uid": owner}]));
            let metadata =
                object(json!({"name": name, "uid": name, "resourceVersion": "1", "ownerReferences": owners}));
            Object { kind, metadata }
        };
        Vec::from(
            [
                (kinds::DEPLOYMENT, "api", ""),
                (kinds::REPLICA_SET, "api-1", "api"),
                (kinds::POD, "api-1-a", "api-1"),
                (kinds::STATEFUL_SET, "db", ""),
                (kinds::POD, "db-0", "db"),
                (kinds::CLAIM, "data-db-0", ""),
                (kinds::CONFIG_MAP, "settings", ""),
            ]
            .map(made),
        )
    }

    fn changed(now: &[Object]) -> Vec<String> {
        let all = |objects| BTreeMap::from_iter(by_owner(objects).into_iter().map(|(top, it)| (top, versions(&it))));
        let app = app();
        let (before, now) = (all(&app), all(now));
        before
            .keys()
            .filter(|top| before.get(*top) != now.get(*top))
            .cloned()
            .collect()
    }

    #[test]
    fn any_change_or_loss_of_an_object_shows_in_its_top_owner_alone() {
        let tops = [["Deployment/api"; 3], ["StatefulSet/db"; 3], ["ConfigMap/settings"; 3]].concat();
        assert_eq!(changed(&app()), [""; 0]);
        for (index, top) in tops.into_iter().enumerate().take(app().len()) {
            let mut now = app();
            now[index].metadata.resource_version = Some("2".into());
            assert_eq!(changed(&now), [top]);
            now.remove(index);
            assert_eq!(changed(&now), [top]);
        }
    }

    #[test]
    fn a_ring_of_owners_ends() {
        let mut now = app();
        now[0].metadata.owner_references = now[2].metadata.owner_references.clone();
        assert_eq!(changed(&now), ["Deployment/api"]);
    }

    #[test]
    fn a_workload_is_known_by_its_settings_too_and_only_if_it_is_the_plain_sample_app() {
        let digest = |level: &str, more: serde_json::Value| {
            let mut spec = json!({"containers": [{"name": "main", "image": "own", "args": ["sample-app", "api"],
                "envFrom": [{"configMapRef": {"name": "settings"}}]}]});
            spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
            let manifest = |kind, name: &str, object| Manifest {
                kind,
                name: name.into(),
                object,
            };
            let all = [
                manifest(kinds::CONFIG_MAP, "settings", json!({"data": {"level": level}})),
                manifest(kinds::DEPLOYMENT, "api", json!({"spec": {"template": {"spec": spec}}})),
            ];
            manifests(&all, "own").remove("Deployment/api")
        };
        assert_ne!(digest("info", json!({})).unwrap(), digest("debug", json!({})).unwrap());
        for more in [
            json!({"volumes": [{"name": "scratch", "emptyDir": {}}]}),
            json!({"initContainers": [{"name": "first"}]}),
            json!({"containers": [{"name": "main", "image": "nginx", "args": ["sample-app", "api"]}]}),
        ] {
            assert_eq!(digest("info", more), None);
        }
    }
}
