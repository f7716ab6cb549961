//! An OpenAI-compatible `chat/completions` endpoint, with retries.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, ensure};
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

const ATTEMPTS: u32 = 6;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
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

impl Endpoint {
    pub fn new(base_url: &str, key: Option<String>) -> Result<Self, String> {
        let (base, query) = base_url
            .split_once('?')
            .map_or((base_url, None), |(base, query)| (base, Some(query)));
        let query = query.map(|query| format!("?{query}")).unwrap_or_default();
        let url = format!("{}/chat/completions{query}", base.trim_end_matches('/'))
            .parse::<Uri>()
            .ok();
        let url = url.filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
        let url = url.ok_or("--base-url must be an http or https URL, such as http://localhost:11434/v1")?;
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
        let mut attempt = 1;
        loop {
            let (failure, asked) = match self.post(request).await? {
                Ok(reply) if reply.status().is_success() => {
                    return Ok(serde_json::from_slice(reply.body()).unwrap_or_default());
                }
                Ok(reply) if is_passing(reply.status()) => (
                    anyhow!(self.refusal(&reply)),
                    retry_after(reply.headers(), SystemTime::now()),
                ),
                Ok(reply) => return Err(self.refusal(&reply).into()),
                Err(cause) => (anyhow!("the model's endpoint did not answer: {cause}"), None),
            };
            // The jitter keeps parallel episodes from all coming back at once.
            let pause =
                asked.unwrap_or_else(|| (FIRST_PAUSE * (1 << (attempt - 1))).mul_f64(0.5 + fastrand::f64() / 2.0));
            ensure!(attempt < ATTEMPTS, "{failure} ({ATTEMPTS} tries)");
            ensure!(
                pause <= LONGEST_PAUSE,
                "{failure} (it asks for a pause of {})",
                HumanDuration(pause)
            );
            say(&format!("trying again in {}: {failure}", HumanDuration(pause)));
            tokio::time::sleep(pause).await;
            attempt += 1;
        }
    }

    /// The inner error is one that another try may not meet.
    async fn post(&self, body: &Value) -> Result<Result<Response<Bytes>, web::Error>> {
        let mut request = Request::post(&self.url).header(header::CONTENT_TYPE, "application/json");
        if let Some(key) = &self.key {
            let bearer = HeaderValue::try_from(format!("Bearer {key}")).context("OPENAI_API_KEY is not plain text")?;
            request = request.header(header::AUTHORIZATION, bearer);
        }
        let client = self.client.get_or_try_init(async || self.new_client()).await?;
        Ok(client
            .send(request, body.to_string(), REPLY_LIMIT, MAX_REPLY_BYTES)
            .await)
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
    use super::*;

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
