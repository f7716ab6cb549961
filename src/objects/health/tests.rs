use k8s_openapi::api::apps::v1::StatefulSet;
use proptest::prelude::*;
use serde_json::json;

use super::{state::PodStatus, *};
use crate::{
    testing::{self, deployment, object},
    util::input,
};

fn with_conditions(conditions: Value) -> Deployment {
    let mut deployment = deployment("web", 2, 2);
    deployment.status.as_mut().unwrap().conditions = Some(object(conditions));
    deployment
}

fn backing_off() -> Pod {
    testing::pod(
        "web",
        json!({"restartCount": 2, "state": {"waiting": {"reason": "CrashLoopBackOff"}}}),
    )
}

fn health(deployment: &Deployment, pods: &[&Pod]) -> Health {
    assess_group(&[deployment], pods, VERSION_ANNOTATION)
}

#[test]
fn rule_1_no_deployment_has_no_state_and_two_are_named() {
    assert_eq!(assess_group(&[], &[], "").state, None);
    let both = assess_group(&[&deployment("a", 1, 1), &deployment("b", 1, 1)], &[], "");
    assert_eq!((both.state, both.healthy), (Some(State::MultipleJobsRunning), false));
    assert_eq!(both.errors, ["Expected one deployment, instead: a, b"]);
}

#[test]
fn rule_2_no_status_is_during_deploy() {
    for status in [None, Some(Default::default())] {
        let fresh = Deployment {
            status,
            ..deployment("web", 2, 2)
        };
        assert_eq!(health(&fresh, &[&backing_off()]).state, Some(State::DuringDeploy));
    }
}

#[test]
fn rule_3_available_and_rolled_out_is_running() {
    for running in [
        deployment("web", 2, 2),
        with_conditions(json!([{"type": "Available", "status": "True"}])),
    ] {
        let health = health(&running, &[]);
        assert_eq!(
            (health.state, health.healthy, health.score),
            (Some(State::Running), true, 1.0)
        );
    }
}

#[test]
fn rules_4_and_5_progressing_is_restarting_only_with_a_back_off() {
    let rolling = with_conditions(json!([{"type": "Available", "status": "True"},
        {"type": "Progressing", "status": "True", "reason": "ReplicaSetUpdated"},
        {"type": "ReplicaFailure", "status": "True"}]));
    assert_eq!(health(&rolling, &[&backing_off()]).state, Some(State::Restarting));
    assert_eq!(health(&rolling, &[]).state, Some(State::DuringDeploy));
}

#[test]
fn rule_6_a_replica_failure_gives_its_own_message() {
    let refused = with_conditions(
        json!([{"type": "Available", "status": "False", "message": "unavailable"},
        {"type": "ReplicaFailure", "status": "True", "message": "over quota"}]),
    );
    let health = health(&refused, &[]);
    assert_eq!(
        (health.state, health.errors),
        (Some(State::Failed), vec!["over quota".to_owned()])
    );
}

#[test]
fn rule_7_otherwise_failed_with_availables_message_first() {
    let stuck = with_conditions(
        json!([{"type": "Progressing", "status": "False", "message": "timed out"},
        {"type": "Available", "status": "False", "message": "unavailable"}]),
    );
    let health = health(&stuck, &[&backing_off()]);
    assert_eq!(health.state, Some(State::Failed));
    assert_eq!(health.errors, ["unavailable", "timed out"]);
}

#[test]
fn running_is_not_enough_to_be_healthy() {
    let edited = |edit: fn(&mut Deployment)| {
        let mut deployment = deployment("web", 2, 2);
        edit(&mut deployment);
        deployment
    };
    let failure = with_conditions(json!([{"type": "Available", "status": "True"},
        {"type": "ReplicaFailure", "status": "True", "message": "quota"}]));
    let crashing = backing_off();
    for (deployment, pods, reason) in [
        (deployment("web", 0, 0), vec![], "no replicas are wanted"),
        (deployment("web", 2, 1), vec![], "1 of 2 replicas are available"),
        (
            edited(|d| d.metadata.generation = Some(2)),
            vec![],
            "the latest generation has not been observed",
        ),
        (
            edited(|d| d.status.as_mut().unwrap().replicas = Some(3)),
            vec![],
            "1 old replicas are left",
        ),
        (
            edited(|d| d.status.as_mut().unwrap().updated_replicas = Some(1)),
            vec![],
            "1 of 2 replicas are updated",
        ),
        (failure, vec![], "replicas cannot be created: quota"),
        (deployment("web", 2, 2), vec![&crashing], "pod web-0 is crashing"),
    ] {
        let health = health(&deployment, &pods);
        assert_eq!((health.state, health.healthy), (Some(State::Running), false));
        assert_eq!(health.reasons[0], reason);
    }
}

#[test]
fn a_stateful_set_is_judged_by_its_counts() {
    let state = |ready: i32, pods: &[&Pod]| {
        let set: StatefulSet = object(json!({"metadata": {"generation": 3},
            "spec": {"replicas": 2, "selector": {}, "template": {}},
            "status": {"observedGeneration": 3, "replicas": 2, "updatedReplicas": 2, "readyReplicas": ready}}));
        assess(Workload::StatefulSet(&set), pods, "").state.unwrap()
    };
    assert_eq!(state(2, &[]), State::Running);
    assert_eq!(state(1, &[]), State::DuringDeploy);
    assert_eq!(state(1, &[&backing_off()]), State::Restarting);
}

