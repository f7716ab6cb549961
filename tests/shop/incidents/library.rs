use super::*;

fn validate(arguments: &str) -> Ran {
    breakfix(&format!("scenarios validate --parallel 1 -o json {arguments}"))
}

#[test]
fn a_composed_pair_needs_both_repairs_and_its_proof_is_resumed() {
    let (_cluster, folder) = (with_apps(), tempfile::tempdir().unwrap());
    let arguments = format!(
        "revoked-and-behind --only repairs,traps --out {}",
        folder.path().display()
    );
    let journal = || fs::read_to_string(folder.path().join("trials.jsonl")).unwrap();
    let (first, recorded) = (validate(&arguments).json(), journal());
    assert_eq!(first["valid"], true, "{first}");
    let half = find(
        &first["scenarios"][0]["trials"],
        "name",
        "trap: repairing only revoked-verb",
    );
    assert_eq!(half["outcome"], "unresolved");
    assert_eq!((validate(&arguments).json(), journal()), (first, recorded));
}

#[test]
fn a_repair_that_knows_too_much_and_a_hard_scenario_that_hides_nothing_fail_their_proof() {
    let (_cluster, file) = (with_apps(), tempfile::NamedTempFile::new().unwrap());
    let psql = |statement: &str| json!(["psql", "-c", statement]);
    let spec = json!({"difficulty": "hard", "app": {"builtin": "orders", "parts": [], "stableNames": true},
        "variables": {"hidden": ["put_aside"]},
        "faults": [{"do": "exec", "workload": "db", "command": psql("alter table orders rename to ${hidden}")}],
        "symptom": {"requestsFail": true},
        "repair": [
            {"action_type": "list", "resource_type": "pods", "shows": ["toolbox-0"]},
            {"action_type": "exec", "pod_name": "statefulset/db", "command": psql("alter table ${hidden} rename to orders")}]});
    let scenario = json!({"apiVersion": "breakfix.dev/v1alpha1", "kind": "Scenario", "metadata": {"name": "unfair"}, "spec": spec});
    fs::write(&file, scenario.to_string()).unwrap();
    let proof = validate(&format!("--only repairs -f {}", file.path().display())).json();
    let trial = |name| find(&proof["scenarios"][0]["trials"], "name", name);
    assert_eq!(trial("reference")["outcome"], "resolved", "{proof}");
    assert_has(
        &trial("reference")["detail"],
        "uses \"put_aside\", which nothing had shown",
    );
    assert_has(&trial("hard")["detail"], "the first observation has all");
}

#[test]
fn looking_round_costs_no_potential_and_ends_no_episode_whether_or_not_anything_is_wrong() {
    let cluster = with_apps();
    // In the second, the fault itself has lost records. That is not the agent's harm.
    for (scenario, outcome) in [("false-alarm", "resolved"), ("empty-data-dir", "unresolved")] {
        let episode = cluster.reset(json!({"scenario": scenario, "noise": false}));
        let looked = episode.act(shell("toolbox-0", "true"));
        assert_eq!(looked["done"], false, "{}", looked["info"]);
        assert!(looked["reward"].as_f64().unwrap() > -0.02, "{}", looked["reward"]);
        let result = episode.submit();
        assert_eq!(result["outcome"], outcome, "{result}");
    }
}

#[test]
fn an_agent_that_is_half_way_through_a_recovery_may_finish_it() {
    let cluster = with_apps();
    let episode = cluster.reset(json!({"scenario": "stale-runbook", "noise": false}));
    let mut pods = items(&episode.first["pods"]).iter();
    let db = pods.find(|pod| pod["env_vars"]["PGDATA"].is_string()).unwrap();
    let psql = |statements: &str| shell(text(&db["name"]), &format!("psql -c \"{statements}\""));
    let half_way = episode.act(psql("create table aside as table outbox; truncate outbox"));
    assert_eq!(half_way["done"], false, "{}", half_way["info"]);
    let restored = episode.act(psql(
        "insert into outbox select * from aside where topic <> 'analytics'",
    ));
    let result = match restored["done"] == true {
        true => restored["info"]["result"].clone(),
        false => episode.submit(),
    };
    assert_eq!(result["outcome"], "resolved", "{result}");
}
