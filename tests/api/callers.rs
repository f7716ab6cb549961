//! What a lent token may read, and how clients are told apart.

use std::{
    io::{BufRead, BufReader, Write},
    process::Stdio,
};

use serde_json::{Value, json};

use crate::{scenario::SmallScenario, support::*};

/// An account of a test's namespace, which can be given roles in breakfix's.
struct Account<'a> {
    namespace: &'a str,
    token: String,
}

impl Drop for Account<'_> {
    fn drop(&mut self) {
        kubectl(&format!(
            "delete roles,rolebindings -n {SYSTEM_NAMESPACE} -l test={}",
            self.namespace
        ));
    }
}

impl<'a> Account<'a> {
    fn new(Namespace(namespace): &'a Namespace) -> Self {
        kubectl(&format!("create serviceaccount person -n {namespace}")).ok();
        Self {
            namespace,
            token: kubectl(&format!("create token person -n {namespace}"))
                .ok()
                .trim()
                .to_owned(),
        }
    }

    fn create_in_system_namespace(&self, kind: &str, name: &str, mut object: Value) {
        (object["apiVersion"], object["kind"]) = ("rbac.authorization.k8s.io/v1".into(), kind.into());
        object["metadata"] = json!({"name": name, "namespace": SYSTEM_NAMESPACE, "labels": {"test": self.namespace}});
        kubectl_with("create", &object).ok();
    }

    fn bind(&self, role: &str) {
        let binding = json!({"roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": role},
            "subjects": [{"kind": "ServiceAccount", "name": "person", "namespace": self.namespace}]});
        self.create_in_system_namespace("RoleBinding", &format!("{}-{role}", self.namespace), binding);
    }

    fn allow(&self, name: &str, resources: &[&str]) {
        let role = format!("{}-{name}", self.namespace);
        let rule = json!({"apiGroups": [""], "resources": resources, "verbs": ["get", "list", "create"]});
        self.create_in_system_namespace("Role", &role, json!({"rules": [rule]}));
        self.bind(&role);
    }

    /// `connect` with a kubeconfig that holds this account's token.
    fn connect(&self) -> PortForward {
        let mut config = kubectl("config view --minify --raw -o json").json();
        config["users"][0]["user"] = json!({"token": self.token});
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, config.to_string()).unwrap();
        let mut command = breakfix_command("connect --port 0");
        command.env("KUBECONFIG", file.path());
        PortForward::open(command)
    }
}

#[test]
fn a_lent_token_learns_no_running_episodes_secrets_and_a_read_answer_marks_the_result() {
    let cluster = Cluster::shared();
    let (forward, scenario) = (&cluster.forward, SmallScenario::install(&cluster, &[]));
    let (secret, seed) = (Some(forward.secret()), fastrand::i64(1 << 20..1 << 30));
    let get = |path: &str, token| forward.call("GET", path, token, "");
    let tile = |id: &str, token| {
        let overview = get("/v1/overview", token).ok();
        let tile = find(&overview["episodes"], "id", id);
        json!([tile["scenario"], tile["seed"]])
    };

    let lent = cluster.reset(json!({"scenario": scenario.0}));
    assert_eq!(tile(&lent.id, None), json!([scenario.0, null]));
    get(&lent.path("/answer"), None).is_problem(403, "a lent token may not read the answer");
    get(&lent.path("/answer"), Some("not-the-secret")).is_problem(401, "does not accept");
    let widened = [("breakfix-lent", &*format!("namespaces={SYSTEM_NAMESPACE},kube-system"))];
    for namespace in [&lent.namespace, SYSTEM_NAMESPACE, "kube-system"] {
        for route in ["observation", "health", "diagnosis"] {
            let path = format!("/v1/namespaces/{namespace}/{route}");
            forward
                .send("GET", &path, &widened, "")
                .is_problem(403, "a lent token may not");
        }
    }
    get("/metrics", None).is_problem(403, "while an episode runs");
    get("/metrics", secret).ok();
    let ended = lent.call("DELETE", "", "").ok();
    get(&lent.path("/answer"), None).ok();
    assert_eq!(
        (&ended["result"]["answer_read"], &lent.view()["result"]),
        (&Value::Null, &ended["result"])
    );

    // As `eval` starts one: the reset names all, and its agent must learn nothing.
    let headers = [
        ("authorization", &*format!("Bearer {}", forward.secret())),
        ("idempotency-key", &scenario.0),
    ];
    let options = json!({"scenario": scenario.0, "seed": seed}).to_string();
    let started = eventually(
        240,
        || forward.send("POST", "/v1/episodes", &headers, &options),
        Reply::is_final,
    )
    .ok();
    let id = text(&started["id"]);
    assert_eq!(
        [tile(id, None), tile(id, secret)],
        [json!([null, null]), json!([scenario.0, seed])]
    );
    assert_eq!(get(&format!("/v1/episodes/{id}/answer"), secret).ok()["seed"], seed);
    assert_eq!(
        forward.call("DELETE", &format!("/v1/episodes/{id}"), None, "").ok()["result"]["answer_read"],
        true
    );
    assert_eq!(tile(id, None), json!([scenario.0, seed]));
}

