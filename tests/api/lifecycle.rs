//! Clients that leave an episode, or step it twice at once.

use std::{io::Write, net::TcpStream};

use serde_json::json;

use crate::{scenario::SmallScenario, support::*};

#[test]
fn an_abandoned_episode_expires() {
    let cluster = Cluster::shared();
    let scenario = SmallScenario::install(&cluster, &[]);
    let episode = cluster.reset(json!({"scenario": scenario.0, "time_limit": 2}));
    let result = episode.await_result();
    assert_eq!(
        (&result["outcome"], &result["reason"]),
        (&json!("unresolved"), &json!("the time limit passed"))
    );
    goes(&format!("namespace {}", episode.namespace));
}

/// For half a minute after an install, a limit on scalers would refuse every one that a fault makes.
#[test]
fn the_quotas_late_limits_bind_the_agent_and_not_the_scenarios_faults() {
    let cluster = Cluster::shared();
    let budget = |name: &str| {
        json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": name},
            "spec": {"minAvailable": 0, "selector": {}}})
    };
    let scenario = SmallScenario::install_edited(&cluster, &[], |spec| {
        spec["app"]["quota"] = json!({"count/poddisruptionbudgets.policy": 0});
        let faults = spec["faults"].as_array_mut().unwrap();
        faults.push(json!({"do": "create", "manifest": budget("the-faults")}));
    });
    let episode = cluster.reset(json!({"scenario": scenario.0, "settle": false}));
    let counted = || get(&format!("quota guard -n {}", episode.namespace))["status"]["used"].clone();
    eventually(60, counted, |used| used["count/poddisruptionbudgets.policy"] == "1");
    let another = json!({"action_type": "apply", "manifest": budget("the-agents")});
    episode.is_refused(another, "exceeded quota");
}

#[test]
fn two_steps_at_once_take_turns() {
    let cluster = Cluster::shared();
    let scenario = SmallScenario::install(&cluster, &[]);
    let episode = cluster.reset(json!({"scenario": scenario.0}));
    let step = || episode.act(json!({"action_type": "wait", "seconds": 0.5}))["observation"]["step"].as_u64();
    let mut steps =
        std::thread::scope(|scope| [scope.spawn(step), scope.spawn(step)].map(|thread| thread.join().unwrap()));
    steps.sort();
    assert_eq!(steps, [Some(1), Some(2)]);
}

#[test]
fn a_reset_whose_client_hangs_up_gives_its_place_back() {
    let cluster = Cluster::shared();
    let scenario = SmallScenario::install(&cluster, &[]);
    let seed = fastrand::i64(1 << 20..1 << 30);
    let body = json!({"scenario": scenario.0, "seed": seed}).to_string();
    let mut client = TcpStream::connect(&cluster.forward.address).unwrap();
    write!(
        client,
        "POST /v1/episodes HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )
    .unwrap();
    let phase = || {
        let all = get(&format!("episodes -n {SYSTEM_NAMESPACE}"));
        items(&all["items"])
            .iter()
            .find(|found| found["spec"]["seed"] == seed)
            .map(|found| found["status"]["phase"].clone())
    };
    eventually(60, phase, Option::is_some);
    drop(client);
    eventually(90, phase, |phase| *phase == Some(json!("Finished")));
}
