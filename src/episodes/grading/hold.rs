//! The hold window: every check must pass throughout it, with nothing restarting.

use std::{collections::BTreeSet, time::Duration};

use super::Reading;
use crate::{
    episodes::types::Check,
    objects::snapshot::Probe,
    util::{clock::Time, units::HumanDuration},
};

pub struct Hold {
    window: Duration,
    since: Option<Time>,
    runs: BTreeSet<(String, u32)>,
    held: bool,
}

impl Hold {
    pub fn new(window: Duration) -> Self {
        Self {
            window,
            since: None,
            runs: BTreeSet::new(),
            held: false,
        }
    }

    /// When the window that is now open began.
    pub fn since(&self) -> Option<Time> {
        self.since
    }

    pub fn held(&self) -> bool {
        self.held
    }

    /// For a stretch of time in which the cluster could not be seen.
    pub fn interrupt(&mut self) {
        self.since = None;
    }

    pub fn observe(&mut self, reading: &Reading, round_trips: &[Probe], now: Time) {
        let unbroken = self.since.filter(|since| {
            reading.runs == self.runs
                && round_trips
                    .iter()
                    .all(|probe| probe.sent_at < *since || probe.failure.is_none())
        });
        self.since = reading.first_failure().is_none().then(|| unbroken.unwrap_or(now));
        self.runs.clone_from(&reading.runs);
        // A request sent after the window closes it, so a stalled prober can resolve nothing.
        self.held = self
            .since
            .zip(round_trips.last())
            .is_some_and(|(since, last)| last.sent_at >= since + self.window);
    }

    pub fn check(&self) -> Check {
        let verb = if self.held { "passed" } else { "did not pass" };
        let detail = format!(
            "the checks {verb} for {} on end with nothing restarting",
            HumanDuration(self.window)
        );
        Check {
            name: "hold".to_owned(),
            passed: self.held,
            detail,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[derive(Clone, Copy, Debug, PartialEq)]
    enum Second {
        Good,
        Unhealthy,
        Restart,
        /// A request failed, and a later one succeeded before the next reading.
        Blip,
    }

    fn held_after(seconds: &[Second]) -> bool {
        let mut hold = Hold::new(Duration::from_secs(3));
        let (mut probes, mut restarts) = (Vec::new(), 0);
        for (index, second) in seconds.iter().enumerate() {
            let now = 1000 * (index as i64 + 1);
            let probe = |at, failure| Probe {
                sent_at: Time::from_millis(at),
                latency: Duration::ZERO,
                failure,
            };
            probes.push(probe(now - 500, (*second == Second::Blip).then(String::new)));
            probes.push(probe(now, None));
            restarts += u32::from(*second == Second::Restart);
            let check = Check {
                name: String::new(),
                passed: *second != Second::Unhealthy,
                detail: String::new(),
            };
            let reading = Reading {
                checks: vec![check],
                runs: [(String::new(), restarts)].into(),
                ..Reading::default()
            };
            hold.observe(&reading, &probes, Time::from_millis(now));
        }
        hold.held()
    }

    #[test]
    fn time_alone_does_not_close_the_window() {
        let mut hold = Hold::new(Duration::from_secs(3));
        let only = [Probe {
            sent_at: Time::from_millis(0),
            latency: Duration::ZERO,
            failure: None,
        }];
        for now in [0, 60_000] {
            hold.observe(&Reading::default(), &only, Time::from_millis(now));
        }
        assert!(!hold.held());
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn it_holds_exactly_when_a_whole_window_was_clean(seconds in prop::collection::vec(
            prop_oneof![6 => Just(Second::Good), 1 => Just(Second::Unhealthy), 1 => Just(Second::Restart),
                1 => Just(Second::Blip)], 0..12,
        )) {
            let clean = matches!(seconds[..], [.., first, Second::Good, Second::Good, Second::Good]
                if first != Second::Unhealthy);
            prop_assert_eq!(held_after(&seconds), clean);
        }
    }
}
