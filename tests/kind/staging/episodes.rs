//! Episodes in a team's own namespace: what they may touch, and what their end puts back.

use serde_json::{Value, json};

use super::shop::*;
use crate::support::*;

/// A Scenario of the shop's name, which grades `web`.
pub struct Scenario<'a>(&'a Shop);

impl Drop for Scenario<'_> {
    fn drop(&mut self) {
        kubectl(&format!("delete scenario {}", self.0.name));
    }
}

fn lead_to(port: u16) -> Value {
    json!({"spec": {"ports": [{"port": 80, "targetPort": port}]}})
}

fn patch(kind: &str, name: &str, patch: Value) -> Value {
    json!({"action_type": "patch", "resource_type": kind, "name": name, "patch": patch})
}

impl<'a> Scenario<'a> {
    /// It breaks the port of the Service `web`, unless `change` edits its spec.
    pub fn new(shop: &'a Shop, change: impl FnOnce(&mut Value)) -> Self {
        let mut spec = json!({"difficulty": "easy", "hold": "1s",
            "app": {"namespace": shop.name, "workloads": ["web"], "traffic": {"require": [{"service": "web"}]}},
            "faults": [{"do": "patch", "kind": "Service", "name": "web", "patch": lead_to(9090)}],
            "symptom": {"requestsFail": true}, "repair": [patch("service", "web", lead_to(8080))]});
        change(&mut spec);
        let scenario = json!({"apiVersion": "breakfix.dev/v1alpha1", "kind": "Scenario", "metadata": {"name": shop.name}, "spec": spec});
        kubectl_with("create", &scenario).ok();
        let listed = || {
            shop.cluster
                .forward
                .call("GET", "/v1/scenarios", None, "")
                .ok()
                .to_string()
        };
        eventually(30, listed, |all| all.contains(&shop.name));
        Self(shop)
    }

    fn options(&self) -> Value {
        json!({"scenario": self.0.name, "settle": false, "max_steps": 40})
    }

    pub fn play(&self) -> Episode<'a> {
        self.0.cluster.reset(self.options())
    }
}

fn clean_up(episode: &Episode) -> Value {
    condition(
        &get(&format!("episode {} -n {SYSTEM_NAMESPACE}", episode.id))["status"],
        "CleanedUp",
    )
    .clone()
}

/// Returns what the clean-up says that it left.
#[track_caller]
fn is_cleaned_up(shop: &Shop, episode: &Episode) -> Value {
    let done = eventually(PATIENCE, || clean_up(episode), |found| found["status"] == "True");
    assert_eq!(
        [&shop.get("rolebindings")["items"], &shop.get("roles")["items"]],
        [&json!([]); 2]
    );
    done["message"].clone()
}

fn target_port(shop: &Shop) -> Value {
    shop.get("services/web")["spec"]["ports"][0]["targetPort"].clone()
}

fn autoscaler(target: &str) -> Value {
    json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": target}, "spec": {
        "maxReplicas": 1, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": target}}})
}

