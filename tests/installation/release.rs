//! Upgrades, uninstalls and reinstalls, by Helm and by kubectl, with faults in force.

use std::process::Command;

use serde_json::{Value, json};

use crate::{CHART, SERVERS, helm, kill::kill_server, obstacle::Obstacle, shop::*, support::*};

/// Puts the installation back as `breakfix up` makes it.
pub struct Restore;

impl Drop for Restore {
    fn drop(&mut self) {
        // Helm cannot install into a namespace that is still going.
        let phases = || {
            kubectl(&format!(
                "get namespace {SYSTEM_NAMESPACE} breakfix-helpers --ignore-not-found --no-headers"
            ))
            .stdout
        };
        if !std::thread::panicking() {
            eventually(PATIENCE, phases, |phases| !phases.contains("Terminating"));
        }
        let ran = breakfix(&format!("up --name {}", cluster_name()));
        assert!(ran.code == 0 || std::thread::panicking(), "{}", ran.stderr);
    }
}

/// Returns the path at which `web` calls `db`.
fn break_both_ways(shop: &Shop) -> String {
    shop.deploy("web", 1);
    shop.deploy("db", 1);
    shop.add_settings("settings", "sound");
    let cut = json!({"type": "partition", "target": deployment("web"), "peer": deployment("db")});
    for (name, mut spec) in [("settings", Shop::settings_fault("settings")), ("cut", cut)] {
        spec["duration"] = "30m".into();
        shop.inject(name, spec);
    }
    shop.sees("cut", "Observed");
    shop.sees("settings", "Injected");
    shop.via("db")
}

pub fn servers(shop: &Shop, wanted: usize) -> Vec<String> {
    let are_ready =
        |pods: &Value| items(pods).len() == wanted && items(pods).iter().all(|pod| container(pod)["ready"] == true);
    let pods = eventually(PATIENCE, || shop.get(SERVERS)["items"].clone(), are_ready);
    items(&pods)
        .iter()
        .map(|pod| text(&pod["metadata"]["name"]).to_owned())
        .collect()
}

/// For an Ingress's host, and not for the Service's name.
fn add_certificate() {
    let made = rcgen::generate_simple_self_signed(["breakfix.example.com".to_owned()]).unwrap();
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "breakfix-tls", "namespace": SYSTEM_NAMESPACE},
        "type": "kubernetes.io/tls", "stringData": {"tls.crt": made.cert.pem(), "tls.key": made.signing_key.serialize_pem()}});
    kubectl_with("apply", &secret).ok();
}

fn plays_in_a_job() {
    let folder = tempfile::tempdir().unwrap();
    let flags = format!("--scenario crash-loop --fail-under 1 --out {}", folder.path().display());
    let job = breakfix(&format!("eval --in-cluster {flags}")).ok();
    let job = format!("job {} -n {SYSTEM_NAMESPACE}", job.trim());
    let volumes = &get(&job)["spec"]["template"]["spec"]["volumes"];
    assert_eq!(
        find(volumes, "name", "tls")["secret"]["items"],
        json!([{"key": "tls.crt", "path": "tls.crt"}])
    );
    kubectl(&format!("delete {job} --cascade=foreground")).ok();
}

fn published_ca() -> Value {
    get(&format!("configmap breakfix-ca -n {SYSTEM_NAMESPACE}"))["data"]["ca.crt"].clone()
}

