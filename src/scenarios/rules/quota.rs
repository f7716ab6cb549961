//! The quota of an episode's own namespace: a count for every kind that the episode's token may create.
//!
//! Counts only. A quota on CPU or memory would refuse pods that set none, and with them some honest repairs.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::util::{
    input::{self, Invalid},
    units,
};

const AT_CREATION: [(&str, &str); 13] = [
    ("pods", "30"),
    ("services", "15"),
    ("services.nodeports", "0"),
    ("services.loadbalancers", "0"),
    ("configmaps", "30"),
    ("secrets", "30"),
    ("persistentvolumeclaims", "10"),
    ("requests.storage", "2Gi"),
    ("count/deployments.apps", "15"),
    ("count/statefulsets.apps", "10"),
    ("count/jobs.batch", "20"),
    ("count/cronjobs.batch", "5"),
    ("count/replicasets.apps", "200"),
];

/// Kubernetes refuses a kind that it has yet to count, and it counts no scalers for half a minute after an install. So
/// these are limited only once the scenario has made all that it makes.
const AFTER_THE_FAULTS: [(&str, &str); 9] = [
    ("resourcequotas", "5"),
    ("count/limitranges", "5"),
    ("count/serviceaccounts", "20"),
    ("count/roles.rbac.authorization.k8s.io", "20"),
    ("count/rolebindings.rbac.authorization.k8s.io", "20"),
    ("count/horizontalpodautoscalers.autoscaling", "25"),
    ("count/stackablescalers.autoscaling.stackable.tech", "25"),
    ("count/networkpolicies.networking.k8s.io", "20"),
    ("count/poddisruptionbudgets.policy", "25"),
];

/// How many times its default an app may ask for.
const MAX_FACTOR: f64 = 10.0;

/// The limits that an app sets in place of the defaults.
#[derive(Clone, Default, Deserialize)]
pub struct Quota(BTreeMap<String, Value>);

impl Quota {
    pub fn is_the_default(&self) -> bool {
        self.0.is_empty()
    }

    pub fn check(&self) -> Result<(), Invalid> {
        let defaults = BTreeMap::from_iter(AT_CREATION.into_iter().chain(AFTER_THE_FAULTS));
        for (resource, limit) in self.0.iter().filter(|(_, limit)| !limit.is_null()) {
            let Some(default) = defaults.get(resource.as_str()) else {
                let known = Vec::from_iter(defaults.keys());
                return Err(Invalid::new("", input::unknown("resource", resource, &known)));
            };
            let most = units::quantity(default).unwrap_or_default() * MAX_FACTOR;
            let why = match units::quantity(&text(limit)) {
                None => "expected a quantity, such as 60 or 8Gi".to_owned(),
                Some(amount) if amount.fract() != 0.0 => "must come to a whole number".to_owned(),
                Some(amount) if (0.0..=most).contains(&amount) => continue,
                Some(_) if most == 0.0 => "an episode may have none of these".to_owned(),
                Some(_) => format!("must be from 0 to {MAX_FACTOR} times the default of {default}"),
            };
            return Err(Invalid::new(resource, why));
        }
        Ok(())
    }

    pub fn at_creation(&self) -> BTreeMap<&str, String> {
        self.over(&AT_CREATION)
    }

    pub fn after_the_faults(&self) -> BTreeMap<&str, String> {
        self.over(&AFTER_THE_FAULTS)
    }

    fn over(&self, defaults: &[(&'static str, &str)]) -> BTreeMap<&str, String> {
        let limit = |resource: &str, default: &str| {
            self.0
                .get(resource)
                .filter(|limit| !limit.is_null())
                .map_or(default.to_owned(), text)
        };
        defaults
            .iter()
            .map(|(resource, default)| (*resource, limit(resource, default)))
            .collect()
    }
}

fn text(limit: &Value) -> String {
    limit.as_str().map_or_else(|| limit.to_string(), str::to_owned)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::object;

    #[test]
    fn an_app_may_raise_a_limit_tenfold_and_open_no_node_port() {
        let quota: Quota = object(json!({"pods": 300, "requests.storage": "8Gi", "services": null}));
        quota.check().unwrap();
        let hard = quota.at_creation();
        assert_eq!(
            [&hard["pods"], &hard["requests.storage"], &hard["services"]],
            ["300", "8Gi", "15"]
        );
        for wrong in [
            json!({"pods": 301}),
            json!({"pods": -1}),
            json!({"pods": 1.5}),
            json!({"pods": "many"}),
            json!({"services.nodeports": 1}),
            json!({"limits.cpu": 1}),
        ] {
            assert!(object::<Quota>(wrong.clone()).check().is_err(), "{wrong}");
        }
    }
}
