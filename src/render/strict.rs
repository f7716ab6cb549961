//! Kubernetes' own types drop a field that they do not know. Here that is an error.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;

use super::shape;
use crate::util::input;

#[derive(Debug, Serialize)]
pub struct Strict<T>(pub T);

impl<'de, T: de::DeserializeOwned + JsonSchema> Deserialize<'de> for Strict<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut written = Value::deserialize(deserializer)?;
        let typed = shape::conform_to::<T>(&mut written).and_then(|()| input::decode(&written));
        typed.map(Self).map_err(de::Error::custom)
    }
}
