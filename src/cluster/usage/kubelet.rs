//! Reads a kubelet's `/metrics/resource`, and turns its CPU counters into rates.

use std::{collections::HashMap, time::Duration};

use crate::{
    objects::snapshot::{Usage, UsageSamples},
    util::clock::Time,
};

/// Namespace, pod and container. `None` is the node itself.
type Subject = Option<(String, String, String)>;

#[derive(Clone, Copy, Default)]
struct Sample {
    cpu_seconds: f64,
    at_millis: i64,
    bytes: Option<f64>,
    started_millis: Option<i64>,
    /// The mean cores, and over how long.
    rate: Option<(f64, Duration)>,
}

#[derive(Default)]
pub struct Counters(HashMap<Subject, Sample>);

impl Counters {
    pub fn read(&mut self, page: &str, node: &str, into: &mut UsageSamples) {
        let earlier = std::mem::replace(&mut self.0, parse(page));
        for (subject, sample) in &mut self.0 {
            sample.rate = rate(earlier.get(subject), sample);
            let Some(((cores, window), bytes)) = sample.rate.zip(sample.bytes) else {
                continue;
            };
            let usage = Usage {
                cores,
                bytes,
                window,
                measured_at: Time::from_millis(sample.at_millis),
            };
            match subject.clone() {
                None => into.nodes.insert(node.to_owned(), usage),
                Some((namespace, pod, name)) => into.pods.entry((namespace, pod)).or_default().insert(name, usage),
            };
        }
    }
}

/// A sample changes only every 10 to 20 s, so a container's first is measured against its start.
fn rate(earlier: Option<&Sample>, now: &Sample) -> Option<(f64, Duration)> {
    let same_run = earlier.filter(|old| old.started_millis == now.started_millis && old.cpu_seconds <= now.cpu_seconds);
    let (seconds, millis) = match same_run {
        Some(old) if old.at_millis == now.at_millis => return old.rate,
        Some(old) => (old.cpu_seconds, old.at_millis),
        None => (0.0, now.started_millis?),
    };
    let window = Duration::from_millis(
        now.at_millis
            .saturating_sub(millis)
            .try_into()
            .ok()
            .filter(|millis| *millis > 0)?,
    );
    Some(((now.cpu_seconds - seconds) / window.as_secs_f64(), window))
}

/// Lines read `name{label="value",…} number milliseconds`. The labels here are object names, so need no unescaping.
fn parse(page: &str) -> HashMap<Subject, Sample> {
    let mut samples: HashMap<Subject, Sample> = HashMap::new();
    for line in page.lines() {
        let mut words = line.split(' ');
        let (Some(series), Some(Ok(value))) = (words.next(), words.next().map(str::parse::<f64>)) else {
            continue;
        };
        let (name, labels) = series.split_once('{').unwrap_or((series, ""));
        let label = |key: &str| {
            let value = labels
                .split(',')
                .find_map(|pair| pair.strip_prefix(key)?.strip_prefix("=\""))?;
            value.split('"').next().map(str::to_owned)
        };
        let (subject, measure) = match (
            name.split_once('_'),
            label("namespace"),
            label("pod"),
            label("container"),
        ) {
            (Some(("node", measure)), ..) => (None, measure),
            (Some(("container", measure)), Some(namespace), Some(pod), Some(container)) => {
                (Some((namespace, pod, container)), measure)
            }
            _ => continue,
        };
        let sample = samples.entry(subject).or_default();
        match measure {
            "cpu_usage_seconds_total" => {
                sample.cpu_seconds = value;
                sample.at_millis = words.next().and_then(|millis| millis.parse().ok()).unwrap_or(0);
            }
            "memory_working_set_bytes" => sample.bytes = Some(value),
            "start_time_seconds" => sample.started_millis = Some((value * 1000.0) as i64),
            _ => {}
        }
    }
    samples
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counters_become_rates_across_repeats_and_restarts() {
        let mut counters = Counters::default();
        let labels = r#"{container="main",namespace="ns",pod="p"}"#;
        for (started, seconds, at, container_cores, node_cores) in [
            (100, 1.0, 102_000, 0.5, None),
            (100, 2.0, 112_000, 0.1, Some(0.1)),
            (100, 2.0, 112_000, 0.1, Some(0.1)),
            (120, 1.0, 124_000, 0.25, None),
        ] {
            let page = format!(
                "# HELP container_cpu_usage_seconds_total [STABLE] Cumulative cpu time\n\
                 container_cpu_usage_seconds_total{labels} {seconds} {at}\n\
                 container_memory_working_set_bytes{labels} 4.194304e+07 {at}\n\
                 container_start_time_seconds{labels} {started}\n\
                 node_cpu_usage_seconds_total {seconds} {at}\n\
                 node_memory_working_set_bytes 1000 {at}\n"
            );
            let mut samples = UsageSamples::default();
            counters.read(&page, "n", &mut samples);
            let container = samples.pods[&("ns".to_owned(), "p".to_owned())]["main"];
            assert_eq!((container.cores, container.bytes), (container_cores, 41_943_040.0));
            assert_eq!(samples.nodes.get("n").map(|node| node.cores), node_cores);
        }
    }
}
