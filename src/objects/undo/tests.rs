use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use proptest::prelude::*;

use super::{changes::*, *};
use crate::testing;

fn env(names: &str) -> Value {
    json!({"env": Value::from_iter(names.chars().map(|name| json!({"name": name})))})
}

fn undone(before: &Value, after: &Value, mut now: Value) -> Value {
    undo(&mut now, &between(before, after));
    now
}

#[test]
fn an_item_returns_to_its_place_whatever_others_did_to_the_list() {
    for (before, after, meanwhile, wanted) in [
        ("AB", "B", "B", "AB"),
        ("ABC", "CA", "CA", "ABC"),
        ("ABC", "AC", "XACY", "XABCY"),
        ("ABC", "AC", "C", "BC"),
        ("ABC", "CBA", "CXBA", "AXBC"),
        ("ABC", "BAC", "CBA", "CBA"),
    ] {
        assert_eq!(
            undone(&env(before), &env(after), env(meanwhile)),
            env(wanted),
            "{before} {after} {meanwhile}"
        );
    }
}

#[test]
fn an_undo_keeps_what_others_changed_since() {
    let before = json!({"replicas": 2, "env": [{"name": "A", "value": "1"}, {"name": "B", "value": "1"}]});
    let after =
        json!({"replicas": 0, "env": [{"name": "C"}, {"name": "A", "value": "2"}, {"name": "B", "value": "1"}]});
    let changes = between(&before, &after);
    assert_eq!(describe(&changes[0]).unwrap(), r#"env.A.value: "1" -> "2""#);
    let now = json!({"replicas": 5, "env": [{"name": "B", "value": "9"}, {"name": "A", "value": "2"}, {"name": "C"}]});
    let now = undone(&before, &after, now);
    assert_eq!(
        Vec::from_iter(changes.iter().map(|change| was_overwritten(change, &now))),
        [false, false, true]
    );
    assert_eq!(
        now,
        json!({"replicas": 5, "env": [{"name": "B", "value": "9"}, {"name": "A", "value": "1"}]})
    );
}

#[test]
fn a_map_or_a_list_that_we_made_or_removed_keeps_the_entries_of_others() {
    let (none, ours) = (json!({}), json!({"labels": {"ours": "1"}}));
    let (both, theirs) = (
        json!({"labels": {"ours": "1", "theirs": "1"}}),
        json!({"labels": {"theirs": "1"}}),
    );
    assert_eq!(
        (undone(&none, &ours, both.clone()), undone(&ours, &none, theirs.clone())),
        (theirs, both)
    );
    assert_eq!(
        (undone(&none, &env("A"), env("AX")), undone(&env("AB"), &none, env("X"))),
        (env("X"), env("ABX"))
    );
    // Half a probe would be refused.
    let tuned = json!({"livenessProbe": {"tcpSocket": {"port": 1}, "periodSeconds": 9}});
    assert_eq!(
        undone(
            &none,
            &json!({"livenessProbe": {"tcpSocket": {"port": 1}}}),
            tuned.clone()
        ),
        tuned
    );
}

#[test]
fn an_order_is_described_only_where_items_changed_places() {
    let words = |after: &str| Vec::from_iter(between(&env("AB"), &env(after)).iter().filter_map(describe));
    assert_eq!(words("BA"), [r#"env: ["A","B"] -> ["B","A"]"#]);
    assert_eq!(words("B"), [r#"env.A: {"name":"A"} -> (unset)"#]);
}

fn version(uid: &str, spec: &Value) -> Value {
    json!({"metadata": {"name": "web", "uid": uid, "resourceVersion": "7"}, "spec": spec, "status": {}})
}

fn edits(versions: &[Option<Value>]) -> Vec<Edit> {
    let between = |[old, new]: &[Option<Value>; 2]| edit(kinds::HPA, old.as_ref(), new.as_ref(), Time::default());
    versions.array_windows().filter_map(between).collect()
}

fn reverted(edits: &[Edit], live: Option<&Value>) -> Reverted {
    revert(&Vec::from_iter(edits), live)
}

#[test]
fn objects_that_came_or_went_are_put_back_and_a_namesake_is_left() {
    let [old, changed, new] =
        [("1", 1), ("1", 2), ("2", 2)].map(|(uid, most)| Some(version(uid, &json!({"max": most}))));
    let first = old.as_ref().map(content);
    assert_eq!(
        reverted(&edits(&[None, old.clone(), changed.clone()]), changed.as_ref()).content,
        None
    );
    assert_eq!(
        reverted(&edits(&[old.clone(), changed.clone(), None]), None).content,
        first
    );
    assert_eq!(
        reverted(&edits(&[old.clone(), None, new.clone()]), new.as_ref()).content,
        first
    );
    assert_eq!(
        reverted(&edits(&[old.clone(), changed.clone()]), new.as_ref()).content,
        new.as_ref().map(content)
    );
    let adopted = reverted(&edits(&[None, old]), changed.as_ref());
    assert_eq!(
        (adopted.content, adopted.left.len()),
        (changed.as_ref().map(content), 1)
    );
}

#[test]
fn a_release_between_two_of_our_writes_stays_and_is_named() {
    let image = |tag: &str| Some(version("1", &json!({"image": tag})));
    let ours = [
        edits(&[image("v1"), image("broken")]),
        edits(&[image("v2"), image("guess")]),
    ]
    .concat();
    let Reverted { content: now, left } = reverted(&ours, image("guess").as_ref());
    assert_eq!(
        (now, left),
        (image("v2").as_ref().map(content), vec!["spec.image".to_owned()])
    );
}

#[test]
fn a_revision_is_ours_only_if_it_has_our_change() {
    let image = |tag: &str| Some(version("1", &json!({"template": {"image": tag}})));
    let ours = edits(&[image("v1"), image("broken"), image("v1")]);
    let is_ours = |tag: &str| made_revision(&Vec::from_iter(&ours), &json!({"image": tag}), &image("v1").unwrap());
    assert_eq!(["broken", "v1", "v2"].map(is_ours), [true, false, false]);
}

#[test]
fn the_patch_names_the_version_and_only_the_parts_that_differ() {
    let live =
        json!({"metadata": {"resourceVersion": "7", "labels": {"a": "1"}}, "data": {"a": "2"}, "immutable": false});
    assert_eq!(
        json_patch(&live, &json!({"metadata": {}, "data": {"a": "1"}, "immutable": false})),
        json!([{"op": "replace", "path": "/metadata/resourceVersion", "value": "7"},
            {"op": "add", "path": "/data", "value": {"a": "1"}}, {"op": "remove", "path": "/metadata/labels"}])
    );
}

fn second(second: i64) -> Time {
    Time::from_millis(second * 1000)
}

fn replica(name: &str, created: i64, started: i64, ready: bool) -> Pod {
    let variable = json!({"name": "A", "valueFrom": {"configMapKeyRef": {"name": "web", "key": "a"}}});
    let owner = json!({"apiVersion": "", "kind": "StatefulSet", "name": "web", "uid": "", "controller": true});
    testing::object(json!({
        "metadata": {"name": name, "creationTimestamp": second(created), "ownerReferences": [owner]},
        "spec": {"containers": [{"name": "main", "env": [variable]}]},
        "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": if ready { "True" } else { "False" }}],
            "containerStatuses": [{"name": "main", "image": "", "imageID": "", "ready": ready, "restartCount": 0,
                "state": {"running": {"startedAt": second(started)}}}]},
    }))
}

#[test]
fn a_pod_is_stale_if_it_started_on_a_changed_key() {
    let is_stale = |key: &str, created: i64, started: i64| {
        let settings = |value: &str| json!({"metadata": {"name": "web"}, "data": {key: value}});
        let changed = edit(
            kinds::CONFIG_MAP,
            Some(&settings("1")),
            Some(&settings("2")),
            second(100),
        )
        .unwrap();
        pods::read_a_changed_value(&replica("web-0", created, started, true), &[changed], second(200))
    };
    assert!(is_stale("a", 150, 151) && is_stale("a", 10, 100));
    assert!(!is_stale("a", 10, 99) && !is_stale("a", 201, 202) && !is_stale("b", 150, 151));
}

#[test]
fn pods_that_serve_are_replaced_one_at_a_time() {
    let deleted = |all: &[Pod], stale: usize, now: i64| {
        let chosen = pods::to_delete(&Vec::from_iter(&all[..stale]), all, second(now));
        Vec::from_iter(chosen.iter().map(|found| found.name_any()))
    };
    let [a, b] = ["a", "b"].map(|name| replica(name, 0, 0, true));
    assert_eq!(deleted(&[a.clone(), b], 2, 100), ["a"]);
    let beside_a_newcomer = [a, replica("c", 90, 90, false)];
    assert_eq!(deleted(&beside_a_newcomer, 1, 100), [""; 0]);
    assert_eq!(deleted(&beside_a_newcomer, 2, 100), ["c"]);
    assert_eq!(deleted(&beside_a_newcomer, 1, 200), ["a"]);
}

/// Maps, plain lists, and lists of named items in any order.
fn tree() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        (0..3).prop_map(|n| json!(n)),
        prop::collection::vec(0..2, 0..3).prop_map(|list| json!(list))
    ];
    leaf.prop_recursive(3, 40, 4, |inner| {
        let fields = || prop::collection::btree_map("[abcd]|labels", inner.clone(), 0..5);
        let item = |(name, value)| json!({"name": name, "value": value});
        let items = fields()
            .prop_map(move |fields| Vec::from_iter(fields.into_iter().map(item)))
            .prop_shuffle();
        prop_oneof![
            fields().prop_map(|fields| json!(fields)),
            items.prop_map(|items| json!(items))
        ]
    })
}

