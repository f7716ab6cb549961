//! An episode's changes to a team's namespace that no step recorded: those made with kubectl, or by its autoscaler.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{
    objects::{
        health::Workload,
        kinds::{self, Kind},
        snapshot::Snapshot,
        undo::{
            self,
            record::{Change, Edit},
        },
    },
    scenarios::rules::merge::merge,
    util::clock::Time,
};

/// Kubernetes counts this itself.
const REVISION: &str = "deployment.kubernetes.io/revision";

/// The object without what Kubernetes keeps for itself.
pub fn record(kind: Kind, object: &Value) -> Value {
    let (mut kept, metadata) = (undo::content(object), &object["metadata"]);
    let identity = json!({"name": metadata["name"], "uid": metadata["uid"], "annotations": {REVISION: null}});
    merge(
        &mut kept,
        &json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": identity}),
    );
    kept
}

/// The edits that turned the recorded objects into the live ones, at some time after `at`.
///
/// An agent can create and delete only autoscalers. Any other object that came, went or was replaced is the team's own.
pub fn differences(before: &[Value], live: &[(Kind, Value)], at: Time) -> Vec<Edit> {
    let is_same = |one: &Value, other: &Value| one["metadata"]["uid"] == other["metadata"]["uid"];
    let is_gone = |old: &&Value| old["kind"] == kinds::HPA.name && !live.iter().any(|(_, now)| is_same(old, now));
    let deleted = before
        .iter()
        .filter(is_gone)
        .filter_map(|old| undo::edit(kinds::HPA, Some(old), None, at));
    let changed = live
        .iter()
        .filter_map(|(kind, now)| match before.iter().find(|old| is_same(old, now)) {
            Some(old) => {
                let mut old = old.clone();
                merge(
                    &mut old,
                    &json!({"metadata": {"annotations": {REVISION: now["metadata"]["annotations"][REVISION]}}}),
                );
                undo::edit(*kind, Some(&old), Some(now), at)
            }
            None => undo::edit(*kind, None, Some(now), at).filter(|_| *kind == kinds::HPA),
        });
    deleted.chain(changed).collect()
}

/// What an autoscaler that the episode made has done to the size of its workload.
pub fn autoscaled(edits: &[Edit], sizes: &BTreeMap<String, i32>, snapshot: &Snapshot) -> Vec<Edit> {
    let of_autoscalers = || edits.iter().filter(|edit| edit.kind == kinds::HPA);
    let whole =
        || of_autoscalers().filter_map(|edit| Some((edit.at, edit.changes.iter().find(|it| it.path.is_empty())?)));
    let target = |autoscaler: &Option<Value>| Some(autoscaler.as_ref()?["spec"]["scaleTargetRef"]["name"].clone());
    let resized = |(at, creation): (Time, &Change)| {
        let name = target(&creation.after)?;
        let replaces_the_teams = whole().any(|(_, deletion)| target(&deletion.before).as_ref() == Some(&name));
        let workload = Workload::named(snapshot, name.as_str().filter(|_| !replaces_the_teams)?)?;
        let sized = |replicas: i32| json!({"metadata": workload.metadata(), "spec": {"replicas": replicas}});
        undo::edit(
            workload.kind(),
            Some(&sized(*sizes.get(workload.name())?)),
            Some(&sized(workload.counts().wanted)),
            at,
        )
    };
    whole().filter_map(resized).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{objects::snapshot::Cached, testing::deployment};

    fn live(kind: Kind, uid: &str, revision: &str, spec: Value) -> (Kind, Value) {
        let metadata =
            json!({"name": "web", "uid": uid, "resourceVersion": revision, "annotations": {REVISION: revision}});
        (
            kind,
            json!({"metadata": metadata, "spec": spec, "status": {"seen": revision}}),
        )
    }

    fn found(before: &(Kind, Value), after: (Kind, Value)) -> Vec<Edit> {
        differences(&[record(before.0, &before.1)], &[after], Time::default())
    }

    #[test]
    fn what_changed_is_found_and_a_newcomer_of_the_same_name_is_left() {
        let sized =
            |uid, revision, replicas: i32| live(kinds::DEPLOYMENT, uid, revision, json!({"replicas": replicas}));
        let before = sized("1", "1", 2);
        assert_eq!(
            (found(&before, sized("1", "2", 2)), found(&before, sized("2", "1", 5))),
            (vec![], vec![])
        );
        let scaled = json!(found(&before, sized("1", "2", 5))[0].changes);
        assert_eq!(scaled, json!([{"path": ["spec", "replicas"], "before": 2, "after": 5}]));
    }

    #[test]
    fn a_replaced_autoscaler_gets_its_old_spec() {
        let [old, new] =
            [("1", 3), ("2", 9)].map(|(uid, most)| live(kinds::HPA, uid, "1", json!({"maxReplicas": most})));
        let edits = found(&old, new.clone());
        assert_eq!(
            undo::revert(&Vec::from_iter(&edits), Some(&new.1)).content.unwrap()["spec"],
            old.1["spec"]
        );
    }

    #[test]
    fn a_workload_that_our_autoscaler_resized_gets_its_size_back() {
        let (_, ours) = live(kinds::HPA, "1", "1", json!({"scaleTargetRef": {"name": "web"}}));
        let created = Vec::from_iter(undo::edit(kinds::HPA, None, Some(&ours), Time::default()));
        let snapshot = Snapshot {
            deployments: vec![Cached::share(deployment("web", 5, 5))],
            ..Snapshot::default()
        };
        let resized = autoscaled(&created, &[("web".to_owned(), 2)].into(), &snapshot);
        assert_eq!(
            json!(resized[0].changes),
            json!([{"path": ["spec", "replicas"], "before": 2, "after": 5}])
        );
    }
}
