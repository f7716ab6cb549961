//! The times of the week at which a schedule or a policy may act.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::util::clock::{Time, Zone};

const TIME_OF_DAY: &str = r"^(([01][0-9]|2[0-3]):[0-5][0-9]|24:00)$";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Day {
    Mon,
    Tue,
    Wed,
    Thu,
    Fri,
    Sat,
    Sun,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Window {
    /// The days on which it opens. Every day by default.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 7))]
    pub days: Vec<Day>,
    /// As `09:00`.
    #[schemars(regex(pattern = TIME_OF_DAY))]
    pub start: String,
    /// An end that is not after the start is on the next day.
    #[schemars(regex(pattern = TIME_OF_DAY))]
    pub end: String,
}

impl Window {
    fn contains(&self, day: u8, minute: u16) -> bool {
        let minutes = |text: &str| {
            let (hours, minutes) = text.split_once(':')?;
            Some(u16::from(hours.parse::<u8>().ok()?) * 60 + u16::from(minutes.parse::<u8>().ok()?))
        };
        let Some((start, end)) = minutes(&self.start).zip(minutes(&self.end)) else {
            return false;
        };
        let opens_on = |day: u8| self.days.is_empty() || self.days.iter().any(|listed| *listed as u8 == day);
        if start < end {
            return opens_on(day) && (start..end).contains(&minute);
        }
        opens_on(day) && minute >= start || opens_on((day + 6) % 7) && minute < end
    }
}

/// Whether the whole of that time is within the windows. Without any, it always is.
pub fn allow(windows: &[Window], zone: &Zone, from: Time, length: Duration) -> bool {
    let last = length.as_secs().saturating_sub(1);
    let is_open = |second: u64| {
        let (day, minute) = zone.day_and_minute(from + Duration::from_secs(second));
        windows.iter().any(|window| window.contains(day, minute))
    };
    windows.is_empty() || (0..last).step_by(60).chain([last]).all(is_open)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::object;

    #[test]
    fn a_window_is_on_the_zones_clock_and_may_run_past_midnight() {
        let windows: Vec<Window> = object(json!([{"days": ["Fri"], "start": "22:00", "end": "02:00"}]));
        let zone = Zone::named(Some("Asia/Tokyo")).unwrap();
        for (time, minutes, is_allowed) in [
            ("2027-01-01T21:59:00+09:00", 0, false),
            ("2027-01-01T22:00:00+09:00", 240, true),
            ("2027-01-01T22:00:00+09:00", 241, false),
            ("2027-01-02T01:59:00+09:00", 0, true),
            ("2027-01-01T01:00:00+09:00", 0, false),
            ("2027-01-02T23:00:00+09:00", 0, false),
        ] {
            let length = Duration::from_secs(minutes * 60);
            assert_eq!(
                allow(&windows, &zone, object(json!(time)), length),
                is_allowed,
                "{time} {minutes}"
            );
        }
    }
}
