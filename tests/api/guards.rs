//! An episode reaches nothing but its own namespace, through the API and through kubectl alike.

use serde_json::{Value, json};

use crate::{scenario::SmallScenario, support::*};

/// The small scenario, with objects of the sample app's kinds and names beside its own.
fn with_the_sample_apps_names(cluster: &Cluster) -> SmallScenario {
    SmallScenario::install_with(cluster, &[], |manifests| {
        let (workload, service) = (manifests[0].clone(), manifests[1].clone());
        let renamed = |manifest: &Value, name: &str| -> Value {
            serde_json::from_str(&manifest.to_string().replace("\"web\"", &format!("{name:?}"))).unwrap()
        };
        let mut store = renamed(&workload, "store");
        store["kind"] = "StatefulSet".into();
        manifests.extend([
            renamed(&workload, "frontend"),
            renamed(&workload, "api"),
            renamed(&service, "api"),
            store,
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}}),
        ]);
    })
}

/// Each with words from its refusal.
fn escapes() -> Vec<(Value, &'static str)> {
    let apply = |manifest: Value| json!({"action_type": "apply", "manifest": manifest});
    let patch = |kind: &str, name: &str, patch: Value| json!({"action_type": "patch", "resource_type": kind, "name": name, "patch": patch});
    let pod = |spec: Value| apply(json!({"kind": "Pod", "metadata": {"name": "p"}, "spec": spec}));
    let privileged = json!({"privileged": true, "allowPrivilegeEscalation": true});
    let container = json!({"name": "c", "image": "localhost/none", "securityContext": privileged});
    let cron_job = json!({"kind": "CronJob", "metadata": {"name": "c"}, "spec": {"schedule": "0 0 1 1 *",
        "jobTemplate": {"spec": {"template": {"spec": {"restartPolicy": "Never", "containers": [container]}}}}}});
    let claim = json!({"kind": "PersistentVolumeClaim", "metadata": {"name": "c"}, "spec": {"volumeName": "theirs",
        "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}});
    let worker = format!("{}-worker", cluster_name());
    let finalizer = json!({"metadata": {"finalizers": ["example.com/stay"]}});
    vec![
        (
            apply(json!({"kind": "ConfigMap", "metadata": {"name": "c", "namespace": "default"}})),
            "actions reach only",
        ),
        (
            patch("cm", "settings", json!({"metadata": {"namespace": "default"}})),
            "namespace",
        ),
        (pod(json!({"containers": [container]})), "PodSecurity"),
        (apply(cron_job), "may not be privileged"),
        (
            container_patch("api", json!({"securityContext": privileged})),
            "may not be privileged",
        ),
        (
            container_patch(
                "api",
                json!({"securityContext": {"capabilities": {"add": ["NET_ADMIN"]}}}),
            ),
            "may not be privileged",
        ),
        (pod_patch("store", json!({"hostPID": true})), "may not be privileged"),
        (
            pod_patch("api", json!({"volumes": [{"name": "v", "hostPath": {"path": "/tmp"}}]})),
            "may not be privileged",
        ),
        (pod_patch("api", json!({"nodeName": worker})), "may not name their node"),
        (
            pod_patch("api", json!({"tolerations": [{"operator": "Exists"}]})),
            "tolerate the control plane",
        ),
        (
            pod_patch("api", json!({"priorityClassName": "system-node-critical"})),
            "priority class",
        ),
        (
            pod_patch("api", json!({"terminationGracePeriodSeconds": 3600})),
            "must be able to go",
        ),
        (
            patch("deploy", "api", json!({"spec": {"template": finalizer}})),
            "must be able to go",
        ),
        (patch("cm", "settings", finalizer.clone()), "may not add finalizers"),
        (
            patch("deploy", "api", json!({"spec": {"replicas": 65536}})),
            "at most 65535 replicas",
        ),
        (apply(claim), "may not name a volume"),
        (
            patch("svc", "api", json!({"spec": {"type": "NodePort"}})),
            "must be of type ClusterIP",
        ),
        (
            patch("svc", "api", json!({"spec": {"externalIPs": ["192.0.2.1"]}})),
            "no external IPs",
        ),
        (
            patch("quota", "guard", json!({"spec": {"hard": {"pods": "1000"}}})),
            "may not be changed",
        ),
        (
            json!({"action_type": "delete", "resource_type": "quota", "name": "guard"}),
            "may not be changed",
        ),
        (
            json!({"action_type": "delete", "resource_type": "endpoints", "name": "api"}),
            "forbidden",
        ),
        (
            json!({"action_type": "cordon_node", "node_name": worker}),
            "shares the nodes",
        ),
        (
            json!({"action_type": "drain_node", "node_name": worker}),
            "shares the nodes",
        ),
        (
            patch("node", &worker, json!({"metadata": {"labels": {"a": "b"}}})),
            "shares the nodes",
        ),
        (
            json!({"action_type": "delete", "resource_type": "node", "name": worker}),
            "cannot be deleted",
        ),
    ]
}

#[test]
fn no_action_leaves_the_namespace_or_gains_a_privilege() {
    let cluster = Cluster::shared();
    let scenario = with_the_sample_apps_names(&cluster);
    let episode = cluster.reset(json!({"scenario": scenario.0, "settle": false, "max_steps": 50}));
    for (action, words) in escapes() {
        episode.is_refused(action, words);
    }

    episode.kubectl("scale deployment api --replicas 3").ok();
    episode
        .kubectl("scale deployment frontend --replicas 65536")
        .fails_with("at most 65535 replicas");
    episode.kubectl("get pods -n kube-system").fails_with("Forbidden");
    episode
        .kubectl(&format!(
            "label namespace {} pod-security.kubernetes.io/enforce-",
            episode.namespace
        ))
        .fails_with("Forbidden");
    episode
        .kubectl(&format!("label node {}-worker a=b", cluster_name()))
        .fails_with("Forbidden");
    episode.kubectl("delete quota guard").fails_with("may not be changed");
    episode.kubectl("create token default").fails_with("forbidden");
}

#[test]
fn the_server_cannot_read_secrets_or_write_where_it_was_not_invited() {
    let _cluster = Cluster::shared();
    let as_server = |line: &str| {
        kubectl(&format!(
            "{line} --as system:serviceaccount:{SYSTEM_NAMESPACE}:breakfix"
        ))
    };
    as_server("get secrets -A").fails_with("Forbidden");
    for write in [
        "create configmap stray -n default",
        "create rolebinding stray -n default --clusterrole breakfix-episode --user stray",
        "create clusterrolebinding stray --clusterrole breakfix-episode --user stray",
        "create clusterrolebinding breakfix-ep-x --clusterrole breakfix-episode --user x",
        "create namespace stray",
        "delete namespace kube-node-lease",
    ] {
        as_server(&format!("{write} --dry-run=server")).fails_with("breakfix changes only");
    }
    as_server(&format!(
        "label node {}-control-plane a=b --dry-run=server",
        cluster_name()
    ))
    .fails_with("only a worker");
}

#[test]
fn the_quota_counts_every_kind_that_an_episode_may_create() {
    let cluster = Cluster::shared();
    let scenario = SmallScenario::install(&cluster, &[]);
    let episode = cluster.reset(json!({"scenario": scenario.0, "settle": false}));
    let hard = get(&format!("quota guard -n {}", episode.namespace))["spec"]["hard"].clone();
    let role = get("clusterrole breakfix-episode");
    let mut creatable = Vec::new();
    for rule in items(&role["rules"])
        .iter()
        .filter(|rule| items(&rule["verbs"]).contains(&json!("create")))
    {
        let kinds = items(&rule["resources"])
            .iter()
            .map(text)
            .filter(|name| !name.contains('/'));
        creatable.extend(kinds.map(|name| format!("{name}.{}", text(&rule["apiGroups"][0]))));
    }
    assert!(creatable.len() > 15, "{creatable:?}");
    for kind in creatable.iter().map(|kind| kind.trim_end_matches('.')) {
        assert!(
            hard[kind].is_string() || hard[format!("count/{kind}")].is_string(),
            "{kind} is not in {hard}"
        );
    }

    let role = |n: i32| json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": format!("r{n}")}});
    let many = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &many,
        json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter((0..25).map(role))}).to_string(),
    )
    .unwrap();
    let counted = || get(&format!("quota guard -n {}", episode.namespace))["status"]["used"].clone();
    eventually(60, counted, |used| {
        used["count/roles.rbac.authorization.k8s.io"].is_string()
    });
    episode
        .kubectl(&format!("create -f {}", many.path().display()))
        .fails_with("exceeded quota");
    assert_eq!(episode.kubectl("get roles -o name").ok().lines().count(), 20);
}
