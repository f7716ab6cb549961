//! Requests that are sent again, and a preparation that outlasts one request.

use std::{io::Write, net::TcpStream, thread, time::Duration};

use serde_json::{Value, json};

use crate::{
    scenario::{GATE, SmallScenario},
    support::{clients::*, *},
};

/// Longer than a request, and than an episode is kept after a hang-up. Those limits are what is tested.
const HELD_FOR: Duration = Duration::from_secs(62);

fn ids_with_seed(scenario: &SmallScenario, seed: i64) -> Vec<Value> {
    let episodes = scenario
        .episodes()
        .into_iter()
        .filter(|found| found["spec"]["seed"] == seed);
    episodes.map(|found| found["metadata"]["name"].clone()).collect()
}

fn hold_then_let_start(id: &Value) {
    thread::sleep(HELD_FOR);
    let pods = || kubectl(&format!("get pods -n {} -o name", text(id))).ok();
    let pod = eventually(30, pods, |names| !names.is_empty());
    let open = json!({"status": {"conditions": [{"type": GATE, "status": "True"}]}});
    kubectl(&format!("patch {pod} -n {} --subresource status -p {open}", text(id))).ok();
}

#[test]
fn a_slow_reset_that_is_sent_again_gets_its_episode() {
    let cluster = Cluster::shared();
    let (forward, scenario) = (
        PortForward::connect("--agent"),
        SmallScenario::install(&cluster, &[GATE]),
    );
    let options = |seed: i64| json!({"scenario": scenario.0, "seed": seed});
    let appeared = |seed| {
        let look = || {
            thread::sleep(Duration::from_secs(1));
            ids_with_seed(&scenario, seed)
        };
        eventually(240, look, |ids| !ids.is_empty()).remove(0)
    };

    let rest_after_a_hang_up = || {
        let body = options(0).to_string();
        let head = format!(
            "host: localhost\r\nidempotency-key: {}\r\ncontent-length: {}",
            scenario.0,
            body.len()
        );
        let mut clients = Vec::new();
        let send = || {
            let mut client = TcpStream::connect(&forward.address).unwrap();
            write!(client, "POST /v1/episodes HTTP/1.1\r\n{head}\r\n\r\n{body}").unwrap();
            clients.push(client);
            ids_with_seed(&scenario, 0)
        };
        let id = eventually(240, send, |ids| !ids.is_empty()).remove(0);
        drop(clients);
        let started = thread::scope(|scope| {
            scope.spawn(|| hold_then_let_start(&id));
            forward.reset(&scenario.0, &options(0)).ok()
        });
        // A step waits for the episode's lock, and so for whoever was about to end it.
        let wait = json!({"action": {"action_type": "wait", "seconds": 0}}).to_string();
        forward
            .call(
                "POST",
                &format!("/v1/episodes/{}/step", text(&id)),
                Some(text(&started["token"])),
                &wait,
            )
            .ok();
        started["id"].clone()
    };
    let openenv_over_http = || {
        let body = json!({"scenario": scenario.0, "seed": 1, "episode_id": scenario.0}).to_string();
        eventually(240, || forward.call("POST", "/reset", None, &body), Reply::is_final).ok()["metadata"]["id"].clone()
    };
    let stock = |way, seed: i64| script("resend_reset.py", &[way, &url(&forward), &options(seed).to_string()]);

    let answered = thread::scope(|scope| {
        for seed in 1..4 {
            scope.spawn(move || hold_then_let_start(&appeared(seed)));
        }
        let clients = [
            scope.spawn(rest_after_a_hang_up),
            scope.spawn(openenv_over_http),
            scope.spawn(|| stock("openenv", 2)),
            scope.spawn(|| stock("mcp", 3)),
        ];
        clients.map(|client| client.join().unwrap())
    });
    for (seed, id) in (0..).zip(answered) {
        assert_eq!(ids_with_seed(&scenario, seed), [id], "seed {seed}");
    }
}

#[test]
fn a_reset_that_is_sent_again_gets_the_failure_of_its_episode() {
    let cluster = Cluster::shared();
    let scenario = SmallScenario::install(&cluster, &[]);
    let digest = || {
        let listed = cluster.forward.call("GET", "/v1/scenarios", None, "").ok();
        find(&listed["items"], "name", &scenario.0)["digest"].clone()
    };
    let before = digest();
    // Admission refuses this as soon as the app is deployed.
    let spoil = json!([{"op": "add", "path": "/spec/app/manifests/1/spec/externalIPs", "value": ["192.0.2.1"]}]);
    kubectl(&format!("patch scenario {} --type json -p {spoil}", scenario.0)).ok();
    eventually(30, digest, |now| *now != before);

    let [first, again] = [(); 2].map(|()| cluster.forward.reset(&scenario.0, &json!({"scenario": scenario.0})));
    first.is_problem(503, "harness error in episode");
    assert_eq!((again.body, scenario.episodes().len()), (first.body, 1));
}

fn post(cluster: &Cluster, path: &str, key: &str, body: &Value) -> Reply {
    cluster
        .forward
        .send("POST", path, &[("idempotency-key", key)], &body.to_string())
}

fn episodes_with_seed(seed: i64) -> usize {
    items(&get(&format!("episodes -n {SYSTEM_NAMESPACE}"))["items"])
        .iter()
        .filter(|found| found["spec"]["seed"] == seed)
        .count()
}

#[test]
fn a_reset_or_a_step_that_is_sent_again_acts_once() {
    let cluster = Cluster::shared();
    let scenario = SmallScenario::install(&cluster, &[]);
    let (key, seed) = (fastrand::u64(..).to_string(), fastrand::i64(1 << 20..1 << 30));
    let options = json!({"scenario": scenario.0, "seed": seed, "settle": false});
    let reset = || cluster.forward.reset(&key, &options).ok();
    let [first, second] =
        std::thread::scope(|scope| [scope.spawn(reset), scope.spawn(reset)].map(|sent| sent.join().unwrap()));
    assert_eq!((&first["id"], episodes_with_seed(seed)), (&second["id"], 1));
    post(&cluster, "/v1/episodes", &key, &json!({})).is_problem(422, "another body");

    let path = format!("/v1/episodes/{}/step", text(&first["id"]));
    let name = &first["observation"]["pods"][0]["deployment"];
    let generation = || {
        get(&format!("deployment {} -n {}", text(name), text(&first["namespace"])))["metadata"]["generation"].as_i64()
    };
    let (before, restart) = (
        generation().unwrap(),
        json!({"action": {"action_type": "rollout_restart", "deployment": name}}),
    );
    let stepped = post(&cluster, &path, "one", &restart).ok();
    assert_eq!(
        (post(&cluster, &path, "one", &restart).ok(), generation()),
        (stepped, Some(before + 1))
    );

    let submit = json!({"action": {"action_type": "submit"}});
    post(&cluster, &path, "one", &submit).is_problem(422, "another body");
    let last = post(&cluster, &path, "two", &submit).ok();
    assert_eq!(last["info"]["result"]["steps"], 2);
    assert_eq!(post(&cluster, &path, "two", &submit).ok(), last);
    post(&cluster, &path, "three", &submit).is_problem(409, "has ended");
}
