//! How an existing namespace is recorded before an episode, and put back after it.

use serde_json::{Value, json};

use super::merge::merge;
use crate::{
    clock::Time,
    model::kinds::{self, Kind},
};

/// All that an agent may change there. Settings come first, so that restored pods start with restored settings.
pub const KINDS: [Kind; 6] =
    [kinds::CONFIG_MAP, kinds::SERVICE, kinds::HPA, kinds::SCALER, kinds::DEPLOYMENT, kinds::STATEFUL_SET];

/// Kubernetes counts this itself.
const REVISION: &str = "deployment.kubernetes.io/revision";

#[derive(Debug, PartialEq)]
pub enum Restore {
    Replace(Value),
    Create(Value),
    Delete(Value),
}

/// The object without what Kubernetes keeps for itself.
pub fn record(kind: Kind, object: &Value) -> Value {
    let mut kept = object.clone();
    let metadata = &object["metadata"];
    merge(&mut kept, &json!({"apiVersion": kind.api_version, "kind": kind.name, "status": null, "metadata": null}));
    kept["metadata"] = json!({"name": metadata["name"], "uid": metadata["uid"], "labels": {}, "annotations": {}});
    for field in ["labels", "annotations"].into_iter().filter(|field| metadata[field].is_object()) {
        kept["metadata"][field] = metadata[field].clone();
    }
    merge(&mut kept, &json!({"metadata": {"annotations": {REVISION: null}}}));
    kept
}

/// The writes that turn `live`, the namespace's objects of the kinds above, back into `before`.
///
/// An agent can create and delete only autoscalers. Any other object that came, went or was replaced is the team's own.
pub fn plan(before: &[Value], live: &[(Kind, Value)], now: Time) -> Vec<Restore> {
    let mut writes = Vec::new();
    let mut restored_settings = Vec::new();
    for (kind, object) in live {
        let current = record(*kind, object);
        let Some(wanted) = before.iter().find(|old| old["metadata"]["uid"] == current["metadata"]["uid"]) else {
            writes.extend((*kind == kinds::HPA).then_some(Restore::Delete(current)));
            continue;
        };
        let mut wanted = wanted.clone();
        if *kind == kinds::CONFIG_MAP && wanted["data"] != current["data"] {
            restored_settings.push(current["metadata"]["name"].clone());
        }
        // A changed template replaces the pods anyway.
        let template = &wanted["spec"]["template"];
        if *template == current["spec"]["template"] && restored_settings.iter().any(|name| reads(template, name)) {
            merge(&mut wanted, &restart(now));
        }
        if wanted != current {
            let mut metadata = object["metadata"].clone();
            for field in ["labels", "annotations"] {
                metadata[field] = wanted["metadata"][field].take();
            }
            wanted["metadata"] = metadata;
            writes.push(Restore::Replace(wanted));
        }
    }
    let is_gone = |old: &&Value| live.iter().all(|(_, object)| object["metadata"]["uid"] != old["metadata"]["uid"]);
    for mut deleted in before.iter().filter(|old| old["kind"] == kinds::HPA.name).filter(is_gone).cloned() {
        merge(&mut deleted, &json!({"metadata": {"uid": null}}));
        writes.push(Restore::Create(deleted));
    }
    writes
}

/// The patch of `kubectl rollout restart`.
pub fn restart(now: Time) -> Value {
    json!({"spec": {"template": {"metadata": {"annotations": {"kubectl.kubernetes.io/restartedAt": now}}}}})
}

fn reads(part: &Value, config_map: &Value) -> bool {
    match part {
        Value::Object(fields) => fields.iter().any(|(key, value)| {
            key.starts_with("configMap") && value["name"] == *config_map || reads(value, config_map)
        }),
        Value::Array(items) => items.iter().any(|item| reads(item, config_map)),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn live(kind: Kind, uid: &str, mut body: Value) -> (Kind, Value) {
        body["metadata"] = json!({"name": "a", "uid": uid, "resourceVersion": "7", "annotations": {REVISION: uid}});
        (kind, body)
    }

    fn writes(before: &[(Kind, Value)], after: &[(Kind, Value)]) -> Vec<Restore> {
        plan(&Vec::from_iter(before.iter().map(|(kind, object)| record(*kind, object))), after, Time::default())
    }

    #[test]
    fn what_changed_is_put_back_and_a_newcomer_of_the_same_name_is_left() {
        let before = [live(kinds::DEPLOYMENT, "1", json!({"spec": {"replicas": 2}, "status": {"replicas": 2}}))];
        assert_eq!(writes(&before, &[live(kinds::DEPLOYMENT, "1", json!({"spec": {"replicas": 2}}))]), []);
        assert_eq!(writes(&before, &[live(kinds::DEPLOYMENT, "2", json!({"spec": {"replicas": 5}}))]), []);
        let scaled = writes(&before, &[live(kinds::DEPLOYMENT, "1", json!({"spec": {"replicas": 5, "paused": true}}))]);
        let [Restore::Replace(restored)] = &scaled[..] else { panic!("{scaled:?}") };
        assert_eq!(
            (&restored["spec"], &restored["metadata"]["resourceVersion"]),
            (&json!({"replicas": 2}), &json!("7"))
        );
    }

    #[test]
    fn a_replaced_autoscaler_is_deleted_before_the_old_one_returns() {
        let replaced = writes(&[live(kinds::HPA, "1", json!({}))], &[live(kinds::HPA, "2", json!({}))]);
        assert!(matches!(replaced[..], [Restore::Delete(_), Restore::Create(_)]), "{replaced:?}");
    }

    #[test]
    fn pods_that_read_a_restored_setting_are_restarted() {
        let workload =
            live(kinds::DEPLOYMENT, "2", json!({"spec": {"template": {"envFrom": [{"configMapRef": {"name": "a"}}]}}}));
        let with = |value: &str| [live(kinds::CONFIG_MAP, "1", json!({"data": {"key": value}})), workload.clone()];
        let restored = writes(&with("old"), &with("new"));
        let [Restore::Replace(settings), Restore::Replace(workload)] = &restored[..] else { panic!("{restored:?}") };
        assert_eq!(settings["data"]["key"], "old");
        assert!(workload["spec"]["template"]["metadata"]["annotations"].is_object());
    }
}
