//! Kubernetes quantities and human durations.

use std::{borrow::Cow, fmt, str::FromStr, time::Duration};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::util::error::Refusal;

pub const MEBIBYTE: f64 = 1024.0 * 1024.0;

const SUFFIXES: [(&str, f64); 15] = [
    ("Ki", 1024.0),
    ("Mi", MEBIBYTE),
    ("Gi", MEBIBYTE * 1024.0),
    ("Ti", MEBIBYTE * MEBIBYTE),
    ("Pi", MEBIBYTE * MEBIBYTE * 1024.0),
    ("Ei", MEBIBYTE * MEBIBYTE * MEBIBYTE),
    ("n", 1e-9),
    ("u", 1e-6),
    ("m", 1e-3),
    ("k", 1e3),
    ("M", 1e6),
    ("G", 1e9),
    ("T", 1e12),
    ("P", 1e15),
    ("E", 1e18),
];

/// The value of a quantity such as `250m` or `1.5Gi`, in cores or bytes.
///
/// Kubernetes accepts any exponent, as in `1e400`, and documents 2^63 - 1 as the highest value.
pub fn quantity(text: &str) -> Option<f64> {
    let (number, factor) = SUFFIXES
        .iter()
        .find_map(|(suffix, factor)| Some((text.strip_suffix(suffix)?, *factor)))
        .unwrap_or((text, 1.0));
    // Rust would also read `inf` and `NaN`.
    let number: f64 = number
        .parse()
        .ok()
        .filter(|_| number.contains(|c: char| c.is_ascii_digit()))?;
    (number >= 0.0).then(|| (number * factor).min(i64::MAX as f64))
}

pub fn millicores(cores: f64) -> u64 {
    (cores * 1000.0).round() as u64
}

pub fn mebibytes(bytes: f64) -> u64 {
    (bytes / MEBIBYTE).round() as u64
}

/// A number of bytes, written as a quantity such as `64Ki` or as a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bytes(pub u64);

impl FromStr for Bytes {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let bytes = quantity(text).filter(|bytes| *bytes >= 1.0);
        let refusal = || {
            Refusal(format!(
                "{text:?} is not a number of bytes: write it as in 4096, 64Ki or 10M"
            ))
        };
        bytes.map(|bytes| Self(bytes as u64)).ok_or_else(refusal)
    }
}

impl Serialize for Bytes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let units = SUFFIXES
            .iter()
            .filter(|(_, factor)| *factor > 1.0 && self.0.is_multiple_of(*factor as u64));
        let largest = units.max_by(|a, b| a.1.total_cmp(&b.1));
        let (suffix, factor) = largest.unwrap_or(&("", 1.0));
        serializer.collect_str(&format_args!("{}{suffix}", self.0 / *factor as u64))
    }
}

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let written = serde_json::Value::deserialize(deserializer)?;
        let text = written.as_str().map_or_else(|| written.to_string(), str::to_owned);
        text.parse().map_err(de::Error::custom)
    }
}

impl JsonSchema for Bytes {
    fn schema_name() -> Cow<'static, str> {
        "Bytes".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-int-or-string": true, "minimum": 1, "maxLength": 24,
            "pattern": r"^([1-9][0-9]*(\.[0-9]+)?(Ki|Mi|Gi|Ti|k|M|G|T)?|0\.[0-9]?[1-9][0-9]*(Ki|Mi|Gi|Ti|k|M|G|T))$"})
    }
}

/// A length of time, written as `90s`, `1h30m` or `250ms`, or as a number of seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HumanDuration(pub Duration);

const TIME_UNITS: [(&str, u64); 4] = [("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];

impl HumanDuration {
    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

impl FromStr for HumanDuration {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let refusal = || {
            Refusal(format!(
                "{text:?} is not a duration: write a number with a unit, as in 500ms, 30s, 5m or 1h30m"
            ))
        };
        let mut rest = text;
        let mut millis: u64 = 0;
        loop {
            let (digits, tail) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).ok_or_else(refusal)?);
            let (unit, tail) = tail.split_at(tail.find(|c: char| c.is_ascii_digit()).unwrap_or(tail.len()));
            let count: u32 = digits.parse().map_err(|_| refusal())?;
            let (_, scale) = TIME_UNITS.iter().find(|(name, _)| *name == unit).ok_or_else(refusal)?;
            millis = millis.checked_add(u64::from(count) * scale).ok_or_else(refusal)?;
            if tail.is_empty() {
                return Ok(Self(Duration::from_millis(millis)));
            }
            rest = tail;
        }
    }
}

impl fmt::Display for HumanDuration {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut millis = self.0.as_millis();
        if millis == 0 {
            return out.write_str("0s");
        }
        for (name, scale) in TIME_UNITS.map(|(name, scale)| (name, u128::from(scale))) {
            if millis >= scale {
                write!(out, "{}{name}", millis / scale)?;
                millis %= scale;
            }
        }
        Ok(())
    }
}

impl Serialize for HumanDuration {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for HumanDuration {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::String(text) => text.parse().map_err(de::Error::custom),
            other => other
                .as_f64()
                .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
                .map(Self)
                .ok_or_else(|| de::Error::custom("expected a number of seconds, or a duration such as \"5m\"")),
        }
    }
}

/// Custom resources take the text form only, which CEL's `duration()` can read.
impl JsonSchema for HumanDuration {
    fn schema_name() -> Cow<'static, str> {
        "Duration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "pattern": "^([0-9]{1,6}(ms|s|m|h))+$", "maxLength": 24})
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn quantities_read_as_kubernetes_writes_them() {
        assert_eq!(quantity("250m").map(millicores), Some(250));
        assert_eq!(quantity("1.5").map(millicores), Some(1500));
        assert_eq!(quantity("12000000n").map(millicores), Some(12));
        assert_eq!(quantity("1.5Gi").map(mebibytes), Some(1536));
        assert_eq!(quantity("128M").map(mebibytes), Some(122));
        assert_eq!(quantity("1e3"), Some(1000.0));
        assert_eq!(quantity("1E"), Some(1e18));
        assert_eq!(quantity("10e399"), Some(i64::MAX as f64));
        for bad in ["", "Mi", "-1", "inf", "NaN", "12MB", "1 Gi"] {
            assert_eq!(quantity(bad), None, "{bad}");
        }
    }

    #[test]
    fn durations_need_a_unit_in_text_but_not_as_a_number() {
        assert_eq!("1h30m".parse(), Ok(HumanDuration::seconds(5400)));
        assert_eq!(
            serde_json::from_str::<HumanDuration>("90").unwrap(),
            HumanDuration::seconds(90)
        );
        for bad in ["", "5", "m", "5 m", "-5s", "1.5h", "99999999999h", "5é"] {
            assert!(bad.parse::<HumanDuration>().is_err(), "{bad}");
        }
        for bad in ["-1", "1e300", "true", "[]"] {
            assert!(serde_json::from_str::<HumanDuration>(bad).is_err(), "{bad}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_duration_survives_being_written(millis in 0u64..1_000_000_000) {
            let span = HumanDuration(Duration::from_millis(millis));
            prop_assert_eq!(span.to_string().parse(), Ok(span));
        }
    }
}
