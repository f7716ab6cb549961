mod namespace;
mod other_kinds;

pub use namespace::*;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::{
    diagnosis::types::{Answer, ConnectionTest, Repair},
    objects::snapshot::{History, Objects, Snapshot},
    testing::{self, object},
    util::clock::Time,
};

fn calling(host: &str) -> Value {
    json!({"env": [{"name": "URL", "value": format!("http://{host}")}]})
}

#[test]
fn a_healthy_namespace_has_no_finding() {
    assert_eq!(Namespace::new().findings_at(10_000), []);
}

#[test]
fn an_oom_kill_doubles_the_limit_or_restores_a_higher_one_and_stops_at_the_ceiling() {
    for (limit, raised) in [
        ("48Mi", json!("96Mi")),
        ("8Mi", json!("64Mi")),
        ("1500Mi", json!("2048Mi")),
        ("2Gi", Value::Null),
    ] {
        let mut namespace = Namespace::new();
        namespace.deploy("web", json!({"resources": {"limits": {"memory": limit}}}));
        namespace.crash("web", "OOMKilled");
        let finding = namespace.finding("Deployment/web", Cause::MemoryLimit);
        let amount = |action| {
            json!(action)["patch"]["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"]["memory"].clone()
        };
        assert_eq!(
            (amount(&finding.action), finding.obstacle.is_some()),
            (raised.clone(), raised.is_null())
        );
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
fn a_kubelet_that_is_behind_is_held_against_no_release() {
    for words in [
        "failed to sync configmap cache: timed out waiting for the condition",
        "failed to sync secret cache: timed out waiting for the condition",
        "failed to fetch token: forbidden: no relationship found between node 'a' and this object",
        "object \"shop\"/\"keys\" not registered",
    ] {
        let mut namespace = Namespace::new();
        namespace.deploy("web", json!({"image": "app:2"}));
        let waiting = json!({"reason": "CreateContainerConfigError", "message": words});
        namespace.take_down("web", json!({"waiting": waiting}), 0);
        assert_eq!(namespace.findings_at(5), [], "{words}");

        namespace.event("web-r2-x", "FailedMount", &format!("MountVolume.SetUp failed: {words}"));
        namespace.deploy("web", json!({"image": "app:3"}));
        namespace.crash("web", "Error");
        let action = namespace.finding("Deployment/web", Cause::BadSetting).action;
        assert_eq!(json!(action)["revision"], 2, "{words}");
    }
}

#[test]
fn a_slow_start_is_uncertain_until_its_deadline_and_a_wrong_path_only_until_it_should_have_started() {
    for (words, is_certain) in [
        ("connect: connection refused", false),
        ("statuscode: 503", false),
        ("statuscode: 404", true),
    ] {
        let mut namespace = Namespace::new();
        namespace.deploy("web", json!({"image": "app:2"}));
        namespace.take_down("web", json!({"running": {}}), 0);
        namespace.event("web-r2-x", "Unhealthy", &format!("Readiness probe failed: {words}"));
        assert_eq!(
            namespace.finding("Deployment/web", Cause::ReadinessProbe).certain,
            is_certain
        );
        let early = namespace.report_at(10);
        assert_eq!([early.findings.len(), early.in_progress.len()], [0, 1]);
        assert!(namespace.findings_at(601)[0].certain);
    }
}

#[test]
fn a_lost_node_is_named_and_not_its_pods() {
    let mut namespace = Namespace::new();
    namespace.crash("web", "Error");
    namespace.objects["nodes"][0] = json!(testing::node("a", &[], false));
    assert_eq!(
        json!(namespace.finding("Node/a", Cause::NodeNotReady).action)["action_type"],
        "drain_node"
    );
}

#[test]
fn a_rollback_is_unattended_only_from_a_new_release_that_never_worked_to_one_that_did() {
    type Change = fn(&mut Namespace);
    let keeps_an_old_condition: Change = |namespace| {
        namespace.has_been_available("web");
        namespace.one("deployments", "web")["status"]["conditions"][1]["message"] = "ReplicaSet \"web-r1\" has".into();
    };
    let cases: [(Change, i64, Option<&str>); 6] = [
        (|_| (), 100, None),
        (keeps_an_old_condition, 100, None),
        (|_| (), 4000, Some("over an hour old")),
        (
            |namespace| namespace.memory.healthy.clear(),
            100,
            Some("never seen to be healthy"),
        ),
        (
            |namespace| namespace.has_been_available("web"),
            100,
            Some("has been available"),
        ),
        (
            |namespace| namespace.objects["settings_changed"]["Secret/keys"] = json!(at(5)),
            100,
            Some("settings"),
        ),
    ];
    for (change, seconds, obstacle) in cases {
        let mut namespace = Namespace::new();
        namespace.deploy("web", json!({"envFrom": [{"secretRef": {"name": "keys"}}]}));
        namespace.crash("web", "Error");
        namespace.memory.healthy.insert("web-r1".to_owned());
        change(&mut namespace);
        let finding = namespace.findings_at(seconds).remove(0);
        assert_eq!(
            finding.repair,
            obstacle.is_none().then_some(Repair::RollBack),
            "{finding:?}"
        );
        assert!(
            finding
                .obstacle
                .unwrap_or_default()
                .contains(obstacle.unwrap_or_default()),
            "{obstacle:?}"
        );
    }
}

#[test]
fn no_rollback_is_proposed_to_a_revision_with_the_same_image() {
    let mut namespace = Namespace::new();
    namespace.deploy("web", json!({"args": ["new"]}));
    namespace.take_down("web", json!({"waiting": {"reason": "ErrImagePull"}}), 0);
    assert_eq!(namespace.finding("Deployment/web", Cause::BadImage).action, None);
}

#[test]
fn a_bare_exit_code_is_certain_only_when_nothing_else_can_explain_it() {
    type Change = fn(&mut Namespace);
    let another_goes_down: Change = |namespace| {
        namespace.deploy("db", json!({}));
        namespace.take_down("db", json!({"running": {}}), 0);
    };
    let cases: [(Change, bool); 3] = [
        (|_| (), true),
        (|namespace| namespace.has_been_available("web"), false),
        (another_goes_down, false),
    ];
    for (change, certain) in cases {
        let mut namespace = Namespace::new();
        namespace.deploy("web", json!({"image": "app:2"}));
        namespace.crash("web", "Error");
        namespace.one("pods", "web")["status"]["containerStatuses"][0]["lastState"]["terminated"]["message"] =
            "hush".into();
        change(&mut namespace);
        let finding = namespace.findings_at(10).remove(0);
        assert_eq!(
            (&*finding.object, finding.certain, finding.log.is_some()),
            ("Deployment/web", certain, true)
        );
        assert!(!json!(finding).to_string().contains("hush"));
    }
}

#[test]
fn a_caller_that_crashes_with_its_upstream_is_not_blamed() {
    let by_name = json!({"env": [{"name": "PGHOST", "value": "db"}]});
    for settings in [calling("db"), by_name, json!({"args": ["--store=db:5432"]})] {
        let mut namespace = Namespace::new();
        namespace.deploy("db", json!({}));
        namespace.expose("db");
        namespace.deploy("web", settings);
        namespace.crash("web", "Error");
        let mut without_a_service = Namespace {
            objects: namespace.objects.clone(),
            ..Namespace::new()
        };
        without_a_service.objects["services"].as_array_mut().unwrap().pop();
        assert_eq!(without_a_service.findings_at(100)[0].object, "Service/db");

        namespace.take_down("db", json!({"waiting": {"reason": "ImagePullBackOff"}}), 0);
        namespace.finding("Deployment/db", Cause::BadImage);
        assert_eq!(namespace.report_at(100).unexplained, []);
    }
}

#[test]
fn a_selector_is_mended_unattended_only_as_it_was_seen_before() {
    let mut namespace = Namespace::new();
    namespace.remembers_the_route();
    namespace.one("services", "web")["spec"]["selector"] = json!({"app": "wbe", "track": "x"});
    let finding = namespace.finding("Service/web", Cause::ServiceSelector);
    assert_eq!(
        json!(finding.action)["patch"],
        json!({"spec": {"selector": {"app": "web", "track": null}}})
    );
    assert_eq!((finding.certain, finding.repair), (true, Some(Repair::MendService)));

    namespace.memory.routes.clear();
    let guess = namespace.finding("Service/web", Cause::ServiceSelector);
    assert_eq!(
        (guess.certain, guess.repair, guess.action),
        (false, None, finding.action)
    );
    namespace.deploy("other", json!({}));
    assert_eq!(namespace.finding("Service/web", Cause::ServiceSelector).action, None);
}

#[test]
fn a_service_that_also_selects_its_caller_is_suspected_once_that_caller_fails() {
    let mut namespace = Namespace::new();
    namespace.deploy("api", json!({}));
    namespace.expose("api");
    namespace.deploy("web", calling("api"));
    for name in ["web", "api"] {
        namespace.one("deployments", name)["spec"]["template"]["metadata"]["labels"]["shop"] = "yes".into();
    }
    namespace.one("services", "api")["spec"]["selector"] = json!({"shop": "yes"});
    namespace.measured.error_rates = [("web".to_owned(), 0.0), ("api".to_owned(), 0.0)].into();
    assert_eq!(namespace.findings_at(100), []);

    namespace.measured.error_rates.insert("web".to_owned(), 0.5);
    let finding = namespace.findings_at(100).remove(0);
    assert_eq!(
        (&*finding.object, finding.cause, finding.certain, finding.repair),
        ("Service/api", Cause::ServiceSelector, false, None)
    );
    assert_eq!(
        json!(finding.action)["patch"],
        json!({"spec": {"selector": {"app": "api", "shop": null}}})
    );
}

#[test]
fn an_undeclared_port_is_wrong_only_if_connections_fail() {
    let mut namespace = Namespace::new();
    namespace.remembers_the_route();
    namespace.one("services", "web")["spec"]["ports"][0]["targetPort"] = 9090.into();
    let untested = namespace.finding("Service/web", Cause::ServicePort);
    assert_eq!(
        (untested.certain, &*untested.evidence[1]),
        (false, "no connection was tested")
    );
    namespace.connects("web", Answer::Refused);
    let refused = namespace.finding("Service/web", Cause::ServicePort);
    assert_eq!((refused.certain, refused.repair), (true, Some(Repair::MendService)));
    namespace.memory.routes.clear();
    namespace.one("services", "web")["spec"]["type"] = "LoadBalancer".into();
    assert_eq!(namespace.finding("Service/web", Cause::ServicePort).repair, None);
    namespace.connects("web", Answer::Accepted);
    assert_eq!(namespace.findings_at(100), []);
}

#[test]
fn a_failed_connection_proves_nothing_while_a_pod_or_the_service_settles() {
    let mut namespace = Namespace::new();
    namespace.one("services", "web")["spec"]["ports"][0]["targetPort"] = 9090.into();
    namespace.one("services", "web")["metadata"]["creationTimestamp"] = json!(at(-100));
    for answer in [Answer::Silent, Answer::Refused] {
        namespace.connects("web", answer);
        assert_eq!(namespace.findings_at(5), []);
    }
    namespace.one("services", "web")["metadata"]["creationTimestamp"] = json!(at(50));
    assert_eq!(namespace.findings_at(55), []);
    assert!(namespace.finding("Service/web", Cause::ServicePort).certain);

    let mut leaving = namespace.one("pods", "web").clone();
    leaving["metadata"]["name"] = "web-old".into();
    leaving["metadata"]["deletionTimestamp"] = json!(at(110));
    namespace.objects["pods"].as_array_mut().unwrap().push(leaving);
    let is_named = |seconds| {
        namespace
            .findings_at(seconds)
            .iter()
            .any(|it| it.object == "Service/web")
    };
    assert_eq!([100, 120, 130].map(is_named), [false, false, true]);
}

#[test]
fn a_service_that_selects_another_app_has_a_wrong_selector_and_no_wrong_port() {
    let mut namespace = Namespace::new();
    namespace.deploy("cache", json!({"ports": [{"containerPort": 6379}]}));
    namespace.one("services", "web")["spec"]["selector"] = json!({"app": "cache"});
    namespace.connects("web", Answer::Refused);
    let finding = namespace.finding("Service/web", Cause::ServiceSelector);
    assert_eq!(
        (&json!(finding.action)["patch"]["spec"]["selector"], finding.repair),
        (&json!({"app": "web"}), None)
    );
    namespace.objects["deployments"].as_array_mut().unwrap().remove(0);
    assert_eq!(namespace.finding("Service/web", Cause::ServicePort).repair, None);
}

#[test]
fn a_headless_service_is_tried_at_a_pod_on_the_ports_that_it_declares() {
    let mut namespace = Namespace::new();
    let service = &mut namespace.one("services", "web")["spec"];
    service["clusterIP"] = "None".into();
    service["ports"] = json!([{"port": 8080}, {"port": 1, "name": "placeholder"}]);
    namespace.one("pods", "web")["status"]["podIP"] = "192.0.2.1".into();
    let (snapshot, history) = namespace.split();
    let case = DiagnosisInput::new(&snapshot, &history, &namespace.memory, at(0));
    assert_eq!(
        Vec::from_iter(ports::to_test(&case).iter().map(|it| it.address.to_string())),
        ["192.0.2.1:8080"]
    );
}

#[test]
fn a_sidecars_limit_is_not_raised_unattended_beside_a_working_container() {
    let mut namespace = Namespace::new();
    namespace.crash("web", "OOMKilled");
    let containers = namespace.one("deployments", "web")["spec"]["template"]["spec"]["containers"].as_array_mut();
    containers.unwrap().insert(0, json!({"name": "store"}));
    let store = json!({"name": "store", "image": "", "imageID": "", "ready": true, "restartCount": 0, "state": {"running": {}}});
    namespace.one("pods", "web")["status"]["containerStatuses"]
        .as_array_mut()
        .unwrap()
        .push(store);
    let finding = namespace.finding("Deployment/web", Cause::MemoryLimit);
    assert_eq!((finding.repair, finding.action.is_some()), (None, true));
}

#[test]
fn a_release_that_came_with_new_settings_is_not_blamed_for_certain() {
    let mut namespace = Namespace::new();
    for image in ["app:2", "app:3"] {
        namespace.deploy(
            "web",
            json!({"image": image, "envFrom": [{"configMapRef": {"name": "conf"}}]}),
        );
    }
    namespace.one("replica_sets", "web-r3")["metadata"]["creationTimestamp"] = json!(at(50));
    namespace.crash("web", "Error");
    for (written, certain) in [(0, true), (50, false)] {
        namespace.objects["settings_changed"]["ConfigMap/conf"] = json!(at(written));
        assert_eq!(namespace.finding("Deployment/web", Cause::BadSetting).certain, certain);
    }
}

#[test]
fn a_refusal_on_a_sidecars_own_port_is_reported_and_the_service_is_left_alone() {
    let mut namespace = Namespace::new();
    let sidecar =
        json!({"name": "proxy", "restartPolicy": "Always", "ports": [{"name": "front", "containerPort": 9000}]});
    namespace.one("deployments", "web")["spec"]["template"]["spec"]["initContainers"] = json!([sidecar]);
    namespace.one("services", "web")["spec"]["ports"][0]["targetPort"] = "front".into();
    assert_eq!(namespace.findings_at(100), []);
    namespace.connects("web", Answer::Refused);
    assert_eq!(namespace.findings_at(5), []);
    let finding = namespace.finding("Service/web", Cause::ServicePort);
    assert_eq!((finding.certain, finding.action), (false, None));
}

#[test]
fn a_pod_may_be_stale_only_if_a_key_that_it_reads_was_written_after_its_start() {
    let mut namespace = Namespace::new();
    let reference = json!({"secretKeyRef": {"name": "keys", "key": "read"}});
    namespace.deploy("web", json!({"env": [{"name": "KEY", "valueFrom": reference}]}));
    namespace.objects["settings_changed"]["Secret/keys"] = json!(at(1));
    namespace.objects["keys_changed"]["Secret/keys"] = json!({"read": at(0), "unread": at(1)});
    assert_eq!(namespace.findings_at(10), []);
    namespace.objects["keys_changed"]["Secret/keys"]["read"] = json!(at(1));
    let finding = namespace.finding("Deployment/web", Cause::StaleConfig);
    assert_eq!(
        (finding.certain, finding.repair, finding.action.is_some()),
        (false, None, true)
    );
}

#[test]
fn pods_that_cannot_be_created_are_a_finding() {
    let mut namespace = Namespace::new();
    namespace.objects["pods"] = json!([]);
    let failure = json!({"type": "ReplicaFailure", "status": "True", "message": "serviceaccount \"absent\" not found"});
    namespace.one("deployments", "web")["status"] = json!({"observedGeneration": 1, "conditions": [failure]});
    assert!(namespace.finding("Deployment/web", Cause::StuckRollout).evidence[0].contains("\"absent\" not found"));
}

#[test]
fn a_failed_pod_of_another_kind_is_unexplained_until_its_owner_makes_a_better_one() {
    let mut namespace = Namespace::new();
    let mut run = |job: &str, phase: &str, seconds: i64| {
        let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": job, "uid": job, "controller": true});
        let metadata =
            json!({"name": format!("{job}-x"), "ownerReferences": [owner], "creationTimestamp": at(seconds)});
        namespace.add("pods", json!({"metadata": metadata, "spec": {"restartPolicy": "Never", "containers": []}, "status": {"phase": phase}}));
        Vec::from_iter(
            namespace
                .report_at(100)
                .unexplained
                .into_iter()
                .map(|symptom| symptom.object),
        )
    };
    assert_eq!(run("backup-29000001", "Failed", 1), ["Job/backup-29000001"]);
    assert_eq!(run("migrate", "Succeeded", 2), ["Job/backup-29000001"]);
    assert_eq!(run("backup-29000002", "Succeeded", 3), [""; 0]);
}

#[test]
fn replicas_are_added_unattended_only_where_no_data_can_be_split() {
    let claim = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    for (replicas, volumes, is_unattended) in [(2, Value::Null, true), (1, Value::Null, false), (2, claim, false)] {
        let mut namespace = Namespace::new();
        let web = namespace.one("deployments", "web");
        web["status"] = json!(testing::deployment("web", replicas, replicas).status);
        web["spec"]["replicas"] = replicas.into();
        web["spec"]["template"]["spec"]["volumes"] = volumes;
        namespace.measured.cpu.insert("web-r1-x".to_owned(), 0.099);
        let finding = namespace.finding("Deployment/web", Cause::Overload);
        assert_eq!(
            (finding.repair.is_some(), finding.obstacle.is_none()),
            (is_unattended, is_unattended)
        );
    }
}

#[test]
fn an_overload_adds_replicas_unless_an_autoscaler_owns_them() {
    let mut namespace = Namespace::new();
    namespace.measured.cpu.insert("web-r1-x".to_owned(), 0.05);
    assert_eq!(namespace.findings_at(10), []);
    namespace.measured.cpu.insert("web-r1-x".to_owned(), 0.099);
    assert_eq!(
        json!(namespace.finding("Deployment/web", Cause::Overload).action)["replicas"],
        2
    );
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
            prop_assert_eq!(&Some(crate::actions::types::Move::parse(&json!(action)).unwrap().action), action);
        }
    }
}
