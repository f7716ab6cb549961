//! What each policy last read from the API server, kept for as long as nothing shows that it has changed.

use std::{collections::HashMap, sync::Arc, time::Duration};

use kube::ResourceExt;
use parking_lot::Mutex;

use crate::{objects::snapshot::History, remediation::crd::RemediationPolicy, util::clock::Time};

/// No cache shows a change of a Secret, a quota, another policy or the admission policies.
const KEPT_FOR: Duration = Duration::from_secs(30);

/// A namespace as the caches show it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct NamespaceState {
    pub digest: u64,
    pub has_an_episode: bool,
    pub is_paused: bool,
}

pub struct Reading {
    pub at: Time,
    /// From before the reading, so that a change during it counts.
    pub namespace: NamespaceState,
    pub policies: Vec<RemediationPolicy>,
    /// `None` if the policy was not in force.
    pub history: Option<History>,
}

/// By the policy's UID and resource version.
#[derive(Default)]
pub struct Readings(Mutex<HashMap<Key, Arc<Reading>>>);

type Key = (Option<String>, Option<String>);

fn key(policy: &RemediationPolicy) -> Key {
    (policy.uid(), policy.resource_version())
}

impl Readings {
    pub fn current(&self, policy: &RemediationPolicy, namespace: NamespaceState, now: Time) -> Option<Arc<Reading>> {
        let mut readings = self.0.lock();
        readings.retain(|_, reading| (reading.at..reading.at + KEPT_FOR).contains(&now));
        readings
            .get(&key(policy))
            .filter(|reading| reading.namespace == namespace)
            .cloned()
    }

    pub fn keep(&self, policy: &RemediationPolicy, reading: Reading) {
        let mut readings = self.0.lock();
        readings.retain(|(uid, _), _| *uid != policy.metadata.uid);
        readings.insert(key(policy), Arc::new(reading));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_reading_lasts_until_the_policy_or_its_namespace_changes_or_it_is_old() {
        let policy = |version: &str| -> RemediationPolicy {
            crate::testing::object(json!({"metadata": {"uid": "1", "resourceVersion": version}, "spec": {}}))
        };
        let state = |digest, has_an_episode| NamespaceState {
            digest,
            has_an_episode,
            is_paused: false,
        };
        let readings = Readings::default();
        let reading = Reading {
            at: Time::default(),
            namespace: state(1, false),
            policies: Vec::new(),
            history: None,
        };
        readings.keep(&policy("7"), reading);
        let is_current = |version, namespace, seconds: i64| {
            readings
                .current(&policy(version), namespace, Time::from_millis(seconds * 1000))
                .is_some()
        };
        assert!(is_current("7", state(1, false), 29));
        assert!(!is_current("8", state(1, false), 0));
        assert!(!is_current("7", state(2, false), 0));
        assert!(!is_current("7", state(1, true), 0));
        assert!(!is_current("7", state(1, false), 30));
    }
}
