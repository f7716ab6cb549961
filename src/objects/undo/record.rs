//! What is stored before a change, so that it can be taken back. Faults, episodes and repairs all keep these.

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{objects::kinds::Kind, util::clock::Time};

/// One write to one object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Edit {
    pub kind: Kind,
    pub name: String,
    /// So that nothing is restored onto another object of the same name. Empty if the write creates the object.
    pub uid: String,
    /// No later than the write.
    pub at: Time,
    /// A creation or a deletion is one change, with an empty path.
    pub changes: Vec<Change>,
}

/// One field that differs between two versions of an object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    /// Keys from the root. In a list of named items, the key is the item's name.
    pub path: Vec<String>,
    /// Absent when the field was absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_value")]
    pub before: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_value")]
    pub after: Option<Value>,
    /// `before` and `after` are the names in a list of named items, in their order.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub order: bool,
}

/// Stored once the objects are back. The pods that ran on the changed objects are replaced after that.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Restored {
    pub at: Time,
    /// What stays, because someone else has changed it since.
    #[serde(default)]
    pub left: Vec<String>,
}

fn any_value(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"x-kubernetes-preserve-unknown-fields": true})
}
