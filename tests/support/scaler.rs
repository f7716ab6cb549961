//! A StackableScaler, through kubectl.

use serde_json::{Value, json};

use crate::support::*;

const RETRY: &str = "autoscaling.stackable.tech/retry";

pub struct Scaler {
    pub namespace: String,
    name: &'static str,
}

impl Scaler {
    pub fn of(namespace: &str, name: &'static str) -> Self {
        Self {
            namespace: namespace.to_owned(),
            name,
        }
    }

    pub fn kubectl(&self, verb: &str, rest: &str) -> Ran {
        kubectl(&format!(
            "{verb} stackablescaler {} -n {} {rest}",
            self.name, self.namespace
        ))
    }

    pub fn scale(&self, replicas: i64) {
        self.kubectl("scale", &format!("--replicas {replicas}")).ok();
    }

    pub fn patch(&self, spec: Value) {
        self.kubectl("patch", &format!("--type merge -p {}", json!({"spec": spec})))
            .ok();
    }

    pub fn status(&self) -> Value {
        self.kubectl("get", "-o json").json()["status"].clone()
    }

    #[track_caller]
    pub fn reaches(&self, state: &str, replicas: i64) -> Value {
        eventually(
            120,
            || self.status(),
            |status| status["state"]["state"] == state && status["replicas"] == replicas,
        )
    }

    #[track_caller]
    pub fn has_condition(&self, name: &str, reason: &str) {
        let has = |status: &Value| {
            status["conditions"]
                .as_array()
                .into_iter()
                .flatten()
                .any(|found| found["type"] == name && found["reason"] == reason)
        };
        eventually(60, || self.status(), has);
    }

    #[track_caller]
    pub fn retry(&self) {
        self.kubectl("annotate", &format!("{RETRY}=true")).ok();
        eventually(
            30,
            || self.kubectl("get", "-o json").json()["metadata"]["annotations"][RETRY].clone(),
            Value::is_null,
        );
    }

    /// The reasons of its Events, in order.
    pub fn history(&self) -> Vec<String> {
        let events = get(&format!(
            "events -n {} --field-selector involvedObject.kind=StackableScaler",
            self.namespace
        ));
        let mut events: Vec<&Value> = items(&events["items"])
            .iter()
            .filter(|event| event["involvedObject"]["name"] == self.name)
            .collect();
        events.sort_by_key(|event| text(&event["eventTime"]));
        events.iter().map(|event| text(&event["reason"]).to_owned()).collect()
    }

    pub fn workload_replicas(&self) -> Value {
        get(&format!("statefulset {} -n {}", self.name, self.namespace))["spec"]["replicas"].clone()
    }
}
