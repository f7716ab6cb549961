use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::{
    node_pools::{crd::GROWTH_BLOCKED, providers::provider},
    objects::labels::EXPENDABLE,
    testing::{self, object},
};

fn merged(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

fn pool(more: Value) -> NodePool {
    let spec = json!({"nodeSelector": {"pool": "true"}, "maxNodes": 5, "provider": "webhook", "podPrice": 0.01, "machineTypes": [
        {"name": "huge", "cpu": 16, "memory": "64Gi", "price": 1.0},
        {"name": "large", "cpu": 8, "memory": "16Gi", "price": 0.4},
        {"name": "small", "cpu": "2000m", "memory": "4Gi", "diskSize": "10Gi", "price": 0.1, "default": true}]});
    object(json!({"metadata": {"name": "p"}, "spec": merged(spec, more)}))
}

fn node(name: &str, in_pool: bool) -> Node {
    let mut node = testing::node(name, if in_pool { &["pool", EXPENDABLE] } else { &[] }, true);
    node.status.as_mut().unwrap().allocatable = Some(object(json!({"cpu": "2", "memory": "4Gi", "pods": "110"})));
    node
}

/// Pending without a `nodeName`.
fn pod(cpu: &str, spec: Value) -> Pod {
    let status = match spec.get("nodeName") {
        Some(_) => json!({"phase": "Running"}),
        None => {
            json!({"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "Insufficient cpu"}]})
        }
    };
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "", "controller": true});
    let containers = json!({"containers": [{"name": "main", "resources": {"requests": {"cpu": cpu}}}]});
    object(
        json!({"metadata": {"name": "web", "namespace": "ns", "labels": {"app": "web"}, "ownerReferences": [owner]},
        "spec": merged(containers, spec), "status": status}),
    )
}

fn plan_at(minutes: i64, pool: &mut NodePool, nodes: &[Node], pods: &[Pod]) -> PoolStatus {
    let (nodes, pods) = (nodes.iter().collect(), pods.iter().collect());
    let plan_input = PlanInput {
        supply: provider(pool.spec.provider).supply(),
        nodes,
        pods,
        own_node: "",
        episode_namespaces: vec!["episode".into()],
        now: Time::from_millis(minutes * 60_000),
    };
    let status = plan(pool, &plan_input, None);
    pool.status = Some(PoolStatus {
        work: None,
        ..status.clone()
    });
    status
}

fn added(more: Value, nodes: &[Node], pods: &[Pod]) -> Vec<String> {
    let work = plan_at(0, &mut pool(more), nodes, pods).work;
    work.into_iter()
        .flat_map(|work| work.add)
        .map(|added| format!("{} {}", added.name, added.machine_type))
        .collect()
}

/// The minute at which the first node goes, within an hour.
fn removed_at(mut pool: NodePool, nodes: &[Node], pods: &[Pod]) -> Option<i64> {
    (0..60).find(|minute| {
        plan_at(*minute, &mut pool, nodes, pods)
            .work
            .is_some_and(|work| work.remove.is_some())
    })
}

#[test]
fn pending_pods_are_packed_onto_the_default_type_or_the_cheapest_that_fits() {
    let any = || json!({});
    assert_eq!(added(any(), &[], &vec![pod("1", any()); 3]), ["p-1 small", "p-2 small"]);
    assert_eq!(
        added(
            json!({"maxPods": 1, "maxNodesPerCycle": 3}),
            &[],
            &vec![pod("1m", any()); 9]
        )
        .len(),
        3
    );
    assert_eq!(
        added(json!({"namePrefix": "n"}), &[node("n-1", false)], &[pod("4", any())]),
        ["n-2 large"]
    );
    let apart = json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [
        {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "web"}}}]}}});
    assert_eq!(added(any(), &[], &vec![pod("1m", apart); 2]).len(), 2);
}

#[test]
fn it_does_not_grow_for_a_pod_that_a_new_node_would_not_help() {
    let mut no_volume = pod("1", json!({}));
    no_volume.status.as_mut().unwrap().conditions.as_mut().unwrap()[0].message =
        Some("persistentvolumeclaim \"x\" not found".into());
    for pending in [
        pod("17", json!({})),
        pod("1", json!({"nodeSelector": {"zone": "b"}})),
        no_volume,
    ] {
        assert_eq!(added(json!({}), &[], &[pending]), [""; 0]);
    }
    assert_eq!(
        added(json!({}), &[node("empty", true)], &[pod("1", json!({}))]),
        [""; 0]
    );
    assert_eq!(
        added(
            json!({"nodeLabels": {"zone": "b"}}),
            &[],
            &[pod("1", json!({"nodeSelector": {"zone": "b"}}))]
        )
        .len(),
        1
    );
}

