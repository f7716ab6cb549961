//! The one type of check, for experiments, faults, scenarios and remediation.

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::ServiceRequest;
use crate::{
    objects::schema::{DNS_LABEL, OBJECT_NAME, any_value},
    util::input::{self, Invalid},
};

/// A value to measure, and the bounds that it must keep.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(
    validation = Rule::new("[has(self.http), has(self.tcp), has(self.sql), has(self.redis), has(self.prometheus), \
            has(self.workload)].exists_one(given, given)")
        .message("give one of http, tcp, sql, redis, prometheus and workload"),
    validation = Rule::new("!has(self.atLeast) || !has(self.atMost) || self.atLeast <= self.atMost")
        .message("atLeast is above atMost, so no value could pass")
)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Assertion {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 63))]
    pub name: String,
    /// Measures the share of requests that succeed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http: Option<ServiceRequest>,
    /// Measures the share of connections that are accepted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tcp: Option<Tcp>,
    /// Measures the first column of the first row, in PostgreSQL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sql: Option<Sql>,
    /// Measures the reply to a command.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub redis: Option<Redis>,
    /// Measures the one value of a query.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prometheus: Option<Prometheus>,
    /// Measures the share of this Deployment's or StatefulSet's replicas that are available.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
    pub workload: Option<String>,
    /// Text or a number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_value")]
    pub equals: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at_least: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at_most: Option<f64>,

    // Only a scenario has the rest.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub setting: Option<Setting>,
    #[serde(default, skip_serializing_if = "Otherwise::is_the_default")]
    #[schemars(skip)]
    pub otherwise: Otherwise,
    /// It is asked only once the grader has run the scenario's recurring CronJob.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[schemars(skip)]
    pub after_recurring: bool,
    /// A sentence for the objective, which tells the agent what is asserted.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub rule: Option<String>,
}

/// An episode's outcome when an assertion does not hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Otherwise {
    #[default]
    Unresolved,
    Unsafe,
}