#[test]
fn an_unreadable_version_is_no_version() {
    assert_eq!(version("1.10"), Some(json!("1.10")));
    assert_eq!(version(r#"{"id": 4}"#), Some(json!({"id": 4})));
    assert_eq!(version(r#"{"id": "#), None);
    assert_eq!(version("not a version"), None);
}

#[test]
fn a_pod_that_is_down_shows_why_between_restarts_too() {
    let oom = json!({"terminated": {"reason": "OOMKilled", "exitCode": 137}});
    let error = json!({"terminated": {"reason": "Error", "exitCode": 1}});
    let waiting = json!({"waiting": {"reason": "CrashLoopBackOff"}});
    for (container, status, reason) in [
        (json!({"state": oom}), PodStatus::OomKilled, "OOMKilled"),
        (
            json!({"state": waiting, "lastState": oom, "restartCount": 1}),
            PodStatus::OomKilled,
            "CrashLoopBackOff",
        ),
        (
            json!({"state": {"running": {}}, "lastState": oom, "restartCount": 1}),
            PodStatus::Running,
            "Running",
        ),
        (json!({"state": error}), PodStatus::Running, "Error"),
        (
            json!({"state": error, "lastState": oom, "restartCount": 1}),
            PodStatus::CrashLoopBackOff,
            "Error",
        ),
        (
            json!({"state": waiting, "lastState": error}),
            PodStatus::CrashLoopBackOff,
            "CrashLoopBackOff",
        ),
    ] {
        let pod = testing::pod("web", container);
        assert_eq!((pod::status(&pod), pod::reason(&pod).as_str()), (status, reason));
    }
}

#[test]
fn an_unfinished_init_container_leads_the_status_column() {
    let mut pod = testing::pod("web", json!({"state": {"waiting": {"reason": "PodInitializing"}}}));
    pod.spec.as_mut().unwrap().init_containers = Some(object(json!([{"name": "main"}])));
    for (state, reason) in [
        (json!({"running": {}}), "Init:0/1"),
        (json!({"terminated": {"exitCode": 3}}), "Init:ExitCode:3"),
    ] {
        let statuses = testing::pod("web", json!({"state": state}))
            .status
            .unwrap()
            .container_statuses;
        pod.status.as_mut().unwrap().init_container_statuses = statuses;
        assert_eq!(pod::reason(&pod), reason);
    }
}

#[test]
#[ignore = "needs Nussknacker's fixtures"]
fn the_mapper_agrees_with_nussknackers_fixtures() {
    let folder = testing::reference("health/nussknacker");
    let read = |name: &str| input::flatten_lists(input::documents(&std::fs::read(folder.join(name)).unwrap()).unwrap());
    let load = |name: &str| -> Deployment { object(read(name).remove(0)) };
    let assess = |group: &[&Deployment], pods: &[&Pod]| assess_group(group, pods, "nussknacker.io/scenarioVersion");
    let crashing: Vec<Pod> = read("podsCrashLoopBackOff.json").into_iter().map(object).collect();
    let timed_out = "ReplicaSet \"scenario-7-processname-aaaaa-x-5c799f64b8\" has timed out progressing.";
    for (file, pods, state, errors) in [
        ("running.json", vec![], State::Running, vec![]),
        ("inProgress.json", vec![], State::DuringDeploy, vec![]),
        ("inProgress.json", crashing.iter().collect(), State::Restarting, vec![]),
        (
            "progressFailed.json",
            vec![],
            State::Failed,
            vec!["Deployment does not have minimum availability.", timed_out],
        ),
    ] {
        let health = assess(&[&load(file)], &pods);
        assert_eq!(health.state, Some(state), "{file}");
        assert_eq!(health.errors, errors);
        assert_eq!(health.started_at, Some(Time::from_millis(1_640_769_008_000)));
        let version =
            json!({"versionId": 4, "processName": "AAAAA", "processId": 7, "user": "admin", "modelVersion": 2});
        assert_eq!(health.version, Some(version));
    }
    let mut copy = load("running.json");
    copy.metadata.name = Some("otherName".to_owned());
    let both = assess(&[&load("running.json"), &copy], &[]);
    assert_eq!(
        (both.state, both.version, both.started_at),
        (Some(State::MultipleJobsRunning), None, None)
    );
    assert_eq!(
        both.errors,
        ["Expected one deployment, instead: scenario-7-processname-aaaaa-x, otherName"]
    );
}

proptest! {
    #![proptest_config(testing::seeded())]

    #[test]
    fn the_score_is_one_only_when_healthy_and_zero_when_nothing_serves(
        wanted in -1..5, available in -1..7, crashing: bool,
    ) {
        let pod = backing_off();
        let pods = if crashing { vec![&pod] } else { vec![] };
        let health = health(&deployment("web", wanted, available), &pods);
        prop_assert!((0.0..=1.0).contains(&health.score));
        prop_assert_eq!(health.score == 1.0, health.healthy);
        prop_assert_eq!(health.score == 0.0, available < 1 || wanted < 1);
    }
}

#[test]
fn no_workload_is_behind_a_service_without_a_selector() {
    let web: Deployment =
        object(json!({"spec": {"selector": {}, "template": {"metadata": {"labels": {"app": "web"}}}}}));
    let is_behind = |spec: Value| Workload::Deployment(&web).is_behind(&object(json!({"spec": spec})));
    assert!(is_behind(json!({"selector": {"app": "web"}})));
    assert!(!is_behind(json!({"selector": {}})));
    assert!(!is_behind(
        json!({"type": "ExternalName", "externalName": "example.com"})
    ));
}
