//! The tools' names and schemas. Each action is a tool, made from the action's own type.

use std::sync::LazyLock;

use rmcp::model::{Tool, ToolAnnotations};
use serde_json::{Value, json};

use crate::{
    actions::tools::{ActionTool, tool_schema},
    episodes::types::ResetOptions,
    server::{agents::KEY_FIELD, service::live::FaultRequest},
};

#[derive(Clone, Copy, PartialEq)]
enum Effect {
    Reads,
    /// It changes something, and harms nothing that exists.
    Adds,
    Destroys,
}

pub static ALL: LazyLock<Vec<Tool>> = LazyLock::new(|| {
    use Effect::*;
    let object = |required: &[&str]| json!({"type": "object", "properties": {}, "required": required});
    let of_episode = || with(object(&[]), &["episode"]);
    let of_namespace = || with(object(&["namespace"]), &["namespace"]);
    let of_either = |more: &[&str]| with(with(object(&[]), &["episode", "namespace"]), more);
    let mut fault = with(tool_schema::<FaultRequest>(), &["namespace"]);
    fault["required"]
        .as_array_mut()
        .into_iter()
        .for_each(|required| required.push("namespace".into()));
    let reset = with(tool_schema::<ResetOptions>(), &[KEY_FIELD]);
    let mut tools = vec![
        tool(
            "list_scenarios",
            Reads,
            "Lists the scenarios that an episode can play.",
            object(&[]),
        ),
        tool(
            "reset",
            Adds,
            "Starts an episode: a broken app in a new namespace.",
            reset,
        ),
        tool(
            "observe",
            Reads,
            "Shows an episode or a live namespace, problems first. Free.",
            of_either(&["format"]),
        ),
        tool(
            "get_episode",
            Reads,
            "Shows an episode's phase, steps and result.",
            of_episode(),
        ),
        tool(
            "end_episode",
            Destroys,
            "Gives an episode up, and deletes its namespace.",
            of_episode(),
        ),
        tool(
            "health",
            Reads,
            "Judges each workload of a live namespace.",
            of_namespace(),
        ),
        tool(
            "diagnose",
            Reads,
            "Finds a live namespace's root causes, and proposes repairs.",
            of_namespace(),
        ),
        tool("list_faults", Reads, "Lists a live namespace's faults.", of_namespace()),
        tool(
            "inject_fault",
            Destroys,
            "Causes a real failure in a live namespace, until its deadline.",
            fault,
        ),
        tool(
            "abort_fault",
            Adds,
            "Ends a fault early, and undoes it.",
            with(object(&["namespace", "name"]), &["namespace", "name"]),
        ),
    ];
    for action in ActionTool::all() {
        let effect = if action.only_reads() { Reads } else { Destroys };
        let in_episodes_only = matches!(action.name.as_str(), "wait" | "submit");
        let places: &[&str] = if in_episodes_only {
            &["episode"]
        } else {
            &["episode", "namespace", "dry_run"]
        };
        tools.push(tool(
            &action.name,
            effect,
            &action.description,
            with(action.parameters, places),
        ));
    }
    tools
});

fn with(mut schema: Value, arguments: &[&str]) -> Value {
    let text = |description: &str| json!({"type": "string", "description": description});
    for &name in arguments {
        schema["properties"][name] = match name {
            "episode" => text("The id that reset returned. An episode's own token may leave it out."),
            "namespace" => text("A live namespace."),
            KEY_FIELD => text("Leave it out, or give a random UUID. Resets with the same key get the same episode."),
            "name" => text("The fault's name."),
            "format" => json!({"type": "string", "enum": ["text", "json"], "description": "text by default."}),
            _ => json!({"type": "boolean", "description": "In a live namespace: check it, and change nothing."}),
        };
    }
    schema
}

fn tool(name: &str, effect: Effect, description: &str, schema: Value) -> Tool {
    let hints = ToolAnnotations::new()
        .read_only(effect == Effect::Reads)
        .destructive(effect == Effect::Destroys);
    Tool::new(
        name.to_owned(),
        description.to_owned(),
        schema.as_object().cloned().unwrap_or_default(),
    )
    .with_annotations(hints.open_world(false))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_type_is_one_string_and_nothing_refers_elsewhere() {
        fn walk(schema: &Value, path: &str) {
            assert!(schema["type"].is_null() || schema["type"].is_string(), "{path}");
            assert!(schema["type"] != "null" && schema["$ref"].is_null(), "{path}");
            assert!(
                !schema["enum"].as_array().is_some_and(|all| all.contains(&Value::Null)),
                "{path}"
            );
            let fields = schema["properties"].as_object().into_iter().flatten();
            fields.for_each(|(name, field)| walk(field, &format!("{path}.{name}")));
            let choices = ["anyOf", "oneOf", "allOf"].map(|word| schema[word].as_array());
            let inner = ["items", "additionalProperties"].map(|word| schema.get(word));
            (choices
                .into_iter()
                .flatten()
                .flatten()
                .chain(inner.into_iter().flatten()))
            .for_each(|it| walk(it, path));
        }
        ALL.iter().for_each(|tool| walk(&json!(*tool.input_schema), &tool.name));
    }

    #[test]
    fn names_are_unique_and_no_action_has_a_field_that_says_where() {
        assert_eq!(
            ALL.iter()
                .map(|tool| &tool.name)
                .collect::<std::collections::HashSet<_>>()
                .len(),
            ALL.len()
        );
        for action in ActionTool::all() {
            assert!(
                ["episode", "namespace", "dry_run"]
                    .iter()
                    .all(|name| action.parameters["properties"][name].is_null())
            );
        }
    }
}
