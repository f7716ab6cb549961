//! Wall-clock time. The only module that names chrono or jiff, so that either can be replaced here.

use std::{borrow::Cow, fmt, ops::Add, time::Duration};

use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1 as meta, jiff};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize, Serializer};

use super::error::Refusal;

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

    pub fn parse(text: &str) -> Option<Self> {
        DateTime::parse_from_rfc3339(text).ok().map(|time| Self(time.to_utc()))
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

/// A time zone of the IANA database.
#[derive(Clone, Debug)]
pub struct Zone(jiff::tz::TimeZone);

impl Zone {
    /// UTC without a name.
    pub fn named(name: Option<&str>) -> Result<Self, Refusal> {
        let name = name.unwrap_or("UTC");
        let found = jiff::tz::TimeZone::get(name).ok().filter(|zone| !zone.is_unknown());
        found
            .map(Self)
            .ok_or_else(|| Refusal(format!("no time zone {name:?}: write it as in Europe/Berlin")))
    }

    fn wall_clock(&self, time: Time) -> jiff::civil::DateTime {
        self.0.to_datetime(time.to_micro_time().0)
    }

    /// The day of the week, from 0 for Monday, and the minute of that day.
    pub fn day_and_minute(&self, time: Time) -> (u8, u16) {
        let wall = self.wall_clock(time);
        let minute = u16::from(wall.hour().unsigned_abs()) * 60 + u16::from(wall.minute().unsigned_abs());
        (wall.weekday().to_monday_zero_offset().unsigned_abs(), minute)
    }
}

/// Five fields as in a crontab, read on the wall clock of a zone.
pub struct Cron {
    /// In UTC, which has no gaps, so that it only counts through the wall clock's times.
    fields: cronexpr::Crontab,
    zone: Zone,
}

impl Cron {
    pub fn parse(text: &str, zone: Zone) -> Result<Self, Refusal> {
        let fields = match text.trim() {
            "@hourly" => "0 * * * *",
            "@daily" | "@midnight" => "0 0 * * *",
            "@weekly" => "0 0 * * 0",
            "@monthly" => "0 0 1 * *",
            fields if fields.split_whitespace().count() == 5 => fields,
            _ => {
                return Err(Refusal(format!(
                    "{text:?} must have five fields, as in \"30 2 * * MON-FRI\""
                )));
            }
        };
        let parsed = cronexpr::parse_crontab(&format!("{} UTC", fields.to_uppercase()));
        Ok(Self {
            fields: parsed.map_err(|error| Refusal(error.to_string()))?,
            zone,
        })
    }

    /// A wall time that the clocks skip comes as much later as they jumped. One that they repeat comes once, the first time.
    pub fn next_after(&self, after: Time) -> Option<Time> {
        let utc = jiff::tz::TimeZone::UTC;
        // No clock has jumped by more, so every skipped time that is still to come is found.
        let earlier = Time::from_millis(after.millis() - 3 * 3_600_000);
        let mut wall = utc.to_timestamp(self.zone.wall_clock(earlier)).ok()?;
        let mut candidates = std::iter::from_fn(|| {
            wall = self.fields.find_next(wall).ok()?.timestamp();
            let moment = self
                .zone
                .0
                .to_ambiguous_timestamp(utc.to_datetime(wall))
                .compatible()
                .ok()?;
            Some(Time::from_millis(moment.as_millisecond()))
        });
        let first = candidates.find(|moment| *moment > after)?;
        // A time just after the gap comes before one that has moved out of it.
        let soon = candidates.take_while(|moment| *moment <= first + Duration::from_secs(3 * 3600));
        soon.filter(|moment| *moment > after).chain([first]).min()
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
