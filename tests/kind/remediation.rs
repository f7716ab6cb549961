//! `diagnose`, `RemediationPolicy` and the `rules` agent. The workload is `tests/fixtures/shop.rs`.

use serde_json::{Value, json};

use crate::support::{image::IMAGE, *};

/// An enabled namespace with the Deployment `web` behind its Service. It fills 24 MiB at its start.
struct Team(Namespace);

impl Team {
    fn new() -> Self {
        let team = Self(Namespace::new(true));
        let mut web = team.0.workload("web", 1, json!({"terminationGracePeriodSeconds": 1}));
        web["spec"]["strategy"] = json!({"rollingUpdate": {"maxUnavailable": 1}});
        web["spec"]["template"]["spec"]["containers"] = json!([{"name": "main", "image": *IMAGE,
            "env": [{"name": "STOCK_MIB", "value": "24"}], "envFrom": [{"secretRef": {"name": "keys"}}],
            "resources": {"requests": {"cpu": "10m"}, "limits": {"memory": "64Mi"}},
            "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080}, "periodSeconds": 1, "timeoutSeconds": 5}}]);
        team.kubectl("create secret generic keys --from-literal KEY=1");
        kubectl_with("create", &web).ok();
        team.kubectl("expose deployment web --port 80 --target-port 8080");
        team.rolls_out();
        team
    }

    #[track_caller]
    fn kubectl(&self, line: &str) -> String {
        kubectl(&format!("{line} -n {}", self.0.0)).ok()
    }

    fn get(&self, what: &str) -> Value {
        get(&format!("{what} -n {}", self.0.0))
    }

    #[track_caller]
    fn rolls_out(&self) {
        self.kubectl("rollout status deployment web --timeout 120s");
    }

    fn policy(&self, mut spec: Value) -> Value {
        for (field, quick) in [("after", "2s"), ("cooldown", "1s"), ("verifyFor", "60s")] {
            spec.as_object_mut().unwrap().entry(field).or_insert(quick.into());
        }
        json!({"apiVersion": "breakfix.dev/v1alpha1", "kind": "RemediationPolicy", "metadata": {"name": "care", "namespace": self.0.0}, "spec": spec})
    }

    fn adopt(&self, spec: Value) {
        kubectl_with("apply", &self.policy(spec)).ok();
        self.kubectl("wait remediationpolicy care --for condition=Ready --timeout 60s");
    }

    #[track_caller]
    fn status(&self, holds: impl Fn(&Value) -> bool) -> Value {
        eventually(180, || self.get("remediationpolicy care")["status"].clone(), holds)
    }

    /// Waits for the repair of this number to end, and gives its record.
    #[track_caller]
    fn repaired(&self, index: usize, repair: &str) -> Value {
        let status = self.status(|status| status["repairs"][index]["finishedAt"].is_string());
        let record = &status["repairs"][index];
        assert_eq!(
            json!([record["repair"], record["phase"]]),
            json!([repair, "Repaired"]),
            "{status}"
        );
        assert!(
            record["timeToRepair"].is_string() && record["timeToRepair"] == status["lastTimeToRepair"],
            "{status}"
        );
        let ask = format!("get --raw /api/v1/namespaces/{}/services/web:80/proxy/ready", self.0.0);
        eventually(30, || kubectl(&ask).code, |code| *code == 0);
        record.clone()
    }

    #[track_caller]
    fn stops(&self, reason: &str) {
        self.status(|status| {
            items(&status["conditions"])
                .iter()
                .any(|found| found["type"] == "Stopped" && found["reason"] == reason)
        });
        self.announces("Stopped", reason);
    }

    #[track_caller]
    fn announces(&self, reason: &str, words: &str) {
        eventually(
            30,
            || self.kubectl(&format!("get events --field-selector reason={reason}")),
            |events| events.contains(words),
        );
    }

    fn generation(&self) -> i64 {
        self.get("deployment web")["metadata"]["generation"].as_i64().unwrap()
    }
}

#[test]
fn suggest_changes_nothing_and_agrees_with_diagnose_and_auto_then_raises_the_limit() {
    let cluster = Cluster::shared();
    let team = Team::new();
    let diagnose = || breakfix(&format!("diagnose -n {} -o json", team.0.0));
    assert_eq!((diagnose().code, diagnose().json()["findings"].clone()), (0, json!([])));
    // The old limit is restored only from a release that did not fail.
    team.adopt(json!({"verifyFor": "10s"}));
    team.status(|status| status["healthyRevisions"]["web"].is_string());
    team.kubectl("set resources deployment web --limits memory=16Mi");
    let generation = team.generation();
    team.status(|status| status["findings"][0]["cause"] == "memory-limit");
    team.announces("Found", "Deployment/web: memory-limit. Proposed: patch");

    let over_rest = || {
        cluster
            .forward
            .call("GET", &format!("/v1/namespaces/{}/diagnosis", team.0.0), None, "")
            .ok()
    };
    let names_it =
        |found: &Value| found["findings"][0]["cause"] == "memory-limit" && items(&found["findings"]).len() == 1;
    let (by_command, by_rest) = (
        eventually(60, || diagnose().json(), names_it),
        eventually(60, over_rest, names_it),
    );
    assert_eq!(by_command["findings"][0]["action"], by_rest["findings"][0]["action"]);
    assert_eq!(
        (team.status(|_| true)["repairs"].clone(), team.generation()),
        (json!([]), generation)
    );

    team.adopt(json!({"mode": "Auto", "maxMemory": "16Mi"}));
    team.stops("NoKnownRepair");
    team.adopt(json!({"mode": "Auto", "maxMemory": "56Mi"}));
    team.repaired(0, "raise-memory");
    assert_eq!(
        team.get("deployment web")["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"]["memory"],
        "56Mi"
    );
}

#[test]
fn a_bad_release_goes_back_to_the_last_healthy_one_and_a_revert_is_not_fought() {
    let _cluster = Cluster::shared();
    let team = Team::new();
    team.adopt(json!({"verifyFor": "10s"}));
    team.status(|status| status["healthyRevisions"]["web"].is_string());
    team.kubectl("set env deployment web STOCK_MIB=plenty");
    eventually(
        60,
        || items(&team.get("replicasets")["items"]).len(),
        |count| *count == 2,
    );
    team.kubectl("set env deployment web RELEASE=3");
    let diagnose = || breakfix(&format!("diagnose -n {} -o json", team.0.0)).json()["findings"][0].clone();
    let finding = eventually(120, diagnose, |found| found["log"]["line"].is_string());
    assert_has(&finding["log"]["line"], "InvalidDigit");
    let status = team.status(|status| status["findings"][0].is_object());
    assert!(!format!("{status}{}", team.kubectl("get events")).contains("InvalidDigit"));
    team.adopt(json!({"mode": "Auto"}));
    assert_eq!(team.repaired(0, "roll-back")["actions"][0]["revision"], 1);

    team.kubectl("rollout undo deployment web --to-revision 3");
    team.stops("Reverted");
    assert_eq!(items(&team.status(|_| true)["repairs"]).len(), 1);
}

#[test]
fn a_wrong_service_is_mended_and_a_stale_secret_is_only_reported() {
    let _cluster = Cluster::shared();
    let team = Team::new();
    team.adopt(json!({"mode": "Auto"}));
    team.status(|status| status["routes"]["web"].is_object());
    team.kubectl(r#"patch service web -p {"spec":{"selector":{"app":"wbe"}}}"#);
    team.repaired(0, "mend-service");
    team.kubectl(r#"patch service web -p {"spec":{"ports":[{"port":80,"targetPort":8081}]}}"#);
    team.repaired(1, "mend-service");
    team.kubectl(r#"patch secret keys -p {"stringData":{"KEY":"2"}}"#);
    let status = team.status(|status| status["findings"][0]["cause"] == "stale-config");
    assert_eq!(
        (&status["findings"][0]["certain"], items(&status["repairs"]).len()),
        (&json!(false), 2)
    );
    assert_eq!(find(&status["conditions"], "type", "Healthy")["status"], "Unknown");
}

#[test]
fn an_overload_gets_replicas_through_the_scaler_for_as_long_as_its_fault_allows() {
    let _cluster = Cluster::shared();
    let team = Team::new();
    team.kubectl("set resources deployment web --limits cpu=50m");
    team.rolls_out();
    // A limit that came with the latest release would be the cause, and be rolled back.
    team.kubectl("set env deployment web RELEASE=3");
    team.rolls_out();
    let metadata = json!({"name": "web", "namespace": team.0.0});
    let scaler = json!({"replicas": 1, "targetRef": {"kind": "Deployment", "name": "web"}});
    kubectl_with("create", &json!({"apiVersion": "autoscaling.stackable.tech/v1alpha1", "kind": "StackableScaler", "metadata": metadata, "spec": scaler})).ok();
    let load = json!({"type": "overload", "target": {"kind": "Service", "name": "web"}, "allowRepairs": true, "load": {"path": "/work", "requestsPerSecond": 8}});
    kubectl_with(
        "create",
        &json!({"apiVersion": "breakfix.dev/v1alpha1", "kind": "Fault", "metadata": metadata, "spec": load}),
    )
    .ok();
    team.adopt(json!({"mode": "Auto", "maxReplicas": 2}));
    assert_eq!(
        team.status(|status| status["repairs"][0]["phase"] == "Verifying")["repairs"][0]["repair"],
        "add-replicas"
    );
    assert_eq!(team.get("stackablescaler web")["spec"]["replicas"], 2);
    team.kubectl("annotate fault web breakfix.dev/abort=true");
    team.status(|status| status["repairs"][0]["phase"] == "Undone");
    assert_eq!(team.get("stackablescaler web")["spec"]["replicas"], 1);
}

#[test]
fn a_repair_that_does_not_help_is_undone() {
    let _cluster = Cluster::shared();
    let team = Team::new();
    team.kubectl("set env deployment web STOCK_MIB=200");
    let before = team.get("deployment web")["spec"].clone();
    team.adopt(json!({"mode": "Auto", "verifyFor": "15s", "maxAttempts": 1}));
    let status = team.status(|status| status["repairs"][0]["phase"] == "Undone");
    assert_eq!(
        (&status["repairs"][0]["repair"], &team.get("deployment web")["spec"]),
        (&json!("raise-memory"), &before)
    );
    team.stops("OutOfTries");
}

#[test]
fn a_fault_is_repaired_only_if_it_allows_that_and_its_end_leaves_the_spec_as_it_was() {
    let _cluster = Cluster::shared();
    let team = Team::new();
    team.adopt(json!({"mode": "Auto"}));
    let before = team.get("deployment web")["spec"].clone();
    let inject = |name: &str, allow_repairs: bool| {
        let target = json!({"kind": "Deployment", "name": "web"});
        let spec = json!({"type": "memory-limit", "memory": "16Mi", "target": target, "allowRepairs": allow_repairs});
        let metadata = json!({"name": name, "namespace": team.0.0});
        kubectl_with(
            "create",
            &json!({"apiVersion": "breakfix.dev/v1alpha1", "kind": "Fault", "metadata": metadata, "spec": spec}),
        )
        .ok();
    };
    inject("spared", false);
    team.stops("Fault");
    assert_eq!(team.status(|_| true)["repairs"], json!([]));
    team.kubectl("delete fault spared");
    team.rolls_out();

    inject("repaired", true);
    team.status(|status| status["repairs"][0]["phase"] == "Undone");
    assert_eq!(team.get("deployment web")["spec"], before);
}

#[test]
fn a_slow_start_and_a_normal_rollout_get_no_action() {
    let _cluster = Cluster::shared();
    let team = Team::new();
    team.adopt(json!({"mode": "Auto", "after": "0s"}));
    team.kubectl(r#"patch deployment web -p {"spec":{"template":{"spec":{"containers":[{"name":"main","readinessProbe":{"initialDelaySeconds":20}}]}}}}"#);
    let generation = team.generation();
    let is_healthy = |status: &Value| find(&status["conditions"], "type", "Healthy")["status"] == "True";
    assert_eq!(team.status(|status| !is_healthy(status))["findings"], json!([]));
    team.rolls_out();
    assert_eq!(
        (team.status(is_healthy)["repairs"].clone(), team.generation()),
        (json!([]), generation)
    );
}

#[test]
fn pods_leave_a_lost_node_and_a_restart_of_the_server_repeats_no_repair() {
    let _cluster = Cluster::alone();
    let team = Team::new();
    team.adopt(json!({"mode": "Auto", "verifyFor": "2m"}));
    let node = staying_pod(&team.get("pods"))["spec"]["nodeName"].clone();
    let fault = json!({"apiVersion": "breakfix.dev/v1alpha1", "kind": "Fault", "metadata": {"name": team.0.0, "namespace": SYSTEM_NAMESPACE},
        "spec": {"type": "node-not-ready", "target": {"kind": "Node", "name": node}, "duration": "4m", "allowRepairs": true}});
    kubectl_with("create", &fault).ok();
    team.repaired(0, "move-pods");
    kubectl_with("delete --timeout 120s", &fault).ok();
    nodes_recover_within(60);

    team.kubectl("set resources deployment web --limits memory=16Mi");
    let generation = team.generation();
    team.status(|status| status["repairs"][1]["phase"] == "Verifying");
    kubectl(&format!(
        "delete pods -n {SYSTEM_NAMESPACE} -l app.kubernetes.io/component=server"
    ))
    .ok();
    team.repaired(1, "raise-memory");
    assert_eq!(
        (items(&team.status(|_| true)["repairs"]).len(), team.generation()),
        (2, generation + 1)
    );
    kubectl(&format!(
        "rollout status deployment breakfix -n {SYSTEM_NAMESPACE} --timeout 120s"
    ))
    .ok();
}

#[test]
fn an_episode_gets_no_help_and_the_rules_agent_resolves_some_without_it() {
    let cluster = Cluster::shared();
    let episode = cluster.reset(json!({"scenario": "missing-image"}));
    let path = format!("/v1/namespaces/{}/diagnosis", episode.namespace);
    cluster
        .forward
        .call("GET", &path, Some(&episode.token), "")
        .is_problem(409, "played by its steps");
    let team = std::mem::ManuallyDrop::new(Team(Namespace(episode.namespace.clone())));
    kubectl_with("create", &team.policy(json!({"mode": "Auto"}))).ok();
    team.status(|status| status["conditions"][0]["reason"] == "Episode");
    drop(episode);

    let played =
        breakfix("eval --agent rules --seed 1 -o json --scenario oom-killed --scenario service-selector").json();
    assert_eq!(
        (&played["resolved"], &played["diagnosis"]["rate"]),
        (&json!(2), &json!(1.0)),
        "{played}"
    );
}
