//! The guards that came with an agent's shell.

use serde_json::{Value, json};

use crate::{scenario::SmallScenario, support::*};

#[test]
fn an_agent_cannot_open_its_network_or_change_a_third_party() {
    let cluster = Cluster::shared();
    let scenario = SmallScenario::install_with(&cluster, &[], |manifests| {
        let mut theirs: Value =
            serde_json::from_str(&manifests[0].to_string().replace("\"web\"", "\"third-party-a\"")).unwrap();
        theirs["kind"] = "StatefulSet".into();
        manifests.push(theirs);
    });
    let episode = cluster.reset(json!({"scenario": scenario.0, "settle": false, "max_steps": 50}));
    let allowing = |rule: Value| {
        json!({"action_type": "apply", "manifest": {"kind": "NetworkPolicy", "metadata": {"name": "more"},
            "spec": {"podSelector": {}, "policyTypes": ["Egress"], "egress": [rule]}}})
    };
    for rule in [
        json!({}),
        json!({"to": []}),
        json!({"ports": [{"port": 53, "endPort": 9000}]}),
        json!({"ports": [{"port": 53}, {"protocol": "TCP"}]}),
        json!({"to": [{"podSelector": {}}, {"ipBlock": {"cidr": "10.0.0.0/8"}}]}),
        json!({"to": [{"podSelector": {}, "namespaceSelector": {}}]}),
    ] {
        episode.is_refused(allowing(rule), "only to the namespace's own pods");
    }
    episode.act(allowing(json!({"ports": [{"port": 53, "protocol": "UDP"}]})));
    let seen = episode.act(allowing(json!({"to": [{"podSelector": {}}]})))["observation"].clone();
    assert_eq!(seen["other_objects"], json!(["NetworkPolicy/more"]));
    episode
        .kubectl("delete networkpolicy guard")
        .fails_with("may not be changed");

    for line in [
        "delete pod third-party-a-0",
        "label pod third-party-a-0 a=b",
        "scale sts third-party-a --replicas 0",
    ] {
        episode.kubectl(line).fails_with("another company");
    }
    // As an HPA or a scaler of the agent's would.
    kubectl(&format!(
        "scale sts third-party-a --replicas 0 -n {}",
        episode.namespace
    ))
    .fails_with("another company");
    episode.is_refused(json!({"action_type": "query_metrics", "query": "up"}), "prometheus.url");
}

#[test]
fn pods_get_only_the_pull_secrets_that_the_chart_offers() {
    let cluster = Cluster::shared();
    for name in ["registry", "private"] {
        kubectl(&format!(
            "create secret docker-registry {name} -n {SYSTEM_NAMESPACE} --docker-username a --docker-password b"
        ))
        .ok();
    }
    let naming =
        |name: &str| SmallScenario::install_edited(&cluster, &[], |spec| spec["app"]["pullSecrets"] = json!([name]));
    let offered = naming("registry");
    let episode = cluster.reset(json!({"scenario": offered.0}));
    let pod = staying_pod(&get(&format!("pods -n {}", episode.namespace)));
    assert_eq!(pod["spec"]["imagePullSecrets"], json!([{"name": "registry"}]));
    let [original, copy] =
        [SYSTEM_NAMESPACE, &episode.namespace].map(|namespace| get(&format!("secret registry -n {namespace}")));
    assert_eq!((&copy["type"], &copy["data"]), (&original["type"], &original["data"]));

    for (name, words) in [
        ("private", "episodes.pullSecrets"),
        ("breakfix-certificates", "is not of the type"),
    ] {
        let scenario = naming(name);
        assert_has(
            &cluster.forward.reset(name, &json!({"scenario": scenario.0})).body["detail"],
            words,
        );
    }
}
