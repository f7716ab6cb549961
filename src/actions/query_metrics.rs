//! `query_metrics`

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{ActionKind, Actor, Effect, Error, Mode, Output, Scope, Target};
use crate::{
    cluster::prometheus,
    util::{clock::Time, input::Invalid, promql, units::HumanDuration},
};

const MAX_RANGE: HumanDuration = HumanDuration::seconds(24 * 3600);
const MIN_STEP: HumanDuration = HumanDuration::seconds(1);
const DEFAULT_POINTS: u32 = 30;
const MAX_POINTS: u32 = 1000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline, !deny_unknown_fields)]
pub struct QueryMetrics {
    /// PromQL. `count by (__name__) ({__name__=~".+"})` lists the metrics.
    #[schemars(length(max = promql::MAX_CHARS))]
    pub query: String,
    /// How far back to go, such as `5m`; 24h at most. By default the query gives the present values.
    #[schemars(with = "Option<String>")]
    pub range: Option<HumanDuration>,
    /// The time between two values of a range; a thirtieth of it by default.
    #[schemars(with = "Option<String>")]
    pub step: Option<HumanDuration>,
}

impl ActionKind for QueryMetrics {
    const DESCRIPTION: &str = "Asks Prometheus, which answers for this namespace alone.";
    const EFFECT: Effect = Effect::Read;
    const SCOPE: Scope = Scope::Namespace;
    const WAITS: bool = false;

    fn example() -> Value {
        json!({"query": "sum by (status) (rate(http_requests_total[20s]))", "range": "2m"})
    }

    fn target(&self) -> Target<'_> {
        Target::None
    }

    fn validate(&self) -> Result<(), Invalid> {
        match (self.range, self.step) {
            _ if self.query.chars().count() > promql::MAX_CHARS => Err(Invalid::new(
                "query",
                format!("is over {} characters", promql::MAX_CHARS),
            )),
            (Some(range), _) if !(MIN_STEP..=MAX_RANGE).contains(&range) => {
                Err(Invalid::new("range", format!("must be from {MIN_STEP} to {MAX_RANGE}")))
            }
            (Some(range), Some(step)) if step > range => Err(Invalid::new("step", "must not be longer than range")),
            (None, Some(_)) => Err(Invalid::new("step", "only a range has steps")),
            (Some(range), Some(step)) if step < MIN_STEP || step.0 < range.0 / MAX_POINTS => Err(Invalid::new(
                "step",
                format!("must be at least {MIN_STEP}, and give at most {MAX_POINTS} values"),
            )),
            _ => Ok(()),
        }
    }

    async fn run(&self, actor: &mut Actor<'_>, _: Mode) -> Output {
        if actor.hidden_before.is_some() {
            let why = "an episode with reuse has no metrics, since they would tell of earlier episodes";
            return Err(Error::Refused(why.to_owned()));
        }
        let now = actor.cluster.clock.now();
        let times = self.range.map(|range| self.times(range.0, now)).unwrap_or_default();
        let reply = prometheus::query(actor.cluster, actor.namespace, &self.query, &times).await;
        Ok(render(&reply.map_err(|why| Error::Refused(why.0))?["data"], now))
    }
}

impl QueryMetrics {
    fn times(&self, range: Duration, now: Time) -> Vec<(&'static str, String)> {
        let step = self
            .step
            .map_or((range / DEFAULT_POINTS).max(MIN_STEP.0), |step| step.0);
        let end = now.millis() as f64 / 1000.0;
        let times = [
            ("start", end - range.as_secs_f64()),
            ("end", end),
            ("step", step.as_secs_f64()),
        ];
        times.map(|(name, seconds)| (name, format!("{seconds:.3}"))).into()
    }
}

/// A line for each series. A range's values have their age, as in `-20s=4`.
fn render(data: &Value, now: Time) -> String {
    let value = |sample: &Value| sample[1].as_str().unwrap_or_default().to_owned();
    let aged = |sample: &Value| {
        let age = now.millis() as f64 / 1000.0 - sample[0].as_f64().unwrap_or_default();
        format!("-{:.0}s={}", age.abs(), value(sample))
    };
    let line = |series: &Value| {
        let labels = series["metric"].as_object().into_iter().flatten();
        let labels = labels.filter(|(name, _)| !["__name__", "namespace"].contains(&name.as_str()));
        let labels = Vec::from_iter(labels.map(|(name, value)| format!("{name}={value}"))).join(",");
        let values = match series["values"].as_array() {
            Some(samples) => Vec::from_iter(samples.iter().map(aged)).join(" "),
            None => value(&series["value"]),
        };
        format!(
            "{}{{{labels}}} {values}",
            series["metric"]["__name__"].as_str().unwrap_or_default()
        )
    };
    match (data["resultType"].as_str(), data["result"].as_array()) {
        (Some("scalar" | "string"), _) => value(&data["result"]),
        (_, Some(all)) if !all.is_empty() => Vec::from_iter(all.iter().map(line)).join("\n"),
        _ => "no series".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_result_is_short_text() {
        let metric = json!({"__name__": "up", "namespace": "a", "pod": "b\nc"});
        for (kind, result, expected) in [
            ("scalar", json!([100, "2"]), "2"),
            ("vector", json!([]), "no series"),
            (
                "vector",
                json!([{"metric": metric, "value": [100, "1"]}]),
                r#"up{pod="b\nc"} 1"#,
            ),
            (
                "matrix",
                json!([{"metric": {}, "values": [[80, "1"], [100, "0"]]}]),
                "{} -20s=1 -0s=0",
            ),
        ] {
            assert_eq!(
                render(
                    &json!({"resultType": kind, "result": result}),
                    Time::from_millis(100_000)
                ),
                expected
            );
        }
    }
}
