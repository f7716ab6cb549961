//! `health` on the shop, and on what fails outside any Deployment's conditions.

use serde_json::{Value, json};

use crate::{
    fixture,
    shop::{PATIENCE, Shop},
    support::*,
};

#[test]
fn the_shop_serves_and_is_healthy() {
    let shop = fixture::open();
    shop.serves("front", "healthz");
    // `orders` exits until the database is up.
    let rows = eventually(
        PATIENCE,
        || shop.breakfix("health -o json").json(),
        |rows| unhealthy(rows).is_empty(),
    );
    assert_eq!(
        json!(Vec::from_iter(items(&rows).iter().map(|row| &row["name"]))),
        json!(["db", "front", "orders", "redis"])
    );
    let answer = |line: &str| kubectl(&format!("exec -n {} {line}", shop.name)).ok();
    assert_eq!(answer("deployment/redis -- redis-cli ping").trim(), "PONG");
    assert_eq!(
        answer("db-0 -- psql -U postgres -h localhost -At -c select(42)").trim(),
        "42"
    );
    assert_eq!(
        answer("db-0 -- curl -sS --noproxy * --retry 5 --retry-all-errors front").trim(),
        "shop"
    );
}

#[test]
fn failing_pods_of_any_owner_and_pods_that_cannot_be_made_are_named() {
    let shop = Shop::open(Cluster::shared());
    fixture::apply(&shop, include_str!("../fixtures/shop/other-kinds.yaml"));
    let failing = ["DaemonSet/agent", "Pod/lone", "Job/migrate"];
    let read = || {
        let ran = shop.breakfix("health -o json");
        (ran.code, unhealthy(&ran.json()))
    };
    eventually(PATIENCE, read, |(code, rows)| *code == 1 && *rows == failing);
    let over_rest = || {
        shop.cluster
            .forward
            .call("GET", &format!("/v1/namespaces/{}/health", shop.name), None, "")
            .ok()
    };
    eventually(PATIENCE, over_rest, |health| {
        health["healthy"] == false && unhealthy(&health["workloads"]) == failing
    });

    fixture::apply(&shop, include_str!("../fixtures/shop/no-service-account.yaml"));
    let gives_the_cause_once = |table: &String, name: &str, state: &str| {
        let mut rows = table
            .lines()
            .filter(|row| row.split_whitespace().skip(1).take(2).eq([name, state]));
        rows.any(|row| row.matches(r#"serviceaccount "absent" not found"#).count() == 1)
    };
    eventually(
        PATIENCE,
        || shop.breakfix("health").stdout,
        |table| gives_the_cause_once(table, "web", "Failed") && gives_the_cause_once(table, "db", "DuringDeploy"),
    );
}

/// Each as `Kind/name`.
pub fn unhealthy(rows: &Value) -> Vec<String> {
    let unhealthy = items(rows).iter().filter(|row| row["healthy"] != true);
    unhealthy
        .map(|row| format!("{}/{}", text(&row["kind"]), text(&row["name"])))
        .collect()
}
