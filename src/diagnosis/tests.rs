use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::{
    clock::Time,
    snapshot::{History, Objects, Snapshot},
    testing::{self, object},
};

const START: i64 = 1_700_000_000;

pub fn at(seconds: i64) -> Time {
    Time::from_millis((START + seconds) * 1000)
}

/// A namespace with the healthy Deployment `web` behind its Service, on the first of three nodes.
pub struct Namespace {
    pub objects: Value,
    pub measured: Measurements,
    pub memory: Memory,
}

impl Namespace {
    pub fn new() -> Self {
        let nodes = ["a", "b", "c"].map(|name| testing::node(name, &[], true));
        let objects = json!({"nodes": nodes, "pods": [], "deployments": [], "statefulsets": [], "services": [], "hpas": [],
            "configmaps": [], "scalers": [], "events": [], "replica_sets": [], "controller_revisions": [], "quotas": [],
            "settings_changed": {}, "unreadable": []});
        let mut namespace = Self { objects, measured: Measurements::default(), memory: Memory::default() };
        namespace.deploy("web", json!({}));
        namespace.expose("web");
        namespace
    }

    pub fn add(&mut self, list: &str, item: Value) {
        self.objects[list].as_array_mut().unwrap().push(item);
    }

    pub fn one(&mut self, list: &str, prefix: &str) -> &mut Value {
        let mut all = self.objects[list].as_array_mut().unwrap().iter_mut();
        all.rfind(|found| found["metadata"]["name"].as_str().unwrap().starts_with(prefix)).unwrap()
    }

    pub fn expose(&mut self, name: &str) {
        let spec = json!({"selector": {"app": name}, "ports": [{"port": 80, "targetPort": 8080}]});
        self.add("services", json!({"metadata": {"name": name}, "spec": spec}));
    }