#[test]
fn an_episode_changes_only_its_scope_and_puts_back_only_its_own_changes() {
    let shop = Shop::open(Cluster::shared());
    shop.add_settings("settings", "sound");
    shop.add_settings("unrelated", "sound");
    shop.workload("other", 1, |_| ());
    shop.deploy_with("web", 1, |workload| {
        let main = &mut workload["spec"]["template"]["spec"]["containers"][0];
        main["env"] = json!([{"name": "A", "value": "1"}, {"name": "B", "value": "$(A)"},
            {"name": "C", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "a"}}}]);
    });
    let template = || shop.get("deployments/web")["spec"]["template"].clone();
    let (before, scenario) = (template(), Scenario::new(&shop, |_| ()));
    let episode = scenario.play();

    let scale = |name: &str, replicas: i32| json!({"action_type": "scale", "deployment": name, "replicas": replicas});
    let others_pod = shop.pods("other")[0]["metadata"]["name"].clone();
    episode.is_refused(scale("other", 0), "only the scenario's workloads");
    episode.is_refused(
        patch("cm", "unrelated", json!({"data": {"a": "mine"}})),
        "only the scenario's workloads",
    );
    episode.is_refused(
        json!({"action_type": "apply", "manifest": autoscaler("other")}),
        "autoscale only",
    );
    episode.is_refused(
        patch("cm", "settings", json!({"immutable": true})),
        "could not be undone",
    );
    episode
        .kubectl(&format!("delete pod {}", text(&others_pod)))
        .fails_with("only the pods of");
    episode
        .kubectl("scale deployment web --replicas 2")
        .fails_with("app.allow has kubectl");
    episode
        .kubectl(&format!(
            "delete pod {} --wait=false",
            text(&shop.pods("web")[0]["metadata"]["name"])
        ))
        .ok();
    shop.breakfix("inject pod-kill deployment/other")
        .fails_with("an episode is being played there");

    episode.act(container_patch(
        "web",
        json!({"env": [{"name": "A", "$patch": "delete"}]}),
    ));
    episode.act(patch(
        "cm",
        "settings",
        json!({"data": {"a": "mine", "shared": "mine"}}),
    ));
    episode.act(scale("web", 2));
    episode.act(json!({"action_type": "apply", "manifest": autoscaler("web")}));
    // The team goes on working meanwhile.
    shop.write(
        "PATCH",
        "configmaps/settings",
        &json!({"data": {"shared": "theirs", "new": "theirs"}}),
    );
    let theirs = [
        (
            "configmaps/unrelated",
            shop.write("PATCH", "configmaps/unrelated", &json!({"data": {"a": "theirs"}})),
        ),
        (
            "deployments/other",
            shop.write("PATCH", "deployments/other", &json!({"spec": {"minReadySeconds": 1}})),
        ),
        (
            "horizontalpodautoscalers/other",
            shop.write("POST", "horizontalpodautoscalers", &autoscaler("other")),
        ),
    ];
    episode.call("DELETE", "", "").ok();

    assert_has(
        &is_cleaned_up(&shop, &episode),
        "configmap/settings data.shared was left",
    );
    assert_eq!((template(), target_port(&shop)), (before, json!(8080)));
    assert_eq!(shop.get("deployments/web")["spec"]["replicas"], 1);
    assert_eq!(
        shop.get("configmaps/settings")["data"],
        json!({"a": "sound", "shared": "theirs", "new": "theirs"})
    );
    shop.loses("horizontalpodautoscalers/web", 30);
    assert_eq!(
        items(&shop.get("replicasets?labelSelector=app%3Dweb")["items"]).len(),
        1
    );
    for (what, written) in theirs {
        assert_eq!(version(&shop.get(what)), version(&written), "{what}");
    }
}

#[test]
fn an_episode_reaches_no_secret_unless_its_scenario_allows_it() {
    let shop = Shop::open(Cluster::shared());
    for name in ["own", "private"] {
        shop.write(
            "POST",
            "secrets",
            &json!({"metadata": {"name": name}, "stringData": {"key": "hush"}}),
        );
    }
    let from = |secret: &str| json!({"name": secret, "valueFrom": {"secretKeyRef": {"name": secret, "key": "key"}}});
    shop.deploy_with("web", 1, |workload| {
        workload["spec"]["template"]["spec"]["containers"][0]["env"] = json!([from("own")])
    });
    let volume = |volume: Value| pod_patch("web", json!({"volumes": [volume]}));
    let projected = |source: Value| volume(json!({"name": "v", "projected": {"sources": [source]}}));
    let new_references = [
        container_patch("web", json!({"env": [from("private")]})),
        container_patch("web", json!({"envFrom": [{"secretRef": {"name": "private"}}]})),
        volume(json!({"name": "v", "secret": {"secretName": "private"}})),
        projected(json!({"secret": {"name": "private"}})),
        pod_patch("web", json!({"imagePullSecrets": [{"name": "private"}]})),
        pod_patch(
            "web",
            json!({"initContainers": [{"name": "i", "image": "localhost/none", "env": [from("private")]}]}),
        ),
    ];
    let other_programs = [
        container_patch("web", json!({"command": ["env"]})),
        container_patch("web", json!({"image": "localhost/none"})),
        container_patch("web", json!({"env": [{"name": "SHOWN", "value": "$(own)"}]})),
        container_patch("web", json!({"lifecycle": {"preStop": {"exec": {"command": ["env"]}}}})),
        pod_patch(
            "web",
            json!({"containers": [{"name": "side", "image": "localhost/none", "env": [from("own")]}]}),
        ),
    ];
    let before = shop.get("deployments/web")["spec"].clone();

    let scenario = Scenario::new(&shop, |_| ());
    let episode = scenario.play();
    for action in &new_references {
        episode.is_refused(action.clone(), "a Secret that it did not have");
    }
    for action in &other_programs {
        episode.is_refused(action.clone(), "app.allow has secret-holders");
    }
    episode.act(container_patch(
        "web",
        json!({"resources": {"limits": {"memory": "64Mi"}}}),
    ));
    drop((episode, scenario));

    let scenario = Scenario::new(&shop, |spec| {
        spec["app"]["allow"] = json!(["secret-holders", "kubectl"])
    });
    let episode = scenario.play();
    episode.act(other_programs[0].clone());
    episode.is_refused(new_references[0].clone(), "a Secret that it did not have");
    episode.is_refused(
        projected(json!({"serviceAccountToken": {"path": "t"}})),
        "may add only volumes",
    );
    episode.kubectl("scale deployment web --replicas 2").ok();
    let no_history = json!({"spec": {"revisionHistoryLimit": 0}});
    episode
        .kubectl(&format!("patch deployment web -p {no_history}"))
        .fails_with("could not be undone");
    episode.call("DELETE", "", "").ok();
    assert_eq!(is_cleaned_up(&shop, &episode), "nothing is left");
    assert_eq!(shop.get("deployments/web")["spec"], before);
}

