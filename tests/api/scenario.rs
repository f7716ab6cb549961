//! A Scenario that plays on the stand-in nodes. The built-in ones need containers that really run.

use serde_json::{Value, json};

use crate::support::*;

/// The condition that a gated `SmallScenario`'s pod waits for.
pub const GATE: &str = "example.com/open";

/// A Scenario of one pod, whose Service gets a wrong selector. Its episodes go with it.
pub struct SmallScenario(pub String);

impl Drop for SmallScenario {
    fn drop(&mut self) {
        for episode in self.episodes() {
            kubectl(&format!(
                "delete episode {} -n {SYSTEM_NAMESPACE} --wait=false",
                text(&episode["metadata"]["name"])
            ));
        }
        kubectl(&format!("delete scenario {}", self.0));
    }
}

impl SmallScenario {
    pub fn install(cluster: &Cluster, gates: &[&str]) -> Self {
        Self::install_with(cluster, gates, |_| ())
    }

    /// `change` may edit the list of manifests first.
    pub fn install_with(cluster: &Cluster, gates: &[&str], change: impl FnOnce(&mut Vec<Value>)) -> Self {
        Self::install_edited(cluster, gates, |spec| {
            change(spec["app"]["manifests"].as_array_mut().unwrap())
        })
    }

    /// `change` may edit the spec first.
    pub fn install_edited(cluster: &Cluster, gates: &[&str], change: impl FnOnce(&mut Value)) -> Self {
        let (name, labels) = (format!("small-{}", fastrand::u32(..)), json!({"app": "web"}));
        let gates: Value = gates.iter().map(|gate| json!({"conditionType": gate})).collect();
        let pod = json!({"readinessGates": gates, "containers": [{"name": "main", "image": "${image}",
            "args": ["sample-app", "stub"], "resources": {"requests": {"cpu": "10m"}}}]});
        let manifests = vec![
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": {"replicas": 1,
                "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}}),
            json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"},
                "spec": {"selector": labels, "ports": [{"port": 8080}]}}),
        ];
        let select = |app| json!({"spec": {"selector": {"app": app}}});
        let mut spec = json!({"difficulty": "easy", "symptom": {"requestsFail": true},
            "app": {"manifests": manifests, "traffic": {"require": [{"service": "web", "port": 8080}]}},
            "faults": [{"do": "patch", "kind": "Service", "name": "web", "patch": select("other")}],
            "repair": [{"action_type": "patch", "resource_type": "service", "name": "web", "patch": select("web")}]});
        change(&mut spec);
        let scenario = json!({"apiVersion": "breakfix.dev/v1alpha1", "kind": "Scenario", "metadata": {"name": name}, "spec": spec});
        kubectl_with("create", &scenario).ok();
        let listed = || cluster.forward.call("GET", "/v1/scenarios", None, "").ok().to_string();
        eventually(60, listed, |all| all.contains(&name));
        Self(name)
    }

    pub fn episodes(&self) -> Vec<Value> {
        let all = get(&format!("episodes -n {SYSTEM_NAMESPACE}"));
        items(&all["items"])
            .iter()
            .filter(|found| found["spec"]["scenario"] == self.0)
            .cloned()
            .collect()
    }
}
