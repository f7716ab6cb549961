//! Compares JSON schemas with each other and with values, in the dialects of OpenAPI, of CRDs and of Helm.

use serde_json::{Value, json};

use crate::{entries, items};

const LOWER_BOUNDS: [&str; 4] = ["minimum", "minLength", "minItems", "minProperties"];
const UPPER_BOUNDS: [&str; 4] = ["maximum", "maxLength", "maxItems", "maxProperties"];

/// Who writes the values that a schema describes.
#[derive(Clone, Copy, PartialEq)]
pub enum Writer {
    /// All that was accepted must still be.
    User,
    /// All that was promised must still be there.
    Server,
}

/// A schema whose `$ref`s have been replaced with what they name.
pub fn resolve(schema: &Value, root: &Value) -> Value {
    match schema {
        Value::Array(list) => list.iter().map(|item| resolve(item, root)).collect(),
        Value::Object(fields) => {
            let others = fields.iter().filter(|(key, _)| *key != "$ref");
            let others = Value::Object(others.map(|(key, value)| (key.clone(), resolve(value, root))).collect());
            match schema["$ref"].as_str() {
                Some(name) => merge(
                    &resolve(root.pointer(name.trim_start_matches('#')).unwrap(), root),
                    &others,
                ),
                None => others,
            }
        }
        other => other.clone(),
    }
}

fn merge(base: &Value, more: &Value) -> Value {
    let mut merged = if base.is_object() { base.clone() } else { json!({}) };
    for (key, value) in entries(more) {
        merged[key] = match key.as_str() {
            "required" => [items(&base[key]), items(value)].concat().into(),
            "properties" => Value::Object(
                entries(&base[key])
                    .chain(entries(value))
                    .map(|(name, field)| (name.clone(), field.clone()))
                    .collect(),
            ),
            _ => value.clone(),
        };
    }
    merged
}

/// The forms that a value may take, each a schema with one type and one constant at most.
fn forms(schema: &Value) -> Vec<Value> {
    let mut rest = merge(schema, &Value::Null);
    let mut take = |key| rest.as_object_mut().unwrap().remove(key);
    let choices: Vec<Value> = if let Some(parts) = take("allOf") {
        vec![items(&parts).iter().fold(json!({}), |all, part| merge(&all, part))]
    } else if take("nullable") == Some(json!(true)) {
        return [forms(&rest), vec![json!({"type": "null"})]].concat();
    } else if let Some(choices) = take("oneOf").or_else(|| take("anyOf")) {
        items(&choices).to_vec()
    } else if let Some(values) = take("enum") {
        let constant = |value: &Value| json!({"const": value, "type": type_of(value)});
        items(&values).iter().map(constant).collect()
    } else if take("x-kubernetes-int-or-string").is_some() {
        vec![json!({"type": "integer"}), json!({"type": "string"})]
    } else if let Some(types) = schema["type"].as_array() {
        types.iter().map(|name| json!({"type": name})).collect()
    } else {
        return vec![rest];
    };
    choices.iter().flat_map(|choice| forms(&merge(&rest, choice))).collect()
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

/// The constant that tells an object of this form from others, as `action_type` does.
fn tag(form: &Value) -> Option<&Value> {
    entries(&form["properties"]).find_map(|(_, field)| field.get("const"))
}

fn name(form: &Value) -> String {
    let name = form.get("const").or(tag(form)).unwrap_or(&form["type"]);
    name.as_str().map_or(
        if name.is_null() {
            "any value".to_owned()
        } else {
            name.to_string()
        },
        str::to_owned,
    )
}

fn has_type(form: &Value, name: &Value) -> bool {
    form["type"].is_null() || form["type"] == *name || form["type"] == "number" && *name == "integer"
}

fn covers(wide: &Value, narrow: &Value) -> bool {
    has_type(wide, &narrow["type"])
        && wide.get("const").is_none_or(|constant| *constant == narrow["const"])
        && tag(wide).is_none_or(|constant| Some(constant) == tag(narrow))
}

/// The schema of an object's field. `None` if the field would be refused, pruned or ignored.
fn field<'a>(form: &'a Value, name: &str) -> Option<&'a Value> {
    let others = form.get("additionalProperties").filter(|others| **others != false);
    let is_free = form["x-kubernetes-preserve-unknown-fields"] == true;
    form["properties"]
        .get(name)
        .or(others)
        .or(is_free.then_some(&Value::Null))
}

