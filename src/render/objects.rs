//! A Server's objects, in an order that is safe to create them in.

use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{App, Server, WorkloadType, label_name, pod, server::Service, without_unset};
use crate::{
    objects::{kinds, labels},
    observation::types::Strings,
    util::{
        input::{Invalid, each},
        units,
    },
};

const COMPONENT: &str = "app.k8s.io/component";

impl Server {
    pub fn workload_name(&self, app: &App<'_>) -> String {
        self.name.clone().unwrap_or_else(|| app.instance())
    }
}

/// What all of one Server's objects share.
struct Frame<'a> {
    server: &'a Server,
    name: String,
    namespace: &'a str,
    selector: Strings,
}

pub fn render(server: &Server, app: &App<'_>) -> Result<Vec<Value>, Invalid> {
    let name = label_name("name", &server.workload_name(app))?.to_owned();
    let namespace = label_name("namespace", server.namespace.as_deref().unwrap_or(app.namespace))?;
    let (selector, pod_labels) = selector_and_labels(server, app, &name)?;
    let frame = Frame {
        server,
        name,
        namespace,
        selector,
    };

    let mut objects = Vec::from_iter(
        server
            .need_namespace
            .then(|| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})),
    );
    objects.extend(frame.surroundings()?);
    let mut pod = pod::spec(server, app)?;
    pod["serviceAccountName"] = json!(
        server
            .service_account
            .as_ref()
            .map(|account| account.name.as_ref().unwrap_or(&frame.name))
    );
    let template =
        json!({"metadata": {"labels": pod_labels, "annotations": server.pod_metadata.annotations}, "spec": pod});
    let takes_the_name = objects
        .iter()
        .any(|object| object["kind"] == "Service" && object["metadata"]["name"] == frame.name);
    objects.extend(frame.workload(template, takes_the_name)?);
    objects.extend(server.scaler.as_ref().map(|scaler| {
        let spec = json!({"replicas": server.replicas, "targetRef": {"kind": server.workload_type, "name": frame.name}, "hooks": scaler.hooks});
        frame.object(kinds::SCALER.api_version, kinds::SCALER.name, &frame.name, json!({"spec": spec}))
    }));
    for (key, extra) in &server.extra_resources {
        if !extra["apiVersion"].is_string() || !extra["kind"].is_string() {
            return Err(Invalid::new(
                &format!("extraResources.{key}"),
                "needs an apiVersion and a kind",
            ));
        }
        objects.push(extra.clone());
    }
    Ok(objects)
}

/// The selector always matches the pods: they get its labels, and it follows their overrides of the built-in ones.
fn selector_and_labels(server: &Server, app: &App<'_>, name: &str) -> Result<(Strings, Strings), Invalid> {
    let own = &server.pod_metadata.labels;
    if let Some((key, _)) = server
        .selector
        .iter()
        .find(|(key, value)| own.get(*key).is_some_and(|label| label != *value))
    {
        return Err(Invalid::new(
            &format!("selector.{key}"),
            "podMetadata.labels gives this label another value",
        ));
    }
    let instance = app.instance();
    let built_in = [
        ("app.kubernetes.io/name", Some(app.name)),
        ("app.kubernetes.io/env", Some(app.environment)),
        ("app.kubernetes.io/instance", Some(&instance)),
        ("cluster.x-k8s.io/cluster-name", app.cluster),
        (COMPONENT, Some(name)),
    ];
    // An empty selector would match every pod, so the component stays when nothing else is given.
    let is_kept = |key: &str| server.use_built_in_labels || key == COMPONENT && server.selector.is_empty();
    let built_in = built_in.into_iter().filter(|(key, _)| is_kept(key));
    let mut selector: Strings = built_in
        .filter_map(|(key, value)| Some((key.to_owned(), own.get(key).map(String::as_str).or(value)?.to_owned())))
        .collect();
    selector.extend(server.selector.clone());
    let labels: Strings = selector.clone().into_iter().chain(own.clone()).collect();
    match labels.iter().find(|(_, value)| !labels::is_label_value(value)) {
        Some((key, value)) => Err(Invalid::new(
            "",
            format!("{value:?} cannot be the value of the label {key}"),
        )),
        None => Ok((selector, labels)),
    }
}

