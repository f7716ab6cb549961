//! The StackableScaler: its states and its hooks.

use std::sync::{
    Mutex,
    atomic::{AtomicBool, Ordering},
};

use serde_json::{Value, json};

use crate::support::{scaler::Scaler, *};

/// An episode's app, mended, as a workload to scale.
fn working_app(cluster: &Cluster) -> Episode<'_> {
    let episode = cluster.reset(json!({"scenario": "crash-loop", "settle": false}));
    episode.act(episode.repair());
    eventually(
        60,
        || breakfix(&format!("health -n {}", episode.namespace)).code,
        |code| *code == 0,
    );
    episode
}

#[test]
fn the_store_goes_from_three_to_one_to_three_under_writes_and_keeps_every_record() {
    let cluster = Cluster::shared();
    let episode = working_app(&cluster);
    let (namespace, store) = (&episode.namespace, Scaler::of(&episode.namespace, "store"));
    assert_has(
        &episode.output(json!({"action_type": "scale", "deployment": "store", "replicas": 3})),
        "scaler",
    );
    store.reaches("idle", 3);
    let held_by = |ordinal: i32| {
        kubectl(&format!(
            "get --raw /api/v1/namespaces/{namespace}/pods/store-{ordinal}:8080/proxy/stats"
        ))
        .json()["records"]
            .as_u64()
            .unwrap()
    };

    let frontend = PortForward::forward(namespace, "service/frontend", 80);
    let (acknowledged, stop) = (Mutex::new(Vec::new()), AtomicBool::new(false));
    let more_writes = |count: usize| {
        let goal = acknowledged.lock().unwrap().len() + count;
        eventually(60, || acknowledged.lock().unwrap().len(), |written| *written >= goal);
    };
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for key in (0..20_000).take_while(|_| !stop.load(Ordering::Relaxed)) {
                if frontend
                    .send("PUT", &format!("/records/{key}"), &[], &key.to_string())
                    .status
                    == 204
                {
                    acknowledged.lock().unwrap().push(key);
                }
            }
        });
        let scaling = scope.spawn(|| {
            more_writes(100);
            assert!((0..3).all(|ordinal| held_by(ordinal) > 0));
            for replicas in [1, 3] {
                store.scale(replicas);
                store.reaches("idle", replicas);
                more_writes(30);
                assert_eq!(
                    statuses(&format!("pods -n {namespace} -l app.k8s.io/component=store"), 2).len() as i64,
                    replicas
                );
                assert!(replicas > 1 || held_by(0) >= 130);
            }
        });
        let outcome = scaling.join();
        stop.store(true, Ordering::Relaxed);
        outcome.unwrap();
    });

    // Straight from the store, past the other tiers' caches.
    let direct = PortForward::forward(namespace, "pod/store-0", 8080);
    let acknowledged = acknowledged.into_inner().unwrap();
    for key in &acknowledged {
        assert_eq!(direct.send("GET", &format!("/records/{key}"), &[], "").body, *key);
    }
    let counts = [0, 1, 2].map(held_by);
    assert!(
        counts.iter().all(|count| count * 5 > counts.iter().sum()),
        "{counts:?} of {} written",
        acknowledged.len()
    );
    assert_eq!(
        store.history(),
        ["PreScaling", "Scaling", "PostScaling", "Idle"].repeat(3)
    );
    assert_eq!(episode.submit()["outcome"], "resolved");
}

