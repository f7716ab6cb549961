use super::*;

#[test]
fn the_official_client_resolves_an_episode_over_http_and_reaches_no_other() {
    let (cluster, forward) = (Cluster::alone(), PortForward::connect("--agent"));
    let played = script("play_mcp.py", &["http", &url(&forward)])["played"].clone();
    assert_eq!(stored_result(&played)["outcome"], "resolved");

    let theirs = cluster.reset(json!({"scenario": "oom-killed"}));
    let observe = |token, arguments: Value| {
        let params = json!({"name": "observe", "arguments": arguments});
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
        forward.call("POST", "/mcp", token, &request.to_string()).ok()["result"]["content"][0]["text"].clone()
    };
    assert_has(&observe(None, json!({"episode": theirs.id})), "is not episode");
    assert_has(
        &observe(Some(&theirs.token), json!({"episode": played})),
        "is not episode",
    );
    assert_has(&observe(Some(&theirs.token), json!({})), "PROBLEMS");
    for (body, code) in [("{}", -32600), ("{", -32700)] {
        assert_eq!(forward.call("POST", "/mcp", None, body).ok()["error"]["code"], code);
    }
}

#[test]
fn the_official_client_resolves_an_episode_and_works_in_a_live_namespace_over_stdio() {
    let (_cluster, namespace) = (Cluster::alone(), live_namespace());
    let args = [
        "stdio",
        &namespace.0,
        env!("CARGO_BIN_EXE_breakfix"),
        "mcp",
        "--context",
        &context(),
    ];
    assert_eq!(
        stored_result(&script("play_mcp.py", &args)["played"])["outcome"],
        "resolved"
    );
    let wanted = || get(&format!("deployment web -n {}", namespace.0))["spec"]["replicas"].clone();
    eventually(60, wanted, |replicas| *replicas == 2);
    assert_eq!(
        breakfix("mcp").ok(),
        "",
        "it stops when its input closes, and prints nothing but MCP"
    );
}

#[test]
fn the_second_client_resolves_an_episode_over_http_and_over_stdio() {
    let (_cluster, forward, context) = (Cluster::shared(), PortForward::connect("--agent"), context());
    let python = format!("{}/python", set_up("hack/setup-newer-clients"));
    let over_stdio = [env!("CARGO_BIN_EXE_breakfix"), "mcp", "--agent", "--context", &context];
    for args in [&[format!("{}/mcp", url(&forward)).as_str()][..], &over_stdio] {
        let played = run(
            client(&python)
                .arg(in_checkout("tests/clients/play_mcp2.py"))
                .args(args),
            "",
        )
        .ok();
        assert_eq!(
            stored_result(&serde_json::from_str(&played).unwrap())["outcome"],
            "resolved"
        );
    }
}
