use super::*;
use crate::support::{clients, live::Member, shop::Shop};

#[test]
fn a_program_that_misbehaves_costs_one_step_and_nothing_else() {
    let cluster = with_apps();
    let orders = Orders::install(&cluster, json!({"parts": []}));
    let episode = orders.start(&cluster);
    let ran = |script: &str, more: Value| {
        let mut action = shell("toolbox-0", script);
        action
            .as_object_mut()
            .unwrap()
            .extend(more.as_object().unwrap().clone());
        episode.act(action)["info"].clone()
    };

    let failed = ran("cat; echo err >&2; exit 7", json!({"stdin": "in\n"}));
    assert_eq!(failed["exit_code"], 7);
    ["in\n", "err\n"]
        .iter()
        .for_each(|stream| assert_has(&failed["output"], stream));
    assert_eq!(
        ran(r"printf 'a\377b'", json!({})),
        json!({"output": "a\u{FFFD}b", "exit_code": 0})
    );
    assert_eq!(
        ran("echo unread", json!({"stdin": "x".repeat(200_000)})),
        json!({"output": "unread\n", "exit_code": 0})
    );
    assert_eq!(
        ran("which psql redis-cli curl dig openssl jq", json!({}))["exit_code"],
        0
    );

    let endless = ran("trap '' TERM; echo begun; sleep 4242", json!({"timeout_seconds": 1}));
    assert_eq!(endless, json!({"output": "begun\n\n(it did not end in 1 s)"}));
    let flood = ran("yes", json!({"timeout_seconds": 2}));
    assert!(text(&flood["output"]).len() < 66_000 && flood["exit_code"].is_null());
    assert_eq!(episode.view()["steps"].as_array().unwrap().len(), 6);
    let processes = || episode.kubectl("exec toolbox-0 -- ps -e -o args").ok();
    eventually(60, processes, |all| {
        !all.contains("4242") && !all.lines().any(|line| line == "yes")
    });

    episode.is_refused(shell("nobody", "true"), "there are: ");
    let seen = episode.call("GET", "/observation?format=text", "").ok();
    assert_has(&seen, "- secret: credentials");
}

#[test]
fn a_live_namespace_takes_the_role_of_a_debugger() {
    let shop = Shop::open(with_apps());
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "tools", "namespace": shop.name},
        "spec": {"containers": [{"name": "main", "image": apps_image(), "command": ["sleep", "infinity"]}]}});
    kubectl_with("create", &pod).ok();
    kubectl(&format!(
        "wait pod tools -n {} --for condition=Ready --timeout 120s",
        shop.name
    ))
    .ok();
    let send = |member: &Member<'_>, dry_run: bool| {
        let body = json!({"action": shell("tools", "echo here"), "dry_run": dry_run});
        member.call("POST", &shop.name, "actions", &body).ok()["info"].clone()
    };
    let operator = Member::new(&shop, "ada", "--clusterrole breakfix-operator");
    assert_has(&send(&operator, false)["error"], "breakfix-debugger");
    let debugger = Member::new(&shop, "bob", "--clusterrole breakfix-debugger");
    assert_has(&send(&debugger, true)["error"], "dry run");
    assert_eq!(send(&debugger, false), json!({"output": "here\n", "exit_code": 0}));
}

#[test]
fn mcp_openenv_and_the_dashboard_have_the_ticket_the_alerts_a_shell_and_metrics() {
    let cluster = with_apps();
    let ids = clients::script("play_incident.py", &[&clients::url(&cluster.forward)]);
    assert_eq!(items(&ids).len(), 3);
}

#[test]
fn eval_records_what_an_agent_did_with_kubectl() {
    let (_cluster, folder) = (Cluster::shared(), tempfile::tempdir().unwrap());
    let script = "kubectl get pods; kubectl get pods -n kube-system; kubectl create secret generic s --from-literal k=hidden; \
        kubectl exec store-0 -- /breakfix --version; kubectl patch cm settings -p '{\"data\": {\"x\": \"<b>\"}}'; \
        curl -s $BREAKFIX_URL/v1/episodes/$BREAKFIX_EPISODE/step -H \"Authorization: Bearer $BREAKFIX_TOKEN\" \
        -d '{\"action\": {\"action_type\": \"delete\", \"resource_type\": \"secret\", \"name\": \"s\"}}' >/dev/null";
    let mut eval = breakfix_command("eval --scenario oom-killed --seed 1 --out run");
    run(
        eval.args(["--agent", &format!("exec:{script}")]).current_dir(&folder),
        "",
    )
    .ok();

    let read = |file: &str| fs::read_to_string(folder.path().join("run").join(file)).unwrap();
    let lines = read("trajectories/oom-killed.1.jsonl");
    let records = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let requests = Vec::from_iter(records.filter(|record| record["type"] == "kubernetes"));
    let writes = requests.iter().filter(|request| request["wrote"] == true);
    assert_eq!(
        Vec::from_iter(writes.map(|request| [text(&request["verb"]), text(&request["object"])])),
        [
            ["create", "secrets/s"],
            ["exec", "pods/store-0/exec"],
            ["patch", "configmaps/settings"]
        ]
    );
    assert!(requests.iter().any(|request| request["code"] == 403));
    assert!(
        requests
            .iter()
            .all(|request| request["object"] != "secrets/s" || request["body"].is_null())
    );
    let report = read("report.html");
    assert!(report.contains("patch configmaps/settings") && report.contains("/breakfix --version"));
}
