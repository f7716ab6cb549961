//! An HTTP request to a Service, with placeholders for a write's nonce.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderMap, Method, Request, header::AUTHORIZATION, request::Builder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::util::{input::Invalid, units::HumanDuration};

pub(super) const KEY: &str = "{key}";
pub(super) const VALUE: &str = "{value}";
const SHARD: &str = "{shard}";

/// The key is only half of the nonce, so that a store that echoes what it is asked for does not pass.
fn key(nonce: &str) -> &str {
    nonce.get(..16).unwrap_or(nonce)
}

/// A nonce is hexadecimal, so it needs no quoting in a URL, JSON or SQL.
pub fn fill(template: &str, nonce: &str) -> String {
    let shard = nonce.chars().next().and_then(|digit| digit.to_digit(16));
    template
        .replace(KEY, key(nonce))
        .replace(VALUE, nonce)
        .replace(SHARD, &shard.unwrap_or_default().to_string())
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ServiceRequest {
    pub service: String,
    #[serde(default = "crate::objects::schema::http_port")]
    pub port: i32,
    #[serde(default = "crate::objects::schema::root_path")]
    pub path: String,
    /// GET by default, and PUT for a write.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<String>,
    /// Text that the answer must hold.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub contains: Option<String>,
    /// The status that the answer must have, in place of any success.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 100, max = 599))]
    pub status: Option<u16>,
    /// How soon the answer must come. 2s by default, and 10s at most.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub within: Option<HumanDuration>,
    /// Sent as `Authorization: Bearer`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bearer: Option<String>,
    /// `user:password`, sent as `Authorization: Basic`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub basic: Option<String>,
}

impl ServiceRequest {
    pub fn check(&self) -> Result<(), Invalid> {
        if !self.path.is_empty() && !self.path.starts_with('/') {
            return Err(Invalid::new("path", "must begin with /"));
        }
        if self
            .within
            .is_some_and(|limit| limit.0.is_zero() || limit > HumanDuration::seconds(10))
        {
            return Err(Invalid::new("within", "must be from 1ms to 10s"));
        }
        if self.basic.is_some() && self.bearer.is_some() {
            return Err(Invalid::new("basic", "give basic or bearer, and not both"));
        }
        Method::try_from(self.method()).map_err(|_| Invalid::new("method", "expected a method, such as POST"))?;
        check_headers(&self.headers)
    }

    pub(super) fn check_as_a_write(&self) -> Result<(), Invalid> {
        if !self.as_a_write().holds(VALUE) {
            return Err(Invalid::new("", format!("its path or its body must hold {VALUE}")));
        }
        self.check()
    }

    /// With the defaults of a write, which is a PUT of the value to `path/KEY`.
    pub fn as_a_write(&self) -> Self {
        let mut write = self.clone();
        write.method.get_or_insert("PUT".to_owned());
        if !self.holds(KEY) {
            write.path = format!("{}/{KEY}", self.path);
        }
        if !self.holds(VALUE) {
            write.body.get_or_insert(VALUE.to_owned());
        }
        write
    }

    pub fn method(&self) -> &str {
        self.method.as_deref().unwrap_or("GET")
    }

    pub fn head(&self, url: String) -> Builder {
        let bearer = self.bearer.iter().map(|token| format!("Bearer {token}"));
        let basic = (self.basic.iter()).map(|login| format!("Basic {}", BASE64_STANDARD.encode(login)));
        let head = with_headers(url, &self.headers).method(self.method());
        bearer
            .chain(basic)
            .fold(head, |head, it| head.header(AUTHORIZATION, it))
    }

    fn holds(&self, placeholder: &str) -> bool {
        self.path.contains(placeholder) || self.body.as_ref().is_some_and(|body| body.contains(placeholder))
    }
}

pub(super) fn check_headers(headers: &BTreeMap<String, String>) -> Result<(), Invalid> {
    let parsed: Result<HeaderMap, _> = (&std::collections::HashMap::<_, _>::from_iter(headers.clone())).try_into();
    parsed.map(drop).map_err(|error| Invalid::new("headers", error))
}

pub(super) fn with_headers(url: String, headers: &BTreeMap<String, String>) -> Builder {
    (headers.iter()).fold(Request::get(url), |head, (name, value)| head.header(name, value))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::object;

    #[test]
    fn a_write_keeps_its_own_shape_and_otherwise_puts_the_value_under_its_key() {
        let nonce = "f123456789abcdef0000000000000001";
        let sent = |written| {
            let write = object::<ServiceRequest>(written).as_a_write();
            let body = write.body.as_deref().unwrap_or_default();
            fill(&format!("{} {} {body}", write.method(), write.path), nonce)
        };
        assert_eq!(
            sent(json!({"service": "a", "path": "/records"})),
            format!("PUT /records/f123456789abcdef {nonce}")
        );
        assert_eq!(
            sent(
                json!({"service": "a", "method": "POST", "path": "/o", "body": "{\"a\": {shard}, \"{key}\": \"{value}\"}"})
            ),
            format!("POST /o {{\"a\": 15, \"f123456789abcdef\": \"{nonce}\"}}")
        );
        assert_eq!(
            sent(json!({"service": "a", "method": "GET", "path": "/set/{key}/{value}"})),
            format!("GET /set/f123456789abcdef/{nonce} ")
        );
    }
}
