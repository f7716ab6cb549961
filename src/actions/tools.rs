//! The actions as functions that a language model can call.

use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde::Serialize;
use serde_json::{Value, json};

use super::types::{Action, Diagnosis, Effect};

#[derive(Serialize, JsonSchema)]
pub struct ActionTool {
    /// The action's `action_type`.
    pub name: String,
    pub description: String,
    /// A JSON Schema of the other fields. It has no references, and each `type` is one string.
    #[schemars(extend("type" = "object"))]
    pub parameters: Value,
}

/// A tool for each action.
#[derive(Serialize, JsonSchema)]
pub struct ToolList {
    pub items: Vec<ActionTool>,
}

impl ActionTool {
    pub fn all() -> Vec<Self> {
        let schema = tool_schema::<Action>();
        let tool = |alternative: &Value| {
            let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
            let mut properties = alternative["properties"].as_object().cloned().unwrap_or_default();
            let name = text(&properties.remove("action_type").unwrap_or_default()["const"]);
            properties.extend(diagnosis_field(&name).map(|field| ("diagnosis".to_owned(), field)));
            let required = alternative["required"].as_array().into_iter().flatten();
            let required: Vec<&Value> = required.filter(|field| *field != "action_type").collect();
            Self {
                name,
                description: text(&alternative["description"]),
                parameters: json!({"type": "object", "properties": properties, "required": required}),
            }
        };
        schema["oneOf"].as_array().into_iter().flatten().map(tool).collect()
    }

    pub fn only_reads(&self) -> bool {
        only_reads(&self.name)
    }
}

fn only_reads(action_type: &str) -> bool {
    Action::EFFECTS.contains(&(action_type, Effect::Read))
}

/// A repair may end the episode, so every write offers the field. The causes are long, and only `submit` lists them.
fn diagnosis_field(action_type: &str) -> Option<Value> {
    match action_type {
        "submit" => Some(tool_schema::<Diagnosis>()),
        read if only_reads(read) => None,
        _ => Some(json!({"type": "object", "description": "As for submit.",
            "properties": {"object": {"type": "string"}, "cause": {"type": "string"}}})),
    }
}

/// The part of JSON Schema that every model's API takes.
pub fn tool_schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::default().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let generator = settings
        .with_transform(RecursiveTransform(with_one_type))
        .into_generator();
    let mut schema = generator.into_root_schema_for::<T>();
    schema.remove("title");
    schema.to_value()
}

/// An optional field is one that `required` leaves out. A field that takes several types takes each as text too.
fn with_one_type(schema: &mut Schema) {
    let Some(fields) = schema.as_object_mut() else { return };
    if let Some(Value::Array(choices)) = fields.get("anyOf")
        && let [Value::Object(only), null] = &choices[..]
        && null["type"] == "null"
    {
        let mut merged = only.clone();
        fields.remove("anyOf");
        merged.append(fields);
        *fields = merged;
    }
    if let Some(Value::Array(types)) = fields.get("type") {
        let text = types.iter().find(|name| *name == "string");
        let chosen = text.or(types.first()).cloned().unwrap_or_default();
        fields.insert("type".to_owned(), chosen);
    }
    if let Some(Value::Array(values)) = fields.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    // The server checks these, and they tell a model nothing.
    fields.retain(|name, value| !value.is_null() && !["format", "maxLength", "nullable"].contains(&name.as_str()));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::actions::types::Move;

    #[test]
    fn every_action_is_a_tool_whose_example_parses() {
        let (tools, examples) = (ActionTool::all(), Action::examples());
        assert_eq!(tools.len(), examples.len());
        for (tool, example) in tools.iter().zip(examples) {
            assert_eq!(Move::parse(&example).unwrap().action.action_type(), tool.name);
            assert!(!tool.description.is_empty(), "{}", tool.name);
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
    fn the_tools_take_at_most_9_kb_and_list_the_causes_once() {
        let text = json!(ActionTool::all()).to_string();
        assert!(text.len() <= 9000, "{}", text.len());
        assert_eq!(text.matches("memory-limit").count(), 1);
    }
}
