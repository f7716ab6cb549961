//! What the contract of the faults leaves out: probes, IPv6, real volumes, other targets, and checks of real stores.

use serde_json::{Value, json};

use crate::{fixture, shop::*, support::*};

fn bites(shop: &Shop, name: &str, line: &str) -> String {
    shop.breakfix(&format!("inject {line} --name {name}")).ok();
    text(&condition(&shop.sees(name, "Observed"), "Observed")["message"]).to_owned()
}

#[test]
fn the_kubelets_probes_are_spared_unless_asked_for() {
    let shop = Shop::open(Cluster::shared());
    for name in ["spared", "hit"] {
        shop.start_nginx(name, 1, |workload| {
            let probe =
                json!({"httpGet": {"port": 8080}, "periodSeconds": 1, "timeoutSeconds": 3, "failureThreshold": 2});
            workload["spec"]["template"]["spec"]["containers"][0]["readinessProbe"] = probe;
        });
    }
    bites(&shop, "loss", "packet-loss deployment/spared --loss 100");
    shop.breakfix("inject http deployment/spared --port 8080 --status 500")
        .ok();
    bites(&shop, "asked", "packet-loss deployment/hit --loss 100 --include-probes");
    let is_ready = |app: &str| container(&shop.pods(app)[0])["ready"] == true;
    eventually(PATIENCE, || is_ready("hit"), |is_ready| !is_ready);
    assert!(is_ready("spared"));
}

/// The cluster has only IPv4, so the test gives the pod's link a second family.
#[test]
fn the_network_faults_work_on_ipv6() {
    let shop = Shop::open(Cluster::shared());
    shop.start_nginx("web", 1, |_| ());
    let (pod, net) = (shop.pods("web").remove(0), format!("fd00:{:x}:", fastrand::u16(1..)));
    let on_its_node = |script: &str| {
        let engine = std::env::var("KIND_EXPERIMENTAL_PROVIDER").unwrap_or("docker".to_owned());
        run(
            std::process::Command::new(engine).args(["exec", "-i", text(&pod["spec"]["nodeName"]), "bash", "-e"]),
            script,
        )
    };
    let (id, address) = (
        text(&container(&pod)["containerID"]).rsplit('/').next().unwrap(),
        shop.address("web"),
    );
    on_its_node(&format!(
        "link=$(ip -o route get {address} | sed 's/.* dev \\([^ ]*\\).*/\\1/')
        inside=\"nsenter -n -t $(ctr -n k8s.io tasks ls | awk '/{id}/ {{print $2}}')\"
        echo 0 > /proc/sys/net/ipv6/conf/$link/disable_ipv6
        $inside sh -c 'echo 0 > /proc/sys/net/ipv6/conf/eth0/disable_ipv6'
        ip addr add {net}:1/64 dev $link nodad
        $inside ip addr add {net}:2/64 dev eth0 nodad"
    ))
    .ok();
    let fetch = |path: &str, seconds: f64| {
        let request = format!(
            "exec 3<>/dev/tcp/{net}:2/8080; printf \"GET {path} HTTP/1.1\\r\\nHost: a\\r\\nConnection: close\\r\\n\\r\\n\" >&3; head -c 200000 <&3"
        );
        let read = on_its_node(&format!(
            "timeout {seconds} bash -c '{request}' | (head -c 12; wc -c) | tr -d '\\n'"
        ));
        read.stdout
    };
    let whole = "HTTP/1.1 200199988";
    eventually(PATIENCE, || fetch("/bash", 0.9), |read| read == whole);
    for (name, line) in [
        ("latency", "--delay 500ms"),
        ("bandwidth", "--rate 100k"),
        ("packet-loss", "--loss 100"),
    ] {
        bites(&shop, name, &format!("{name} deployment/web {line}"));
        assert_ne!(fetch("/bash", 0.9), whole, "{name}");
        assert_eq!(
            name != "packet-loss" && fetch("/bash", 30.0) == whole,
            name != "packet-loss",
            "{name}"
        );
        shop.breakfix(&format!("abort {name}")).ok();
    }
    bites(
        &shop,
        "http",
        "http deployment/web --port 8080 --path /api --status 418",
    );
    assert!(fetch("/api", 10.0).starts_with("HTTP/1.1 418") && fetch("/bash", 10.0) == whole);
    bites(
        &shop,
        "dns",
        "dns deployment/web --names *.example.com --answer fd00::7",
    );
    let answer = shop
        .sh(
            "web",
            &format!("echo nameserver {net}:1 > /etc/resolv.conf; getent hosts a.example.com"),
        )
        .ok();
    assert!(answer.starts_with("fd00::7 "), "{answer}");
}

