//! `helm upgrade` from the last release, with faults in force and episodes running. `make test-full` runs it.
//!
//! `BREAKFIX_RELEASED` names the released binary. The test takes the whole cluster, and leaves today's build installed.
#![cfg(test)]

#[expect(dead_code, reason = "other test binaries use the rest")]
mod support;

use std::process::Command;

use serde_json::{Value, json};
use support::{shop::*, *};

/// A built-in scenario that no part of this test plays.
const OVERWRITTEN: &str = "oom-killed";
const DROPPED: &str = "dropped-since-the-release";

fn released(line: &str) -> Command {
    let binary = std::env::var("BREAKFIX_RELEASED").expect("set BREAKFIX_RELEASED to what hack/build-released prints");
    let mut command = Command::new(binary);
    command.args(["--context", &context()]).args(line.split_whitespace());
    command
}

#[track_caller]
fn helm(line: &str) {
    run(
        Command::new("helm")
            .args(line.split_whitespace())
            .args(["-n", SYSTEM_NAMESPACE, "--kube-context", &context()]),
        "",
    )
    .ok();
}

fn up() -> String {
    format!("up --name {}", cluster_name())
}

/// Takes away the test's Scenarios, and installs today's build. Its server puts the built-in ones back.
struct Restore {
    teams_scenario: String,
}

impl Drop for Restore {
    fn drop(&mut self) {
        kubectl(&format!("delete episodes --all -n {SYSTEM_NAMESPACE} --timeout 120s"));
        kubectl(&format!(
            "delete scenario {OVERWRITTEN} {DROPPED} {} --ignore-not-found",
            self.teams_scenario
        ));
        let ran = breakfix(&up());
        assert!(ran.code == 0 || std::thread::panicking(), "{}", ran.stderr);
    }
}

/// On a cluster that keeps nothing of today's build, not even its CRDs.
fn install_the_release() {
    let mut install = released(&up());
    helm("uninstall breakfix --ignore-not-found --wait");
    kubectl("delete --ignore-not-found --timeout 120s -f crds").ok();
    goes("namespace breakfix-helpers");
    run(&mut install, "").ok();
}

/// With `--reuse-values` the chart gets the release's defaults, and none of its own.
fn upgrade() {
    let (archive, tag) = (tempfile::NamedTempFile::new().unwrap(), "upgrade-test");
    breakfix(&format!(
        "image --tag localhost/breakfix:{tag} -o {}",
        archive.path().display()
    ))
    .ok();
    run(
        Command::new("kind")
            .args(["load", "image-archive", "--name", &cluster_name()])
            .arg(archive.path()),
        "",
    )
    .ok();
    let leader = || get(&format!("lease breakfix -n {SYSTEM_NAMESPACE}"))["spec"]["holderIdentity"].clone();
    let old = leader();
    helm(&format!(
        "upgrade breakfix charts/breakfix --reuse-values --set image.tag={tag} --wait"
    ));
    goes(&format!("pod {} -n {SYSTEM_NAMESPACE}", text(&old)));
    eventually(PATIENCE, leader, |new| {
        *new != old && new.as_str().is_some_and(|name| !name.is_empty())
    });
}

/// An episode that the release started. Its id and its token are all that its agent keeps.
struct Running {
    id: String,
    token: String,
}

impl Running {
    fn start(forward: &PortForward, scenario: &str) -> Self {
        let started = forward
            .reset(scenario, &json!({"scenario": scenario, "seed": 1, "settle": false}))
            .ok();
        Self {
            id: text(&started["id"]).to_owned(),
            token: text(&started["token"]).to_owned(),
        }
    }

    fn path(&self, rest: &str) -> String {
        format!("/v1/episodes/{}{rest}", self.id)
    }

    /// A step that the cluster accepts.
    #[track_caller]
    fn act(&self, forward: &PortForward, action: &Value) -> Value {
        let body = json!({"action": action}).to_string();
        let stepped = forward.call("POST", &self.path("/step"), Some(&self.token), &body).ok();
        assert_eq!(stepped["info"]["error"], Value::Null, "{action}");
        stepped
    }

    #[track_caller]
    fn submit(&self, forward: &PortForward) -> Value {
        self.act(forward, &json!({"action_type": "submit"}))["info"]["result"].clone()
    }

    fn is_cleaned_up(&self) {
        let status = || get(&format!("episode {} -n {SYSTEM_NAMESPACE}", self.id))["status"].clone();
        eventually(PATIENCE, status, |status| {
            condition(status, "CleanedUp")["status"] == "True"
        });
    }
}

fn port_patch(target_port: u16) -> Value {
    json!({"spec": {"ports": [{"port": 80, "targetPort": target_port}]}})
}

fn set_port(target_port: u16) -> Value {
    json!({"action_type": "patch", "resource_type": "service", "name": "web", "patch": port_patch(target_port)})
}

fn scenario(name: &str, namespace: &str) -> Value {
    json!({"apiVersion": "breakfix.dev/v1alpha1", "kind": "Scenario", "metadata": {"name": name}, "spec": {
        "difficulty": "easy",
        "app": {"namespace": namespace, "traffic": {"require": [{"service": "web"}]}},
        "faults": [{"do": "patch", "kind": "Service", "name": "web", "patch": port_patch(9090)}],
        "symptom": {"requestsFail": true},
        "repair": [set_port(8080)]}})
}

