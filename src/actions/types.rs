//! What an agent can do: flat objects told apart by `action_type`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use super::{
    apply::Apply, delete_pod::DeletePod, drain_node::DrainNode, patch::Patch, registry::Action,
    rollout_restart::RolloutRestart, rollout_undo::RolloutUndo, scale::Scale, uncordon_node::UncordonNode,
};
use crate::{
    objects::{cause::Cause, kinds::Kind},
    util::input::{self, Invalid},
};

/// What an action does to the cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Read,
    /// Doing it twice leaves the cluster as doing it once does.
    Repeatable,
    /// It is never sent again after an interruption.
    Once,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Namespace,
    Node,
    /// It has no meaning in a live namespace.
    Episode,
}

/// The object of the namespace that an action names, and that must exist. Scenarios' repairs are checked by it.
pub enum Target<'a> {
    None,
    /// In the field `deployment`.
    Workload(&'a str),
    /// In the field `pod_name`.
    Pod(&'a str),
    /// In the fields `resource_type` and `name`.
    Object(Kind, &'a str),
}

/// The agent's account of what is wrong. It is kept with the step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Diagnosis {
    /// As `Kind/name`.
    #[schemars(length(max = 300))]
    pub object: String,
    #[schemars(length(max = 300), description = format!("One of: {}.", Cause::names().join(", ")))]
    pub cause: String,
}

/// An action, with what any action may carry.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[schemars(extend("examples" = Action::examples()))]
pub struct Move {
    #[serde(flatten)]
    pub action: Action,
    pub diagnosis: Option<Diagnosis>,
}

impl Move {
    pub fn parse(value: &Value) -> Result<Self, Invalid> {
        let mut fields = value
            .as_object()
            .ok_or_else(|| Invalid::new("", "expected an object"))?
            .clone();
        let Some(Value::String(action_type)) = fields.remove("action_type") else {
            return Err(Invalid::new("action_type", "this field is required, and is a string"));
        };
        // OpenEnv's clients add this to every action.
        fields.remove("metadata");
        let diagnosis = fields.remove("diagnosis").filter(|diagnosis| !diagnosis.is_null());
        let diagnosis = diagnosis.map(|diagnosis| Diagnosis::parse(&diagnosis)).transpose()?;
        let action = Action::decode(&action_type, &Value::Object(fields))?;
        Ok(Self { action, diagnosis })
    }
}

impl Diagnosis {
    fn parse(value: &Value) -> Result<Self, Invalid> {
        let diagnosis: Self = input::decode(value).map_err(|invalid| invalid.within("diagnosis"))?;
        if diagnosis.object.chars().count().max(diagnosis.cause.chars().count()) > 300 {
            return Err(Invalid::new(
                "diagnosis",
                "object and cause are at most 300 characters each",
            ));
        }
        Ok(diagnosis)
    }
}

impl Action {
    /// A few words for the episode's record. Never a patch or a manifest, which may hold a Secret's values.
    pub fn summary(&self) -> String {
        let fields = serde_json::to_value(self).unwrap_or_default();
        let named = [
            "resource_type",
            "name",
            "deployment",
            "pod_name",
            "node_name",
            "replicas",
            "revision",
        ];
        let words = named.into_iter().filter_map(|field| match &fields[field] {
            Value::Null => None,
            Value::String(text) => Some(input::clip(text, 80)),
            other => Some(other.to_string()),
        });
        std::iter::once(self.action_type().to_owned())
            .chain(words)
            .collect::<Vec<String>>()
            .join(" ")
    }
}

/// One object of an `apply`.
pub struct Manifest {
    pub kind: Kind,
    pub name: String,
    pub object: Value,
}

impl Manifest {
    pub fn parse(object: Value) -> Result<Self, Invalid> {
        let required = |field: &str, text: &Value| {
            text.as_str()
                .map(str::to_owned)
                .ok_or_else(|| Invalid::new(field, "this field is required"))
        };
        let kind = required("kind", &object["kind"])?
            .parse()
            .map_err(|message| Invalid::new("kind", message))?;
        Ok(Self {
            kind,
            name: required("metadata.name", &object["metadata"]["name"])?,
            object,
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::actions::tools::ActionTool;

    #[test]
    fn only_deletions_rollouts_and_programs_are_not_repeated_and_five_tools_only_read() {
        let once = Action::EFFECTS.iter().filter(|(_, effect)| *effect == Effect::Once);
        assert_eq!(
            Vec::from_iter(once.map(|(name, _)| *name)),
            ["delete_pod", "rollout_restart", "rollout_undo", "delete", "exec"]
        );
        let readers = ActionTool::all().into_iter().filter(ActionTool::only_reads);
        assert_eq!(
            Vec::from_iter(readers.map(|tool| tool.name)),
            ["describe", "logs", "list", "query_metrics", "wait"]
        );
    }

    #[test]
    fn a_malformed_action_names_the_field() {
        for (action, field) in [
            (json!("scale"), ""),
            (json!({}), "action_type"),
            (json!({"action_type": "scael"}), "action_type"),
            (json!({"action_type": "scale", "deployment": "api"}), "replicas"),
            (
                json!({"action_type": "scale", "deployment": "api", "replicas": -1}),
                "replicas",
            ),
            (
                json!({"action_type": "scale", "deployment": "api", "replicas": "2"}),
                "replicas",
            ),
            (json!({"action_type": "submit", "namespace": "x"}), "namespace"),
            (
                json!({"action_type": "list", "resource_type": "namespaces"}),
                "resource_type",
            ),
            (
                json!({"action_type": "patch", "resource_type": "po", "name": "a", "patch": []}),
                "patch",
            ),
            (json!({"action_type": "wait", "seconds": 31}), "seconds"),
            (json!({"action_type": "logs", "pod_name": "a", "tail": 0}), "tail"),
            (
                json!({"action_type": "apply", "manifest": "kind: Pod"}),
                "manifest.metadata.name",
            ),
            (json!({"action_type": "apply", "manifest": ""}), "manifest"),
            (
                json!({"action_type": "submit", "diagnosis": {"object": "a"}}),
                "diagnosis.cause",
            ),
            (
                json!({"action_type": "set_hpa", "deployment": "a", "min_replicas": 3, "max_replicas": 2,
                    "cpu_target_percent": 50}),
                "max_replicas",
            ),
        ] {
            assert_eq!(Move::parse(&action).unwrap_err().field, field, "{action}");
        }
    }

    #[test]
    fn any_action_may_carry_a_diagnosis_and_metadata() {
        let parsed = Move::parse(&json!({"action_type": "submit", "metadata": {},
            "diagnosis": {"object": "Deployment/api", "cause": "memory-limit"}}))
        .unwrap();
        assert_eq!(parsed.diagnosis.unwrap().cause, "memory-limit");
    }

    #[test]
    fn a_summary_leaves_out_the_patch() {
        let patch = json!({"action_type": "patch", "resource_type": "secret", "name": "db",
            "patch": {"stringData": {"password": "hunter2"}}});
        assert_eq!(Move::parse(&patch).unwrap().action.summary(), "patch Secret db");
    }
}