/// What code that was written for `old` would trip over in `new`.
pub fn breaks(place: &str, old: &Value, new: &Value, writer: Writer) -> Vec<String> {
    let (old, new, mut found) = (forms(old), forms(new), Vec::new());
    for was in &old {
        let place = tag(was).map_or(place.to_owned(), |_| format!("{place}({})", name(was)));
        match new.iter().find(|is| covers(is, was)) {
            Some(is) => found.extend(form_breaks(&place, was, is, writer)),
            None if writer == Writer::Server && was["type"] == "null" => {}
            None => found.push(format!("{place} can no longer be {}", name(was))),
        }
    }
    if writer == Writer::Server {
        let new_types = new
            .iter()
            .filter(|is| !old.iter().any(|was| has_type(was, &is["type"])));
        found.extend(new_types.map(|is| format!("{place} can now be {}", name(is))));
    }
    found
}

fn form_breaks(place: &str, was: &Value, is: &Value, writer: Writer) -> Vec<String> {
    let mut found = Vec::new();
    for (name, old) in entries(&was["properties"]) {
        found.extend(match field(is, name) {
            Some(new) => breaks(&format!("{place}.{name}"), old, new, writer),
            None => vec![format!("{place}.{name} is gone")],
        });
    }
    for (key, suffix) in [("items", "[]"), ("additionalProperties", ".*")] {
        if was[key].is_object() {
            found.extend(breaks(&format!("{place}{suffix}"), &was[key], &is[key], writer));
        }
    }
    let only_in = |one: &Value, other: &Value, words: &str| -> Vec<String> {
        let names = items(&one["required"])
            .iter()
            .filter(|name| !items(&other["required"]).contains(name));
        names
            .map(|name| format!("{place}.{} {words}", name.as_str().unwrap()))
            .collect()
    };
    match writer {
        Writer::Server => found.extend(only_in(was, is, "can now be missing")),
        Writer::User => {
            found.extend(only_in(is, was, "is now required"));
            found.extend(new_limits(was, is).iter().map(|limit| format!("{place} {limit}")));
        }
    }
    found
}

/// Patterns and CEL rules are not evaluated, so any new one counts.
fn new_limits(was: &Value, is: &Value) -> Vec<String> {
    let is_tighter = |key: &&str| match (was[key].as_f64(), is[key].as_f64()) {
        (Some(old), Some(new)) if LOWER_BOUNDS.contains(key) => new > old,
        (Some(old), Some(new)) => new < old,
        (_, new) => new.is_some(),
    };
    let mut keys: Vec<&str> = LOWER_BOUNDS
        .into_iter()
        .chain(UPPER_BOUNDS)
        .filter(is_tighter)
        .collect();
    keys.extend((is["pattern"].is_string() && is["pattern"] != was["pattern"]).then_some("pattern"));
    // The default of an object grows with each new field, and its fields have defaults of their own.
    let had_default = !was["default"].is_null() && !was["default"].is_object();
    let [old, new] = [was, is].map(|form| form["default"].as_f64().map_or(form["default"].clone(), Value::from));
    keys.extend((had_default && old != new).then_some("default"));
    let mut found: Vec<String> = keys.iter().map(|key| format!("has the {key} {}", is[key])).collect();

    if field(was, "any other").is_some() && field(is, "any other").is_none() {
        found.push("no longer keeps other fields".to_owned());
    }
    let rules = |form: &Value| -> Vec<String> {
        items(&form["x-kubernetes-validations"])
            .iter()
            .map(|rule| rule["rule"].as_str().unwrap().to_owned())
            .collect()
    };
    let new_rules = rules(is).into_iter().filter(|rule| !rules(was).contains(rule));
    found.extend(new_rules.map(|rule| format!("has the rule {rule}")));
    found
}

