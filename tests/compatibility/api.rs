//! The REST API.

use serde_json::Value;

use crate::{
    assert_only_exceptions, document, entries, generated, items, released,
    schema::{self, Writer},
};

fn api_breaks(old: &Value, new: &Value) -> Vec<String> {
    let (old, new) = (schema::resolve(&old["paths"], old), schema::resolve(&new["paths"], new));
    let mut found = Vec::new();
    for (path, methods) in entries(&old) {
        for (method, was) in entries(methods) {
            let route = format!("{} {path}", method.to_uppercase());
            found.extend(match new[path].get(method) {
                Some(is) => route_breaks(&route, was, is),
                None => vec![format!("{route} is gone")],
            });
        }
    }
    found
}

fn route_breaks(route: &str, was: &Value, is: &Value) -> Vec<String> {
    let mut found = schema::breaks(
        &format!("{route} parameters"),
        &parameters(was),
        &parameters(is),
        Writer::User,
    );
    found.extend(body_breaks(
        &format!("{route} request"),
        &was["requestBody"],
        &is["requestBody"],
        Writer::User,
    ));
    for (status, response) in entries(&was["responses"]) {
        let place = format!("{route} {status}");
        found.extend(match is["responses"].get(status) {
            Some(new) => body_breaks(&place, response, new, Writer::Server),
            None => vec![format!("{place} is gone")],
        });
    }
    if items(&was["security"]).is_empty() && !items(&is["security"]).is_empty() {
        found.push(format!("{route} now needs a token"));
    }
    found
}

/// As the fields of one object.
fn parameters(route: &Value) -> Value {
    let name = |parameter: &Value| format!("{}.{}", parameter["in"], parameter["name"]).replace('"', "");
    let all = items(&route["parameters"]);
    let fields: Value = all
        .iter()
        .map(|parameter| (name(parameter), parameter["schema"].clone()))
        .collect();
    let required: Value = all
        .iter()
        .filter(|parameter| parameter["required"] == true)
        .map(name)
        .collect();
    serde_json::json!({"properties": fields, "required": required})
}

fn body_breaks(place: &str, was: &Value, is: &Value, writer: Writer) -> Vec<String> {
    let compare = |(media_type, old): (&String, &Value)| match is["content"].get(media_type) {
        Some(new) => schema::breaks(place, &old["schema"], &new["schema"], writer),
        None => vec![format!("{place} can no longer be {media_type}")],
    };
    entries(&was["content"]).flat_map(compare).collect()
}

#[test]
fn every_route_field_and_value_is_still_there() {
    let new = document(&generated().path().join("docs/openapi.json"));
    assert_only_exceptions("api", api_breaks(&document(&released("openapi.json")), &new));
}

#[test]
fn a_lost_route_parameter_or_field_is_found() {
    let old = document(&released("openapi.json"));
    for (parent, key, expected) in [
        ("/paths/~1v1~1causes", "get", "GET /v1/causes is gone"),
        (
            "/paths/~1v1~1episodes/post",
            "parameters",
            "POST /v1/episodes parameters.header.Idempotency-Key is gone",
        ),
        (
            "/components/schemas/ResetOptions/properties",
            "seed",
            "POST /v1/episodes request.seed is gone",
        ),
        (
            "/components/schemas/PodView/properties",
            "node",
            "POST /v1/episodes 200.observation.pods[].node is gone",
        ),
    ] {
        let mut new = old.clone();
        new.pointer_mut(parent)
            .unwrap()
            .as_object_mut()
            .unwrap()
            .remove(key)
            .unwrap();
        let found = api_breaks(&old, &new);
        assert!(found.contains(&expected.to_owned()), "{found:#?}");
    }
}