#[test]
fn each_stage_can_fail_and_be_retried() {
    let cluster = Cluster::shared();
    let episode = working_app(&cluster);
    let store = Scaler::of(&episode.namespace, "store");
    let hook = |name: &str, path: &str| json!({"hooks": {name: {"path": path}}});

    store.patch(hook("preScale", "/missing"));
    store.scale(2);
    let details = store.reaches("failed", 1)["state"]["details"].clone();
    assert_eq!(
        (&details["failedIn"], store.workload_replicas()),
        (&json!("preScaling"), json!(1))
    );
    assert_has(&details["reason"], "HTTP 404");
    let seen = eventually(
        30,
        || episode.observe()["scalers"].clone(),
        |scalers| find(scalers, "name", "store")["state"] == "failed",
    );
    let fields =
        ["target", "desired_replicas", "replicas", "failed_in"].map(|field| &find(&seen, "name", "store")[field]);
    assert_eq!(json!(fields), json!(["store", 2, 1, "preScaling"]));

    // A quota keeps the second pod from being made.
    kubectl(&format!(
        "create quota claims -n {} --hard persistentvolumeclaims=1",
        store.namespace
    ))
    .ok();
    eventually(
        30,
        || get(&format!("quota claims -n {}", store.namespace))["status"]["used"].clone(),
        Value::is_object,
    );
    store.patch(json!({"scalingTimeout": "2s", "hooks": {"preScale": {"path": "/hooks/scale"}, "postScale": {"path": "/missing"}}}));
    store.retry();
    assert_eq!(store.reaches("failed", 2)["state"]["details"]["failedIn"], "scaling");

    kubectl(&format!("delete quota claims -n {}", store.namespace)).ok();
    store.patch(json!({"scalingTimeout": "2m"}));
    store.retry();
    eventually(
        120,
        || store.status(),
        |status| status["state"]["details"]["failedIn"] == "postScaling",
    );

    store.patch(json!({"hooks": {"postScale": {"service": "absent", "timeout": "1s"}}}));
    store.retry();
    eventually(
        30,
        || store.status()["state"].to_string(),
        |state| state.contains("not done within 1s: there is no Service absent"),
    );
    store.patch(json!({"hooks": {"postScale": {"service": "store", "path": "/hooks/scale", "timeout": "2m"}}}));
    store.retry();
    store.reaches("idle", 2);
    let stats = kubectl(&format!(
        "get --raw /api/v1/namespaces/{}/pods/store-1:8080/proxy/stats",
        store.namespace
    ))
    .json();
    assert_eq!(stats["members"], 2, "the post hook did not run again");
    let rounds = [
        "PreScaling Failed",
        "PreScaling Scaling Failed",
        "Scaling PostScaling Failed",
        "Scaling PostScaling Failed",
        "Scaling PostScaling Idle",
    ];
    eventually(
        30,
        || store.history().join(" "),
        |history| *history == rounds.join(" Idle "),
    );
}

#[test]
fn the_target_is_frozen_and_a_restart_resumes_each_state() {
    let cluster = Cluster::alone();
    let episode = working_app(&cluster);
    let (namespace, api) = (&episode.namespace, Scaler::of(&episode.namespace, "api"));
    let restart = || {
        let stage = || ["state", "replicas", "lastTransitionTime"].map(|field| api.status()[field].clone());
        let before = stage();
        kubectl(&format!(
            "delete pods -n {SYSTEM_NAMESPACE} -l app.kubernetes.io/component=server"
        ))
        .ok();
        eventually(90, || episode.call("GET", "", "").status, |status| *status == 200);
        assert_eq!(stage(), before);
    };
    // A hook whose Service is not there yet stays in progress. The store answers a preScale for more pods with done.
    let absent = json!({"service": "absent", "path": "/hooks/scale"});
    api.patch(json!({"hooks": {"preScale": absent, "postScale": absent}}));
    let ready_on = |port: i32| container_patch("api", json!({"readinessProbe": {"httpGet": {"port": port}}}));
    episode.act(ready_on(1));
    api.scale(3);
    api.reaches("preScaling", 2);
    api.scale(1);
    restart();

    api.patch(json!({"hooks": {"preScale": {"service": "store"}}}));
    assert_eq!(
        api.reaches("scaling", 3)["state"]["details"],
        json!({"previousReplicas": 2})
    );
    restart();
    episode.act(ready_on(8080));
    assert_eq!(
        api.reaches("postScaling", 3)["state"]["details"],
        json!({"previousReplicas": 2})
    );
    restart();
    assert_eq!(get(&format!("deployment api -n {namespace}"))["spec"]["replicas"], 3);

    api.patch(json!({"hooks": null}));
    api.reaches("idle", 1);
    eventually(
        30,
        || api.history(),
        |history| *history == ["PreScaling", "Scaling", "PostScaling", "Idle"].repeat(2),
    );
}
