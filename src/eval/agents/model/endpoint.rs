//! A model's endpoint, with retries.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow};
use backon::{ExponentialBuilder, Retryable};
use http::{HeaderMap, HeaderValue, Request, StatusCode, Uri, header};
use serde_json::Value;
use tokio::{sync::OnceCell, time::Instant};

use super::{
    api::{Api, NoReply, Reply},
    blame::{self, Blame},
};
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
const ANTHROPIC_VERSION: &str = "2023-06-01";

pub struct Endpoint {
    pub api: Api,
    url: Uri,
    pub key: Option<String>,
    headers: HeaderMap,
    /// Made at first use: a run that is only reported again needs neither root certificates nor a valid proxy.
    client: OnceCell<web::Client>,
}

#[derive(Debug, thiserror::Error)]
#[error("{words}")]
pub struct Failure {
    pub blame: Blame,
    words: String,
    retry_after: Option<Duration>,
}

impl Failure {
    fn new(blame: Blame, words: String) -> Self {
        Self {
            blame,
            words,
            retry_after: None,
        }
    }

    /// The pause before the next try, if there is to be one.
    fn pause(&self, planned: Duration) -> Option<Duration> {
        Some(self.retry_after.unwrap_or(planned)).filter(|pause| self.blame == Blame::Outage && *pause <= LONGEST_PAUSE)
    }

    fn give_up(self) -> anyhow::Error {
        match self.retry_after {
            _ if self.blame != Blame::Outage => self.into(),
            Some(pause) if pause > LONGEST_PAUSE => anyhow!("{self} (it asks for a pause of {})", HumanDuration(pause)),
            _ => anyhow!("{self} ({ATTEMPTS} tries)"),
        }
    }
}

