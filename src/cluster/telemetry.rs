//! The server's log and its Prometheus metrics. Every label's values come from a fixed set.

use std::sync::{Arc, LazyLock};

use prometheus_client::{
    encoding::text,
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::{Metric, Registry},
};
use tracing::{Level, Subscriber};
use tracing_subscriber::{
    filter::{ParseError, Targets},
    fmt::MakeWriter,
    layer::SubscriberExt,
};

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

/// One JSON object to a line, at the levels that `RUST_LOG` sets.
pub fn log_to<W>(writer: W) -> impl Subscriber + Send + Sync
where
    W: for<'a> MakeWriter<'a> + Send + Sync + 'static,
{
    log_with(&std::env::var("RUST_LOG").unwrap_or_default(), writer)
}

fn log_with<W>(directives: &str, writer: W) -> impl Subscriber + Send + Sync + use<W>
where
    W: for<'a> MakeWriter<'a> + Send + Sync + 'static,
{
    // No directive lifts these. kube logs the whole of a reply that it cannot decode, which may hold a Secret, and
    // rmcp logs whole messages, which may hold an episode's token.
    let ceilings = Targets::new()
        .with_default(Level::TRACE)
        .with_target("kube_client::client", Level::ERROR)
        .with_target("rmcp", Level::INFO);
    let (levels, mistake) = match levels(directives) {
        Ok(levels) => (levels, None),
        Err(mistake) => (Targets::new().with_default(Level::INFO), Some(mistake)),
    };
    let format = tracing_subscriber::fmt()
        .json()
        .flatten_event(true)
        .with_span_list(true)
        .with_current_span(false)
        .with_max_level(Level::TRACE);
    let subscriber = Arc::new(format.with_writer(writer).finish().with(ceilings).with(levels));
    // A wrong level must not stop a server that has faults to undo.
    if let Some(mistake) = mistake {
        tracing::subscriber::with_default(subscriber.clone(), || tracing::warn!("RUST_LOG is ignored: {mistake}"));
    }
    subscriber
}

/// The directives add to `info`. A misspelt level reads as a module's name, and would otherwise silence the log.
fn levels(directives: &str) -> Result<Targets, ParseError> {
    let given = directives.split(',').map(str::trim).filter(|one| !one.is_empty());
    let all: Vec<&str> = std::iter::once("info").chain(given).collect();
    all.join(",").parse()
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
    use serde_json::{Value, json};

    use super::*;

    fn logged(directives: &str) -> Vec<Value> {
        let file = tempfile::NamedTempFile::new().unwrap();
        tracing::subscriber::with_default(log_with(directives, file.reopen().unwrap()), || {
            let _request = tracing::info_span!("request", path = "/health").entered();
            tracing::debug!("detail");
            tracing::info!(count = 1, "news");
            tracing::warn!(target: "kube_client::client", "a Secret");
            tracing::debug!(target: "rmcp::service", "a token");
        });
        let text = std::fs::read_to_string(file.path()).unwrap();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[test]
    fn rust_log_sets_the_levels_but_never_shows_a_reply() {
        for (directives, expected) in [
            ("", vec!["news"]),
            ("warn", vec![]),
            ("trace", vec!["detail", "news"]),
            ("warn, breakfix=debug,", vec!["detail", "news"]),
            ("debgu", vec!["news"]),
            ("kube_client::client=trace,rmcp::service=trace", vec!["news"]),
        ] {
            let messages = Value::from_iter(logged(directives).iter().map(|line| line["message"].clone()));
            assert_eq!(messages, json!(expected), "{directives}");
        }
        let lines = logged("breakfix=loud");
        assert!(lines[0]["message"].as_str().unwrap().starts_with("RUST_LOG is ignored"));
        assert_eq!(lines[1]["message"], "news");
    }

    #[test]
    fn a_line_has_its_own_fields_at_the_top_and_its_spans_in_a_list() {
        let line = &logged("")[0];
        assert_eq!((&line["level"], &line["count"]), (&json!("INFO"), &json!(1)));
        assert_eq!(line["spans"], json!([{"name": "request", "path": "/health"}]));
    }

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
