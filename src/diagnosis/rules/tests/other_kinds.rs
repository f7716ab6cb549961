//! What takes too long to show on a cluster, or has a look-alike that must raise nothing.

use super::*;
use crate::objects::snapshot::OtherKinds;

fn report(namespace: &Namespace, other_kinds: OtherKinds, seconds: i64) -> Findings {
    let (snapshot, history) = namespace.split();
    diagnose(
        &DiagnosisInput::new(
            &snapshot,
            &History { other_kinds, ..history },
            &namespace.memory,
            at(seconds),
        ),
        "shop",
    )
}

fn found(report: &Findings) -> Vec<String> {
    let findings = report
        .findings
        .iter()
        .map(|it| format!("{} {} {}", it.object, it.cause.as_str(), it.certain));
    findings
        .chain(report.unexplained.iter().map(|it| it.object.clone()))
        .collect()
}

fn run(name: &str, created: i64, status: Value) -> Value {
    let owner = json!([{"apiVersion": "batch/v1", "kind": "CronJob", "name": "backup", "uid": "1"}]);
    json!({"metadata": {"name": name, "creationTimestamp": at(created), "ownerReferences": owner}, "status": status})
}

#[test]
fn a_failed_run_counts_until_a_later_one_succeeds() {
    let ended = |kind: &str| json!({"conditions": [{"type": kind, "status": "True"}]});
    for (succeeded_at, expected) in [(0, vec!["Job/bad"]), (20, vec![])] {
        let jobs = object(json!([
            run("bad", 10, ended("Failed")),
            run("good", succeeded_at, ended("Complete"))
        ]));
        assert_eq!(
            found(&report(
                &Namespace::new(),
                OtherKinds {
                    jobs,
                    ..OtherKinds::default()
                },
                100
            )),
            expected
        );
    }
}

#[test]
fn a_run_that_keeps_the_next_from_starting_is_late_only_beside_its_forerunners() {
    let mut namespace = Namespace::new();
    namespace.add(
        "events",
        json!({"metadata": {}, "involvedObject": {"kind": "CronJob", "name": "backup"}, "reason": "JobAlreadyActive"}),
    );
    for (usual, expected) in [(60, vec!["CronJob/backup unfinished-job false"]), (3000, vec![])] {
        let jobs = object(json!([
            run("last", 0, json!({"completionTime": at(usual)})),
            run("this", 4000, json!({}))
        ]));
        let cronjobs = object(
            json!([{"metadata": {"name": "backup"}, "status": {"active": [{"name": "this"}]},
            "spec": {"schedule": "* * * * *", "concurrencyPolicy": "Forbid", "jobTemplate": {}}}]),
        );
        assert_eq!(
            found(&report(
                &namespace,
                OtherKinds {
                    jobs,
                    cronjobs,
                    ..OtherKinds::default()
                },
                9000
            )),
            expected
        );
    }
}

#[test]
fn a_finalizer_is_first_slow_and_then_stuck() {
    let mut namespace = Namespace::new();
    namespace.add(
        "configmaps",
        json!({"metadata": {"name": "old", "deletionTimestamp": at(0), "finalizers": ["example.com/keep"]}}),
    );
    let seen = [30, 90, 1000].map(|seconds| found(&report(&namespace, OtherKinds::default(), seconds)).concat());
    assert_eq!(
        seen,
        [
            "",
            "ConfigMap/old stuck-finalizer false",
            "ConfigMap/old stuck-finalizer true"
        ]
    );
}

