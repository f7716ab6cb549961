//! An alert that is firing.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::util::{clock::Time, input};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Alert {
    pub name: String,
    /// Empty if its rule sets none.
    pub severity: String,
    pub since: Time,
    pub summary: String,
    pub labels: BTreeMap<String, String>,
}

/// A namespace's alerts in Alertmanager.
#[derive(Default)]
pub struct Firing {
    pub active: Vec<Alert>,
    /// Silenced or inhibited.
    pub muted: Vec<Alert>,
}

impl Alert {
    /// From an item of Prometheus' `/api/v1/alerts`. `None` unless it is firing.
    pub fn firing(item: &Value) -> Option<Self> {
        Self::read(item, "activeAt").filter(|_| item["state"] == "firing")
    }

    /// From an item of Alertmanager's `/api/v2/alerts`.
    pub fn of_alertmanager(item: &Value) -> Option<Self> {
        Self::read(item, "startsAt")
    }

    fn read(item: &Value, since: &str) -> Option<Self> {
        let mut labels: BTreeMap<String, String> = Deserialize::deserialize(&item["labels"]).ok()?;
        let summary = item["annotations"]["summary"].as_str().unwrap_or_default();
        Some(Self {
            name: labels.remove("alertname")?,
            severity: labels.remove("severity").unwrap_or_default(),
            since: Deserialize::deserialize(&item[since]).ok()?,
            summary: input::clip(summary, 500),
            labels,
        })
    }

    pub fn is_in(&self, namespace: &str) -> bool {
        self.labels.get("namespace").is_some_and(|its| its == namespace)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_firing_alert_counts_and_only_in_its_own_namespace() {
        let mut item = json!({"labels": {"alertname": "Down", "severity": "page", "namespace": "a"},
            "annotations": {"summary": "It is down"}, "state": "firing", "activeAt": "2026-01-02T03:04:05.678901234Z"});
        let alert = Alert::firing(&item).unwrap();
        assert_eq!(
            [&alert.name, &alert.severity, &alert.summary],
            ["Down", "page", "It is down"]
        );
        assert!(alert.is_in("a") && !alert.is_in("b"));
        item["state"] = "pending".into();
        assert_eq!(Alert::firing(&item), None);
    }
}