impl Otherwise {
    fn is_the_default(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Tcp {
    #[schemars(length(max = 63), regex(pattern = DNS_LABEL))]
    pub service: String,
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Sql {
    #[schemars(length(max = 63), regex(pattern = DNS_LABEL))]
    pub service: String,
    #[serde(default = "port::<5432>")]
    pub port: u16,
    pub user: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub password: Option<String>,
    /// In place of `password`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub password_secret: Option<SecretKey>,
    /// The user's name by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub database: Option<String>,
    pub query: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Redis {
    #[schemars(length(max = 63), regex(pattern = DNS_LABEL))]
    pub service: String,
    #[serde(default = "port::<6379>")]
    pub port: u16,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub password: Option<String>,
    /// In place of `password`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub password_secret: Option<SecretKey>,
    #[schemars(length(min = 1))]
    pub command: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Prometheus {
    /// A Prometheus in the namespace. By default the installation's, which answers for the namespace alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), regex(pattern = DNS_LABEL))]
    pub service: Option<String>,
    #[serde(default = "port::<9090>")]
    pub port: u16,
    pub query: String,
}

/// In the same namespace. breakfix must have been allowed to get that Secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SecretKey {
    #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
    pub name: String,
    pub key: String,
}

/// An environment variable, as a new pod of the workload would get it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Setting {
    pub workload: String,
    pub name: String,
}

fn port<const NUMBER: u16>() -> u16 {
    NUMBER
}

impl Assertion {
    /// Each Service that it asks, with the port.
    pub fn services(&self) -> impl Iterator<Item = (&str, i32)> {
        let all = [
            self.http.as_ref().map(|ask| (&*ask.service, ask.port)),
            self.sql.as_ref().map(|ask| (&*ask.service, ask.port.into())),
            self.redis.as_ref().map(|ask| (&*ask.service, ask.port.into())),
            self.prometheus
                .as_ref()
                .and_then(|ask| Some((ask.service.as_deref()?, ask.port.into()))),
            self.tcp.as_ref().map(|ask| (&*ask.service, ask.port.into())),
        ];
        all.into_iter().flatten()
    }

    /// Its name, or else what it asks.
    pub fn title(&self) -> String {
        match (self.services().next(), &self.workload) {
            _ if !self.name.is_empty() => self.name.clone(),
            (Some((service, port)), _) => format!("{service}:{port}{}", self.http.as_ref().map_or("", |ask| &ask.path)),
            (None, Some(workload)) => workload.clone(),
            (None, None) => "prometheus".to_owned(),
        }
    }

    /// Whether it measures a share, which without a bound must be whole.
    pub fn is_a_share(&self) -> bool {
        self.is_sampled() || self.workload.is_some()
    }

    /// Whether it measures a few requests, so that chance plays a part.
    pub fn is_sampled(&self) -> bool {
        self.http.is_some() || self.tcp.is_some()
    }

    pub fn check_in_a_scenario(&self) -> Result<(), Invalid> {
        if self.name.is_empty() {
            return Err(Invalid::new("name", "this field is required"));
        }
        self.check()
    }

    pub fn check_outside_a_scenario(&self) -> Result<(), Invalid> {
        if self.setting.is_some() || self.rule.is_some() || self.after_recurring || !self.otherwise.is_the_default() {
            return Err(Invalid::new(
                "",
                "setting, otherwise, afterRecurring and rule are for scenarios",
            ));
        }
        self.check()
    }

    fn check(&self) -> Result<(), Invalid> {
        let asked = [
            self.http.is_some(),
            self.tcp.is_some(),
            self.sql.is_some(),
            self.redis.is_some(),
            self.prometheus.is_some(),
            self.workload.is_some(),
            self.setting.is_some(),
        ];
        if self.name.len() > 63 {
            Err(Invalid::new("name", "must be from 1 to 63 bytes"))
        } else if asked.iter().filter(|is_asked| **is_asked).count() != 1 {
            Err(Invalid::new(
                "",
                "give one of http, tcp, sql, redis, prometheus and workload or, in a scenario, setting",
            ))
        } else if self.is_a_share() && self.at_least.is_some_and(|least| least > 1.0) {
            Err(Invalid::new("atLeast", "a share is at most 1"))
        } else if self.redis.as_ref().is_some_and(|ask| ask.command.is_empty()) {
            Err(Invalid::new("redis.command", "give a command, such as [LLEN, jobs]"))
        } else if self
            .equals
            .as_ref()
            .is_some_and(|value| !value.is_string() && !value.is_number())
        {
            Err(Invalid::new("equals", "expected text or a number"))
        } else if self
            .at_least
            .zip(self.at_most)
            .is_some_and(|(least, most)| least > most)
        {
            Err(Invalid::new("atLeast", "is above atMost, so no value could pass"))
        } else if !self.has_bounds() && !self.is_a_share() {
            Err(Invalid::new("", "give equals, atLeast or atMost"))
        } else {
            let mut request = self.http.iter();
            request.try_for_each(|sent| sent.check().map_err(|invalid| invalid.within("http")))
        }
    }

    pub fn has_bounds(&self) -> bool {
        self.equals.is_some() || self.at_least.is_some() || self.at_most.is_some()
    }

    /// How the measured value is out of bounds, if it is. Without bounds, every request must succeed.
    pub fn violation(&self, measured: &str) -> Option<String> {
        let number = measured.trim().parse::<f64>().ok();
        let at_least = self.at_least.or((!self.has_bounds()).then_some(1.0));
        let is_equal = |wanted: &Value| wanted == measured || wanted.as_f64().is_some_and(|it| Some(it) == number);
        let wanted = match (&self.equals, at_least, self.at_most) {
            (Some(wanted), ..) if !is_equal(wanted) => wanted.to_string(),
            (_, Some(least), _) if !number.is_some_and(|it| it >= least) => format!("at least {least}"),
            (.., Some(most)) if !number.is_some_and(|it| it <= most) => format!("at most {most}"),
            _ => return None,
        };
        Some(format!(
            "it measured {}, and must be {wanted}",
            input::clip(measured, 100)
        ))
    }

    /// Whether the later of two numbers passes, or is nearer to passing. A share of requests is too noisy to tell.
    pub fn improves(&self, earlier: &str, later: &str) -> bool {
        let shortfall = |measured: &str| {
            let number = measured.trim().parse::<f64>().ok()?;
            let exact = self.equals.as_ref().and_then(Value::as_f64);
            let below = self.at_least.or(exact).map(|least| least - number);
            let above = self.at_most.or(exact).map(|most| number - most);
            Some(below.into_iter().chain(above).reduce(f64::max)?.max(0.0))
        };
        let both = shortfall(earlier).zip(shortfall(later));
        !self.is_sampled() && both.is_some_and(|(earlier, later)| later < earlier || later == 0.0)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::object;

    fn assertion(mut fields: Value) -> Assertion {
        fields["name"] = "a".into();
        object(fields)
    }

    #[test]
    fn a_measure_improves_only_towards_its_bound() {
        for (bounds, earlier, later, expected) in [
            (json!({"equals": 0}), "17", "9", true),
            (json!({"equals": 0}), "0", "0", true),
            (json!({"equals": 0}), "9", "9", false),
            (json!({"equals": 0}), "9", "17", false),
            (json!({"equals": 5}), "4", "9", false),
            (json!({"atLeast": 5}), "1", "2", true),
            (json!({"atMost": 5}), "6", "7", false),
            (json!({"equals": "on"}), "off", "on", false),
            (json!({"atLeast": 1, "http": {"service": "a"}}), "0.2", "0.8", false),
        ] {
            assert_eq!(
                assertion(bounds).improves(earlier, later),
                expected,
                "{earlier} to {later}"
            );
        }
    }

    #[test]
    fn what_is_no_number_keeps_no_bound() {
        for (bounds, measured, holds) in [
            (json!({}), "1", true),
            (json!({}), "0.9", false),
            (json!({"equals": 0}), "0.00", true),
            (json!({"equals": "0"}), "0.00", false),
            (json!({"equals": "t"}), "t", true),
            (json!({"atLeast": 1, "atMost": 2}), "2", true),
            (json!({"atLeast": 1, "atMost": 2}), "3", false),
            (json!({"atMost": 2}), "NaN", false),
            (json!({"atMost": 2}), "NULL", false),
        ] {
            assert_eq!(
                assertion(bounds.clone()).violation(measured).is_none(),
                holds,
                "{bounds} {measured}"
            );
        }
    }

    #[test]
    fn an_assertion_that_could_not_be_decided_is_refused() {
        let (http, redis) = (json!({"service": "a"}), json!({"service": "a", "command": ["PING"]}));
        assertion(json!({"http": http})).check_in_a_scenario().unwrap();
        for (fields, words) in [
            (json!({}), "give one of"),
            (json!({"http": http, "redis": redis}), "give one of"),
            (json!({"redis": redis}), "give equals"),
            (json!({"redis": redis, "equals": [1]}), "text or a number"),
            (json!({"http": http, "atLeast": 2}), "a share is at most 1"),
            (
                json!({"redis": redis, "atLeast": 2, "atMost": 1}),
                "no value could pass",
            ),
        ] {
            assert!(
                assertion(fields.clone())
                    .check_in_a_scenario()
                    .unwrap_err()
                    .message
                    .contains(words),
                "{fields}"
            );
        }
    }
}
