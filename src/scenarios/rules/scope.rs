//! What an agent may change in a team's own namespace, and the Role by which admission is told so.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::resolved::Scope;
use crate::{
    objects::{
        health::Workload,
        kinds::{self, Kind},
        references,
        snapshot::Snapshot,
    },
    scalers,
};

/// No API server serves it. Its rules only answer the questions of the policy breakfix-episode-scope.
const GROUP: &str = "scope.breakfix.dev";

pub fn reference(kind: Kind, name: &str) -> String {
    format!("{}/{name}", kind.name)
}

impl Scope {
    /// Adds the workloads, the ConfigMaps that they read, the Services in front of them and their scalers.
    pub fn add_workloads<'a>(&mut self, names: impl Iterator<Item = &'a String>, snapshot: &Snapshot) {
        let names: BTreeSet<&str> = names.map(String::as_str).collect();
        let is_in = |found: &Workload<'_>| names.contains(found.name()) || self.has(found.kind(), found.name());
        for workload in Workload::all(snapshot).filter(is_in).collect::<Vec<Workload<'_>>>() {
            let (kind, name) = (workload.kind(), workload.name());
            let settings = workload.pod_spec().into_iter().flat_map(references::config_maps);
            let selecting = snapshot.services.iter().filter(|service| workload.is_behind(service));
            let services = selecting.filter_map(|service| service.metadata.name.as_deref());
            let scaler =
                scalers::rules::owner(&snapshot.scalers, kind, name).and_then(|found| found.metadata.name.as_deref());
            self.objects.insert(reference(kind, name));
            self.objects
                .extend(settings.map(|(name, _)| reference(kinds::CONFIG_MAP, name)));
            self.objects
                .extend(services.map(|name| reference(kinds::SERVICE, name)));
            self.objects.extend(scaler.map(|name| reference(kinds::SCALER, name)));
            let secrets = workload.pod_spec().into_iter().flat_map(references::secrets);
            self.secrets
                .extend(secrets.map(|secret| format!("{}/{name}/{secret}", kind.plural)));
        }
    }

    pub fn has(&self, kind: Kind, name: &str) -> bool {
        self.objects.contains(&reference(kind, name))
    }

    /// An autoscaler belongs to what it scales.
    pub fn covers(&self, kind: Kind, object: &Value) -> bool {
        let target = &object["spec"]["scaleTargetRef"];
        let scaled = target["kind"]
            .as_str()
            .zip(target["name"].as_str())
            .map(|(kind, name)| format!("{kind}/{name}"));
        self.has(kind, object["metadata"]["name"].as_str().unwrap_or_default())
            || scaled.is_some_and(|scaled| kind == kinds::HPA && self.objects.contains(&scaled))
    }

    /// One rule for each name, since a rule with no names would stand for all.
    pub fn rules(&self) -> Vec<Value> {
        let rule = |verb: &str, resource: &str, name: &str| json!({"apiGroups": [GROUP], "resources": [resource], "resourceNames": [name], "verbs": [verb]});
        let objects = self
            .objects
            .iter()
            .filter_map(|object| kinds::parse_reference(object).ok());
        let allowed = self
            .allow
            .iter()
            .map(|what| rule("use", "allowances", json!(what).as_str().unwrap_or_default()));
        [rule("use", "scopes", "confined")]
            .into_iter()
            .chain(objects.map(|(kind, name)| rule("change", kind.plural, name)))
            .chain(self.secrets.iter().map(|secret| rule("use", "secrets", secret)))
            .chain(allowed)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        objects::snapshot::Cached,
        testing::{deployment, object},
    };

    #[test]
    fn the_scope_is_the_named_workloads_and_what_they_use() {
        let workload = |name: &str| {
            let sources = json!([{"configMapRef": {"name": name}}, {"secretRef": {"name": name}}]);
            let mut found = deployment(name, 1, 1);
            found.spec.as_mut().unwrap().template = object(json!({"metadata": {"labels": {"app": name}},
                "spec": {"containers": [{"name": "main", "envFrom": sources}]}}));
            Cached::share(found)
        };
        let service = |name: &str, selector: Value| {
            Cached::share(object(
                json!({"metadata": {"name": name}, "spec": {"selector": selector}}),
            ))
        };
        let snapshot = Snapshot {
            deployments: vec![workload("web"), workload("db")],
            services: vec![
                service("front", json!({"app": "web"})),
                service("db", json!({"app": "db"})),
                service("out", Value::Null),
            ],
            ..Snapshot::default()
        };
        let mut scope = Scope::default();
        scope.add_workloads(["web".to_owned()].iter(), &snapshot);
        assert_eq!(
            json!(scope.objects),
            json!(["ConfigMap/web", "Deployment/web", "Service/front"])
        );
        assert_eq!(json!(scope.secrets), json!(["deployments/web/web"]));
        let autoscaler = |name: &str| json!({"spec": {"scaleTargetRef": {"kind": "Deployment", "name": name}}});
        assert_eq!(
            ["web", "db"].map(|name| scope.covers(kinds::HPA, &autoscaler(name))),
            [true, false]
        );
    }
}