#[test]
fn a_teams_fault_and_its_cap_both_bind_an_episode() {
    let shop = Shop::open(Cluster::shared());
    shop.deploy("web", 2);
    shop.add_settings("settings", "sound");
    let lives = shop.lives("web");
    let kill_all = json!({"type": "pod-kill", "target": deployment("web"), "percent": 100});
    for fault in [
        kill_all,
        json!({"do": "patch", "kind": "Deployment", "name": "web", "patch": {"spec": {"replicas": 0}}}),
    ] {
        let scenario = Scenario::new(&shop, |spec| spec["faults"] = json!([fault]));
        let refused = shop
            .cluster
            .forward
            .reset(&fastrand::u64(..).to_string(), &scenario.options());
        assert_has(&refused.body["detail"], "over the cap of 50%");
    }
    assert_eq!(shop.lives("web"), lives);

    let scenario = Scenario::new(&shop, |_| ());
    eventually(
        PATIENCE,
        || shop.get("rolebindings")["items"].clone(),
        |left| items(left).is_empty(),
    );
    let inject = || {
        shop.breakfix(&format!(
            "inject patch configmap/settings --name held -p {}",
            json!({"data": {"a": "b"}})
        ))
    };
    eventually(30, || inject().code, |code| *code == 0);
    let reset = shop
        .cluster
        .forward
        .call("POST", "/v1/episodes", None, &scenario.options().to_string());
    reset.is_problem(429, "Fault held");
}

#[test]
fn a_namespace_is_put_back_without_its_label_or_without_the_deployers_rights() {
    let shop = Shop::open(Cluster::shared());
    shop.deploy("web", 1);
    let scenario = Scenario::new(&shop, |_| ());

    let episode = scenario.play();
    shop.enable(false);
    assert_eq!(is_cleaned_up(&shop, &episode), "nothing is left");
    assert_has(&episode.view()["result"]["reason"], "breakfix.dev/enabled");
    assert_eq!(target_port(&shop), 8080);
    episode.kubectl("get pods").fails_with("Forbidden");

    shop.enable(true);
    shop.serves("web", "");
    let episode = scenario.play();
    for binding in items(&shop.get("rolebindings")["items"]) {
        shop.delete(&format!("rolebindings/{}", text(&binding["metadata"]["name"])));
    }
    // With neither, nothing can be done but to keep the record and say so.
    shop.enable(false);
    let stuck = eventually(PATIENCE, || clean_up(&episode), |found| found["reason"] == "Failing");
    assert_has(&stuck["message"], "service/web");
    assert_eq!(target_port(&shop), 9090);
    shop.enable(true);
    is_cleaned_up(&shop, &episode);
    assert_eq!(target_port(&shop), 8080);
}

#[test]
fn a_namespace_is_put_back_after_a_cascading_deletion_of_the_episode() {
    let shop = Shop::open(Cluster::shared());
    shop.deploy("web", 1);
    let scenario = Scenario::new(&shop, |_| ());
    let episode = scenario.play();
    assert_eq!(target_port(&shop), 9090);
    let stored = format!("episode {} -n {SYSTEM_NAMESPACE}", episode.id);
    kubectl(&format!("delete {stored} --cascade=foreground --wait=false")).ok();
    eventually(PATIENCE, || target_port(&shop), |port| *port == 8080);
    eventually(PATIENCE, || exists(&stored), |is_there| !is_there);
}
