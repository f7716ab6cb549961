//! When each packet leaves, if at all. Packets keep their order.

use std::{collections::VecDeque, time::Duration};

use tokio::time::Instant;

use crate::faults::{
    crd::{Bandwidth, Latency},
    helper::Shape,
};

/// The most that may wait. It carries 100 Mbit/s through a delay of 600 ms.
const MAX_WAITING_BYTES: usize = 8 << 20;
const MAX_WAITING_PACKETS: usize = 16_000;
/// A few whole packets must fit, however low the rate.
const MIN_LIMIT_BYTES: u64 = 16 << 10;
const DEFAULT_BURST: Duration = Duration::from_millis(10);

pub struct Schedule {
    shape: Shape,
    random: fastrand::Rng,
    /// Each waiting packet's departure and length.
    waiting: VecDeque<(Instant, usize)>,
    waiting_bytes: usize,
    /// When all that was admitted will have been paid for at the rate.
    paid_until: Instant,
}

impl Schedule {
    pub fn new(shape: Shape, random: fastrand::Rng, now: Instant) -> Self {
        Self {
            shape,
            random,
            waiting: VecDeque::new(),
            waiting_bytes: 0,
            paid_until: now,
        }
    }

    pub fn departure(&mut self, length: usize, now: Instant) -> Option<Instant> {
        while let Some((_, left)) = self.waiting.pop_front_if(|(due, _)| *due <= now) {
            self.waiting_bytes -= left;
        }
        if self.waiting_bytes + length > self.room() || self.waiting.len() >= MAX_WAITING_PACKETS {
            return None;
        }
        let due = match &self.shape {
            Shape::Lose(loss) => return (self.random.f64() * 100.0 >= loss.percent).then_some(now),
            Shape::Delay(Latency { delay, jitter }) => {
                let jitter = jitter.map_or(Duration::ZERO, |span| span.0);
                now + delay.0.saturating_sub(jitter) + jitter.mul_f64(2.0 * self.random.f64())
            }
            Shape::Limit(Bandwidth { rate, burst, .. }) => {
                let time_for = |bytes: u64| Duration::from_secs_f64(bytes.min(u32::MAX.into()) as f64 / rate.0 as f64);
                self.paid_until = self.paid_until.max(now) + time_for(length as u64);
                now + (self.paid_until - now).saturating_sub(burst.map_or(DEFAULT_BURST, |burst| time_for(burst.0)))
            }
        };
        let due = self.waiting.back().map_or(due, |(last, _)| due.max(*last));
        self.waiting.push_back((due, length));
        self.waiting_bytes += length;
        Some(due)
    }

    fn room(&self) -> usize {
        match &self.shape {
            Shape::Limit(Bandwidth { rate, limit, .. }) => limit
                .map_or(rate.0.max(MIN_LIMIT_BYTES), |limit| limit.0)
                .min(MAX_WAITING_BYTES as u64) as usize,
            _ => MAX_WAITING_BYTES,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::object;

    /// Offers a packet of 1000 bytes every millisecond. Gives when each that left was sent and left, in seconds.
    fn offer(shape: Shape, count: u64) -> Vec<(f64, f64)> {
        let start = Instant::now();
        let mut schedule = Schedule::new(shape, fastrand::Rng::with_seed(1), start);
        let times = (0..count).map(|millis| start + Duration::from_millis(millis));
        let seconds = |at: Instant| (at - start).as_secs_f64();
        times
            .filter_map(|now| Some((seconds(now), seconds(schedule.departure(1000, now)?))))
            .collect()
    }

    #[test]
    fn a_delay_stays_within_its_jitter_and_keeps_the_order() {
        let left = offer(Shape::Delay(object(json!({"delay": "200ms", "jitter": "50ms"}))), 2000);
        assert_eq!(left.len(), 2000);
        assert!(
            left.iter()
                .all(|(sent, left)| (0.1499..=0.2501).contains(&(left - sent)))
        );
        assert!(left.is_sorted_by_key(|(_, left)| *left));
    }

    #[test]
    fn a_loss_takes_its_share_and_all_of_it_leaves_nothing() {
        let left = |percent| offer(Shape::Lose(object(json!({"percent": percent}))), 10_000).len();
        assert!((6850..7150).contains(&left(30)), "{}", left(30));
        assert_eq!(left(100), 0);
    }

    #[test]
    fn a_limit_passes_its_rate_and_holds_no_packet_for_much_over_a_second() {
        let left = offer(Shape::Limit(object(json!({"rate": "100k"}))), 10_000);
        assert_eq!(
            left.iter()
                .filter(|(_, left)| (1.0..9.0).contains(&(left + 0.0005)))
                .count(),
            800
        );
        assert!(left.iter().all(|(sent, left)| left - sent < 1.02));
    }

    #[test]
    fn a_long_delay_of_much_traffic_holds_no_more_than_its_memory() {
        let left = offer(Shape::Delay(object(json!({"delay": "1m"}))), 20_000);
        assert_eq!(left.len(), MAX_WAITING_BYTES / 1000);
    }
}
