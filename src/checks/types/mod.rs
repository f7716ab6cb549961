//! The requests that a scenario declares.

mod assertion;
mod load;
mod request;
mod store;
mod tally;

use std::time::Duration;

pub use assertion::{Assertion, Otherwise, SecretKey, Setting, Sql};
pub use load::{Load, MAX_RATE};
pub use request::{ServiceRequest, fill};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use store::{Effect, PodRequest, SqlRead, TcpRead};
pub use tally::{Judged, Reading, Tally};

use crate::util::{
    clock::Time,
    input::{Invalid, each},
};

/// The requests that the prober sends for as long as an episode runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Traffic {
    /// Writes a nonce. By default it is PUT under a new last path segment.
    pub write: Option<ServiceRequest>,
    /// Reads it back from the store's own pods.
    pub read: Option<PodRequest>,
    /// Where a nonce can be written straight into the store, for a scenario that starts broken.
    pub seed: Option<ServiceRequest>,
    /// Requests that must succeed, for a round trip to count.
    #[serde(default)]
    pub require: Vec<ServiceRequest>,
    /// Requests that only measure other Services' error rate and latency.
    #[serde(default)]
    pub sample: Vec<ServiceRequest>,
    /// What each write must cause elsewhere, once.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub effects: Vec<Effect>,
}

impl Traffic {
    pub fn check(&self) -> Result<(), Invalid> {
        if self.write.is_some() != self.read.is_some() {
            return Err(Invalid::new("", "write and read go together"));
        }
        if self.entry().is_none() {
            return Err(Invalid::new(
                "",
                "give write and read, or at least one request under require",
            ));
        }
        if self.write.is_none() && !self.effects.is_empty() {
            return Err(Invalid::new("effects", "only a write has effects"));
        }
        for (field, request) in [("write", &self.write), ("seed", &self.seed)] {
            (request.iter().try_for_each(ServiceRequest::check_as_a_write)).map_err(|invalid| invalid.within(field))?;
        }
        (self.read.iter().try_for_each(PodRequest::check)).map_err(|invalid| invalid.within("read"))?;
        each("require", &self.require, ServiceRequest::check)?;
        each("sample", &self.sample, ServiceRequest::check)?;
        each("effects", &self.effects, Effect::check).map(drop)
    }

    /// The request that stands for users'.
    pub fn entry(&self) -> Option<&ServiceRequest> {
        self.write.as_ref().or(self.require.first())
    }
}

/// What is kept of a round trip for longer than its reason.
#[derive(Clone, Copy, Debug)]
pub struct RoundTrip {
    pub sent_at: Time,
    pub latency: Duration,
    pub succeeded: bool,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::object;

    #[test]
    fn traffic_that_could_not_show_a_write_is_refused_by_field() {
        let good = json!({"write": {"service": "a"}, "read": {"workload": "b", "port": 1, "path": "/"}});
        let read = |protocol: &str, fields| json!({"workload": "b", "port": 1, protocol: fields});
        object::<Traffic>(good.clone()).check().unwrap();
        for (field, value, blamed) in [
            ("write", json!({"service": "a", "body": "{key}"}), "write"),
            ("write", json!({"service": "a", "method": "P T"}), "write.method"),
            (
                "write",
                json!({"service": "a", "headers": {"a b": "c"}}),
                "write.headers",
            ),
            (
                "write",
                json!({"service": "a", "basic": "a:b", "bearer": "c"}),
                "write.basic",
            ),
            ("read", json!({"workload": "b", "port": 1}), "read"),
            ("read", read("sql", json!({"user": "a", "query": "select 1"})), "read"),
            (
                "read",
                read("redis", json!({"command": ["ECHO", "{key}{value}"]})),
                "read",
            ),
            (
                "read",
                read("tcp", json!({"send": "get {key}", "until": ""})),
                "read.tcp.until",
            ),
            (
                "effects",
                json!([{"workload": "c", "port": 1, "path": "/all"}]),
                "effects[0].path",
            ),
        ] {
            let mut bad = good.clone();
            bad[field] = value;
            assert_eq!(object::<Traffic>(bad).check().unwrap_err().field, blamed);
        }
    }
}
