//! Node episodes: the drain, the guards on nodes, and the ways in which a cut ends.

use serde_json::{Value, json};

use crate::support::*;

fn lost_node(episode: &Episode) -> String {
    text(&find(&episode.first["nodes"], "status", "NotReady")["name"]).to_owned()
}

fn is_cut(node: &str) -> bool {
    on_node(node, "nft list tables").ok().contains("breakfix")
}

#[test]
fn a_drain_behaves_as_kubectls_and_the_nodes_are_put_back() {
    let cluster = Cluster::alone();
    let episode = cluster.reset(json!({"scenario": "node-not-ready", "seed": 5, "settle": false, "max_steps": 40}));
    let (lost, tier) = (lost_node(&episode), episode.broken());
    let other_worker = text(&find(&episode.first["pods"], "name", "store-0")["node"]);
    let on = |action_type: &str, node: &str| json!({"action_type": action_type, "node_name": node});
    let refused = cluster
        .forward
        .call("POST", "/v1/episodes", None, r#"{"scenario": "oom-killed"}"#);
    refused.is_problem(429, "has the cluster to itself");
    assert!(refused.headers.contains_key("retry-after"));

    episode.is_refused(
        on("cordon_node", &format!("{}-control-plane", cluster_name())),
        "control-plane",
    );
    episode.is_refused(on("drain_node", other_worker), "last Ready worker");
    let taint = |node: &str| {
        json!({"action_type": "patch", "resource_type": "node", "name": node,
        "patch": {"metadata": {"labels": {"mine": "1"}}, "spec": {"taints": [{"key": "mine", "effect": "NoSchedule"}]}}})
    };
    episode.is_refused(taint(other_worker), "last Ready worker");
    episode.act(taint(&lost));
    // `kubectl cordon` exits 0 even when it is refused.
    assert!(
        episode
            .kubectl(&format!("cordon {other_worker}"))
            .stderr
            .contains("only the nodes that its scenario names")
    );
    episode
        .kubectl(&format!(
            "taint node {lost} ToBeDeletedByClusterAutoscaler=1:NoSchedule"
        ))
        .fails_with("autoscaler");
    // What an admin does to another worker meanwhile is not the episode's to put back.
    kubectl(&format!("label node {other_worker} --overwrite theirs=1")).ok();
    episode
        .kubectl(&format!("label node {lost} breakfix.dev/expendable-"))
        .fails_with("must stay one");
    episode
        .kubectl(&format!("annotate node {lost} a=b"))
        .fails_with("only a node's labels");
    let pod = &find(&episode.first["pods"], "node", &lost)["name"];
    episode.is_refused(json!({"action_type": "logs", "pod_name": pod}), "is NotReady");

    // A budget that can't be met blocks the drain until its time limit. A second budget fails it at once.
    let budget = |name: &str| {
        json!({"action_type": "apply", "manifest": {"kind": "PodDisruptionBudget",
        "metadata": {"name": name}, "spec": {"minAvailable": 2, "selector": {"matchLabels": {"app.k8s.io/component": tier}}}}})
    };
    episode.act(budget("one"));
    episode.is_refused(on("drain_node", &lost), "disruption budget");
    assert_eq!(get(&format!("node {lost}"))["spec"]["unschedulable"], true);
    episode.act(budget("two"));
    episode.is_refused(on("drain_node", &lost), "more than one PodDisruptionBudget");
    episode.act(on("uncordon_node", &lost));
    assert_eq!(get(&format!("node {lost}"))["spec"]["unschedulable"], Value::Null);
    episode.kubectl("delete pdb one two").ok();

    let drained = episode.act(on("drain_node", &lost));
    assert_has(&drained["info"]["output"], "stays Terminating");
    assert_eq!(
        find(&drained["observation"]["pods"], "name", text(pod))["status"],
        "Terminating"
    );
    assert_eq!(episode.submit()["outcome"], "resolved");

    nodes_recover_within(20);
    let marks = || get(&format!("node {lost}"));
    eventually(30, marks, |node| {
        node["spec"]["taints"].is_null() && node["metadata"]["labels"]["mine"].is_null()
    });
    assert!(!marks()["metadata"]["annotations"].to_string().contains("breakfix.dev/"));
    assert_eq!(
        get(&format!("node {other_worker}"))["metadata"]["labels"]["theirs"],
        "1"
    );
    kubectl(&format!("label node {other_worker} theirs-")).ok();
    eventually(30, || is_cut(&lost), |cut| !cut);
    goes("pods -n breakfix-helpers");
    episode
        .kubectl(&format!("label node {lost} a=b"))
        .fails_with("Forbidden");
    goes(&format!("namespace {}", episode.namespace));
}

/// Runs a kubectl command when the test ends, however it ends.
struct Finally(String);

impl Drop for Finally {
    fn drop(&mut self) {
        kubectl(&self.0);
    }
}

#[test]
fn kubectl_cannot_take_the_last_worker_and_a_withdrawn_node_is_put_back() {
    let cluster = Cluster::alone();
    let episode = cluster.reset(json!({"scenario": "cordoned-node", "settle": false}));
    let nodes = get("nodes -l breakfix.dev/expendable=true");
    let is_held = |node: &&Value| node["metadata"]["annotations"]["breakfix.dev/held-by"].is_string();
    let (held, others): (Vec<&Value>, Vec<&Value>) = items(&nodes["items"]).iter().partition(is_held);
    let [held, other] = [held[0], others[0]].map(|node| text(&node["metadata"]["name"]));

    episode.kubectl(&format!("uncordon {held}")).ok();
    let uncordon = Finally(format!("uncordon {other}"));
    kubectl(&format!("cordon {other}")).ok();
    let cordon = || episode.kubectl(&format!("cordon {held} --dry-run=server"));
    eventually(30, || cordon().stderr, |said| said.contains("last Ready worker"));
    episode
        .kubectl(&format!("taint node {held} a=b:NoExecute"))
        .fails_with("last Ready worker");
    drop(uncordon);
    eventually(30, || cordon().stderr, String::is_empty);
    episode.kubectl(&format!("cordon {held}")).ok();

    let _relabel = Finally(format!("label node {held} breakfix.dev/expendable=true"));
    kubectl(&format!("label node {held} breakfix.dev/expendable-")).ok();
    let result = eventually(30, || episode.view(), |view| view["phase"] == "Finished")["result"].clone();
    assert_has(&result["reason"], "expendable");
    nodes_recover_within(30);
}

#[test]
fn taking_a_nodes_label_away_ends_its_cut() {
    let (_cluster, node) = (Cluster::alone(), format!("{}-worker2", cluster_name()));
    let _delete = Finally(format!("delete fault withdrawn -n {SYSTEM_NAMESPACE}"));
    breakfix(&format!("inject node-not-ready node/{node} --for 10m --name withdrawn")).ok();
    eventually(60, || is_cut(&node), |cut| *cut);
    let _relabel = Finally(format!("label node {node} breakfix.dev/expendable=true"));
    kubectl(&format!("label node {node} breakfix.dev/expendable-")).ok();
    eventually(60, || is_cut(&node), |cut| !cut);
    let status = || get(&format!("fault withdrawn -n {SYSTEM_NAMESPACE}"))["status"].clone();
    assert_has(
        &eventually(60, status, |status| status["phase"] == "Failed")["failure"],
        "expendable",
    );
    nodes_recover_within(40);
}

#[test]
fn the_kernel_ends_the_cut_when_the_helper_hangs() {
    let cluster = Cluster::alone();
    let episode = cluster.reset(json!({"scenario": "node-not-ready"}));
    let lost = lost_node(&episode);
    assert!(is_cut(&lost));
    on_node(&lost, "pkill -STOP -f ^/breakfix.node-helper").ok();
    nodes_recover_within(40);
    let result = eventually(30, || episode.view(), |view| view["phase"] == "Finished")["result"].clone();
    assert_eq!(result["outcome"], "harness_error");
    assert_has(&result["reason"], "is Ready again");
    eventually(60, || is_cut(&lost), |cut| !cut);
}

#[test]
fn a_long_cut_ends_as_promptly_as_a_short_one_and_the_next_episode_plays() {
    let cluster = Cluster::alone();
    let episode = cluster.reset(json!({"scenario": "node-not-ready", "seed": 6}));
    // The API server's port is still open at any other address. Nothing listens on it at the other worker.
    let lost = lost_node(&episode);
    let other_worker = ["worker", "worker2"]
        .map(|role| format!("{}-{role}", cluster_name()))
        .into_iter()
        .find(|node| *node != lost);
    on_node(
        &lost,
        &format!("timeout 30 bash -c :</dev/tcp/{}/6443", other_worker.unwrap()),
    )
    .fails_with("Connection refused");
    // By then the kubelet has given up its connections, and backs off from making new ones.
    for _ in 0..3 {
        let waited = episode.act(json!({"action_type": "wait", "seconds": 25}));
        assert_eq!(
            find(&waited["observation"]["services"], "name", "frontend")["error_rate"],
            1.0
        );
    }
    episode.call("DELETE", "", "").ok();
    nodes_recover_within(20);
    let next = cluster.reset(json!({"scenario": "oom-killed"}));
    assert_eq!(next.act(next.repair())["info"]["result"]["outcome"], "resolved");
}

/// On the offline node image a cut restarts the volume script, which may just then have made a folder and no volume.
#[test]
fn a_claim_gets_its_volume_beside_a_leftover_folder_and_gives_it_back() {
    let _cluster = Cluster::shared();
    let namespace = Namespace::new(false);
    let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data", "namespace": namespace.0},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}});
    let uid = text(&kubectl_with("create -o json", &claim).json()["metadata"]["uid"]).to_owned();
    let node = format!("{}-worker", cluster_name());
    on_node(&node, &format!("mkdir -p /var/local-volumes/{uid}")).ok();

    // As the scheduler does for the claim's first pod.
    kubectl(&format!(
        "annotate pvc data -n {} volume.kubernetes.io/selected-node={node}",
        namespace.0
    ))
    .ok();
    eventually(
        60,
        || get(&format!("pvc data -n {}", namespace.0)),
        |claim| claim["status"]["phase"] == "Bound",
    );
    let folder = text(&get(&format!("pv pvc-{uid}"))["spec"]["hostPath"]["path"]).to_owned();
    on_node(&node, &format!("test -d {folder}")).ok();
    drop(namespace);
    goes(&format!("pv pvc-{uid}"));
    assert_eq!(on_node(&node, &format!("test -d {folder}")).code, 1);
}
