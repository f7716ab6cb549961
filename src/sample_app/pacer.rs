//! A pod's capacity: it serves so many requests a second, queues the rest for a while, and sheds beyond that.

use std::time::Duration;

use tokio::time::Instant;

/// Lets a few requests that arrive together through at once.
const BURST: Duration = Duration::from_millis(200);
const LONGEST_QUEUE: Duration = Duration::from_secs(3);

pub struct Pacer {
    gap: Duration,
    next_free: Option<Instant>,
}

impl Pacer {
    pub fn new(per_second: std::num::NonZeroU32) -> Self {
        Self {
            gap: Duration::from_secs(1) / per_second.get(),
            next_free: None,
        }
    }

    /// How long the request must queue, or `None` if it is shed. Its turn is spent even if its client gives up.
    pub fn admit(&mut self, now: Instant) -> Option<Duration> {
        let turn = self.next_free.unwrap_or(now).max(now);
        let wait = (turn - now).saturating_sub(BURST);
        (wait <= LONGEST_QUEUE).then(|| {
            self.next_free = Some(turn + self.gap);
            wait
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waits(arrivals_per_second: u32) -> Vec<Option<Duration>> {
        let (mut pacer, start) = (Pacer::new(25.try_into().unwrap()), Instant::now());
        (0..20 * arrivals_per_second)
            .map(|count| pacer.admit(start + Duration::from_secs(1) * count / arrivals_per_second))
            .collect()
    }

    #[test]
    fn within_its_rate_nothing_waits_and_beyond_it_the_queue_fills() {
        assert!(waits(25).iter().all(|wait| *wait == Some(Duration::ZERO)));
        let late = waits(50).split_off(500);
        assert_eq!(late.iter().flatten().count(), 250);
        assert!(late.iter().flatten().all(|wait| *wait > Duration::from_millis(2900)));
    }
}
