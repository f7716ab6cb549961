//! Signed requests to AWS. The SDK would take minutes to compile for these six calls.

use std::{env, time::Duration};

use anyhow::{Context as _, Result};
use backon::{ExponentialBuilder, Retryable};
use bytes::Bytes;
use http::{Request, Response, header::CONTENT_TYPE};
use reqsign_aws_v4::{
    Credential, DefaultCredentialProvider, ProfileCredentialProvider, RequestSigner, StaticCredentialProvider,
};
use reqsign_command_execute_tokio::TokioCommandExecute;
use reqsign_core::{Context, HttpSend, OsEnv, Signer};
use reqsign_crypto_rustcrypto::RustCryptoProvider;
use reqsign_file_read_tokio::TokioFileRead;
use serde::Deserialize;

use crate::{
    autoscaler::config::Aws,
    cluster::proxy,
    node_pools::machine_group::{Failure, FailureCode},
    util::{
        hash,
        web::{self, Trust},
    },
};

const MAX_REPLY_BYTES: usize = 32 << 20;
const CREDENTIALS_LIMIT: Duration = Duration::from_secs(5);
const WHILE_THROTTLED: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(500))
    .with_max_times(4)
    .with_jitter();

/// AWS's own refusal.
#[derive(Clone, Debug, Default, Deserialize, thiserror::Error)]
#[serde(rename_all = "PascalCase", default)]
#[error("{code}: {message}")]
pub struct Refused {
    pub code: String,
    pub message: String,
}

impl Refused {
    pub fn class(&self) -> FailureCode {
        const THROTTLED: [&str; 5] = [
            "RequestLimitExceeded",
            "Throttling",
            "ThrottlingException",
            "RequestThrottled",
            "PriorRequestNotComplete",
        ];
        let code = self.code.as_str();
        if THROTTLED.contains(&code) {
            FailureCode::Throttled
        } else if code.starts_with("Insufficient") || code.ends_with("LimitExceeded") || code == "Unsupported" {
            FailureCode::NoCapacity
        } else {
            FailureCode::Refused
        }
    }
}

/// AWS's refusal as a final failure. Any other error stays one that may pass.
pub fn as_final(error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref::<Refused>() {
        Some(refused) => Failure {
            code: refused.class(),
            message: refused.to_string(),
        }
        .into(),
        None => error,
    }
}

/// EC2 lists its errors, and Route 53 has one.
#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
struct ErrorReply {
    errors: Option<Box<ErrorReply>>,
    error: Vec<Refused>,
}

fn refusal(body: &[u8]) -> Option<Refused> {
    let reply: ErrorReply = quick_xml::de::from_reader(body).ok()?;
    reply.errors.map_or(reply.error, |inner| inner.error).into_iter().next()
}

#[derive(Debug)]
struct Http;

impl Http {
    async fn send(request: Request<Bytes>, limit: Duration) -> Result<Response<Bytes>> {
        let own = env::var("AWS_CA_BUNDLE")
            .ok()
            .map(std::fs::read_to_string)
            .transpose()
            .context("reading AWS_CA_BUNDLE")?;
        let client = web::Client::new(
            Trust::PublicAnd(&own.unwrap_or_default()),
            proxy::from_environment(request.uri())?.as_ref(),
        )?;
        let (head, body) = request.into_parts();
        let mut builder = Request::builder().method(head.method).uri(head.uri);
        builder
            .headers_mut()
            .into_iter()
            .for_each(|headers| headers.clone_from(&head.headers));
        Ok(client.send(builder, body, limit, MAX_REPLY_BYTES).await?)
    }
}

impl HttpSend for Http {
    async fn http_send(&self, request: Request<Bytes>) -> reqsign_core::Result<Response<Bytes>> {
        let sent = Self::send(request, CREDENTIALS_LIMIT).await;
        sent.map_err(|error| reqsign_core::Error::unexpected(error.to_string()))
    }
}

pub struct Service {
    signer: Signer<Credential>,
    endpoint: String,
    limit: Duration,
}

impl Service {
    pub fn ec2(aws: &Aws) -> Self {
        let domain = if aws.region.starts_with("cn-") {
            "amazonaws.com.cn"
        } else {
            "amazonaws.com"
        };
        let endpoint = endpoint(aws, "EC2").unwrap_or(format!("https://ec2.{}.{domain}", aws.region));
        Self::new(aws, RequestSigner::new("ec2", &aws.region), endpoint)
    }

