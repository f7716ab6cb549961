//! The difference between two versions of an object, and its undo.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::record::Change;

/// Maps whose entries stand alone. Any other object may be invalid with only some of its fields.
const MAPS: [&str; 7] = [
    "labels",
    "annotations",
    "data",
    "binaryData",
    "nodeSelector",
    "limits",
    "requests",
];

/// Field by field. Lists of named items, such as containers and env, are compared by name and by order.
pub fn between(before: &Value, after: &Value) -> Vec<Change> {
    let mut changes = Vec::new();
    compare(&mut Vec::new(), Some(before), Some(after), &mut changes);
    changes
}

/// The keys of an object, or the names in a list whose items all have a different one.
fn keys(value: &Value) -> Option<Vec<&str>> {
    match value {
        Value::Object(fields) => Some(fields.keys().map(String::as_str).collect()),
        Value::Array(items) => {
            let names: Vec<&str> = items.iter().filter_map(|item| item["name"].as_str()).collect();
            (BTreeSet::from_iter(&names).len() == items.len()).then_some(names)
        }
        _ => None,
    }
}

fn child<'a>(value: &'a Value, key: &str) -> Option<&'a Value> {
    match value {
        Value::Array(items) => items.iter().find(|item| item["name"] == key),
        other => other.get(key),
    }
}

fn child_mut<'a>(value: &'a mut Value, key: &str) -> Option<&'a mut Value> {
    match value {
        Value::Array(items) => items.iter_mut().find(|item| item["name"] == key),
        other => other.get_mut(key),
    }
}

pub(super) fn at<'a>(object: &'a Value, path: &[String]) -> Option<&'a Value> {
    path.iter().try_fold(object, |value, key| child(value, key))
}

fn at_mut<'a>(object: &'a mut Value, path: &[String]) -> Option<&'a mut Value> {
    path.iter().try_fold(object, |value, key| child_mut(value, key))
}

fn compare(path: &mut Vec<String>, before: Option<&Value>, after: Option<&Value>, changes: &mut Vec<Change>) {
    if before == after {
        return;
    }
    let alike = before.zip(after).filter(|(old, new)| old.is_array() == new.is_array());
    let Some(((old, new), (old_keys, new_keys))) = alike.zip(before.and_then(keys).zip(after.and_then(keys))) else {
        changes.push(Change {
            path: path.clone(),
            before: before.cloned(),
            after: after.cloned(),
            order: false,
        });
        return;
    };
    // An item that was only added needs no place: the undo just removes it.
    if old.is_array() && among(&new_keys, &old_keys) != old_keys {
        let (before, after) = (Some(json!(old_keys)), Some(json!(new_keys)));
        changes.push(Change {
            path: path.clone(),
            before,
            after,
            order: true,
        });
    }
    for key in BTreeSet::from_iter(old_keys.into_iter().chain(new_keys)) {
        path.push(key.to_owned());
        compare(path, child(old, key), child(new, key), changes);
        path.pop();
    }
}

/// Those of `names` that `others` has too, in the order of `names`.
fn among<'a>(names: &[&'a str], others: &[&str]) -> Vec<&'a str> {
    names.iter().copied().filter(|name| others.contains(name)).collect()
}

fn names(order: Option<&Value>) -> Vec<&str> {
    order
        .and_then(Value::as_array)
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
        .collect()
}

/// Whether the field still has the value that the change gave it.
pub fn holds(change: &Change, object: &Value) -> bool {
    let present = at(object, &change.path);
    if !change.order {
        return present == change.after.as_ref();
    }
    let moved = among(&names(change.after.as_ref()), &names(change.before.as_ref()));
    let present = present.filter(|list| list.is_array()).and_then(keys);
    present.is_some_and(|present| among(&present, &moved) == among(&moved, &present))
}

