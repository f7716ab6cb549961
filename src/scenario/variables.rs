//! Seeded choices, and `${name}` or `${name.field}` in a scenario's text.

use std::collections::BTreeMap;

use ring::digest;
use serde_json::Value;

use crate::input::{self, Invalid};

/// By a hash, not a generator, so that a seed keeps its meaning across releases and when a variable is added.
pub fn choose<'a, T>(seed: i64, purpose: &str, choices: &'a [T]) -> Option<&'a T> {
    let hash = digest::digest(&digest::SHA256, format!("{seed}/{purpose}").as_bytes());
    let number = u64::from_be_bytes(*hash.as_ref().first_chunk()?);
    choices.get(number.checked_rem(choices.len() as u64)? as usize)
}

pub struct Variables(pub BTreeMap<String, Value>);

impl Variables {
    /// A string that is one variable and nothing else takes the variable's type. `$${` is a literal `${`.
    pub fn fill(&self, template: &Value) -> Result<Value, Invalid> {
        match template {
            Value::String(text) => match text.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')) {
                Some(name) if !name.contains('}') => self.lookup(name).cloned(),
                _ => self.fill_text(text).map(Value::String),
            },
            Value::Array(items) => input::each("", items, |item| self.fill(item)).map(Value::Array),
            Value::Object(fields) => (fields.iter())
                .map(|(key, value)| {
                    Ok((self.fill_text(key)?, self.fill(value).map_err(|invalid| invalid.within(key))?))
                })
                .collect(),
            scalar => Ok(scalar.clone()),
        }
    }

    pub fn fill_text(&self, template: &str) -> Result<String, Invalid> {
        let (mut filled, mut rest) = (String::new(), template);
        while let Some((before, after)) = rest.split_once("${") {
            if let Some(literal) = before.strip_suffix('$') {
                filled += &format!("{literal}${{");
                rest = after;
                continue;
            }
            let (name, tail) = after.split_once('}').ok_or_else(|| Invalid::new("", "a `${` has no `}`"))?;
            let value = self.lookup(name)?;
            filled += before;
            filled += &value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            rest = tail;
        }
        Ok(filled + rest)
    }

    fn lookup(&self, name: &str) -> Result<&Value, Invalid> {
        let mut keys = name.split('.');
        let found = keys.next().and_then(|first| self.0.get(first));
        found
            .and_then(|value| keys.try_fold(value, |value, key| value.get(key)))
            .ok_or_else(|| Invalid::new("", input::unknown("variable", name, &self.0.keys().collect::<Vec<&String>>())))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn variables_fill_values_keys_and_parts_of_text() {
        let variables = Variables([("n".to_owned(), json!(3)), ("pair".to_owned(), json!({"key": "${n}"}))].into());
        let filled = variables.fill(&json!({"${n}x": ["${n}", "${n}-${n}", "${pair.key}", "$${n}"]}));
        assert_eq!(filled.unwrap(), json!({"3x": [3, "3-3", "${n}", "${n}"]}));
        assert_eq!(variables.fill(&json!({"a": {"b": "${pair.nope}"}})).unwrap_err().field, "a.b");
        assert!(variables.fill(&json!("${n")).is_err());
    }
}
