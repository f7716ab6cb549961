//! The writes that no undo could take back, although the field could be given its old value again.

use serde_json::Value;

use crate::{
    objects::kinds::{self, Kind},
    util::error::Refusal,
};

/// A field that must keep its value, and what a change would cost.
const FIXED_FIELDS: [(Kind, &str, &str); 9] = [
    (
        kinds::CONFIG_MAP,
        "/immutable",
        "an immutable ConfigMap cannot be changed back",
    ),
    (kinds::SERVICE, "/spec/type", "the Service could lose its addresses"),
    (
        kinds::SERVICE,
        "/spec/clusterIPs",
        "the Service could lose its addresses",
    ),
    (
        kinds::SERVICE,
        "/spec/loadBalancerIP",
        "the Service could lose its addresses",
    ),
    (
        kinds::DEPLOYMENT,
        "/spec/revisionHistoryLimit",
        "Kubernetes could delete old revisions",
    ),
    (
        kinds::STATEFUL_SET,
        "/spec/revisionHistoryLimit",
        "Kubernetes could delete old revisions",
    ),
    (
        kinds::STATEFUL_SET,
        "/spec/ordinals/start",
        "the pods would leave their volume claims",
    ),
    (
        kinds::STATEFUL_SET,
        WHEN_SCALED,
        "Kubernetes could delete volume claims",
    ),
    (
        kinds::STATEFUL_SET,
        "/spec/persistentVolumeClaimRetentionPolicy/whenDeleted",
        "Kubernetes could delete volume claims",
    ),
];
const WHEN_SCALED: &str = "/spec/persistentVolumeClaimRetentionPolicy/whenScaled";

/// A creation or a deletion has null on one side, and is undone whole.
pub fn check(kind: Kind, before: &Value, after: &Value) -> Result<(), Refusal> {
    if before.is_null() || after.is_null() {
        return Ok(());
    }
    let refuse = |what: &str, why: &str| Err(Refusal(format!("{what} could not be undone: {why}")));
    for (_, pointer, why) in FIXED_FIELDS.iter().filter(|(owner, ..)| *owner == kind) {
        if before.pointer(pointer) != after.pointer(pointer) {
            return refuse(&format!("a change to {}", pointer[1..].replace('/', ".")), why);
        }
    }
    let scales_down = after["spec"]["replicas"].as_i64() < before["spec"]["replicas"].as_i64();
    if scales_down && before.pointer(WHEN_SCALED).is_some_and(|policy| policy == "Delete") {
        return refuse(
            "a scale-down",
            "this StatefulSet deletes the volume claims of the pods that go",
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_write_is_refused_if_it_would_lose_data_addresses_or_the_right_to_write() {
        let set = |replicas: i32, when_scaled: &str| json!({"spec": {"replicas": replicas, "persistentVolumeClaimRetentionPolicy": {"whenScaled": when_scaled}}});
        let spec = |field: &str, value: Value| json!({"spec": {field: value}});
        for (kind, before, after, words) in [
            (
                kinds::CONFIG_MAP,
                json!({}),
                json!({"immutable": true}),
                "a change to immutable",
            ),
            (
                kinds::CONFIG_MAP,
                json!({"immutable": true}),
                json!({"immutable": true, "metadata": {}}),
                "",
            ),
            (kinds::CONFIG_MAP, Value::Null, json!({"immutable": true}), ""),
            (
                kinds::SERVICE,
                spec("type", json!("LoadBalancer")),
                spec("type", json!("ClusterIP")),
                "a change to spec.type",
            ),
            (
                kinds::SERVICE,
                spec("selector", json!({"a": "b"})),
                spec("selector", json!({})),
                "",
            ),
            (
                kinds::DEPLOYMENT,
                json!({}),
                spec("revisionHistoryLimit", json!(0)),
                "a change to spec.revisionHistoryLimit",
            ),
            (kinds::STATEFUL_SET, set(2, "Retain"), set(1, "Retain"), ""),
            (kinds::STATEFUL_SET, set(1, "Delete"), set(2, "Delete"), ""),
            (kinds::STATEFUL_SET, set(2, "Delete"), set(1, "Delete"), "a scale-down"),
            (
                kinds::STATEFUL_SET,
                set(2, "Retain"),
                set(1, "Delete"),
                "a change to spec.persistentVolumeClaimRetentionPolicy.whenScaled",
            ),
        ] {
            let refusal = check(kind, &before, &after)
                .err()
                .map(|refusal| refusal.0)
                .unwrap_or_default();
            assert_eq!(refusal.split(" could not").next(), Some(words), "{before} {after}");
        }
    }
}
