//! One value from Prometheus.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, Result, bail};
use http::Request;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::util::web;

pub async fn query(address: SocketAddr, query: &str, limit: Duration) -> Result<String> {
    let url = format!(
        "http://{address}/api/v1/query?query={}",
        utf8_percent_encode(query, NON_ALPHANUMERIC)
    );
    let (status, body) = web::send(Request::get(url), "", limit).await?;
    let reply = serde_json::from_slice(&body)
        .ok()
        .with_context(|| format!("it answered {status}, and not in JSON"))?;
    only_value(&reply)
}

pub fn only_value(reply: &Value) -> Result<String> {
    if let Some(error) = reply["error"].as_str() {
        bail!("{error}");
    }
    let result = &reply["data"]["result"];
    let sample = match (
        reply["data"]["resultType"].as_str(),
        result.as_array().map(Vec::as_slice),
    ) {
        (Some("scalar"), _) => result,
        (Some("vector"), Some([only])) => &only["value"],
        (Some("vector"), Some(series)) => bail!("the query gave {} series, and must give one", series.len()),
        _ => bail!("the query must give a scalar or one series"),
    };
    Ok(sample[1].as_str().context("the sample has no value")?.to_owned())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_scalar_or_a_single_series_is_a_value() {
        let of = |kind: &str, result: Value| {
            only_value(&json!({"data": {"resultType": kind, "result": result}})).map_err(|error| error.to_string())
        };
        assert_eq!(of("scalar", json!([1.5, "2"])).unwrap(), "2");
        assert_eq!(
            of("vector", json!([{"metric": {}, "value": [1.5, "0.25"]}])).unwrap(),
            "0.25"
        );
        assert_eq!(
            of("vector", json!([])).unwrap_err(),
            "the query gave 0 series, and must give one"
        );
        assert_eq!(
            of("matrix", json!([{}])).unwrap_err(),
            "the query must give a scalar or one series"
        );
        assert_eq!(
            only_value(&json!({"error": "parse error"})).unwrap_err().to_string(),
            "parse error"
        );
    }
}
