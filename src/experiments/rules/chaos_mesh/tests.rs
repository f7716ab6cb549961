use super::*;

fn import_with(kind: &str, mut spec: Value) -> Result<Value, String> {
    for (field, default) in [
        ("mode", json!("one")),
        ("selector", json!({"labelSelectors": {"app": "web"}})),
        ("duration", json!("30s")),
    ] {
        spec.as_object_mut().unwrap().entry(field).or_insert(default);
    }
    let imported = import(kind, &spec, "shop").map_err(|invalid| invalid.to_string())?;
    Ok(json!(Vec::from_iter(imported.spec.steps[0].faults())))
}

#[test]
fn each_kind_becomes_the_faults_that_do_the_same() {
    let db = json!({"mode": "all", "selector": {"namespaces": ["shop"], "labelSelectors": {"app": "db"}}});
    for (kind, spec, pointer, expected) in [
        (
            "PodChaos",
            json!({"action": "pod-kill", "duration": null}),
            "/0/interval",
            json!("3h"),
        ),
        (
            "PodChaos",
            json!({"action": "container-kill", "containerNames": ["a"]}),
            "/0/container",
            json!("a"),
        ),
        (
            "PodChaos",
            json!({"action": "pod-failure", "mode": "fixed-percent", "value": 50}),
            "/0/percent",
            json!(50),
        ),
        (
            "NetworkChaos",
            json!({"action": "delay", "delay": {"latency": "0.2s", "jitter": "0ms", "correlation": "100"}}),
            "/0/latency",
            json!({"delay": "200ms"}),
        ),
        (
            "NetworkChaos",
            json!({"action": "netem", "delay": {"latency": "1s"}, "loss": {"loss": "2.5"}}),
            "/1/loss/percent",
            json!(2.5),
        ),
        (
            "NetworkChaos",
            json!({"action": "bandwidth", "bandwidth": {"rate": "8mbit", "limit": 2048, "buffer": 10000}}),
            "/0/bandwidth",
            json!({"rate": "1M", "limit": "2Ki", "burst": "10k"}),
        ),
        (
            "NetworkChaos",
            json!({"action": "partition", "direction": "both", "target": db}),
            "/0/type",
            json!("partition"),
        ),
        (
            "NetworkChaos",
            json!({"action": "partition", "target": db}),
            "/0/loss/percent",
            json!(100.0),
        ),
        (
            "NetworkChaos",
            json!({"action": "loss", "loss": {"loss": "9"}, "mode": "all", "direction": "from", "target": db}),
            "/0/peer/selector",
            json!("app=web"),
        ),
        (
            "StressChaos",
            json!({"stressors": {"cpu": {"workers": 2}, "memory": {"workers": 4, "size": "256MB"}}}),
            "/1/memoryStress/size",
            json!("256M"),
        ),
        (
            "DNSChaos",
            json!({"action": "error", "patterns": ["db.*"]}),
            "/0/dns",
            json!({"names": ["db.*"], "answer": "servfail"}),
        ),
        (
            "HTTPChaos",
            json!({"target": "Request", "port": 80, "path": "/api", "abort": true}),
            "/0/http",
            json!({"port": 80, "path": "/api", "exactPath": true, "abort": true}),
        ),
    ] {
        assert_eq!(
            import_with(kind, spec.clone()).unwrap().pointer(pointer),
            Some(&expected),
            "{spec}"
        );
    }
}

#[test]
fn what_cannot_be_honoured_is_refused_by_its_name() {
    let delay = json!({"latency": "1s"});
    for (kind, spec, field) in [
        ("IOChaos", json!({}), "kind"),
        (
            "PodChaos",
            json!({"action": "pod-kill", "gracePeriod": 30}),
            "spec.gracePeriod",
        ),
        (
            "PodChaos",
            json!({"action": "pod-kill", "remoteCluster": "b"}),
            "spec.remoteCluster",
        ),
        (
            "PodChaos",
            json!({"action": "pod-kill", "mode": "random-max-percent"}),
            "spec.mode",
        ),
        (
            "PodChaos",
            json!({"action": "pod-kill", "selector": {"namespaces": ["a", "b"]}}),
            "spec.selector.namespaces",
        ),
        (
            "PodChaos",
            json!({"action": "pod-kill", "selector": {"nodes": ["a"], "annotationSelectors": {"a": "b"}}}),
            "spec.selector.annotationSelectors",
        ),
        (
            "PodChaos",
            json!({"action": "pod-failure", "duration": null}),
            "spec.duration",
        ),
        ("NetworkChaos", json!({"action": "corrupt"}), "spec.action"),
        (
            "NetworkChaos",
            json!({"action": "delay", "delay": delay, "externalTargets": ["a.example"]}),
            "spec.externalTargets",
        ),
        (
            "NetworkChaos",
            json!({"action": "delay", "delay": delay, "loss": {"loss": "1"}}),
            "spec.loss",
        ),
        (
            "NetworkChaos",
            json!({"action": "delay", "delay": delay, "direction": "from"}),
            "spec.direction",
        ),
        (
            "NetworkChaos",
            json!({"action": "delay", "delay": {"latency": "1s", "reorder": {}}}),
            "spec.delay.reorder",
        ),
        (
            "NetworkChaos",
            json!({"action": "loss", "loss": {"loss": "1", "correlation": "25"}}),
            "spec.loss.correlation",
        ),
        (
            "StressChaos",
            json!({"stressors": {"cpu": {"workers": 1, "load": 50}}}),
            "spec.stressors.cpu.load",
        ),
        ("DNSChaos", json!({"action": "random"}), "spec.action"),
        (
            "HTTPChaos",
            json!({"target": "Response", "port": 80, "abort": true}),
            "spec.target",
        ),
        (
            "HTTPChaos",
            json!({"target": "Request", "port": 80, "replace": {"body": "eA=="}}),
            "spec.replace.body",
        ),
    ] {
        let refusal = import_with(kind, spec).unwrap_err();
        assert!(refusal.starts_with(&format!("{field}: ")), "{refusal}");
    }
}
