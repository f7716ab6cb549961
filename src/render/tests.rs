use serde_json::json;

use super::*;
use crate::testing;

const APP: App<'static> = App {
    name: "sampleapp",
    environment: "prod",
    namespace: "sampleappns-prod",
    cluster: None,
};

/// Cases whose expected file records a defect of konfig. The tests below say what is rendered in its place.
const DEFECTS: [&str; 10] = [
    "server-app-secret",
    "edge-selector",
    "edge-podlabels",
    "edge-nobuiltinlabels",
    "edge-sts-service",
    "edge-sts-named-service",
    "edge-namespace",
    "edge-poststart",
    "edge-emptydir",
    "edge-inverted",
];

fn rendered(yaml: &str) -> Result<Vec<Value>, Invalid> {
    render(
        &input::typed_documents(format!("image: nginx\n{yaml}").as_bytes())?,
        &APP,
    )
}

fn of_kind(objects: &[Value], kind: &str) -> Vec<Value> {
    objects
        .iter()
        .filter(|object| object["kind"] == kind)
        .cloned()
        .collect()
}

fn deployment_spec(yaml: &str) -> Value {
    of_kind(&rendered(yaml).unwrap(), "Deployment")[0]["spec"].clone()
}

fn pod_spec(yaml: &str) -> Value {
    deployment_spec(yaml)["template"]["spec"].clone()
}

/// Quantities compare by value, and an empty list as an absent one.
fn comparable(object: Value) -> Value {
    let mut object = without_unset(object);
    for container in object
        .pointer_mut("/spec/template/spec/containers")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
    {
        let bounds = container
            .get_mut("resources")
            .and_then(Value::as_object_mut)
            .into_iter()
            .flat_map(|all| all.values_mut());
        for amount in bounds.flat_map(|amounts| amounts.as_object_mut().unwrap().values_mut()) {
            *amount = json!(crate::util::units::quantity(amount.as_str().unwrap()).unwrap());
        }
    }
    object
}

#[test]
#[ignore = "needs konfig's test cases"]
fn it_renders_what_konfig_renders() {
    let folder = testing::reference("server");
    let cases: Vec<_> = std::fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert!(cases.len() > DEFECTS.len());
    for case in cases
        .iter()
        .filter(|case| !DEFECTS.iter().any(|defect| case.ends_with(defect)))
    {
        let read = |file: &str| std::fs::read(case.join(file)).unwrap();
        let ours = render(&input::typed_documents(&read("server.yaml")).unwrap(), &APP).unwrap();
        let ours: Vec<Value> = ours.into_iter().map(comparable).collect();
        let mut expected = input::documents(&read("expected.yaml")).unwrap();
        // One case expects a ClusterRole that is not in its input.
        expected.retain(|object| object["kind"] != "ClusterRole");
        assert_eq!(ours.len(), expected.len(), "{case:?}");
        for object in expected.into_iter().map(comparable) {
            assert!(ours.contains(&object), "{case:?}: no {object:#} in {:#}", json!(ours));
        }
    }
}

#[test]
fn the_selector_always_matches_the_pods() {
    for (yaml, key, value, selected) in [
        ("selector: {tier: web}", "tier", "web", 5),
        ("podMetadata: {labels: {tier: web}}", "tier", "web", 4),
        (
            "podMetadata: {labels: {app.kubernetes.io/env: mine}}",
            "app.kubernetes.io/env",
            "mine",
            4,
        ),
        ("useBuiltInLabels: false", "app.k8s.io/component", "sampleapp-prod", 1),
        ("useBuiltInLabels: false\nselector: {tier: web}", "tier", "web", 1),
    ] {
        let spec = deployment_spec(yaml);
        let (selector, labels) = (
            spec["selector"]["matchLabels"].as_object().unwrap(),
            &spec["template"]["metadata"]["labels"],
        );
        assert!(selector.iter().all(|(key, value)| labels[key] == *value), "{yaml}");
        assert_eq!((&labels[key], selector.len()), (&json!(value), selected), "{yaml}");
    }
}

#[test]
fn a_stateful_set_keeps_its_headless_service_beside_others() {
    for (service, headless) in [
        ("{ports: [{port: 80}]}", "db-headless"),
        ("{name: web, ports: [{port: 80}]}", "db"),
    ] {
        let objects = rendered(&format!("name: db\nworkloadType: StatefulSet\nservices: [{service}]")).unwrap();
        let services = of_kind(&objects, "Service");
        assert_eq!(
            (&services[1]["metadata"]["name"], &services[1]["spec"]["clusterIP"]),
            (&json!(headless), &json!("None"))
        );
        assert_eq!(of_kind(&objects, "StatefulSet")[0]["spec"]["serviceName"], headless);
    }
}

#[test]
fn everything_lands_in_the_workloads_namespace() {
    let yaml =
        "namespace: shop\nconfigMaps: [{data: {a: b}}]\nservices: [{ports: [{port: 80}]}]\nserviceAccount: {name: sa}";
    let objects = rendered(yaml).unwrap();
    assert_eq!((objects.len(), &objects[0]["metadata"]["name"]), (5, &json!("shop")));
    assert!(
        objects[1..]
            .iter()
            .all(|object| object["metadata"]["namespace"] == "shop")
    );
}

