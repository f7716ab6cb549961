//! What every kind of fault promises: it bites, it lets go while the server is dead, and it is undone. A kind adds a row.

use serde_json::{Value, json};

use crate::{SERVERS, kill::*, shop::*, support::*};

/// In seconds. Every fault must have bitten by then.
const DURATION: u64 = 90;
/// Both the shop and the sample app answer it.
const PATH: &str = "report";

struct Row {
    kind: &'static str,
    /// The rest of the spec. Each row has a Deployment and a Service that are named after its kind.
    spec: Value,
    /// A changed object waits for the server to return.
    outlasts_the_server: bool,
}

fn rows() -> Vec<Row> {
    let row = |kind, spec, outlasts_the_server| Row {
        kind,
        spec,
        outlasts_the_server,
    };
    let on_its_deployment = |kind| json!({"target": deployment(kind)});
    let service = |name| json!({"kind": "Service", "name": name});
    vec![
        row(
            "patch",
            json!({"target": service("patch"), "patch": {"spec": {"selector": {"app": "none"}}}}),
            true,
        ),
        row(
            "overload",
            json!({"target": service("overload"), "load": {"port": 80, "path": "/report", "requestsPerSecond": 20}}),
            false,
        ),
        row("oom-kill", on_its_deployment("oom-kill"), false),
        row("crash-loop", on_its_deployment("crash-loop"), false),
        row("pod-kill", on_its_deployment("pod-kill"), false),
        row("cpu-stress", on_its_deployment("cpu-stress"), false),
        row(
            "partition",
            json!({"target": deployment("partition"), "peer": deployment("peer")}),
            false,
        ),
        row("bad-image", on_its_deployment("bad-image"), true),
        row("bad-command", on_its_deployment("bad-command"), true),
        row("memory-limit", on_its_deployment("memory-limit"), true),
    ]
}

fn serve_two_requests_a_second(container: &mut Value, shop: &Shop) {
    container["image"] = staying_pod(&shop.get(SERVERS))["spec"]["containers"][0]["image"].clone();
    container["args"] = json!(["sample-app", "frontend"]);
    container["env"] =
        json!([{"name": "UPSTREAM_URL", "value": "http://localhost:1"}, {"name": "MAX_RATE", "value": "2"}]);
}

#[test]
fn every_kind_has_a_row() {
    let schema = &get("crd faults.breakfix.dev")["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    let kinds = items(&schema["properties"]["spec"]["properties"]["type"]["enum"])
        .iter()
        .map(text);
    let without_a_row = kinds.filter(|kind| rows().iter().all(|row| row.kind != *kind));
    // It would take the others' node away. `death` holds it to the same promises.
    assert_eq!(Vec::from_iter(without_a_row), ["node-not-ready"]);
}

#[test]
fn every_kind_bites_lets_go_without_the_server_and_is_undone() {
    let (shop, rows) = (Shop::open(Cluster::alone()), rows());
    let objects = |name: &str| {
        [format!("deployments/{name}"), format!("services/{name}")].map(|path| shop.get(&path)["spec"].clone())
    };
    std::thread::scope(|scope| {
        for name in rows.iter().map(|row| row.kind).chain(["peer"]) {
            let shop = &shop;
            scope.spawn(move || {
                shop.start_with(name, 1, |workload| {
                    // A rolling update would leave the old pod serving.
                    workload["spec"]["strategy"] = json!({"type": "Recreate"});
                    let main = &mut workload["spec"]["template"]["spec"]["containers"][0];
                    main["resources"]["limits"] = json!({"cpu": "200m", "memory": "128Mi"});
                    if name == "overload" {
                        serve_two_requests_a_second(main, shop);
                    }
                });
                shop.serves(name, PATH);
            });
        }
    });
    let before = Vec::from_iter(rows.iter().map(|row| objects(row.kind)));
    for row in &rows {
        let mut spec = row.spec.clone();
        (spec["type"], spec["duration"]) = (json!(row.kind), json!(format!("{DURATION}s")));
        shop.inject(row.kind, spec);
    }
    for row in &rows {
        assert_eq!(shop.sees(row.kind, "Observed")["phase"], "Active", "{}", row.kind);
    }

    let no_server = Cordon::on(format!("{}-control-plane", cluster_name()));
    kill_server(&staying_pod(&shop.get(SERVERS)));
    let running_helpers = || {
        let is_running = |helper: &&Value| helper["status"]["phase"] == "Running";
        shop.helpers().iter().filter(is_running).count()
    };
    eventually(DURATION + 30, running_helpers, |count| *count == 0);
    shop.serves("partition", &shop.via("peer"));
    for row in &rows {
        match row.outlasts_the_server {
            true => shop.fails(row.kind, PATH),
            false => shop.serves(row.kind, PATH),
        }
    }

    drop(no_server);
    for (row, before) in rows.iter().zip(before) {
        assert_eq!(
            condition(&shop.ends(row.kind), "Reverted")["status"],
            "True",
            "{}",
            row.kind
        );
        assert_eq!(objects(row.kind), before, "{}", row.kind);
        shop.serves(row.kind, PATH);
    }
    eventually(PATIENCE, || shop.helpers(), Vec::is_empty);
}