/// The team's own, a user's under a built-in name, and one as the release would have installed it.
fn add_scenarios(team: &Shop, forward: &PortForward) {
    kubectl_with("create", &scenario(&team.name, &team.name)).ok();
    kubectl_with("replace", &scenario(OVERWRITTEN, &team.name)).ok();
    kubectl_with(
        "apply --server-side --field-manager breakfix",
        &scenario(DROPPED, &team.name),
    )
    .ok();
    eventually(
        PATIENCE,
        || forward.call("GET", "/v1/scenarios", None, "").ok().to_string(),
        |all| all.contains(DROPPED),
    );
}

fn assert_only_built_in_scenarios_were_taken_over(team: &Shop) {
    goes(&format!("scenario {DROPPED}"));
    let clashes = || kubectl("get events -n default --field-selector reason=NameClash").ok();
    eventually(PATIENCE, clashes, |events| {
        events.contains(&format!("scenario/{OVERWRITTEN}"))
    });
    assert_eq!(
        get(&format!("scenario {OVERWRITTEN}"))["spec"]["app"]["namespace"],
        team.name
    );
    let unlabelled = || kubectl("get scenarios -l !breakfix.dev/built-in -o name").ok();
    let users = format!(
        "scenario.breakfix.dev/{OVERWRITTEN}\nscenario.breakfix.dev/{}\n",
        team.name
    );
    eventually(PATIENCE, unlabelled, |names| *names == users);
}

/// One that changes a spec, and one that a helper holds.
fn inject_faults(shop: &Shop) {
    let cut = json!({"type": "partition", "target": deployment("web"), "peer": deployment("db")});
    for (name, mut spec) in [("settings", Shop::settings_fault("settings")), ("cut", cut)] {
        spec["duration"] = "30m".into();
        shop.inject(name, spec);
    }
    shop.sees("settings", "Injected");
    shop.sees("cut", "Observed");
}

/// All that shows that the faults are the same ones, and in force.
fn faults_in_force(shop: &Shop) -> Value {
    let statuses = ["settings", "cut"].map(|name| shop.status(name));
    json!({
        "faults": statuses.map(|status| json!([status["phase"], status["deadline"], status["failure"]])),
        "helpers": Vec::from_iter(shop.helpers().iter().map(|pod| pod["metadata"]["uid"].clone())),
        "setting": shop.setting("settings"),
        "call to db": shop.ask("web", &shop.via("db")).status,
    })
}

fn assert_faults_are_undone(shop: &Shop) {
    for name in ["settings", "cut"] {
        shop.breakfix(&format!("abort {name}")).ok();
        assert_eq!(condition(&shop.ends(name), "Reverted")["reason"], "Restored", "{name}");
    }
    assert_eq!(shop.setting("settings"), "sound");
    shop.serves("web", &shop.via("db"));
}

#[test]
fn an_upgrade_from_the_release_keeps_its_faults_episodes_and_users_scenarios() {
    let (shop, team) = (Shop::open(Cluster::shared()), Shop::open(Cluster::shared()));
    let _restore = Restore {
        teams_scenario: team.name.clone(),
    };
    install_the_release();
    shop.deploy("web", 1);
    shop.deploy("db", 1);
    shop.add_settings("settings", "sound");
    team.deploy("web", 1);
    let teams_specs = || ["deployments/web", "services/web"].map(|what| team.get(what)["spec"].clone());
    let as_the_team_had_it = teams_specs();

    let forward = PortForward::open(released("connect --port 0"));
    add_scenarios(&team, &forward);
    let (own, existing) = (
        Running::start(&forward, "crash-loop"),
        Running::start(&forward, &team.name),
    );
    let repair = forward.call("GET", &own.path("/answer"), None, "").ok()["repair"][0].clone();
    own.act(&forward, &json!({"action_type": "list", "resource_type": "pods"}));
    existing.act(
        &forward,
        &json!({"action_type": "scale", "deployment": "web", "replicas": 2}),
    );
    inject_faults(&shop);
    let before = faults_in_force(&shop);
    assert_eq!(
        (&before["setting"], &before["call to db"]),
        (&json!("broken"), &json!(502))
    );

    upgrade();
    let forward = PortForward::connect("");
    let view = || forward.call("GET", &own.path(""), Some(&own.token), "");
    assert_eq!(
        eventually(PATIENCE, view, |reply| reply.status == 200).body["phase"],
        "Running"
    );
    assert_only_built_in_scenarios_were_taken_over(&team);

    assert_eq!(own.act(&forward, &repair)["observation"]["step"], 2);
    let result = own.submit(&forward);
    assert_eq!(result["outcome"], "resolved", "{result}");

    // It is left broken, so that only the end of the episode can put it back.
    assert_eq!(existing.act(&forward, &set_port(9091))["observation"]["step"], 2);
    let result = existing.submit(&forward);
    assert_eq!(result["outcome"], "unresolved", "{result}");
    existing.is_cleaned_up();
    assert_eq!(teams_specs(), as_the_team_had_it);
    assert_eq!(kubectl(&format!("get rolebindings -n {} -o name", team.name)).ok(), "");
    own.is_cleaned_up();

    assert_eq!(faults_in_force(&shop), before);
    assert_faults_are_undone(&shop);
}
