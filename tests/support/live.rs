//! A caller of the live API, and what it asks for.

use serde_json::{Value, json};

use crate::support::{shop::*, *};

/// An account of the shop's namespace, with a role there and nowhere else.
pub struct Member<'a> {
    forward: &'a PortForward,
    pub user: String,
    token: String,
}

impl<'a> Member<'a> {
    pub fn new(shop: &'a Shop, name: &str, role: &str) -> Self {
        let namespace = &shop.name;
        kubectl(&format!("create serviceaccount {name} -n {namespace}")).ok();
        kubectl(&format!(
            "create rolebinding {name} -n {namespace} {role} --serviceaccount {namespace}:{name}"
        ))
        .ok();
        let token = kubectl(&format!("create token {name} -n {namespace}"))
            .ok()
            .trim()
            .to_owned();
        Self {
            forward: &shop.cluster.forward,
            user: format!("system:serviceaccount:{namespace}:{name}"),
            token,
        }
    }

    pub fn call(&self, method: &str, namespace: &str, rest: &str, body: &Value) -> Reply {
        let body = if body.is_null() {
            String::new()
        } else {
            body.to_string()
        };
        self.forward.call(
            method,
            &format!("/v1/namespaces/{namespace}/{rest}"),
            Some(&self.token),
            &body,
        )
    }
}

pub fn scale(replicas: u8) -> Value {
    json!({"action": {"action_type": "scale", "deployment": "web", "replicas": replicas}})
}

pub fn pod_kill() -> Value {
    json!({"type": "pod-kill", "target": deployment("web")})
}
