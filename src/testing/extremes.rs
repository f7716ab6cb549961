//! Every kind, with extreme values in every field, is read and goes through the rules.

use std::{borrow::Cow, collections::BTreeMap};

use k8s_openapi::api::{
    apps::v1::{ControllerRevision, Deployment, ReplicaSet, StatefulSet},
    autoscaling::v2::HorizontalPodAutoscaler,
    batch::v1::{CronJob, Job},
    coordination::v1::Lease,
    core::v1::{
        ConfigMap, Event, Namespace, Node, PersistentVolume, PersistentVolumeClaim, Pod, ResourceQuota, Secret,
        Service, ServiceAccount,
    },
    discovery::v1::EndpointSlice,
    networking::v1::NetworkPolicy,
    policy::v1::PodDisruptionBudget,
    rbac::v1::RoleBinding,
    storage::v1::StorageClass,
};
use kube::{CustomResourceExt, api::DynamicObject};
use proptest::prelude::*;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{
    cluster::readable::*,
    diagnosis::{
        self,
        rules::{DiagnosisInput, Measurements, Memory},
    },
    episodes::{crd::Episode, grading},
    faults::crd::Fault,
    node_pools::crd::NodePool,
    objects::{
        scaler::StackableScaler,
        snapshot::{Cached, History, Objects, Probes, UsageSamples},
    },
    observation,
    remediation::crd::RemediationPolicy,
    scenarios::crd::Scenario,
    util::clock::Time,
};

const LAST_DAY: &str = "9999-12-31T23:59:59Z";

/// The values with which every field of an object is filled.
#[derive(Clone, Copy)]
struct Extreme {
    date: &'static str,
    quantity: &'static str,
    duration: &'static str,
    highest: bool,
}

/// The dates are as Go writes them. An offset in the request can carry one over either end of the four-digit years.
const EXTREMES: [Extreme; 6] = [
    Extreme {
        date: LAST_DAY,
        quantity: "9223372036854775807",
        duration: "999999h999999h999999h",
        highest: true,
    },
    Extreme {
        date: "10000-01-01T23:58:59.999999Z",
        quantity: "10e399",
        duration: "999999h",
        highest: true,
    },
    Extreme {
        date: "292277026596-12-04T15:30:07Z",
        quantity: "999E",
        duration: "1ms",
        highest: true,
    },
    Extreme {
        date: "9999-12-30T22:00:00Z",
        quantity: "1n",
        duration: "0s",
        highest: false,
    },
    Extreme {
        date: "0000-01-01T00:00:00Z",
        quantity: "0",
        duration: "0ms0h",
        highest: false,
    },
    Extreme {
        date: "-0001-12-31T00:01:00Z",
        quantity: "-8Ei",
        duration: "0s",
        highest: false,
    },
];

impl Extreme {
    /// An object with every field of the schema, and in each struct one that no version has.
    fn fill(self, schema: &Value, root: &Value) -> Value {
        if let Some(reference) = schema["$ref"].as_str() {
            let named = root.pointer(reference.trim_start_matches('#')).unwrap();
            return if reference.ends_with("Quantity") {
                json!(self.quantity)
            } else {
                self.fill(named, root)
            };
        }
        if let Some(first) = schema["enum"].get(0) {
            return first.clone();
        }
        let bound = schema[if self.highest { "maximum" } else { "minimum" }].as_f64();
        match (schema["type"].as_str(), schema["format"].as_str()) {
            (_, Some("date-time")) => json!(self.date),
            (_, Some("byte")) => json!("eA=="),
            (Some("string"), _) if schema["pattern"].to_string().contains("ms|s") => json!(self.duration),
            (Some("string"), _) => json!("x"),
            (Some("boolean"), _) => json!(self.highest),
            (Some("number"), _) => json!(bound.unwrap_or(f64::MAX)),
            (Some("integer"), Some("int64")) => json!(bound.map_or(self.pick(i64::MIN, i64::MAX), |at| at as i64)),
            (Some("integer") | None, _) => json!(bound.map_or(self.pick(i32::MIN, i32::MAX), |at| at as i32)),
            (Some("array"), _) => json!([self.fill(&schema["items"], root), self.fill(&schema["items"], root)]),
            _ => self.fill_object(schema, root),
        }
    }

