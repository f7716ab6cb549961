//! The NodePool `test`.

use serde_json::{Value, json};

/// `more` is added to its spec.
pub fn pool(more: Value) -> Value {
    let mut spec = json!({"nodeSelector": {"pool": "test"}, "maxNodes": 1, "provider": "standby", "podPrice": 0.01,
        "machineTypes": [{"name": "small", "cpu": 2, "memory": "4Gi", "diskType": "ssd", "diskSize": "20Gi", "price": 0.5}],
        "scaleDown": {"unneededTime": "2s"}, "drain": {"timeout": "8s", "graceLimit": "2s"}});
    spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    json!({"apiVersion": "breakfix.dev/v1alpha1", "kind": "NodePool", "metadata": {"name": "test"}, "spec": spec})
}
