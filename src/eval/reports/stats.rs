//! Rates with their uncertainty.

use std::fmt;

use serde::Serialize;

/// The normal quantile for 95% confidence.
const Z: f64 = 1.959_963_984_540_054;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Rate {
    pub passed: usize,
    pub of: usize,
    pub rate: f64,
    /// The ends of Wilson's 95% interval, which stays honest at few tries and at rates near 0 or 1.
    pub low: f64,
    pub high: f64,
}

impl Rate {
    /// `None` without any tries.
    pub fn of(tries: impl IntoIterator<Item = bool>) -> Option<Self> {
        let (passed, of) = tries
            .into_iter()
            .fold((0, 0), |(passed, of), pass| (passed + usize::from(pass), of + 1));
        let (n, rate) = (of as f64, passed as f64 / of as f64);
        let centre = rate + Z * Z / (2.0 * n);
        let spread = Z * (rate * (1.0 - rate) / n + Z * Z / (4.0 * n * n)).sqrt();
        let end = |sign: f64| (centre + sign * spread) / (1.0 + Z * Z / n);
        (of > 0).then(|| Self {
            passed,
            of,
            rate,
            low: end(-1.0).clamp(0.0, rate),
            high: end(1.0).clamp(rate, 1.0),
        })
    }

    pub fn interval(&self) -> String {
        format!("{:.0}% to {:.0}%", self.low * 100.0, self.high * 100.0)
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            out,
            "{:.0}% ({}/{}, {})",
            self.rate * 100.0,
            self.passed,
            self.of,
            self.interval()
        )
    }
}

pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    Some((values.get(values.len() / 2)? + values.get((values.len() - 1) / 2)?) / 2.0)
}

/// The mean of paired differences, each from -1 to 1, with the ends of its 95% interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Difference {
    pub mean: f64,
    pub low: f64,
    pub high: f64,
}

impl Difference {
    /// A normal interval, after one more win and one more loss. Without those, a few equal differences would look certain.
    pub fn of(differences: &[f64]) -> Self {
        let sum: f64 = differences.iter().fold(0.0, |sum, difference| sum + difference);
        let squares: f64 = differences.iter().map(|difference| difference * difference).sum();
        let n = differences.len() as f64 + 2.0;
        let centre = sum / n;
        let spread = Z * (((squares + 2.0) / n - centre * centre) / n).sqrt();
        let mean = sum / differences.len().max(1) as f64;
        Self {
            mean,
            low: (centre - spread).max(-1.0).min(mean),
            high: (centre + spread).min(1.0).max(mean),
        }
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [mean, low, high] = [self.mean, self.low, self.high].map(|share| share * 100.0);
        write!(out, "{mean:+.0} points ({low:+.0} to {high:+.0})")
    }
}

/// The exact sign test: how likely a split at least this uneven is between two agents that are equally good.
pub fn paired_p_value(wins: usize, losses: usize) -> f64 {
    let n = (wins + losses) as f64;
    // In logarithms, since 2^-n underflows from about a thousand pairs.
    let mut log_chance = -n * std::f64::consts::LN_2;
    let mut tail = 0.0;
    for k in (0..=wins.min(losses)).map(|k| k as f64) {
        tail += log_chance.exp();
        log_chance += ((n - k) / (k + 1.0)).ln();
    }
    (2.0 * tail).min(1.0)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn rate(passed: usize, of: usize) -> Rate {
        Rate::of((0..of).map(|index| index < passed)).unwrap()
    }

    #[test]
    fn intervals_match_their_closed_forms() {
        // With no passes the upper end is z² / (n + z²). With half, the half-width is z / (2 √(n + z²)).
        assert!((rate(0, 20).high - Z * Z / (20.0 + Z * Z)).abs() < 1e-12);
        assert!((rate(50, 100).high - 0.5 - Z / (2.0 * (100.0 + Z * Z).sqrt())).abs() < 1e-12);
        assert_eq!(rate(8, 10).to_string(), "80% (8/10, 49% to 94%)");
        assert_eq!(Rate::of([]), None);
    }

    #[test]
    fn the_paired_test_sums_binomial_tails() {
        for (wins, losses, expected) in [
            (0, 0, 1.0),
            (5, 0, 2.0 / 32.0),
            (1, 9, 22.0 / 1024.0),
            (3000, 3000, 1.0),
        ] {
            assert!(
                (paired_p_value(wins, losses) - expected).abs() < 1e-9,
                "{wins} {losses}"
            );
        }
    }

    #[test]
    fn a_difference_is_uncertain_even_when_all_pairs_agree() {
        // With 18 ties the variance is 2 / 20, and the half-width z √(0.1 / 20).
        assert!((Difference::of(&[0.0; 18]).high - Z * 0.005_f64.sqrt()).abs() < 1e-12);
        assert_eq!(Difference::of(&[1.0; 2]).to_string(), "+100 points (-35 to +100)");
        assert_eq!(Difference::of(&[-0.5; 38]).to_string(), "-50 points (-55 to -40)");
    }

    #[test]
    fn the_median_of_an_even_count_lies_between() {
        assert_eq!(
            (median([]), median([3.0, 1.0, 9.0]), median([4.0, 1.0, 2.0, 9.0])),
            (None, Some(3.0), Some(3.0))
        );
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn an_interval_mirrors_and_narrows_with_more_tries(passed in 0..50usize, failed in 1..50usize) {
            let of = passed + failed;
            let (few, mirrored, many) = (rate(passed, of), rate(failed, of), rate(4 * passed, 4 * of));
            prop_assert!((few.low + mirrored.high - 1.0).abs() < 1e-12);
            prop_assert!(many.high - many.low < few.high - few.low);
        }
    }
}