#[test]
fn a_name_gets_an_address_over_udp_and_tcp_and_other_names_are_left_alone() {
    let shop = Shop::open(Cluster::shared());
    shop.start_nginx("web", 1, |_| ());
    bites(
        &shop,
        "dns",
        "dns deployment/web --names db,*.example.com --answer 192.0.2.7",
    );
    let real = shop.get("services/web")["spec"]["clusterIP"].clone();
    for options in ["", "use-vc"] {
        let found = shop
            .sh(
                "web",
                &format!("RES_OPTIONS={options} getent hosts db a.example.com web | cut -d' ' -f1"),
            )
            .ok();
        assert_eq!(
            Vec::from_iter(found.lines()),
            ["192.0.2.7", "192.0.2.7", text(&real)],
            "{options}"
        );
    }
}

#[test]
fn a_claim_on_the_nodes_disk_is_never_filled_and_postgres_survives_all_the_memory_that_can_be_held() {
    let shop = fixture::open();
    let lives = shop.lives("db");
    shop.breakfix("inject disk-fill statefulset/db --path /data/pg --fill 90")
        .fails_with("shares the node's disk");
    shop.breakfix("inject disk-fill statefulset/db --path /tmp --fill 90")
        .fails_with("in no volume");
    assert!(bites(&shop, "memory", "memory-stress statefulset/db --fill 100").contains("of its 192 MiB"));
    let sorted = "select count(*) from (select md5(n::text) from generate_series(1, 100000) n order by 1) s";
    assert_eq!(
        shop.sh("db", &format!("psql -h localhost -U postgres -qAt -c '{sorted}'"))
            .ok()
            .trim(),
        "100000"
    );
    assert_eq!(shop.lives("db"), lives);
}

#[test]
fn a_daemon_set_a_job_and_a_nodes_pods_are_targets() {
    let (shop, node) = (Shop::open(Cluster::shared()), format!("{}-worker2", cluster_name()));
    for kind in ["DaemonSet", "Job"] {
        shop.workload(&kind.to_lowercase(), 1, |workload| {
            workload["kind"] = json!(kind);
            workload["spec"].as_object_mut().unwrap().remove("replicas");
            if kind == "Job" {
                (workload["apiVersion"], workload["spec"]["selector"]) = (json!("batch/v1"), Value::Null);
                workload["spec"]["template"]["spec"]["restartPolicy"] = json!("OnFailure");
            }
        });
    }
    let running = |app: &str| {
        shop.pods(app)
            .into_iter()
            .filter(|pod| container(pod)["ready"] == true)
            .count()
    };
    eventually(
        PATIENCE,
        || [running("daemonset"), running("job")],
        |counts| *counts == [2, 1],
    );
    let there = shop
        .pods("daemonset")
        .into_iter()
        .find(|pod| pod["spec"]["nodeName"] == node)
        .unwrap();
    let evidence = bites(&shop, "a", &format!("freeze ds/daemonset --node {node}"));
    assert!(evidence.contains(text(&there["metadata"]["name"])), "{evidence}");
    assert!(bites(&shop, "b", "freeze job/job").contains("pod job-"));
    shop.breakfix("inject latency --zone nowhere --delay 1s")
        .fails_with("no running pod among pods in zone nowhere");
    shop.breakfix("inject freeze ds/deamonset")
        .fails_with("did you mean \"daemonset\"");
}

#[test]
fn checks_of_real_stores_pass_beside_a_slow_database_and_fail_beside_a_frozen_one() {
    let shop = fixture::open();
    [("front", 80), ("db", 5432), ("redis", 6379)]
        .into_iter()
        .for_each(|(service, port)| shop.is_routed(service, port));
    let name = &shop.name;
    kubectl(&format!(
        "create role db -n {name} --verb get --resource secrets --resource-name db"
    ))
    .ok();
    kubectl(&format!(
        "create rolebinding db -n {name} --role db --serviceaccount {SYSTEM_NAMESPACE}:breakfix"
    ))
    .ok();
    let checks = json!([
        {"name": "home", "http": {"service": "front", "status": 200, "contains": "shop", "within": "5s"}},
        {"name": "port", "tcp": {"service": "db", "port": 5432}},
        {"name": "sql", "equals": 1, "sql": {"service": "db", "user": "postgres", "query": "select 1",
            "passwordSecret": {"name": "db", "key": "password"}}},
        {"name": "redis", "redis": {"service": "redis", "command": ["PING"]}, "equals": "PONG"},
        {"workload": "front"}]);
    let run_with = |mut fault: Value| {
        (fault["target"], fault["duration"]) = (json!({"kind": "StatefulSet", "name": "db"}), json!("20s"));
        let experiment = json!({"apiVersion": "breakfix.dev/v1alpha1", "kind": "Experiment", "metadata": {"name": "day"},
            "spec": {"checks": checks, "steps": [{"fault": fault}]}});
        run(
            &mut breakfix_command(&format!("run -f - -n {name}")),
            &experiment.to_string(),
        )
    };
    run_with(json!({"type": "latency", "latency": {"delay": "50ms"}})).ok();
    let failed = run_with(json!({"type": "freeze"}));
    assert!(
        failed.code == 1 && failed.stdout.contains("check sql failed in step 1"),
        "{}",
        failed.stdout
    );
}
