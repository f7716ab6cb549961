//! The requests that a scenario declares.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::util::input::Invalid;

/// The requests that the prober sends for as long as an episode runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Traffic {
    /// A nonce is PUT here, under a new last path segment.
    pub write: Option<ServiceRequest>,
    /// And must come back from a GET of the same segment, sent to the workload's own pods.
    pub read: Option<PodRequest>,
    /// Where a nonce can be PUT straight into the store, for a scenario that starts broken.
    pub seed: Option<ServiceRequest>,
    /// GETs that must succeed, for a round trip to count.
    #[serde(default)]
    pub require: Vec<ServiceRequest>,
    /// GETs that only measure other Services' error rate and latency.
    #[serde(default)]
    pub sample: Vec<ServiceRequest>,
}

impl Traffic {
    pub fn check(&self) -> Result<(), Invalid> {
        match self.entry() {
            _ if self.write.is_some() != self.read.is_some() => Err(Invalid::new("", "write and read go together")),
            None => Err(Invalid::new(
                "",
                "give write and read, or at least one request under require",
            )),
            Some(_) => Ok(()),
        }
    }

    /// The request that stands for users'.
    pub fn entry(&self) -> Option<&ServiceRequest> {
        self.write.as_ref().or(self.require.first())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ServiceRequest {
    pub service: String,
    #[serde(default = "crate::objects::schema::http_port")]
    pub port: i32,
    #[serde(default = "crate::objects::schema::root_path")]
    pub path: String,
    /// Text that the answer must hold.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub contains: Option<String>,
    /// Sent as `Authorization: Bearer`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bearer: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PodRequest {
    pub workload: String,
    pub port: i32,
    pub path: String,
}
