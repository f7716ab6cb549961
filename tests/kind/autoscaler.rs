//! breakfix-autoscaler with a machine that is a node container: real sshd, and real kubeadm.

use std::{fs, process::Command};

use serde_json::{Value, json};

use crate::{
    pools::{Pool, running_pod, want_the_pool},
    support::{autoscaler::*, *},
};

struct Rack {
    autoscaler: Autoscaler,
    container: String,
}

impl Drop for Rack {
    fn drop(&mut self) {
        self.autoscaler.kill();
        engine(&format!("rm --force --volumes {}", self.container));
        engine(&format!("volume rm --force {}-var", self.container));
        kubectl(&format!(
            "delete nodes -l breakfix.dev/machine-group={}",
            self.autoscaler.group
        ));
    }
}

impl Rack {
    /// With one host, which is off.
    fn new() -> Self {
        let (mut autoscaler, port) = (Autoscaler::new(), free_port());
        let (container, control_plane) = (
            format!("{}-host", autoscaler.group),
            format!("{}-control-plane", cluster_name()),
        );
        let image = get(&format!("deployment breakfix -n {SYSTEM_NAMESPACE}"))["spec"]["template"]["spec"]["containers"][0]["image"].clone();
        let switch = |state: &str| {
            json!([
                "tests/fixtures/kind-host",
                state,
                cluster_name(),
                container,
                port.to_string(),
                autoscaler.folder.path(),
                *TOOLS,
                image
            ])
        };
        let host = json!({"address": "127.0.0.1", "port": port, "host-key": make_key(&autoscaler.path("host")),
            "power-on": switch("on"), "power-off": switch("off")});
        let join = on_node(&control_plane, "kubeadm token create --ttl 20m --print-join-command").ok();
        let words = Vec::from_iter(join.split_whitespace());
        autoscaler.config["kubeadm"] =
            json!({"address": words[2], "token": words[4], "ca": words[6], "extras-args": ["--skip-phases=preflight"]});
        autoscaler.config["hosts"][&autoscaler.group] = json!({"one": host});
        Self { autoscaler, container }
    }

    fn host(&mut self) -> &mut Value {
        &mut self.autoscaler.config["hosts"][&self.autoscaler.group]["one"]
    }

    fn switch(&mut self, name: &str) -> Ran {
        let words = items(&self.host()[name]).clone();
        run(Command::new(text(&words[0])).args(words[1..].iter().map(text)), "")
    }

    fn is_on(&self) -> bool {
        on_node(&self.container, "true").code == 0
    }
}

#[test]
fn a_pending_pod_makes_a_pool_start_and_join_a_machine_which_goes_when_it_is_idle() {
    let (_cluster, namespace, mut rack) = (Cluster::alone(), Namespace::new(true), Rack::new());
    rack.autoscaler.start();
    let group = rack.autoscaler.group.clone();
    let pool = Pool::create(
        json!({"provider": "autoscaler", "autoscaler": {"group": group}, "namePrefix": group, "maxPods": 20}),
    );
    pool.settles_at(0);
    want_the_pool(&namespace);
    let node = format!("{group}-1");
    assert_eq!(running_pod(&namespace)["spec"]["nodeName"], node);
    pool.settles_at(1);
    let joined = get(&format!("node {node}"));
    assert_eq!(
        json!([joined["spec"]["providerID"], joined["status"]["capacity"]["pods"]]),
        json!([format!("breakfix://{group}/{node}"), "20"])
    );
    let token = text(&rack.autoscaler.config["kubeadm"]["token"]);
    let on_disk = on_node(
        &rack.container,
        &format!("grep -rlF {token} /var/lib/breakfix /etc/kubernetes"),
    )
    .stdout;
    assert!(
        !rack.autoscaler.log().contains(token) && on_disk.is_empty(),
        "{on_disk}"
    );

    kubectl(&format!("scale deployment web -n {} --replicas 0", namespace.0)).ok();
    pool.settles_at(0);
    assert!(!exists(&format!("node {node}")) && !rack.is_on());
}

#[test]
fn by_grpc_a_host_joins_though_the_program_is_killed_in_mid_join_and_is_reset_for_its_next_use() {
    let (_cluster, namespace, mut rack) = (Cluster::alone(), Namespace::new(true), Rack::new());
    rack.host()["power-off"].take();
    rack.autoscaler.start();
    want_the_pool(&namespace);
    rack.autoscaler.grow(1);
    eventually(
        180,
        || on_node(&rack.container, "test -e /var/lib/breakfix/begun").code,
        |code| *code == 0,
    );
    rack.autoscaler.start();
    for number in [1, 2] {
        let node = format!("{}-autoscaled-{number}", rack.autoscaler.group);
        assert_eq!(running_pod(&namespace)["spec"]["nodeName"], node);
        eventually(
            180,
            || rack.autoscaler.instances(),
            |all| all.len() == 1 && all[0]["status"]["state"] == 1,
        );
        kubectl(&format!("drain {node} --ignore-daemonsets --grace-period 1")).ok();
        rack.autoscaler.delete_all();
        assert!(
            !exists(&format!("node {node}"))
                && on_node(&rack.container, "test -e /etc/kubernetes/kubelet.conf").code == 1
        );
        (number == 1).then(|| rack.autoscaler.grow(1));
    }
}

#[test]
fn a_host_with_another_key_or_in_another_cluster_is_left_as_it_is() {
    let (_cluster, mut rack) = (Cluster::shared(), Rack::new());
    rack.switch("power-on").ok();
    on_node(&rack.container, "touch /etc/kubernetes/kubelet.conf").ok();
    let keys = [
        fs::read_to_string(rack.autoscaler.path("login.pub")).unwrap(),
        text(&rack.host()["host-key"]).to_owned(),
    ];
    for (key, words) in keys
        .into_iter()
        .zip(["another key than the expected", "a node already"])
    {
        rack.host()["host-key"] = json!(key);
        rack.autoscaler.start();
        rack.autoscaler.grow(1);
        let error = eventually(
            180,
            || rack.autoscaler.instances()[0]["status"]["error"].clone(),
            Value::is_object,
        );
        assert_has(&error["message"], words);
        rack.autoscaler.delete_all();
        on_node(
            &rack.container,
            "test -e /etc/kubernetes/kubelet.conf -a ! -e /var/lib/breakfix",
        )
        .ok();
    }
}
