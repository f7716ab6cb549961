//! What has been written to an object since a given time. A team's namespace holds much that is no episode's doing.

use k8s_openapi::{api::core::v1::Event, apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry};
use kube::{ResourceExt, api::DynamicObject};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{observation, util::clock::Time};

/// A write without a time may be new.
pub fn writes_since(object: &DynamicObject, began: Time) -> impl Iterator<Item = &ManagedFieldsEntry> {
    object
        .managed_fields()
        .iter()
        .filter(move |write| write.time.as_ref().is_none_or(|at| Time::from(at) >= began))
}

/// A new object whole. Of an older one, the fields of those who have written since, and their names.
pub fn since(object: &DynamicObject, began: Time) -> Vec<Value> {
    let whole = json!(object);
    let is_new = object
        .metadata
        .creation_timestamp
        .as_ref()
        .is_none_or(|at| Time::from(at) >= began);
    if is_new {
        return vec![whole];
    }
    if whole["involvedObject"].is_object() {
        let event = Event::deserialize(&whole);
        let is_over = event.is_ok_and(|event| observation::event(&event).timestamp < began);
        return if is_over { Vec::new() } else { vec![whole] };
    }
    let parts = writes_since(object, began).flat_map(|write| {
        [
            json!(write.manager),
            write
                .fields_v1
                .as_ref()
                .map_or(Value::Null, |fields| owned(&whole, &fields.0)),
        ]
    });
    parts.collect()
}

/// The part of `value` that a `fieldsV1` tree names. A list's items come under their keys.
fn owned(value: &Value, fields: &Value) -> Value {
    let Some(children) = fields.as_object().filter(|children| !children.is_empty()) else {
        return value.clone();
    };
    let parts = children.iter().filter_map(|(key, below)| match key.split_once(':')? {
        ("f", name) => Some((name.to_owned(), owned(value.get(name)?, below))),
        ("k", identity) => {
            let wanted: serde_json::Map<String, Value> = serde_json::from_str(identity).ok()?;
            let is_meant = |item: &&Value| wanted.iter().all(|(field, value)| item[field] == *value);
            Some((
                identity.to_owned(),
                owned(value.as_array()?.iter().find(is_meant)?, below),
            ))
        }
        (_, member) => Some((member.to_owned(), Value::Null)),
    });
    parts.collect()
}