#[test]
fn a_symptom_is_followed_through_its_callers_and_into_another_namespace() {
    let calling = |namespace: &mut Namespace, name: &str, url: &str| {
        namespace.deploy(name, json!({"env": [{"name": "URL", "value": url}]}));
        namespace.expose(name);
        namespace.crash(name, "Error");
    };
    let (mut data, mut shop) = (Namespace::new(), Namespace::new());
    data.crash("web", "OOMKilled");
    calling(&mut data, "api", "http://web");
    calling(&mut data, "gate", "http://api");
    calling(&mut shop, "front", "http://gate.data.svc.cluster.local");
    let parts = [("data", data.split()), ("shop", shop.split())];
    let mut cases = parts
        .each_ref()
        .map(|(name, (snapshot, history))| (*name, DiagnosisInput::new(snapshot, history, &data.memory, at(100))));
    let reports = consequences::diagnose_together(&mut cases);
    assert_eq!(
        reports.iter().flat_map(found).collect::<Vec<_>>(),
        ["Deployment/web memory-limit true"]
    );
    assert_eq!(
        reports[0].findings[0].affects,
        ["Deployment/api", "Deployment/gate", "shop/Deployment/front"]
    );
}

#[test]
fn a_sigkill_under_a_memory_limit_may_be_an_oom_kill_unless_a_probe_asked_for_it() {
    let mut namespace = Namespace::new();
    namespace.crash("web", "Error");
    namespace.one("pods", "web")["status"]["containerStatuses"][0]["lastState"]["terminated"]["exitCode"] = 137.into();
    assert_eq!(
        found(&report(&namespace, OtherKinds::default(), 10)),
        ["Deployment/web memory-limit false"]
    );
    namespace.event(
        "web-r1-x",
        "Killing",
        "Container main failed liveness probe, will be restarted",
    );
    assert_eq!(
        found(&report(&namespace, OtherKinds::default(), 10)),
        ["Deployment/web liveness-probe false"]
    );
}

#[test]
fn a_cron_job_whose_limit_has_been_raised_gets_no_further_patch() {
    let spec = |memory: &str| json!({"containers": [{"name": "main", "resources": {"limits": {"memory": memory}}}], "restartPolicy": "Never"});
    let mut namespace = Namespace::new();
    let owner = json!([{"apiVersion": "batch/v1", "kind": "Job", "name": "run", "uid": "2", "controller": true}]);
    let killed = json!([{"name": "main", "state": {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}}]);
    namespace.add("pods", json!({"metadata": {"name": "run-a", "ownerReferences": owner}, "spec": spec("24Mi"), "status": {"phase": "Failed", "containerStatuses": killed}}));
    for (now, certain, patched) in [("24Mi", true, true), ("32Mi", false, false)] {
        let mut job = run("run", 0, json!({}));
        job["spec"]["template"]["spec"] = spec("24Mi");
        let cronjobs = object(
            json!([{"metadata": {"name": "backup"}, "spec": {"jobTemplate": {"spec": {"template": {"spec": spec(now)}}}}}]),
        );
        let finding = report(
            &namespace,
            OtherKinds {
                jobs: vec![object(job)],
                cronjobs,
                ..OtherKinds::default()
            },
            100,
        )
        .findings
        .remove(0);
        assert_eq!(
            (finding.certain, json!(finding.patch).to_string().contains("48Mi")),
            (certain, patched)
        );
    }
}

#[test]
fn a_claim_that_kubernetes_is_about_to_make_is_not_missing() {
    for owner in [None, Some(json!([]))] {
        let findings = |words: &str, seconds| {
            let mut namespace = Namespace::new();
            let pod = namespace.one("pods", "web");
            let refused =
                json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": words});
            pod["status"] = json!({"phase": "Pending", "conditions": [refused]});
            pod["metadata"]["name"] = "web-0".into();
            if let Some(nobody) = &owner {
                pod["metadata"]["ownerReferences"] = nobody.clone();
            }
            let claims = namespace
                .findings_at(seconds)
                .into_iter()
                .filter(|it| it.cause == Cause::MissingVolumeClaim);
            Vec::from_iter(claims.map(|it| it.certain))
        };
        for words in [
            r#"waiting for ephemeral volume controller to create the persistentvolumeclaim "web-0-scratch""#,
            r#"persistentvolumeclaim "data-web-0" not found"#,
        ] {
            assert_eq!(
                [findings(words, 5), findings(words, 100)],
                [vec![], vec![false]],
                "{words}"
            );
        }
        assert_eq!(findings(r#"persistentvolumeclaim "data" not found"#, 5), [true]);
    }
}