impl Frame<'_> {
    fn object(&self, api_version: &str, kind: &str, name: &str, mut body: Value) -> Value {
        body["apiVersion"] = api_version.into();
        body["kind"] = kind.into();
        body["metadata"]["name"] = name.into();
        body["metadata"]["namespace"] = self.namespace.into();
        without_unset(body)
    }

    /// One object for each item. An unnamed one takes the workload's name and its own number.
    fn several<T>(
        &self,
        field: &str,
        (api_version, kind): (&str, &str),
        items: &[T],
        body: impl Fn(&T) -> Result<(Option<String>, Value), Invalid>,
    ) -> Result<Vec<Value>, Invalid> {
        let numbered: Vec<(usize, &T)> = items.iter().enumerate().collect();
        each(field, &numbered, |(index, item)| {
            let (given, body) = body(item)?;
            // Others call a workload's only Service by the workload's name.
            let derived = if kind == "Service" && items.len() == 1 {
                self.name.clone()
            } else {
                format!("{}-{index}", self.name)
            };
            let name = given.unwrap_or(derived);
            if kind == "Service" || !labels::is_object_name(&name) {
                label_name("name", &name)?;
            }
            Ok(self.object(api_version, kind, &name, body))
        })
    }

    /// Everything that the workload uses or is reached by.
    fn surroundings(&self) -> Result<Vec<Value>, Invalid> {
        let server = self.server;
        let account = server.service_account.iter().map(|account| {
            let name = label_name("serviceAccount.name", account.name.as_ref().unwrap_or(&self.name))?;
            Ok(self.object(
                "v1",
                "ServiceAccount",
                name,
                json!({"metadata": {"annotations": account.annotations}}),
            ))
        });
        Ok([
            account.collect::<Result<Vec<Value>, Invalid>>()?,
            self.several("configMaps", ("v1", "ConfigMap"), &server.config_maps, |map| {
                Ok((map.name.clone(), json!({"data": map.data})))
            })?,
            self.several("secrets", ("v1", "Secret"), &server.secrets, |secret| {
                let is_base64 = |value: &String| ByteString::deserialize(&json!(value)).is_ok();
                if let Some((key, _)) = secret.data.iter().flatten().find(|(_, value)| !is_base64(value)) {
                    return Err(Invalid::new(
                        &format!("data.{key}"),
                        "not padded base64: plain text goes in stringData",
                    ));
                }
                Ok((
                    secret.name.clone(),
                    json!({"type": secret.r#type, "data": secret.data, "stringData": secret.string_data}),
                ))
            })?,
            self.several("services", ("v1", "Service"), &server.services, |service| {
                Ok((
                    service.name.clone(),
                    json!({"spec": {"type": service.r#type, "ports": ports(service)?, "selector": self.selector}}),
                ))
            })?,
            self.several("ingresses", ("networking.k8s.io/v1", "Ingress"), &server.ingresses, |ingress| {
                let spec =
                    json!({"ingressClassName": ingress.ingress_class_name, "rules": ingress.rules, "tls": ingress.tls});
                Ok((ingress.name.clone(), json!({"metadata": {"annotations": ingress.annotations}, "spec": spec})))
            })?,
        ]
        .concat())
    }

    fn workload(&self, template: Value, service_has_the_name: bool) -> Result<Vec<Value>, Invalid> {
        let server = self.server;
        let only_for = |kind, field| Err(Invalid::new(field, format!("only a {kind} has this")));
        let mut body = json!({
            "metadata": {"labels": server.labels, "annotations": server.annotations},
            "spec": {"replicas": server.replicas, "selector": {"matchLabels": self.selector}, "template": template},
        });
        match server.workload_type {
            WorkloadType::Deployment if !server.volume_claims.is_empty() => only_for("StatefulSet", "volumeClaims"),
            WorkloadType::Deployment if server.update_strategy.is_some() => only_for("StatefulSet", "updateStrategy"),
            WorkloadType::StatefulSet if server.deployment_strategy.is_some() => {
                only_for("Deployment", "deploymentStrategy")
            }
            WorkloadType::Deployment => {
                body["spec"]["strategy"] = json!(server.deployment_strategy);
                Ok(vec![self.object("apps/v1", "Deployment", &self.name, body)])
            }
            WorkloadType::StatefulSet => {
                let headless = if service_has_the_name {
                    format!("{}-headless", self.name)
                } else {
                    self.name.clone()
                };
                body["spec"]["serviceName"] = label_name("name", &headless)?.into();
                body["spec"]["updateStrategy"] = json!(server.update_strategy);
                body["spec"]["volumeClaimTemplates"] = json!(claim_templates(server)?);
                let service = json!({"spec": {"clusterIP": "None", "selector": self.selector}});
                Ok(vec![
                    self.object("v1", "Service", &headless, service),
                    self.object("apps/v1", "StatefulSet", &self.name, body),
                ])
            }
        }
    }
}

/// Kubernetes wants a name on each of several ports.
fn ports(service: &Service) -> Result<Vec<Value>, Invalid> {
    if service.ports.is_empty() || service.ports.iter().any(|port| !(1..=65535).contains(&port.0.port)) {
        return Err(Invalid::new(
            "ports",
            "give at least one, each with a port from 1 to 65535",
        ));
    }
    let named = service.ports.iter().map(|written| {
        let mut port = written.0.clone();
        if service.ports.len() > 1 && port.name.is_none() {
            port.name = Some(format!(
                "{}-{}",
                port.protocol.as_deref().unwrap_or("tcp").to_lowercase(),
                port.port
            ));
        }
        json!(port)
    });
    Ok(named.collect())
}

fn claim_templates(server: &Server) -> Result<Vec<Value>, Invalid> {
    each("volumeClaims", &server.volume_claims, |claim| {
        units::quantity(&claim.size)
            .ok_or_else(|| Invalid::new("size", format!("{:?} is not a quantity", claim.size)))?;
        Ok(json!({"metadata": {"name": label_name("name", &claim.name)?},
            "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": claim.size}}}}))
    })
}
