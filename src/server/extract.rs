//! The parts of a request, each refused as a problem document.

use std::{marker::PhantomData, sync::Arc, time::Duration};

use aide::{
    OperationInput,
    generate::GenContext,
    openapi::{Operation, ReferenceOr},
    transform::TransformOperation,
};
use axum::{
    Json,
    extract::{FromRequest, FromRequestParts, Path, Request},
};
use http::{StatusCode, header::AUTHORIZATION, request::Parts};
use http_body_util::BodyExt;
use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    Problem,
    service::{Caller, Error, Loan, Service},
};
use crate::util::input::Invalid;

pub const SECURITY_SCHEME: &str = "kubernetes";
pub const IDEMPOTENCY_KEY: &str = "Idempotency-Key";
pub const MAX_BODY_BYTES: usize = 1024 * 1024;
/// A client that is cut off while it still sends never reads the refusal, so this much is read and thrown away.
const MAX_DISCARDED_BYTES: usize = 16 * MAX_BODY_BYTES;
const BODY_TIME_LIMIT: Duration = Duration::from_secs(10);

impl FromRequestParts<Arc<Service>> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, service: &Arc<Service>) -> Result<Self, Problem> {
        let header = parts
            .headers
            .get(AUTHORIZATION)
            .and_then(|value| value.to_str().ok()?.split_once(' '));
        let token = header
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map(|(_, token)| token.trim());
        let missing = || Error::Unauthenticated("send a Kubernetes token as `Authorization: Bearer TOKEN`".to_owned());
        let caller = service
            .access
            .authenticate(token.filter(|token| !token.is_empty()).ok_or_else(missing)?)
            .await?;
        let loan = parts
            .headers
            .get(Loan::HEADER)
            .map(|value| Loan::parse(value.to_str().unwrap_or_default()));
        Ok(caller.with_loan(loan))
    }
}

impl OperationInput for Caller {
    fn operation_input(_: &mut GenContext, operation: &mut Operation) {
        operation
            .security
            .push([(SECURITY_SCHEME.to_owned(), Vec::new())].into());
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Id {
    /// The episode's id.
    #[schemars(example = &"ep-4kq7x2m9c0dw")]
    pub id: String,
}

impl<S: Send + Sync> FromRequestParts<S> for Id {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let path = Path::<Self>::from_request_parts(parts, state).await;
        path.map(|Path(id)| id)
            .map_err(|rejection| Problem::new(StatusCode::BAD_REQUEST, rejection.body_text()))
    }
}

impl OperationInput for Id {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        Path::<Self>::operation_input(context, operation);
    }
}

/// The header `Idempotency-Key`.
pub struct IdempotencyKey(pub Option<String>);

impl<S: Send + Sync> FromRequestParts<S> for IdempotencyKey {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let text = parts
            .headers
            .get(IDEMPOTENCY_KEY)
            .map(|value| value.to_str().map(str::to_owned))
            .transpose();
        text.map(Self)
            .map_err(|_| Problem::new(StatusCode::BAD_REQUEST, "an Idempotency-Key is ASCII text"))
    }
}

impl OperationInput for IdempotencyKey {
    fn operation_input(_: &mut GenContext, operation: &mut Operation) {
        let parameter = json!({"in": "header", "name": IDEMPOTENCY_KEY,
            "description": "A request that is sent again with the same key acts once.",
            "schema": {"type": "string", "minLength": 1, "maxLength": 255}});
        operation
            .parameters
            .extend(Deserialize::deserialize(&parameter).ok().map(ReferenceOr::Item));
    }
}

/// The query string.
pub struct Query<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let query = axum::extract::Query::try_from_uri(&parts.uri);
        query
            .map(|query| Self(query.0))
            .map_err(|refusal| Problem::new(StatusCode::BAD_REQUEST, refusal.body_text()))
    }
}

impl<T: JsonSchema> OperationInput for Query<T> {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        axum::extract::Query::<T>::operation_input(context, operation);
    }
}

/// How an observation is written. `text` is compact, for language models.
#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Form {
    Json,
    Text,
}

/// Describes an operation as `about` does, with an example of its body.
pub fn example(
    about: impl FnOnce(TransformOperation<'_>) -> TransformOperation<'_>,
    body: Value,
) -> impl FnOnce(TransformOperation<'_>) -> TransformOperation<'_> {
    move |mut operation| {
        if let Some(ReferenceOr::Item(request)) = &mut operation.inner_mut().request_body {
            request
                .content
                .values_mut()
                .for_each(|media| media.example = Some(body.clone()));
        }
        about(operation)
    }
}

/// A JSON body that is documented as `T`. The service decodes it, since an episode may count a bad one as a step.
///
/// An empty body reads as `{}`. Content-Type is ignored, because `curl -d` sends a wrong one.
pub struct Body<T> {
    pub json: Result<Value, Invalid>,
    documented_as: PhantomData<T>,
}

impl<S: Send + Sync, T> FromRequest<S> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let bytes = read_limited(request.into_body()).await?;
        let json = match bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(&bytes).trim_ascii() {
            [] => Ok(json!({})),
            text => {
                serde_json::from_slice(text).map_err(|error| Invalid::new("", format!("the body is not JSON: {error}")))
            }
        };
        Ok(Self {
            json,
            documented_as: PhantomData,
        })
    }
}

impl<T: JsonSchema> OperationInput for Body<T> {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        Json::<T>::operation_input(context, operation);
    }
}

pub async fn read_limited(mut body: axum::body::Body) -> Result<Vec<u8>, Problem> {
    let (mut bytes, mut total) = (Vec::new(), 0);
    let reading = async {
        while total <= MAX_DISCARDED_BYTES
            && let Some(frame) = body.frame().await
        {
            let data = frame?.into_data().unwrap_or_default();
            total += data.len();
            if total <= MAX_BODY_BYTES {
                bytes.extend_from_slice(&data);
            }
        }
        Ok::<(), axum::Error>(())
    };
    match tokio::time::timeout(BODY_TIME_LIMIT, reading).await {
        _ if total > MAX_BODY_BYTES => Err(Problem::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            "the body is larger than 1 MiB",
        )),
        Ok(Ok(())) => Ok(bytes),
        Ok(Err(error)) => Err(Problem::new(
            StatusCode::BAD_REQUEST,
            format!("the body was cut short: {error}"),
        )),
        Err(_) => Err(Problem::new(
            StatusCode::REQUEST_TIMEOUT,
            "the body took longer than 10 s to arrive",
        )),
    }
}
