//! An object whose fields are taken out one by one.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::util::{
    input::{self, Invalid},
    units::HumanDuration,
};

pub struct Fields {
    path: String,
    left: Map<String, Value>,
}

impl Fields {
    pub fn of(path: &str, value: &Value) -> Result<Self, Invalid> {
        let mut left = value
            .as_object()
            .cloned()
            .ok_or_else(|| Invalid::new(path, "expected an object"))?;
        left.retain(|_, value| !value.is_null());
        Ok(Self {
            path: path.to_owned(),
            left,
        })
    }

    pub fn invalid(&self, field: &str, why: impl std::fmt::Display) -> Invalid {
        Invalid::new(field, why).within(&self.path)
    }

    /// A number may stand for text, as in an unquoted `value: 50`.
    pub fn take<T: DeserializeOwned + Send>(&mut self, field: &str) -> Result<Option<T>, Invalid> {
        let value = self.left.remove(field);
        value
            .map(|value| input::decode_as_yaml(&value).map_err(|invalid| self.invalid(field, invalid.message)))
            .transpose()
    }

    pub fn need<T: DeserializeOwned + Send>(&mut self, field: &str) -> Result<T, Invalid> {
        self.take(field)?
            .ok_or_else(|| self.invalid(field, "this field is required"))
    }

    pub fn object(&mut self, field: &str) -> Result<Option<Self>, Invalid> {
        self.left
            .remove(field)
            .map(|value| Self::of(&format!("{}.{field}", self.path), &value))
            .transpose()
    }

    /// For a field that can be honoured only with one of these values.
    pub fn allow(&mut self, field: &str, values: &[&str]) -> Result<(), Invalid> {
        match self.take::<String>(field)? {
            Some(value) if !values.contains(&value.as_str()) => Err(self.invalid(
                field,
                format!("breakfix cannot honour {value:?}, only {}", values.join(" or ")),
            )),
            _ => Ok(()),
        }
    }

    /// Go's form, which also has fractions such as `1.5s`.
    pub fn duration(&mut self, field: &str) -> Result<Option<HumanDuration>, Invalid> {
        let Some(text) = self.take::<String>(field)? else {
            return Ok(None);
        };
        let in_one_unit = [("ms", 0.001), ("s", 1.0), ("m", 60.0), ("h", 3600.0)]
            .into_iter()
            .find_map(|(unit, seconds)| {
                let millis = text.strip_suffix(unit)?.parse::<f64>().ok()? * seconds * 1000.0;
                ((millis - millis.round()).abs() < 1e-6 && millis >= 0.0)
                    .then(|| HumanDuration(Duration::from_millis(millis.round() as u64)))
            });
        in_one_unit
            .map_or_else(|| text.parse().map_err(|refusal| self.invalid(field, refusal)), Ok)
            .map(Some)
    }

    pub fn finish(self) -> Result<(), Invalid> {
        match self.left.keys().next() {
            Some(field) => Err(self.invalid(field, "breakfix cannot honour this field")),
            None => Ok(()),
        }
    }
}
