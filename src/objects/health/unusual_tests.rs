//! Workloads and pods that are well though they look odd, and the ill ones that look much the same.

use k8s_openapi::api::apps::v1::StatefulSet;
use serde_json::json;

use super::{report::Options, *};
use crate::{
    objects::snapshot::{Cached, Snapshot},
    testing::{self, object},
};

/// A merge patch.
fn with(mut base: Value, change: Value) -> Value {
    match change {
        Value::Object(fields) if base.is_object() => {
            for (key, value) in fields {
                base[&key] = with(base[&key].take(), value);
            }
            base
        }
        other => other,
    }
}

fn deployment(change: Value) -> Value {
    let template = json!({"spec": {"template": {"metadata": {"labels": {"app": "web"}}}}});
    with(with(json!(testing::deployment("web", 2, 2)), template), change)
}

fn paused(progressing: &str, status: Value) -> Value {
    let conditions = json!([{"type": "Available", "status": "True"}, {"type": "Progressing", "status": progressing}]);
    deployment(json!({"spec": {"paused": true}, "status": with(json!({"conditions": conditions}), status)}))
}

/// Of two ready replicas, `updated` have the revision `new`.
fn set(spec: Value, updated: i32) -> Value {
    json!({"kind": "StatefulSet", "metadata": {"name": "db", "uid": "db"},
        "spec": with(json!({"replicas": 2, "selector": {"matchLabels": {"app": "db"}}, "template": {}}), spec),
        "status": {"replicas": 2, "readyReplicas": 2, "availableReplicas": 2, "updatedReplicas": updated,
            "currentRevision": "old", "updateRevision": "new"}})
}

fn partition(at: i32) -> Value {
    json!({"updateStrategy": {"rollingUpdate": {"partition": at}}})
}

fn on_delete() -> Value {
    json!({"updateStrategy": {"type": "OnDelete"}})
}

