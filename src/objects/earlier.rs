//! Hides how old an object is, where that would tell of what happened before an episode.

use serde_json::Value;

use crate::util::clock::Time;

/// Moves each earlier time up to `start`, and leaves out the counters of changes that the object does not need.
pub fn hide(value: &mut Value, start: Time) {
    let is_earlier = |text: &str| Time::parse(text).is_some_and(|time| time < start);
    match value {
        Value::String(text) if is_earlier(text) => *text = start.to_micro_time().0.to_string(),
        Value::Array(items) => items.iter_mut().for_each(|item| hide(item, start)),
        Value::Object(fields) => {
            let counts_pod_changes = fields.contains_key("addressType");
            if let Some(Value::Object(metadata)) = fields.get_mut("metadata").filter(|_| counts_pod_changes) {
                metadata.remove("generation");
            }
            fields.remove("resourceVersion");
            fields.values_mut().for_each(|field| hide(field, start));
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_old_object_and_a_new_one_read_the_same_and_later_times_stay() {
        let slice = |made: &str, version: u32| {
            let mut slice = json!({"addressType": "IPv4", "later": ["1970-01-01T00:02:00Z"],
                "metadata": {"creationTimestamp": made, "resourceVersion": version, "generation": version}});
            hide(&mut slice, Time::from_millis(60_000));
            slice
        };
        let expected = json!({"addressType": "IPv4", "later": ["1970-01-01T00:02:00Z"],
            "metadata": {"creationTimestamp": "1970-01-01T00:01:00Z"}});
        assert_eq!(slice("1970-01-01T00:00:01Z", 9), expected);
        assert_eq!(slice("1970-01-01T00:00:59.5Z", 1), expected);
    }
}