    fn pick<T>(self, lowest: T, highest: T) -> T {
        if self.highest { highest } else { lowest }
    }

    fn fill_object(self, schema: &Value, root: &Value) -> Value {
        if schema["additionalProperties"].is_object() {
            let value = self.fill(&schema["additionalProperties"], root);
            return json!({"cpu": value, "memory": value});
        }
        let fields = schema["properties"].as_object().cloned().unwrap_or_default();
        let is_resource = fields.contains_key("metadata");
        let wanted = fields
            .iter()
            .filter(|(name, _)| !(is_resource && ["apiVersion", "kind"].contains(&name.as_str())));
        let mut object: Value = wanted
            .map(|(name, field)| (name.clone(), self.fill(field, root)))
            .collect();
        // The API server drops a custom resource's unknown fields.
        if root.get("$defs").is_some() {
            object["fieldOfALaterVersion"] = json!({"time": LAST_DAY, "list": [null, 1e300]});
        }
        object
    }

    /// Read as an item of a list, and in a watch event.
    fn read<K: DeserializeOwned>(object: &Value, dates: Dates) -> K {
        let within = |wrapped: Value, pointer: &str| {
            let read: Value = serde_json::from_str(&rewrite(&wrapped.to_string(), dates)).unwrap();
            serde_path_to_error::deserialize(read.pointer(pointer).unwrap())
                .unwrap_or_else(|error| panic!("{}: {error}", std::any::type_name::<K>()))
        };
        let _: K = within(json!({"items": [object]}), "/items/0");
        within(json!({"type": "ADDED", "object": object}), "/object")
    }

    fn built_in<K: JsonSchema + DeserializeOwned>(self) -> Vec<K> {
        let schema = schemars::schema_for!(K).to_value();
        let mut object = self.fill(&schema, &schema);
        let _: DynamicObject = Self::read(&object, Dates::OutsideSpec);
        // So that the rules find each workload's pods and Services, and take none of them for deleted.
        object["metadata"]["deletionTimestamp"] = Value::Null;
        object["metadata"]["ownerReferences"] = Value::Null;
        if let Some(expressions) = object.pointer_mut("/spec/selector/matchExpressions") {
            *expressions = Value::Null;
        }
        vec![Self::read(&object, Dates::All)]
    }