/// What the schema would refuse or prune of the value, patterns and CEL rules aside.
pub fn misfits(place: &str, value: &Value, schema: &Value) -> Vec<String> {
    let exact = json!({"type": type_of(value), "const": value});
    let Some(form) = forms(schema).into_iter().find(|form| covers(form, &exact)) else {
        return vec![format!("{place} cannot be {value}")];
    };
    let (size, bounds) = match value {
        Value::String(text) => (Some(text.chars().count() as f64), 1),
        Value::Array(list) => (Some(list.len() as f64), 2),
        Value::Object(fields) => (Some(fields.len() as f64), 3),
        other => (other.as_f64(), 0),
    };
    let mut found = Vec::new();
    let (least, most) = (form[LOWER_BOUNDS[bounds]].as_f64(), form[UPPER_BOUNDS[bounds]].as_f64());
    if size.is_some_and(|size| !(least.unwrap_or(size)..=most.unwrap_or(size)).contains(&size)) {
        found.push(format!("{place} is out of bounds"));
    }
    let missing = items(&form["required"])
        .iter()
        .filter_map(Value::as_str)
        .filter(|name| value.get(name).is_none());
    found.extend(missing.map(|name| format!("{place}.{name} is required")));
    found.extend(
        items(value)
            .iter()
            .flat_map(|item| misfits(&format!("{place}[]"), item, &form["items"])),
    );
    for (name, inner) in entries(value) {
        match field(&form, name) {
            Some(schema) => found.extend(misfits(&format!("{place}.{name}"), inner, schema)),
            // An object with no fields listed is one of Kubernetes' own, such as `metadata`.
            None if form["properties"].is_null() => {}
            None => found.push(format!("{place}.{name} is unknown")),
        }
    }
    found
}

#[test]
fn each_kind_of_break_is_found_and_an_addition_is_none() {
    use Writer::{Server, User};
    let object = |a: Value| json!({"type": "object", "properties": {"a": a}});
    let (text, number) = (json!({"type": "string"}), json!({"type": "integer"}));
    let required = merge(&object(text.clone()), &json!({"required": ["a"]}));
    let action = |a: &Value| json!({"oneOf": [{"properties": {"do": {"const": "x"}, "a": a}}]});
    for (old, new, writer, expected) in [
        (object(text.clone()), json!({"type": "object"}), Server, "$.a is gone"),
        (
            object(text.clone()),
            object(number.clone()),
            User,
            "$.a can no longer be string",
        ),
        (object(text.clone()), required.clone(), User, "$.a is now required"),
        (required.clone(), object(text.clone()), Server, "$.a can now be missing"),
        (
            text.clone(),
            json!({"type": ["string", "null"]}),
            Server,
            "$ can now be null",
        ),
        (
            json!({"type": "string", "nullable": true}),
            text.clone(),
            User,
            "$ can no longer be null",
        ),
        (
            json!({"enum": ["x", "y"]}),
            json!({"enum": ["x", "z"]}),
            Server,
            "$ can no longer be y",
        ),
        (
            json!({"items": text}),
            json!({"items": number}),
            User,
            "$[] can no longer be string",
        ),
        (action(&text), action(&number), User, "$(x).a can no longer be string"),
        (
            json!({"maximum": 9}),
            json!({"maximum": 8}),
            User,
            "$ has the maximum 8",
        ),
        (json!({}), json!({"minLength": 1}), User, "$ has the minLength 1"),
        (json!({}), json!({"pattern": "x"}), User, r#"$ has the pattern "x""#),
        (
            json!({"default": 1}),
            json!({"default": 2}),
            User,
            "$ has the default 2",
        ),
        (
            json!({}),
            json!({"x-kubernetes-validations": [{"rule": "self > 1"}]}),
            User,
            "$ has the rule self > 1",
        ),
        (
            json!({"x-kubernetes-preserve-unknown-fields": true}),
            json!({}),
            User,
            "$ no longer keeps other fields",
        ),
        (json!({"type": "object"}), required, Server, ""),
        (
            json!({"enum": ["x"], "maxLength": 1}),
            json!({"enum": ["x", "y"], "maxLength": 2}),
            User,
            "",
        ),
    ] {
        assert_eq!(breaks("$", &old, &new, writer).join("; "), expected);
    }
}

#[test]
fn a_value_that_would_be_refused_or_pruned_is_found() {
    let list = json!({"type": "array", "items": {"type": "integer", "maximum": 5}});
    let schema = json!({"type": "object", "required": ["list"], "properties": {"list": list, "mode": {"enum": ["x"]}}});
    for (value, expected) in [
        (json!({"list": [5], "mode": "x"}), ""),
        (json!({"list": [6]}), "$.list[] is out of bounds"),
        (json!({"list": [null]}), "$.list[] cannot be null"),
        (json!({"list": [], "more": 1}), "$.more is unknown"),
        (json!({"mode": "y"}), r#"$.list is required; $.mode cannot be "y""#),
    ] {
        assert_eq!(misfits("$", &value, &schema).join("; "), expected);
    }
}
