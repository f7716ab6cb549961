//! The difference between two versions of an object, and its undo.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::crd::fault::Change;

/// Field by field. Lists of named items, such as containers and env, are compared by name.
pub fn between(before: &Value, after: &Value) -> Vec<Change> {
    let mut changes = Vec::new();
    compare(&mut Vec::new(), Some(before), Some(after), &mut changes);
    changes
}

/// The keys of an object, or the names in a list whose items all have a different one.
fn keys(value: &Value) -> Option<BTreeSet<&str>> {
    match value {
        Value::Object(fields) => Some(fields.keys().map(String::as_str).collect()),
        Value::Array(items) => {
            let names: BTreeSet<&str> = items.iter().filter_map(|item| item["name"].as_str()).collect();
            (names.len() == items.len()).then_some(names)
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

fn compare(path: &mut Vec<String>, before: Option<&Value>, after: Option<&Value>, changes: &mut Vec<Change>) {
    if before == after {
        return;
    }
    if let Some((old, new)) = before.zip(after).filter(|(old, new)| old.is_array() == new.is_array())
        && let Some((old_keys, new_keys)) = keys(old).zip(keys(new))
    {
        for key in old_keys.union(&new_keys) {
            path.push((*key).to_owned());
            compare(path, child(old, key), child(new, key), changes);
            path.pop();
        }
    } else {
        changes.push(Change { path: path.clone(), before: before.cloned(), after: after.cloned() });
    }
}

fn at<'a>(object: &'a Value, path: &[String]) -> Option<&'a Value> {
    path.iter().try_fold(object, |value, key| child(value, key))
}

/// Whether the field still has the value that the change gave it.
pub fn holds(change: &Change, object: &Value) -> bool {
    at(object, &change.path) == change.after.as_ref()
}

/// Whether someone else has since given the field a third value.
pub fn was_overwritten(change: &Change, object: &Value) -> bool {
    !holds(change, object) && at(object, &change.path) != change.before.as_ref()
}

/// Restores each field that still holds our value, and leaves the others to whoever changed them since.
pub fn undo(object: &mut Value, changes: &[Change]) {
    for change in changes {
        let Some((key, parents)) = change.path.split_last().filter(|_| holds(change, object)) else { continue };
        let Some(parent) = parents.iter().try_fold(&mut *object, |value, key| child_mut(value, key)) else { continue };
        match (parent, change.before.clone()) {
            (Value::Object(fields), Some(before)) => drop(fields.insert(key.clone(), before)),
            (Value::Object(fields), None) => drop(fields.remove(key)),
            (Value::Array(items), before) => {
                items.retain(|item| item["name"] != key.as_str());
                items.extend(before);
            }
            _ => {}
        }
    }
}

/// As `path: before -> after`.
pub fn describe(change: &Change) -> String {
    let show = |value: &Option<Value>| value.as_ref().map_or("(unset)".to_owned(), Value::to_string);
    format!("{}: {} -> {}", change.path.join("."), show(&change.before), show(&change.after))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn an_undo_keeps_what_others_changed_since() {
        let before = json!({"replicas": 2, "env": [{"name": "A", "value": "1"}, {"name": "B", "value": "1"}]});
        let after =
            json!({"replicas": 0, "env": [{"name": "C"}, {"name": "A", "value": "2"}, {"name": "B", "value": "1"}]});
        let changes = between(&before, &after);
        assert_eq!(describe(&changes[0]), r#"env.A.value: "1" -> "2""#);
        let mut now =
            json!({"replicas": 5, "env": [{"name": "B", "value": "9"}, {"name": "A", "value": "2"}, {"name": "C"}]});
        undo(&mut now, &changes);
        assert_eq!(
            changes.iter().map(|change| was_overwritten(change, &now)).collect::<Vec<_>>(),
            [false, false, true]
        );
        assert_eq!(now, json!({"replicas": 5, "env": [{"name": "B", "value": "9"}, {"name": "A", "value": "1"}]}));
    }

    fn object() -> impl Strategy<Value = Value> {
        let leaf =
            prop_oneof![(0..3).prop_map(|n| json!(n)), prop::collection::vec(0..2, 0..3).prop_map(|list| json!(list))];
        let tree = leaf.prop_recursive(3, 24, 3, |inner| {
            (prop::collection::btree_map("[abc]", inner, 0..3), any::<bool>()).prop_map(|(fields, as_list)| {
                match as_list {
                    true => fields.into_iter().map(|(name, value)| json!({"name": name, "value": value})).collect(),
                    false => json!(fields),
                }
            })
        });
        tree.prop_map(|spec| json!({"spec": spec}))
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn undoing_restores_the_object_and_doing_it_twice_is_harmless(before in object(), after in object()) {
            let changes = between(&before, &after);
            let mut now = after;
            for _ in 0..2 {
                undo(&mut now, &changes);
                prop_assert_eq!(between(&before, &now), vec![]);
            }
        }
    }
}
