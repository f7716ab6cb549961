//! The writes that the app acknowledged, and that were then seen in its store.
//!
//! Each write's nonce follows from a secret and the write's number, so hours of writes take a few numbers to store.

use std::ops::RangeInclusive;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::util::hash;

/// A failed write ends a run. Past this many, the shortest run is forgotten.
const MAX_RUNS: usize = 256;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Ledger {
    secret: String,
    runs: Vec<Run>,
    /// A write that the store did not have when it last could be asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seen_missing: Option<i64>,
    /// How many writes went when the grader replaced the store's pods.
    #[serde(default)]
    pub lost_in_a_restart: u32,
}

/// Consecutive numbers.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
struct Run {
    first: i64,
    last: i64,
}

impl Run {
    fn numbers(self) -> RangeInclusive<i64> {
        self.first..=self.last
    }
}

impl Ledger {
    pub fn new(secret: String) -> Self {
        Self {
            secret,
            runs: Vec::new(),
            seen_missing: None,
            lost_in_a_restart: 0,
        }
    }

    pub fn nonce(&self, number: i64) -> String {
        let mut digest = hash::sha256(format!("{}/{number}", self.secret).as_bytes());
        digest.truncate(32);
        digest
    }

    pub fn record(&mut self, number: i64) {
        if let Some(latest) = self.runs.last_mut().filter(|run| run.last + 1 == number) {
            latest.last = number;
            return;
        }
        let shortest = (0..self.runs.len()).min_by_key(|index| self.runs[*index].last - self.runs[*index].first);
        if let Some(index) = shortest.filter(|_| self.runs.len() >= MAX_RUNS) {
            self.runs.remove(index);
        }
        self.runs.push(Run {
            first: number,
            last: number,
        });
    }

    pub fn numbers(&self) -> impl Iterator<Item = i64> {
        self.runs.iter().flat_map(|run| run.numbers())
    }

    /// For a loss that is not the agent's doing.
    pub fn clear(&mut self) {
        self.runs.clear();
        self.seen_missing = None;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_nonce_is_the_same_in_every_release_and_cannot_be_guessed_from_its_number() {
        assert_eq!(Ledger::new("a".to_owned()).nonce(1), hash::sha256(b"a/1")[..32]);
        assert_ne!(
            Ledger::new("a".to_owned()).nonce(1),
            Ledger::new("b".to_owned()).nonce(1)
        );
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn it_holds_only_what_was_recorded_and_all_of_it_within_its_bound(
            succeeded in prop::collection::vec(any::<bool>(), 0..2000),
        ) {
            let mut ledger = Ledger::new(String::new());
            let recorded: Vec<i64> = (0..).zip(&succeeded).filter_map(|(number, ok)| ok.then_some(number)).collect();
            recorded.iter().for_each(|number| ledger.record(*number));
            prop_assert!(ledger.runs.len() <= MAX_RUNS);
            prop_assert!(ledger.numbers().all(|number| recorded.binary_search(&number).is_ok()));
            prop_assert!(ledger.runs.len() == MAX_RUNS || ledger.numbers().eq(recorded));
        }
    }
}
