//! What every kind of fault promises, on nginx: it bites, it spares a bystander, and it ends whoever dies.

mod rows;

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use self::rows::{Row, node};
use crate::{SERVERS, kill::*, shop::*, support::*};

/// For a pod to start again and be seen to stay, or for a kubelet to report again.
const SLACK: u64 = 30;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Ending {
    Abort,
    ServerDead,
    HelpersKilled,
    BothKilled,
}

#[test]
fn every_kind_has_a_row() {
    let schema = &get("crd faults.breakfix.dev")["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    let kinds = items(&schema["properties"]["spec"]["properties"]["type"]["enum"])
        .iter()
        .map(text);
    let without_a_row = kinds.filter(|kind| rows::all().iter().all(|row| row.kind != *kind));
    assert_eq!(Vec::from_iter(without_a_row), [""; 0]);
}

#[test]
fn of_pods() {
    prove(|row| !row.is_on_a_node(), 75);
}

#[test]
fn of_node_not_ready() {
    prove(|row| row.kind == "node-not-ready", 35);
}

#[test]
fn of_node_drain() {
    prove(|row| row.kind == "node-drain", 25);
}

fn for_each(rows: &[Row], work: impl Fn(&Row) + Sync) {
    std::thread::scope(|scope| {
        for row in rows {
            let thread = std::thread::Builder::new().name(row.kind.to_owned());
            thread.spawn_scoped(scope, || work(row)).unwrap();
        }
    });
}

/// Every fault must have bitten within `seconds`.
fn prove(is_chosen: fn(&Row) -> bool, seconds: u64) {
    let (shop, rows) = (
        Shop::open(Cluster::alone()),
        Vec::from_iter(rows::all().into_iter().filter(is_chosen)),
    );
    let start = |name: &str, place: &str| {
        shop.start_nginx(name, 1, |workload| {
            // A rolling update would leave the old pod serving.
            workload["spec"]["strategy"] = json!({"type": "Recreate"});
            let pod = &mut workload["spec"]["template"]["spec"];
            pod["nodeSelector"] = json!({"kubernetes.io/hostname": node(place)});
            if name == "cpu-stress" {
                pod["containers"][0]["resources"]["limits"]["cpu"] = json!("100m");
            }
        });
    };
    ["client", "bystander"]
        .into_iter()
        .for_each(|name| start(name, "worker2"));
    for_each(&rows, |row| {
        start(row.kind, if row.is_on_a_node() { "worker" } else { "worker2" })
    });
    let specs = || {
        let paths = rows
            .iter()
            .flat_map(|row| ["deployments", "services"].map(|kind| format!("{kind}/{}", row.kind)));
        Vec::from_iter(paths.map(|path| shop.get(&path)["spec"].clone()))
    };
    let (before, bystander) = (specs(), shop.lives("bystander"));
    for ending in [
        Ending::Abort,
        Ending::ServerDead,
        Ending::HelpersKilled,
        Ending::BothKilled,
    ] {
        eprintln!("{ending:?}");
        for_each(&rows, |row| await_harm(&shop, row, false, PATIENCE));
        round(
            &shop,
            &rows,
            ending,
            if ending == Ending::Abort { 3600 } else { seconds },
        );
        assert_eq!((specs(), shop.lives("bystander")), (before.clone(), bystander.clone()));
    }
}

fn await_harm(shop: &Shop, row: &Row, is_expected: bool, seconds: u64) {
    eventually(
        seconds,
        || (row.is_harmed)(shop, row.kind),
        |is_harmed| *is_harmed == is_expected,
    );
}

fn round(shop: &Shop, rows: &[Row], ending: Ending, seconds: u64) {
    let path = |row: &Row| {
        let namespace = if row.is_on_a_node() {
            SYSTEM_NAMESPACE
        } else {
            &shop.name
        };
        format!("/apis/breakfix.dev/v1alpha1/namespaces/{namespace}/faults")
    };
    let name = |row: &Row| format!("{}-{}", shop.name, row.kind);
    let fault = |row: &Row| format!("{}/{}", path(row), name(row));
    for row in rows {
        let mut spec = row.spec.clone();
        (spec["type"], spec["duration"]) = (json!(row.kind), json!(format!("{seconds}s")));
        let mut object = shop.fault(&name(row), spec);
        object["metadata"]["namespace"] = Value::Null;
        shop.write("POST", &path(row), &object);
    }
    let latest = Instant::now() + Duration::from_secs(seconds + SLACK);
    for_each(rows, |row| {
        let status = shop.sees(&fault(row), "Observed");
        eprintln!("{}: {}", row.kind, condition(&status, "Observed")["message"]);
        await_harm(shop, row, true, 20);
        eventually(10, || (row.is_harmed)(shop, "bystander"), |is_harmed| !is_harmed);
    });
    for_each(rows, |row| assert_eq!(shop.status(&fault(row))["phase"], "Active"));

    let no_server = matches!(ending, Ending::ServerDead | Ending::BothKilled).then(|| {
        let cordon = Cordon::on(node("control-plane"));
        kill_server(&staying_pod(&shop.get(SERVERS)));
        cordon
    });
    if matches!(ending, Ending::HelpersKilled | Ending::BothKilled) {
        // All at once: one after another, the last could reach its fault's deadline first.
        let helpers = shop.helpers();
        std::thread::scope(|scope| {
            for helper in helpers.iter().filter(|helper| helper["status"]["phase"] == "Running") {
                scope.spawn(|| sigkill(helper));
            }
        });
    }
    for_each(rows, |row| match ending {
        Ending::Abort => {
            breakfix(&format!("abort {}", name(row))).ok();
            await_harm(shop, row, false, SLACK + 15);
        }
        _ if no_server.is_some() && row.outlasts_the_server() => await_harm(shop, row, true, 0),
        _ => await_harm(
            shop,
            row,
            false,
            latest.saturating_duration_since(Instant::now()).as_secs(),
        ),
    });

    drop(no_server);
    for_each(rows, |row| {
        assert_eq!(condition(&shop.ends(&fault(row)), "Reverted")["status"], "True");
        shop.delete(&fault(row));
        shop.loses(&fault(row), PATIENCE);
    });
    assert_eq!(shop.helpers(), Vec::<Value>::new());
}
