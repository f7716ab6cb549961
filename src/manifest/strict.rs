//! Kubernetes' own types drop a field that they do not know. Here that is an error.

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;

#[derive(Debug, Serialize)]
pub struct Strict<T>(pub T);

impl<'de, T: de::DeserializeOwned + Serialize> Deserialize<'de> for Strict<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let written = Value::deserialize(deserializer)?;
        let typed: T = crate::input::decode_as_yaml(&written).map_err(de::Error::custom)?;
        match dropped(&written, &serde_json::json!(typed)) {
            Some(path) => Err(de::Error::custom(format!("Kubernetes has no field {path} here"))),
            None => Ok(Self(typed)),
        }
    }
}

fn dropped(written: &Value, kept: &Value) -> Option<String> {
    match written {
        Value::Object(fields) => {
            fields.iter().filter(|(_, value)| !value.is_null()).find_map(|(key, value)| match kept.get(key) {
                None => Some(key.clone()),
                Some(kept) => dropped(value, kept).map(|path| format!("{key}.{path}")),
            })
        }
        Value::Array(items) => items.iter().enumerate().find_map(|(index, item)| dropped(item, &kept[index])),
        _ => None,
    }
}
