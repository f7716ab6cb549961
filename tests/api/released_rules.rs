//! Today's CEL rules accept all that the release's did. Only an API server can say, since it evaluates them.

use std::{collections::BTreeSet, fs};

use serde_json::{Value, json};

use crate::support::*;

/// The names of the specs that the CRD accepts. It gets a group of its own, where no admission policy or controller looks.
fn accepted(definition: &Value, release: &str, specs: &[Value]) -> BTreeSet<usize> {
    let (group, mut spec) = (format!("{release}.example"), definition["spec"].clone());
    let names = spec["names"].as_object_mut().unwrap();
    names.retain(|key, _| key == "kind" || key == "plural");
    let (kind, name) = (names["kind"].clone(), format!("{}.{group}", text(&names["plural"])));
    spec["group"] = json!(group);
    let copy = json!({"apiVersion": definition["apiVersion"], "kind": definition["kind"], "metadata": {"name": name}, "spec": spec});
    kubectl_with("create", &copy).ok();
    let object = |(index, spec): (usize, &Value)| json!({"apiVersion": format!("{group}/v1alpha1"), "kind": kind, "metadata": {"name": format!("{index}")}, "spec": spec});
    let list =
        json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(specs.iter().enumerate().map(object))});
    eventually(60, || kubectl(&format!("get {name} -A")).code, |code| *code == 0);
    let printed = kubectl_with("create -n default --dry-run=server --validate=false -o name", &list);
    assert!(!printed.stdout.is_empty(), "{}", printed.stderr);
    kubectl(&format!("delete crd {name} --wait=false")).ok();
    printed
        .stdout
        .lines()
        .map(|line| line.rsplit('/').next().unwrap().parse().unwrap())
        .collect()
}

fn assert_none_is_refused_now(plural: &str, specs: &[Value], at_least: usize) {
    let name = format!("{plural}.breakfix.dev");
    let released: Value =
        serde_json::from_slice(&fs::read("tests/fixtures/released/0.1.0/crds.json").unwrap()).unwrap();
    let released = items(&released)
        .iter()
        .find(|it| it["metadata"]["name"] == name)
        .unwrap();
    let (then, now) = (
        accepted(released, "then", specs),
        accepted(&get(&format!("crd {name}")), "now", specs),
    );
    assert!(
        (at_least..specs.len()).contains(&then.len()),
        "{} of {}",
        then.len(),
        specs.len()
    );
    assert_eq!(
        Vec::from_iter(then.difference(&now).map(|index| &specs[*index])),
        Vec::<&Value>::new()
    );
}

fn with(base: &Value, more: &Value) -> Value {
    let mut both = base.clone();
    both.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    both
}

#[test]
fn a_fault_that_the_release_accepted_is_accepted() {
    let _cluster = Cluster::shared();
    let named = |kind: &str| json!({"kind": kind, "name": "a"});
    let mut targets = Vec::from(
        [
            "Deployment",
            "StatefulSet",
            "DaemonSet",
            "Pod",
            "Service",
            "Node",
            "ConfigMap",
        ]
        .map(named),
    );
    targets.push(json!({"kind": "Pod", "selector": {"app": "a"}}));
    let mut changes = Vec::from_iter(
        targets
            .iter()
            .flat_map(|it| [json!({"target": it}), json!({"peer": it})]),
    );
    changes.extend([
        json!({"count": 2, "seed": 1}),
        json!({"percent": 50}),
        json!({"container": "a"}),
        json!({"cores": 1}),
        json!({"interval": "1s"}),
        json!({"duration": "2h"}),
        json!({"abortWhen": [{"workload": "a"}]}),
        json!({"abortWhen": [{"http": {"service": "a"}, "below": 0.5, "for": "5s"}]}),
    ]);
    let plain = [
        "oom-kill",
        "crash-loop",
        "pod-kill",
        "cpu-stress",
        "bad-image",
        "bad-command",
    ];
    let mut types = Vec::from(plain.map(|name| json!({"type": name})));
    types.extend([
        json!({"type": "partition", "peer": named("Pod")}),
        json!({"type": "memory-limit", "memory": "8Mi"}),
        json!({"type": "patch", "patch": {"a": 1}}),
        json!({"type": "overload", "target": named("Service"), "load": {"requestsPerSecond": 1}}),
        json!({"type": "node-not-ready", "target": named("Node")}),
    ]);
    let bases = types.iter().map(|it| with(&json!({"target": named("Deployment")}), it));
    let specs = Vec::from_iter(bases.flat_map(|base| Vec::from_iter(changes.iter().map(|it| with(&base, it)))));
    assert_none_is_refused_now("faults", &specs, 70);
}

#[test]
fn a_node_pool_that_the_release_accepted_is_accepted() {
    let _cluster = Cluster::shared();
    let pool: Value =
        serde_saphyr::from_str("{maxNodes: 2, nodeSelector: {a: b}, machineTypes: [{name: a, cpu: 1, memory: 1Gi}]}")
            .unwrap();
    let providers = ["standby", "webhook"].map(|name| with(&pool, &json!({"provider": name})));
    let changes = [json!({}), json!({"webhook": {"url": "https://machines.example"}})];
    let specs = providers
        .iter()
        .flat_map(|base| changes.iter().map(|it| with(base, it)));
    assert_none_is_refused_now("nodepools", &Vec::from_iter(specs), 2);
}
