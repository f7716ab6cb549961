//! What an agent can do: flat objects told apart by `action_type`.

use std::time::Duration;

use schemars::{JsonSchema, generate::SchemaSettings};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{
    objects::{cause::Cause, drain::Options, kinds::Kind},
    util::input::{self, Invalid},
};

pub const MAX_WAIT_SECONDS: f64 = 30.0;
pub const MAX_DRAIN_SECONDS: u16 = 15;
pub const MAX_LOG_LINES: u16 = 2000;

/// Declares each action's fields and an example, and from them the `Action` enum and its parser.
macro_rules! actions {
    ($(#[doc = $doc:literal] $tag:literal => $name:ident { $($fields:tt)* } like $example:tt)*) => {
        $(
            #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
            #[serde(deny_unknown_fields)]
            #[schemars(inline, !deny_unknown_fields)]
            pub struct $name { $($fields)* }
        )*

        #[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
        #[serde(tag = "action_type")]
        pub enum Action { $(#[doc = $doc] #[serde(rename = $tag)] $name($name)),* }

        impl Action {
            pub fn action_type(&self) -> &'static str {
                match self { $(Self::$name(_) => $tag),* }
            }

            /// One of each action, in the order of the schema's alternatives.
            pub fn examples() -> Vec<Value> {
                vec![$({
                    let mut example = json!($example);
                    example["action_type"] = $tag.into();
                    example
                }),*]
            }

            // serde's own tagged enums lose the path of a wrong field.
            fn decode(action_type: &str, fields: &Value) -> Result<Self, Invalid> {
                match action_type {
                    $($tag => input::decode(fields).map(Self::$name),)*
                    wrong => Err(Invalid::new("action_type", input::unknown("action", wrong, &[$($tag),*]))),
                }
            }
        }
    };
}

actions! {
    /// Sets the replica count of a Deployment or StatefulSet.
    "scale" => Scale { pub deployment: String, pub replicas: u16 }
    like {"deployment": "api", "replicas": 3}
    /// Deletes one pod.
    "delete_pod" => DeletePod { pub pod_name: String }
    like {"pod_name": "store-0"}
    /// Applies a strategic merge patch, as `kubectl patch` does.
    "patch" => Patch { pub resource_type: Kind, pub name: String, pub patch: Map<String, Value> }
    like {"resource_type": "configmap", "name": "settings", "patch": {"data": {"log-level": "debug"}}}
    /// Replaces a workload's pods, as `kubectl rollout restart` does.
    "rollout_restart" => RolloutRestart { pub deployment: String }
    like {"deployment": "api"}
    /// Creates or changes a workload's HorizontalPodAutoscaler.
    "set_hpa" => SetHpa {
        pub deployment: String,
        #[schemars(range(min = 1))]
        pub min_replicas: u16,
        #[schemars(range(min = 1))]
        pub max_replicas: u16,
        #[schemars(range(min = 1))]
        pub cpu_target_percent: u16,
    }
    like {"deployment": "api", "min_replicas": 2, "max_replicas": 6, "cpu_target_percent": 60}
    /// Cordons a node and evicts the namespace's pods from it.
    "drain_node" => DrainNode {
        pub node_name: String,
        /// Also evict pods that nothing would recreate.
        #[serde(default)]
        pub force: bool,
        /// Also evict pods whose emptyDir data would be lost.
        #[serde(default)]
        pub delete_emptydir_data: bool,
        /// When false, a DaemonSet's pod stops the drain. True by default.
        pub ignore_daemonsets: Option<bool>,
        /// Shortens longer grace periods.
        #[schemars(range(min = 1))]
        pub grace_period_seconds: Option<u16>,
        /// 15 by default.
        #[schemars(range(min = 1, max = MAX_DRAIN_SECONDS))]
        pub timeout_seconds: Option<u16>,
    }
    like {"node_name": "breakfix-worker"}
    /// Shows an object, its events and, for a workload, its revisions.
    "describe" => Describe { pub resource_type: Kind, pub name: String }
    like {"resource_type": "deployment", "name": "api"}
    /// Returns a workload to an earlier revision: by default the previous one, healthy or not.
    "rollout_undo" => RolloutUndo { pub deployment: String, pub revision: Option<u32> }
    like {"deployment": "api"}
    /// Reads a container's log.
    "logs" => Logs {
        pub pod_name: String,
        pub container: Option<String>,
        /// The log of the container's last run.
        pub previous: Option<bool>,
        /// Lines from the end; 200 by default.
        #[schemars(range(min = 1, max = MAX_LOG_LINES))]
        pub tail: Option<u16>,
    }
    like {"pod_name": "store-0", "tail": 50}
    /// Lists the objects of a kind, as `kubectl get -o wide` does.
    "list" => List { pub resource_type: Kind }
    like {"resource_type": "pods"}
    /// Deletes an object.
    "delete" => Delete { pub resource_type: Kind, pub name: String }
    like {"resource_type": "hpa", "name": "api"}
    /// Creates or updates objects by server-side apply.
    "apply" => Apply {
        /// An object, a List, or YAML text with one or more documents.
        #[schemars(extend("type" = ["object", "string"]))]
        pub manifest: Value,
    }
    like {"manifest": {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "notes"}, "data": {"a": "b"}}}
    /// Marks a node unschedulable.
    "cordon_node" => CordonNode { pub node_name: String }
    like {"node_name": "breakfix-worker"}
    /// Marks a node schedulable.
    "uncordon_node" => UncordonNode { pub node_name: String }
    like {"node_name": "breakfix-worker"}
    /// Lets time pass.
    "wait" => Wait {
        /// 5 by default.
        #[schemars(range(min = 0, max = MAX_WAIT_SECONDS))]
        pub seconds: Option<f64>,
    }
    like {"seconds": 2}
    /// Ends the episode and has it graded.
    "submit" => Submit {}
    like {}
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
        action.validate()?;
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

/// One action as a function that a language model can call.
pub struct ActionTool {
    pub name: String,
    pub description: String,
    /// A JSON Schema of the fields beside `action_type`, with no references.
    pub parameters: Value,
}

impl ActionTool {
    pub fn all() -> Vec<Self> {
        let (schema, diagnosis) = (inlined_schema::<Action>(), inlined_schema::<Diagnosis>());
        let tool = |alternative: &Value| {
            let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
            let mut properties = alternative["properties"].as_object().cloned().unwrap_or_default();
            let tag = properties.remove("action_type").unwrap_or_default();
            properties.insert("diagnosis".to_owned(), diagnosis.clone());
            let required = alternative["required"].as_array().into_iter().flatten();
            let required: Vec<&Value> = required.filter(|field| *field != "action_type").collect();
            Self {
                name: text(&tag["const"]),
                description: text(&alternative["description"]),
                parameters: json!({"type": "object", "properties": properties, "required": required}),
            }
        };
        schema["oneOf"].as_array().into_iter().flatten().map(tool).collect()
    }

    pub fn only_reads(&self) -> bool {
        matches!(self.name.as_str(), "describe" | "logs" | "list" | "wait")
    }
}

/// A schema that stands alone, since not every model's API follows `$ref`.
pub fn inlined_schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::default().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    schema.to_value()
}

impl Action {
    fn validate(&self) -> Result<(), Invalid> {
        match self {
            Self::SetHpa(hpa) if hpa.min_replicas == 0 => Err(Invalid::new("min_replicas", "must be at least 1")),
            Self::SetHpa(hpa) if hpa.max_replicas < hpa.min_replicas => {
                Err(Invalid::new("max_replicas", "must not be below min_replicas"))
            }
            Self::SetHpa(hpa) if hpa.cpu_target_percent == 0 => {
                Err(Invalid::new("cpu_target_percent", "must be at least 1"))
            }
            Self::Logs(Logs { tail: Some(tail), .. }) if !(1..=MAX_LOG_LINES).contains(tail) => {
                Err(Invalid::new("tail", format!("must be from 1 to {MAX_LOG_LINES}")))
            }
            Self::Wait(Wait { seconds: Some(seconds) }) if !(0.0..=MAX_WAIT_SECONDS).contains(seconds) => {
                Err(Invalid::new("seconds", format!("must be from 0 to {MAX_WAIT_SECONDS}")))
            }
            Self::DrainNode(DrainNode {
                timeout_seconds: Some(seconds),
                ..
            }) if !(1..=MAX_DRAIN_SECONDS).contains(seconds) => Err(Invalid::new(
                "timeout_seconds",
                format!("must be from 1 to {MAX_DRAIN_SECONDS}"),
            )),
            Self::DrainNode(DrainNode {
                grace_period_seconds: Some(0),
                ..
            }) => Err(Invalid::new("grace_period_seconds", "must be at least 1")),
            Self::Apply(apply) => apply.objects().map(drop),
            _ => Ok(()),
        }
    }

    /// Whether doing it twice leaves the cluster as doing it once does.
    pub fn is_idempotent(&self) -> bool {
        !matches!(
            self,
            Self::DeletePod(_) | Self::Delete(_) | Self::RolloutRestart(_) | Self::RolloutUndo(_)
        )
    }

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

impl Wait {
    pub fn duration(&self) -> Duration {
        Duration::try_from_secs_f64(self.seconds.unwrap_or(5.0)).unwrap_or_default()
    }
}

/// One object of an `apply`.
pub struct Manifest {
    pub kind: Kind,
    pub name: String,
    pub object: Value,
}

impl Apply {
    const MAX_OBJECTS: usize = 20;

    pub fn objects(&self) -> Result<Vec<Manifest>, Invalid> {
        let documents = match &self.manifest {
            Value::String(text) => input::documents(text.as_bytes()).map_err(|invalid| invalid.within("manifest"))?,
            other => vec![other.clone()],
        };
        let objects = input::flatten_lists(documents);
        if !(1..=Self::MAX_OBJECTS).contains(&objects.len()) {
            return Err(Invalid::new(
                "manifest",
                format!("must hold from 1 to {} objects", Self::MAX_OBJECTS),
            ));
        }
        objects
            .into_iter()
            .map(|object| Manifest::parse(object).map_err(|invalid| invalid.within("manifest")))
            .collect()
    }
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

impl From<&DrainNode> for Options {
    fn from(action: &DrainNode) -> Self {
        Self {
            removes_node: false,
            force: action.force,
            delete_local_data: action.delete_emptydir_data,
            stop_at_daemon_sets: action.ignore_daemonsets == Some(false),
            grace_limit: action.grace_period_seconds.map(u32::from),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_action_is_a_tool_whose_example_parses() {
        let (tools, examples) = (ActionTool::all(), Action::examples());
        assert_eq!(tools.len(), examples.len());
        for (tool, example) in tools.iter().zip(examples) {
            assert_eq!(Move::parse(&example).unwrap().action.action_type(), tool.name);
            assert!(
                !tool.description.is_empty() && !tool.parameters.to_string().contains("$ref"),
                "{}",
                tool.name
            );
            for field in example.as_object().unwrap().keys() {
                assert_eq!(
                    tool.parameters["properties"].get(field).is_some(),
                    field != "action_type",
                    "{field}"
                );
            }
        }
        assert_eq!(tools[0].parameters["required"], json!(["deployment", "replicas"]));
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
