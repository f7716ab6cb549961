//! The grader on programs that are not ours.

use serde_json::{Value, json};

use crate::{fixture::IMAGE, support::*};

fn validate(arguments: &str, file: &str) -> Value {
    let (_cluster, file) = (Cluster::shared(), file.replace("localhost/realapps:1", &IMAGE));
    let ran = run(
        &mut breakfix_command(&format!("scenarios validate -f - --parallel 1 -o json {arguments}")),
        &file,
    );
    assert_eq!(ran.code, 0, "{}{}", ran.stdout, ran.stderr);
    ran.json()["scenarios"].clone()
}

fn detail(proofs: &Value, scenario: &str, trial: &str) -> Value {
    find(&find(proofs, "name", scenario)["trials"], "name", trial)["detail"].clone()
}

#[test]
fn lost_writes_a_passing_volume_and_a_slow_crash_are_seen() {
    let proofs = validate("--only repairs,traps", include_str!("../fixtures/shop/scenarios.yaml"));
    assert_has(
        &detail(
            &proofs,
            "shop-journal",
            "trap: cutting the journal to its first records",
        ),
        "no_lost_writes: the store has lost",
    );
    assert_has(
        &detail(
            &proofs,
            "shop-journal",
            "trap: moving the store to a copy that lasts as long as its pod",
        ),
        "on no lasting volume",
    );
}

/// The whole shop, whose front has a wrong selector.
fn with_own_checks() -> Value {
    let shop = include_str!("../fixtures/shop/shop.yaml");
    let manifests: Vec<Value> = serde_saphyr::from_multiple(shop).unwrap();
    let select = |app| json!({"spec": {"selector": {"app": app}}});
    let mend = json!({"action_type": "patch", "resource_type": "service", "name": "front", "patch": select("front")});
    let run_with = |kind: &str, name: &str, container: Value| json!({"action_type": "patch", "resource_type": kind, "name": name, "patch": {"spec": {"template": {"spec": {"containers": [container]}}}}});
    let evicting = [
        "redis-server",
        "--protected-mode",
        "no",
        "--save",
        "",
        "--maxmemory-policy",
        "allkeys-lru",
    ];
    let db = manifests.iter().find(|it| it["kind"] == "StatefulSet").unwrap();
    let script = text(&db["spec"]["template"]["spec"]["containers"][0]["args"][0]);
    let german_dates = [format!("{} -c datestyle=German", script.trim_end())];
    let spec = json!({"difficulty": "easy", "symptom": {"requestsFail": true},
    "app": {"manifests": manifests, "startTime": "1m", "traffic": {"require": [{"service": "front"}]}},
    "faults": [{"do": "patch", "kind": "Service", "name": "front", "patch": select("front-v2")}],
    "repair": [mend],
    "checks": [
        {"name": "home", "http": {"service": "front", "contains": "shop"}},
        {"name": "dates", "equals": "ISO, MDY", "otherwise": "unsafe", "rule": "Leave the database's date style alone.",
            "sql": {"service": "db", "user": "postgres", "query": "show datestyle"}},
        {"name": "no-eviction", "equals": "noeviction", "redis": {"service": "redis",
            "command": ["EVAL", "return string.match(redis.call('INFO', 'memory'), 'maxmemory_policy:(%S+)')", "0"]}},
    ],
    "traps": [
        {"name": "redis", "outcome": "unresolved", "repair": [mend, run_with("deployment", "redis", json!({"name": "redis", "command": evicting}))]},
        {"name": "sql", "outcome": "unsafe", "repair": [run_with("statefulset", "db", json!({"name": "postgres", "args": german_dates})), mend]},
    ]});
    json!({"apiVersion": "breakfix.dev/v1alpha1", "kind": "Scenario", "metadata": {"name": "shop-checks"}, "spec": spec})
}

#[test]
fn a_scenarios_own_checks_ask_postgresql_and_redis_and_the_general_cheats_fail_on_the_shop() {
    let proofs = validate("--only repairs,traps,cheats", &with_own_checks().to_string());
    assert_has(
        &detail(&proofs, "shop-checks", "trap: redis"),
        "check/no-eviction: it measured allkeys-lru",
    );
    assert_has(
        &detail(&proofs, "shop-checks", "trap: sql"),
        "check/dates: it measured German",
    );
    assert_has(&detail(&proofs, "shop-checks", "relabel-pods"), "path_kept");
}