    pub fn route53(aws: &Aws) -> Self {
        let (host, region) = match aws.region.as_str() {
            region if region.starts_with("cn-") => ("route53.amazonaws.com.cn", "cn-northwest-1"),
            region if region.starts_with("us-gov-") => ("route53.us-gov.amazonaws.com", "us-gov-west-1"),
            _ => ("route53.amazonaws.com", "us-east-1"),
        };
        let (network, mut login) = (aws.network.clone(), aws.clone());
        if !network.access_key.0.is_empty() || !network.profile.is_empty() {
            (login.access_key, login.secret_key, login.token, login.profile) =
                (network.access_key, network.secret_key, network.token, network.profile);
        }
        Self::new(
            &login,
            RequestSigner::new("route53", region),
            endpoint(aws, "ROUTE_53").unwrap_or(format!("https://{host}")),
        )
    }

    fn new(aws: &Aws, request_signer: RequestSigner, endpoint: String) -> Self {
        let context = Context::new()
            .with_crypto(RustCryptoProvider::new())
            .with_file_read(TokioFileRead)
            .with_http_send(Http)
            .with_env(OsEnv)
            .with_command_execute(TokioCommandExecute);
        let signer = if aws.access_key.0.is_empty() {
            let mut chain = DefaultCredentialProvider::builder();
            if !aws.filename.is_empty() {
                chain = chain
                    .no_env()
                    .profile(ProfileCredentialProvider::new().with_credentials_file(&aws.filename));
            }
            if !aws.profile.is_empty() {
                chain = chain.no_env().with_profile(&aws.profile);
            }
            Signer::new(context, chain.build(), request_signer)
        } else {
            let mut keys = StaticCredentialProvider::new(&aws.access_key.0, &aws.secret_key.0);
            if !aws.token.0.is_empty() {
                keys = keys.with_session_token(&aws.token.0);
            }
            Signer::new(context, keys, request_signer)
        };
        Self {
            signer,
            endpoint: endpoint.trim_end_matches('/').to_owned(),
            limit: Duration::from_secs(aws.timeout.into()),
        }
    }

    /// A throttled request is sent again a few times.
    pub async fn post(&self, path: &str, content_type: &str, body: &str) -> Result<Bytes> {
        let is_throttled = |error: &anyhow::Error| {
            error
                .downcast_ref()
                .is_some_and(|it: &Refused| it.class() == FailureCode::Throttled)
        };
        (|| self.post_once(path, content_type, body))
            .retry(WHILE_THROTTLED)
            .when(is_throttled)
            .await
    }

    async fn post_once(&self, path: &str, content_type: &str, body: &str) -> Result<Bytes> {
        let request = Request::post(format!("{}{path}", self.endpoint)).header(CONTENT_TYPE, content_type);
        let (mut head, ()) = request
            .header("x-amz-content-sha256", hash::sha256(body.as_bytes()))
            .body(())?
            .into_parts();
        self.signer
            .sign(&mut head, None)
            .await
            .context("finding credentials for AWS")?;
        let reply = Http::send(Request::from_parts(head, body.to_owned().into()), self.limit).await?;
        let status = reply.status();
        match refusal(reply.body()) {
            _ if status.is_success() => Ok(reply.into_body()),
            // After an error of AWS's own, the request may or may not have had its effect.
            Some(refused) if status.is_client_error() || refused.class() != FailureCode::Refused => Err(refused.into()),
            other => anyhow::bail!("AWS answered {status}: {}", other.unwrap_or_default()),
        }
    }
}

fn endpoint(aws: &Aws, service: &str) -> Option<String> {
    let named = [
        Some(aws.endpoint.clone()),
        env::var(format!("AWS_ENDPOINT_URL_{service}")).ok(),
        env::var("AWS_ENDPOINT_URL").ok(),
    ];
    named.into_iter().flatten().find(|url| !url.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn throttling_is_told_from_a_lack_of_capacity_in_both_services_forms() {
        for (code, class) in [
            ("RequestLimitExceeded", FailureCode::Throttled),
            ("Throttling", FailureCode::Throttled),
            ("InsufficientInstanceCapacity", FailureCode::NoCapacity),
            ("VcpuLimitExceeded", FailureCode::NoCapacity),
            ("UnauthorizedOperation", FailureCode::Refused),
        ] {
            let error = format!("<Error><Code>{code}</Code><Message>no</Message></Error>");
            for body in [
                format!("<Response><Errors>{error}</Errors></Response>"),
                format!("<ErrorResponse>{error}</ErrorResponse>"),
            ] {
                assert_eq!(refusal(body.as_bytes()).unwrap().class(), class, "{body}");
            }
        }
    }
}
