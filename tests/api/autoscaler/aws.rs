//! EC2 and Route 53, as moto plays them. Its instances show no host key, so none is ever reached or joins.

use std::{
    io::{BufRead, BufReader},
    process::{Command, Stdio},
};

use serde_json::{Value, json};

use crate::support::{autoscaler::*, *};

struct Aws {
    _moto: Process,
    settings: Value,
}

impl Aws {
    fn start() -> (Self, Autoscaler) {
        let mut moto = Command::new(TOOLS.join("bin/python"))
            .arg("tests/clients/aws.py")
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let line = BufReader::new(moto.stdout.take().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap();
        let (aws, mut autoscaler) = (
            Self {
                _moto: Process(moto),
                settings: serde_json::from_str(&line).unwrap(),
            },
            Autoscaler::new(),
        );
        autoscaler.config["aws"][&autoscaler.group] = aws.settings.clone();
        autoscaler.config["machines"] = json!({"t3a.medium": autoscaler.config["machines"]["small"]});
        autoscaler.config["default-machine"] = json!("t3a.medium");
        (aws, autoscaler)
    }

    fn post(&self, path: &str, body: &Value) -> Value {
        let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
        let mut reply = agent
            .post(format!("{}/{path}", text(&self.settings["endpoint"])))
            .send(body.to_string())
            .unwrap();
        serde_json::from_str(&reply.body_mut().read_to_string().unwrap()).unwrap()
    }

    fn state(&self) -> Value {
        self.post("state", &Value::Null)
    }

    #[track_caller]
    fn comes_to(&self, count: usize) -> Value {
        eventually(
            120,
            || self.state(),
            |state| {
                [&state["instances"], &state["records"]]
                    .iter()
                    .all(|list| items(list).len() == count)
            },
        )
    }
}

#[track_caller]
fn failure(autoscaler: &Autoscaler) -> Value {
    let error = eventually(
        120,
        || autoscaler.instances()[0]["status"]["error"].clone(),
        Value::is_object,
    );
    autoscaler.delete_all();
    error
}

#[test]
fn an_instance_has_all_that_was_given_and_goes_with_its_record_if_it_never_joins() {
    let (aws, mut autoscaler) = Aws::start();
    autoscaler.start();
    autoscaler.grow(1);
    let state = aws.comes_to(1);
    let (instance, name) = (&state["instances"][0], format!("{}-autoscaled-1", autoscaler.group));
    let (settings, interface) = (&aws.settings, &aws.settings["network"]["eni"][0]);
    assert_eq!(
        json!([
            instance["ImageId"],
            instance["InstanceType"],
            instance["KeyName"],
            instance["IamInstanceProfile"]["Arn"]
        ]),
        json!([settings["ami"], "t3a.medium", "cluster", settings["iam-role-arn"]])
    );
    assert!(items(&interface["subnets"]).contains(&instance["SubnetId"]));
    assert_eq!(
        instance["NetworkInterfaces"][0]["Groups"][0]["GroupId"],
        interface["securityGroup"]
    );
    assert_eq!(
        json!([state["volumes"][0]["Size"], state["volumes"][0]["VolumeType"]]),
        json!([12, "gp3"])
    );
    assert_eq!(
        ["team", "Name"].map(|key| &find(&instance["Tags"], "Key", key)["Value"]),
        [&json!("a & <b>"), &json!(name)]
    );
    assert_eq!(state["records"][0]["Name"], format!("{name}.test.internal."));
    assert_eq!(
        state["records"][0]["ResourceRecords"][0]["Value"],
        instance["PrivateIpAddress"]
    );
    let id = format!(
        "aws:///{}/{}",
        text(&instance["Placement"]["AvailabilityZone"]),
        text(&instance["InstanceId"])
    );
    assert_eq!(autoscaler.instances()[0]["id"], id);

    autoscaler.config["ssh-infos"]["wait-ssh-ready-seconds"] = json!(1);
    autoscaler.start();
    aws.comes_to(0);
    assert_eq!(failure(&autoscaler)["code"], "NeverJoined");
}

#[test]
fn a_full_zone_and_throttling_are_tried_again_and_then_told_as_such() {
    let (aws, mut autoscaler) = Aws::start();
    autoscaler.start();
    let (full, throttled) = ("InsufficientInstanceCapacity", "RequestLimitExceeded");
    for (mishaps, code, class) in [
        (json!([full, full]), "NoCapacity", 1),
        (json!(vec![throttled; 5]), "Throttled", 99),
    ] {
        aws.post("mishaps", &mishaps);
        autoscaler.grow(1);
        let error = failure(&autoscaler);
        assert_eq!((&error["code"], &error["class"]), (&json!(code), &json!(class)));
    }
    aws.post("mishaps", &json!([full, throttled, "lost"]));
    autoscaler.grow(1);
    let state = aws.comes_to(1);
    let last = |field: &str| {
        Vec::from_iter(
            items(&state["launches"])
                .iter()
                .skip(7)
                .map(|launch| launch[field].to_string()),
        )
    };
    for values in [last("ClientToken"), last("NetworkInterface.1.SubnetId")] {
        assert!(
            values.len() == 3 && values[0] != values[1] && values[1] == values[2],
            "{values:?}"
        );
    }
    assert_eq!(state["made"], 1);
}

#[test]
fn no_kill_leaks_a_machine_or_makes_one_twice_and_a_lost_resource_loses_none() {
    let (aws, mut autoscaler) = Aws::start();
    autoscaler.config["maxNode-per-cycle"] = json!(7);
    autoscaler.start();
    // Each kill comes as soon as a further stage has been logged.
    let kill_at = |autoscaler: &mut Autoscaler, phase: &str, count: usize| {
        eventually(120, || autoscaler.log().matches(phase).count(), |seen| *seen >= count);
        autoscaler.start();
    };
    for count in 1..=7 {
        autoscaler.grow(1);
        aws.post("mishaps", &json!(["lost"]));
        eventually(120, || autoscaler.records().len(), |stored| *stored == count);
        autoscaler.start();
    }
    assert_eq!(aws.comes_to(7)["made"], 7);

    autoscaler.kill();
    kubectl(&format!("delete machinegroup {}", autoscaler.group)).ok();
    autoscaler.start();
    let nodes = eventually(120, || autoscaler.records(), |records| records.len() == 7);
    let nodes = Vec::from_iter(nodes.iter().map(|record| json!({"providerID": record["providerId"]})));
    autoscaler.call("NodeGroupDeleteNodes", json!({"nodes": nodes})).ok();
    (1..=3).for_each(|count| kill_at(&mut autoscaler, "Removing", count));
    assert_eq!(aws.comes_to(0)["made"], 7);
    eventually(120, || autoscaler.records(), Vec::is_empty);
}
