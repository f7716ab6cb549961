//! What an agent with a shell or a language model is handed.

use super::*;

#[test]
fn an_episodes_kubeconfig_reaches_its_namespace_and_tells_no_answer() {
    let (cluster, for_agents) = (Cluster::shared(), PortForward::connect("--agent"));
    let episode = cluster.reset(json!({"scenario": "oom-killed", "seed": 7_301_559}));
    for_agents
        .call("GET", &episode.path("/kubeconfig"), None, "")
        .is_problem(403, "is not episode");
    let inner = PortForward::direct()
        .call("GET", &episode.path("/kubeconfig"), Some(&episode.token), "")
        .ok();
    assert_eq!(
        inner["clusters"][0]["cluster"]["server"],
        "https://kubernetes.default.svc"
    );

    // Even the operator is given the episode's account.
    let config = cluster.forward.call("GET", &episode.path("/kubeconfig"), None, "").ok();
    let authority = |config: &Value| config["clusters"][0]["cluster"]["certificate-authority-data"].clone();
    assert_eq!(authority(&config), authority(&inner));
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, config.to_string()).unwrap();
    let kubectl = |line: &str| {
        run(
            Command::new("kubectl")
                .env("KUBECONFIG", file.path())
                .args(line.split(' ')),
            "",
        )
    };
    let all = kubectl("get all,configmaps,events,nodes -o yaml --show-managed-fields").ok();
    assert!(all.contains("store-0"));
    let overviews = [None, Some(&*episode.token)].map(|token| for_agents.call("GET", "/v1/overview", token, "").ok());
    for told in [all, config.to_string(), json!(overviews).to_string()] {
        assert!(!told.contains("oom-killed") && !told.contains("7301559"), "{told}");
    }
    for line in [
        "get pods -n kube-system",
        "get episodes -A",
        "get faults -A",
        "get scenarios",
        "get namespaces",
    ] {
        kubectl(line).fails_with("Forbidden");
    }

    let compact = episode.call("GET", "/observation?format=text", "").ok();
    let (compact, whole) = (text(&compact), episode.observe().to_string());
    eprintln!(
        "the text has {} bytes, and the JSON {}:\n{compact}",
        compact.len(),
        whole.len()
    );
    assert!(compact.len() * 5 <= whole.len() && !compact.contains("left out"));
    assert!(compact.contains(&format!("PROBLEMS\n- deployment/{}: ", episode.broken())));
    episode
        .call("GET", "/observation?format=xml", "")
        .is_problem(400, "format");
}

#[test]
fn the_example_agents_each_resolve_an_episode() {
    let _cluster = Cluster::shared();
    assert!(
        fs::read_to_string(in_checkout("examples/agent.py"))
            .unwrap()
            .lines()
            .count()
            < 40
    );
    for (agent, first_action) in [
        ("exec:examples/agent.sh", "submit"),
        ("exec:python3 examples/agent.py", "patch"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let ran = run(eval_command(agent, "--fail-under 1 --out").arg(folder.path()), "");
        let played = ran.json()["episodes"][0].clone();
        assert_eq!((ran.code, &played["agent_error"]), (0, &Value::Null), "{played}");
        assert_eq!(stored_result(&played["id"])["outcome"], "resolved");
        assert_eq!(
            played["writes_outside_steps"] == true,
            first_action == "submit",
            "{played}"
        );
        assert_eq!(played["answer_in_folder"], true, "the checkout holds the scenarios");
        let records = trajectory(folder.path(), &played);
        assert_eq!(column(&records, "step", "action")[0]["action_type"], first_action);
        let health: Vec<f64> = column(&records, "health", "health")
            .iter()
            .filter_map(Value::as_f64)
            .collect();
        assert!(health[0] < 1.0 && health.last() == Some(&1.0), "{health:?}");
    }
}
