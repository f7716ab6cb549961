//! How a record, or what it has caused, is read from a workload's own pods.

use std::collections::BTreeMap;

use http::request::Builder;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::request::{KEY, VALUE, check_headers, with_headers};
use crate::util::input::Invalid;

/// One of `path`, `sql`, `redis` and `tcp`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PodRequest {
    pub workload: String,
    pub port: i32,
    /// For a GET. Without `{key}`, the key is a further segment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sql: Option<SqlRead>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub redis: Option<RedisRead>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tcp: Option<TcpRead>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SqlRead {
    pub user: String,
    pub password: Option<String>,
    /// The user's name by default.
    pub database: Option<String>,
    /// Gives one row for each copy of the record, with the value in its first column.
    pub query: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RedisRead {
    pub password: Option<String>,
    pub command: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TcpRead {
    pub send: String,
    /// What ends the answer, whether or not the record is there.
    pub until: String,
}

impl PodRequest {
    pub fn check(&self) -> Result<(), Invalid> {
        let questions = [
            self.http_path(),
            self.sql.as_ref().map(|sql| sql.query.clone()),
            self.redis.as_ref().map(|redis| redis.command.join(" ")),
            self.tcp.as_ref().map(|tcp| tcp.send.clone()),
        ];
        match &Vec::from_iter(questions.into_iter().flatten())[..] {
            [question] if !question.contains(KEY) || question.contains(VALUE) => {
                Err(Invalid::new("", format!("it must ask by {KEY}, and not send {VALUE}")))
            }
            [_] if self.tcp.as_ref().is_some_and(|tcp| tcp.until.is_empty()) => {
                Err(Invalid::new("tcp.until", "give the text that ends an answer"))
            }
            [_] => check_headers(&self.headers),
            _ => Err(Invalid::new("", "give one of path, sql, redis and tcp")),
        }
    }

    pub fn http_path(&self) -> Option<String> {
        let path = self.path.as_ref()?;
        Some(if path.contains(KEY) {
            path.clone()
        } else {
            format!("{path}/{KEY}")
        })
    }

    pub fn head(&self, url: String) -> Builder {
        with_headers(url, &self.headers)
    }
}

/// A GET that answers with a JSON list: one item for each time that a write had the effect.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Effect {
    pub workload: String,
    pub port: i32,
    pub path: String,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
}

impl Effect {
    pub fn check(&self) -> Result<(), Invalid> {
        if !self.path.contains(KEY) {
            return Err(Invalid::new("path", format!("it must hold {KEY}")));
        }
        check_headers(&self.headers)
    }

    pub fn head(&self, url: String) -> Builder {
        with_headers(url, &self.headers)
    }
}
