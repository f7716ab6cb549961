//! What `abort` says while it waits, against an API server of the test's own.

use std::{
    fs,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use axum::{Json, Router};
use http::{Method, Uri};
use serde_json::{Value, json};

fn fault(phase: &str, reason: &str, message: &str) -> Value {
    let reverted = json!({"type": "Reverted", "status": if phase == "Finished" { "True" } else { "False" },
        "reason": reason, "message": message, "lastTransitionTime": "2026-01-01T00:00:00Z"});
    json!({"apiVersion": "breakfix.dev/v1alpha1", "kind": "Fault", "metadata": {"name": "web", "namespace": "shop"},
        "spec": {"type": "pod-kill", "target": {"kind": "Deployment", "name": "web"}, "duration": "1m"},
        "status": {"phase": phase, "conditions": [reverted]}})
}

async fn answer(method: Method, url: Uri) -> Json<Value> {
    static READS: AtomicUsize = AtomicUsize::new(0);
    let failing = |message| fault("Active", "UndoFailed", message);
    Json(match url.path().trim_end_matches('/').rsplit('/').next().unwrap() {
        "selfsubjectreviews" => json!({"metadata": {}, "status": {"userInfo": {"username": "me"}}}),
        "faults" => json!({"metadata": {}, "items": [failing("no right")]}),
        "web" if method == Method::PATCH => failing("no right"),
        "web" => match READS.fetch_add(1, Relaxed) {
            0 | 1 => failing("no right"),
            2 => failing("a webhook refuses"),
            _ => fault("Finished", "Restored", ""),
        },
        // The version, whose fields are all optional.
        _ => json!({}),
    })
}

#[test]
fn abort_says_each_reason_for_which_the_undo_fails_once() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let config = json!({"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c"}}],
        "clusters": [{"name": "c", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}}]});
    runtime.spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
    let kubeconfig = tempfile::NamedTempFile::new().unwrap();
    fs::write(&kubeconfig, config.to_string()).unwrap();

    let ran = super::breakfix(
        &["abort", "web", "--kubeconfig", kubeconfig.path().to_str().unwrap()],
        b"",
    );
    let said = [
        "aborting 1 fault in context c",
        "web: the undo failed, and is being tried again: no right",
        "web: the undo failed, and is being tried again: a webhook refuses",
        "web: Reverted: Restored",
    ];
    assert_eq!((ran.code, Vec::from_iter(ran.stderr.lines())), (0, said.to_vec()));
}
