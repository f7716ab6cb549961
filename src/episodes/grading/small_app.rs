//! For tests: an app of two tiers that works, and ways to change it.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::inventory::Inventory;
use crate::{
    objects::snapshot::{Cached, Shared, Snapshot},
    scenarios::rules::{merge::merge, resolved::Rules},
    testing::object,
    util::clock::Time,
};

pub fn at(seconds: u64) -> Time {
    Time::default() + Duration::from_secs(seconds)
}

#[derive(Clone)]
pub struct SmallApp {
    pub rules: Rules,
    objects: Vec<Value>,
}

fn tier(kind: &str, name: &str, container: Value, ip: &str) -> [Value; 3] {
    let labels = json!({"app": name});
    let spec = json!({"containers": [container]});
    let (owner, pod_name) = match kind {
        "Deployment" => (
            json!({"kind": "ReplicaSet", "name": format!("{name}-1")}),
            format!("{name}-1-a"),
        ),
        _ => (json!({"kind": kind, "name": name}), format!("{name}-0")),
    };
    let mut pod = json!({"kind": "Pod", "spec": spec,
        "metadata": {"name": pod_name, "uid": pod_name, "labels": {"app": name, "pod-template-hash": "1"},
            "creationTimestamp": at(1), "ownerReferences": [owner]},
        "status": {"phase": "Running", "podIP": ip, "conditions": [{"type": "Ready", "status": "True"}]}});
    merge(
        &mut pod["metadata"]["ownerReferences"][0],
        &json!({"apiVersion": "apps/v1", "uid": name, "controller": true}),
    );
    [
        json!({"kind": kind, "metadata": {"name": name}, "status": {"replicas": 1}, "spec": {"replicas": 1,
            "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}}}),
        json!({"kind": "Service", "metadata": {"name": name}, "spec": {"selector": labels, "ports": [{"port": 80}]}}),
        pod,
    ]
}

impl SmallApp {
    pub fn new() -> Self {
        let password = json!({"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": "auth", "key": "password"}}});
        let api = json!({"name": "main", "image": "shop:1", "args": ["serve", "api"],
            "resources": {"requests": {"cpu": "10m"}, "limits": {"memory": "128Mi"}},
            "readinessProbe": {"httpGet": {"port": 80}}, "livenessProbe": {"httpGet": {"port": 80}},
            "env": [{"name": "MAX_RATE", "value": "25"}, password,
                {"name": "URL", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "url"}}}]});
        let db = json!({"name": "main", "image": "shop:1", "args": ["serve", "db"]});
        let others = [
            json!({"kind": "ConfigMap", "metadata": {"name": "settings"}, "data": {"url": "http://db"}}),
            json!({"kind": "ConfigMap", "metadata": {"name": "unrelated"}, "data": {"notes": "keep"}}),
            json!({"kind": "Secret", "metadata": {"name": "auth"}, "data": {"password": "bG9uZy1lbm91Z2gtOGYzYTFj"}}),
            json!({"kind": "Role", "metadata": {"name": "reader"},
                "rules": [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}]}),
            json!({"kind": "RoleBinding", "metadata": {"name": "reader"}, "subjects": [{"kind": "ServiceAccount", "name": "api"}],
                "roleRef": {"apiGroup": "", "kind": "Role", "name": "reader"}}),
        ];
        let tiers = [
            tier("Deployment", "api", api, "10.0.0.1"),
            tier("StatefulSet", "db", db, "10.0.0.2"),
        ];
        let rules = json!({"objective": "", "maxSteps": 9, "timeLimit": "1m", "hold": "5s", "exclusive": false,
            "workloads": {"api": 1, "db": 1}, "symptom": {}, "faults": 0, "repair": [],
            "traffic": {"write": {"service": "api"}, "read": {"workload": "db", "port": 80, "path": "/"}}});
        let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": "data"}});
        Self {
            rules: object(rules),
            objects: tiers.into_iter().flatten().chain(others).collect(),
        }
        .patched("Pod/db-0", json!({"spec": {"volumes": [volume]}}))
        .with(json!({"kind": "PersistentVolumeClaim", "metadata": {"name": "data", "uid": "1"}}))
    }

    fn is(found: &Value, reference: &str) -> bool {
        reference
            .split_once('/')
            .is_some_and(|(kind, name)| found["kind"] == kind && found["metadata"]["name"] == name)
    }

    /// As the API server would, it gives the object a new resource version.
    pub fn patched(mut self, reference: &str, patch: Value) -> Self {
        let found = self
            .objects
            .iter_mut()
            .find(|found| Self::is(found, reference))
            .unwrap();
        merge(found, &patch);
        found["metadata"]["resourceVersion"] =
            format!("{}1", found["metadata"]["resourceVersion"].as_str().unwrap_or("")).into();
        self
    }

    /// Patches the container in the api's template.
    pub fn with_container(self, mut container: Value) -> Self {
        container["name"] = container.get("name").cloned().unwrap_or("main".into());
        self.patched(
            "Deployment/api",
            json!({"spec": {"template": {"spec": {"containers": [container]}}}}),
        )
    }

    pub fn with(mut self, object: Value) -> Self {
        self.objects.push(object);
        self
    }

    pub fn without(mut self, reference: &str) -> Self {
        let count = self.objects.len();
        self.objects.retain(|found| !Self::is(found, reference));
        assert_eq!(self.objects.len() + 1, count, "{reference}");
        self
    }

    fn all<K: DeserializeOwned>(&self, kind: &str) -> Vec<K> {
        self.objects
            .iter()
            .filter(|found| found["kind"] == kind)
            .cloned()
            .map(object)
            .collect()
    }

    fn shared<K: DeserializeOwned + kube::Resource>(&self, kind: &str) -> Vec<Shared<K>> {
        self.all(kind).into_iter().map(Cached::share).collect()
    }

    pub fn inventory(&self) -> Inventory {
        Inventory {
            snapshot: Snapshot {
                nodes: self.shared("Node"),
                pods: self.shared("Pod"),
                deployments: self.shared("Deployment"),
                statefulsets: self.shared("StatefulSet"),
                services: self.shared("Service"),
                configmaps: self.shared("ConfigMap"),
                hpas: self.shared("HorizontalPodAutoscaler"),
                scalers: self.shared("StackableScaler"),
                ..Snapshot::default()
            },
            secrets: Some(self.all("Secret")),
            claims: self.all("PersistentVolumeClaim"),
            cron_jobs: self.all("CronJob"),
            jobs: self.all("Job"),
            limit_ranges: self.all("LimitRange"),
            network_policies: self.all("NetworkPolicy"),
            quotas: self.all("ResourceQuota"),
            budgets: self.all("PodDisruptionBudget"),
            roles: self.all("Role"),
            bindings: self.all("RoleBinding"),
            ..Inventory::default()
        }
    }
}