/// A ready pod. `owner` is `Kind/name`, or empty.
fn pod_of(owner: &str, name: &str, minute: u8) -> Value {
    let owner = owner
        .split_once('/')
        .map(|(kind, name)| json!([{"apiVersion": "v1", "kind": kind, "name": name, "uid": name, "controller": true}]));
    json!({"kind": "Pod",
        "metadata": {"name": name, "ownerReferences": owner, "creationTimestamp": format!("2025-01-01T00:{minute:02}:00Z")},
        "spec": {"containers": [{"name": "main"}]},
        "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}})
}

fn replica(ordinal: i32, revision: &str) -> Value {
    let labels = json!({"app": "db", "controller-revision-hash": revision});
    with(
        pod_of("StatefulSet/db", &format!("db-{ordinal}"), 5),
        json!({"metadata": {"labels": labels}}),
    )
}

fn unready(pod: Value) -> Value {
    with(pod, json!({"status": {"conditions": []}}))
}

fn terminating(pod: Value) -> Value {
    with(pod, json!({"metadata": {"deletionTimestamp": "2025-01-01T01:00:00Z"}}))
}

fn in_phase(phase: &str, pod: Value) -> Value {
    with(unready(pod), json!({"status": {"phase": phase}}))
}

fn exited(name: &str, code: i32) -> Value {
    json!([{"name": name, "state": {"terminated": {"exitCode": code}}}])
}

fn crashing(pod: Value) -> Value {
    with(
        unready(pod),
        json!({"status": {"containerStatuses": exited("main", 1)}}),
    )
}

fn run_of(job: &str, minute: u8, phase: &str) -> Value {
    let pod = pod_of(&format!("Job/{job}"), &format!("{job}-{minute}"), minute);
    with(in_phase(phase, pod), json!({"spec": {"restartPolicy": "Never"}}))
}

fn snapshot(objects: &[Value]) -> Snapshot {
    let mut snapshot = Snapshot::default();
    for value in objects.iter().cloned() {
        match value["kind"].as_str().unwrap() {
            "Deployment" => snapshot.deployments.push(Cached::share(object(value))),
            "StatefulSet" => snapshot.statefulsets.push(Cached::share(object(value))),
            "Service" => snapshot.services.push(Cached::share(object(value))),
            "Event" => snapshot.events.push(Cached::share(object(value))),
            _ => snapshot.pods.push(Cached::share(object(value))),
        }
    }
    snapshot
}

/// Each unhealthy row on a line.
fn complaints(objects: &[Value]) -> String {
    let rows = report::rows(&snapshot(objects), &Options::default())
        .into_iter()
        .filter(|row| !row.health.healthy);
    Vec::from_iter(rows.map(|row| format!("{}/{}: {}", row.kind, row.name, row.health.reasons.join("; ")))).join("\n")
}

#[track_caller]
fn assert_complaint(objects: &[Value], words: &str) {
    let complaints = complaints(objects);
    assert!(complaints.contains(words), "no {words:?} in {complaints:?}");
}

#[test]
fn a_paused_deployment_is_judged_by_its_replicas() {
    // False is a deadline that passed before the pause. Kubernetes then leaves it standing.
    for progressing in ["Unknown", "False"] {
        assert_eq!(complaints(&[paused(progressing, json!({}))]), "");
    }
    let resumed = with(paused("Unknown", json!({})), json!({"spec": {"paused": false}}));
    assert_eq!(complaints(&[resumed]), "");
    assert_complaint(
        &[paused("Unknown", json!({"updatedReplicas": 0}))],
        "the rollout is paused",
    );
    assert_complaint(&[paused("Unknown", json!({"replicas": 3}))], "1 old replicas are left");
    assert_complaint(
        &[paused("Unknown", json!({"availableReplicas": 1}))],
        "DuringDeploy; 1 of 2 replicas are avail",
    );
    assert_complaint(&[paused("False", json!({"updatedReplicas": 1}))], "the state is Failed");
}

#[test]
fn a_deployment_without_a_deadline_has_not_failed_while_it_starts() {
    let starting = deployment(json!({"spec": {"progressDeadlineSeconds": i32::MAX},
        "status": {"availableReplicas": 0, "conditions": [{"type": "Available", "status": "False"}]}}));
    assert_complaint(&[starting], "the state is DuringDeploy");
}

#[test]
fn an_update_need_not_reach_the_pods_that_its_strategy_exempts() {
    let from_five = with(partition(1), json!({"ordinals": {"start": 5}}));
    for objects in [
        [set(partition(1), 1), replica(0, "old"), replica(1, "new")],
        [set(partition(9), 0), replica(0, "old"), replica(1, "old")],
        [set(on_delete(), 0), replica(0, "old"), replica(1, "older")],
        [set(from_five, 1), replica(5, "old"), replica(6, "new")],
    ] {
        assert_eq!(complaints(&objects), "", "{objects:?}");
    }
    assert_complaint(&[set(partition(1), 0)], "0 of 1 replicas are updated");
    assert_complaint(&[set(partition(0), 1)], "1 of 2 replicas are updated");
    assert_complaint(
        &[set(partition(1), 1), replica(0, "new"), replica(1, "old")],
        "pod db-1 is not updated",
    );
    assert_complaint(
        &[set(on_delete(), 0), terminating(replica(0, "old"))],
        "pod db-0 is terminating",
    );
    assert_complaint(
        &[set(on_delete(), 0), crashing(replica(0, "old"))],
        "pod db-0 is crashing",
    );
}

#[test]
fn a_pod_that_a_scale_down_takes_away_counts_for_nothing() {
    let shrinking = |updated| set(json!({"replicas": 1}), updated);
    assert_eq!(
        complaints(&[shrinking(1), replica(0, "new"), terminating(replica(1, "new"))]),
        ""
    );
    let one_ready = with(
        shrinking(2),
        json!({"status": {"readyReplicas": 1, "availableReplicas": 1}}),
    );
    assert_complaint(
        &[one_ready, unready(replica(0, "new")), replica(1, "new")],
        "pod db-0 is not ready",
    );
}

#[test]
fn only_a_pod_that_an_update_is_to_replace_can_be_stuck() {
    let stuck = |spec: Value, first: i32| {
        let all = snapshot(&[
            set(spec, 0),
            unready(replica(first, "old")),
            unready(replica(first + 1, "old")),
        ]);
        let db = Workload::named(&all, "db").unwrap();
        let pods = Vec::from_iter(db.pods(&all).into_iter().filter(|found| db.is_stuck(found)));
        Vec::from_iter(pods.iter().map(|pod| pod.metadata.name.clone().unwrap()))
    };
    assert_eq!(stuck(json!({}), 0), ["db-0", "db-1"]);
    assert_eq!(stuck(partition(1), 0), ["db-1"]);
    assert_eq!(
        stuck(with(partition(1), json!({"ordinals": {"start": 5}})), 5),
        ["db-6"]
    );
    assert!(stuck(on_delete(), 0).is_empty());
}

#[test]
fn a_template_that_is_held_back_earns_no_grade() {
    let passes = |workload: Value| {
        let all = snapshot(&[workload]);
        Workload::all(&all).all(|found| found.rolled_out_health(&all).healthy)
    };
    for held in [
        set(partition(1), 1),
        set(on_delete(), 0),
        paused("Unknown", json!({"updatedReplicas": 0})),
    ] {
        assert!(!passes(held.clone()), "{held}");
    }
    for rolled_out in [set(partition(1), 2), set(on_delete(), 2), paused("Unknown", json!({}))] {
        assert!(passes(rolled_out.clone()), "{rolled_out}");
    }
    let held: StatefulSet = object(set(on_delete(), 0));
    assert_eq!(
        Workload::StatefulSet(&held)
            .rolled_out_health(&Snapshot::default())
            .score,
        0.8
    );
}

#[test]
fn a_stateful_set_quotes_a_refusal_only_while_it_stands() {
    let short = with(
        set(json!({}), 1),
        json!({"status": {"replicas": 1, "readyReplicas": 1, "availableReplicas": 1}}),
    );
    let is_quoted = |set: &Value, uid: &str, pod: &str, minute: u8| {
        let event = json!({"kind": "Event", "metadata": {}, "reason": "FailedCreate",
            "involvedObject": {"kind": "StatefulSet", "name": "db", "uid": uid},
            "message": format!("create Pod {pod} in StatefulSet db failed: over quota"),
            "lastTimestamp": format!("2025-01-01T00:{minute:02}:00Z")});
        complaints(&[set.clone(), replica(0, "new"), event]).contains("over quota")
    };
    assert!(is_quoted(&short, "db", "db-1", 5));
    assert!(!is_quoted(&short, "db", "db-1", 4));
    assert!(!is_quoted(&short, "db", "db-0", 5));
    assert!(!is_quoted(&short, "an-earlier-db", "db-1", 5));
    assert!(!is_quoted(&set(json!({}), 2), "db", "db-1", 5));
}

#[test]
fn no_replicas_is_well_unless_a_service_is_left_with_nothing() {
    let none = json!({"replicas": 0, "updatedReplicas": 0, "availableReplicas": 0});
    let idle = deployment(json!({"metadata": {"name": "blue"}, "spec": {"replicas": 0}, "status": none}));
    let service = |selector| json!({"kind": "Service", "metadata": {"name": "web"}, "spec": {"selector": selector}});
    assert_eq!(
        complaints(&[idle.clone(), service(json!({"app": "web", "track": "green"}))]),
        ""
    );
    assert_eq!(complaints(&[idle.clone(), service(json!({}))]), "");
    assert_eq!(
        complaints(&[idle.clone(), service(json!({"app": "web"})), deployment(json!({}))]),
        ""
    );
    assert_eq!(
        complaints(&[idle.clone(), service(json!({"app": "web"}))]),
        "Deployment/blue: no replicas are wanted"
    );
    let unknown = Options {
        has_all_services: false,
        ..Options::default()
    };
    assert!(!report::rows(&snapshot(&[idle]), &unknown)[0].health.healthy);
}

#[test]
fn failing_pods_of_other_owners_get_rows_of_their_own() {
    let no_image = json!([{"name": "main", "state": {"waiting": {"reason": "ErrImagePull"}}}]);
    let objects = [
        crashing(pod_of("DaemonSet/agent", "agent-a", 0)),
        pod_of("DaemonSet/agent", "agent-b", 1),
        with(
            run_of("backup", 0, "Pending"),
            json!({"status": {"containerStatuses": no_image}}),
        ),
        in_phase("Failed", pod_of("", "lone", 0)),
        run_of("migrate", 0, "Failed"),
        unready(pod_of("Node/worker", "static", 0)),
    ];
    let expected = [
        "DaemonSet/agent: pod agent-a is crashing (ExitCode:1)",
        "Job/backup: pod backup-0 cannot start (ErrImagePull)",
        "Pod/lone: pod lone has failed (Failed)",
        "Job/migrate: pod migrate-0 has failed (Failed)",
        "Pod/static: pod static is not ready (Running)",
    ];
    assert_eq!(complaints(&objects), expected.join("\n"));
    assert_eq!(
        report::rows(&snapshot(&objects), &Options::default())[0].health.score,
        0.25
    );
}

#[test]
fn a_failed_pod_counts_until_a_later_one_has_done_its_work() {
    let evicted = in_phase("Failed", pod_of("DaemonSet/agent", "agent-a", 0));
    for objects in [
        [run_of("migrate", 0, "Failed"), run_of("migrate", 1, "Succeeded")],
        [
            run_of("nightly-29000000", 0, "Failed"),
            run_of("nightly-29000001", 1, "Succeeded"),
        ],
        [evicted, pod_of("DaemonSet/agent", "agent-b", 1)],
        [
            run_of("migrate", 0, "Pending"),
            terminating(run_of("other", 0, "Failed")),
        ],
    ] {
        assert_eq!(complaints(&objects), "", "{objects:?}");
    }
    let shard = json!({"metadata": {"annotations": {"batch.kubernetes.io/job-completion-index": "1"}}});
    for objects in [
        [
            run_of("nightly-29000000", 0, "Succeeded"),
            run_of("nightly-29000001", 1, "Failed"),
        ],
        [run_of("migrate", 0, "Failed"), run_of("migrate", 1, "Running")],
        [run_of("step-1", 0, "Failed"), run_of("step-2", 1, "Succeeded")],
        [
            with(run_of("shards", 0, "Failed"), shard),
            run_of("shards", 1, "Succeeded"),
        ],
    ] {
        assert_complaint(&objects, "has failed");
    }
}

#[test]
fn a_workload_answers_for_its_own_living_pods_only() {
    let labelled = |pod| {
        with(
            pod,
            json!({"metadata": {"labels": {"app": "web", "pod-template-hash": "5d"}}}),
        )
    };
    let own = || labelled(crashing(pod_of("ReplicaSet/web-5d", "web-5d-a", 0)));
    for left_behind in [
        in_phase("Failed", own()),
        in_phase("Succeeded", own()),
        terminating(own()),
    ] {
        assert_eq!(complaints(&[deployment(json!({})), left_behind]), "");
    }
    let migration = labelled(crashing(pod_of("Job/migrate", "migrate-a", 0)));
    assert_eq!(
        complaints(&[deployment(json!({})), migration]),
        "Job/migrate: pod migrate-a is crashing (ExitCode:1)"
    );
    assert_complaint(
        &[
            deployment(json!({})),
            labelled(in_phase("Failed", pod_of("", "debug", 0))),
        ],
        "Pod/debug",
    );
    assert_complaint(&[own()], "ReplicaSet/web-5d");
}

#[test]
fn a_sidecars_exit_is_a_crash_only_while_the_pod_has_work_to_do() {
    let pod = |main: Value| {
        let change = json!({"spec": {"initContainers": [{"name": "proxy", "restartPolicy": "Always"}]},
            "status": {"initContainerStatuses": exited("proxy", 137), "containerStatuses": main}});
        with(run_of("migrate", 0, "Running"), change)
    };
    assert_eq!(complaints(&[pod(exited("main", 0))]), "");
    assert_complaint(
        &[pod(json!([{"name": "main", "state": {"running": {}}}]))],
        "is crashing",
    );
}

#[test]
fn a_sidecars_settings_are_read_at_its_start() {
    let reading = |name: &str| json!({"name": name, "envFrom": [{"configMapRef": {"name": name}}]});
    let mount = json!({"name": "files", "mountPath": "/a", "subPathExpr": "$(FILE)"});
    let sidecar = with(
        reading("proxy"),
        json!({"restartPolicy": "Always", "volumeMounts": [mount]}),
    );
    let pod: Pod = object(
        json!({"spec": {"containers": [reading("main")], "initContainers": [reading("once"), sidecar],
        "volumes": [{"name": "files", "projected": {"sources": [{"secret": {"name": "keys"}}]}}]}}),
    );
    let names = Vec::from_iter(pod::settings_read_at_start(&pod).into_iter().map(|(_, name)| name));
    assert_eq!(names, ["main", "proxy", "keys"]);
}
