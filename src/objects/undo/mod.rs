//! The one undo, for faults, episodes, nodes and repairs.
//!
//! ```text
//! before a write   Edit { object, changes }   is stored
//! at the undo      the edits, newest first    restore each field that still holds our value
//! after that       the pods                   that ran on the changed objects are replaced
//! ```
//!
//! With no other writer the object comes back exactly, list order included. What another writer changed stays.

pub mod changes;
pub mod irreversible;
pub mod pods;
pub mod record;
#[cfg(test)]
mod tests;

use serde_json::{Map, Value, json};

use self::record::{Change, Edit};
use super::kinds::{self, Kind};
use crate::util::clock::Time;

/// The namespaced kinds that can be put back. Settings come first, so that restored pods start with restored settings.
pub const KINDS: [Kind; 6] = [
    kinds::CONFIG_MAP,
    kinds::SERVICE,
    kinds::HPA,
    kinds::SCALER,
    kinds::DEPLOYMENT,
    kinds::STATEFUL_SET,
];

/// All of an object that a write may change.
pub fn content(object: &Value) -> Value {
    let mut fields = object.as_object().cloned().unwrap_or_default();
    fields.retain(|key, _| !["apiVersion", "kind", "status"].contains(&key.as_str()));
    let filled = |key: &str| {
        let entries = object["metadata"][key]
            .as_object()
            .filter(|entries| !entries.is_empty())?;
        Some((key.to_owned(), json!(entries)))
    };
    let metadata: Map<String, Value> = ["labels", "annotations"].into_iter().filter_map(filled).collect();
    fields.insert("metadata".to_owned(), metadata.into());
    fields.into()
}

/// The write that turns one version of an object into the other, unless they are alike. `None` is no object.
pub fn edit(kind: Kind, before: Option<&Value>, after: Option<&Value>, at: Time) -> Option<Edit> {
    let name = before.or(after)?["metadata"]["name"].as_str()?.to_owned();
    let uid = before
        .and_then(|object| object["metadata"]["uid"].as_str())
        .unwrap_or_default()
        .to_owned();
    let changes = match (before.map(content), after.map(content)) {
        (Some(before), Some(after)) => changes::between(&before, &after),
        (before, after) => vec![Change {
            path: Vec::new(),
            before,
            after,
            order: false,
        }],
    };
    (!changes.is_empty()).then_some(Edit {
        kind,
        name,
        uid,
        at,
        changes,
    })
}

/// The objects that the edits are of, each once, in the order in which to restore them.
pub fn objects(edits: &[Edit]) -> Vec<(Kind, &str)> {
    let mut objects: Vec<(Kind, &str)> = edits.iter().map(|edit| (edit.kind, edit.name.as_str())).collect();
    objects.sort_by_key(|(kind, name)| (KINDS.iter().position(|known| known == kind), *name));
    objects.dedup();
    objects
}

/// One object without our edits.
#[derive(Debug, PartialEq)]
pub struct Reverted {
    /// `None` if it should not exist.
    pub content: Option<Value>,
    /// The fields that stay as someone else changed them, in words.
    pub left: Vec<String>,
}

/// `edits` are those of one object, oldest first, and `live` is what has its name now.
pub fn revert(edits: &[&Edit], live: Option<&Value>) -> Reverted {
    let mut state = live.map(content);
    let mut uid = live.and_then(|object| object["metadata"]["uid"].as_str());
    let mut overwritten: Vec<&Change> = Vec::new();
    for edit in edits.iter().rev() {
        match (&edit.changes[..], &mut state) {
            ([whole], present) if whole.path.is_empty() && *present == whole.after => {
                present.clone_from(&whole.before);
                uid = Some(&edit.uid);
            }
            ([whole], _) if whole.path.is_empty() => overwritten.push(whole),
            (fields, Some(object)) if uid == Some(&edit.uid) => {
                overwritten.extend(fields.iter().filter(|change| changes::was_overwritten(change, object)));
                changes::undo(object, fields);
            }
            _ => {}
        }
    }
    // A field that has its first value again was overwritten only by an earlier run of this undo.
    let is_back = |path: &[String]| {
        let first = edits
            .iter()
            .flat_map(|edit| &edit.changes)
            .find(|change| change.path == path);
        first.is_some_and(|first| state.as_ref().and_then(|object| changes::at(object, path)) == first.before.as_ref())
    };
    overwritten.retain(|change| !is_back(&change.path));
    let mut left: Vec<String> = overwritten.iter().map(|change| change.path.join(".")).collect();
    left.sort();
    left.dedup();
    Reverted { content: state, left }
}

/// The JSON patch that gives the object this content, unless someone else writes to it first.
pub fn json_patch(live: &Value, wanted: &Value) -> Value {
    let present = content(live);
    let version = &live["metadata"]["resourceVersion"];
    let mut operations = vec![json!({"op": "replace", "path": "/metadata/resourceVersion", "value": version})];
    let fields = [&present, wanted]
        .into_iter()
        .filter_map(Value::as_object)
        .flat_map(Map::keys);
    let mut paths: Vec<String> = fields
        .filter(|key| *key != "metadata")
        .map(|key| format!("/{key}"))
        .collect();
    paths.extend(["/metadata/labels".to_owned(), "/metadata/annotations".to_owned()]);
    paths.sort();
    paths.dedup();
    for path in paths
        .iter()
        .filter(|path| present.pointer(path) != wanted.pointer(path))
    {
        operations.push(match wanted.pointer(path) {
            Some(value) => json!({"op": "add", "path": path, "value": value}),
            None => json!({"op": "remove", "path": path}),
        });
    }
    operations.into()
}

/// Whether a revision's pod template has something that the edits put there, and that the workload no longer has.
pub fn made_revision(edits: &[&Edit], template: &Value, workload: &Value) -> bool {
    let revision = json!({"spec": {"template": template}});
    let mut all = edits.iter().flat_map(|edit| &edit.changes);
    all.any(|change| {
        change.path.starts_with(&["spec".to_owned(), "template".to_owned()])
            && changes::holds(change, &revision)
            && !changes::holds(change, workload)
    })
}
