//! The StackableScaler: its states, its hooks and its guards.

use std::sync::{
    Mutex,
    atomic::{AtomicBool, Ordering},
};

use serde_json::{Value, json};

use crate::support::*;

const RETRY: &str = "autoscaling.stackable.tech/retry";

struct Scaler {
    namespace: String,
    name: &'static str,
}

impl Scaler {
    fn of(namespace: &str, name: &'static str) -> Self {
        Self {
            namespace: namespace.to_owned(),
            name,
        }
    }

    fn kubectl(&self, verb: &str, rest: &str) -> Ran {
        kubectl(&format!(
            "{verb} stackablescaler {} -n {} {rest}",
            self.name, self.namespace
        ))
    }

    fn scale(&self, replicas: i64) {
        self.kubectl("scale", &format!("--replicas {replicas}")).ok();
    }

    fn patch(&self, spec: Value) {
        self.kubectl("patch", &format!("--type merge -p {}", json!({"spec": spec})))
            .ok();
    }

    fn status(&self) -> Value {
        self.kubectl("get", "-o json").json()["status"].clone()
    }

    #[track_caller]
    fn reaches(&self, state: &str, replicas: i64) -> Value {
        eventually(
            120,
            || self.status(),
            |status| status["state"]["state"] == state && status["replicas"] == replicas,
        )
    }

    #[track_caller]
    fn has_condition(&self, name: &str, reason: &str) {
        let has = |status: &Value| {
            status["conditions"]
                .as_array()
                .into_iter()
                .flatten()
                .any(|found| found["type"] == name && found["reason"] == reason)
        };
        eventually(60, || self.status(), has);
    }

    #[track_caller]
    fn retry(&self) {
        self.kubectl("annotate", &format!("{RETRY}=true")).ok();
        eventually(
            30,
            || self.kubectl("get", "-o json").json()["metadata"]["annotations"][RETRY].clone(),
            Value::is_null,
        );
    }

    /// The reasons of its Events, in order.
    fn history(&self) -> Vec<String> {
        let events = get(&format!(
            "events -n {} --field-selector involvedObject.kind=StackableScaler",
            self.namespace
        ));
        let mut events: Vec<&Value> = items(&events["items"])
            .iter()
            .filter(|event| event["involvedObject"]["name"] == self.name)
            .collect();
        events.sort_by_key(|event| text(&event["eventTime"]));
        events.iter().map(|event| text(&event["reason"]).to_owned()).collect()
    }

    fn workload_replicas(&self) -> Value {
        get(&format!("statefulset {} -n {}", self.name, self.namespace))["spec"]["replicas"].clone()
    }
}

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

fn scaler(namespace: &Namespace, spec: Value) -> Value {
    json!({"apiVersion": "autoscaling.stackable.tech/v1alpha1", "kind": "StackableScaler",
        "metadata": {"name": "db", "namespace": namespace.0}, "spec": spec})
}

/// A StatefulSet with no pods.
fn create_workload(namespace: &Namespace) {
    let mut set = namespace.workload("db", 0, json!({}));
    set["kind"] = "StatefulSet".into();
    kubectl_with("create", &set).ok();
}

#[test]
fn a_direct_edit_is_put_back_until_it_keeps_coming() {
    let (_cluster, namespace) = (Cluster::shared(), Namespace::new(true));
    let db = Scaler::of(&namespace.0, "db");
    kubectl_with("create", &scaler(&namespace, json!({"replicas": 0}))).ok();
    db.has_condition("Ready", "TargetNotFound");
    create_workload(&namespace);
    db.has_condition("Ready", "Following");
    let scale = db.kubectl("get", "--subresource scale -o json").json();
    assert_eq!(scale["status"], json!({"replicas": 0, "selector": "app=db"}));

    let edit = || kubectl(&format!("scale statefulset db -n {} --replicas 1", namespace.0)).ok();
    for _ in 0..3 {
        edit();
        eventually(30, || db.workload_replicas(), |replicas| *replicas == 0);
    }
    edit();
    db.has_condition("Contested", "RepeatedEdits");
    eventually(
        30,
        || db.history(),
        |history| *history == ["ReplicasPutBack", "ReplicasPutBack", "ReplicasPutBack", "Contested"],
    );
    assert_eq!(db.workload_replicas(), 1);
    db.retry();
    eventually(30, || db.workload_replicas(), |replicas| *replicas == 0);
}

#[test]
fn a_scaler_gives_its_author_nothing_more_and_acts_only_where_enabled() {
    let (_cluster, namespace) = (Cluster::shared(), Namespace::new(false));
    let (name, db) = (&namespace.0, Scaler::of(&namespace.0, "db"));
    create_workload(&namespace);
    for (spec, words) in [
        (json!({"replicas": -1}), "greater than or equal to 0"),
        (json!({"replicas": 65536}), "less than or equal to 65535"),
        (
            json!({"replicas": 1, "targetRef": {"kind": "DaemonSet", "name": "db"}}),
            "Unsupported value",
        ),
        (
            json!({"replicas": 1, "hooks": {"preScale": {"service": "db.other"}}}),
            "should match",
        ),
    ] {
        kubectl_with("create", &scaler(&namespace, spec)).fails_with(words);
    }

    let hooked = scaler(
        &namespace,
        json!({"replicas": 1, "hooks": {"postScale": {"service": "db"}}}),
    );
    for (resource, verb, refusal) in [
        ("stackablescalers", "create", "allowed to scale its target"),
        ("statefulsets/scale", "patch", "create services/proxy"),
    ] {
        kubectl(&format!(
            "create role {verb} -n {name} --verb {verb} --resource {resource}"
        ))
        .ok();
        kubectl(&format!(
            "create rolebinding {verb} -n {name} --role {verb} --user author"
        ))
        .ok();
        eventually(
            30,
            || kubectl_with("create --dry-run=server --as author", &hooked).stderr,
            |said| said.contains(refusal),
        );
    }
    kubectl_with("create --as author", &scaler(&namespace, json!({"replicas": 1}))).ok();
    db.has_condition("Ready", "NamespaceNotEnabled");
    assert_eq!(db.workload_replicas(), 0);
    db.kubectl("scale", "--replicas 65536").fails_with("65535");
}

#[test]
#[ignore = "needs Stackable's CRD"]
fn the_crd_installs_beside_stackables_own() {
    let definition = std::fs::read_to_string(reference("scaler/upstream-Scaler.yaml")).unwrap();
    let _cluster = Cluster::alone();
    let definition: Value = serde_saphyr::from_str(&definition).unwrap();
    kubectl_with("apply", &definition).ok();
    // `kubectl wait` fails on a new CRD, whose conditions are null.
    let is_established = |condition: &Value| condition["type"] == "Established" && condition["status"] == "True";
    for plural in ["scalers", "stackablescalers"] {
        let conditions = || get(&format!("crd {plural}.autoscaling.stackable.tech"))["status"]["conditions"].clone();
        eventually(30, conditions, |all| {
            all.as_array().is_some_and(|all| all.iter().any(is_established))
        });
    }
    kubectl_with("delete", &definition).ok();
}