#[test]
fn bounds_force_growth_and_stop_it_with_a_reason() {
    assert_eq!(added(json!({"replicas": 1}), &[], &[]).len(), 1);
    assert_eq!(added(json!({"totals": {"disk": {"min": "15Gi"}}}), &[], &[]).len(), 2);
    for (more, message) in [
        (json!({"maxNodes": 0}), "would exceed maxNodes"),
        (
            json!({"totals": {"memory": {"max": "1Gi"}}}),
            "would exceed totals.memory.max",
        ),
        (
            json!({"provider": "standby", "minNodes": 1}),
            "no parked node is left to reach minNodes",
        ),
    ] {
        let status = plan_at(0, &mut pool(more), &[], &[pod("1", json!({}))]);
        assert!(
            status.work.is_none()
                && status
                    .conditions
                    .get(GROWTH_BLOCKED)
                    .unwrap()
                    .message
                    .ends_with(message)
        );
    }
    let inverted = plan_at(
        0,
        &mut pool(json!({"totals": {"cpu": {"min": 4, "max": "3"}}})),
        &[],
        &[],
    );
    assert!(inverted.work.is_none() && !inverted.conditions.holds(READY));
}

#[test]
fn a_parked_node_costs_nothing_and_is_offered_once() {
    let mut parked = node("parked", true);
    parked.annotations_mut().insert(PARKED.into(), "p".into());
    parked.spec = Some(object(
        json!({"unschedulable": true, "taints": [{"key": PARKED, "effect": "NoSchedule"}]}),
    ));
    let (nodes, pods) = (
        [node("busy", true), parked],
        [
            pod("2", json!({"nodeName": "busy"})),
            pod("2", json!({})),
            pod("2", json!({})),
        ],
    );
    assert_eq!(added(json!({"provider": "standby"}), &nodes, &pods), ["parked small"]);
    let status = plan_at(0, &mut pool(json!({"provider": "standby"})), &nodes, &pods);
    assert_eq!((status.replicas, status.cost_per_hour), (1, 0.11));
}

