//! An admission policy of a test's own, which refuses a write for as long as it lives.

use serde_json::{Value, json};

use crate::support::*;

pub struct Obstacle {
    name: String,
    objects: Value,
}

impl Drop for Obstacle {
    fn drop(&mut self) {
        kubectl_with("delete", &self.objects);
        if !std::thread::panicking() {
            self.await_being_in_force(false);
        }
    }
}

impl Obstacle {
    /// Its refusals name `owner`, the test's namespace.
    pub fn new(owner: &str, resource: &str, refuses: &str) -> Self {
        let (group, name) = (
            "admissionregistration.k8s.io/v1",
            format!("{owner}-{}", fastrand::u32(..)),
        );
        let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"],
            "resources": [resource, "configmaps"]});
        let kind = resource.split('/').next().unwrap();
        let expression = format!(
            "object.metadata.?name.orValue('') != '{name}' && !(request.resource.resource == '{kind}' && {refuses})"
        );
        let policy = json!({"apiVersion": group, "kind": "ValidatingAdmissionPolicy", "metadata": {"name": name},
            "spec": {"failurePolicy": "Ignore", "matchConstraints": {"resourceRules": [rule]},
                "validations": [{"expression": expression, "message": format!("obstacle in {owner}")}]}});
        let binding = json!({"apiVersion": group, "kind": "ValidatingAdmissionPolicyBinding", "metadata": {"name": name},
            "spec": {"policyName": name, "validationActions": ["Deny"]}});
        let obstacle = Self {
            name,
            objects: json!({"apiVersion": "v1", "kind": "List", "items": [policy, binding]}),
        };
        kubectl_with("create", &obstacle.objects).ok();
        obstacle.await_being_in_force(true);
        obstacle
    }

    /// The API server takes a moment to load a policy, and to drop one. A ConfigMap that it refuses too shows when.
    fn await_being_in_force(&self, wanted: bool) {
        let probe = || kubectl(&format!("create configmap {} -n default --dry-run=server", self.name)).stderr;
        eventually(150, probe, |said| said.contains("obstacle in") == wanted);
    }
}
