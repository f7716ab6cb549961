//! A namespace with the ConfigMap `settings`, and the Fault `f` that patches it.

use serde_json::{Value, json};

use crate::support::*;

impl Namespace {
    pub fn with_settings(enabled: bool) -> Self {
        let namespace = Self::new(enabled);
        kubectl(&format!(
            "create configmap settings -n {} --from-literal a=1 --from-literal b=1",
            namespace.0
        ))
        .ok();
        namespace
    }

    pub fn settings(&self) -> Value {
        get(&format!("configmap settings -n {}", self.0))["data"].clone()
    }

    pub fn fault(&self, duration: &str) -> Value {
        json!({"apiVersion": "breakfix.dev/v1alpha1", "kind": "Fault", "metadata": {"name": "f", "namespace": self.0},
            "spec": {"type": "patch", "duration": duration, "target": {"kind": "ConfigMap", "name": "settings"},
                "patch": {"data": {"a": "2", "b": "2", "c": "2"}}}})
    }

    pub fn reaches(&self, phase: &str) -> Value {
        eventually(
            60,
            || get(&format!("fault f -n {}", self.0))["status"].clone(),
            |status| status["phase"] == phase,
        )
    }
}
