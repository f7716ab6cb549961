//! A Server's objects, in an order that is safe to create them in.

use serde_json::{Value, json};

use super::{Server, WorkloadType, container};
use crate::{input::Invalid, model::kinds};

pub struct App<'a> {
    pub name: &'a str,
    pub environment: &'a str,
    pub namespace: &'a str,
}

impl App<'_> {
    pub fn instance(&self) -> String {
        format!("{}-{}", self.name, self.environment).to_lowercase()
    }
}

impl Server {
    pub fn workload_name(&self, app: &App<'_>) -> String {
        self.name.clone().unwrap_or_else(|| app.instance())
    }
}

pub fn render(server: &Server, app: &App<'_>) -> Result<Vec<Value>, Invalid> {
    let name = server.workload_name(app);
    let labels = json!({
        "app.kubernetes.io/name": app.name,
        "app.kubernetes.io/env": app.environment,
        "app.kubernetes.io/instance": app.instance(),
        "app.k8s.io/component": name,
    });
    // Unnamed objects take the workload's name, numbered when there are several.
    let name_of = |given: &Option<String>, index: usize, count: usize| {
        given.clone().unwrap_or_else(|| if count > 1 { format!("{name}-{index}") } else { name.clone() })
    };
    let object = |api_version: &str, kind: &str, name: &str, mut body: Value| {
        body["apiVersion"] = api_version.into();
        body["kind"] = kind.into();
        body["metadata"] = json!({"name": name, "namespace": app.namespace});
        without_unset(body)
    };

    let mut objects = Vec::new();
    for (index, map) in server.config_maps.iter().enumerate() {
        let name = name_of(&map.name, index, server.config_maps.len());
        objects.push(object("v1", "ConfigMap", &name, json!({"data": map.data})));
    }
    for (index, secret) in server.secrets.iter().enumerate() {
        let body = json!({"type": secret.r#type, "data": secret.data, "stringData": secret.string_data});
        objects.push(object("v1", "Secret", &name_of(&secret.name, index, server.secrets.len()), body));
    }
    let mut headless = name.clone();
    for (index, service) in server.services.iter().enumerate() {
        let service_name = name_of(&service.name, index, server.services.len());
        if service_name == name {
            headless = format!("{name}-headless");
        }
        let spec = json!({"type": service.r#type, "ports": service.ports, "selector": labels});
        objects.push(object("v1", "Service", &service_name, json!({"spec": spec})));
    }

    let mut spec = json!({
        "replicas": server.replicas,
        "selector": {"matchLabels": labels},
        "template": {
            "metadata": {"labels": labels},
            "spec": {"containers": [container::main_container(server, app)?], "affinity": server.affinity},
        },
    });
    match server.workload_type {
        WorkloadType::Deployment if !server.volume_claims.is_empty() => {
            return Err(Invalid::new("volumeClaims", "only a StatefulSet has these"));
        }
        WorkloadType::StatefulSet if server.deployment_strategy.is_some() => {
            return Err(Invalid::new("deploymentStrategy", "only a Deployment has this"));
        }
        WorkloadType::Deployment => {
            spec["strategy"] = json!(server.deployment_strategy);
            objects.push(object("apps/v1", "Deployment", &name, json!({"spec": spec})));
        }
        WorkloadType::StatefulSet => {
            spec["serviceName"] = headless.as_str().into();
            spec["volumeClaimTemplates"] = claim_templates(server);
            objects.push(object(
                "v1",
                "Service",
                &headless,
                json!({"spec": {"clusterIP": "None", "selector": labels}}),
            ));
            objects.push(object("apps/v1", "StatefulSet", &name, json!({"spec": spec})));
        }
    }
    if let Some(scaler) = &server.scaler {
        let spec = json!({"replicas": server.replicas, "targetRef": {"kind": server.workload_type, "name": name}, "hooks": scaler.hooks});
        objects.push(object(kinds::SCALER.api_version, kinds::SCALER.name, &name, json!({"spec": spec})));
    }
    Ok(objects)
}

fn claim_templates(server: &Server) -> Value {
    let claims = server.volume_claims.iter().map(|claim| {
        json!({"metadata": {"name": claim.name},
            "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": claim.size}}}})
    });
    claims.collect()
}

/// Drops null fields and empty lists, at any depth.
fn without_unset(value: Value) -> Value {
    let is_set = |value: &Value| !value.is_null() && value.as_array().is_none_or(|items| !items.is_empty());
    match value {
        Value::Object(fields) => fields
            .into_iter()
            .filter(|(_, value)| is_set(value))
            .map(|(key, value)| (key, without_unset(value)))
            .collect(),
        Value::Array(items) => items.into_iter().map(without_unset).collect(),
        scalar => scalar,
    }
}
