//! Sends test packets through the fault as an app would, and sees what comes out of it.

use std::{net::UdpSocket, time::Duration};

use anyhow::Result;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, timeout};

use crate::{
    faults::helper::{
        Shape,
        runtime::network::{packet::Parsed, queue::Queue},
    },
    util::units::HumanDuration,
};

const TICK: Duration = Duration::from_millis(2);
const MAX_PAYLOAD_BYTES: u64 = 1200;
const MIN_PAYLOAD_BYTES: usize = 8;

struct Test {
    ticks: u64,
    packets_each_tick: u64,
    payload_bytes: usize,
    /// For the last packet.
    patience: Duration,
}

struct Arrival {
    at: Instant,
    took: Duration,
    bytes: usize,
}

/// The evidence in words, if the test showed the fault's effect.
pub async fn take(shape: &Shape, tester: &UdpSocket, witness: &mut Queue) -> Result<Option<String>> {
    let test = match shape {
        Shape::Delay(latency) => Test {
            ticks: 21,
            packets_each_tick: 1,
            payload_bytes: MIN_PAYLOAD_BYTES,
            patience: latency.delay.0 * 2 + Duration::from_secs(2),
        },
        Shape::Lose(_) => Test {
            ticks: 200,
            packets_each_tick: 10,
            payload_bytes: MIN_PAYLOAD_BYTES,
            patience: TICK * 100,
        },
        // Twice the rate, for half a second.
        Shape::Limit(bandwidth) => {
            let each_tick = bandwidth.rate.0 / 250;
            Test {
                ticks: (bandwidth.rate.0 / 36).clamp(4, 250),
                packets_each_tick: each_tick.div_ceil(MAX_PAYLOAD_BYTES).clamp(1, 200),
                payload_bytes: (each_tick.min(MAX_PAYLOAD_BYTES) as usize).max(MIN_PAYLOAD_BYTES),
                patience: Duration::from_secs(2),
            }
        }
    };
    let (sent, arrivals) = run(&test, tester, witness).await?;
    let evidence = describe(shape, sent, &arrivals);
    if evidence.is_none() {
        sleep(Duration::from_secs(2)).await;
    }
    Ok(evidence)
}

/// Returns how many packets were sent, and those that came through.
async fn run(test: &Test, tester: &UdpSocket, witness: &mut Queue) -> Result<(usize, Vec<Arrival>)> {
    let (began, mut payload) = (Instant::now(), vec![0; test.payload_bytes]);
    let (mut sent, mut arrivals, mut ticks) = (0, Vec::new(), interval(TICK));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut ticks_left = test.ticks;
    while ticks_left > 0 || arrivals.len() < sent {
        tokio::select! {
            biased;
            packet = timeout(test.patience, witness.next()) => {
                let Ok(packet) = packet else { break };
                let packet = packet?;
                witness.drop_packet(packet.id);
                let stamp = Parsed::new(&packet.bytes).and_then(|it| it.datagram()?.2.first_chunk().copied());
                let sent_at = began + Duration::from_micros(stamp.map_or(0, u64::from_be_bytes));
                arrivals.push(Arrival { at: Instant::now(), took: sent_at.elapsed(), bytes: packet.bytes.len() });
            }
            _ = ticks.tick(), if ticks_left > 0 => {
                ticks_left -= 1;
                payload[..MIN_PAYLOAD_BYTES].copy_from_slice(&(began.elapsed().as_micros() as u64).to_be_bytes());
                sent += (0..test.packets_each_tick).filter(|_| tester.send(&payload).is_ok()).count();
            }
        }
    }
    Ok((sent, arrivals))
}

fn describe(shape: &Shape, sent: usize, arrivals: &[Arrival]) -> Option<String> {
    let mut delays = Vec::from_iter(arrivals.iter().map(|arrival| arrival.took));
    delays.sort();
    let median = delays.get(delays.len() / 2).copied();
    match shape {
        Shape::Delay(latency) => {
            let shortest = latency
                .delay
                .0
                .saturating_sub(latency.jitter.map_or(Duration::ZERO, |span| span.0));
            let median = median.filter(|median| *median >= shortest)?;
            Some(format!(
                "test packets left {} late at the median",
                HumanDuration(median)
            ))
        }
        Shape::Lose(_) => {
            let lost = sent.checked_sub(arrivals.len()).filter(|lost| *lost > 0)?;
            Some(format!(
                "{lost} of {sent} test packets were lost, which is {:.1}%",
                lost as f64 * 100.0 / sent as f64
            ))
        }
        Shape::Limit(bandwidth) => {
            // The first half may have left as a burst.
            let [first, rest @ .., last] = &arrivals[arrivals.len() / 2..] else {
                return None;
            };
            let bytes: usize = rest.iter().chain([last]).map(|arrival| arrival.bytes).sum();
            let rate = bytes as f64 / (last.at - first.at).as_secs_f64();
            let was_held_back = arrivals.len() < sent || last.took > TICK * 5;
            (was_held_back && rate <= bandwidth.rate.0 as f64 * 1.25)
                .then(|| format!("test packets were held back to {rate:.0} bytes a second"))
        }
    }
}
