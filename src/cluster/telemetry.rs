//! The server's log and its Prometheus metrics. Every label's values come from a fixed set.

use std::sync::LazyLock;

use prometheus_client::{
    encoding::text,
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::{Metric, Registry},
};
use tracing::{Level, Subscriber};
use tracing_subscriber::{filter::Targets, fmt::MakeWriter, layer::SubscriberExt};

pub const MEDIA_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Labels = Vec<(&'static str, String)>;
type Timings = Family<Labels, Histogram, fn() -> Histogram>;

struct Metrics {
    requests: Family<Labels, Counter>,
    request_seconds: Timings,
    actions: Family<Labels, Counter>,
    fault_events: Family<Labels, Counter>,
    recovery_seconds: Timings,
}

static METRICS: LazyLock<Metrics> = LazyLock::new(|| Metrics {
    requests: Family::default(),
    request_seconds: Timings::new_with_constructor(|| Histogram::new([0.005, 0.025, 0.1, 0.5, 2.0, 10.0, 30.0, 50.0])),
    actions: Family::default(),
    fault_events: Family::default(),
    recovery_seconds: Timings::new_with_constructor(|| {
        Histogram::new([1.0, 5.0, 15.0, 30.0, 60.0, 120.0, 300.0, 600.0])
    }),
});

/// One JSON object to a line.
pub fn log_to<W>(writer: W) -> impl Subscriber + Send + Sync
where
    W: for<'a> MakeWriter<'a> + Send + Sync + 'static,
{
    // kube warns of a reply that it cannot decode with the whole of that reply, which may hold a Secret.
    let filter = Targets::new()
        .with_default(Level::INFO)
        .with_target("kube_client::client", Level::ERROR);
    let format = tracing_subscriber::fmt()
        .json()
        .flatten_event(true)
        .with_span_list(false)
        .with_current_span(false);
    format.with_writer(writer).finish().with(filter)
}

fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs.map(|(name, value)| (name, value.to_owned())).into()
}

/// `route` is the pattern that matched, and never the path.
pub fn time_request(route: &str, status: u16, seconds: f64) {
    METRICS
        .requests
        .get_or_create(&labels([("route", route), ("status", &status.to_string())]))
        .inc();
    METRICS
        .request_seconds
        .get_or_create(&labels([("route", route)]))
        .observe(seconds);
}

pub fn count_action(action_type: &str, outcome: &str) {
    METRICS
        .actions
        .get_or_create(&labels([("action_type", action_type), ("outcome", outcome)]))
        .inc();
}

pub fn count_fault(fault_type: &str, event: &str) {
    METRICS
        .fault_events
        .get_or_create(&labels([("type", fault_type), ("event", event)]))
        .inc();
}

pub fn time_recovery(fault_type: &str, seconds: f64) {
    METRICS
        .recovery_seconds
        .get_or_create(&labels([("type", fault_type)]))
        .observe(seconds);
}

/// How things stand at the moment of a scrape.
pub struct Census {
    pub is_leader: bool,
    pub caches_are_fresh: bool,
    /// The phase of each.
    pub faults: Vec<String>,
    pub episodes: Vec<String>,
}

fn flag(holds: bool) -> impl Metric {
    let gauge: Gauge = Gauge::default();
    gauge.set(holds.into());
    gauge
}

fn by_phase(phases: &[String]) -> impl Metric {
    let family = Family::<Labels, Gauge>::default();
    for phase in phases {
        family.get_or_create(&labels([("phase", phase)])).inc();
    }
    family
}

pub fn render(census: &Census) -> Result<String, std::fmt::Error> {
    let mut registry = Registry::with_prefix("breakfix");
    registry.register("leader", "Whether this replica holds the lease", flag(census.is_leader));
    registry.register(
        "caches_fresh",
        "Whether every cluster-wide watch is current",
        flag(census.caches_are_fresh),
    );
    registry.register("faults", "Faults in the cluster", by_phase(&census.faults));
    registry.register("episodes", "Episodes in the cluster", by_phase(&census.episodes));
    registry.register("http_requests", "Requests answered", METRICS.requests.clone());
    registry.register(
        "http_request_seconds",
        "Time until the answer began",
        METRICS.request_seconds.clone(),
    );
    registry.register("live_actions", "Actions in live namespaces", METRICS.actions.clone());
    registry.register(
        "fault_events",
        "Conditions that came true, and failures",
        METRICS.fault_events.clone(),
    );
    registry.register(
        "fault_recovery_seconds",
        "From a fault's undo to health",
        METRICS.recovery_seconds.clone(),
    );
    let mut page = String::new();
    text::encode(&mut page, &registry).map(|()| page)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_has_the_counts_and_the_census() {
        time_recovery("partition", 7.0);
        let faults = ["Active", "Active", "Failed"].map(str::to_owned).into();
        let page = render(&Census {
            is_leader: true,
            caches_are_fresh: false,
            faults,
            episodes: Vec::new(),
        })
        .unwrap();
        for line in [
            "breakfix_leader 1",
            "breakfix_caches_fresh 0",
            r#"breakfix_faults{phase="Active"} 2"#,
            r#"breakfix_fault_recovery_seconds_sum{type="partition"} 7.0"#,
        ] {
            assert!(page.lines().any(|found| found == line), "no {line} in {page}");
        }
    }
}
