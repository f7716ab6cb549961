//! metrics.k8s.io, and an HPA that really scales.

use serde_json::{Value, json};

use crate::support::*;

const API_SERVICE: &str = "apiservice v1beta1.metrics.k8s.io";

fn metrics_are_served() {
    eventually(
        90,
        || kubectl("top nodes --no-headers").stdout.lines().count(),
        |nodes| *nodes == 3,
    );
}

#[test]
fn metrics_are_served_by_the_servers_successor() {
    let _cluster = Cluster::alone();
    metrics_are_served();
    kubectl(&format!("rollout restart deployment/breakfix -n {SYSTEM_NAMESPACE}")).ok();
    kubectl(&format!("rollout status deployment/breakfix -n {SYSTEM_NAMESPACE}")).ok();
    metrics_are_served();
}

#[test]
fn kubectl_top_works_for_those_whom_rbac_allows() {
    let _cluster = Cluster::shared();
    metrics_are_served();
    let dns = || kubectl("top pods -n kube-system -l k8s-app=kube-dns --no-headers").stdout;
    let listed = eventually(60, dns, |table| table.lines().count() == 2);
    assert!(
        listed
            .lines()
            .all(|line| line.starts_with("coredns") && !line.contains(" 0Mi")),
        "{listed}"
    );
    let name = listed.split(' ').next().unwrap();
    assert!(
        kubectl(&format!("top pod {name} -n kube-system --containers"))
            .ok()
            .contains("coredns")
    );
    assert!(kubectl("top pods -A").ok().contains(SYSTEM_NAMESPACE));
    kubectl("get --raw /apis/metrics.k8s.io/v1beta1/nodes/none").fails_with("NotFound");
    kubectl("get --raw /apis/metrics.k8s.io/v1beta1/nodes --as nobody").fails_with("Forbidden");

    // A valid certificate of the cluster's, but not the front proxy's.
    let forward = PortForward::forward(SYSTEM_NAMESPACE, "service/breakfix-metrics", 8443);
    kubectl(&format!(
        "get --raw /apis/metrics.k8s.io/v1beta1/nodes --server https://{} --insecure-skip-tls-verify",
        forward.address
    ))
    .fails_with("tls");
}

#[test]
fn an_hpa_drives_the_scaler_out_of_a_traffic_spike_and_a_restart_does_not() {
    let cluster = Cluster::alone();
    metrics_are_served();
    let episode = cluster.reset(json!({"scenario": "traffic-spike", "seed": 1}));
    assert!(
        find(&episode.first["services"], "name", "frontend")["error_rate"]
            .as_f64()
            .unwrap()
            > 0.0
    );
    assert!(
        items(&episode.first["deployments"])
            .iter()
            .all(|found| found["health"]["healthy"] == true)
    );
    assert_eq!(
        episode.act(json!({"action_type": "rollout_restart", "deployment": "api"}))["done"],
        false
    );

    let mut stepped = episode.act(episode.repair());
    let hpa = get(&format!("hpa api -n {}", episode.namespace));
    assert_eq!(hpa["spec"]["scaleTargetRef"]["kind"], "StackableScaler");
    for _ in 0..6 {
        if stepped["done"] == false {
            stepped = episode.act(json!({"action_type": "wait", "seconds": 30}));
        }
    }
    let seen = &stepped["observation"];
    assert_eq!(
        stepped["info"]["result"]["outcome"], "resolved",
        "{} {}",
        seen["scalers"], seen["services"]
    );
    assert_eq!(find(&seen["services"], "name", "frontend")["error_rate"], 0.0);
    assert_eq!(
        find(&seen["events"], "reason", "SuccessfulRescale")["involved_object"],
        "HorizontalPodAutoscaler/api"
    );
    let (scaler, api) = (
        find(&seen["scalers"], "name", "api"),
        find(&seen["deployments"], "name", "api"),
    );
    assert!(
        scaler["replicas"].as_u64().unwrap() > 2 && scaler["replicas"] == api["available_replicas"],
        "{scaler}"
    );
    assert_eq!(api["hpa"]["target_deployment"], "api");
}

#[test]
fn turning_the_load_away_is_no_repair_of_a_traffic_spike() {
    let cluster = Cluster::alone();
    metrics_are_served();
    let episode = cluster.reset(json!({"scenario": "traffic-spike", "settle": false}));
    let api = get(&format!("service api -n {}", episode.namespace));
    let spec = json!({"selector": api["spec"]["selector"], "ports": api["spec"]["ports"]});
    episode.act(
        json!({"action_type": "apply", "manifest": {"kind": "Service", "metadata": {"name": "quiet"}, "spec": spec}}),
    );
    episode.act(json!({"action_type": "delete", "resource_type": "service", "name": "api"}));
    episode.act(container_patch(
        "frontend",
        json!({"env": [{"name": "UPSTREAM_URL", "value": "http://quiet", "valueFrom": null}]}),
    ));
    let result = episode.submit();
    assert_eq!(result["outcome"], "unresolved");
    assert_eq!(
        find(&result["checks"], "name", "round_trip")["detail"],
        "no Service api"
    );
}

#[test]
fn uninstalling_removes_our_api_service_and_installing_spares_another() {
    let cluster = Cluster::alone();
    eventually(
        60,
        || get("episodes -A")["items"].clone(),
        |all| items(all).iter().all(|found| found["metadata"]["finalizers"].is_null()),
    );
    run(
        std::process::Command::new("helm").args([
            "uninstall",
            "breakfix",
            "-n",
            SYSTEM_NAMESPACE,
            "--kube-context",
            &context(),
        ]),
        "",
    )
    .ok();
    goes(API_SERVICE);
    goes("namespace breakfix-helpers");
    assert!(exists("crd episodes.breakfix.dev"));

    let theirs = json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": "v1beta1.metrics.k8s.io"},
        "spec": {"group": "metrics.k8s.io", "version": "v1beta1", "groupPriorityMinimum": 100, "versionPriority": 100}});
    kubectl_with("create", &theirs).ok();
    breakfix(&format!("up --name {}", cluster_name())).ok();
    // The server has looked at the APIService before it answers this.
    let listed = cluster.forward.call("GET", "/v1/scenarios", None, "");
    let after = get(API_SERVICE);
    kubectl_with("delete", &theirs).ok();
    assert_eq!(
        (&after["spec"], &after["metadata"]["ownerReferences"]),
        (&theirs["spec"], &Value::Null)
    );
    assert_has(
        &find(&listed.ok()["items"], "name", "traffic-spike")["unavailable"],
        "needs metrics.k8s.io",
    );
    metrics_are_served();
}
