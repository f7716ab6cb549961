//! An OpenAI-compatible `chat/completions` endpoint, with retries.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow};
use backon::{ExponentialBuilder, Retryable};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode, Uri, header};
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::{
    cluster::proxy,
    util::{
        input,
        units::HumanDuration,
        web::{self, Trust},
    },
};

const ATTEMPTS: usize = 6;
/// Jitter adds up to as much again, which keeps parallel episodes from all coming back at once.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
const REPLY_LIMIT: Duration = Duration::from_secs(600);
const MAX_REPLY_BYTES: usize = 8 * 1024 * 1024;

pub struct Endpoint {
    url: Uri,
    key: Option<String>,
    /// Made at first use: other agents need neither root certificates nor a valid proxy.
    client: OnceCell<web::Client>,
}

/// The endpoint understood the request, and will not take it.
#[derive(Debug, thiserror::Error)]
#[error("the model's endpoint answered {status}: {message}")]
pub struct Refusal {
    pub status: StatusCode,
    message: String,
}

/// Why one try failed.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("the model's endpoint did not answer: {0}")]
    NoAnswer(web::Error),
    #[error("{refusal}")]
    Busy {
        refusal: Refusal,
        retry_after: Option<Duration>,
    },
    #[error("{0}")]
    Refused(Refusal),
}

impl Failure {
    /// The pause before the next try, if there is to be one.
    fn pause(&self, planned: Duration) -> Option<Duration> {
        match self {
            Self::NoAnswer(_) => Some(planned),
            Self::Busy { retry_after, .. } => Some(retry_after.unwrap_or(planned)).filter(|it| *it <= LONGEST_PAUSE),
            Self::Refused(_) => None,
        }
    }

    fn give_up(self) -> anyhow::Error {
        match self {
            Self::Refused(refusal) => refusal.into(),
            Self::Busy {
                refusal,
                retry_after: Some(pause),
            } if pause > LONGEST_PAUSE => anyhow!("{refusal} (it asks for a pause of {})", HumanDuration(pause)),
            failure => anyhow!("{failure} ({ATTEMPTS} tries)"),
        }
    }
}

impl Endpoint {
    pub fn new(base_url: &str, key: Option<String>) -> Result<Self> {
        let (base, query) = base_url
            .split_once('?')
            .map_or((base_url, None), |(base, query)| (base, Some(query)));
        let query = query.map(|query| format!("?{query}")).unwrap_or_default();
        let url = format!("{}/chat/completions{query}", base.trim_end_matches('/'))
            .parse::<Uri>()
            .ok();
        let url = url.filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
        let url = url.context("--base-url must be an http or https URL, such as http://localhost:11434/v1")?;
        Ok(Self {
            url,
            key: key.map(|key| key.trim().to_owned()).filter(|key| !key.is_empty()),
            client: OnceCell::new(),
        })
    }

    /// The base URL without its user and its query, which may hold a key.
    pub fn place(&self) -> String {
        let (scheme, host) = (
            self.url.scheme_str().unwrap_or_default(),
            self.url.host().unwrap_or_default(),
        );
        let port = self.url.port().map(|port| format!(":{port}")).unwrap_or_default();
        format!(
            "{scheme}://{host}{port}{}",
            self.url.path().trim_end_matches("/chat/completions")
        )
    }

    /// A successful reply that is not JSON reads as null.
    pub(super) async fn complete(&self, request: &Value, say: impl Fn(&str)) -> Result<Value> {
        let client = self.client.get_or_try_init(async || self.new_client()).await?;
        let bearer = self
            .key
            .as_ref()
            .map(|key| HeaderValue::try_from(format!("Bearer {key}")));
        let bearer = bearer.transpose().context("OPENAI_API_KEY is not plain text")?;
        let pauses = ExponentialBuilder::new()
            .with_min_delay(FIRST_PAUSE)
            .with_jitter()
            .with_max_times(ATTEMPTS - 1);
        (|| self.post(client, bearer.as_ref(), request))
            .retry(pauses)
            .adjust(|failure, planned| failure.pause(planned?))
            .notify(|failure, pause| say(&format!("trying again in {}: {failure}", HumanDuration(pause))))
            .await
            .map_err(Failure::give_up)
    }

    async fn post(&self, client: &web::Client, bearer: Option<&HeaderValue>, body: &Value) -> Result<Value, Failure> {
        let mut request = Request::post(&self.url).header(header::CONTENT_TYPE, "application/json");
        if let Some(bearer) = bearer {
            request = request.header(header::AUTHORIZATION, bearer);
        }
        let reply = client
            .send(request, body.to_string(), REPLY_LIMIT, MAX_REPLY_BYTES)
            .await
            .map_err(Failure::NoAnswer)?;
        match reply.status() {
            status if status.is_success() => Ok(serde_json::from_slice(reply.body()).unwrap_or_default()),
            status if is_passing(status) => Err(Failure::Busy {
                refusal: self.refusal(&reply),
                retry_after: retry_after(reply.headers(), SystemTime::now()),
            }),
            _ => Err(Failure::Refused(self.refusal(&reply))),
        }
    }

