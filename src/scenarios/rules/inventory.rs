//! The objects that an episode's namespace will have, as far as a scenario tells. In doubt, a name is taken to exist.

use serde_json::Value;

use super::pods;
use crate::{
    actions::types::Manifest,
    objects::{
        kinds::{self, Kind},
        labels,
    },
    util::input::{self, Invalid},
};

/// Kubernetes names these after their owners.
const GENERATED: [&str; 7] = [
    "Pod",
    "ReplicaSet",
    "ControllerRevision",
    "Job",
    "PersistentVolumeClaim",
    "Endpoints",
    "EndpointSlice",
];
/// What every episode's namespace has.
const GIVEN: [(&str, &str); 6] = [
    ("NetworkPolicy", labels::GUARD_POLICY),
    ("ServiceAccount", "default"),
    ("ConfigMap", "kube-root-ca.crt"),
    ("ResourceQuota", labels::GUARD_QUOTA),
    ("RoleBinding", "agent"),
    ("RoleBinding", labels::DEPLOYER),
];
const CONTAINER_LISTS: [&str; 2] = ["containers", "initContainers"];

#[derive(Clone, Default)]
pub struct Inventory {
    objects: Vec<Entry>,
    /// The resources that a Role lets the app create by itself. `*` is all.
    creatable: Vec<String>,
}

/// With every port and container that the object has had.
#[derive(Clone)]
struct Entry {
    kind: Kind,
    name: String,
    ports: Vec<i64>,
    containers: Vec<String>,
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn pod_spec(kind: Kind, object: &Value) -> &Value {
    pods::spec_path(kind)
        .and_then(|path| object.pointer(path))
        .unwrap_or(&Value::Null)
}

impl Inventory {
    pub fn of(objects: &[Manifest]) -> Self {
        let mut inventory = Self::default();
        inventory.add_all(objects);
        inventory
    }

    pub fn add_all(&mut self, objects: &[Manifest]) {
        objects
            .iter()
            .for_each(|Manifest { kind, name, object }| self.add(*kind, name, object));
    }

    /// `object` may be a patch.
    pub fn add(&mut self, kind: Kind, name: &str, object: &Value) {
        let ports = items(&object["spec"]["ports"]).filter_map(|port| port["port"].as_i64());
        let containers = CONTAINER_LISTS
            .iter()
            .flat_map(|list| items(&pod_spec(kind, object)[list]));
        let containers = containers.filter_map(|container| container["name"].as_str().map(str::to_owned));
        match self
            .objects
            .iter_mut()
            .find(|entry| entry.kind == kind && entry.name == name)
        {
            Some(entry) => {
                entry.ports.extend(ports);
                entry.containers.extend(containers);
            }
            None => {
                let (ports, containers) = (ports.collect(), containers.collect());
                self.objects.push(Entry {
                    kind,
                    name: name.to_owned(),
                    ports,
                    containers,
                });
            }
        }
        let creates = |rule: &&Value| items(&rule["verbs"]).any(|verb| verb == "create" || verb == "*");
        let resources = items(&object["rules"])
            .filter(creates)
            .flat_map(|rule| items(&rule["resources"]));
        self.creatable
            .extend(resources.filter_map(Value::as_str).map(str::to_owned));
        if object["roleRef"]["kind"] == "ClusterRole" {
            self.creatable.push("*".to_owned());
        }
    }

    /// A container that the patch names must be there, unless the patch gives it an image and so adds it.
    pub fn patch(&mut self, kind: Kind, name: &str, patch: &Value) -> Result<(), Invalid> {
        if self.entry(kind, name).is_none() {
            return Ok(());
        }
        let path = pods::spec_path(kind)
            .unwrap_or_default()
            .trim_start_matches('/')
            .replace('/', ".");
        for list in CONTAINER_LISTS {
            for (index, container) in items(&pod_spec(kind, patch)[list]).enumerate() {
                if let Some(named) = container["name"].as_str().filter(|_| container["image"].is_null()) {
                    let field = format!("{path}.{list}[{index}].name");
                    self.find_container(kind, name, named)
                        .map_err(|invalid| invalid.within(&field))?;
                }
            }
        }
        self.add(kind, name, patch);
        Ok(())
    }

    pub fn find(&self, kind: Kind, name: &str) -> Result<(), Invalid> {
        self.find_among(&[kind], name)
    }

    pub fn find_workload(&self, name: &str) -> Result<(), Invalid> {
        self.find_among(&[kinds::DEPLOYMENT, kinds::STATEFUL_SET], name)
    }

    pub fn find_port(&self, service: &str, port: i32) -> Result<(), Invalid> {
        let Some(Entry { ports, .. }) = self.entry(kinds::SERVICE, service) else {
            return Ok(());
        };
        if ports.is_empty() || ports.contains(&port.into()) {
            return Ok(());
        }
        let ports = Vec::from_iter(ports.iter().map(i64::to_string));
        Err(Invalid::new(
            "",
            format!("Service {service} has no port {port}; there are: {}", ports.join(", ")),
        ))
    }

    pub fn find_container(&self, kind: Kind, name: &str, container: &str) -> Result<(), Invalid> {
        match self.entry(kind, name) {
            Some(Entry { containers, .. }) if !containers.iter().any(|known| known == container) => {
                Err(Invalid::new("", input::unknown("container", container, containers)))
            }
            _ => Ok(()),
        }
    }

    fn entry(&self, kind: Kind, name: &str) -> Option<&Entry> {
        self.objects
            .iter()
            .find(|entry| entry.kind == kind && entry.name == name)
    }

    fn find_among(&self, kinds: &[Kind], name: &str) -> Result<(), Invalid> {
        if kinds.iter().any(|kind| self.may_have(*kind, name)) {
            return Ok(());
        }
        let known = self.objects.iter().filter_map(|entry| match entry.kind {
            kind if kinds.contains(&kind) => Some(entry.name.clone()),
            kinds::STATEFUL_SET if kinds.contains(&kinds::POD) => Some(format!("{}-0", entry.name)),
            _ => None,
        });
        let what = Vec::from_iter(kinds.iter().map(|kind| kind.name)).join(" or ");
        Err(Invalid::new("", input::unknown(&what, name, &Vec::from_iter(known))))
    }

    fn may_have(&self, kind: Kind, name: &str) -> bool {
        let is_named_after = |owner: &Entry| name.contains(&owner.name);
        self.entry(kind, name).is_some()
            || matches!(kind.name, "Node" | "Event")
            || GIVEN.contains(&(kind.name, name))
            || GENERATED.contains(&kind.name) && self.objects.iter().any(is_named_after)
            || self
                .creatable
                .iter()
                .any(|resource| resource == kind.plural || resource == "*")
    }
}
