//! Requests and limits, from an object or from text such as `cpu=1,64Mi<memory<128Mi`.

use serde_json::{Value, json};

use crate::util::{error::Refusal, input, units};

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// A single amount is both the request and the limit.
pub fn read(written: &Value) -> Result<Value, Refusal> {
    let clauses: Vec<String> = match written {
        Value::Object(amounts) => amounts
            .iter()
            .map(|(name, amount)| format!("{name}={}", text(amount)))
            .collect(),
        other => text(other).split(',').map(str::to_owned).collect(),
    };
    let mut resources = json!({});
    for clause in &clauses {
        let parts: Vec<&str> = clause.split(['=', '<']).map(str::trim).collect();
        let (name, request, limit) = match parts[..] {
            [name, amount] if clause.contains('=') => (name, amount, amount),
            [request, name, limit] if !clause.contains('=') => (name, request, limit),
            _ => return Err(Refusal(format!("{clause:?} is neither `cpu=1` nor `1<cpu<2`"))),
        };
        let name = match name {
            "cpu" | "memory" => name,
            "disk" => "ephemeral-storage",
            wrong => return Err(Refusal(input::unknown("resource", wrong, &["cpu", "memory", "disk"]))),
        };
        let value =
            |amount: &str| units::quantity(amount).ok_or_else(|| Refusal(format!("{amount:?} is not a quantity")));
        if value(request)? > value(limit)? {
            return Err(Refusal(format!(
                "the {name} request {request} is above its limit {limit}"
            )));
        }
        resources["requests"][name] = request.into();
        resources["limits"][name] = limit.into();
    }
    Ok(resources)
}
