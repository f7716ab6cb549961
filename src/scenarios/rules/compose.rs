//! `compose: [a, b]`: two built-in scenarios as one episode.
//!
//! The first may hide the second. So it is injected last, and repaired first.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{app, library};
use crate::util::input::{self, Invalid};

/// Lists that the two scenarios' items are joined in.
const JOINED: [&str; 6] = ["needs", "trigger", "causes", "repair", "checks", "waive"];
/// The same, in their apps.
const JOINED_IN_THE_APP: [&str; 5] = ["parts", "add", "patches", "load", "passwords"];
const MAX_STEPS: i32 = 50;

/// Fills a written spec in. Its own fields, such as `description` and `objective`, stay.
pub fn expand(spec: &mut Value) -> Result<(), Invalid> {
    let is_due = |spec: &&mut Map<String, Value>| spec.get("compose").is_some_and(|it| !it.is_null());
    let Some(written) = spec.as_object_mut().filter(is_due).filter(|it| !it.contains_key("app")) else {
        return Ok(());
    };
    let names: [String; 2] = Deserialize::deserialize(&written["compose"])
        .map_err(|_| Invalid::new("compose", "name two built-in scenarios"))?;
    let [first, second] = names.each_ref().map(|name| library::written_spec(name));
    let both = first.and_then(|first| compose(&names, &first, &second?));
    for (field, value) in both.map_err(|invalid| invalid.within("compose"))? {
        written.entry(field).or_insert(value);
    }
    Ok(())
}

fn compose(names: &[String; 2], first: &Value, second: &Value) -> Result<Map<String, Value>, Invalid> {
    let is_single = |spec: &Value| spec["faults"].is_array() && spec["startBroken"] != true;
    if names[0] == names[1] || !is_single(first) || !is_single(second) {
        return Err(Invalid::new(
            "",
            "name two different scenarios that have faults, and do not start broken",
        ));
    }
    let mut faults = items(&second["faults"]);
    // Its symptom is seen before the other can hide it, unless that takes its trigger.
    faults.extend((second["trigger"].is_null()).then(|| json!({"do": "await", "until": second["symptom"]})));
    faults.extend(items(&first["faults"]));
    let half = |name: &String, spec: &Value| json!({"name": format!("repairing only {name}"), "outcome": "unresolved", "repair": spec["repair"]});
    let tickets = Vec::from_iter([first, second].iter().filter_map(|spec| spec["objective"].as_str()));
    let mut both = Map::from_iter(JOINED.map(|field| (field.to_owned(), joined(&first[field], &second[field]))));
    let others = [
        ("difficulty", "hard".into()),
        ("maxSteps", MAX_STEPS.into()),
        ("objective", json!((!tickets.is_empty()).then(|| tickets.join(" ")))),
        ("app", shared_app(&first["app"], &second["app"])?),
        ("variables", variables(&first["variables"], &second["variables"])?),
        ("faults", faults.into()),
        ("symptom", first["symptom"].clone()),
        ("traps", json!([half(&names[0], first)])),
    ];
    both.extend(others.map(|(field, value)| (field.to_owned(), value)));
    for field in ["recurring", "recurringMustRun", "isolate", "hold"] {
        both.insert(field.to_owned(), agreed(field, &first[field], &second[field])?);
    }
    both.retain(|_, value| !value.is_null());
    Ok(both)
}

fn shared_app(first: &Value, second: &Value) -> Result<Value, Invalid> {
    let mut both = json!({"builtin": agreed("app.builtin", &first["builtin"], &second["builtin"])?});
    check_patches(&items(&first["patches"]), &items(&second["patches"]))?;
    let whole = [app::template(first)?, app::template(second)?];
    for field in [first, second]
        .iter()
        .filter_map(|it| it.as_object())
        .flat_map(Map::keys)
    {
        both[field] = match JOINED_IN_THE_APP.contains(&field.as_str()) {
            true => joined(&whole[0][field], &whole[1][field]),
            false => agreed(&format!("app.{field}"), &first[field], &second[field])?,
        };
    }
    Ok(both)
}

/// The later patch would silently win.
fn check_patches(first: &[Value], second: &[Value]) -> Result<(), Invalid> {
    fn disagree(first: &Value, second: &Value) -> bool {
        match first.as_object() {
            Some(fields) => fields.iter().any(|(key, value)| disagree(value, &second[key])),
            None => !second.is_null() && first != second,
        }
    }
    let clashes = |one: &&Value| {
        let mut alike = second
            .iter()
            .filter(|it| (&it["kind"], &it["name"]) == (&one["kind"], &one["name"]));
        alike.any(|other| disagree(&one["patch"], &other["patch"]))
    };
    (first.iter().find(clashes)).map_or(Ok(()), |it| Err(clash(&format!("patches of {}", it["name"]))))
}

fn variables(first: &Value, second: &Value) -> Result<Value, Invalid> {
    let names = [first, second]
        .into_iter()
        .filter_map(Value::as_object)
        .flat_map(Map::keys);
    names
        .map(|name| {
            Ok((
                name.clone(),
                agreed(&format!("variables.{name}"), &first[name], &second[name])?,
            ))
        })
        .collect()
}

fn agreed(field: &str, first: &Value, second: &Value) -> Result<Value, Invalid> {
    match (first, second) {
        (Value::Null, only) | (only, Value::Null) => Ok(only.clone()),
        _ if first == second => Ok(first.clone()),
        _ => Err(clash(field)),
    }
}

fn clash(what: &str) -> Invalid {
    let what = input::clip(what, 100);
    Invalid::new("", format!("the two cannot share an episode: they differ in {what}"))
}

fn items(list: &Value) -> Vec<Value> {
    list.as_array().cloned().unwrap_or_default()
}

fn joined(first: &Value, second: &Value) -> Value {
    let first = items(first);
    let further = items(second).into_iter().filter(|item| !first.contains(item));
    first.iter().cloned().chain(further).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn composed(names: Value) -> Result<Value, String> {
        let mut spec = json!({"compose": names, "maxSteps": 7});
        expand(&mut spec).map_err(|invalid| invalid.to_string())?;
        Ok(spec)
    }

    #[test]
    fn the_first_is_injected_last_and_repaired_first() {
        let [first, second] = ["revoked-verb", "sequence-behind"].map(|name| library::written_spec(name).unwrap());
        let both = composed(json!(["revoked-verb", "sequence-behind"])).unwrap();
        let wait = json!({"do": "await", "until": second["symptom"]});
        assert_eq!(both["faults"], json!([second["faults"][0], wait, first["faults"][0]]));
        assert_eq!(both["repair"][0], first["repair"][0]);
        assert_eq!(both["causes"], json!([first["causes"][0], second["causes"][0]]));
        assert_eq!(both["maxSteps"], 7);
    }

    #[test]
    fn a_pair_that_cannot_share_an_episode_is_refused_with_the_reason() {
        for (names, why) in [
            (json!(["revoked-verb"]), "name two"),
            (json!(["revoked-verb", "revoked-verb"]), "two different"),
            (json!(["revoked-verb", "false-alarm"]), "have faults"),
            (json!(["revoked-verb", "revoked-verbs"]), "did you mean"),
            (json!(["revoked-verb", "kinto-trigger-disabled"]), "app.builtin"),
            (json!(["racy-counter", "hot-row-convoy"]), "patches of \"migrations\""),
        ] {
            let complaint = composed(names).unwrap_err();
            assert!(
                complaint.starts_with("compose: ") && complaint.contains(why),
                "{complaint}"
            );
        }
    }
}