impl Endpoint {
    pub fn new(api: Api, base_url: &str, key: Option<String>) -> Result<Self> {
        let (base, query) = base_url.split_at(base_url.find('?').unwrap_or(base_url.len()));
        let base = base.trim_end_matches('/');
        // Anthropic's clients take the address without its version, and OpenAI's with it.
        let base = base
            .strip_suffix("/v1")
            .filter(|_| api == Api::Anthropic)
            .unwrap_or(base);
        let url = format!("{base}{}{query}", api.route()).parse::<Uri>().ok();
        let url = url.filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
        let url = url.filter(|url| url::Url::parse(&url.to_string()).is_ok());
        let key = key.map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
        Ok(Self {
            api,
            url: url.context("--base-url must be an http or https URL, such as http://localhost:11434/v1")?,
            headers: Self::headers(api, key.as_deref())?,
            key,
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
            self.url.path().trim_end_matches(self.api.route())
        )
    }

    /// `on_outage` is told of each failed try, and of the time that the try and the coming pause cost.
    pub(super) async fn complete(&self, request: &Value, on_outage: impl Fn(&str, Duration)) -> Result<Reply> {
        let client = self.client.get_or_try_init(async || self.new_client()).await?;
        let pauses = ExponentialBuilder::new()
            .with_min_delay(FIRST_PAUSE)
            .with_jitter()
            .with_max_times(ATTEMPTS - 1);
        let mut tried_at = Instant::now();
        (|| self.post(client, request))
            .retry(pauses)
            .adjust(|failure, planned| failure.pause(planned?))
            .notify(|failure, pause| {
                let words = format!("trying again in {}: {failure}", HumanDuration(pause));
                on_outage(&words, tried_at.elapsed() + pause);
                tried_at = Instant::now() + pause;
            })
            .await
            .map_err(Failure::give_up)
    }

    fn headers(api: Api, key: Option<&str>) -> Result<HeaderMap> {
        let mut headers = HeaderMap::from_iter([(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        let (name, scheme) = match api {
            Api::Anthropic => {
                headers.insert("anthropic-version", HeaderValue::from_static(ANTHROPIC_VERSION));
                ("x-api-key", "")
            }
            Api::Chat | Api::Responses => ("authorization", "Bearer "),
        };
        if let Some(key) = key {
            let value = HeaderValue::try_from(format!("{scheme}{key}"));
            headers.insert(name, value.context("the API key is not plain text")?);
        }
        Ok(headers)
    }

    async fn post(&self, client: &web::Client, body: &Value) -> Result<Reply, Failure> {
        let request = (self.headers.iter()).fold(Request::post(&self.url), |it, (name, value)| it.header(name, value));
        let reply = client
            .send(request, body.to_string(), REPLY_LIMIT, MAX_REPLY_BYTES)
            .await;
        let silence = |error| Failure::new(Blame::Outage, format!("the model's endpoint did not answer: {error}"));
        let reply = reply.map_err(silence)?;
        let (status, text) = (reply.status(), String::from_utf8_lossy(reply.body()));
        let body: Value = serde_json::from_str(&text).unwrap_or_else(|_| text.as_ref().into());
        if !status.is_success() {
            return Err(Failure {
                retry_after: retry_after(reply.headers(), SystemTime::now()),
                ..self.failure(status, body.get("error").unwrap_or(&body))
            });
        }
        self.api.reply(&body).map_err(|why| match why {
            NoReply::Failed(error) => self.failure(status, &error),
            NoReply::Filtered => Failure::new(Blame::Refusal, "the provider's filter withheld the reply".to_owned()),
            NoReply::Lacks(field) => Failure::new(
                Blame::Refusal,
                format!("the model's endpoint answered with no {field}: is --base-url right?"),
            ),
        })
    }

    fn new_client(&self) -> Result<web::Client> {
        let proxy = proxy::from_environment(&self.url)?;
        web::Client::new(Trust::needed_for(&self.url, proxy.as_ref()), proxy.as_ref())
            .context("making a client for the model's endpoint")
    }

    fn failure(&self, status: StatusCode, error: &Value) -> Failure {
        let message = match error.get("message").unwrap_or(error) {
            Value::String(text) => text.clone(),
            Value::Null => "it failed, and gave no reason".to_owned(),
            other => other.to_string(),
        };
        // Some endpoints repeat a key that they refuse, and this message goes into reports.
        let message = self.key.iter().fold(message, |it, key| it.replace(key, "<key>"));
        Failure::new(
            blame::of(status, &error.to_string()),
            format!(
                "the model's endpoint answered {}: {}",
                status.to_string().trim_end_matches(" <unknown status code>"),
                input::clip(message.trim(), 300)
            ),
        )
    }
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
    async fn complete(statuses: &'static [u16], retry_after: &'static str) -> (Result<Reply>, usize) {
        let statuses = Arc::new(Mutex::new(statuses.iter()));
        let answer = async move || {
            let status = StatusCode::from_u16(*statuses.lock().next().unwrap_or(&200)).unwrap();
            (
                status,
                [(header::RETRY_AFTER, retry_after)],
                r#"{"choices": [{"message": {"content": "hi"}}]}"#,
            )
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let endpoint = Endpoint::new(Api::Chat, &format!("http://{}", listener.local_addr().unwrap()), None).unwrap();
        tokio::spawn(axum::serve(listener, Router::new().fallback(post(answer))).into_future());
        let pauses = Cell::new(0);
        let outcome = endpoint
            .complete(&Value::Null, |_, _| pauses.set(pauses.get() + 1))
            .await;
        (outcome, pauses.get())
    }

    #[tokio::test]
    async fn only_a_failure_that_may_pass_is_tried_again() {
        let (outcome, pauses) = complete(&[429, 500, 502, 503, 408], "0").await;
        assert_eq!((outcome.unwrap().said, pauses), (vec!["hi".to_owned()], 5));
        let (outcome, pauses) = complete(&[503; 6], "0").await;
        assert!(outcome.err().unwrap().to_string().ends_with("(6 tries)") && pauses == 5);
        let (outcome, pauses) = complete(&[429], "301").await;
        assert!(outcome.err().unwrap().to_string().contains("asks for a pause") && pauses == 0);
        let (outcome, pauses) = complete(&[400], "0").await;
        assert!(outcome.err().unwrap().is::<Failure>() && pauses == 0);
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
        let url = |base| Endpoint::new(Api::Chat, base, None).map(|endpoint| endpoint.url.to_string());
        assert_eq!(
            url("http://localhost:1/v1/").unwrap(),
            "http://localhost:1/v1/chat/completions"
        );
        assert_eq!(
            url("https://localhost/a?v=1").unwrap(),
            "https://localhost/a/chat/completions?v=1"
        );
        assert!(url("localhost:1/v1").is_err() && url("").is_err() && url("http://a:99999").is_err());
    }
}