    fn custom<K: CustomResourceExt + DeserializeOwned>(self) -> Vec<K> {
        let schema = &json!(K::crd())["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        let metadata = json!({"name": "x", "managedFields": [{"time": self.date}]});
        let spec = Self { date: LAST_DAY, ..self }.fill(&schema["properties"]["spec"], schema);
        vec![Self::read(
            &json!({"metadata": metadata, "spec": spec}),
            Dates::InMetadata,
        )]
    }
}

#[test]
fn every_kind_is_read_with_extreme_values_in_every_field() {
    for extreme in EXTREMES {
        macro_rules! read {
            ($how:ident: $($kind:ty),*) => { $(extreme.$how::<$kind>();)* };
        }
        read!(built_in: Namespace, CronJob, Job, Lease, PersistentVolume, PersistentVolumeClaim, Secret);
        read!(built_in: ServiceAccount, NetworkPolicy, PodDisruptionBudget, RoleBinding, StorageClass);
        read!(built_in: Node, Pod, Deployment, StatefulSet, Service, EndpointSlice, ConfigMap, Event);
        read!(built_in: HorizontalPodAutoscaler, ReplicaSet, ControllerRevision, ResourceQuota);
        read!(custom: Episode, Fault, RemediationPolicy, NodePool, StackableScaler, Scenario);
    }
}

#[test]
fn the_rules_do_not_overflow_on_extreme_values() {
    for extreme in EXTREMES {
        let objects = Objects {
            nodes: extreme.built_in(),
            pods: extreme.built_in(),
            deployments: extreme.built_in(),
            statefulsets: extreme.built_in(),
            services: extreme.built_in(),
            configmaps: extreme.built_in(),
            hpas: extreme.built_in(),
            scalers: extreme.custom(),
            events: extreme.built_in(),
            history: History {
                replica_sets: extreme.built_in(),
                controller_revisions: extreme.built_in(),
                quotas: extreme.built_in(),
                ..History::default()
            },
        };
        let (mut snapshot, history) = objects.split();
        snapshot.endpoint_slices = extreme.built_in().into_iter().map(Cached::share).collect();
        let (usage, now) = (UsageSamples::default(), Time::from_millis(1_800_000_000_000));

        let seen = observation::build(&snapshot, &usage, &Probes::default(), Time::default());
        assert_eq!(
            (seen.pods.len(), seen.deployments.len(), seen.statefulsets.len()),
            (1, 1, 1)
        );
        assert!(observation::text::render(&seen).contains("deployment/x"));
        // A client of the API must be able to read what it is sent.
        serde_json::from_value::<crate::observation::types::Observation>(json!(seen)).unwrap();

        let reading = grading::read(
            &BTreeMap::from([("x".to_owned(), 2)]),
            &Default::default(),
            &snapshot,
            &[],
            now,
        );
        assert!((0.0..=1.0).contains(&reading.potential));
        let memory = Memory::default();
        let mut case = DiagnosisInput::new(&snapshot, &history, &memory, now);
        case.measured = Measurements::of_usage(&snapshot, &usage);
        diagnosis::rules::diagnose(&case, "x");
    }
}

fn rewritten(object: &Value, dates: Dates) -> Value {
    serde_json::from_str(&rewrite(&object.to_string(), dates)).unwrap()
}

#[test]
fn what_is_put_back_and_what_is_only_text_stay_exact() {
    let stamp = json!({"creationTimestamp": LAST_DAY});
    let object = json!({
        "metadata": {"annotations": stamp, "managedFields": [{"time": LAST_DAY}]},
        "data": stamp,
        "spec": {"template": {"metadata": stamp, "spec": {"containers": [{"args": [LAST_DAY], "name": LAST_DAY}]}}},
        "status": {"objects": [{"metadata": stamp}]},
    });
    let clamped = |pointers: &[&str]| {
        let mut expected = object.clone();
        pointers
            .iter()
            .for_each(|at| *expected.pointer_mut(at).unwrap() = json!("9999-12-30T22:00:00Z"));
        expected
    };
    let all = [
        "/metadata/managedFields/0/time",
        "/status/objects/0/metadata/creationTimestamp",
        "/spec/template/metadata/creationTimestamp",
    ];
    assert_eq!(rewritten(&object, Dates::InMetadata), clamped(&all[..1]));
    assert_eq!(rewritten(&object, Dates::OutsideSpec), clamped(&all[..2]));
    assert_eq!(rewritten(&object, Dates::All), clamped(&all));
}

#[test]
fn a_condition_without_a_time_and_odd_raw_json_are_read() {
    let deep = format!(r#"{}{{"a":"}}"}}{}"#, r#"{"f:a":"#.repeat(9000), "}".repeat(9000));
    for raw in [&deep, r#"{"\ud800":"\udfff"}"#, r#"{"a":-1e999}"#] {
        let service = format!(
            r#"{{"metadata": {{"managedFields": [{{"fieldsV1": {raw}}}], "name": "web"}},
                "status": {{"conditions": [{{"lastTransitionTime": null}}]}}}}"#
        );
        assert!(serde_json::from_str::<Service>(&service).is_err());
        let read: Service = serde_json::from_str(&rewrite(&service, Dates::All)).unwrap();
        assert_eq!(read.metadata.name.unwrap(), "web");
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn ordinary_json_is_left_as_it_is(key in ".*", text in r#"[\x00-\x7fé😀]*"#, number in any::<i64>()) {
        let json = json!({"metadata": {"time": text, key: [text, number, null, true, 0.5]}}).to_string();
        prop_assert!(matches!(rewrite(&json, Dates::All), Cow::Borrowed(_)));
    }

    #[test]
    fn broken_json_is_not_made_whole(text in r#"[\[\]{}":,\\nule9é -]{0,200}"#) {
        let cut_short = format!("{}{text}\u{1}", "[".repeat(95));
        prop_assert!(serde_json::from_str::<Value>(&rewrite(&cut_short, Dates::All)).is_err());
    }
}