#[test]
fn a_node_goes_after_its_time_and_only_if_its_pods_can() {
    let nodes = [node("a", true), node("other", false)];
    let on_a = |cpu, spec| pod(cpu, merged(json!({"nodeName": "a"}), spec));
    let mut of_an_episode = on_a("100m", json!({}));
    of_an_episode.metadata.namespace = Some("episode".into());
    let scratch = || json!({"volumes": [{"name": "v", "emptyDir": {}}]});
    for (more, pod, minute) in [
        (json!({}), on_a("900m", json!({})), Some(10)),
        (json!({}), on_a("1", json!({})), None),
        (json!({"maxNodes": 0}), on_a("1", json!({})), Some(0)),
        (json!({"minNodes": 1}), on_a("100m", json!({})), None),
        (json!({"totals": {"cpu": {"min": 1}}}), on_a("100m", json!({})), None),
        (json!({}), on_a("100m", json!({"nodeSelector": {"pool": "true"}})), None),
        (
            json!({}),
            on_a(
                "100m",
                json!({"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "c"}}]}),
            ),
            None,
        ),
        (json!({}), on_a("100m", scratch()), None),
        (
            json!({"drain": {"deleteLocalData": true}}),
            on_a("100m", scratch()),
            Some(10),
        ),
        (json!({}), of_an_episode, None),
    ] {
        assert_eq!(removed_at(pool(more.clone()), &nodes, &[pod]), minute, "{more}");
    }
    assert_eq!(
        removed_at(pool(json!({})), &nodes[..1], &[]),
        None,
        "the last Ready worker"
    );
    assert_eq!(
        removed_at(
            pool(json!({})),
            &[testing::node("down", &["pool", EXPENDABLE], false)],
            &[]
        ),
        Some(20)
    );
}

#[test]
fn a_pod_keeps_its_node_by_local_data_or_an_annotation() {
    const SAFE: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
    const UNDISTURBED: &str = "karpenter.sh/do-not-disrupt";
    let nodes = [node("a", true), node("other", false)];
    let host_path = || json!([{"name": "v", "hostPath": {"path": "/data"}}]);
    // Whether the node stays by default, and with `deleteLocalData`.
    for (owner, phase, volumes, annotations, stays) in [
        ("ReplicaSet", "Running", host_path(), json!({}), [true, false]),
        (
            "ReplicaSet",
            "Running",
            json!([{"name": "v", "ephemeral": {}}]),
            json!({}),
            [true, false],
        ),
        (
            "ReplicaSet",
            "Running",
            host_path(),
            json!({SAFE: "true"}),
            [false, false],
        ),
        ("ReplicaSet", "Running", json!([]), json!({SAFE: "false"}), [true, true]),
        (
            "ReplicaSet",
            "Running",
            json!([]),
            json!({UNDISTURBED: "true"}),
            [true, true],
        ),
        (
            "ReplicaSet",
            "Running",
            json!([]),
            json!({UNDISTURBED: "false"}),
            [false, false],
        ),
        (
            "DaemonSet",
            "Running",
            host_path(),
            json!({SAFE: "false"}),
            [false, false],
        ),
        (
            "DaemonSet",
            "Running",
            json!([]),
            json!({UNDISTURBED: "true"}),
            [true, true],
        ),
        (
            "Job",
            "Succeeded",
            host_path(),
            json!({SAFE: "false", UNDISTURBED: "true"}),
            [false, false],
        ),
    ] {
        let mut on_a = pod("100m", json!({"nodeName": "a", "volumes": volumes}));
        on_a.owner_references_mut()[0].kind = owner.into();
        on_a.metadata.annotations = Some(object(annotations.clone()));
        on_a.status = Some(object(json!({"phase": phase})));
        let pods = [on_a];
        let is_kept = |lose| removed_at(pool(json!({"drain": {"deleteLocalData": lose}})), &nodes, &pods).is_none();
        assert_eq!([false, true].map(is_kept), stays, "{owner} {volumes} {annotations}");
    }
}

#[test]
fn a_node_is_kept_by_its_own_annotation() {
    for key in [
        "cluster-autoscaler.kubernetes.io/scale-down-disabled",
        "karpenter.sh/do-not-disrupt",
    ] {
        for (value, minute) in [("true", None), ("false", Some(10))] {
            let mut nodes = [node("a", true), node("other", false)];
            nodes[0].annotations_mut().insert(key.into(), value.into());
            assert_eq!(removed_at(pool(json!({})), &nodes, &[]), minute, "{key}={value}");
        }
    }
}

#[test]
fn a_claimed_volume_keeps_the_node_that_stores_it() {
    let mut a = node("a", true);
    a.labels_mut()
        .extend([("lvm/node", "a"), ("disk", "7"), ("zone", "z")].map(|(key, value)| (key.into(), value.into())));
    let local = || json!({"local": {"path": "/data"}});
    let csi = || json!({"csi": {"driver": "d", "volumeHandle": "h"}});
    let policy = |policy: &str| merged(local(), json!({"persistentVolumeReclaimPolicy": policy}));
    for (more, (key, value), phase, stays) in [
        (local(), ("disk", "7"), "Bound", true),
        (json!({"hostPath": {"path": "/data"}}), ("disk", "7"), "Bound", true),
        (local(), ("disk", "8"), "Bound", false),
        (csi(), ("lvm/node", "a"), "Bound", true),
        (csi(), ("zone", "z"), "Bound", false),
        (
            merged(local(), json!({"claimRef": null})),
            ("disk", "7"),
            "Available",
            false,
        ),
        (policy("Retain"), ("disk", "7"), "Released", true),
        (policy("Delete"), ("disk", "7"), "Released", false),
    ] {
        let term = json!({"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]});
        let spec = json!({"claimRef": {"name": "c"}, "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}});
        let volume = json!({"metadata": {"name": "v"}, "spec": merged(spec, more), "status": {"phase": phase}});
        assert_eq!(
            keep::by_volume(&a, &[object(volume.clone())]).is_some(),
            stays,
            "{volume}"
        );
    }
}

#[test]
fn a_gpu_node_is_judged_by_its_gpus_and_lowering_replicas_does_not_wait() {
    let mut nodes = [node("a", true), node("other", false)];
    let mut lowered = pool(json!({}));
    lowered.status = Some(PoolStatus {
        requested: 1,
        ..PoolStatus::default()
    });
    assert_eq!(removed_at(lowered, &nodes, &[]), Some(0));
    nodes[0]
        .status
        .as_mut()
        .unwrap()
        .allocatable
        .as_mut()
        .unwrap()
        .insert("nvidia.com/gpu".into(), object(json!("1")));
    let cpu_only = [pod("2", json!({"nodeName": "a"}))];
    assert_eq!(removed_at(pool(json!({})), &nodes, &cpu_only), Some(10));
    assert_eq!(
        removed_at(
            pool(json!({"scaleDown": {"gpuUtilizationThreshold": 0}})),
            &nodes,
            &cpu_only
        ),
        None
    );
}

proptest! {
    #![proptest_config(testing::seeded())]

    #[test]
    fn no_plan_crosses_a_bound(size in 0..6, min in 0..4, more in 0..4, per_cycle in 1..4usize, pending in 0..9usize) {
        let nodes: Vec<Node> = (0..size).map(|index| node(&index.to_string(), true)).collect();
        let mut pool = pool(json!({"minNodes": min, "maxNodes": min + more, "maxNodesPerCycle": per_cycle}));
        for minute in [0, 30] {
            let Some(work) = plan_at(minute, &mut pool, &nodes, &vec![pod("2", json!({})); pending]).work else { continue };
            prop_assert!(work.add.len() <= per_cycle && work.add.is_empty() == work.remove.is_some());
            prop_assert!(work.add.is_empty() || size + work.add.len() as i32 <= min + more);
            prop_assert!(work.remove.is_none() || size > min);
        }
    }
}
