//! A container's environment, in an order in which Kubernetes can expand it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{App, server::Container};
use crate::util::input::Invalid;

/// The container's own variables win over the built-in ones.
pub fn render(container: &Container, app: &App<'_>) -> Result<Vec<Value>, Invalid> {
    let instance = app.instance();
    let built_in = [
        ("APP_NAME", Some(app.name)),
        ("ENVIRONMENT", Some(app.environment)),
        ("INSTANCE", Some(&instance)),
        ("CLUSTER", app.cluster),
    ];
    let built_in = (built_in.into_iter())
        .filter(|(name, value)| container.use_built_in_env && value.is_some() && !container.env.contains_key(*name))
        .map(|(name, value)| Ok(json!({"name": name, "value": value})));
    let own = order(container)?
        .into_iter()
        .filter_map(|name| container.env.get_key_value(name));
    let own = own.map(|(name, env)| match (&env.value, &env.value_from) {
        (Some(_), Some(_)) => Err(Invalid::new(
            &format!("env.{name}"),
            "give value or valueFrom, not both",
        )),
        (value, source) => Ok(json!({"name": name, "value": value, "valueFrom": source})),
    });
    built_in.chain(own).collect()
}

/// By name, but each after those that it refers to: Kubernetes expands `$(NAME)` only from earlier entries.
fn order(container: &Container) -> Result<Vec<&str>, Invalid> {
    let mut awaits: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    let mut readers: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for (name, env) in &container.env {
        let mut others = references(env.value.as_deref().unwrap_or_default());
        others.retain(|other| *other != name.as_str() && container.env.contains_key(*other));
        for other in &others {
            readers.entry(*other).or_default().push(name);
        }
        awaits.insert(name, others);
    }
    let mut ready: BTreeSet<&str> = awaits
        .iter()
        .filter(|(_, others)| others.is_empty())
        .map(|(name, _)| *name)
        .collect();
    let mut ordered = Vec::new();
    while let Some(name) = ready.pop_first() {
        awaits.remove(name);
        ordered.push(name);
        for reader in readers.remove(name).unwrap_or_default() {
            if awaits
                .get_mut(reader)
                .is_some_and(|others| others.remove(name) && others.is_empty())
            {
                ready.insert(reader);
            }
        }
    }
    let circle = Vec::from_iter(awaits.into_keys());
    // `envFrom` may give one of them an earlier value.
    if !circle.is_empty() && container.env_from.is_empty() {
        return Err(Invalid::new(
            "env",
            format!("references go in a circle among {}", circle.join(", ")),
        ));
    }
    Ok([ordered, circle].concat())
}

/// Each `$(NAME)`. `$$` is a literal dollar sign.
fn references(value: &str) -> BTreeSet<&str> {
    let openings = value.split("$$").flat_map(|part| part.split("$(").skip(1));
    openings.filter_map(|rest| Some(rest.split_once(')')?.0)).collect()
}
