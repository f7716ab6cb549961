//! breakfix-autoscaler's protocol, and its calls to a stand-in for AWS on loopback.

mod aws;

use std::fs;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use serde_json::{Value, json};

use crate::support::{autoscaler::*, *};

#[test]
#[ignore = "it reads the reference data"]
fn every_call_is_answered_in_each_version_of_the_protocol() {
    for version in ["1.34.0", "1.34.3", "1.36.1"] {
        let mut autoscaler = Autoscaler::new();
        autoscaler.add_silent_hosts(5);
        // The new machines then stay in their first phase.
        let hosts = autoscaler.config["hosts"][&autoscaler.group].as_object_mut().unwrap();
        hosts
            .values_mut()
            .skip(3)
            .for_each(|host| host["power-on"] = json!(["false"]));
        autoscaler.config["autoscaling-options"] = json!({"scaleDownUnneededTime": 60_000_000_000_u64});
        autoscaler.config["nodeLabels"]["k8s.amazonaws.com/accelerator"] = json!("t4");
        autoscaler.pretend(3);
        autoscaler.start();
        let (group, call) = (&autoscaler.group, |name: &str, request: &Value| {
            autoscaler.call_with(&protocol(version), name, request)
        });
        let answers = Value::from_iter(
            every_call(group)
                .iter()
                .map(|(name, request)| (*name, call(name, request).json())),
        );
        let (options, template) = (
            "/NodeGroupGetOptions/nodeGroupAutoscalingOptions",
            "/NodeGroupTemplateNodeInfo",
        );
        let mut expected = vec![
            ("/NodeGroups/nodeGroups/0/maxSize".to_owned(), json!(5)),
            ("/NodeGroupForNode/nodeGroup/id".to_owned(), json!(group)),
            ("/PricingNodePrice/price".to_owned(), json!(3)),
            ("/PricingPodPrice/price".to_owned(), json!(0.75)),
            ("/GPULabel/label".to_owned(), json!("k8s.amazonaws.com/accelerator")),
            ("/NodeGroupNodes/instances/2/id".to_owned(), json!("aws:///a/i-3")),
            (
                "/NodeGroupNodes/instances/2/status/instanceState".to_owned(),
                json!("instanceRunning"),
            ),
            ("/NodeGroupTargetSize/targetSize".to_owned(), json!(2)),
            (format!("{options}/scaleDownUtilizationThreshold"), json!(0.5)),
            (format!("{options}/ignoreDaemonSetsUtilization"), json!(true)),
        ];
        if version < "1.35" {
            expected.push((
                format!("{template}/nodeInfo/status/allocatable/memory/string"),
                json!("3996Mi"),
            ));
            expected.push((format!("{template}/nodeInfo/metadata/labels/pool"), json!("test")));
            expected.push((
                format!("{options}/scaleDownUnneededTime/duration"),
                json!("60000000000"),
            ));
            expected.push((format!("{options}/scaleDownUnreadyTime/duration"), json!("7000000000")));
        }
        if version > "1.34.0" {
            expected.push((format!("{options}/scaleDownUnneededDuration"), json!("60s")));
            expected.push((format!("{options}/scaleDownUnreadyDuration"), json!("7s")));
            assert!(text(&answers["NodeGroupTemplateNodeInfo"]["nodeBytes"]).len() > 100);
        }
        for (pointer, value) in expected {
            assert_eq!(
                answers.pointer(&pointer),
                Some(&value),
                "{version} {pointer}: {answers:#}"
            );
        }
        assert!(answers["GetAvailableGPUTypes"]["gpuTypes"].get("t4").is_some());
        let stranger = json!({"node": {"providerID": "aws:///a/i-9", "name": format!("{group}-autoscaled-1")}});
        assert_eq!(call("NodeGroupForNode", &stranger).json()["nodeGroup"]["id"], "");
        call("NodeGroupTargetSize", &json!({"id": "other"})).fails_with("NotFound");
        call("NodeGroupDecreaseTargetSize", &json!({"id": group, "delta": -1})).fails_with("InvalidArgument");
    }
}

