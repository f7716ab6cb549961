//! A patch applied without a cluster: objects merge, null deletes, and lists of named items merge by name.
//!
//! Any other list replaces the old one, and so does an empty list.

use serde_json::{Map, Value};

pub fn merge(target: &mut Value, patch: &Value) {
    match (target, patch) {
        (Value::Object(fields), Value::Object(changes)) => {
            for (key, change) in changes {
                match change {
                    Value::Null => drop(fields.remove(key)),
                    _ => merge(fields.entry(key).or_insert(Value::Null), change),
                }
            }
        }
        (Value::Array(items), Value::Array(changes)) if is_named(changes) => {
            for change in changes {
                if change["$patch"] == "delete" {
                    items.retain(|item| item["name"] != change["name"]);
                    continue;
                }
                match items.iter_mut().find(|item| item["name"] == change["name"]) {
                    Some(item) => merge(item, change),
                    None => items.push(change.clone()),
                }
            }
        }
        (other, Value::Object(_)) => {
            *other = Value::Object(Map::new());
            merge(other, patch);
        }
        (other, _) => *other = patch.clone(),
    }
}

fn is_named(items: &[Value]) -> bool {
    !items.is_empty() && items.iter().all(|item| item["name"].is_string())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn named_items_merge_and_other_lists_are_replaced() {
        let mut object = json!({"env": [{"name": "A", "value": "1"}, {"name": "B"}], "args": ["a", "b"], "gone": 1});
        merge(
            &mut object,
            &json!({"env": [{"name": "A", "value": null}, {"name": "C"}], "args": ["c"], "gone": null, "new": {"x": null}}),
        );
        assert_eq!(
            object,
            json!({"env": [{"name": "A"}, {"name": "B"}, {"name": "C"}], "args": ["c"], "new": {}})
        );
    }

    #[test]
    fn a_list_can_be_cleared_and_a_named_item_deleted() {
        let mut object = json!({"args": ["a"], "ports": [{"name": "http"}], "env": [{"name": "A"}, {"name": "B"}]});
        merge(
            &mut object,
            &json!({"args": [], "ports": [], "env": [{"name": "A", "$patch": "delete"}]}),
        );
        assert_eq!(object, json!({"args": [], "ports": [], "env": [{"name": "B"}]}));
    }
}