    fn new_client(&self) -> Result<web::Client> {
        let proxy = proxy::from_environment(&self.url)?;
        let needs_tls = proxy
            .iter()
            .chain([&self.url])
            .any(|url| url.scheme_str() == Some("https"));
        let trust = if needs_tls { Trust::ThisMachine } else { Trust::Nobody };
        web::Client::new(trust, proxy.as_ref()).context("making a client for the model's endpoint")
    }

    fn refusal(&self, reply: &Response<Bytes>) -> Refusal {
        let body: Value = serde_json::from_slice(reply.body()).unwrap_or_default();
        let text = String::from_utf8_lossy(reply.body());
        let message = body["error"]["message"].as_str().unwrap_or(&text);
        // Some endpoints repeat a key that they refuse, and this message goes into reports.
        let message = self
            .key
            .iter()
            .fold(message.to_owned(), |message, key| message.replace(key, "<key>"));
        Refusal {
            status: reply.status(),
            message: input::clip(message.trim(), 300),
        }
    }
}

fn is_passing(status: StatusCode) -> bool {
    status.is_server_error() || matches!(status.as_u16(), 408 | 409 | 429)
}

/// Seconds or a date, as RFC 9110 has it.
fn retry_after(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let text = headers.get(header::RETRY_AFTER)?.to_str().ok()?.trim();
    match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => Some(
            httpdate::parse_http_date(text)
                .ok()?
                .duration_since(now)
                .unwrap_or_default(),
        ),
    }
}

#[cfg(test)]
mod tests {
    use std::{cell::Cell, sync::Arc};

    use axum::{Router, routing::post};
    use parking_lot::Mutex;

    use super::*;

    /// Gives the outcome and the number of pauses. The endpoint answers with these statuses in turn, and then 200.
    async fn complete(statuses: &'static [u16], retry_after: &'static str) -> (Result<Value>, usize) {
        let statuses = Arc::new(Mutex::new(statuses.iter()));
        let answer = async move || {
            let status = StatusCode::from_u16(*statuses.lock().next().unwrap_or(&200)).unwrap();
            (status, [(header::RETRY_AFTER, retry_after)], "1")
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let endpoint = Endpoint::new(&format!("http://{}", listener.local_addr().unwrap()), None).unwrap();
        tokio::spawn(axum::serve(listener, Router::new().fallback(post(answer))).into_future());
        let pauses = Cell::new(0);
        let outcome = endpoint.complete(&Value::Null, |_| pauses.set(pauses.get() + 1)).await;
        (outcome, pauses.get())
    }

    #[tokio::test]
    async fn only_a_failure_that_may_pass_is_tried_again() {
        let (outcome, pauses) = complete(&[429, 500, 502, 503, 408], "0").await;
        assert_eq!((outcome.unwrap(), pauses), (Value::from(1), 5));
        let (outcome, pauses) = complete(&[503; 6], "0").await;
        assert!(outcome.unwrap_err().to_string().ends_with("(6 tries)") && pauses == 5);
        let (outcome, pauses) = complete(&[429], "301").await;
        assert!(outcome.unwrap_err().to_string().contains("asks for a pause") && pauses == 0);
        let (outcome, pauses) = complete(&[400], "0").await;
        assert!(outcome.unwrap_err().is::<Refusal>() && pauses == 0);
    }

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let now = httpdate::parse_http_date("Sun, 06 Nov 1994 08:49:37 GMT").unwrap();
        for (text, millis) in [
            ("7", Some(7000)),
            ("0.25", Some(250)),
            ("Sun, 06 Nov 1994 08:50:07 GMT", Some(30_000)),
            ("Sun, 06 Nov 1994 08:00:00 GMT", Some(0)),
            ("-1", None),
            ("NaN", None),
            ("soon", None),
        ] {
            let headers = HeaderMap::from_iter([(header::RETRY_AFTER, HeaderValue::from_static(text))]);
            assert_eq!(retry_after(&headers, now), millis.map(Duration::from_millis), "{text}");
        }
    }

    #[test]
    fn the_route_goes_between_the_base_and_its_query() {
        let url = |base| Endpoint::new(base, None).map(|endpoint| endpoint.url.to_string());
        assert_eq!(
            url("http://localhost:1/v1/").unwrap(),
            "http://localhost:1/v1/chat/completions"
        );
        assert_eq!(
            url("https://localhost/a?v=1").unwrap(),
            "https://localhost/a/chat/completions?v=1"
        );
        assert!(url("localhost:1/v1").is_err() && url("").is_err());
    }
}
