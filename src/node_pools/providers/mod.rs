//! Where a pool's nodes come from, and where they go.
//!
//! A provider is one file that implements [`Provider`], and one line in `register!`. The values of `spec.provider`,
//! the provider's own field in the spec and that field's CEL rule are generated from the line.

mod autoscaler;
mod standby;
mod webhook;

use anyhow::Result;
use async_trait::async_trait;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};
use serde_json::json;
pub use standby::unpark;
use tokio::time::Instant;

use super::{
    crd::{MachineType, NodePool},
    rules::Supply,
};
use crate::cluster::{Cluster, node_ops::NodeOps};

#[derive(Clone, Copy)]
pub struct NodeRequest<'a> {
    pub cluster: &'a Cluster,
    pub pool: &'a NodePool,
    pub node: &'a NodeOps<'a>,
    pub machine: &'a MachineType,
    pub deadline: Instant,
}

/// `add` and `remove` may be called again after a crash, and must then do no harm.
#[async_trait]
pub trait Provider: Sync {
    /// All that the planner knows of a provider.
    fn supply(&self) -> Supply;
    /// Returns once the Node exists and may be scheduled on. It need not be Ready yet.
    async fn add(&self, request: NodeRequest<'_>) -> Result<()>;
    /// Takes away a node that has been drained, or that never came up.
    async fn remove(&self, request: NodeRequest<'_>) -> Result<()>;
}

/// Each line is `Name => provider`. A provider with settings adds `{ field: Type }`.
macro_rules! register {
    ($($name:ident => $provider:path $({ $field:ident: $settings:ty })?,)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
        #[serde(rename_all = "lowercase")]
        pub enum ProviderName {
            $($name,)+
        }

        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(rename_all = "camelCase")]
        pub struct ProviderSettings {
            $($(
                #[serde(skip_serializing_if = "Option::is_none")]
                pub $field: Option<$settings>,
            )?)+
        }

        const SETTINGS_FIELDS: &[(ProviderName, &str)] = &[$($((ProviderName::$name, stringify!($field)),)?)+];

        pub fn provider(name: ProviderName) -> &'static dyn Provider {
            match name {
                $(ProviderName::$name => &$provider,)+
            }
        }
    };
}

register! {
    Standby => standby::Standby,
    Webhook => webhook::Webhook { webhook: webhook::Settings },
    Autoscaler => autoscaler::Autoscaler { autoscaler: autoscaler::Settings },
}

/// Gives the spec's schema a CEL rule for each provider with settings: it needs them, and no other takes them.
pub fn require_settings(spec: &mut Schema) {
    let rules = SETTINGS_FIELDS.iter().map(|(name, field)| {
        let name = json!(name);
        let name = name.as_str().unwrap_or_default();
        json!({
            "rule": format!("(self.provider == '{name}') == has(self.{field})"),
            "message": format!("provider {name} needs spec.{field}, and no other takes it"),
        })
    });
    spec.insert("x-kubernetes-validations".to_owned(), rules.collect());
}

#[cfg(test)]
mod tests {
    use kube::CustomResourceExt;
    use serde_json::Value;

    use super::*;
    use crate::testing::released;

    #[test]
    fn the_generated_schema_has_the_settings_and_the_rules_of_the_release() {
        let spec = |crd: &Value| crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"].clone();
        let crds: Vec<Value> = serde_json::from_slice(&released::read("crds.json")).unwrap();
        let old = crds.iter().find(|crd| crd["spec"]["names"]["kind"] == "NodePool");
        let (old, new) = (spec(old.unwrap()), spec(&json!(NodePool::crd())));
        let rules = |spec: &Value| spec["x-kubernetes-validations"].as_array().unwrap().clone();
        for rule in rules(&old) {
            assert!(rules(&new).iter().any(|found| found["rule"] == rule["rule"]), "{rule}");
        }
        assert_eq!(new["required"], old["required"]);
        assert_eq!(new["properties"]["webhook"]["required"], json!(["url"]));
    }
}
