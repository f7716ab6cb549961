//! Wall-clock time. The only module that names chrono or jiff, so that either can be replaced here.

use std::{borrow::Cow, fmt, ops::Add, time::Duration};

use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1 as meta, jiff};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize, Serializer};

/// A moment, written in RFC 3339 to the millisecond. The default is the Unix epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct Time(DateTime<Utc>);

impl Time {
    pub fn now() -> Self {
        Self::from_millis(Utc::now().timestamp_millis())
    }

    pub fn from_millis(millis: i64) -> Self {
        Self(DateTime::from_timestamp_millis(millis).unwrap_or_default())
    }

    pub fn millis(self) -> i64 {
        self.0.timestamp_millis()
    }

    /// Zero when `earlier` is not earlier.
    pub fn since(self, earlier: Self) -> Duration {
        (self.0 - earlier.0).to_std().unwrap_or_default()
    }

    pub fn to_micro_time(self) -> meta::MicroTime {
        meta::MicroTime(jiff::Timestamp::from_millisecond(self.millis()).unwrap_or_default())
    }
}

/// Where a controller reads the time. The default is the system's clock.
#[derive(Clone, Debug, Default)]
pub struct Clock {
    #[cfg(test)]
    stopped_at: Option<std::sync::Arc<parking_lot::Mutex<Time>>>,
}

impl Clock {
    pub fn now(&self) -> Time {
        #[cfg(test)]
        if let Some(time) = &self.stopped_at {
            return *time.lock();
        }
        Time::now()
    }
}

#[cfg(test)]
impl Clock {
    /// It stands at the Unix epoch, and moves only when it or a clone of it is stepped.
    pub fn stopped() -> Self {
        Self {
            stopped_at: Some(Default::default()),
        }
    }

    pub fn step(&self, by: Duration) {
        let mut time = self
            .stopped_at
            .as_ref()
            .expect("the system's clock cannot be stepped")
            .lock();
        *time = *time + by;
    }
}

/// The nearest date that Kubernetes' types can hold, if the text is one that Go writes and they cannot.
pub fn clamp_date(text: &str) -> Option<&'static str> {
    if !text.starts_with(|c: char| c == '-' || c.is_ascii_digit()) {
        return None;
    }
    let (day, time) = text.split_once('T')?;
    let year: i64 = day.rsplitn(3, '-').nth(2)?.parse().ok()?;
    if (0..9999).contains(&year) || !time.contains(':') || text.parse::<jiff::Timestamp>().is_ok() {
        return None;
    }
    Some(if year < 0 {
        "0000-01-01T00:00:00Z"
    } else {
        "9999-12-30T22:00:00Z"
    })
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        let later = TimeDelta::from_std(duration)
            .ok()
            .and_then(|delta| self.0.checked_add_signed(delta));
        Self(later.unwrap_or(DateTime::<Utc>::MAX_UTC))
    }
}

impl From<&meta::Time> for Time {
    fn from(time: &meta::Time) -> Self {
        Self::from_millis(time.0.as_millisecond())
    }
}

impl From<&meta::MicroTime> for Time {
    fn from(time: &meta::MicroTime) -> Self {
        Self::from_millis(time.0.as_millisecond())
    }
}

impl fmt::Display for Time {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0.to_rfc3339_opts(SecondsFormat::AutoSi, true))
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl JsonSchema for Time {
    fn schema_name() -> Cow<'static, str> {
        "Time".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "format": "date-time"})
    }
}
