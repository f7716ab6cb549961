//! A fault that is asked for wrongly is refused by the CLI, by REST and by admission, and touches no pod.

use serde_json::{Value, json};

use super::shop::*;
use crate::support::*;

#[test]
fn wrong_names_selectors_shares_and_shell_characters_are_refused() {
    let shop = Shop::open(Cluster::shared());
    shop.deploy("web", 2);
    let lives = shop.lives("web");
    for (line, words) in [
        ("pod-kill deployment/wbe", "there are: web"),
        ("oom-kill deployment/web -c mian", "there are: main"),
        ("pod-kill --selector=", "selector"),
        ("pod-kill -l app=none", "no running pod"),
        ("pod-kill deployment/web --percent 0", "1..=100"),
        ("pod-kill deployment/web --percent 101", "1..=100"),
        ("pod-kill deployment/web --percent 100", "over the cap of 50%"),
        ("pod-kill deployment/web --for 3h", "from 1s to 2h"),
        ("pod-kill deployment/web;id", "lower-case letters"),
        ("oom-kill deployment/web -c $(id)", "container"),
    ] {
        let ran = shop.breakfix(&format!("inject {line}"));
        assert!(
            ran.code == 2 && ran.stderr.contains(words),
            "{line}: {} {}",
            ran.code,
            ran.stderr
        );
    }
    for (field, value) in [
        ("target", json!({"kind": "Pod", "selector": ""})),
        ("target", json!({"kind": "Pod", "selector": "app=web|id"})),
        ("target", json!({"kind": "Pod"})),
        ("target", deployment("web`id`")),
        ("container", json!("main;id")),
        ("percent", json!(0)),
        ("percent", json!(101)),
        ("count", json!(0)),
    ] {
        let mut spec = json!({"type": "crash-loop", "target": deployment("web")});
        spec[field] = value;
        let by_rest = shop.cluster.forward.call(
            "POST",
            &format!("/v1/namespaces/{}/faults", shop.name),
            None,
            &spec.to_string(),
        );
        assert!(
            by_rest.status == 422 && text(&by_rest.body["field"]).starts_with(field),
            "{spec}: {}",
            by_rest.body
        );
        assert_eq!(shop.send("POST", "faults", &shop.fault("f", spec)).status, 422);
    }
    eventually(
        30,
        || shop.get("faults")["items"].clone(),
        |left| items(left).is_empty(),
    );
    assert_eq!((shop.lives("web"), shop.helpers()), (lives, Vec::<Value>::new()));
}