#[test]
fn hooks_size_limits_and_mounts_for_every_container_are_kept() {
    let pod = pod_spec(
        "mainContainer: {lifecycle: {postStart: {command: ['true']}}}\ninitContainers: [{name: init}]\n\
         volumes: [{name: t, volumeSource: {emptyDir: {sizeLimit: 1Gi}}, mounts: [{container: '*', path: /t}]}]",
    );
    assert_eq!(
        pod["containers"][0]["lifecycle"],
        json!({"postStart": {"exec": {"command": ["true"]}}})
    );
    assert_eq!(pod["volumes"], json!([{"name": "t", "emptyDir": {"sizeLimit": "1Gi"}}]));
    for list in ["containers", "initContainers"] {
        assert_eq!(pod[list][0]["volumeMounts"], json!([{"name": "t", "mountPath": "/t"}]));
    }
}

#[test]
fn a_range_sets_request_and_limit() {
    assert_eq!(
        pod_spec("schedulingStrategy:\n  resource: 10m<cpu<1, memory=64Mi")["containers"][0]["resources"],
        json!({"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"cpu": "1", "memory": "64Mi"}})
    );
}

#[test]
fn unquoted_values_keep_their_spelling_and_built_in_env_gives_way() {
    let pod = pod_spec(
        "mainContainer: {useBuiltInEnv: true, env: {A: {value: 1.10}, B: {value: 007}, INSTANCE: {value: no}}}",
    );
    let pairs: Vec<_> = pod["containers"][0]["env"]
        .as_array()
        .unwrap()
        .iter()
        .map(|env| [&env["name"], &env["value"]])
        .collect();
    assert_eq!(
        json!(pairs),
        json!([
            ["APP_NAME", "sampleapp"],
            ["ENVIRONMENT", "prod"],
            ["A", "1.10"],
            ["B", "007"],
            ["INSTANCE", "no"]
        ])
    );
}

#[test]
fn a_variable_comes_after_those_that_it_refers_to() {
    for (env, order) in [
        (
            "HOST: {value: db}, ADDRESS: {value: '$(HOST):5432'}",
            json!(["HOST", "ADDRESS"]),
        ),
        (
            "A: {value: '$(B)$(D)'}, B: {value: $(C)}, C: {value: c}, D: {value: d}",
            json!(["C", "B", "D", "A"]),
        ),
        (
            "A: {value: '$$(B) $(A) $(ELSEWHERE) $(B'}, B: {value: b}",
            json!(["A", "B"]),
        ),
        ("A: {value: $$$(B)}, B: {value: b}", json!(["B", "A"])),
    ] {
        let pod = pod_spec(&format!("mainContainer: {{env: {{{env}}}}}"));
        let names = pod["containers"][0]["env"]
            .as_array()
            .unwrap()
            .iter()
            .map(|variable| variable["name"].clone());
        assert_eq!(names.collect::<Value>(), order, "{env}");
    }
}

#[test]
fn a_key_with_no_value_takes_its_default() {
    let empty = "replicas:\nworkloadType:\nneedNamespace:\nuseBuiltInLabels:\nservices:\nselector:\npodMetadata:\n\
        schedulingStrategy:\nmainContainer:\n  env:\n  useBuiltInEnv:\n  args:\n";
    assert_eq!(rendered(empty).unwrap(), rendered("").unwrap());
}

#[test]
fn a_mistake_is_refused_with_its_cause() {
    for (yaml, words) in [
        (
            "replica: 2",
            "line 2: no field \"replica\" (did you mean \"replicas\"?)",
        ),
        ("workloadType: DaemonSet", "line 2"),
        ("---\nname: other", "image"),
        ("---\nimage: again", "two objects of kind Deployment"),
        ("name: Web_1", "is not a name"),
        ("schedulingStrategy: {resource: 4<cpu<2}", "above its limit"),
        ("schedulingStrategy: {resource: cpu=lots}", "not a quantity"),
        ("schedulingStrategy: {resource: gpu=1}", "no resource \"gpu\""),
        ("selector: {a: b}\npodMetadata: {labels: {a: c}}", "another value"),
        (
            "services: [{ports: [{port: 80, targetport: 81}]}]",
            r#"did you mean "targetPort""#,
        ),
        (
            "mainContainer: {env: {A: {value: $(B)}, B: {value: $(A)}}}",
            "in a circle among A, B",
        ),
        (
            "podMetadata:\n  labels:\u{A0}a",
            "line 3: write a plain space for the no-break space",
        ),
        ("sidecarContainers: [{name: main}]", "share a name"),
        ("volumes: [{name: v, volumeSource: {}}]", "give one of"),
        (
            "volumes: [{name: v, volumeSource: {emptyDir: {}}, mounts: [{container: mian, path: /v}]}]",
            "no container \"mian\"",
        ),
        (
            "mainContainer: {readinessProbe: {handler: {path: /}}}",
            "readinessProbe.handler",
        ),
        (
            "secrets: [{data: {a: not base64}}]",
            "secrets[0].data.a: not padded base64",
        ),
    ] {
        let complaint = rendered(yaml).unwrap_err().to_string();
        assert!(complaint.contains(words), "{yaml}: {complaint}");
    }
}
