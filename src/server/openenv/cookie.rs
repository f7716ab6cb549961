//! The cookie that tells apart clients who send no `episode_id`. It gives no right: every call still needs its token.

use std::convert::Infallible;

use aide::{
    OperationInput, OperationOutput,
    generate::GenContext,
    openapi::{self, Operation},
};
use axum::{
    extract::FromRequestParts,
    response::{AppendHeaders, IntoResponse, Response},
};
use http::{HeaderMap, header, request::Parts};

use crate::objects::labels;

const NAME: &str = "breakfix-client";

pub struct Cookie(pub Option<String>);

impl Cookie {
    fn of(headers: &HeaderMap) -> Self {
        let lines = headers
            .get_all(header::COOKIE)
            .into_iter()
            .filter_map(|line| line.to_str().ok());
        let mut pairs = lines
            .flat_map(|line| line.split(';'))
            .filter_map(|pair| pair.trim().split_once('='));
        let ours = pairs.find(|(name, value)| *name == NAME && labels::is_object_name(value));
        Self(ours.map(|(_, value)| value.to_owned()))
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Cookie {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(Self::of(&parts.headers))
    }
}

impl OperationInput for Cookie {}

/// A reply that sets the cookie, if there is a value.
pub struct WithCookie<T>(pub Option<String>, pub T);

impl<T: IntoResponse> IntoResponse for WithCookie<T> {
    fn into_response(self) -> Response {
        let line = self
            .0
            .map(|value| (header::SET_COOKIE, format!("{NAME}={value}; HttpOnly; SameSite=Strict")));
        (AppendHeaders(line), self.1).into_response()
    }
}

impl<T: OperationOutput> OperationOutput for WithCookie<T> {
    type Inner = T::Inner;

    fn inferred_responses(
        context: &mut GenContext,
        operation: &mut Operation,
    ) -> Vec<(Option<openapi::StatusCode>, openapi::Response)> {
        T::inferred_responses(context, operation)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_well_formed_cookie_is_read() {
        for (line, expected) in [
            ("theme=dark; breakfix-client=ep-1; a=b", Some("ep-1")),
            ("not-breakfix-client=ep-1", None),
            ("breakfix-client=", None),
            ("breakfix-client=\"a b\"", None),
        ] {
            let headers = HeaderMap::from_iter([(header::COOKIE, line.parse().unwrap())]);
            assert_eq!(Cookie::of(&headers).0.as_deref(), expected, "{line}");
        }
    }
}
