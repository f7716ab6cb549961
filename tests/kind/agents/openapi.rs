//! The server against its own OpenAPI file.

use super::*;

/// The binding of the fuzzer's account in breakfix's namespace.
struct Binding(String);

impl Drop for Binding {
    fn drop(&mut self) {
        kubectl(&format!("delete rolebinding {} -n {SYSTEM_NAMESPACE}", self.0));
    }
}

/// An account that may do anything in the namespace, and start and play episodes.
fn fuzzer(Namespace(name): &Namespace) -> (String, Binding) {
    let account = format!("--serviceaccount {name}:fuzzer");
    kubectl(&format!("create serviceaccount fuzzer -n {name}")).ok();
    kubectl(&format!(
        "create rolebinding fuzzer -n {name} --clusterrole cluster-admin {account}"
    ))
    .ok();
    kubectl(&format!(
        "create rolebinding {name} -n {SYSTEM_NAMESPACE} --role breakfix-operator {account}"
    ))
    .ok();
    (
        kubectl(&format!("create token fuzzer -n {name}"))
            .ok()
            .trim()
            .to_owned(),
        Binding(name.clone()),
    )
}

#[test]
fn schemathesis_finds_no_server_error_and_no_reply_off_the_schema() {
    let (cluster, namespace) = (Cluster::alone(), Namespace::new(true));
    let (token, _binding) = fuzzer(&namespace);
    let call =
        |method, path: &str, body: Value| cluster.forward.call(method, path, Some(&token), &body.to_string()).ok();
    let options = json!({"scenario": "oom-killed", "settle": false, "max_steps": 500});
    let reset = call("POST", "/reset", options.clone());
    let id = text(&reset["metadata"]["id"]);

    let line = format!(
        "run {}/openapi.json --phases examples,fuzzing --mode all --max-examples 20 --seed 1 --no-color \
         --generation-database none --suppress-health-check all --request-timeout 60 --exclude-operation-id end_episode \
         --checks not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance",
        url(&cluster.forward)
    );
    let mut fuzz = client("schemathesis");
    fuzz.args(line.split_whitespace())
        .args(["--header", &format!("Authorization: Bearer {token}")]);
    fuzz.env("SCHEMATHESIS_HOOKS", in_checkout("tests/clients/fuzz_hooks.py"));
    let fuzzed = run(fuzz.env("EPISODE", id).env("NAMESPACE", &namespace.0), "");
    let ended = call("DELETE", &format!("/v1/episodes/{id}"), Value::Null);
    fuzzed.ok();
    assert!(
        items(&ended["steps"]).len() > 10,
        "the fuzzer never reached the episode: {ended}"
    );

    // What the hooks keep the fuzzer from.
    let started = call("POST", "/v1/episodes", options);
    let submit = json!({"action": {"action_type": "submit"}});
    let last = call("POST", &format!("/v1/episodes/{}/step", text(&started["id"])), submit);
    let replies = json!([
        ["post", "/reset", reset],
        ["post", "/v1/episodes", started],
        ["post", "/v1/episodes/{id}/step", last],
        ["delete", "/v1/episodes/{id}", ended],
    ]);
    let mut check = client("python");
    run(
        check
            .arg(in_checkout("tests/clients/check_replies.py"))
            .arg(url(&cluster.forward)),
        &replies.to_string(),
    )
    .ok();
}
