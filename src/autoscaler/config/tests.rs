use serde_json::json;

use super::*;

const EXAMPLE: &str = include_str!("../../../examples/autoscaler.yaml");

fn read_with(settings: &[(&str, Value)]) -> Result<(Config, Vec<String>), String> {
    let mut file = input::documents(EXAMPLE.as_bytes()).unwrap().remove(0);
    for (path, value) in settings {
        *path.split('/').fold(&mut file, |place, key| &mut place[key]) = value.clone();
    }
    read(file.to_string().as_bytes()).map_err(|invalid| invalid.to_string())
}

/// Paths are written with `/`.
pub fn example_with(settings: &[(&str, Value)]) -> Config {
    read_with(settings).unwrap().0
}

#[test]
fn the_example_has_no_warning_and_its_report_has_the_defaults_but_no_secret() {
    let (config, warnings) = read_with(&[
        ("aws/batch/accessKey", json!("k-1")),
        ("aws/batch/secretKey", json!("k-2")),
    ])
    .unwrap();
    assert_eq!(warnings, [""; 0]);
    let report = explain(&config).split_whitespace().collect::<Vec<_>>().join(" ");
    for words in [
        "maxNode-per-cycle 2",
        "named as batch-autoscaled-1",
        "group rack: 0 to 1 nodes",
        "wait-ssh-ready-seconds 180",
    ] {
        assert!(report.contains(words), "{words}: {report}");
    }
    assert!(
        !["k-1", "k-2", "0123456789abcdef"]
            .iter()
            .any(|secret| (report.clone() + &format!("{config:?}")).contains(secret))
    );
}

#[test]
fn a_wrong_setting_is_an_error_with_its_path() {
    for (path, value, words) in [
        ("minNode", json!(11), "minNode: must not be above"),
        ("maxNode", json!("ten"), "maxNode: invalid type"),
        (
            "maxNodes",
            json!(3),
            "maxNodes: no setting \"maxNodes\" (did you mean \"maxNode\"?)",
        ),
        ("machines/t3a.medium/vcpu", json!(3), "did you mean \"vcpus\""),
        (
            "aws/batch/network/eni",
            json!([{"subnet": ["a"]}]),
            "did you mean \"subnets\"",
        ),
        (
            "ssh-infos/ssh-private-key",
            json!("-----BEGIN PRIVATE KEY-----"),
            "not the key itself",
        ),
        (
            "cert-private-key",
            json!("-----BEGIN PRIVATE KEY-----"),
            "not the key itself",
        ),
        ("aws/batch/region", json!("eu-west-1a"), "expected a region"),
        ("network", json!("udp"), "network: no value"),
        ("cert-ca", Value::Null, "cert-ca: mutual TLS takes"),
        ("default-machine", json!("huge"), "default-machine: no machine"),
        (
            "kubeadm/token",
            json!(1234567),
            "kubeadm.token: expected text in quotes",
        ),
        ("kubeadm/extras-args", json!(["--token=a"]), "kubeadm.extras-args[0]"),
        ("autoscaling-options/scaleDownUnneededTime", json!(600), "nanoseconds"),
        (
            "aws/batch/network/route53",
            json!("Z1"),
            "aws.batch.network.privateZoneName",
        ),
        (
            "hosts/rack/blade-1/host-key",
            json!("none"),
            "hosts.rack.blade-1.host-key",
        ),
        ("node-name-prefix", json!("Big One"), "must make a host name"),
    ] {
        let refusal = read_with(&[(path, value)]).unwrap_err();
        assert!(refusal.contains(words) && !refusal.contains("1234567"), "{refusal}");
    }
}

#[test]
fn a_setting_without_effect_is_named() {
    let (_, warnings) = read_with(&[("debug", json!(true)), ("k3s/extras-commands", json!(["true"]))]).unwrap();
    assert_eq!(warnings, ["debug has no effect", "k3s has no effect without use-k3s"]);
}

#[test]
#[ignore = "it reads the reference data"]
fn the_formats_own_example_loads_once_its_placeholders_are_filled() {
    let written = std::fs::read_to_string(crate::testing::reference("autoscaler/config.json")).unwrap();
    assert!(
        read(written.as_bytes())
            .unwrap_err()
            .to_string()
            .contains("kubeadm.token")
    );
    let filled = written
        .replace("ADDRESS", "192.0.2.1")
        .replace("TOKEN", "abcdef.0123456789abcdef")
        .replace("HASH", &"0".repeat(64));
    let (config, warnings) = read(filled.as_bytes()).unwrap();
    assert_eq!(
        (
            config.max_pods,
            config.machines.len(),
            config.aws["aws-ca-k8s"].network.eni[0].subnets.len()
        ),
        (17, 5, 3)
    );
    assert!(
        warnings.contains(&"sync-folder has no effect".to_owned()),
        "{warnings:?}"
    );
}