/// Whether someone else has since given the field a third value.
pub fn was_overwritten(change: &Change, object: &Value) -> bool {
    if let Some(entries) = by_entry(change, object) {
        return entries.iter().any(|entry| was_overwritten(entry, object));
    }
    let reverse = Change {
        before: change.after.clone(),
        after: change.before.clone(),
        ..change.clone()
    };
    !holds(change, object) && !holds(&reverse, object)
}

/// Restores each field that still holds our value, and leaves the others to whoever changed them since.
pub fn undo(object: &mut Value, changes: &[Change]) {
    for change in changes {
        if let Some(entries) = by_entry(change, object) {
            undo(object, &entries);
        } else if holds(change, object) && change.order {
            restore_order(object, change);
        } else if holds(change, object) {
            restore_field(object, change, changes);
        }
    }
}

/// For a map or a list that we made or removed whole, and in which someone else now has entries of their own.
fn by_entry(change: &Change, object: &Value) -> Option<Vec<Change>> {
    let ((Some(whole), None) | (None, Some(whole))) = (&change.before, &change.after) else {
        return None;
    };
    let present = at(object, &change.path).filter(|present| *present != whole)?;
    let empty = match (whole, present) {
        (Value::Array(_), Value::Array(_)) => keys(whole).and(keys(present)).map(|_| json!([]))?,
        (Value::Object(_), Value::Object(_)) if MAPS.contains(&change.path.last()?.as_str()) => json!({}),
        _ => return None,
    };
    let [before, after] = [&change.before, &change.after].map(|side| side.as_ref().unwrap_or(&empty));
    let mut entries = Vec::new();
    compare(&mut change.path.clone(), Some(before), Some(after), &mut entries);
    Some(entries)
}

/// Our items change places among themselves, so that someone else's keep theirs.
fn restore_order(object: &mut Value, change: &Change) {
    let Some(Value::Array(items)) = at_mut(object, &change.path) else {
        return;
    };
    let wanted = among(&names(change.before.as_ref()), &names(change.after.as_ref()));
    let rank = |item: &Value| wanted.iter().position(|name| item["name"] == *name);
    let mut ours: Vec<Value> = items.iter().filter(|item| rank(item).is_some()).cloned().collect();
    ours.sort_by_key(rank);
    for (place, item) in items.iter_mut().filter(|item| rank(item).is_some()).zip(ours) {
        *place = item;
    }
}

fn restore_field(object: &mut Value, change: &Change, all: &[Change]) {
    let Some((key, parents)) = change.path.split_last() else {
        return;
    };
    match (at_mut(object, parents), change.before.clone()) {
        (Some(Value::Object(fields)), Some(before)) => drop(fields.insert(key.clone(), before)),
        (Some(Value::Object(fields)), None) => drop(fields.remove(key)),
        (Some(Value::Array(items)), None) => items.retain(|item| item["name"] != **key),
        (Some(Value::Array(items)), Some(before)) => {
            let order = all.iter().find(|other| other.order && other.path == parents);
            let place = order.map_or(items.len(), |order| place_of(key, &names(order.before.as_ref()), items));
            items.insert(place, before);
        }
        _ => {}
    }
}

/// Right after the nearest item that came before it and is still there.
fn place_of(name: &str, order: &[&str], items: &[Value]) -> usize {
    let mut earlier = order.iter().rev().skip_while(|other| **other != name);
    let nearest = earlier.find_map(|other| items.iter().position(|item| item["name"] == *other));
    nearest.map_or(0, |place| place + 1)
}

/// As `path: before -> after`. Nothing for an order that differs only by the items that came or went.
pub fn describe(change: &Change) -> Option<String> {
    let (before, after) = (names(change.before.as_ref()), names(change.after.as_ref()));
    if change.order && among(&before, &after) == among(&after, &before) {
        return None;
    }
    let show = |value: &Option<Value>| value.as_ref().map_or("(unset)".to_owned(), Value::to_string);
    Some(format!(
        "{}: {} -> {}",
        change.path.join("."),
        show(&change.before),
        show(&change.after)
    ))
}
