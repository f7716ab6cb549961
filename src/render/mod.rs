//! The Server model: one short description becomes a workload and all that it needs.

mod env;
mod pod;
mod objects;
mod resources;
mod server;
mod shape;
mod strict;
#[cfg(test)]
mod tests;

use serde_json::Value;
pub use server::Server;
use server::WorkloadType;
pub use shape::conform;

use crate::{
    objects::labels,
    util::input::{self, Invalid},
};

/// What a Server is rendered for.
pub struct App<'a> {
    pub name: &'a str,
    pub environment: &'a str,
    pub namespace: &'a str,
    pub cluster: Option<&'a str>,
}

impl App<'_> {
    pub fn instance(&self) -> String {
        format!("{}-{}", self.name, self.environment).to_lowercase()
    }
}

/// The objects of all the Servers. They may share a Namespace, and nothing else.
pub fn render(servers: &[Server], app: &App<'_>) -> Result<Vec<Value>, Invalid> {
    let mut objects: Vec<Value> = Vec::new();
    let mut seen = std::collections::HashSet::new();
    for object in input::each("servers", servers, |server| objects::render(server, app))?
        .into_iter()
        .flatten()
    {
        let (kind, metadata) = (object["kind"].as_str().unwrap_or_default(), &object["metadata"]);
        if seen.insert(format!("{kind} {} {}", metadata["namespace"], metadata["name"])) || metadata["name"].is_null() {
            objects.push(object);
        } else if kind != "Namespace" {
            return Err(Invalid::new(
                "servers",
                format!("two objects of kind {kind} are named {}", metadata["name"]),
            ));
        }
    }
    Ok(objects)
}

/// What konfig renders, and so is rendered here too, although the API server refuses it.
pub fn warnings(objects: &[Value]) -> Vec<String> {
    let mut warnings = Vec::new();
    for object in objects {
        if object["metadata"]["name"].is_null() && object["metadata"]["generateName"].is_null() {
            warnings.push(format!("an extra resource of kind {} has no name", object["kind"]));
        }
        for container in object["spec"]["template"]["spec"]["containers"]
            .as_array()
            .into_iter()
            .flatten()
        {
            let too_high = ["livenessProbe", "startupProbe"]
                .into_iter()
                .filter(|probe| container[probe]["successThreshold"].as_u64() > Some(1));
            warnings.extend(
                too_high.map(|probe| format!("{probe}.successThreshold of container {} must be 1", container["name"])),
            );
        }
    }
    warnings
}

/// A name of the strictest kind, which most of these objects need.
fn label_name<'a>(field: &str, name: &'a str) -> Result<&'a str, Invalid> {
    let fits = labels::is_object_name(name) && labels::is_label_value(name) && !name.contains('.');
    fits.then_some(name).ok_or_else(|| {
        Invalid::new(
            field,
            format!("{name:?} is not a name: use up to 63 lower-case letters, digits and '-'"),
        )
    })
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
