//! Errors as RFC 9457 problem documents.

use aide::{
    OperationOutput,
    generate::GenContext,
    openapi::{self, Operation},
};
use axum::{
    Json,
    response::{IntoResponse, Response},
};
use http::{HeaderValue, StatusCode, header};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::service::Error;
use crate::util::input::Invalid;

const MEDIA_TYPE: &str = "application/problem+json";

/// Why a request was refused or failed.
#[derive(Debug, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{detail}")]
#[schemars(example = Problem::from(Error::from(Invalid::new("action.replicas", "this field is required"))))]
pub struct Problem {
    pub status: u16,
    pub title: String,
    pub detail: String,
    /// The field at fault, as a path from the body's root.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    /// Tells a reset's 503s apart.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<Code>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "ProblemCode")]
pub enum Code {
    /// The same request, with the same `Idempotency-Key` if it had one, gets the episode.
    StillPreparing,
    /// The scenario could not be staged.
    HarnessError,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        let title = status.canonical_reason().unwrap_or_default().to_owned();
        Self {
            status: status.as_u16(),
            title,
            detail: detail.into(),
            field: None,
            code: None,
        }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let (status, field) = match &error {
            Error::Invalid(invalid) if invalid.field.is_empty() => (StatusCode::BAD_REQUEST, None),
            Error::Invalid(invalid) => (StatusCode::UNPROCESSABLE_ENTITY, Some(invalid.field.clone())),
            Error::Unauthenticated(_) => (StatusCode::UNAUTHORIZED, None),
            Error::Forbidden(_) => (StatusCode::FORBIDDEN, None),
            Error::NotFound(_) => (StatusCode::NOT_FOUND, None),
            Error::Conflict(_) => (StatusCode::CONFLICT, None),
            Error::Busy(_) => (StatusCode::TOO_MANY_REQUESTS, None),
            Error::StillPreparing | Error::NotStaged { .. } | Error::Unavailable(_) => {
                (StatusCode::SERVICE_UNAVAILABLE, None)
            }
        };
        let code = match &error {
            Error::StillPreparing => Some(Code::StillPreparing),
            Error::NotStaged { .. } => Some(Code::HarnessError),
            _ => None,
        };
        Self {
            field,
            code,
            ..Self::new(status, error.to_string())
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response = (status, [(header::CONTENT_TYPE, MEDIA_TYPE)], Json(self)).into_response();
        let extra = match status {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => Some((header::RETRY_AFTER, "2")),
            _ => None,
        };
        response
            .headers_mut()
            .extend(extra.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}

impl OperationOutput for Problem {
    type Inner = Self;

    fn inferred_responses(
        context: &mut GenContext,
        operation: &mut Operation,
    ) -> Vec<(Option<openapi::StatusCode>, openapi::Response)> {
        let described = Json::<Self>::operation_response(context, operation).map(|mut response| {
            response.content = response
                .content
                .into_values()
                .map(|media| (MEDIA_TYPE.to_owned(), media))
                .collect();
            (None, response)
        });
        Vec::from_iter(described)
    }
}
