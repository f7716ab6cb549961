//! The chart's values. `make lint` also renders the chart with `every-value.yaml`.

use serde_json::Value;

use crate::{
    assert_only_exceptions, document, entries, released,
    schema::{self, Writer},
    today,
};

fn changed_defaults(place: &str, old: &Value, new: &Value) -> Vec<String> {
    match old {
        Value::Object(_) => entries(old)
            .flat_map(|(key, old)| changed_defaults(&format!("{place}.{key}"), old, &new[key]))
            .collect(),
        _ if old == new => Vec::new(),
        _ => vec![format!("{place} has the default {new}")],
    }
}

/// A new value must not be required: `helm upgrade --reuse-values` takes the old chart's defaults, which lack it.
#[test]
fn every_value_is_still_accepted_and_has_its_default() {
    let schema = document(&today("charts/breakfix/values.schema.json"));
    let schema = schema::resolve(&schema, &schema);
    let old_defaults = document(&released("chart/values.yaml"));
    let found = [
        schema::breaks(
            "values",
            &document(&released("chart/values.schema.json")),
            &schema,
            Writer::User,
        ),
        schema::misfits("values", &old_defaults, &schema),
        schema::misfits("values", &document(&released("chart/every-value.yaml")), &schema),
        changed_defaults(
            "values",
            &old_defaults,
            &document(&today("charts/breakfix/values.yaml")),
        ),
    ];
    assert_only_exceptions("chart", found.concat());
}
