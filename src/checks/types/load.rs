//! Open-loop traffic: requests at a set rate, however slowly they are answered.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ServiceRequest;
use crate::util::{input::Invalid, units::HumanDuration};

/// Requests a second.
pub const MAX_RATE: i32 = 100;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Load {
    pub request: ServiceRequest,
    /// Requests a second.
    pub rate: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak: Option<Peak>,
}

/// Another rate, for the first part of each period.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Peak {
    pub rate: i32,
    pub every: HumanDuration,
    pub duration: HumanDuration,
}

impl Load {
    pub fn check(&self) -> Result<(), Invalid> {
        let rates = [
            ("rate", Some(self.rate)),
            ("peak.rate", self.peak.map(|peak| peak.rate)),
        ];
        for (field, rate) in rates {
            if rate.is_some_and(|rate| !(1..=MAX_RATE).contains(&rate)) {
                return Err(Invalid::new(field, format!("must be from 1 to {MAX_RATE}")));
            }
        }
        if self
            .peak
            .is_some_and(|peak| peak.duration.0.is_zero() || peak.duration >= peak.every)
        {
            return Err(Invalid::new(
                "peak.duration",
                "must be more than 0, and less than every",
            ));
        }
        self.request.check().map_err(|invalid| invalid.within("request"))
    }

    /// When the request after the one at `at` is due. Both count from the load's start.
    pub fn next(&self, at: Duration) -> Duration {
        let gap = |rate: i32| Duration::from_secs(1) / rate.unsigned_abs().max(1);
        let Some(Peak { rate, every, duration }) = self.peak else {
            return at + gap(self.rate);
        };
        let into_period = Duration::from_nanos(at.as_nanos().checked_rem(every.0.as_nanos()).unwrap_or(0) as u64);
        let rate = if into_period < duration.0 { rate } else { self.rate };
        at + gap(rate).min(every.0 - into_period)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::object;

    #[test]
    fn each_period_has_its_peak_even_if_that_is_shorter_than_the_usual_gap() {
        let load: Load = object(json!({"request": {"service": "a"}, "rate": 1,
            "peak": {"rate": 20, "every": "2500ms", "duration": "200ms"}}));
        let times = std::iter::successors(Some(Duration::ZERO), |at| Some(load.next(*at)));
        assert_eq!(
            Vec::from_iter(times.take(10).map(|at| at.as_millis())),
            [0, 50, 100, 150, 200, 1200, 2200, 2500, 2550, 2600]
        );
    }
}