#[test]
fn upgrades_keep_the_faults_and_the_certificate_and_two_replicas_survive_the_leader() {
    let shop = Shop::open(Cluster::alone());
    let (via, _restore, ca) = (break_both_ways(&shop), Restore, published_ca());
    // Another cap makes every pod a new one. A rollout has three, which fit on two cores at the chart's own request.
    let values = "replicas=2,networkPolicy.enabled=true,faults.maxPercent=60,resources.requests.cpu=100m";
    helm(&format!(
        "upgrade breakfix {CHART} --reuse-values --set {values} --wait"
    ))
    .ok();
    let pods = servers(&shop, 2);
    helm("test breakfix").ok();
    assert_eq!(published_ca(), ca);
    assert_eq!(
        (shop.setting("settings"), shop.ask("web", &via).status),
        (json!("broken"), 502)
    );

    let token = kubectl(&format!("create token breakfix-operator -n {SYSTEM_NAMESPACE}")).ok();
    let leader = get(&format!("lease breakfix -n {SYSTEM_NAMESPACE}"))["spec"]["holderIdentity"].clone();
    let standby = pods.iter().find(|pod| leader != **pod).unwrap();
    let forward = PortForward::forward(SYSTEM_NAMESPACE, &format!("pod/{standby}"), 8000);
    let call = |method: &str, path: &str, body: &str| forward.call(method, path, Some(token.trim()), body).ok();
    assert_has(&call("GET", "/metrics", ""), "breakfix_leader 0");
    let episode = format!(
        "/v1/episodes/{}",
        text(&call("POST", "/v1/episodes", r#"{"scenario": "crash-loop"}"#)["id"])
    );

    kill_server(&get(&format!("pod {} -n {SYSTEM_NAMESPACE}", text(&leader))));
    let stepped = call(
        "POST",
        &format!("{episode}/step"),
        r#"{"action": {"action_type": "list", "resource_type": "pods"}}"#,
    );
    assert_eq!(stepped["observation"]["step"], 1);
    call("DELETE", &episode, "");
    shop.breakfix("abort settings").ok();
    assert_eq!(
        (shop.setting("settings"), shop.ask("web", &via).status),
        (json!("sound"), 502)
    );

    add_certificate();
    let values = "helper.enabled=false,tls.secretName=breakfix-tls";
    helm(&format!(
        "upgrade breakfix {CHART} --reuse-values --set {values} --wait"
    ))
    .ok();
    servers(&shop, 2);
    helm("test breakfix").ok();
    PortForward::direct()
        .call("GET", "/v1/scenarios", Some(token.trim()), "")
        .ok();
    plays_in_a_job();
    assert_eq!(condition(&shop.ends("cut"), "Reverted")["status"], "True");
    shop.serves("web", &via);
    goes("namespace breakfix-helpers");
}

pub fn kubectl_on(line: &str, manifests: &str) -> Ran {
    run(
        Command::new("kubectl")
            .args(["--context", &context()])
            .args(line.split_whitespace())
            .args(["-f", "-"]),
        manifests,
    )
}

#[track_caller]
pub fn was_wound_down(shop: &Shop, name: &str) {
    let fault = shop.get(&format!("faults/{name}"));
    assert_eq!(
        condition(&fault["status"], "Aborted")["reason"],
        "Uninstalling",
        "{fault}"
    );
    assert_eq!(
        (&fault["status"]["phase"], &fault["metadata"]["finalizers"]),
        (&json!("Finished"), &Value::Null)
    );
    assert_eq!(shop.setting("settings"), "sound");
}

#[test]
fn an_uninstall_undoes_everything_and_an_install_by_kubectl_replays_nothing() {
    let shop = Shop::open(Cluster::alone());
    let other_worker = format!("node {}-worker2", cluster_name());
    kubectl(&format!("label {other_worker} --overwrite uninstall={}", shop.name)).ok();
    let pool = json!({"apiVersion": "breakfix.dev/v1alpha1", "kind": "NodePool", "metadata": {"name": shop.name}, "spec": {
        "nodeSelector": {"uninstall": shop.name}, "scaleDown": {"unneededTime": "2s"},
        "drain": {"graceLimit": "2s", "deleteLocalData": true}, "maxNodes": 1, "provider": "standby", "podPrice": 0.01, "machineTypes": [
            {"name": "small", "cpu": 2, "memory": "4Gi", "diskType": "ssd", "diskSize": "20Gi", "price": 0.5}]}});
    kubectl_with("create", &pool).ok();
    let pools_finalizers = || get(&format!("nodepool {}", shop.name))["metadata"]["finalizers"].clone();
    let is_parked = || {
        get(&other_worker)["spec"]["taints"]
            .to_string()
            .contains("breakfix.dev/parked")
    };
    eventually(PATIENCE, is_parked, |parked| *parked);
    let (via, _restore) = (break_both_ways(&shop), Restore);
    let episode = shop.cluster.reset(json!({"scenario": "crash-loop"}));
    let mut values = helm("get values breakfix -o json").json();

    helm("uninstall breakfix").ok();
    was_wound_down(&shop, "settings");
    was_wound_down(&shop, "cut");
    assert_eq!(
        (shop.ask("web", &via).status, pools_finalizers(), is_parked()),
        (200, Value::Null, false)
    );
    kubectl(&format!("label {other_worker} uninstall-")).ok();
    kubectl_with("delete", &pool).ok();
    goes(&format!("namespace {}", episode.namespace));
    goes("namespace breakfix-helpers");
    goes("clusterrole,clusterrolebinding breakfix-wind-down");
    // Nothing checks the author of this one.
    shop.inject("unchecked", Shop::settings_fault("settings"));
    let policies = format!(
        "/apis/breakfix.dev/v1alpha1/namespaces/{}/remediationpolicies",
        shop.name
    );
    let policy = json!({"apiVersion": "breakfix.dev/v1alpha1", "kind": "RemediationPolicy",
        "metadata": {"name": "unchecked"}, "spec": {}});
    shop.write("POST", &policies, &policy);
    let untouched = shop.get("configmaps/settings");

    values["helper"]["enabled"] = false.into();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, values.to_string()).unwrap();
    let render = |flags: &str| {
        helm(&format!(
            "template breakfix {CHART} -f {} {flags}",
            file.path().display()
        ))
        .ok()
    };
    kubectl_on("apply --server-side", &render("")).ok();
    assert_has(&shop.ends("unchecked")["failure"], "before this installation");
    acts_only_once_confirmed(&shop, &format!("{policies}/unchecked"));
    shop.breakfix("inject oom-kill deployment/web")
        .fails_with("unsupported without the chart value helper.enabled");
    assert_eq!(shop.get("configmaps/settings"), untouched);

    shop.inject("again", Shop::settings_fault("settings"));
    shop.sees("again", "Injected");
    let (old, upgraded) = (servers(&shop, 1), render("--set faults.maxPercent=100"));
    kubectl_on("apply --server-side", &upgraded).ok();
    eventually(PATIENCE, || servers(&shop, 1), |new| *new != old);
    assert_eq!(shop.setting("settings"), "broken");

    winds_down_only_once_it_can(
        &shop,
        &render("--set hooks=always --show-only templates/wind-down.yaml"),
    );
    kubectl_on("delete", &upgraded).ok();
}

fn acts_only_once_confirmed(shop: &Shop, policy: &str) {
    let ready = || condition(&shop.status(policy), "Ready").clone();
    let refusal = eventually(PATIENCE, ready, |ready| ready["reason"] == "AuthorNotChecked");
    kubectl(text(&refusal["message"]).split_once("run: kubectl").unwrap().1).ok();
    eventually(PATIENCE, ready, |ready| ready["status"] == "True");
    shop.delete(policy);
}

fn winds_down_only_once_it_can(shop: &Shop, job: &str) {
    let obstacle = Obstacle::new(
        &shop.name,
        "configmaps",
        &format!("request.namespace == '{}'", shop.name),
    );
    kubectl_on("create", job).ok();
    eventually(
        PATIENCE,
        || shop.status("again"),
        |status| condition(status, "Reverted")["reason"] == "UndoFailed",
    );
    kubectl_on("delete --cascade=foreground", job).ok();
    servers(shop, 1);
    assert_eq!(shop.setting("settings"), "broken");

    drop(obstacle);
    kubectl_on("create", job).ok();
    kubectl_on("wait --for condition=complete --timeout 5m", job).ok();
    was_wound_down(shop, "again");
    kubectl_on("delete", job).ok();
}