    /// A new revision, with `changes` to its container, whose one pod is ready and has replaced the last one's.
    pub fn deploy(&mut self, name: &str, changes: Value) {
        let mut container = json!({"name": "main", "image": "app:1", "ports": [{"containerPort": 8080}],
            "resources": {"limits": {"memory": "64Mi", "cpu": "100m"}}});
        container.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let number = self.objects["replica_sets"].as_array().unwrap().len() + 1;
        let (set, spec) = (format!("{name}-r{number}"), json!({"containers": [container], "nodeName": "a"}));
        let labels = json!({"app": name, "pod-template-hash": format!("r{number}")});
        let owner = |kind, name| json!([{"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name, "controller": true}]);
        for list in ["pods", "deployments"] {
            let all = self.objects[list].as_array_mut().unwrap();
            all.retain(|found| !found["metadata"]["name"].as_str().unwrap().starts_with(name));
        }
        let mut deployment = json!(testing::deployment(name, 1, 1));
        deployment["metadata"]["uid"] = name.into();
        deployment["spec"]["template"] = json!({"metadata": {"labels": {"app": name}}, "spec": spec});
        self.add("deployments", deployment);
        let annotations = json!({"deployment.kubernetes.io/revision": number.to_string()});
        self.add("replica_sets", json!({
            "metadata": {"name": set, "annotations": annotations, "ownerReferences": owner("Deployment", name), "creationTimestamp": at(0)},
            "spec": {"selector": {}, "template": {"metadata": {"labels": labels}, "spec": spec}}}));
        let mut pod = json!(testing::pod(name, json!({"ready": true, "state": {"running": {"startedAt": at(0)}}})));
        pod["metadata"] = json!({"name": format!("{set}-x"), "labels": labels, "ownerReferences": owner("ReplicaSet", &set), "creationTimestamp": at(0)});
        pod["spec"] = spec;
        pod["status"]["conditions"] = json!([{"type": "Ready", "status": "True", "lastTransitionTime": at(0)}]);
        self.add("pods", pod);
    }

    pub fn take_down(&mut self, name: &str, state: Value, restarts: i32) {
        self.one("deployments", name)["status"]["availableReplicas"] = 0.into();
        let status = &mut self.one("pods", name)["status"];
        status["conditions"][0]["status"] = "False".into();
        let container = &mut status["containerStatuses"][0];
        (container["ready"], container["state"], container["restartCount"]) = (false.into(), state, restarts.into());
    }

    pub fn crash(&mut self, name: &str, reason: &str) {
        self.take_down(name, json!({"waiting": {"reason": "CrashLoopBackOff"}}), 3);
        let end = json!({"terminated": {"exitCode": 1, "reason": reason, "finishedAt": at(0)}});
        self.one("pods", name)["status"]["containerStatuses"][0]["lastState"] = end;
    }

    fn event(&mut self, pod: &str, reason: &str, message: &str) {
        let about = json!({"kind": "Pod", "name": pod});
        self.add("events", json!({"metadata": {}, "involvedObject": about, "reason": reason, "message": message, "lastTimestamp": at(1)}));
    }

    pub fn split(&self) -> (Snapshot, History) {
        object::<Objects>(self.objects.clone()).split()
    }

    fn findings_at(&self, seconds: i64) -> Vec<Finding> {
        let ((snapshot, history), Self { measured, memory, .. }) = (self.split(), self);
        diagnose(&Case {
            snapshot: &snapshot,
            history: &history,
            measured,
            memory,
            ceilings: Ceilings::default(),
            now: at(seconds),
        })
    }

    #[track_caller]
    fn finding(&self, object: &str, cause: Cause) -> Finding {
        let mut findings = self.findings_at(10);
        assert_eq!(Vec::from_iter(findings.iter().map(|found| (&*found.object, found.cause))), [(object, cause)]);
        findings.remove(0)
    }
}

fn calling(host: &str) -> Value {
    json!({"env": [{"name": "URL", "value": format!("http://{host}")}]})
}

#[test]
fn a_healthy_namespace_has_no_finding() {
    assert_eq!(Namespace::new().findings_at(10_000), []);
}

#[test]
fn an_oom_kill_doubles_the_limit_or_restores_a_higher_one_and_stops_at_the_ceiling() {
    for (limit, raised) in
        [("48Mi", json!("96Mi")), ("8Mi", json!("64Mi")), ("1500Mi", json!("2048Mi")), ("2Gi", Value::Null)]
    {
        let mut namespace = Namespace::new();
        namespace.deploy("web", json!({"resources": {"limits": {"memory": limit}}}));
        namespace.crash("web", "OOMKilled");
        let finding = namespace.finding("Deployment/web", Cause::MemoryLimit);
        let amount = |action| {
            json!(action)["patch"]["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"]["memory"].clone()
        };
        assert_eq!((amount(&finding.action), finding.obstacle.is_some()), (raised.clone(), raised.is_null()));
        assert!(raised.is_null() || amount(&finding.undo) == limit);
    }
}

#[test]
fn a_rollback_passes_over_a_revision_that_failed_too() {
    let mut namespace = Namespace::new();
    namespace.deploy("web", json!({"image": "app:2"}));
    namespace.deploy("web", json!({"image": "app:3"}));
    namespace.crash("web", "Error");
    let target =
        |namespace: &Namespace| json!(namespace.finding("Deployment/web", Cause::BadSetting).action)["revision"].take();
    assert_eq!(target(&namespace), 2);
    namespace.memory.healthy.insert("web-r1".to_owned());
    assert_eq!(target(&namespace), 1);
    namespace.memory.healthy.clear();
    namespace.event("web-r2-x", "BackOff", "Back-off restarting failed container");
    assert_eq!(target(&namespace), 1);
    namespace.memory.healthy.insert("web-r3".to_owned());
    assert_eq!(target(&namespace), Value::Null);
}

#[test]
fn a_slow_start_is_uncertain_until_its_deadline_and_a_wrong_path_is_not() {
    for (words, at_once) in
        [("connect: connection refused", false), ("statuscode: 503", false), ("statuscode: 404", true)]
    {
        let mut namespace = Namespace::new();
        namespace.take_down("web", json!({"running": {}}), 0);
        namespace.event("web-r1-x", "Unhealthy", &format!("Readiness probe failed: {words}"));
        assert_eq!(namespace.finding("Deployment/web", Cause::ReadinessProbe).certain, at_once);
        assert!(namespace.findings_at(601)[0].certain);
    }
}

#[test]
fn a_lost_node_is_named_and_not_its_pods() {
    let mut namespace = Namespace::new();
    namespace.crash("web", "Error");
    namespace.objects["nodes"][0] = json!(testing::node("a", &[], false));
    assert_eq!(json!(namespace.finding("Node/a", Cause::NodeNotReady).action)["action_type"], "drain_node");
}

#[test]
fn a_caller_that_crashes_with_its_upstream_is_not_blamed() {
    let mut namespace = Namespace::new();
    namespace.deploy("db", json!({}));
    namespace.expose("db");
    namespace.deploy("web", calling("db"));
    namespace.crash("web", "Error");
    namespace.take_down("db", json!({"waiting": {"reason": "ImagePullBackOff"}}), 0);
    namespace.finding("Deployment/db", Cause::BadImage);
}

#[test]
fn a_selector_is_mended_only_with_exactly_one_candidate() {
    let mut namespace = Namespace::new();
    namespace.one("services", "web")["spec"]["selector"] = json!({"app": "wbe", "track": "x"});
    let patch = json!(namespace.finding("Service/web", Cause::ServiceSelector).action)["patch"].take();
    assert_eq!(patch, json!({"spec": {"selector": {"app": "web", "track": null}}}));
    namespace.deploy("other", json!({}));
    assert_eq!(namespace.finding("Service/web", Cause::ServiceSelector).action, None);
}

#[test]
fn an_undeclared_port_is_wrong_only_if_connections_fail() {
    let mut namespace = Namespace::new();
    namespace.one("services", "web")["spec"]["ports"][0]["targetPort"] = 9090.into();
    assert!(!namespace.finding("Service/web", Cause::ServicePort).certain);
    namespace.measured.error_rates.insert("web".to_owned(), 1.0);
    assert!(namespace.finding("Service/web", Cause::ServicePort).certain);
    namespace.measured.error_rates.insert("web".to_owned(), 0.0);
    assert_eq!(namespace.findings_at(10), []);
}

#[test]
fn a_pod_is_stale_only_if_it_started_before_the_change() {
    let mut namespace = Namespace::new();
    namespace.deploy("web", json!({"envFrom": [{"secretRef": {"name": "keys"}}]}));
    namespace.objects["settings_changed"]["Secret/keys"] = json!(at(0));
    assert_eq!(namespace.findings_at(10), []);
    namespace.objects["settings_changed"]["Secret/keys"] = json!(at(1));
    assert_eq!(namespace.finding("Deployment/web", Cause::StaleConfig).repair, Some(Repair::Restart));
}

#[test]
fn an_overload_adds_replicas_unless_an_autoscaler_owns_them() {
    let mut namespace = Namespace::new();
    namespace.measured.cpu.insert("web-r1-x".to_owned(), 0.05);
    assert_eq!(namespace.findings_at(10), []);
    namespace.measured.cpu.insert("web-r1-x".to_owned(), 0.099);
    assert_eq!(json!(namespace.finding("Deployment/web", Cause::Overload).action)["replicas"], 2);
    let spec = json!({"maxReplicas": 3, "scaleTargetRef": {"kind": "Deployment", "name": "web"}});
    namespace.add("hpas", json!({"metadata": {"name": "web"}, "spec": spec}));
    assert_eq!(namespace.finding("Deployment/web", Cause::Overload).action, None);
}

#[test]
fn a_service_that_cannot_be_read_is_not_missing() {
    let mut namespace = Namespace::new();
    namespace.deploy("db", json!({}));
    namespace.deploy("web", calling("db"));
    namespace.finding("Service/db", Cause::MissingService);
    namespace.add("unreadable", "services".into());
    assert_eq!(namespace.findings_at(10), []);
}

proptest! {
    #![proptest_config(testing::seeded())]

    #[test]
    fn each_broken_workload_gets_one_finding_whose_actions_are_well_formed(harms in prop::collection::vec(0..4, 1..6)) {
        let mut namespace = Namespace::new();
        for (index, harm) in harms.iter().enumerate() {
            let name = format!("app{index}");
            namespace.deploy(&name, json!({}));
            namespace.deploy(&name, json!({"image": "app:2"}));
            match harm {
                1 => namespace.crash(&name, "OOMKilled"),
                2 => namespace.crash(&name, "Error"),
                3 => namespace.take_down(&name, json!({"waiting": {"reason": "ErrImagePull"}}), 0),
                _ => {}
            }
        }
        let findings = namespace.findings_at(10);
        prop_assert_eq!(findings.len(), harms.iter().filter(|harm| **harm > 0).count());
        for action in findings.iter().flat_map(|finding| [&finding.action, &finding.undo]) {
            prop_assert_eq!(&Some(action::Move::parse(&json!(action)).unwrap().action), action);
        }
    }
}