/// Adds an entry of another writer's to each map and to the front of each list of named items.
fn with_theirs(value: &Value, ours: &Value) -> Value {
    match (value, ours) {
        (Value::Object(fields), Value::Object(others)) => {
            let inner = |(key, field): (&String, &Value)| {
                (key.clone(), with_theirs(field, others.get(key).unwrap_or(&Value::Null)))
            };
            fields
                .iter()
                .map(inner)
                .chain([("theirs".to_owned(), json!(1))])
                .collect()
        }
        (Value::Array(items), Value::Array(others)) if items.iter().chain(others).all(Value::is_object) => {
            let twin = |item: &Value| {
                others
                    .iter()
                    .find(|other| other["name"] == item["name"])
                    .unwrap_or(&Value::Null)
            };
            [json!({"name": "theirs"})]
                .into_iter()
                .chain(items.iter().map(|item| with_theirs(item, twin(item))))
                .collect()
        }
        _ => value.clone(),
    }
}

/// Where in a list another's item ends up is for the table above.
fn theirs_first(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(theirs_first),
        Value::Array(items) => {
            items.sort_by_key(|item| item["name"] != "theirs");
            items.iter_mut().for_each(theirs_first);
        }
        _ => {}
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, ..testing::seeded() })]

    #[test]
    fn undoing_any_series_of_writes_gives_back_the_very_object(specs in prop::collection::vec(tree(), 2..5)) {
        let versions: Vec<Option<Value>> = specs.iter().map(|spec| Some(version("1", spec))).collect();
        let undone = reverted(&edits(&versions), versions.last().unwrap().as_ref());
        prop_assert_eq!(undone, Reverted { content: versions[0].as_ref().map(content), left: Vec::new() });
    }

    #[test]
    fn undoing_twice_is_harmless(before in tree(), after in tree()) {
        let [before, after] = [before, after].map(|spec| json!({"spec": spec}));
        prop_assert_eq!(&undone(&before, &after, before.clone()), &before);
    }

    #[test]
    fn what_another_added_stays_and_all_of_ours_goes(before in tree(), after in tree()) {
        let [before, after] = [before, after].map(|spec| json!({"spec": spec}));
        let mut now = undone(&before, &after, with_theirs(&after, &before));
        theirs_first(&mut now);
        prop_assert_eq!(now, with_theirs(&before, &after));
    }

    #[test]
    fn a_field_that_another_overwrote_stays_and_the_rest_is_restored(before in tree(), after in tree(), pick: prop::sample::Index) {
        let [before, after] = [before, after].map(|spec| json!({"spec": spec}));
        let all = between(&before, &after);
        let replaced: Vec<&Change> = all.iter().filter(|it| !it.order && it.before.is_some() && it.after.is_some()).collect();
        if !replaced.is_empty() {
            let taken = *pick.get(&replaced);
            let overwrite = |object: &Value, from: &Option<Value>| {
                let mut object = object.clone();
                undo(&mut object, &[Change { before: Some(json!("theirs")), after: from.clone(), ..taken.clone() }]);
                object
            };
            let now = undone(&before, &after, overwrite(&after, &taken.after));
            prop_assert_eq!(at(&now, &taken.path), Some(&json!("theirs")));
            prop_assert_eq!(now, overwrite(&before, &taken.before));
        }
    }
}
