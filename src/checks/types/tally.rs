//! One measurement of a check, and the count of many.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::util::{clock::Time, input, units::HumanDuration};

/// How often a check is measured.
const EVERY: Duration = Duration::from_secs(1);
/// The most time that one measurement stands for. After a longer gap nobody was looking.
const MAX_SPAN: Duration = Duration::from_secs(12);

#[derive(Clone, Debug, PartialEq)]
pub struct Reading {
    /// If what was measured is a number.
    pub value: Option<f64>,
    pub judged: Judged,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Judged {
    Passed,
    Failed(String),
    /// Nothing is known of the app, as when Prometheus has no data.
    Unmeasured(String),
}

impl Reading {
    /// Why it did not pass.
    pub fn problem(&self) -> Option<String> {
        match &self.judged {
            Judged::Passed => None,
            Judged::Failed(why) => Some(why.clone()),
            Judged::Unmeasured(why) => Some(format!("no data: {why}")),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Tally {
    pub name: String,
    pub measurements: u32,
    pub failures: u32,
    /// Those that gave no data. They are not among the failures.
    pub unmeasured: u32,
    /// The time that the failures stand for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failing_for: Option<HumanDuration>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_problem: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub measured_at: Option<Time>,
}

impl Tally {
    pub fn named(name: String) -> Self {
        Self {
            name,
            ..Self::default()
        }
    }

    /// Zero once the next measurement is due.
    pub fn due_in(&self, now: Time) -> Duration {
        self.measured_at
            .map_or(Duration::ZERO, |at| (at + EVERY).since(now).min(EVERY))
    }

    /// `began` is when the measurement began. Returns the time that it stands for.
    pub fn add(&mut self, reading: &Reading, began: Time) -> Duration {
        let since_the_last = self.measured_at.replace(began).map(|last| began.since(last));
        let span = since_the_last.filter(|span| *span <= MAX_SPAN).unwrap_or(EVERY);
        self.measurements += 1;
        match reading.judged {
            Judged::Passed => return span,
            Judged::Unmeasured(_) => self.unmeasured += 1,
            Judged::Failed(_) => {
                self.failures += 1;
                self.failing_for = Some(HumanDuration(self.failing_for.map_or(span, |so_far| so_far.0 + span)));
            }
        }
        self.last_problem = reading.problem().map(|why| input::clip(&why, 300));
        span
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_stands_for_the_time_since_the_last_measurement_but_not_for_a_gap() {
        let mut tally = Tally::default();
        let failed = || Judged::Failed("down".to_owned());
        for (second, judged) in [
            (0, Judged::Passed),
            (3, failed()),
            (4, Judged::Unmeasured("stale".to_owned())),
            (60, failed()),
        ] {
            tally.add(&Reading { value: None, judged }, Time::from_millis(second * 1000));
        }
        assert_eq!((tally.measurements, tally.failures, tally.unmeasured), (4, 2, 1));
        assert_eq!(tally.failing_for, Some(HumanDuration::seconds(4)));
        assert_eq!(tally.due_in(Time::from_millis(60_400)), Duration::from_millis(600));
    }
}