#[test]
fn a_client_without_a_trusted_certificate_is_refused() {
    let mut autoscaler = Autoscaler::new();
    let authority = || {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(rcgen::DnType::CommonName, "authority");
        CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
    };
    let (trusted, other) = (authority(), authority());
    fs::write(autoscaler.path("ca.crt"), trusted.pem()).unwrap();
    for (name, issuer) in [("server", &trusted), ("friend", &trusted), ("stranger", &other)] {
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new(["127.0.0.1".to_owned()])
            .unwrap()
            .signed_by(&key, issuer)
            .unwrap();
        fs::write(autoscaler.path(&format!("{name}.crt")), certificate.pem()).unwrap();
        fs::write(autoscaler.path(&format!("{name}.key")), key.serialize_pem()).unwrap();
    }
    for (field, name) in [
        ("cert-ca", "ca.crt"),
        ("cert-public-key", "server.crt"),
        ("cert-private-key", "server.key"),
    ] {
        autoscaler.config[field] = json!(autoscaler.path(name));
    }
    (autoscaler.config["network"], autoscaler.config["listen"]) =
        (json!("tcp"), json!(format!("127.0.0.1:{}", free_port())));
    autoscaler.add_silent_hosts(1);
    autoscaler.start();
    let folder = autoscaler.folder.path().display();
    let call = |flags: &str| {
        autoscaler.call_with(
            &format!("-proto autoscaler.proto -connect-timeout 3 {flags}"),
            "NodeGroups",
            &json!({}),
        )
    };
    let certified = |name: &str| format!("-cacert {folder}/ca.crt -cert {folder}/{name}.crt -key {folder}/{name}.key");
    for flags in [
        "-plaintext",
        &format!("-cacert {folder}/ca.crt"),
        &certified("stranger"),
    ] {
        assert_ne!(call(flags).code, 0, "{flags}");
    }
    assert_eq!(
        call(&format!("{} -connect-timeout 30", certified("friend"))).json()["groups"][0]["id"],
        autoscaler.group
    );
}

#[test]
fn a_group_has_one_scaler_and_a_pool_that_is_driven_adds_nothing() {
    let mut autoscaler = Autoscaler::new();
    autoscaler.add_silent_hosts(2);
    autoscaler.start();
    let group = &autoscaler.group;
    let mut pool = pool::pool(
        json!({"provider": "autoscaler", "nodeSelector": {"group": group}, "minNodes": 1,
        "autoscaler": {"group": group, "drivenByClusterAutoscaler": true}}),
    );
    pool["metadata"]["name"] = json!(group);
    kubectl_with("create", &pool).ok();
    let status = || get(&format!("nodepool {group}"))["status"].clone();
    eventually(60, status, |status| {
        shop::condition(status, "Ready")["reason"] == "DrivenByClusterAutoscaler"
    });
    assert_eq!(autoscaler.instances().len(), 0);
    autoscaler.grow(1);
    let node = json!({"node": {"providerID": autoscaler.instances()[0]["id"]}});
    let owner = || {
        autoscaler
            .call_with("-plaintext -proto autoscaler.proto", "NodeGroupForNode", &node)
            .json()["group"]["id"]
            .clone()
    };
    assert_eq!(owner(), *group);

    kubectl(&format!(r#"patch nodepool {group} --type merge -p {{"spec":{{"minNodes":0,"autoscaler":{{"drivenByClusterAutoscaler":false}}}}}}"#)).ok();
    autoscaler
        .call("NodeGroupIncreaseSize", json!({"delta": 1}))
        .fails_with("a NodePool scales this group");
    let offered = autoscaler
        .call_with("-plaintext -proto autoscaler.proto", "NodeGroups", &json!({}))
        .json();
    assert_eq!((&offered["groups"], owner()), (&json!([]), json!("")));
    kubectl(&format!("delete nodepool {group}")).ok();
}