#[test]
fn mcp_reads_a_namespace_that_is_not_enabled_only_if_it_is_named() {
    let (_cluster, namespace) = (Cluster::shared(), Namespace::new(false));
    kubectl(&format!("create configmap settings -n {}", namespace.0)).ok();
    let list = |flags: &str| {
        let hello =
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "a", "version": "1"}});
        let call = json!({"name": "list", "arguments": {"namespace": namespace.0, "resource_type": "configmaps"}});
        let mut command = breakfix_command(&format!("mcp {flags}"));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (mut input, output) = (
            child.stdin.take().unwrap(),
            BufReader::new(child.stdout.take().unwrap()),
        );
        for message in [
            json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}),
            json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
            json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": call}),
        ] {
            writeln!(input, "{message}").unwrap();
        }
        let reply: Value = serde_json::from_str(&output.lines().nth(1).unwrap().unwrap()).unwrap();
        drop(input);
        child.wait().unwrap();
        reply["result"]["content"][0]["text"].clone()
    };
    assert_has(&list(""), "--allow-namespace");
    assert_has(&list(&format!("--allow-namespace {}", namespace.0)), "settings");
}

#[test]
fn the_kubeconfigs_own_token_is_never_lent_beyond_the_operators_rights() {
    let (_cluster, namespace) = (Cluster::shared(), Namespace::new(true));
    let (person, name) = (Account::new(&namespace), &namespace.0);
    kubectl(&format!(
        "create rolebinding admin -n {name} --clusterrole admin --serviceaccount {name}:person"
    ))
    .ok();
    kubectl(&format!("create secret generic private -n {name}")).ok();
    person.bind("breakfix-operator");
    person.allow("forward", &["services", "pods", "pods/portforward"]);
    let delete =
        json!({"action": {"action_type": "delete", "resource_type": "secret", "name": "private"}, "dry_run": true});
    let try_it = |forward: &PortForward, token| {
        forward.call(
            "POST",
            &format!("/v1/namespaces/{name}/actions"),
            token,
            &delete.to_string(),
        )
    };

    let without_minting = person.connect();
    without_minting.call("GET", "/v1/scenarios", None, "").ok();
    try_it(&without_minting, None).is_problem(403, "lent only for episodes");
    assert_eq!(
        try_it(&without_minting, Some(&person.token)).ok()["changed"],
        json!(["secret/private"])
    );

    person.allow("mint", &["serviceaccounts/token"]);
    let forward = person.connect();
    for token in [None, Some(forward.secret())] {
        assert_has(&try_it(&forward, token).ok()["info"]["error"], ":breakfix-operator");
    }
}

#[test]
fn openenv_clients_of_one_user_never_step_each_others_episodes() {
    let (cluster, namespace) = (Cluster::shared(), Namespace::new(false));
    let (scenario, user) = (SmallScenario::install(&cluster, &[]), Account::new(&namespace));
    user.bind("breakfix-agent");
    let bearer = format!("Bearer {}", user.token);
    let post = |path, cookie: &str, body: &Value| {
        cluster.forward.send(
            "POST",
            path,
            &[("authorization", &bearer), ("cookie", cookie)],
            &body.to_string(),
        )
    };
    let reset = |cookie: &str, body: Value| {
        let reply = eventually(240, || post("/reset", cookie, &body), Reply::is_final);
        let set = reply
            .headers
            .get("set-cookie")
            .map(|line| line.to_str().unwrap().split(';').next().unwrap());
        (set.unwrap_or(cookie).to_owned(), reply.ok()["metadata"]["id"].clone())
    };
    let step = |cookie: &str, id: &Value| {
        post(
            "/step",
            cookie,
            &json!({"action": {"action_type": "wait", "seconds": 0}, "episode_id": id}),
        )
    };
    let reached = |cookie: &str, id: &Value| step(cookie, id).ok()["metadata"]["id"].clone();
    let (options, none) = (json!({"scenario": scenario.0}), Value::Null);

    let keyed = json!({"scenario": scenario.0, "idempotency_key": "one"});
    let (first_cookie, first) = reset("", keyed.clone());
    assert_eq!((&reset("", keyed).1, &reached("", &none)), (&first, &first));

    let (second_cookie, second) = reset("", options.clone());
    step("", &none).is_problem(409, "as episode_id");
    step(&first_cookie, &none).is_problem(409, "has ended");
    assert_eq!([&reached(&second_cookie, &none), &reached("", &second)], [&second; 2]);

    let (_, third) = reset(&first_cookie, options);
    assert_eq!(
        [reached(&first_cookie, &none), reached(&second_cookie, &none)],
        [third, second]
    );
}
